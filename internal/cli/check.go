package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
)

func checkCommand(s *session) *cobra.Command {
	return s.asking(&cobra.Command{
		Use:   "check",
		Short: "Check access, CRDs, the reconciler and the fields in use",
		Long: `Say which commands you may use, whether the CRDs serve the versions that Holdfast needs, whether a
reconciler is running, and which objects use a field that Holdfast refuses. It changes nothing, and it
reads specs, so it also works on a cluster that Flux runs.

A line is ok, limited (by your rights), failed (exit code 1) or unknown (exit code 2). Commands that
compare or pause a managed object also need your rights on that object, which are not checked.`,
		Example: `  holdfast check
  holdfast check -n shop -o json`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, c *client.Client, _ string) error {
		report, err := c.Check(ctx)
		if err != nil {
			return err
		}
		if !printJSON(s, report) {
			s.printChecks(report)
		}
		return exitForChecks(report.Checks)
	})
}

func (s *session) printChecks(report client.CheckReport) {
	say(s.Out, "As %s, in %s:", plain(cmp.Or(report.User, "an unnamed user")), cmp.Or(report.Namespace, "all namespaces"))
	for _, check := range report.Checks {
		say(s.Out, "%-7s  %-10s  %s", check.Result, check.Topic, plain(strings.TrimSuffix(check.Message+"; "+check.Remedy, "; ")))
	}
}

func exitForChecks(checks []client.Check) (code error) {
	for _, check := range checks {
		if check.Result == client.CheckUnknown {
			return exit(exitNoAnswer)
		}
		if check.Result == client.CheckFailed {
			code = exit(exitFailed)
		}
	}
	return code
}
