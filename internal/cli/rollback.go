package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/journal"
	"holdfast/internal/permit"
)

func rollbackCommand(s *session) *cobra.Command {
	var to, reason string
	command := s.asking(&cobra.Command{
		Use:   "rollback TARGET",
		Short: "Go back, and stay there until the inputs change",
		Long: `Take a Kustomization or a HelmRelease back to its last healthy revision, or to another one.
It stays there, and heals to it, until a commit changes what the unit is made of, or holdfast resume.`,
		Example: `  holdfast rollback hr/podinfo --reason INC-42
  holdfast rollback hr/podinfo --to 4
  holdfast rollback apps --to 9b79795`,
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, c *client.Client, target string) error {
		refused := false
		status, err := s.printSync(ctx, c, target, client.SyncOptions{
			First: func() error { _, err := c.Rollback(ctx, target, to, reason); return err },
			Happened: func(event client.Event) {
				refused = refused || event.Kind == journal.Rollback && strings.HasPrefix(event.Message, journal.CannotRollBack)
			},
		})
		switch {
		case err != nil:
			return err
		case refused:
			return exit(exitFailed)
		case status.State == client.Held && !slices.ContainsFunc(status.Units, func(unit client.Unit) bool { return permit.Holds(unit.Reason) }):
			// That is what was asked for.
			return nil
		}
		return exitFor(status.State)
	})
	command.Flags().StringVar(&to, "to", "", "a commit or, for a release, a Helm revision")
	command.Flags().StringVar(&reason, "reason", "", "why, for whoever looks next")
	return command
}
