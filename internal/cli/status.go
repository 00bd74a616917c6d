package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/object"
)

func statusCommand(s *session) *cobra.Command {
	return s.asking(&cobra.Command{
		Use:   "status [TARGET]",
		Short: "Say whether the cluster is what Git says",
		Long:  "Print one verdict, and the tree of units with the commit that each is at. It changes nothing.",
		Example: `  holdfast status
  holdfast status hr/podinfo -o json`,
	}, func(ctx context.Context, c *client.Client, target string) error {
		status, err := c.Status(ctx, target)
		if err != nil && (!errors.Is(err, client.ErrNoReconciler) || len(status.Units) == 0) {
			return err
		}
		if !printJSON(s, status) {
			say(s.Out, "%s", verdict(status))
			s.printTree(status.Units)
		}
		if err != nil {
			return fmt.Errorf("this may be out of date, since %w", err)
		}
		return exitFor(status.State)
	})
}

func verdict(status client.Status) string {
	live, objects := 0, 0
	for _, unit := range status.Units {
		if objects += unit.Objects; unit.State == client.Live {
			live++
		}
	}
	subject := "Git"
	if revisions := distinctRevisions(status.Sources); len(revisions) > 0 {
		subject = object.Join(revisions, ", ", 3)
	}
	if status.State == client.Live {
		return fmt.Sprintf("%s is live: %s, %s, no drift.", subject, count(live, "unit"), count(objects, "object"))
	}
	return fmt.Sprintf("%s is NOT live everywhere: %d of %s.", subject, live, count(len(status.Units), "unit"))
}

func distinctRevisions(sources []client.Source) []string {
	var revisions []string
	seen := map[string]bool{}
	for _, from := range sources {
		if text := describeRevision(from); from.Revision != "" && !seen[text] {
			seen[text], revisions = true, append(revisions, text)
		}
	}
	return revisions
}

func describeRevision(from client.Source) string {
	if from.Subject == "" {
		return client.Short(from.Revision)
	}
	return fmt.Sprintf("%s %q", client.Short(from.Revision), from.Subject)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// unitName is a target that names the unit.
func unitName(id object.ID) string {
	kind := map[string]string{object.Kustomization.Kind: "ks", object.HelmRelease.Kind: "hr"}[id.Kind]
	if kind == "" {
		kind = strings.ToLower(id.Kind)
	}
	return kind + "/" + id.Namespace + "/" + id.Name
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
	say(table, "UNIT\tSTATE\tCOMMIT\tDETAIL")
	var printBelow func(parent object.ID, indent string)
	printBelow = func(parent object.ID, indent string) {
		for i, unit := range children[parent] {
			branch, deeper := "├ ", "│ "
			if parent == (object.ID{}) {
				branch, deeper = "", ""
			} else if i == len(children[parent])-1 {
				branch, deeper = "└ ", "  "
			}
			say(table, "%s%s%s\t%s\t%s\t%s", indent, branch, unitName(unit.ID), unit.State, client.Short(unit.Revision), plain(detailOf(unit)))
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
