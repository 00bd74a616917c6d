package controller

import (
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/release"
	"holdfast/internal/watch"
)

// rival returns the other HelmRelease that has the Helm release which this one names.
func (g *releasing) rival() (object.ID, bool) {
	target := g.job.Want.Target
	if header, _ := g.records.Header(g.id); header.Release != nil && release.TargetIn(header.Release) == target {
		return object.ID{}, false
	}
	for _, holder := range g.records.HoldersOf(target.StorageNamespace, target.Name) {
		if _, exists := g.cluster.Policy(holder); exists && holder != g.id {
			// Without the right, it goes on to be refused like anyone who names a namespace that is not theirs.
			allowed, err := g.mayStore(g.user, target)
			return holder, allowed || err != nil
		}
	}
	return object.ID{}, false
}

// awaitHandover waits for a rival that is on its way out, and fails for one that stays.
func (g *releasing) awaitHandover(rival object.ID) outcome {
	g.board.mu.Lock()
	g.board.subscribe(g.pass, rival, follows)
	leaving := g.board.leaving(rival) || g.board.leaving(g.id)
	g.board.mu.Unlock()
	if g.inputs == nil && g.lacking.verdict == waiting {
		return g.lacking
	} else if g.inputs == nil && leaving {
		// The rival's deletion waits to hear what this one declares, or why it cannot say.
		return g.rest(release.Step{}, release.Observed{})
	}
	// The same commit may move objects into the chart, and they must not be deleted meanwhile.
	if g.inputs != nil {
		work, err := g.job.Foresee(g.ctx)
		if err != nil {
			return fail(meta.ReconciliationFailedReason, err)
		}
		g.declare(plan.Plan{Apply: work.Apply, Conflicts: work.Conflicts})
	}
	if leaving {
		return wait(meta.ProgressingReason, "waiting for "+g.nameOf(rival)+" to hand the release over")
	}
	return fail(meta.ReconciliationFailedReason, fmt.Errorf("the Helm release %s belongs to %s; give one of the two another releaseName", g.job.Want.Target.Name, g.nameOf(rival)))
}

// mayStore reports whether a user may write a release's storage. To name a release is not enough to have a say in it.
func (g *releasing) mayStore(user string, target release.Target) (bool, error) {
	if user == "" {
		return true, nil
	}
	return g.target.Allowed(watch.As(g.ctx, user), "create", object.NewID(object.Secret, target.StorageNamespace, ""))
}

// handOver leaves the release to an heir, and returns false if there is none.
func (g *releasing) handOver() (outcome, bool) {
	// An heir is not being deleted yet, so its own teardown comes here later, and finds all that it was left.
	g.succession.Lock()
	defer g.succession.Unlock()
	header, recorded := g.records.Header(g.id)
	target := g.job.Want.Target
	if header.Release != nil {
		target = release.TargetIn(header.Release)
	}
	id, heir, err := g.heir(target)
	switch {
	case err != nil:
		return outcomeOf(err), true
	case heir == nil:
		return outcome{}, false
	case !recorded || !g.serves(heir):
		return outcome{verdict: ready}, true
	case !g.canInherit(id, target):
		return wait(meta.ProgressingReason, "waiting for "+g.nameOf(id)+" to take the release over"), true
	}
	defer g.board.wake(id)
	if err := g.cluster.Bequeath(g.ctx, g.id, id); err != nil {
		return outcomeOf(fmt.Errorf("cannot leave the release to %s: %w", g.nameOf(id), err)), true
	}
	return outcome{verdict: ready}, true
}

// canInherit reports whether the release would be safe with an heir from now on.
func (g *releasing) canInherit(id object.ID, target release.Target) bool {
	state, _ := g.look(id, follows)
	if own, _ := g.records.Header(id); own.Release != nil && release.TargetIn(own.Release) != target {
		// A record has room for one release. It adopts this one after removing its own, which takes a chart.
		return state.claims.known && state.verdict == waiting
	}
	// Without a finalizer it could go with no teardown.
	heir, exists := g.helmReleases.cache.Get(id)
	return exists && (state.Suspended || slices.Contains(heir.Finalizers, finalizer))
}

// heir returns another HelmRelease that names a Helm release, as after a rename, or nil.
// One that stays comes before one that is about to go too.
func (g *releasing) heir(target release.Target) (heirID object.ID, heir *helmv2.HelmRelease, _ error) {
	cluster := g.options.ReleasePolicy(g.r).Cluster
	for _, id := range g.helmReleases.cache.IDs() {
		other, exists := g.helmReleases.cache.Get(id)
		if !exists || id == g.id || other.DeletionTimestamp != nil || release.TargetOf(other) != target {
			continue
		}
		// Another shard's has no policy here.
		policy := g.options.ReleasePolicy(other)
		if policy.Cluster != cluster || g.serves(other) && g.sites.of(id) != g.site {
			continue
		}
		if allowed, err := g.mayStore(policy.User, target); err != nil {
			return heirID, nil, fmt.Errorf("cannot tell whether %s may take the release over: %w", g.nameOf(id), err)
		} else if !allowed {
			continue
		}
		g.board.mu.Lock()
		leaving := g.board.leaving(id)
		g.board.mu.Unlock()
		if heirID, heir = id, other; !leaving {
			break
		}
	}
	return heirID, heir, nil
}
