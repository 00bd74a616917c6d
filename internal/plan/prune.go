package plan

import (
	"fmt"
	"slices"
	"strings"

	"holdfast/internal/object"
)

// Doomed is a live object that its unit applied, and that nobody declares any more.
type Doomed struct {
	ID  object.ID
	UID string
	// Version is the API version in which it was read.
	Version string
	// Finalizers are what it waits for once it is deleted.
	Finalizers  []string
	Terminating bool
	// Hazard says what deleting it would take along, or is "".
	Hazard string
	// Victims are the objects that it would take along. Awaits are those in it that their own units have to delete first.
	Victims, Awaits []object.ID
	// Allowed is set if a person has agreed to its deletion, now or ahead of time.
	Allowed bool
}

// DefaultMass is the usual [Census.Mass].
const DefaultMass = 20

// Census is what is known about a unit that is about to delete.
type Census struct {
	// Before counts its objects before it dropped any, and Declared those that it has now.
	Before, Declared int
	// Mass is how many objects a deletion must exceed, besides half of the unit's, to be a mass deletion.
	Mass int
	// Whole is set if the unit itself is being removed, so that it is meant to lose everything.
	Whole bool
	// Doubt says why another unit may be about to declare the objects, or is "".
	Doubt string
}

// Hold is a deletion that waits for a person.
type Hold struct {
	Doomed
	Why string
}

// Holds splits the doomed objects into those that may go, and those that wait for approval.
func Holds(doomed []Doomed, census Census) (free []Doomed, held []Hold) {
	open := len(slices.DeleteFunc(slices.Clone(doomed), Doomed.settled))
	common := census.Doubt
	switch {
	case census.Whole:
	case census.Declared == 0:
		common = "the unit now declares nothing"
	case open > census.Mass && 2*open > census.Before:
		common = fmt.Sprintf("they are %d of the unit's %d objects", open, census.Before)
	}
	for _, item := range doomed {
		switch {
		case item.settled() || item.Hazard == "" && common == "":
			free = append(free, item)
		case item.Hazard != "":
			held = append(held, Hold{item, item.Hazard})
		default:
			held = append(held, Hold{item, common})
		}
	}
	return free, held
}

// Due splits off the objects that wait for others, and returns those others too.
func Due(free []Doomed) (now []Doomed, later, awaited []object.ID) {
	for _, item := range free {
		if item.Awaits == nil || item.Allowed {
			now = append(now, item)
		} else {
			later, awaited = append(later, item.ID), append(awaited, item.Awaits...)
		}
	}
	return now, later, awaited
}

func (d Doomed) settled() bool { return d.Allowed || d.Terminating }

// Token names exactly these objects and their victims, so that an approval covers no others.
func Token(held []Hold) string {
	var lines []string
	for _, hold := range held {
		lines = append(lines, fmt.Sprint(hold.ID.Inventory(), " ", hold.UID, hold.Victims))
	}
	slices.Sort(lines)
	return object.Token(strings.Join(lines, "\n"))
}

// Describe lists held objects by their reason.
func Describe(held []Hold) string {
	var reasons []string
	byReason := map[string][]object.ID{}
	for _, hold := range held {
		if byReason[hold.Why] == nil {
			reasons = append(reasons, hold.Why)
		}
		byReason[hold.Why] = append(byReason[hold.Why], hold.ID)
	}
	for i, why := range reasons {
		reasons[i] = fmt.Sprintf("%s, since %s", object.Join(byReason[why], ", ", 300), why)
	}
	return strings.Join(reasons, "\n")
}

// Teardown orders deletions: units first, then the reverse of the order of
// applying, with custom resources before the workloads that may have to finalize them.
func Teardown(doomed []Doomed) [][]Doomed {
	var units, custom, rest []Doomed
	for _, item := range doomed {
		switch {
		case item.ID.IsUnit():
			units = append(units, item)
		case isCustom(item.ID):
			custom = append(custom, item)
		default:
			rest = append(rest, item)
		}
	}
	stages := append(Stages(rest, func(item Doomed) object.ID { return item.ID }), custom, units)
	slices.Reverse(stages)
	return slices.DeleteFunc(stages, func(stage []Doomed) bool { return len(stage) == 0 })
}

// Blocks reports whether later stages wait until the object is gone.
func (d Doomed) Blocks() bool { return len(d.Finalizers) > 0 && isCustom(d.ID) }

func isCustom(id object.ID) bool {
	return strings.Contains(id.Group, ".") && !strings.HasSuffix(id.Group, ".k8s.io")
}
