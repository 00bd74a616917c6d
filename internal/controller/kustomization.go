package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/health"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/refusal"
	"holdfast/internal/release"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

func kustomizationKind() *kind[*kustomizev1.Kustomization] {
	return &kind[*kustomizev1.Kustomization]{
		gvk: kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), manager: "gotk-" + drift.KustomizeManager,
		empty: func() *kustomizev1.Kustomization { return &kustomizev1.Kustomization{} },
		common: func(k *kustomizev1.Kustomization) common {
			return common{k.Spec.Suspend, k.GetRetryInterval(), &k.Status.ObservedGeneration, &k.Status.LastHandledReconcileAt, &k.Status}
		},
		policy:     cluster.Settings.KustomizationPolicy,
		dependsOn:  func(k *kustomizev1.Kustomization) []meta.DependencyReference { return k.Spec.DependsOn },
		kubeConfig: func(k *kustomizev1.Kustomization) *meta.KubeConfigReference { return k.Spec.KubeConfig },
		reconcile:  reconcileKustomization,
		idle:       idleKustomization,
		teardown:   tearDownKustomization,
	}
}

// kustomizing is one pass over a Kustomization.
type kustomizing struct {
	*pass
	k      *kustomizev1.Kustomization
	memory *built
}

func sourceOfKustomization(k *kustomizev1.Kustomization) object.ID {
	return object.SourceID(k.Namespace, k.Spec.SourceRef.Kind, k.Spec.SourceRef.Namespace, k.Spec.SourceRef.Name)
}

func reconcileKustomization(p *pass, k *kustomizev1.Kustomization) outcome {
	z := kustomizing{p, k, recall[built](p)}
	from := sourceOfKustomization(k)
	if result, denied := p.crossing(from); denied {
		return result
	}
	p.publish(func(state *published) {
		state.Source, state.Inputs = from, append(render.Inputs(k), p.id, from)
	})
	if result, refused := refuse(refusal.Kustomization(k.Spec)); refused {
		return result
	}
	if err := z.recallInventory(); err != nil {
		return outcomeOf(err)
	}
	snapshot, result := p.content(from)
	if snapshot != nil {
		result = z.follow(from, snapshot)
	} else if p.request == "" && wasReady(k) && p.lastRevision(from) == k.Status.LastAppliedRevision && result.verdict != stalled {
		// A restart, or Git being down, changes nothing about what is applied.
		if result.verdict == waiting {
			return outcome{verdict: pending}
		}
		result.verdict = unchanged
	} else if result.verdict == failed {
		// The same commit may bring the source, or correct it.
		if waiting, closed, _ := p.barrier(time.Time{}); closed {
			result = waiting
		}
	}
	if p.request != "" && result.verdict != waiting && p.node.memory.handled != p.request {
		p.cluster.Verify(p.ctx, p.id, cluster.Asked)
	}
	z.showInventory()
	return result
}

// follow syncs to the source's newest snapshot, or to an earlier one while a rollback stands.
func (z kustomizing) follow(from object.ID, newest *source.Snapshot) outcome {
	if err := z.inherit(from, newest); err != nil {
		return z.buildFailed(err)
	}
	if z.request != "" && z.cluster.Reclaim(z.id) {
		z.memory.spec = ""
	}
	snapshot, rollback, err := z.wanted(from, newest)
	if err != nil {
		return fail(meta.ArtifactFailedReason, err)
	}
	result, standing := z.sync(snapshot, rollback != nil), ""
	if rollback != nil {
		standing = describeRollback(z.k, *rollback, newest.Revision)
	}
	showIf(z.k, journal.OutdatedCondition, journal.RolledBackReason, standing)
	z.showLeftovers()
	if result.verdict == ready {
		z.node.memory.forecast = forecastOf(from, snapshot, z.memory.reads)
		z.k.Status.LastAppliedOriginRevision = snapshot.Metadata[originKey]
	}
	if z.memory.reads.Fetches() {
		// A URL has no source that would poll it.
		z.soon(max(z.k.Spec.Interval.Duration, time.Second))
	}
	return result
}

