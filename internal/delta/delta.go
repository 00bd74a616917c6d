// Package delta describes what a commit would change, ready to be shown: its values are masked.
//
// It compares objects and talks to nobody. Start at [Report] and [Between].
package delta

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// Effect is what would happen to an object.
type Effect string

// The effects, in the order in which they are listed.
const (
	Add      Effect = "add"
	Update   Effect = "change"
	Recreate Effect = "recreate"
	Delete   Effect = "delete"
)

var effects = []Effect{Add, Update, Recreate, Delete}

// Field is one value that would change. Before and After are JSON, and empty where there is none.
type Field struct {
	Path   string `json:"path"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Lines is set instead for a text of several lines. Each starts with a space, + or -.
	Lines []string `json:"lines,omitempty"`
}

// Change is what would happen to one object.
type Change struct {
	Object object.ID     `json:"object"`
	Origin object.Origin `json:"origin,omitzero"`
	Effect Effect        `json:"effect"`
	Fields []Field       `json:"fields,omitempty"`
	// Random counts the further fields that the chart draws anew at each upgrade.
	Random   int  `json:"random,omitempty"`
	Restarts bool `json:"restartsPods,omitempty"`
	// From is the unit that has the object now, if that is another.
	From object.ID `json:"from,omitzero"`
	// Held says why a deletion would wait for approval.
	Held string `json:"held,omitempty"`
	// Unchecked says why the server has not judged the change.
	Unchecked string `json:"unchecked,omitempty"`
}

// Unit is what would happen to one Kustomization or HelmRelease.
type Unit struct {
	ID     object.ID     `json:"id"`
	Origin object.Origin `json:"origin,omitzero"`
	// Action is install, upgrade or uninstall for a release, and removal for a Kustomization that goes.
	Action  string   `json:"action,omitempty"`
	Changes []Change `json:"changes"`
	Notes   []string `json:"notes,omitempty"`
	// Errors would keep the unit from being applied.
	Errors []string `json:"errors,omitempty"`
}

// Different reports whether a sync would do anything to the unit, or fail.
func (u Unit) Different() bool { return len(u.Changes)+len(u.Errors) > 0 || u.Action != "" }

// HideBefore masks every old value, for a unit whose old secrets are not known.
func (u Unit) HideBefore() {
	for _, change := range u.Changes {
		for i, field := range change.Fields {
			if field.Lines != nil {
				change.Fields[i] = Field{Path: field.Path, Before: object.Masked, After: object.Masked}
			} else if field.Before != "" {
				change.Fields[i].Before = object.Masked
			}
		}
	}
}

// Report is a whole diff.
type Report struct {
	// Rendered counts the units that were compared. Units has those with something to say.
	Rendered int    `json:"rendered"`
	Units    []Unit `json:"units"`
}

// Include adds a unit, unless there is nothing to say about it.
func (r *Report) Include(unit Unit) {
	slices.SortStableFunc(unit.Changes, func(a, b Change) int {
		return cmp.Or(slices.Index(effects, a.Effect)-slices.Index(effects, b.Effect), a.Object.Compare(b.Object))
	})
	if unit.Changes == nil {
		unit.Changes = []Change{}
	}
	if r.Units == nil {
		r.Units = []Unit{}
	}
	if r.Rendered++; unit.Different() || unit.Notes != nil {
		r.Units = append(r.Units, unit)
	}
}

// Count counts the changes that match.
func (r Report) Count(matches func(Change) bool) (n int) {
	for _, unit := range r.Units {
		for _, change := range unit.Changes {
			if matches(change) {
				n++
			}
		}
	}
	return n
}

// Randoms holds, for each object, the paths whose values differ from one render to the next.
type Randoms map[object.ID][]string

// RandomsOf compares two renders of the same inputs.
func RandomsOf(first, second []object.Manifest) Randoms {
	randoms := Randoms{}
	for i := range min(len(first), len(second)) {
		for _, change := range drift.Compare(first[i].Object, second[i].Object) {
			// The server stores a Secret's stringData as data.
			path := change.Path.String()
			randoms[first[i].ID()] = append(randoms[first[i].ID()], path, strings.Replace(path, ".stringData", ".data", 1))
		}
	}
	return randoms
}

// Between describes the way from one state of an object to another. It reports false if they are the same.
func Between(before, after *object.Object, random []string, secrets *object.Secrets) (Change, bool) {
	change := Change{Object: object.IDOf(after), Effect: Add}
	secrets.AddObject(before)
	if secrets.AddObject(after); before == nil {
		return change, true
	}
	differences := drift.Compare(before, after)
	change.Effect = Update
	for i, shown := range differences.Show(change.Object, secrets) {
		path := differences[i].Path.String()
		change.Restarts = change.Restarts || restarts(after, path)
		if slices.Contains(random, path) {
			change.Random++
			continue
		}
		field := Field{Path: shown.Path, Before: shown.Applied, After: shown.Live}
		from, _ := differences[i].Applied.(string)
		to, _ := differences[i].Live.(string)
		if strings.Contains(strings.TrimSpace(from)+strings.TrimSpace(to), "\n") && !change.Object.Is(object.Secret) {
			if lines := changedLines(secrets.Mask(from), secrets.Mask(to)); lines != nil {
				field = Field{Path: shown.Path, Lines: lines}
			}
		}
		change.Fields = append(change.Fields, field)
	}
	return change, len(differences) > 0
}

func restarts(workload *object.Object, path string) bool {
	id := object.IDOf(workload)
	return id.Group == "apps" && id.Kind != "ReplicaSet" && strings.HasPrefix(path, ".spec.template.") &&
		object.Text(workload.Object, "spec", "updateStrategy", "type") != "OnDelete"
}

func changedLines(from, to string) (lines []string) {
	a, b := strings.Split(from, "\n"), strings.Split(to, "\n")
	add := func(mark string, text []string) {
		for _, line := range text {
			lines = append(lines, mark+line)
		}
	}
	for _, hunk := range difflib.NewMatcher(a, b).GetGroupedOpCodes(1) {
		for _, step := range hunk {
			if step.Tag == 'e' {
				add(" ", a[step.I1:step.I2])
				continue
			}
			add("-", a[step.I1:step.I2])
			add("+", b[step.J1:step.J2])
		}
	}
	return lines
}
