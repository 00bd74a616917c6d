// Package compose makes the artifacts of an ArtifactGenerator from the files of its sources.
//
// It reads only the file systems that it is given, and keeps Flux's rules for
// copying, quirks included. Start at [Artifacts].
package compose

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Limits on all the artifacts of one generator together.
const (
	MaxArtifacts = 5000
	MaxFiles     = 500_000
	// MaxHeld bounds what Extract and Merge read, which is held in memory.
	MaxHeld = 256 << 20
)

// Artifact is one output, with the captures of spec.pathPattern filled in.
type Artifact struct {
	generatorv1.OutputArtifact
	// Labels are those captures, in lower case.
	Labels map[string]string
	// Files reads through to the sources.
	Files fs.FS
}

// Artifacts returns what a generator makes of its sources, which are given by alias.
func Artifacts(spec generatorv1.ArtifactGeneratorSpec, sources map[string]fs.FS) ([]Artifact, error) {
	if err := checkAliases(spec); err != nil {
		return nil, err
	}
	artifacts, err := expand(spec, sources)
	if err != nil {
		return nil, err
	}
	seen, left := map[string]bool{}, &budget{files: MaxFiles, bytes: MaxHeld}
	for i := range artifacts {
		a := &artifacts[i]
		if validation.IsDNS1123Subdomain(a.Name) != nil {
			return nil, fmt.Errorf("%q cannot be the name of an artifact; use lower-case letters, digits, dots and dashes", a.Name)
		} else if seen[a.Name] {
			return nil, fmt.Errorf("two artifacts are called %s; rename one, or use every capture of spec.pathPattern in the name", a.Name)
		}
		seen[a.Name] = true
		if a.Files, err = assemble(a.Copy, sources, left); err != nil {
			return nil, fmt.Errorf("artifact %s: %w", a.Name, err)
		}
	}
	return artifacts, nil
}

func checkAliases(spec generatorv1.ArtifactGeneratorSpec) error {
	known := map[string]bool{}
	for _, source := range spec.Sources {
		if known["@"+source.Alias] {
			return fmt.Errorf("spec.sources has the alias %s twice; rename one", source.Alias)
		}
		known["@"+source.Alias] = true
	}
	for _, artifact := range spec.OutputArtifacts {
		for _, alias := range []string{artifact.Revision, artifact.OriginRevision} {
			if alias != "" && !known[alias] {
				return fmt.Errorf("artifact %s takes a revision from %s, which spec.sources lacks; correct the alias", artifact.Name, alias)
			}
		}
	}
	return nil
}

func assemble(operations []generatorv1.CopyOperation, sources map[string]fs.FS, left *budget) (fs.FS, error) {
	out := newTree()
	for _, operation := range operations {
		if err := (&copying{CopyOperation: operation, out: out, left: left}).run(sources); err != nil {
			return nil, fmt.Errorf("copy %s to %s: %w", operation.From, operation.To, err)
		}
	}
	// Flux packs an artifact with its default ignore rules.
	ignored := sourceignore.NewDefaultMatcher(nil, nil)
	out.drop(nil, func(name []string) bool { return ignored.Match(name, false) })
	return out, nil
}

// locate splits @alias/path.
func locate(reference string, sources map[string]fs.FS) (fs.FS, string, error) {
	alias, name, _ := strings.Cut(reference, "/")
	if files := sources[strings.TrimPrefix(alias, "@")]; files != nil && strings.HasPrefix(alias, "@") {
		return files, name, nil
	}
	return nil, "", fmt.Errorf("spec.sources has no %s; correct the alias", alias)
}

// budget is what is left of the limits.
type budget struct{ files, bytes int64 }

func (b *budget) spend(files, bytes int64) error {
	if b.files -= files; b.files < 0 {
		return fmt.Errorf("the artifacts are over the limit of %d files; copy fewer", MaxFiles)
	}
	if b.bytes -= bytes; b.bytes < 0 {
		return fmt.Errorf("what is extracted and merged is over the limit of %d MiB; make it smaller", MaxHeld>>20)
	}
	return nil
}

// SourcesDigest gives status.observedSourcesDigest for the sources' revisions, by alias.
func SourcesDigest(revisions map[string]string) string {
	observed := map[string]generatorv1.ObservedSource{}
	for alias, revision := range revisions {
		observed[alias] = generatorv1.ObservedSource{Revision: revision}
	}
	return generatorv1.HashObservedSources(observed)
}