func (z kustomizing) sync(snapshot *source.Snapshot, rolledBack bool) outcome {
	revision, m := snapshot.Revision, z.memory
	z.k.Status.LastAttemptedRevision, z.origin = revision, snapshot.Metadata[originKey]
	work, err := z.plan(snapshot)
	z.showRender(work, err, rolledBack)
	current := err == nil && m.applied && wasReady(z.k) && z.k.Status.LastAppliedRevision == revision
	if !current || z.request != "" {
		if result, blocked := z.gate(snapshot, work, err, current, rolledBack); blocked {
			return result
		}
	}
	if !m.applied {
		if result := z.apply(work, snapshot); result.verdict != ready {
			return result
		}
	}
	if err := z.prune(snapshot); err != nil {
		return fail(meta.PruneFailedReason, err)
	}
	if z.request != "" {
		z.cluster.Verify(z.ctx, z.id, cluster.Asked)
		z.handled()
	}
	if !current || z.request != "" || m.awaiting {
		result := z.awaitHealth(revision)
		if m.awaiting = result.verdict != ready; m.awaiting {
			return result
		}
	}
	// One entry for each content, so that a rollback skips the commits that changed nothing here.
	if latest := z.k.Status.History.Latest(); !rolledBack && (latest == nil || latest.Metadata["revision"] != revision) {
		z.k.Status.History.Upsert(m.content, time.Now(), time.Since(m.since), meta.ReconciliationSucceededReason, map[string]string{"revision": revision})
	}
	if before := z.k.Status.LastAppliedRevision; m.wrote && before != "" && before != revision && !rolledBack {
		z.metrics.wentLive(z.id, snapshot.Committed)
	}
	z.k.Status.LastAppliedRevision, m.wrote = revision, false
	return succeed(meta.ReconciliationSucceededReason, "Applied revision: %s", revision)
}

// showRender publishes the render, for the units that it declares and for those that may be losing objects to it.
func (z kustomizing) showRender(work plan.Plan, err error, rolledBack bool) {
	if z.expect(z.memory.identity() + z.node.memory.glance.identity); err == nil {
		z.declare(work)
	}
	z.publish(func(state *published) {
		state.rendered, state.Pending, state.Broken = z.epoch, work.Touched(), ""
		maps.Copy(state.Pending, z.memory.pruning)
		if err != nil {
			state.Pending, state.Broken = nil, z.mask(err.Error())
		} else if rolledBack {
			// Its old values must not meet a new chart.
			state.Pending, state.Broken = nil, "it is rolled back"
		}
	})
}

// gate says why the render may not be applied now.
func (z kustomizing) gate(snapshot *source.Snapshot, work plan.Plan, err error, current, rolledBack bool) (outcome, bool) {
	// Even a failed render may only be the work of a spec that the same commit changes.
	if result, closed, _ := z.barrier(time.Time{}); closed {
		return result, true
	}
	if err != nil {
		return z.buildFailed(err), true
	}
	if current || rolledBack && wasHealthy(z.k.Status.History, snapshot.Revision) {
		return outcome{}, false
	}
	if len(work.Touched()) > 0 {
		what := fmt.Sprintf("%s, which changes %s,", describeCommit(snapshot), object.Join(work.Touched().Sorted(), ", ", 10))
		if result, blocked := z.awaitPermit(z.k, snapshot.Revision+z.memory.identity(), what); blocked {
			return result, true
		}
	}
	return z.awaitDependencies()
}

