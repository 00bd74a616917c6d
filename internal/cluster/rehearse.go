package cluster

import (
	"context"
	"errors"
	"slices"

	"holdfast/internal/drift"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// Rehearsal goes through a sync with the code that would carry it out. Every
// write is a dry run in the caller's own name, and the records change only in memory.
type Rehearsal struct {
	c *Cluster
	// scaled holds the namespaces whose autoscalers have been read.
	scaled map[string]bool
}

type deaf struct{}

func (deaf) Wrote(*object.Object)              {}
func (deaf) Changed(object.ID)                 {}
func (deaf) Found(object.ID)                   {}
func (deaf) Happened(object.ID, journal.Entry) {}

func (deaf) Elsewhere(object.ID) bool { return false }

// Rehearse starts a rehearsal.
func Rehearse(api *watch.API, records *record.Store) *Rehearsal {
	// A cluster whose life is over watches nothing, and saves nothing in the background.
	over, end := context.WithCancel(context.Background())
	end()
	return &Rehearsal{c: New(over, api, records, deaf{}), scaled: map[string]bool{}}
}

// Enter makes a unit known.
func (r *Rehearsal) Enter(unit object.ID, policy Policy) {
	policy.User = ""
	r.c.SetPolicy(unit, policy)
}

// Plan is [Cluster.Plan].
func (r *Rehearsal) Plan(unit object.ID, manifests []object.Manifest) (plan.Plan, error) {
	return r.c.Plan(unit, manifests)
}

// Drop is [Cluster.Drop].
func (r *Rehearsal) Drop(unit object.ID, ids []object.ID) { r.c.Drop(unit, ids) }

// Recall is [Cluster.Recall].
func (r *Rehearsal) Recall(unit object.ID, inventory, version string) {
	r.c.Recall(unit, inventory, version)
}

// Assess is [Cluster.Assess].
func (r *Rehearsal) Assess(ctx context.Context, unit object.ID, ids []object.ID) ([]plan.Doomed, error) {
	return r.c.Assess(ctx, unit, ids)
}

// Trial is the server's answer to one write.
type Trial struct {
	object.Manifest
	// Live is nil if the object does not exist, and Answer if the server has given none.
	Live, Answer *object.Object
	Recreated    bool
	// Skipped is set for an object that is paused, or that is not to be written again.
	Skipped bool
	Err     error
}

// Certain reports whether the real write would fail too, whatever is written before it.
func (t Trial) Certain() bool { return t.Err != nil && certain(t.Err) }

// Try claims the objects of a plan for its unit, and puts each write to the server.
func (r *Rehearsal) Try(ctx context.Context, unit object.ID, p plan.Plan, options Options) ([]Trial, error) {
	ctx, a := r.c.actFor(ctx, unit)
	if err := errors.Join(Conflicts(p), a.claim(p, options)); err != nil {
		return nil, err
	}
	manifests := slices.Concat(p.Apply...)
	trials := make([]Trial, len(manifests))
	for _, manifest := range manifests {
		if namespace := manifest.GetNamespace(); namespace != "" && !r.scaled[namespace] {
			r.scaled[namespace] = true
			_ = r.c.scalers.List(ctx, r.c.api, namespace) // without them, at worst replicas show as a change
		}
	}
	each(r.c, indexes(manifests), func(i int) error {
		own := options
		own.dryRun, own.trial, trials[i].Manifest = true, &trials[i], manifests[i]
		_, trials[i].Err = a.put(ctx, nil, manifests[i], own)
		return nil
	})
	return trials, ctx.Err()
}

// Drift returns what others than the unit's own manager have changed in the object of a trial.
func (r *Rehearsal) Drift(unit object.ID, trial Trial) drift.Verdict {
	_, a := r.c.actFor(context.Background(), unit)
	rules := a.rules(trial.ID())
	rules.Mode = drift.ModeEnabled
	return drift.Judge(drift.Applied{Manifest: trial.Object, Baseline: drift.InferBaseline(trial.Object, trial.Live, rules)}, trial.Live, rules).Drift()
}
