package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
)

// Deleting takes three steps. Drop stops the healing, Assess finds what is
// really ours to delete, and Prune deletes those of them that may go.

// Drop marks objects as no longer declared, and returns those that were until now.
func (c *Cluster) Drop(unit object.ID, ids []object.ID) (dropped []object.ID) {
	for _, id := range ids {
		if entry, known := c.records.Entry(unit, id); known && !entry.Dropped {
			c.records.Edit(unit, id, func(entry *record.Entry) { entry.Dropped = true })
			dropped = append(dropped, id)
			c.observer.Changed(id)
		}
	}
	return dropped
}

// DropAll drops everything that a unit has.
func (c *Cluster) DropAll(unit object.ID) { c.Drop(unit, c.records.IDs(unit, record.All)) }

// Approve notes that a person has agreed to the deletion of objects.
func (c *Cluster) Approve(unit object.ID, ids ...object.ID) {
	for _, id := range ids {
		c.records.Edit(unit, id, func(entry *record.Entry) { entry.Approved = true })
	}
}

// Disown takes objects out of a unit's record, and leaves them in the cluster.
func (c *Cluster) Disown(unit object.ID, ids []object.ID) {
	for _, id := range ids {
		c.release(unit, id)
	}
}

// Assess reads dropped objects, forgets those that are gone or not the unit's
// to delete, and returns the rest. One that another unit is about to take stays in the record.
func (c *Cluster) Assess(ctx context.Context, unit object.ID, ids []object.ID) ([]plan.Doomed, error) {
	ctx, a := c.actFor(ctx, unit)
	found := make([]*plan.Doomed, len(ids))
	faults := each(c, indexes(ids), func(i int) (err error) {
		if found[i], err = a.assess(ctx, ids[i]); err != nil {
			return fmt.Errorf("delete %s: %w", ids[i], err)
		}
		return nil
	})
	var doomed []plan.Doomed
	for _, item := range found {
		if item != nil {
			doomed = append(doomed, *item)
		}
	}
	return doomed, errors.Join(faults...)
}

func (a actor) assess(ctx context.Context, id object.ID) (*plan.Doomed, error) {
	entry, _ := a.records.Entry(a.unit, id)
	if _, heir, owned := a.records.Owner(id); entry.Contending || entry.Permanent || owned && heir.Manifest != nil {
		a.release(a.unit, id)
		return nil, nil
	}
	if len(a.records.Declarers(id)) > 0 {
		return nil, nil
	}
	live, err := a.api.Get(ctx, id, entry.Version)
	if err != nil {
		return nil, err
	}
	manifest, _ := object.FromJSON(entry.Manifest) // nil if it was never written
	if _, claimed := a.claimant(manifest, live); live == nil || claimed || !deletable(a.unit, entry, manifest, live) {
		a.release(a.unit, id)
		return nil, nil
	}
	if pause := pauseOf(live); pause != nil {
		return nil, fmt.Errorf("it is %s; it goes once the pause ends", pause)
	}
	a.follow(a.unit, entry)
	doomed := &plan.Doomed{
		ID: id, UID: string(live.GetUID()), Version: entry.Version, Finalizers: live.GetFinalizers(), Terminating: terminating(live),
		Allowed: entry.Approved || a.policy.Unguarded || object.AllowDeletion.On(manifest, live),
	}
	if !doomed.Allowed && !doomed.Terminating {
		err = inspection{a, doomed}.hazard(ctx, live)
	}
	if header, _ := a.records.Header(a.unit); entry.Adopted && header.Rollback != nil && header.Rollback.Rejected != "" {
		doomed.Hazard = cmp.Or(doomed.Hazard, "it is older than the change that is rolled back")
	}
	return doomed, err
}