func (z kustomizing) apply(work plan.Plan, snapshot *source.Snapshot) outcome {
	z.report("applying " + snapshot.Revision)
	z.subscribe(follows, kindsTopic)
	freed, yielding := z.contest(work.Conflicts)
	if freed {
		z.board.wake(z.id)
	}
	if freed || yielding {
		return wait(meta.ProgressingReason, fmt.Sprintf("waiting for %s to hand over %s", z.nameOf(*work.Conflicts[0].Rival), work.Conflicts[0].ID()))
	}
	options := cluster.Options{Force: z.k.Spec.Force}
	// What runs must not be left between two commits. A first apply has nothing to protect, and one write is its own trial.
	if err := z.memory.denied; z.k.Status.LastAppliedRevision != "" && z.k.Annotations[release.PreflightAnnotation] != "disabled" {
		if err == nil && len(work.Touched()) > 1 {
			err = z.cluster.Check(z.ctx, z.id, work, options)
		}
		if err != nil {
			return fail(meta.ReconciliationFailedReason, fmt.Errorf("%w\nnothing of this revision was applied", err))
		}
	}
	changes, err := z.cluster.Apply(z.ctx, z.id, work, options)
	err = errors.Join(err, z.memory.denied)
	if len(changes) > 0 {
		z.tellChanges(meta.ProgressingReason, journal.Entry{Kind: journal.Commit, Revision: snapshot.Revision, Message: "applied " + describeCommit(snapshot)}, changes)
	}
	if err == nil {
		z.declare(plan.Plan{Conflicts: work.Conflicts})
	}
	if conflicts := cluster.Conflicts(work); err == nil && conflicts != nil {
		err = errors.Join(conflicts, z.prune(snapshot))
	}
	if err = errors.Join(err, z.records.Save(z.ctx, z.id)); err != nil {
		return fail(meta.ReconciliationFailedReason, err)
	}
	z.memory.applied, z.memory.wrote, z.memory.manifests = true, true, nil
	return outcome{verdict: ready}
}

// prune deletes what the applied render has dropped. Until it has, the barrier stays closed for whoever reads those objects.
func (z kustomizing) prune(snapshot *source.Snapshot) error {
	if !z.k.Spec.Prune {
		z.cluster.Disown(z.id, z.records.IDs(z.id, record.Dropped))
	}
	result, err := z.sweep(z.k, release.Removal{})
	if len(result.changes) > 0 {
		z.tellChanges(meta.ProgressingReason, journal.Entry{Kind: journal.Commit, Revision: snapshot.Revision, Message: "pruned for " + describeCommit(snapshot)}, result.changes)
	}
	z.memory.pruning = object.Set{}
	for _, id := range result.next {
		z.memory.pruning[id] = true
	}
	z.publish(func(state *published) {
		if state.Broken == "" {
			state.Pending = z.memory.pruning
		}
	})
	return err
}

func describeCommit(snapshot *source.Snapshot) string {
	if subject := snapshot.Metadata[source.Subject]; subject != "" {
		return fmt.Sprintf("%.7s %q", source.Hash(snapshot.Revision), subject)
	}
	if origin := snapshot.Metadata[originKey]; origin != "" {
		return snapshot.Revision + " from " + origin
	}
	return snapshot.Revision
}

// explainEvery is how often the pods of an unready workload are asked why.
const explainEvery = 2 * time.Second

