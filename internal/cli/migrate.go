package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/install"
	"holdfast/internal/migrate"
	"holdfast/internal/preview"
)

type migrateFlags struct {
	installing
	walking
	dryRun, force, back bool
}

type migrateResult struct {
	*migrate.Report
	// Engine is the one that runs the cluster afterwards: flux or holdfast.
	Engine string `json:"engine"`
}

func migrateCommand(s *session) *cobra.Command {
	var f migrateFlags
	command := &cobra.Command{
		Use:   "migrate [-- FLAG...]",
		Short: "Take a cluster over from Flux, or give it back",
		Long: `Report what Holdfast does not support, the drift that exists, and what Holdfast would render differently.
That fetches each source from this machine, with the cluster's credentials. If nothing stands in the way, install
the reconciler, scale Flux's controllers to zero, and wait until Holdfast has recorded what they applied.

No workload is written to. The differences that it reports stay until holdfast sync, or a commit changes the object.
Flags after -- go to holdfast run. It exits 1 if there is an obstacle.`,
		Example: `  holdfast migrate --dry-run
  holdfast migrate --image registry.example.com/holdfast:1
  holdfast migrate --back`,
	}
	s.administering(command, func(ctx context.Context) error {
		api, err := s.connect()
		if err != nil {
			return err
		}
		m := migrate.Migration{API: api, Client: client.New(api, client.Options{System: s.system}), Namespace: s.system}
		m.Say = func(format string, args ...any) { say(s.Err, "%s", plain(fmt.Sprintf(format, args...))) }
		if !f.back {
			return f.takeOver(ctx, s, command, m)
		}
		if err = m.Back(ctx, f.force); err == nil && !printJSON(s, migrateResult{Engine: "flux"}) {
			say(s.Out, "Flux runs this cluster again. Holdfast is scaled to zero; to remove it: holdfast uninstall")
		}
		return err
	})
	command.AddCommand(migrateV1Command(s))
	f.installing.addFlags(command)
	f.walking.addFlags(command)
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "only report")
	command.Flags().BoolVar(&f.force, "force", false, "go ahead in spite of obstacles, or with --back of held deletions")
	command.Flags().BoolVar(&f.back, "back", false, "stop Holdfast, and start Flux again")
	command.MarkFlagsMutuallyExclusive("dry-run", "back")
	command.MarkFlagsMutuallyExclusive("image", "back")
	return command
}

func (f *migrateFlags) takeOver(ctx context.Context, s *session, command *cobra.Command, m migrate.Migration) error {
	f.Namespace = m.Namespace
	present, err := install.Present(ctx, m.API, m.Namespace, "")
	if err = cmp.Or(err, f.complete(command, present)); err != nil {
		return err
	}
	walk, err := f.start(preview.Checkout{})
	if err != nil {
		return err
	}
	report, err := m.Survey(ctx, walk)
	if err != nil {
		return err
	}
	if s.output == "" {
		s.printSurvey(report)
	}
	result, stopped := migrateResult{&report, "flux"}, len(report.Obstacles) > 0 && !f.force
	verdict := "Nothing was changed. To take over: holdfast migrate"
	if stopped {
		verdict = "Nothing was changed. Remove the obstacles, or pass --force."
	} else if !f.dryRun {
		if err := m.TakeOver(ctx, report, f.Options); err != nil {
			return err
		}
		result.Engine, verdict = "holdfast", "Holdfast runs this cluster. Next: holdfast status. To undo it: holdfast migrate --back"
	}
	if !printJSON(s, result) {
		say(s.Out, "%s", verdict)
	}
	if stopped {
		return exit(exitFailed)
	}
	return nil
}

func (s *session) printSurvey(report migrate.Report) {
	say(s.Out, "Holdfast replaces %s. Units compared: %d.", strings.Join(report.Controllers, ", "), report.Renders.Rendered)
	if report.Flags != nil {
		say(s.Out, "To limit tenants as Flux does, it runs with %s.", plain(strings.Join(report.Flags, " ")))
	}
	if len(report.Drift) > 0 {
		say(s.Out, "\nDrift, which stays until holdfast sync:")
		s.printDifferences(client.DriftReport{Differences: report.Drift})
	}
	if lines := diffLines(report.Renders, false); lines != nil {
		say(s.Out, "\nRendered differently, which is written at a Kustomization's next sync or a release's next upgrade:")
		s.printDiffLines(lines)
	}
	if len(report.Obstacles) > 0 {
		say(s.Out, "\nObstacles:")
	}
	for _, obstacle := range report.Obstacles {
		say(s.Out, "  %s", plain(obstacle))
	}
	say(s.Out, "")
}
