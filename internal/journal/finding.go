package journal

import (
	"fmt"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// The conditions by which a unit that is Ready says that the cluster still differs from Git.
const (
	// DriftedCondition sums up the findings that are drift.
	DriftedCondition = "Drifted"
	// PausedCondition says that the unit, or some of its objects, are paused.
	PausedCondition = "Paused"
	// UnitPausedReason is the reason of PausedCondition if the whole unit is.
	UnitPausedReason = "UnitPaused"
	// OutdatedCondition says why a release is not made of what Git has now.
	OutdatedCondition = "Outdated"
	// RolledBackReason is the reason of OutdatedCondition while a person's rollback stands.
	RolledBackReason = "RolledBack"
	// HeldCondition lists the deletions that wait for approval.
	HeldCondition = "DeletionHeld"
	// PruningCondition says what the remaining deletions are waiting for.
	PruningCondition = "Pruning"
	// SharedCondition lists the objects that a unit keeps although another declares them too.
	SharedCondition = "Shared"
	// DegradedCondition lists the objects that have been unhealthy for a while.
	DegradedCondition = "Degraded"
)

// Finding is an object that is not as it was applied, or that is paused.
type Finding struct {
	Object object.ID     `json:"object"`
	Fields []drift.Field `json:"fields,omitempty"`
	Pause  *object.Pause `json:"pause,omitempty"`
	// Contested is set while someone keeps undoing the heals.
	Contested bool `json:"contested,omitempty"`
	// Error says why the object could not be healed or read.
	Error string `json:"error,omitempty"`
}

// String names the fields and the tools, and no value.
func (f Finding) String() string {
	fields := object.Join(f.Fields, ", ", 5)
	switch {
	case f.Error != "":
		return fmt.Sprintf("%s cannot be healed: %s", f.Object, f.Error)
	case f.Contested:
		return fmt.Sprintf("%s is contested: %s, again and again", f.Object, fields)
	case len(f.Fields) > 0 && f.Fields[0].Why != "":
		return fmt.Sprintf("%s: %s (left, since %s)", f.Object, fields, f.Fields[0].Why)
	}
	return fmt.Sprintf("%s: %s", f.Object, fields)
}

// CannotRollBack starts the entry about a rollback that was refused.
const CannotRollBack = "cannot roll back: "
