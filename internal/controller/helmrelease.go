package controller

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/refusal"
	"holdfast/internal/release"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

func helmReleaseKind() *kind[*helmv2.HelmRelease] {
	return &kind[*helmv2.HelmRelease]{
		gvk: helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind), manager: drift.HelmManager,
		empty: func() *helmv2.HelmRelease { return &helmv2.HelmRelease{} },
		common: func(r *helmv2.HelmRelease) common {
			return common{r.Spec.Suspend, r.Spec.Interval.Duration, &r.Status.ObservedGeneration, &r.Status.LastHandledReconcileAt, &r.Status}
		},
		policy:     cluster.Settings.ReleasePolicy,
		dependsOn:  func(r *helmv2.HelmRelease) []meta.DependencyReference { return r.Spec.DependsOn },
		kubeConfig: func(r *helmv2.HelmRelease) *meta.KubeConfigReference { return r.Spec.KubeConfig },
		reconcile:  reconcileHelmRelease,
		idle:       idleHelmRelease,
		teardown:   tearDownHelmRelease,
	}
}

// released is what a HelmRelease remembers.
type released struct {
	// inputs were first seen at seenAt.
	inputs record.Inputs
	seenAt time.Time
	// forced is the last request whose force, reset or reinstall was carried out.
	forced string
	// chart is that of a chartRef, and unpacked is what it was read from.
	chart    *render.Chart
	unpacked *source.Snapshot
	// seen is Helm's storage as a pass with nothing to do last read it.
	seen seenStorage
}

func (*released) release() {}

// releasing is one pass over a HelmRelease.
type releasing struct {
	*pass
	r      *helmv2.HelmRelease
	memory *released
	job    *release.Job
	// inputs is nil if they cannot be had, and lacking says why.
	inputs  *releaseInputs
	lacking outcome
	// committed is the time of the job's commit.
	committed time.Time
}

// mostSteps is more than any path through the state machine takes.
const mostSteps = 12

func reconcileHelmRelease(p *pass, r *helmv2.HelmRelease) outcome {
	if result, refused := refuse(refusal.HelmRelease(r.Spec)); refused {
		return result
	}
	if result, denied := p.crossing(sourceOfRelease(r)); denied {
		return result
	}
	g := newReleasing(p, r)
	g.reviewStorage()
	g.readInputs()
	if rival, taken := g.rival(); taken {
		return g.awaitHandover(rival)
	}
	// A release of this name may be someone else's, and is not touched before we know what is wanted of it.
	if header, _ := p.records.Header(p.id); header.Release == nil && len(r.Status.History) == 0 {
		if g.inputs == nil {
			return g.rest(release.Step{}, release.Observed{})
		}
		// Helm's storage would only have to be read again after the wait.
		if result, closed, stuck := g.barrier(g.memory.seenAt); closed && !stuck {
			return result
		}
	}
	if r.GetUpgrade().Force || r.GetRollback().Force {
		g.notice("upgrade.force and rollback.force replace nothing, as in Flux under server-side apply; to have an object recreated, annotate it with " + object.ForceEnabled.Key + ": enabled")
	}
	g.readRequests()
	if got, step, calm := g.recallStorage(); calm {
		g.showHistory(got.History)
		defer g.showRecord()
		return g.rest(step, got)
	}
	g.memory.seen = seenStorage{}
	for range mostSteps {
		if err := g.inherit(); err != nil {
			return outcomeOf(err)
		}
		got, err := g.observe()
		if err == nil {
			err = g.readRollback(got)
		}
		if err != nil {
			return fail(meta.ReconciliationFailedReason, err)
		}
		step := release.Next(g.job.Want, got)
		if step.Do == release.Nothing && g.job.Target() == g.job.Want.Target {
			g.memory.seen = seenStorage{got.History, r.Generation, g.job.Written()}
		}
		if result, final := g.take(step, got); final {
			if result.verdict != waiting && result.verdict != pending {
				g.verify()
			}
			g.showRecord()
			return result
		}
	}
	return fail(meta.ReconciliationFailedReason, errors.New("Helm's storage keeps changing")) //nolint:staticcheck // a name
}

