package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/object"
)

type pauseResult struct {
	Object object.ID    `json:"object"`
	Pause  object.Pause `json:"pause"`
}

func pauseCommand(s *session) *cobra.Command {
	var duration time.Duration
	var forever bool
	var reason string
	command := s.asking(&cobra.Command{
		Use:   "pause TARGET (--for DURATION | --forever)",
		Short: "Leave one object or unit alone for a while",
		Long: `Stop healing and updating one object, or all the objects of one unit. The rest goes on.
The pause is the annotation ` + object.PausedUntil + `, so it survives a restart and ends by itself.`,
		Example: `  holdfast pause deploy/podinfo --for 30m --reason INC-42
  holdfast pause hr/podinfo --forever`,
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, c *client.Client, target string) error {
		if forever == (duration > 0) {
			return errors.New("say how long the pause lasts, with either --for 30m or --forever")
		}
		var until time.Time
		if !forever {
			until = time.Now().Add(duration)
		}
		id, pause, err := c.Pause(ctx, target, until, reason)
		if err == nil && !printJSON(s, pauseResult{id, pause}) {
			say(s.Out, "%s is %s", id, plain(pause.String()))
		}
		return err
	})
	command.Flags().DurationVar(&duration, "for", 0, "how long, such as 30m")
	command.Flags().BoolVar(&forever, "forever", false, "until someone resumes it")
	command.Flags().StringVar(&reason, "reason", "", "why, for whoever looks next")
	return command
}

func resumeCommand(s *session) *cobra.Command {
	var dryRun, yes bool
	command := s.asking(&cobra.Command{
		Use:   "resume TARGET",
		Short: "End a pause: show what will be undone, then sync",
		Long:  "End a pause: show what will be undone, then sync. For a unit it also lifts spec.suspend and a rollback.",
		Example: `  holdfast resume deploy/podinfo --dry-run
  holdfast resume deploy/podinfo --yes`,
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, c *client.Client, target string) error {
		report, err := c.Drift(ctx, target, client.DriftOptions{})
		if err != nil {
			return err
		}
		edited := slices.ContainsFunc(report.Differences, client.Difference.Drifted)
		if s.output == "" {
			s.printDifferences(report)
		}
		if dryRun {
			if !printJSON(s, report) && !edited {
				say(s.Out, "Resuming would undo no edit.")
			}
			return nil
		}
		if edited && !yes {
			if err := s.confirm("Resuming undoes these edits."); err != nil {
				return err
			}
		}
		// An edit that has been committed meanwhile is then not undone on the way.
		resume := func() error { _, err := c.Resume(ctx, target); return err }
		err = s.sync(ctx, c, target, client.SyncOptions{FetchFirst: true, First: resume})
		if errors.Is(err, client.ErrNoReconciler) {
			return cmp.Or(resume(), fmt.Errorf("resumed, but %w", err))
		}
		return err
	})
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would be undone")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}
