package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
)

// Adopt records objects that Helm has already written, and changes nothing in
// them but the labels that the watches need. The drift that they have is inherited.
func (c *Cluster) Adopt(ctx context.Context, unit object.ID, p plan.Plan, options Options) error {
	ctx, a := c.actFor(ctx, unit)
	if err := a.claim(p, options); err != nil {
		return err
	}
	return errors.Join(each(c, slices.Concat(p.Apply...), func(manifest object.Manifest) error {
		if err := a.adopt(ctx, manifest, options); err != nil {
			return manifest.Fault(err)
		}
		return nil
	})...)
}

// Inherit adopts a Kustomization's objects from Flux. What the plan would prune stays too.
func (c *Cluster) Inherit(ctx context.Context, unit object.ID, p plan.Plan) error {
	for _, id := range p.Prune {
		c.records.Edit(unit, id, func(entry *record.Entry) { entry.Leftover = true })
	}
	defer c.Revisit(unit)
	return c.Adopt(ctx, unit, p, Options{TakenOver: true})
}

// Reclaim has the next plan write and prune all that [Cluster.Inherit] left alone. It reports whether there is any.
func (c *Cluster) Reclaim(unit object.ID) bool {
	ids := c.records.IDs(unit, func(entry record.Entry) bool { return entry.Leftover || entry.Baseline.TakenOver && !entry.Stale })
	for _, id := range ids {
		c.records.Edit(unit, id, func(entry *record.Entry) { entry.Leftover, entry.Stale = false, true })
	}
	return ids != nil
}

func (a actor) adopt(ctx context.Context, manifest object.Manifest, options Options) error {
	id, rules := manifest.ID(), a.rules(manifest.ID())
	t := a.track(id)
	t.busy.Lock()
	defer t.busy.Unlock()
	live, err := a.api.Get(ctx, id, manifest.GroupVersionKind().Version)
	if err == nil && live != nil && a.unit.Is(object.HelmRelease) {
		live, err = a.label(ctx, live)
	}
	if err != nil {
		return err
	}
	applied := drift.Applied{Manifest: manifest.Object, Baseline: drift.InferBaseline(manifest.Object, live, rules)}
	if live != nil && a.unit.Is(object.Kustomization) {
		// Flux may have rendered another value. Only the server's answer tells that from a webhook's work.
		trial := request{Write: drift.Write{Body: manifest.DeepCopy()}, live: live, manager: rules.Manager, lenient: true, dryRun: true}
		if answer, err := trial.send(ctx, a.api); err == nil {
			applied.Baseline = drift.Rehearsed(manifest.Object, live, answer, rules.Manager)
		}
	}
	applied.TakenOver = options.TakenOver
	entry, err := entryFor(manifest, live, applied.WithInherited(live, rules))
	if err != nil {
		return err
	}
	entry.Permanent, entry.Adopted = options.Permanent, options.TakenOver && a.unit.Is(object.Kustomization)
	a.keep(entry)
	a.saw(t, entry, live)
	a.mu.Lock()
	defer a.mu.Unlock()
	t.withheld = true
	return nil
}

func (a actor) label(ctx context.Context, live *object.Object) (*object.Object, error) {
	if owner, _ := object.LabelledOwner(a.unit.GroupKind(), live.GetLabels()); owner == a.unit {
		return live, nil
	}
	resource, err := a.api.Resource(object.IDOf(live), live.GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Labels: a.unit.OwnerLabels()}})
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: a.policy.Rules.Manager})
}

// AcceptHooks notes what a release's hooks have just done to its objects, so that it is not taken for drift.
func (c *Cluster) AcceptHooks(ctx context.Context, unit object.ID) error {
	ctx, a := c.actFor(ctx, unit)
	return errors.Join(each(c, c.records.Entries(unit), func(entry record.Entry) error {
		t := c.track(entry.ID)
		t.busy.Lock()
		defer t.busy.Unlock()
		if entry.Manifest == nil {
			return nil
		}
		applied, err := entry.Applied()
		if err != nil {
			return err
		}
		live, err := c.api.Get(ctx, entry.ID, entry.Version)
		if err == nil && live != nil && pauseOf(live) == nil {
			c.records.Edit(unit, entry.ID, func(stored *record.Entry) { stored.Baseline = applied.WithHooked(live, a.rules(entry.ID)) })
		}
		return err
	})...)
}

// Recall rebuilds a lost record from a unit's inventory. Such an entry is enough
// to prune the object, as long as it still bears the unit's labels.
func (c *Cluster) Recall(unit object.ID, inventory, version string) {
	id, err := object.ParseInventory(inventory)
	if _, known := c.records.Entry(unit, id); err == nil && !known {
		c.records.Put(unit, record.Entry{ID: id, Version: version, Contending: c.rival(unit, id) != nil})
	}
}
