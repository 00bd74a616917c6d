package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/convert"
	"holdfast/internal/migrate"
)

type conversionResult struct {
	convert.Result
	Written bool `json:"written"`
}

func migrateV1Command(s *session) *cobra.Command {
	var options convert.Options
	var write bool
	command := &cobra.Command{
		Use:   "v1 PATH",
		Short: "Convert a repository of Flux v1 and the Helm Operator",
		Long: `Show how the repository whose top folder is PATH becomes one of today's kinds, and list what has no equivalent.
It needs no cluster, and changes files only with --write. fluxd's flags are read from its Deployment in the
repository, and those given here win. It exits 1 if there is an obstacle: something that was left unconverted.

Stop fluxd and the Helm Operator before you push the result, or they may uninstall the releases.`,
		Example: `  holdfast migrate v1 .
  holdfast migrate v1 . --git-url git@example.com:team/fleet --git-path prod --write`,
		Args: cobra.ExactArgs(1),
	}
	flags := command.Flags()
	flags.String("git-url", "", "as fluxd's: the repository; without it there is no root source")
	flags.String("git-branch", "master", "as fluxd's: the branch")
	paths := flags.StringSlice("git-path", nil, "as fluxd's: the folders to sync; files that they do not lead to are left alone")
	flags.String("git-poll-interval", "5m", "as fluxd's: how often to look for commits")
	flags.String("sync-interval", "5m", "as fluxd's: the interval of the Kustomizations")
	flags.Bool("sync-garbage-collection", false, "as fluxd's: delete what leaves the repository")
	flags.BoolVar(&write, "write", false, "change the files")
	flags.StringVar(&options.Into, "into", "", "the folder for the root and the image policies (default one named after --system-namespace)")
	flags.StringVar(&options.Namespace, "system-namespace", defaultNamespace, "the reconciler's namespace")
	flags.StringVarP(&s.output, "output", "o", "", "json")
	command.RunE = func(_ *cobra.Command, args []string) error {
		for _, name := range []string{"git-url", "git-branch", "git-poll-interval", "sync-interval", "sync-garbage-collection"} {
			if flags.Changed(name) {
				options.Flags = append(options.Flags, "--"+name+"="+flags.Lookup(name).Value.String())
			}
		}
		if flags.Changed("git-path") {
			options.Flags = append(options.Flags, "--git-path="+strings.Join(*paths, ","))
		}
		if err := s.checkOutput(command); err != nil {
			return err
		}
		return s.convert(args[0], options, write)
	}
	return command
}

func (s *session) convert(dir string, options convert.Options, write bool) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is no folder; name the top of the repository", dir)
	}
	result, err := convert.Repository(os.DirFS(dir), options)
	if err == nil && write {
		err = migrate.WriteFiles(dir, result.Edits)
	}
	if err != nil {
		return err
	}
	if !printJSON(s, conversionResult{result, write && len(result.Edits) > 0}) {
		s.printConversion(result)
		s.printNextSteps(dir, result, write)
	}
	if len(result.Obstacles) > 0 {
		return exit(exitFailed)
	}
	return nil
}

func (s *session) printConversion(result convert.Result) {
	for _, edit := range result.Edits {
		lines := []diffLine{{text: plain(edit.File)}}
		if edit.Created {
			lines[0].text += " (new)"
		}
		for _, line := range edit.Diff {
			if strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") {
				lines = append(lines, diffLine{1, line[:1], plain(line[1:])})
			} else {
				lines = append(lines, diffLine{1, "", plain(line)})
			}
		}
		s.printDiffLines(append(lines, diffLine{}))
	}
	for i, notes := range [][]convert.Note{result.Notes, result.Obstacles} {
		var lines []diffLine
		for _, note := range notes {
			lines = append(lines, diffLine{1, []string{"", "!"}[i], plain(note.String())})
		}
		if lines != nil {
			s.printDiffLines(slices.Concat([]diffLine{{text: []string{"Notes:", "Obstacles:"}[i]}}, lines, []diffLine{{}}))
		}
	}
}

func (s *session) printNextSteps(dir string, result convert.Result, written bool) {
	files := client.Count(len(result.Edits), "file")
	switch {
	case len(result.Edits) == 0:
		say(s.Out, "Nothing to change.")
		return
	case written:
		say(s.Out, "Wrote %s.", files)
	default:
		say(s.Out, "Nothing was changed. To write %s, pass --write.", files)
	}
	say(s.Out, "Scale fluxd and the Helm Operator to zero BEFORE you push this: they would uninstall the releases whose old objects are gone.")
	if written && result.Root != "" {
		say(s.Out, "Then push, run holdfast install, and: kubectl apply -f %s", plain(filepath.Join(dir, result.Root)))
	}
}
