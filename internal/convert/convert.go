// Package convert turns a repository of Flux v1 and the Helm Operator into one of today's kinds.
//
// It reads files and returns edits and notes: it writes nothing and asks no cluster. Lines that need no change keep
// their bytes, an object that cannot be converted safely is left whole, and converting the result changes nothing.
// Start at [Repository].
package convert

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"holdfast/internal/object"
)

// Options are what the repository cannot tell.
type Options struct {
	// Flags are fluxd's, as --name=value. They win over those of its Deployment.
	Flags []string
	// Namespace is the reconciler's.
	Namespace string
	// Into is the folder for the root and the image policies, or "" to have one chosen.
	Into string
}

// Result is a conversion that has not been written yet.
type Result struct {
	Edits []Edit `json:"edits"`
	// Obstacles are what was left unconverted, and Notes what a person should know or do.
	Obstacles []Note `json:"obstacles"`
	Notes     []Note `json:"notes"`
	// Root is the file to apply by hand once, if there is one.
	Root string `json:"root,omitempty"`
}

// Edit is the new content of one file.
type Edit struct {
	File    string `json:"file"`
	Created bool   `json:"created,omitempty"`
	// Diff is the hunks of a unified diff, with secrets masked.
	Diff   []string `json:"diff"`
	Before []byte   `json:"-"`
	After  []byte   `json:"-"`
}

// Note is a finding and its advice, at a line of a file as it was before the edits.
type Note struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (n Note) String() string {
	return object.Origin{File: n.File, Line: n.Line}.String() + ": " + n.Message
}

func noteAt(at object.Origin, format string, args ...any) Note {
	return Note{at.File, at.Line, fmt.Sprintf(format, args...)}
}

// conversion is the state of one run.
type conversion struct {
	Options
	*tree
	layout    layout
	fluxd     flags
	operator  flags
	targets   []target
	obstacles []Note
	notes     []Note
	told      map[string]bool
	// otherFluxd is the repository's only fluxd, if it syncs other paths than the given ones.
	otherFluxd *item
	// repositories has the ImageRepository that was made for each image.
	repositories map[string]string
}

// Repository converts the repository whose top folder is files.
func Repository(files fs.FS, options Options) (Result, error) {
	t, err := readTree(files)
	if err != nil {
		return Result{}, err
	}
	c := &conversion{Options: options, tree: t, told: map[string]bool{}, repositories: map[string]string{}}
	c.layout = readLayout(t)
	if err := c.readFluxd(); err != nil {
		return Result{}, err
	}
	if err := c.findTargets(); err != nil {
		return Result{}, err
	}
	c.reportOtherFluxd()
	if err := c.readOperator(); err != nil {
		return Result{}, err
	}
	if err := c.reportUnread(); err != nil {
		return Result{}, err
	}
	c.reportRetired()
	c.convertReleases()
	c.convertObjects()
	c.convertAutomation()
	result := Result{Edits: []Edit{}, Root: c.writeRoot()}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		if f := c.files[name]; f.changed() {
			edit, err := f.edit()
			if err != nil {
				return Result{}, err
			}
			result.Edits = append(result.Edits, edit)
		}
	}
	result.Obstacles, result.Notes = sorted(c.obstacles), sorted(c.notes)
	return result, nil
}

func (c *conversion) note(at object.Origin, format string, args ...any) {
	c.notes = append(c.notes, noteAt(at, format, args...))
}

func (c *conversion) obstacle(at object.Origin, format string, args ...any) {
	c.obstacles = append(c.obstacles, noteAt(at, format, args...))
}

// first reports whether a topic comes up for the first time.
func (c *conversion) first(topic string) bool {
	defer func() { c.told[topic] = true }()
	return !c.told[topic]
}

func sorted(notes []Note) []Note {
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Message, b.Message))
	})
	return append([]Note{}, slices.Compact(notes)...)
}
