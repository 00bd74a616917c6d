package source

import (
	"fmt"
	"io"
	"slices"
)

// Files calls add for each regular file of a tree.
type Files func(add func(name string, content io.Reader) error) error

// Local returns what a fetch would, if the repository held these files.
func (g Git) Local(f *Fetcher, revision string, files Files) (*Snapshot, error) {
	return f.build(revision, nil, func(content *builder) error {
		err := files(func(name string, file io.Reader) error {
			if g.Sparse != nil && !slices.ContainsFunc(g.Sparse, func(dir string) bool { return within(name, rooted(dir)) }) {
				return nil
			}
			return content.add(name, file)
		})
		for i := 0; err == nil && i < len(g.Include); i++ {
			err = content.include(g.Include[i])
		}
		if err != nil {
			return err
		}
		return content.ignore(g.Ignore, true)
	})
}

func (b *builder) include(include Include) error {
	from := include.Snapshot.nodes[rooted(include.From)]
	if from == nil {
		return fmt.Errorf("%s has no %s; correct fromPath in spec.include", include.Name, include.From)
	}
	files := gitFiles{}
	files.include(include.Snapshot, from, rooted(include.To))
	return files.fill(b)
}
