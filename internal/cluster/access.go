package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
	"holdfast/internal/plan"
)

// Access answers what one unit's account may do. It asks the server once for each kind and namespace, where that will do.
type Access struct {
	a     actor
	ctx   context.Context
	verb  string
	known map[object.ID]bool
}

// Access returns the unit's rights to one verb, for a short while.
func (c *Cluster) Access(ctx context.Context, unit object.ID, verb string) Access {
	ctx, a := c.actFor(ctx, unit)
	return Access{a, ctx, verb, map[object.ID]bool{}}
}

// To reports whether the verb is allowed on an object.
func (access Access) To(id object.ID) (allowed bool, err error) {
	if access.a.policy.User == "" {
		return true, access.ctx.Err()
	}
	all := object.NewID(id.GroupKind(), id.Namespace, "")
	if _, asked := access.known[all]; !asked {
		if allowed, err = access.a.api.Allowed(access.ctx, access.verb, all); err != nil {
			return false, err
		}
		access.known[all] = allowed
	}
	if access.known[all] || id == all {
		return access.known[all], nil
	}
	return access.a.api.Allowed(access.ctx, access.verb, id)
}

// Vet takes out of a plan the new objects that the unit's account may not write, and names them in denied.
// To declare an object is to claim it, and a claim would otherwise get in the way of those who have the right.
func (c *Cluster) Vet(ctx context.Context, unit object.ID, p *plan.Plan) (denied, err error) {
	access := c.Access(ctx, unit, "patch")
	var faults []error
	isDenied := func(manifest object.Manifest) bool {
		if entry, _ := c.records.Entry(unit, manifest.ID()); entry.Manifest != nil || err != nil {
			return false
		}
		var allowed bool
		if allowed, err = access.To(manifest.ID()); !allowed {
			faults = append(faults, manifest.Fault(fmt.Errorf("forbidden: %s may not write it; give that account the right, or name another in spec.serviceAccountName", access.a.policy.User)))
		}
		return !allowed
	}
	for i, stage := range p.Apply {
		p.Apply[i] = slices.DeleteFunc(stage, isDenied)
	}
	p.Conflicts = slices.DeleteFunc(p.Conflicts, func(item plan.Item) bool { return isDenied(item.Manifest) })
	return errors.Join(faults...), err
}

// claimant returns the unit that a live object's labels name, if another shard or connection serves that unit.
// Its record is not here, so the labels are all there is to go by.
func (a actor) claimant(manifest, live *object.Object) (object.ID, bool) {
	for _, kind := range []schema.GroupKind{object.Kustomization, object.HelmRelease} {
		if live == nil {
			break
		}
		owner, labelled := object.LabelledOwner(kind, live.GetLabels())
		if manifest != nil {
			declared, _ := object.LabelledOwner(kind, manifest.GetLabels())
			labelled = labelled && declared != owner
		}
		if labelled && owner != a.unit && a.observer.Elsewhere(owner) {
			return owner, true
		}
	}
	return object.ID{}, false
}
