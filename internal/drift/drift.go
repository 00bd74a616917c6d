// Package drift compares what was applied with what is live, and says which
// fields differ, who changed them and what to do about each.
//
// Values say whether a field drifted; managedFields only says who did it. The
// package needs no schema and talks to no cluster. [NewBaseline] notes the
// server's answer to a write, [Judge] compares against it, and [Prepare] works
// out the write that undoes the drift.
package drift

import (
	"slices"
	"strings"

	"holdfast/internal/object"
)

// Mode says how far a unit lets Holdfast go.
type Mode string

// The modes. All but ModeHands are values of a HelmRelease's driftDetection.mode.
const (
	ModeEnabled  Mode = "enabled"  // restore whatever differs
	ModeHands    Mode = "hands"    // restore what people did, report what controllers did
	ModeWarn     Mode = "warn"     // only report
	ModeDisabled Mode = "disabled" // do not look
)

// Action is what to do about one change.
type Action string

// The actions.
const (
	Restore  Action = "restore"
	Report   Action = "report"
	Tolerate Action = "tolerate" // not drift
)

// Edit is the way in which a field differs.
type Edit string

// The edits.
const (
	Deleted Edit = "deleted" // the whole object
	Removed Edit = "removed"
	Changed Edit = "changed"
	Added   Edit = "added"
)

// Rules is everything that bears on a verdict besides the two objects.
type Rules struct {
	Mode Mode
	// Manager is the field manager that the object is applied with.
	Manager string
	// Former is the manager of a unit of the other kind that is handing the object over, or "".
	Former string
	Hands  Hands
	Ignore []IgnoreRule
	Scaler Scaler
}

// Scaler says who else is meant to control an object. The zero value is nobody.
type Scaler struct {
	// Autoscaled is set for the target of an HPA, a KEDA ScaledObject or a Flagger Canary.
	Autoscaled bool
	// Floor is the count to restore from zero, which switches a plain HPA off.
	// It is 0 where scaling to zero is the scaler's own doing.
	Floor int64
	// Routed is set for the Service of a Flagger Canary.
	Routed bool
}

// Hands lists field managers that are people's tools, beyond the built-in
// ones. A name that ends in * matches by prefix.
type Hands []string

var builtInHands = Hands{"kubectl*", "oc", "oc.exe", "k9s*", "node-fetch", "Mozilla", "dashboard", "curl"}

// Has reports whether manager is a person's tool.
func (h Hands) Has(manager string) bool {
	matches := func(name string) bool {
		prefix, wild := strings.CutSuffix(name, "*")
		return manager == name || wild && strings.HasPrefix(manager, prefix)
	}
	return manager != "" && (slices.ContainsFunc(builtInHands, matches) || slices.ContainsFunc(h, matches))
}

// Applied is what is known of the last write of an object.
type Applied struct {
	Manifest *object.Object
	Baseline
}

// Verdict lists every difference between an applied and a live object.
type Verdict []Change

// Only returns the changes with one of the given actions.
func (v Verdict) Only(actions ...Action) Verdict {
	return slices.DeleteFunc(slices.Clone(v), func(c Change) bool { return !slices.Contains(actions, c.Action) })
}

// Drift returns the changes that count as drift.
func (v Verdict) Drift() Verdict { return v.Only(Restore, Report) }

// String names the fields and the tools, and no value.
func (v Verdict) String() string { return object.Join(v, ", ", 5) }

func (c Change) String() string { return Field{Path: c.Path.String(), Edit: c.Edit, By: c.By}.String() }