// sourceOfRelease returns the source that a release's spec names.
func sourceOfRelease(r *helmv2.HelmRelease) object.ID {
	if reference := r.Spec.ChartRef; reference != nil {
		return object.SourceID(r.Namespace, reference.Kind, reference.Namespace, reference.Name)
	}
	reference := cmp.Or(r.Spec.Chart, &helmv2.HelmChartTemplate{}).Spec.SourceRef
	return object.SourceID(r.Namespace, reference.Kind, reference.Namespace, reference.Name)
}

func newReleasing(p *pass, r *helmv2.HelmRelease) *releasing {
	header, _ := p.records.Header(p.id)
	g := &releasing{pass: p, r: r, memory: recall[released](p)}
	g.job = &release.Job{
		API: p.target, Cluster: p.cluster, Records: p.records, Renderer: p.renderer, Monitor: monitor{g},
		Unit: p.id, Spec: r, User: p.user, Want: release.WantOf(r), Secrets: &p.secrets, TakenOver: header.Inheriting != nil,
	}
	return g
}

func (g *releasing) readInputs() {
	if g.inputs, g.lacking = g.gather(g.r); g.inputs == nil {
		return
	}
	if g.memory.inputs != g.inputs.Inputs {
		g.memory.inputs, g.memory.seenAt = g.inputs.Inputs, time.Now()
	}
	g.expect(identityOf(g.inputs.Inputs))
	g.node.memory.glance.identity = identityOf(g.inputs.Content, g.r.Spec.Values)
	job := g.job
	job.Want.Inputs, job.Want.ByContent, job.Chart, job.Values = &g.inputs.Inputs, g.inputs.byContent, g.inputs.chart, g.inputs.values
}

// readRequests reads what comes with a reconcile request. Each counts once, and only with its request.
func (g *releasing) readRequests() {
	fresh := func(annotation string) bool {
		return g.request != "" && g.r.Annotations[annotation] == g.request && g.memory.forced != g.request
	}
	want := &g.job.Want
	want.Requested, want.Force, want.Reinstall = g.request != "", fresh(meta.ForceRequestAnnotation), fresh(release.ReinstallAnnotation)
	if fresh(helmv2.ResetRequestAnnotation) {
		g.editRelease(func(known *record.Release) { known.Failure = nil })
	}
}

// take carries out one step. It returns true, with the pass's outcome, if no other follows.
func (g *releasing) take(step release.Step, got release.Observed) (outcome, bool) {
	switch step.Do {
	case release.Nothing, release.Stand:
		return g.rest(step, got), true
	case release.Yield:
		result := wait(meta.ProgressingReason, "waiting, since "+step.Why)
		result.after = step.After
		return result, true
	case release.BackOff:
		return g.backOff(step, got), true
	case release.Install, release.Upgrade, release.Replace:
		if result, blocked := g.gate(got); blocked {
			return result, true
		}
	}
	g.report(fmt.Sprintf("running %s, since %s", step.Do, step.Why))
	started := time.Now()
	done, err := g.job.Do(g.ctx, step)
	if done.Version != 0 || step.Do == release.Replace && err == nil {
		g.memory.forced, g.job.Want.Force, g.job.Want.Reinstall = g.request, false, false
	}
	g.showAction(step, done, err, time.Since(started))
	if former, _ := got.History.Latest(); step.Do == release.Upgrade && err == nil && former.Commit != g.job.Commit {
		g.metrics.wentLive(g.id, g.committed)
	}
	if asked := g.job.Want.Rollback; asked != nil && step.Do == release.Rollback && done.Version != 0 && g.ctx.Err() == nil {
		g.noteMade(*asked, done.Version)
	}
	header, _ := g.records.Header(g.id)
	counted := header.Release != nil && header.Release.Failure != nil && !header.Release.Failure.At.Before(started)
	switch {
	case errors.Is(err, release.ErrSuperseded):
		return wait(meta.ProgressingReason, "stopped waiting, since something newer has come"), true
	case err == nil, g.ctx.Err() == nil && (counted || done.Version != 0 && step.Do == release.Rollback):
		// What follows a failure is the state machine's to say.
		return outcome{}, false
	}
	g.subscribe(follows, kindsTopic)
	if _, yielding := g.contest(done.Blockers); yielding {
		return wait(meta.ProgressingReason, fmt.Sprintf("waiting for %s to hand over %s", g.nameOf(*done.Blockers[0].Rival), done.Blockers[0].ID())), true
	}
	return fail(failureReasons[step.Do], fmt.Errorf("%s failed: %w", step.Do, err)), true
}

