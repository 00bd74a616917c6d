package client

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/delta"
	"holdfast/internal/drift"
	"holdfast/internal/journal"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/preview"
	"holdfast/internal/record"
)

// Comparison is a cluster that Flux runs, against what Holdfast would make of the same revisions.
type Comparison struct {
	// Drift is what someone other than Flux has changed, and Renders is what Holdfast would write differently.
	Drift   []Difference `json:"drift"`
	Renders delta.Report `json:"renders"`
	// Busy lists the releases that Flux is at work on.
	Busy []object.ID `json:"busy,omitempty"`
}

// Compare renders every unit from its source, and has the server say what a write would change. It changes nothing.
func (c *Client) Compare(ctx context.Context, walk *preview.Walk) (Comparison, error) {
	walk.Deployed = true
	d := c.newDiffing(walk)
	report, err := d.run(ctx, "")
	comparison := Comparison{Drift: append([]Difference{}, d.drift...), Renders: report}
	for _, id := range d.world.units() {
		if r := d.world.objects[id]; id.Is(object.HelmRelease) && !r.resting(id) && r.condition(meta.ReadyCondition).Status == metav1.ConditionUnknown {
			comparison.Busy = append(comparison.Busy, id)
		}
	}
	return comparison, err
}

// sift takes out of a change what is drift, and reports whether anything is left.
func (d *diffing) sift(f *forecast, trial cluster.Trial, change *delta.Change) bool {
	if trial.Live == nil && d.owners[trial.ID()] != f.ID || trial.Answer == nil {
		return true
	}
	if trial.Live == nil && cluster.RunsToEnd(trial.Object) {
		return false
	}
	d.walk.Secrets.AddObject(trial.Live)
	fields := d.rehearsal.Drift(f.ID, trial).Show(trial.ID(), &d.walk.Secrets)
	for i, field := range fields {
		fields[i].Action, fields[i].Why = drift.Report, ""
		change.Fields = slices.DeleteFunc(change.Fields, func(other delta.Field) bool {
			return strings.HasPrefix(other.Path, field.Path) || strings.HasPrefix(field.Path, other.Path)
		})
	}
	if len(fields) > 0 {
		d.drift = append(d.drift, Difference{Unit: f.ID, Finding: journal.Finding{Object: trial.ID(), Fields: fields}})
	}
	return trial.Live != nil && len(change.Fields) > 0
}

// Refusals lists the CRDs that are too old, and the fields in use that Holdfast refuses.
func (c *Client) Refusals(ctx context.Context) (refusals []string, err error) {
	served, err := c.api.Served()
	if err != nil {
		return nil, err
	}
	for _, check := range append(checkCRDs(served), c.checkFields(ctx, "")...) {
		if check.Result != CheckOK && check.Remedy != installsCRDs {
			refusals = append(refusals, check.Message+"; "+check.Remedy)
		}
	}
	return refusals, nil
}

// Standby returns the settings of a reconciler that waits for Flux to stop, or that leads already.
func (c *Client) Standby(ctx context.Context) (settings cluster.Settings, found bool, err error) {
	for _, name := range []string{cluster.LeaseName, cluster.WaitingLease} {
		if held, err := c.lease(ctx, name); err != nil || lease.Holder(held) != "" {
			return cluster.SettingsIn(held.Annotations), err == nil, err
		}
	}
	return settings, false, nil
}

// Leading reports whether a reconciler holds its lease.
func (c *Client) Leading(ctx context.Context) (bool, error) {
	held, err := c.lease(ctx, cluster.LeaseName)
	return lease.Holder(held) != "", err
}

// Unrecorded lists the units that Flux left ready, and whose objects Holdfast has not recorded yet.
func (c *Client) Unrecorded(ctx context.Context) (left []object.ID, err error) {
	w, _, err := c.look(ctx, "")
	if err != nil {
		return nil, err
	}
	stores, err := c.allRecords(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(w.units(), func(id object.ID) bool {
		r := w.objects[id]
		return r.resting(id) || len(r.Status.Inventory.Entries) == 0 || slices.ContainsFunc(stores, func(store *record.Store) bool {
			header, recorded := store.Header(id)
			return recorded && header.Inheriting == nil && (header.Release != nil) == id.Is(object.HelmRelease)
		})
	}), nil
}

// Undeleted lists the objects that units have dropped, and whose deletion is held or has not ended.
func (c *Client) Undeleted(ctx context.Context) (ids []object.ID, err error) {
	stores, err := c.allRecords(ctx)
	for _, store := range stores {
		for _, unit := range store.Units() {
			ids = append(ids, store.IDs(unit, record.Dropped)...)
		}
	}
	return ids, err
}

func (c *Client) allRecords(ctx context.Context) ([]*record.Store, error) {
	home, remote, err := record.LoadAll(ctx, c.api.Core.Secrets(c.System))
	if err != nil {
		return nil, err
	}
	return append(slices.Collect(maps.Values(remote)), home), nil
}
