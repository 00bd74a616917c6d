package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
)

func approveCommand(s *session) *cobra.Command {
	var dryRun, yes bool
	command := s.asking(&cobra.Command{
		Use:   "approve TARGET",
		Short: "Allow exactly the held deletions or revision shown",
		Long: `Show the deletions and revisions that a unit and those below it are holding, ask, and allow exactly those.
If a unit has moved on in the meantime, the approval covers nothing.`,
		Example: `  holdfast approve apps --dry-run
  holdfast approve hr/podinfo --yes`,
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, c *client.Client, target string) error {
		approvals, err := c.Approvals(ctx, target)
		if err != nil {
			return err
		}
		if dryRun && printJSON(s, approvals) {
			return nil
		}
		for _, approval := range approvals {
			say(s.progress(), "%s: %s", client.Name(approval.Unit), strings.Join(plainLines(approval.What), "\n  "))
		}
		if len(approvals) == 0 {
			say(s.progress(), "Nothing here waits for approval.")
		}
		if dryRun || len(approvals) == 0 {
			return nil
		}
		if !yes {
			if err := s.confirm("This allows all of the above."); err != nil {
				return err
			}
		}
		return s.sync(ctx, c, target, client.SyncOptions{First: func() error { return c.Approve(ctx, approvals...) }})
	})
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show what is held")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}