// gate holds a new revision until it is known to be made of one commit, and its dependencies are ready.
func (g *releasing) gate(got release.Observed) (outcome, bool) {
	if result, closed, _ := g.barrier(g.memory.seenAt); closed {
		return result, true
	}
	g.job.Commit, g.committed = g.commitOf(g.inputs)
	// Another attempt at the same inputs needs no new permit.
	if inputs := g.inputs.Inputs; got.Record == nil || release.Difference(got.Record.Wanted, inputs, true) != "" || release.TargetIn(got.Record) != g.job.Want.Target {
		what := fmt.Sprintf("chart %s %s with the values of %.7s", inputs.Chart, inputs.ChartVersion, source.Hash(g.job.Commit))
		if result, blocked := g.awaitPermit(g.r, identityOf(inputs, g.job.Want.Target), what); blocked {
			return result, true
		}
	}
	if result, blocked := g.awaitDependencies(); blocked {
		return result, true
	}
	g.keepSecrets()
	return outcome{}, false
}

// rest ends a pass that has nothing more to do.
func (g *releasing) rest(step release.Step, got release.Observed) outcome {
	g.cluster.Revisit(g.id)
	// A person who asks, and a failure that half a commit could explain, wait for the other half.
	if g.request != "" || g.inputs == nil && g.lacking.verdict == failed {
		if result, closed, stuck := g.barrier(time.Time{}); closed && (!stuck || result.verdict == held) {
			return result
		}
	}
	if g.job.Want.Rollback != nil {
		if result, final := g.showRolledBack(got); final {
			return result
		}
	}
	if g.inputs == nil {
		return g.withoutInputs()
	}
	g.declare(plan.Plan{})
	swept, err := g.sweep(g.r, release.Removal{})
	if len(swept.changes) > 0 {
		g.tellChanges(meta.ProgressingReason, journal.Entry{Kind: journal.Release, Message: "finished pruning"}, swept.changes)
	}
	if step.Do == release.Nothing {
		g.settleRecord(got)
	}
	result := g.showReleased(step, got)
	if err != nil {
		return fail(meta.PruneFailedReason, err)
	}
	return result
}

// withoutInputs keeps a release Ready through a restart, and while Git is down.
func (g *releasing) withoutInputs() outcome {
	quiet := wasReady(g.r) && g.request == ""
	switch result := g.lacking; {
	case result.verdict == waiting && quiet:
		return outcome{verdict: pending}
	case result.verdict == unchanged && !quiet:
		result.verdict = failed
		return result
	default:
		return result
	}
}

// settleRecord notes that the release is what Git asks for.
func (g *releasing) settleRecord(got release.Observed) {
	latest, _ := got.History.Latest()
	secrets, inputs := g.secrets.Values(), g.inputs.Inputs
	if header, _ := g.records.Header(g.id); header.Release.Deployed.Inputs.Content == inputs.Content || header.Secrets == nil {
		g.records.EditHeader(g.id, func(header *record.Header) { header.Secrets = secrets })
	}
	g.editRelease(func(known *record.Release) {
		known.Wanted, known.Suspended = inputs, false
		// An adopted revision whose version names this very commit or digest has this content.
		if deployed := *known.Deployed; deployed.Inputs.Content == "" && g.inputs.byContent && deployed.Inputs.ChartVersion == inputs.ChartVersion {
			deployed.Inputs.Content, known.Deployed = inputs.Content, &deployed
		}
		if latest.Tests != release.Failed || !g.job.Want.Test {
			known.Failure = nil
		}
	})
}

// editRelease changes the record's release, if it has one, and saves it in the background.
func (p *pass) editRelease(change func(*record.Release)) {
	if header, _ := p.records.Header(p.id); header.Release != nil {
		p.records.EditHeader(p.id, func(header *record.Header) { change(header.Release) })
		p.cluster.SaveSoon(p.id)
	}
}

func (g *releasing) verify() {
	if g.request != "" {
		g.cluster.Verify(g.ctx, g.id, cluster.Asked)
	}
}
