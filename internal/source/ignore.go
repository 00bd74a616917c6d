package source

import (
	"path"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"
)

// ignoreRules collects a source's patterns, weakest first.
type ignoreRules struct{ patterns []gitignore.Pattern }

// add reads patterns that hold in dir and below.
func (r *ignoreRules) add(dir, text string) {
	var domain []string
	if dir = path.Clean(dir); dir != "." {
		domain = strings.Split(dir, "/")
	}
	r.patterns = append(r.patterns, sourceignore.ReadPatterns(strings.NewReader(text), domain)...)
}

// matcher tells which files to leave out. As in Flux, any pattern of the
// user's switches off the default ones.
func (r *ignoreRules) matcher(defaults bool) func(name string) bool {
	matcher := sourceignore.NewDefaultMatcher(nil, nil)
	if len(r.patterns) > 0 || !defaults {
		matcher = sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), r.patterns...))
	}
	return func(name string) bool { return matcher.Match(strings.Split(name, "/"), false) }
}
