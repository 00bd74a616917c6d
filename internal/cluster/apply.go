package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// Options adjusts how a plan is applied.
type Options struct {
	// Force deletes and recreates an object whose immutable field has changed, unless it can hold data.
	Force bool
	// Lenient lets the server drop fields that it does not know.
	Lenient bool
	// MayAdopt, if set, is asked before an existing object is written for the first time.
	MayAdopt func(live *object.Object) error
	// Permanent marks the objects as never to be pruned.
	Permanent bool
	// Upgrade also restores the drift of the objects that the plan leaves unchanged.
	Upgrade bool
	// Replacing makes a check one of objects that will be written once the present ones are gone.
	Replacing bool
	// TakenOver adopts objects as [drift.Baseline] says.
	TakenOver bool

	dryRun bool
	// trial, if set, is told what a dry run has found.
	trial *Trial
}

// Effect is what a write did to an object.
type Effect string

// The effects.
const (
	Untouched Effect = ""
	Created   Effect = "created"
	Changed   Effect = "changed"
	Recreated Effect = "recreated"
	Deleted   Effect = "deleted"
)

// Change is one effect on one object.
type Change struct {
	ID     object.ID
	Effect Effect
}

func (c Change) String() string { return fmt.Sprintf("%s %s", c.Effect, c.ID) }

// changes collects the effects of parallel work.
type changes struct {
	mu   sync.Mutex
	list []Change
}

func (c *changes) add(id object.ID, effect Effect) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if effect != Untouched {
		c.list = append(c.list, Change{id, effect})
	}
}

func (c *changes) sorted() []Change {
	slices.SortFunc(c.list, func(a, b Change) int { return a.ID.Compare(b.ID) })
	return c.list
}

// Check asks the server whether it would take every write of the plan, and
// changes nothing. It passes over what only an earlier write could make valid.
func (c *Cluster) Check(ctx context.Context, unit object.ID, p plan.Plan, options Options) error {
	ctx, a := c.actFor(ctx, unit)
	options.dryRun = true
	manifests := slices.Concat(p.Apply...)
	redefined := definedKinds(manifests)
	return errors.Join(each(c, manifests, func(manifest object.Manifest) error {
		if _, stale := redefined[manifest.ID().GroupKind()]; stale {
			return nil
		}
		if _, err := a.put(ctx, nil, manifest, options); err != nil && certain(err) && (!options.Replacing || Malformed(err)) {
			return manifest.Fault(err)
		}
		return nil
	})...)
}

// Malformed reports whether the server refuses an object for what it is, whatever else the cluster holds.
func Malformed(err error) bool {
	return errors.Is(err, errRefused) || apierrors.IsInvalid(err) && !onlyTheOldOneIsInTheWay(err) ||
		apierrors.IsBadRequest(err) && !strings.Contains(err.Error(), "webhook")
}

// certain reports whether a dry run's error would also be the real write's.
func certain(err error) bool {
	if apierrors.IsForbidden(err) {
		// Admission may be missing an account or a class that the same plan creates.
		return strings.Contains(err.Error(), " denied ") || strings.Contains(err.Error(), " cannot ")
	}
	unreachable := strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "does not support dry run")
	return !apierrors.IsNotFound(err) && !errors.Is(err, watch.ErrNotServed) && !unreachable
}

// Apply writes what the plan changes, stage by stage. It goes on past a bad
// object and reports them all. It deletes nothing that the plan prunes, and
// leaves the record for the caller to save.
func (c *Cluster) Apply(ctx context.Context, unit object.ID, p plan.Plan, options Options) ([]Change, error) {
	ctx, a := c.actFor(ctx, unit)
	if err := a.intend(ctx, p, options); err != nil {
		a.undrop(p.Prune)
		return nil, err
	}
	var done changes
	var faults []error
	for _, stage := range p.Apply {
		results := each(c, stage, func(manifest object.Manifest) error {
			t := c.track(manifest.ID())
			t.busy.Lock()
			defer t.busy.Unlock()
			effect, err := a.put(ctx, t, manifest, options)
			if done.add(manifest.ID(), effect); err != nil {
				a.abandon(manifest.ID(), err)
				return manifest.Fault(err)
			}
			return nil
		})
		for i, manifest := range stage {
			if results[i] == nil && manifest.ID().Is(object.CRD) {
				results[i] = c.awaitDefinition(ctx, manifest)
			}
		}
		faults = append(faults, results...)
	}
	if options.Upgrade {
		faults = append(faults, c.verify(ctx, unit, p.Unchanged, Upgrading))
	}
	err := errors.Join(faults...)
	if err != nil {
		// Nothing is pruned after a failure, so what was to go is healed a while longer.
		a.undrop(p.Prune)
	}
	return done.sorted(), err
}

// intend saves what is about to happen before it does, so that a crash orphans nothing.
func (a actor) intend(ctx context.Context, p plan.Plan, options Options) error {
	if before := len(a.records.IDs(a.unit, record.All)); len(p.Prune) > 0 {
		a.records.EditHeader(a.unit, func(header *record.Header) { header.Before = before })
	}
	if err := a.claim(p, options); err != nil {
		return err
	}
	a.Drop(a.unit, p.Prune)
	return a.records.Save(ctx, a.unit)
}

func (a actor) claim(p plan.Plan, options Options) error {
	a.claiming.Lock()
	defer a.claiming.Unlock()
	manifests := slices.Concat(p.Apply...)
	for _, manifest := range manifests {
		if rival := a.rival(a.unit, manifest.ID()); rival != nil {
			return conflict(manifest, *rival)
		}
	}
	for _, manifest := range manifests {
		id := manifest.ID()
		if owner, _, owned := a.records.Owner(id); owned && owner != a.unit {
			a.records.Remove(owner, id)
			a.SaveSoon(owner)
		}
		if _, known := a.records.Entry(a.unit, id); !known {
			a.records.Put(a.unit, record.Entry{ID: id, Version: manifest.GroupVersionKind().Version, Writing: true})
		}
		a.records.Edit(a.unit, id, func(entry *record.Entry) {
			entry.Writing, entry.Dropped, entry.Contending, entry.Approved, entry.Permanent = true, false, false, false, options.Permanent
			entry.Leftover = false
		})
	}
	for _, item := range p.Conflicts {
		a.records.Put(a.unit, record.Entry{ID: item.ID(), Version: item.GroupVersionKind().Version, Contending: true})
	}
	return nil
}

func (a actor) undrop(ids []object.ID) {
	a.claiming.Lock()
	defer a.claiming.Unlock()
	for _, id := range ids {
		if len(a.records.Declarers(id)) == 0 {
			a.records.Edit(a.unit, id, func(entry *record.Entry) { entry.Dropped = false })
			a.lookAgain(id)
		}
	}
}

// abandon goes back to healing the old manifest, if the server has surely refused the new one.
func (a actor) abandon(id object.ID, err error) {
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || errors.Is(err, errRefused) {
		a.records.Edit(a.unit, id, func(entry *record.Entry) { entry.Writing = false })
	}
}

func (c *Cluster) awaitDefinition(ctx context.Context, crd object.Manifest) error {
	ctx, cancel := context.WithTimeout(ctx, requestBudget)
	defer cancel()
	for _, kind := range object.Defines(crd.Object) {
		if err := c.api.AwaitKind(ctx, kind); err != nil {
			return crd.Fault(err)
		}
	}
	return nil
}
