package image

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
)

// Update puts the choices of one namespace's policies into files, and gathers what it has done.
type Update struct {
	Namespace string
	Policies  automationv1.ObservedPolicies

	// Files holds the new content of those that changed.
	Files   map[string][]byte
	Changed Changed
	// Skipped says which markers of these policies could not be followed, and why.
	Skipped []string
}

// MayHaveMarkers tells by a file's name whether it is worth reading.
func MayHaveMarkers(name string) bool {
	return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" || path.Base(name) == "Kustomization"
}

// value returns what a marker stands for, and whether it names one of the policies.
func (u *Update) value(setter string) (value string, known bool) {
	within, isOurs := strings.CutPrefix(setter, u.Namespace+":")
	policy, part, _ := strings.Cut(within, ":")
	ref, found := u.Policies[policy]
	return map[string]string{"": ref.String(), "name": ref.Name, "tag": ref.Tag, "digest": ref.Digest}[part], isOurs && found
}

func (u *Update) skip(format string, args ...any) {
	u.Skipped = append(u.Skipped, fmt.Sprintf(format, args...))
}

// File sets the marked values of one file. The result is parsed again, and dropped unless it differs in those values alone.
func (u *Update) File(name string, content []byte) {
	if !bytes.Contains(content, []byte(markerKey)) {
		return
	}
	documents, err := parse(content)
	if err != nil {
		u.skip("%s has a marker but is not YAML, and is left alone; correct it, or keep it out of spec.update.path", name)
		return
	}
	lines := linesOf(content)
	marks := marksIn(documents, lines)
	u.noteStrays(name, lines, marks)
	var edited []byte
	changes, copied := ObjectChanges{}, 0
	for _, m := range marks {
		if value, known := u.value(m.setter); known && value == "" {
			u.skip("%s:%d: %s has no value; end the marker in :name or :tag, or in :digest with a digestReflectionPolicy", name, m.node.Line, m.setter)
		} else if known && value != m.node.Value {
			edited, copied = append(append(edited, content[copied:m.start]...), spell(value, m.node)...), m.end
			changes[m.object] = append(changes[m.object], Change{m.node.Value, value, m.setter})
			m.node.Value = value
		}
	}
	if edited == nil {
		return
	}
	edited = append(edited, content[copied:]...)
	if again, err := parse(edited); err != nil || !sameContent(documents, again) {
		u.skip("%s is left alone, since the new values would change more than the marked ones; put those in quotes", name)
		return
	}
	if u.Files == nil {
		u.Files, u.Changed.FileChanges = map[string][]byte{}, map[string]ObjectChanges{}
	}
	u.Files[name], u.Changed.FileChanges[name] = edited, changes
}

// noteStrays tells of the markers that belong to no value, such as those inside a block of text.
func (u *Update) noteStrays(name string, lines []line, marks []mark) {
	for i, line := range lines {
		match := anyMarker.FindSubmatch(line.text)
		if match == nil || slices.ContainsFunc(marks, func(m mark) bool { return m.node.Line == i+1 }) {
			continue
		}
		if _, known := u.value(setterIn(match[1])); known {
			u.skip("%s:%d: the marker is not followed; put it right after a value of one line, outside any block of text", name, i+1)
		}
	}
}
