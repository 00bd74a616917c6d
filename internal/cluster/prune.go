package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/record"
)

// Prune deletes objects that a unit no longer declares, in the given stages.
// One that cannot be deleted yet stays in the record, for the next attempt.
func (c *Cluster) Prune(ctx context.Context, unit object.ID, stages [][]object.ID, propagation metav1.DeletionPropagation) ([]Change, error) {
	ctx, a := c.actFor(ctx, unit)
	for _, id := range slices.Concat(stages...) {
		c.records.Edit(unit, id, func(entry *record.Entry) { entry.Dropped = true })
	}
	// Otherwise a restart would heal what has just been deleted.
	if err := c.records.Save(ctx, unit); err != nil {
		return nil, err
	}
	var done changes
	var faults []error
	for _, stage := range stages {
		faults = append(faults, each(c, stage, func(id object.ID) error {
			effect, err := a.prune(ctx, id, propagation)
			if done.add(id, effect); err != nil {
				return fmt.Errorf("delete %s: %w", id, err)
			}
			return nil
		})...)
	}
	return done.sorted(), errors.Join(faults...)
}

// Disown takes objects out of a unit's record, and leaves them in the cluster.
func (c *Cluster) Disown(unit object.ID, ids []object.ID) {
	for _, id := range ids {
		c.release(unit, id)
	}
}

func (a actor) prune(ctx context.Context, id object.ID, propagation metav1.DeletionPropagation) (Effect, error) {
	t := a.track(id)
	t.busy.Lock()
	defer t.busy.Unlock()
	entry, recorded := a.records.Entry(a.unit, id)
	if !recorded || entry.Contending || entry.Permanent || len(a.records.Declarers(id)) > 0 {
		a.release(a.unit, id)
		return Untouched, nil
	}
	live, err := a.api.Get(ctx, id, entry.Version)
	if err != nil {
		return Untouched, err
	}
	effect := Untouched
	if live != nil && deletable(a.unit, entry, live) {
		if pause := pauseOf(live); pause != nil {
			return Untouched, fmt.Errorf("it is %s; it goes once the pause ends", pause)
		}
		if err := a.remove(ctx, live, propagation); err != nil {
			return Untouched, err
		}
		effect = Deleted
	}
	a.release(a.unit, id)
	return effect, nil
}

// deletable reports whether live is the object that the unit applied, and nothing asks to keep it.
func deletable(unit object.ID, entry record.Entry, live *object.Object) bool {
	owner, labelled := object.LabelledOwner(unit.GroupKind(), live.GetLabels())
	switch {
	case labelled && owner != unit, entry.UID == "" && !labelled, entry.UID != "" && entry.UID != live.GetUID():
		return false
	}
	manifest, _ := object.FromJSON(entry.Manifest) // nil if it was never written
	if unit.Is(object.HelmRelease) {
		return !object.HelmKeep.On(manifest, live)
	}
	return !object.PruneDisabled.On(manifest, live) && !object.ReconcileDisabled.On(manifest, live) && !object.ApplyIgnore.On(manifest, live) &&
		(labelled || !object.ApplyIfNotPresent.On(manifest))
}

func (a actor) remove(ctx context.Context, live *object.Object, propagation metav1.DeletionPropagation) error {
	resource, err := a.api.Resource(object.IDOf(live), live.GroupVersionKind().Version)
	if err != nil || terminating(live) {
		return err
	}
	err = resource.Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: &propagation,
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
