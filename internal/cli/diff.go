package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/delta"
	"holdfast/internal/object"
	"holdfast/internal/preview"
)

type diffFlags struct {
	walking
	path, base string
	summary    bool
}

func diffCommand(s *session) *cobra.Command {
	var flags diffFlags
	command := s.asking(&cobra.Command{
		Use:   "diff [TARGET]",
		Short: "Show what this checkout would change, charts included",
		Long: `Render the units that this checkout feeds, uncommitted edits included, and have the server check the result.
Deletions come last. Secrets are masked. It exits 1 if anything would change or fail, and changes nothing itself.

With --rev BASE it compares that commit with the checkout, or A..B with each other, and needs no cluster.
TARGET is then the cluster's folder. The default is each folder that flux bootstrap has marked, or else the root.`,
		Example: `  holdfast diff
  holdfast diff podinfo --summary
  holdfast diff clusters/prod --rev origin/main -o markdown`,
		Annotations: map[string]string{moreFormats: "markdown"},
	}, func(ctx context.Context, c *client.Client, target string) error {
		checkout, _, err := preview.Open(flags.path)
		if err != nil {
			return fmt.Errorf("%s: %w", flags.path, err)
		}
		walk, err := flags.start(checkout)
		if err != nil {
			return err
		}
		report, err := c.Diff(ctx, target, walk)
		if err != nil {
			return err
		}
		return s.printDiff(report, flags)
	})
	online := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if flags.base == "" {
			return online(command, args)
		}
		if err := s.checkOutput(command); err != nil {
			return err
		}
		report, err := flags.compare(command.Context(), args)
		if err != nil {
			return err
		}
		return s.printDiff(report, flags)
	}
	command.Flags().StringVar(&flags.path, "path", ".", "a `folder` of the checkout")
	command.Flags().StringVar(&flags.base, "rev", "", "compare with this `commit` instead of a cluster")
	command.Flags().BoolVar(&flags.summary, "summary", false, "one line for each object")
	flags.addFlags(command)
	return command
}

// compare diffs two states of the checkout.
func (f diffFlags) compare(ctx context.Context, folders []string) (report delta.Report, err error) {
	dir := cmp.Or(append(folders, f.path)...)
	after, within, err := preview.Open(dir)
	if err != nil {
		return report, fmt.Errorf("%s: %w", dir, err)
	}
	base, head, ranged := strings.Cut(f.base, "..")
	before, err := after.At(base)
	if err == nil && ranged {
		after, err = after.At(cmp.Or(head, "HEAD"))
	}
	if err != nil {
		return report, err
	}
	if len(folders) > 0 {
		folders = []string{within}
	} else if folders, err = after.Clusters(); err != nil {
		return report, err
	}
	var secrets object.Secrets
	for _, folder := range folders {
		var sides [2][]*preview.Unit
		for i, checkout := range []preview.Checkout{before, after} {
			walk, err := f.start(checkout)
			if err != nil {
				return report, err
			}
			walk.Forgiving = true
			sides[i] = walk.Run(ctx, []object.Manifest{walk.Folder(folder)})
			secrets.Add(walk.Secrets.Values()...)
		}
		preview.Compare(&report, sides[0], sides[1], &secrets)
	}
	return report, ctx.Err()
}

func (s *session) printDiff(report delta.Report, flags diffFlags) error {
	lines, verdict := diffLines(report, flags.summary), diffVerdict(report, flags.base == "")
	switch {
	case printJSON(s, report):
	case s.output == "markdown":
		say(s.Out, "%s", markdown(verdict, lines))
	default:
		s.printDiffLines(lines)
		say(s.Out, "%s", verdict)
	}
	if slices.ContainsFunc(report.Units, delta.Unit.Different) {
		return exit(exitFailed)
	}
	return nil
}

func (s *session) printDiffLines(lines []diffLine) {
	for _, line := range lines {
		say(s.Out, "%s", s.paint(line.colour(), line.indented()))
	}
}
