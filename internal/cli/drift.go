package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/drift"
)

func driftCommand(s *session) *cobra.Command {
	var options client.DriftOptions
	command := s.asking(&cobra.Command{
		Use:   "drift [TARGET]",
		Short: "Compare live objects with what was last applied",
		Long: `Compare live objects with what was last applied, field by field.
It needs nothing installed in the cluster, and covers every Helm release, whoever made it.
It only reads, unless you pass --fix, which adds no Helm revision and runs no hook.`,
		Example: `  holdfast drift
  holdfast drift -n monitoring --all
  holdfast drift grafana --fix`,
	}, func(ctx context.Context, c *client.Client, target string) error {
		report, err := c.Drift(ctx, target, options)
		if err != nil {
			return err
		}
		if !printJSON(s, report) {
			s.printDifferences(report)
			say(s.Out, "%s", driftVerdict(report, options.Fix))
		}
		if slices.ContainsFunc(report.Differences, client.Difference.Drifted) {
			return exit(exitFailed)
		}
		if len(report.Skipped) > 0 {
			return exit(exitNoAnswer)
		}
		return nil
	})
	command.Flags().BoolVar(&options.All, "all", false, "also show the differences that are tolerated")
	command.Flags().BoolVar(&options.Fix, "fix", false, "undo the drift, once")
	return command
}

func (s *session) printDifferences(report client.DriftReport) {
	for _, difference := range report.Differences {
		note := ""
		switch {
		case difference.Error != "":
			note = "  " + plain(difference.Error)
		case difference.Fixed:
			note = "  fixed"
		case difference.Pause != nil:
			note = "  " + plain(difference.Pause.String())
		}
		say(s.Out, "%s  %s%s", client.Name(difference.Unit), difference.Object, note)
		s.printFields(difference.Fields, true)
	}
	for _, skipped := range report.Skipped {
		say(s.Err, "not compared: %s", plain(skipped))
	}
}

func (s *session) printFields(fields []drift.Field, reasons bool) {
	table := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	for _, field := range fields {
		author := field.By
		if !field.At.IsZero() {
			author += ", " + field.At.Local().Format(time.DateTime)
		}
		if reasons && field.Why != "" {
			author += fmt.Sprintf(" (left: %s)", field.Why)
		}
		switch path := plain(field.Path); field.Edit {
		case drift.Deleted:
			if reasons {
				say(table, "  - the whole object\tdeleted\t%s", plain(author))
			}
		case drift.Added:
			say(table, "  + %s\tlive %s\t%s", path, plain(field.Live), plain(author))
		case drift.Removed:
			say(table, "  - %s\tapplied %s, live none\t%s", path, plain(field.Applied), plain(author))
		default:
			say(table, "  ~ %s\tapplied %s, live %s\t%s", path, plain(cmp.Or(field.Applied, "none")), plain(field.Live), plain(author))
		}
	}
	_ = table.Flush() // as in say
}

func driftVerdict(report client.DriftReport, fixing bool) string {
	drifted, fixed, paused := 0, 0, false
	for _, difference := range report.Differences {
		if difference.Fixed {
			fixed++
		}
		if difference.Drifted() {
			drifted++
			paused = paused || difference.Pause != nil
		}
	}
	compared := fmt.Sprintf("%s in %s", client.Count(report.Objects, "object"), client.Count(report.Units, "unit"))
	skipped := ""
	if len(report.Skipped) > 0 {
		skipped = fmt.Sprintf("; %s not compared", client.Count(len(report.Skipped), "unit"))
	}
	switch {
	case drifted+fixed == 0 && skipped != "":
		return fmt.Sprintf("Incomplete: no drift in %s%s.", compared, skipped)
	case drifted+fixed == 0:
		return fmt.Sprintf("No drift: %s.", compared)
	case fixing:
		return fmt.Sprintf("Fixed %d of %s; %d still drifted%s.", fixed, compared, drifted, skipped)
	}
	verdict := fmt.Sprintf("Drift in %d of %s%s. To keep it, commit it.", drifted, compared, skipped)
	if slices.ContainsFunc(report.Differences, client.Difference.Fixable) {
		return verdict + " To undo it: holdfast drift --fix, or holdfast resume for what is paused."
	}
	if paused {
		return verdict + " To undo what is paused: holdfast resume."
	}
	return verdict
}
