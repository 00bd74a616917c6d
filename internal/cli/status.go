package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/object"
	"holdfast/internal/preview"
)

func statusCommand(s *session) *cobra.Command {
	var options client.StatusOptions
	var revision string
	var watching bool
	command := s.asking(&cobra.Command{
		Use:   "status [TARGET]",
		Short: "Say whether the cluster is what Git says",
		Long: `Print one verdict, and the tree of units with the commit that each is at. It changes nothing.
For a target it adds the cause of a failure, and the owners up to the file in Git.
Without one it also lists the image policies, which have no bearing on the verdict.

With --rev, the verdict is about that commit and the units that its repository feeds. A later commit counts
if your checkout has it. Outside a checkout, give the hash. With --watch, -o json prints one line for each change.`,
		Example: `  holdfast status
  holdfast status deploy/podinfo
  git push && holdfast status --rev HEAD --wait`,
	}, func(ctx context.Context, c *client.Client, target string) (err error) {
		if revision != "" {
			if options.Checkout, options.Commit, err = commitOf(revision); err != nil {
				return err
			}
		}
		if watching {
			options.Each = s.printAgain
		}
		status, err := c.Status(ctx, target, options)
		if err != nil && (!errors.Is(err, client.ErrNoReconciler) || len(status.Units) == 0) {
			return err
		}
		if !watching && !printJSON(s, status) {
			s.printStatus(status)
		}
		if err != nil {
			return fmt.Errorf("this may be out of date, since %w", err)
		}
		return exitFor(status.State)
	})
	command.Flags().StringVar(&revision, "rev", "", "ask about this `commit`, such as HEAD")
	command.Flags().BoolVar(&options.Wait, "wait", false, "wait until it is live, has failed or is held")
	command.Flags().BoolVarP(&watching, "watch", "w", false, "print it again whenever it changes")
	command.Flags().BoolVar(&options.Objects, "objects", false, "list the objects of each unit")
	return command
}

var hash = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

func commitOf(name string) (checkout preview.Checkout, commit string, err error) {
	if checkout, _, err = preview.Open("."); err == nil {
		commit, err = checkout.Resolve(name)
	}
	if err != nil && hash.MatchString(name) {
		return checkout, name, nil
	}
	return checkout, commit, err
}

func (s *session) printAgain(status client.Status) {
	if s.output == "json" {
		_ = json.NewEncoder(s.Out).Encode(status) // as in say
		return
	}
	separator := "\n"
	if s.Width > 0 {
		separator = "\x1b[H\x1b[2J"
	}
	say(s.Out, "%s%s", separator, time.Now().Format(time.TimeOnly))
	s.printStatus(status)
}

func (s *session) printStatus(status client.Status) {
	say(s.Out, "%s", s.paint(colourOf(status.State), status.Verdict()))
	s.printTree(status.Units)
	s.printPolicies(status.Policies)
	if status.Owners == nil {
		return
	}
	for _, unit := range status.Units {
		if unit.State == client.Failed {
			s.printProblem(status, unit)
		}
	}
	table := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	say(table, "\nOBJECT, THEN ITS OWNERS\tDECLARED AT\tREADS")
	for _, owner := range status.Owners {
		name := owner.ID.String()
		if owner.ID.IsUnit() {
			name = client.Name(owner.ID)
		}
		say(table, "%s\t%s\t%s", name, plain(cmp.Or(owner.Origin.String(), "-")), plain(owner.From))
	}
	_ = table.Flush() // as in say
}

func (s *session) printPolicies(policies []client.Policy) {
	if policies == nil {
		return
	}
	table := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	say(table, "\nIMAGE POLICY\t%s\tLATEST\tDETAIL", s.paint(uncoloured, "STATE"))
	for _, policy := range policies {
		say(table, "%s/%s\t%s\t%s\t%s", policy.ID.Namespace, policy.ID.Name, s.paint(colourOf(policy.State), string(policy.State)), plain(cmp.Or(policy.Latest, "-")), plain(policy.Detail))
	}
	_ = table.Flush() // as in say
}

// plain makes text from the cluster safe for one line of a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ReplaceAll(text, "\n", "; "))
}

// plainLines is plain for text of several lines.
func plainLines(text string) []string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = plain(line)
	}
	return lines
}

func (s *session) printTree(units []client.Unit) {
	children, shown := map[object.ID][]client.Unit{}, object.Set{}
	for _, unit := range units {
		if shown[unit.ID] = true; !shown[unit.Parent] {
			unit.Parent = object.ID{}
		}
		children[unit.Parent] = append(children[unit.Parent], unit)
	}
	table := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	say(table, "UNIT\t%s\tCOMMIT\tDETAIL", s.paint(uncoloured, "STATE"))
	var printBelow func(parent object.ID, indent string)
	printBelow = func(parent object.ID, indent string) {
		for i, unit := range children[parent] {
			branch, deeper := "├ ", "│ "
			if parent == (object.ID{}) {
				branch, deeper = "", ""
			} else if i == len(children[parent])-1 {
				branch, deeper = "└ ", "  "
			}
			say(table, "%s%s%s\t%s\t%s\t%s", indent, branch, client.Name(unit.ID), s.paint(colourOf(unit.State), string(unit.State)),
				client.Short(cmp.Or(unit.Commit, unit.Revision)), plain(detailOf(unit)))
			for _, id := range unit.Inventory {
				if !shown[id] {
					say(table, "%s· %s\t%s\t\t", indent+deeper, plain(id.String()), s.paint(uncoloured, ""))
				}
			}
			printBelow(unit.ID, indent+deeper)
		}
	}
	printBelow(object.ID{}, "")
	_ = table.Flush() // as in say
}

func detailOf(unit client.Unit) string {
	if unit.Unhealthy == "" {
		return unit.Detail
	}
	return strings.TrimPrefix(unit.Detail+"; UNHEALTHY "+unit.Unhealthy, "; ")
}
