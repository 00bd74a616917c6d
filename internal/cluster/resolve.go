package cluster

import (
	"bytes"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// Resolve makes rendered manifests ready to apply, in place: each gets the
// namespace that its kind calls for, and is normalized. A namespaced object
// that names no namespace gets the given one; without that it is an error.
func Resolve(api *watch.API, manifests []object.Manifest, namespace string) error {
	defined := definedKinds(manifests)
	var faults []error
	for _, manifest := range manifests {
		drift.Normalize(manifest.Object)
		kind := manifest.GroupVersionKind()
		namespaced, isDefined := defined[kind.GroupKind()]
		if !isDefined {
			served, err := api.Kind(kind.GroupKind(), kind.Version)
			if err != nil && !errors.Is(err, watch.ErrNotServed) {
				faults = append(faults, manifest.Fault(err))
				continue
			}
			// An unknown kind fails when it is written: a hook or a dependency may bring it first.
			namespaced = served.Namespaced || err != nil && manifest.GetNamespace()+namespace != ""
		}
		switch {
		case !namespaced:
			manifest.SetNamespace("")
		case manifest.GetNamespace() != "":
		case namespace != "":
			manifest.SetNamespace(namespace)
		default:
			faults = append(faults, manifest.Fault(errors.New("it names no namespace; set metadata.namespace, or spec.targetNamespace on the Kustomization")))
		}
	}
	return errors.Join(faults...)
}

// definedKinds returns the kinds that the CRDs among the manifests define, and whether each is namespaced.
func definedKinds(manifests []object.Manifest) map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{}
	for _, manifest := range manifests {
		for _, kind := range object.Defines(manifest.Object) {
			kinds[kind.GroupKind()] = object.Text(manifest.Object.Object, "spec", "scope") == "Namespaced"
		}
	}
	return kinds
}

// Plan compares resolved manifests with a unit's record. It sends no request.
func (c *Cluster) Plan(unit object.ID, manifests []object.Manifest) (plan.Plan, error) {
	declared := make([]plan.Item, len(manifests))
	first := map[object.ID]object.Origin{}
	for i, manifest := range manifests {
		id := manifest.ID()
		if other, repeated := first[id]; repeated {
			return plan.Plan{}, manifest.Fault(fmt.Errorf("also declared at %s; remove or rename one", other))
		}
		first[id] = manifest.Origin
		object.AddMetadata(manifest.Object, unit.OwnerLabels(), nil)
		text, err := object.ToJSON(manifest.Object)
		if err != nil {
			return plan.Plan{}, manifest.Fault(err)
		}
		entry, _ := c.records.Entry(unit, id)
		declared[i] = plan.Item{
			Manifest: manifest, Rival: c.rival(unit, id),
			Current: bytes.Equal(text, entry.Manifest) && !entry.Writing && !entry.Stale && !entry.Dropped && !entry.Contending,
		}
	}
	return plan.Make(declared, c.records.IDs(unit, record.Declared)), nil
}

// rival returns the other unit that owns an object, if that unit still exists.
func (c *Cluster) rival(unit, id object.ID) *object.ID {
	owner, _, owned := c.records.Owner(id)
	if _, exists := c.Policy(owner); !owned || owner == unit || !exists {
		return nil
	}
	return &owner
}

func conflict(manifest object.Manifest, rival object.ID) error {
	return manifest.Fault(fmt.Errorf("%s declares it too, and keeps it; remove it from one of the two", rival))
}

// Conflicts names the objects of a plan that other units own.
func Conflicts(p plan.Plan) error {
	var faults []error
	for _, item := range p.Conflicts {
		faults = append(faults, conflict(item.Manifest, *item.Rival))
	}
	return errors.Join(faults...)
}

func stagesOf(ids []object.ID) [][]object.ID {
	return plan.Stages(ids, func(id object.ID) object.ID { return id })
}
