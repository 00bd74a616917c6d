package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/journal"
	"holdfast/internal/object"
)

func syncCommand(s *session) *cobra.Command {
	var options client.SyncOptions
	var yes bool
	command := s.asking(&cobra.Command{
		Use:   "sync [TARGET]",
		Short: "Fetch, apply, heal and wait, and say what changed",
		Long: `Fetch now, apply, check every live object, and follow nested units.
It exits 0 only if all of them are at the newest revision with no drift left. It never lifts a pause.`,
		Example: `  git push && holdfast sync
  holdfast sync hr/podinfo --force`,
	}, func(ctx context.Context, c *client.Client, target string) error {
		if options.Reinstall && !yes && target != "" {
			if err := s.confirm(fmt.Sprintf("This deletes the objects of %s, volumes included, and installs it afresh.", target)); err != nil {
				return err
			}
		}
		return s.sync(ctx, c, target, options)
	})
	command.Flags().BoolVar(&options.Force, "force", false, "retry whatever has failed, and make a new revision of a named release")
	command.Flags().BoolVar(&options.Reinstall, "reinstall", false, "uninstall the named release, and install it again")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before --reinstall")
	return command
}

func (s *session) sync(ctx context.Context, c *client.Client, target string, options client.SyncOptions) error {
	status, err := s.printSync(ctx, c, target, options)
	return cmp.Or(err, exitFor(status.State))
}

// progress is where lines go that are not the result if that is JSON.
func (s *session) progress() io.Writer {
	if s.output == "json" {
		return s.Err
	}
	return s.Out
}

type syncResult struct {
	client.Status
	Changes []client.Event `json:"changes"`
}

func (s *session) printSync(ctx context.Context, c *client.Client, target string, options client.SyncOptions) (client.Status, error) {
	result := syncResult{Changes: []client.Event{}}
	out, started, listener := s.progress(), time.Now(), options.Happened
	waiting := &ticker{session: s, started: started, told: map[object.ID]time.Time{}}
	options.Working = waiting.update
	options.Fetched = func(from client.Source) {
		if waiting.clear(); from.Error == "" {
			say(out, "fetched  %s from %s/%s", from.Describe(), from.ID.Namespace, from.ID.Name)
		}
	}
	options.Happened = func(event client.Event) {
		if waiting.clear(); listener != nil {
			listener(event)
		}
		// The verdict has the failures and holds that still stand, and a commit's entry its deletions.
		if event.Kind != journal.Failure && event.Kind != journal.Hold && event.Kind != journal.Delete {
			result.Changes = append(result.Changes, event)
			say(out, "%s  %s", client.Name(event.Unit), describeEvent(event))
		}
	}
	var err error
	result.Status, err = c.Sync(ctx, target, options)
	if waiting.clear(); err != nil {
		return result.Status, err
	}
	if !printJSON(s, result) {
		for _, unit := range result.Units {
			s.printProblem(result.Status, unit)
		}
		say(s.Out, "%s %.1fs", s.paint(colourOf(result.State), result.Verdict()), time.Since(started).Seconds())
	}
	return result.Status, nil
}

func (s *session) printProblem(status client.Status, unit client.Unit) {
	if unit.State == client.Live {
		return
	}
	lines := strings.Split(unit.Detail, "\n")
	say(s.Out, "%s %s: %s", s.paint(colourOf(unit.State), strings.ToUpper(string(unit.State))), client.Name(unit.ID), plain(lines[0]))
	for _, line := range lines[1:] {
		say(s.Out, "  %s", plain(line))
	}
	if unit.State != client.Failed {
		return
	}
	if i := slices.IndexFunc(status.Sources, func(from client.Source) bool { return from.Revision == unit.Wanted }); unit.Wanted != "" {
		say(s.Out, "  commit   %s", append([]client.Source{{Revision: unit.Wanted}}, status.Sources...)[i+1].Describe())
	}
	running := "nothing that was ever ready"
	if unit.Release != 0 {
		running = fmt.Sprintf("Helm revision %d", unit.Release)
	} else if unit.Revision != "" {
		running = client.Short(cmp.Or(unit.Commit, unit.Revision))
	}
	say(s.Out, "  running  %s", running)
	say(s.Out, "  next     %s", unit.NextStep())
}

func describeEvent(event client.Event) string {
	if event.Object == (object.ID{}) {
		return plain(event.Message)
	}
	return plain(event.Object.String() + ": " + event.Message)
}
