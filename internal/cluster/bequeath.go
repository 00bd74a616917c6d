package cluster

import (
	"context"
	"errors"
	"fmt"

	"holdfast/internal/object"
	"holdfast/internal/record"
)

// Bequeath moves a release's record to the HelmRelease that succeeds it, and changes nothing in its objects but the labels.
// An heir that has another release gets only the deletions that are still to be made. After a crash it can be repeated.
func (c *Cluster) Bequeath(ctx context.Context, unit, heir object.ID) error {
	access := c.Access(ctx, heir, "patch")
	ctx, a := c.actFor(ctx, heir)
	estate, _ := c.records.Header(unit)
	own, _ := c.records.Header(heir)
	whole := estate.Release != nil && (own.Release == nil || own.Release.Name == estate.Release.Name && own.Release.StorageNamespace == estate.Release.StorageNamespace)
	var passed []record.Entry
	for _, entry := range c.records.Entries(unit) {
		if _, known := c.records.Entry(heir, entry.ID); known || !whole && !entry.Dropped {
			continue
		}
		if allowed, err := access.To(entry.ID); err != nil {
			return err
		} else if !allowed {
			return fmt.Errorf("its account may not write %s; give it that right, or another releaseName", entry.ID)
		}
		passed = append(passed, entry)
	}
	for _, entry := range passed {
		if err := a.receive(ctx, unit, entry); err != nil {
			return err
		}
	}
	if whole && own.Release == nil {
		known := *estate.Release
		if known.Failure != nil {
			// A new name is no reason to try again.
			known.Failure = new(*known.Failure)
			known.Failure.Generation = a.policy.Generation
		}
		c.records.EditHeader(heir, func(header *record.Header) {
			header.Release, header.Secrets, header.Before = &known, estate.Secrets, estate.Before
		})
	}
	if err := c.records.Save(ctx, heir); err != nil {
		return err
	}
	return errors.Join(each(c, c.records.Entries(unit), func(entry record.Entry) error { return a.succeed(ctx, unit, entry) })...)
}

// receive copies an entry of the former unit, which goes on healing the object for now.
func (a actor) receive(ctx context.Context, former object.ID, entry record.Entry) error {
	if entry.Dropped {
		// The heir may sweep at any time, and forgets what lacks its labels.
		live, err := a.api.Get(ctx, entry.ID, entry.Version)
		if err != nil || live == nil || len(a.records.Declarers(entry.ID)) > 0 || !deletable(former, entry, nil, live) && !deletable(a.unit, entry, nil, live) {
			return err
		}
		if _, err := a.label(ctx, live); err != nil {
			return err
		}
	}
	if entry.Manifest != nil {
		manifest, err := object.FromJSON(entry.Manifest)
		if err != nil {
			return err
		}
		object.AddMetadata(manifest, a.unit.OwnerLabels(), nil)
		if entry.Manifest, err = object.ToJSON(manifest); err != nil {
			return err
		}
	}
	a.records.Put(a.unit, entry)
	return nil
}

// succeed changes an object's labels and its healer in one step.
func (a actor) succeed(ctx context.Context, former object.ID, entry record.Entry) error {
	if _, received := a.records.Entry(a.unit, entry.ID); !received || !record.Owned(entry) {
		return nil
	}
	t := a.track(entry.ID)
	t.busy.Lock()
	defer t.busy.Unlock()
	live, err := a.api.Get(ctx, entry.ID, entry.Version)
	if err == nil && live != nil {
		if owner, _ := object.LabelledOwner(former.GroupKind(), live.GetLabels()); owner == former {
			_, err = a.label(ctx, live)
		}
	}
	if err == nil {
		a.release(former, entry.ID)
		a.lookAgain(entry.ID)
	}
	return err
}
