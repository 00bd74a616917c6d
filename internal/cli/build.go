package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"holdfast/internal/client"
	"holdfast/internal/isolate"
	"holdfast/internal/object"
	"holdfast/internal/preview"
	"holdfast/internal/source"
)

// walking holds the flags of the commands that render a checkout.
type walking struct {
	limits   isolate.Limits
	keyFiles []string
}

func (w *walking) addFlags(command *cobra.Command) {
	addLimitFlags(command, &w.limits)
	command.Flags().StringSliceVar(&w.keyFiles, "sops-key", nil, "a `file` of age keys, or a PGP key ending in .asc (default $SOPS_AGE_KEY_FILE)")
}

func (w *walking) start(checkout preview.Checkout) (*preview.Walk, error) {
	walk := &preview.Walk{Checkout: checkout, Renderer: isolate.NewPool(w.limits), Fetcher: &source.Fetcher{CacheDir: os.TempDir()}}
	if file := os.Getenv("SOPS_AGE_KEY_FILE"); w.keyFiles == nil && file != "" {
		w.keyFiles = []string{file}
	}
	for _, file := range w.keyFiles {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("read a SOPS key: %w", err)
		}
		if filepath.Ext(file) != ".asc" {
			file += ".agekey"
		}
		if walk.Keys == nil {
			walk.Keys = map[string][]byte{}
		}
		walk.Keys[file] = content
	}
	return walk, nil
}

func buildCommand(s *session) *cobra.Command {
	var options walking
	var noFollow bool
	command := &cobra.Command{
		Use:   "build PATH",
		Short: "Print the objects that a folder gives, with no cluster",
		Long: `Render a folder as the reconciler would, and then the Kustomizations and HelmReleases that it declares.
A source that is this repository is read from the checkout, uncommitted edits included. Others are fetched.
Secrets are printed as they are; what SOPS encrypted stays so unless you have a key.`,
		Example: `  holdfast build clusters/prod
  holdfast build apps/web --no-follow | kubectl diff -f -`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			checkout, path, err := preview.Open(args[0])
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			walk, err := options.start(checkout)
			if err != nil {
				return err
			}
			if noFollow {
				return s.printUnits([]*preview.Unit{walk.Alone(command.Context(), path)})
			}
			return s.printUnits(walk.Run(command.Context(), []object.Manifest{walk.Folder(path)}))
		},
	}
	command.Flags().BoolVar(&noFollow, "no-follow", false, "render only this folder, as kustomize build does")
	options.addFlags(command)
	return command
}

func (s *session) printUnits(units []*preview.Unit) (result error) {
	printed := map[object.ID]bool{}
	for _, unit := range units {
		name := unit.Origin.String()
		if unit.GetName() != "" {
			name = fmt.Sprintf("%s (%s)", client.Name(unit.ID()), unit.Origin)
		}
		for _, notice := range unit.Notices {
			say(s.Err, "%s: %s", plain(name), plain(notice))
		}
		if unit.Err != nil {
			say(s.Err, "FAILED %s: %s", plain(name), strings.Join(plainLines(unit.Err.Error()), "\n  "))
			result = exit(exitFailed)
			continue
		}
		for _, manifest := range slices.Concat(unit.CRDs, unit.Objects, unit.Hooks) {
			// A root that declares itself renders its folder again.
			if id := manifest.ID(); printed[id] && unit.ID().Is(object.Kustomization) {
				continue
			}
			text, err := yaml.Marshal(manifest.Object.Object)
			if err != nil {
				return manifest.Fault(err)
			}
			printed[manifest.ID()] = unit.GetName() == ""
			_, _ = fmt.Fprintf(s.Out, "---\n# Source: %s\n%s", plain(manifest.Origin.File), text) // as in say
		}
	}
	return result
}
