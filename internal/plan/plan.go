// Package plan works out what to write and what to delete, and in which order.
//
// It only ever selects for deletion what the unit applied before, and it never
// talks to a cluster. Start at [Make]; package cluster carries the result out.
package plan

import (
	"slices"
	"strings"

	"holdfast/internal/object"
)

// Item is a declared object with what is known about it.
type Item struct {
	object.Manifest
	// Current is set if this very manifest is what the unit last applied.
	Current bool
	// Rival is another unit that applied the object and still declares it.
	Rival *object.ID
}

// Plan is the work of one sync. Within a stage the order does not matter.
type Plan struct {
	Apply     [][]object.Manifest
	Prune     []object.ID
	Unchanged []object.ID
	Conflicts []Item
}

// Make plans the way from the applied objects to the declared ones.
func Make(declared []Item, applied []object.ID) Plan {
	var plan Plan
	var changed []object.Manifest
	wanted := object.Set{}
	for _, item := range declared {
		wanted[item.ID()] = true
		switch {
		case item.Rival != nil:
			plan.Conflicts = append(plan.Conflicts, item)
		case item.Current:
			plan.Unchanged = append(plan.Unchanged, item.ID())
		default:
			changed = append(changed, item.Manifest)
		}
	}
	plan.Apply = Stages(changed, object.Manifest.ID)
	plan.Prune = slices.DeleteFunc(slices.Clone(applied), func(id object.ID) bool { return wanted[id] })
	return plan
}

// Touched returns every object that the plan writes or deletes.
func (p Plan) Touched() object.Set {
	touched := object.Set{}
	for _, manifest := range slices.Concat(p.Apply...) {
		touched[manifest.ID()] = true
	}
	for _, id := range p.Prune {
		touched[id] = true
	}
	return touched
}

// Stages groups items so that each comes after whatever it may need.
func Stages[T any](items []T, id func(T) object.ID) [][]T {
	stages := make([][]T, stageCount)
	for _, item := range items {
		at := stageOf(id(item))
		stages[at] = append(stages[at], item)
	}
	for _, stage := range stages {
		slices.SortFunc(stage, func(a, b T) int { return id(a).Compare(id(b)) })
	}
	return slices.DeleteFunc(stages, func(stage []T) bool { return len(stage) == 0 })
}

const (
	definitions = iota // kinds and namespaces, without which nothing else can be written
	policies           // what admission consults
	inputs             // what a starting pod reads
	workloads
	gatekeepers // last, since a webhook with no server behind it refuses every write
	stageCount
)

func stageOf(id object.ID) int {
	builtIn := func(kinds ...string) bool {
		return (id.Group == "" || strings.HasSuffix(id.Group, ".k8s.io")) && slices.Contains(kinds, id.Kind)
	}
	switch {
	case id.Is(object.CRD), id.Is(object.Namespace):
		return definitions
	case strings.HasSuffix(id.Kind, "Class"), builtIn("ClusterRole", "Role", "ServiceAccount", "ResourceQuota", "LimitRange"):
		return policies
	case builtIn("ClusterRoleBinding", "RoleBinding", "ConfigMap", "Secret", "Service", "PersistentVolume", "PersistentVolumeClaim"):
		return inputs
	case id.Group == "admissionregistration.k8s.io", builtIn("APIService"):
		return gatekeepers
	}
	return workloads
}

// HoldsData reports whether deleting the object could take data or other objects with it.
func HoldsData(id object.ID) bool {
	switch id.Group {
	case "":
		return slices.Contains([]string{"Namespace", "PersistentVolume", "PersistentVolumeClaim"}, id.Kind)
	case "apps":
		return id.Kind == "StatefulSet"
	case "batch", "policy", "autoscaling", "rbac.authorization.k8s.io", "networking.k8s.io", "storage.k8s.io", "scheduling.k8s.io":
		return false
	}
	// A custom resource may stand for a database.
	return true
}