func (z kustomizing) awaitHealth(revision string) outcome {
	m := z.memory
	if m.checking != revision {
		m.checking, m.since = revision, time.Now()
	}
	ids := z.checked()
	if ids == nil {
		removeConditions(z.k, meta.HealthyCondition)
		return outcome{verdict: ready}
	}
	unready, units := z.unready(ids, &m.probes)
	if unready == nil {
		m.release()
		setCondition(z.k, meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, "Health check passed")
		return outcome{verdict: ready}
	}
	allHeld := len(units) == len(unready) && !slices.ContainsFunc(units, func(id object.ID) bool { return !z.isHeld(id) })
	if z.request != "" || allHeld {
		m.since = time.Now()
	}
	if allHeld {
		m.checking = ""
		return hold(permit.DependencyHeld, "waiting for "+object.Join(units, ", ", 3)+", which is held")
	}
	// A healthy workload needs a moment too, and nobody sees the reason before then.
	description := object.Join(unready, "; ", 3)
	if time.Since(m.since) > visibleAfter/2 || unready[0].State == health.Failed {
		description = z.mask(z.cluster.Describe(z.asUnit(), unready))
	}
	left := z.k.GetTimeout() - time.Since(m.since)
	if left > 0 && unready[0].State != health.Failed {
		setCondition(z.k, meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, "waiting for "+description)
		result := wait(meta.ProgressingReason, "waiting for "+description, units...)
		result.after = min(left, explainEvery)
		return result
	}
	if left <= 0 {
		description = fmt.Sprintf("not ready after %s: %s", z.k.GetTimeout(), description)
	}
	setCondition(z.k, meta.HealthyCondition, metav1.ConditionFalse, meta.HealthCheckFailedReason, description)
	return fail(meta.HealthCheckFailedReason, errors.New(description))
}

// checked lists the objects whose health the Kustomization waits for.
func (z kustomizing) checked() []object.ID {
	var ids []object.ID
	if z.k.Spec.Wait {
		for _, entry := range z.records.Entries(z.id) {
			if manifest, err := object.FromJSON(entry.Manifest); err == nil && !entry.Dropped && !drift.Unmanaged(manifest, nil) {
				ids = append(ids, entry.ID)
			}
		}
		return withoutImages(ids)
	}
	for _, check := range z.k.Spec.HealthChecks {
		kind := schema.FromAPIVersionAndKind(cmp.Or(check.APIVersion, "apps/v1"), check.Kind).GroupKind()
		id := object.NewID(kind, cmp.Or(check.Namespace, z.k.Namespace), check.Name)
		if served, err := z.target.Kind(kind, ""); err == nil && !served.Namespaced {
			id.Namespace = ""
		}
		ids = append(ids, id)
	}
	return ids
}

func (z kustomizing) showInventory() {
	inventory := &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	for _, entry := range z.records.Entries(z.id) {
		if !entry.Contending {
			inventory.Entries = append(inventory.Entries, kustomizev1.ResourceRef{ID: entry.ID.Inventory(), Version: entry.Version})
		}
	}
	z.k.Status.Inventory = inventory
}

func tearDownKustomization(p *pass, k *kustomizev1.Kustomization) outcome {
	policy := k.GetDeletionPolicy()
	if policy == kustomizev1.DeletionPolicyOrphan || policy == kustomizev1.DeletionPolicyMirrorPrune && !k.Spec.Prune {
		return outcome{verdict: ready}
	}
	if result, connected := p.connectForTeardown(k.Spec.KubeConfig); !connected {
		return result
	}
	if err := (kustomizing{pass: p, k: k}).recallInventory(); err != nil {
		return outcomeOf(err)
	}
	if result, blocked := p.awaitDependents(); blocked {
		return result
	}
	p.cluster.DropAll(p.id)
	result, deleted := p.finishTeardown(k, release.Removal{Whole: true})
	if result.verdict != ready {
		return result
	}
	if policy == kustomizev1.DeletionPolicyWaitForTermination {
		p.awaitTermination(deleted, k.GetTimeout())
	}
	return outcome{verdict: ready}
}

// awaitTermination gives up at the timeout, as Flux does.
func (p *pass) awaitTermination(deleted []cluster.Change, timeout time.Duration) {
	p.stepAside()
	ctx, cancel := context.WithTimeout(p.asUnit(), timeout)
	defer cancel()
	for _, change := range deleted {
		p.report("waiting for the deletion of " + change.ID.String())
		if err := p.cluster.AwaitGone(ctx, change.ID); err != nil {
			p.notice(err.Error())
			return
		}
	}
}
