package cli

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
)

func logCommand(s *session) *cobra.Command {
	var since time.Duration
	var follow bool
	command := s.asking(&cobra.Command{
		Use:   "log [TARGET]",
		Short: "Show who did what, and when",
		Long: `Print one timeline of commits, Helm revisions, hand edits, heals, pauses and deletions.
Kubernetes records the tool that made an edit, not the person. With -o json, each line is one entry.`,
		Example: `  holdfast log --since 1h
  holdfast log deploy/podinfo --follow`,
	}, func(ctx context.Context, c *client.Client, target string) error {
		var from time.Time
		if since > 0 {
			from = time.Now().Add(-since)
		}
		return c.Log(ctx, target, from, follow, func(event client.Event) {
			if s.output == "json" {
				_ = json.NewEncoder(s.Out).Encode(event) // as in say
				return
			}
			say(s.Out, "%s  %-7s  %s  %s", event.Time.Local().Format(time.DateTime), event.Kind, client.Name(event.Unit), describeEvent(event))
			s.printFields(event.Fields, false)
		})
	})
	command.Flags().DurationVar(&since, "since", 0, "only the entries of this long ago and later")
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new entries")
	return command
}