// deletable reports whether live is the object that the unit applied, and nothing asks to keep it.
func deletable(unit object.ID, entry record.Entry, manifest, live *object.Object) bool {
	owner, labelled := object.LabelledOwner(unit.GroupKind(), live.GetLabels())
	switch {
	case labelled && owner != unit, entry.UID == "" && !labelled, entry.UID != "" && entry.UID != live.GetUID():
		return false
	case unit.Is(object.HelmRelease):
		return !object.HelmKeep.On(manifest, live)
	}
	return !object.PruneDisabled.On(manifest, live) && !object.ReconcileDisabled.On(manifest, live) && !object.ApplyIgnore.On(manifest, live) &&
		(labelled || !object.ApplyIfNotPresent.On(manifest))
}

// Prune deletes objects in the order of [plan.Teardown]. Unless it is hasty, it
// stops after a stage that leaves a finalizer at work, which [Cluster.Blockers] then names.
func (c *Cluster) Prune(ctx context.Context, unit object.ID, doomed []plan.Doomed, propagation metav1.DeletionPropagation, hasty bool) ([]Change, error) {
	ctx, a := c.actFor(ctx, unit)
	// Otherwise a restart would heal what has just been deleted.
	if err := c.records.Save(ctx, unit); err != nil {
		return nil, err
	}
	var done changes
	var faults []error
	for _, stage := range plan.Teardown(doomed) {
		faults = append(faults, each(c, stage, func(item plan.Doomed) error {
			effect, err := a.prune(ctx, item, propagation, item.Blocks() && !hasty)
			if done.add(item.ID, effect); err != nil {
				return fmt.Errorf("delete %s: %w", item.ID, err)
			}
			return nil
		})...)
		if !hasty && slices.ContainsFunc(stage, plan.Doomed.Blocks) {
			break
		}
	}
	return done.sorted(), errors.Join(faults...)
}

func (a actor) prune(ctx context.Context, item plan.Doomed, propagation metav1.DeletionPropagation, awaited bool) (Effect, error) {
	t := a.track(item.ID)
	t.busy.Lock()
	defer t.busy.Unlock()
	if len(a.records.Declarers(item.ID)) > 0 {
		return Untouched, nil
	}
	if awaited {
		// Set first, so that the news of its end cannot come before.
		a.setFinalizers(t, item.Finalizers)
	}
	effect, gone := Untouched, false
	var err error
	if !item.Terminating {
		effect, err = Deleted, a.remove(ctx, item.ID, item.Version, item.UID, propagation)
	}
	if err == nil && awaited {
		var live *object.Object
		live, err = a.api.Get(ctx, item.ID, item.Version)
		gone = live == nil || string(live.GetUID()) != item.UID
	}
	if err != nil {
		a.setFinalizers(t, nil)
		return Untouched, err
	}
	if !awaited || gone {
		a.release(a.unit, item.ID)
	}
	return effect, nil
}

func (c *Cluster) setFinalizers(t *tracked, finalizers []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.finalizers = finalizers
}

// Blockers lists a unit's objects that have been deleted, and wait for their finalizers.
func (c *Cluster) Blockers(unit object.ID) (blockers []plan.Doomed) {
	ids := c.records.IDs(unit, record.Dropped)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if t := c.objects[id]; t != nil && t.finalizers != nil {
			blockers = append(blockers, plan.Doomed{ID: id, Finalizers: t.finalizers})
		}
	}
	return blockers
}

// droppedGone hears of the end of an object that a unit may be waiting for.
func (c *Cluster) droppedGone(id object.ID) {
	c.mu.Lock()
	if t := c.objects[id]; t != nil {
		t.finalizers = nil
	}
	c.mu.Unlock()
	c.observer.Changed(id)
}

func (a actor) remove(ctx context.Context, id object.ID, version, uid string, propagation metav1.DeletionPropagation) error {
	resource, err := a.api.Resource(id, version)
	if err == nil {
		err = resource.Delete(ctx, id.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(uid), PropagationPolicy: &propagation})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func indexes[T any](items []T) []int {
	all := make([]int, len(items))
	for i := range all {
		all[i] = i
	}
	return all
}
