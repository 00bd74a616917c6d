// Package order says who waits for whom.
//
// There are three kinds of wait: the barrier, which keeps a unit from acting on
// half of a commit; dependsOn; and health. They form one graph, and a cycle in
// it is broken at a barrier edge. The package only reads a [World].
package order

import (
	"fmt"
	"slices"

	"holdfast/internal/object"
)

// Unit is what a Kustomization or a HelmRelease publishes about itself.
type Unit struct {
	// Inputs are the objects that it reads: itself, its source, and its values or variables.
	Inputs []object.ID
	Source object.ID
	// Repository identifies where Source fetches from, whatever the ref.
	Repository string
	Suspended  bool
	// Rendered is set once it has tried to render its present inputs.
	Rendered bool
	// Broken says why that render cannot be made or applied.
	Broken string
	// Pending is what the render will write or delete, and has not yet.
	Pending  object.Set
	WaitsFor []object.ID
}

// World is a consistent view of all units.
type World interface {
	Unit(id object.ID) (Unit, bool)
	// Declarers returns the Kustomizations that applied the object, or are about to.
	Declarers(id object.ID) []object.ID
}

// Barrier is the answer to whether a unit's inputs belong to one commit.
type Barrier struct {
	// Parent is the unit to wait for, if Why is set.
	Parent object.ID
	Why    string
	// Held is set if the parent is broken, so that the wait has no end in sight.
	Held bool
	// Sources are those of the unit and of everything above it.
	Sources []object.ID
	// Cycle is a circle of waits that was broken by not waiting.
	Cycle []object.ID
}

// Closed reports whether the unit has to wait.
func (b Barrier) Closed() bool { return b.Why != "" }

// Check looks at the Kustomizations that declare a unit's inputs, and at theirs in turn.
func Check(world World, id object.ID) Barrier {
	var barrier Barrier
	self, _ := world.Unit(id)
	barrier.addSource(self.Source)
	seen := object.Set{id: true}
	for queue := []Unit{self}; len(queue) > 0; queue = queue[1:] {
		for _, input := range queue[0].Inputs {
			for _, parentID := range world.Declarers(input) {
				parent, exists := world.Unit(parentID)
				if !exists || parent.Suspended || parentID == id {
					continue
				}
				if !seen[parentID] {
					seen[parentID] = true
					queue = append(queue, parent)
					barrier.addSource(parent.Source)
				}
				sameRepository := id.Is(object.HelmRelease) && self.Repository != "" && self.Repository == parent.Repository
				barrier.consider(world, id, parentID, reasonToWait(parentID, parent, input, sameRepository), parent.Rendered && parent.Broken != "")
			}
		}
	}
	return barrier
}

func reasonToWait(id object.ID, parent Unit, input object.ID, sameRepository bool) string {
	switch {
	case !parent.Rendered:
		return fmt.Sprintf("waiting for %s to render the newest revision", id)
	case parent.Broken != "" && sameRepository && (parent.Pending == nil || parent.Pending[input]):
		return fmt.Sprintf("held until %s works again, since its values may belong with this chart: %s", id, parent.Broken)
	case parent.Broken == "" && parent.Pending[input]:
		return fmt.Sprintf("waiting for %s to write %s", id, input)
	}
	return ""
}

func (b *Barrier) consider(world World, id, parent object.ID, why string, held bool) {
	if why == "" || b.Closed() && !b.Held {
		return
	}
	if path := Path(world, parent, id); path != nil && !held {
		b.Cycle = append([]object.ID{id}, path...)
		return
	}
	b.Parent, b.Why, b.Held = parent, why, held
}

func (b *Barrier) addSource(source object.ID) {
	if source != (object.ID{}) && !slices.Contains(b.Sources, source) {
		b.Sources = append(b.Sources, source)
	}
}

// Path returns a chain of waits that leads from one unit to another, ends included, or nil.
func Path(world World, from, to object.ID) []object.ID {
	return Search(from, to, func(id object.ID) []object.ID {
		unit, _ := world.Unit(id)
		return unit.WaitsFor
	})
}

// Search returns a path of at least one edge, ends included, or nil.
func Search(from, to object.ID, edges func(object.ID) []object.ID) []object.ID {
	seen := object.Set{from: true}
	var visit func(at object.ID) []object.ID
	visit = func(at object.ID) []object.ID {
		for _, next := range edges(at) {
			if next == to {
				return []object.ID{at, to}
			}
			if !seen[next] {
				seen[next] = true
				if rest := visit(next); rest != nil {
					return append([]object.ID{at}, rest...)
				}
			}
		}
		return nil
	}
	return visit(from)
}

// Describe writes a path as "a -> b -> a".
func Describe(path []object.ID) string { return object.Join(path, " -> ", len(path)) }
