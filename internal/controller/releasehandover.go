package controller

import (
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/release"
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
			allowed, err := g.mayStore(g.id, target)
			return holder, allowed || err != nil
		}
	}
	return object.ID{}, false
}

// awaitHandover waits for a rival that is on its way out, and fails for one that stays.
func (g *releasing) awaitHandover(rival object.ID) outcome {
	g.board.mu.Lock()
	g.board.subscribe(g.pass, rival, follows)
	leaving := g.board.leaving(rival)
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
		return wait(meta.ProgressingReason, "waiting for "+rival.String()+" to hand the release over")
	}
	return fail(meta.ReconciliationFailedReason, fmt.Errorf("the Helm release %s belongs to %s; give one of the two another releaseName", g.job.Want.Target.Name, rival))
}

// mayStore reports whether a unit's account may write the release's storage. To name a release is not enough to have a say in it.
func (g *releasing) mayStore(unit object.ID, target release.Target) (bool, error) {
	return g.cluster.Access(g.ctx, unit, "create").To(object.NewID(object.Secret, target.StorageNamespace, ""))
}

// handOver leaves the release to an heir, and returns false if there is none.
func (g *releasing) handOver() (outcome, bool) {
	// An heir is not being deleted yet, so its own teardown comes here later, and finds all that it was left.
	g.succession.Lock()
	defer g.succession.Unlock()
	heir := g.heir()
	if heir == nil {
		return outcome{}, false
	}
	id := object.NewID(object.HelmRelease, heir.Namespace, heir.Name)
	switch _, recorded := g.records.Header(g.id); {
	case !recorded || !g.serves(heir):
		return outcome{verdict: ready}, true
	case !heir.Spec.Suspend && !slices.Contains(heir.Finalizers, finalizer):
		// Without one it could go with no teardown.
		g.soon(100 * time.Millisecond)
		return wait(meta.ProgressingReason, "waiting for "+g.nameOf(id)+" to take the release over"), true
	}
	defer g.board.wake(id)
	if err := g.cluster.Bequeath(g.ctx, g.id, id); err != nil {
		return outcomeOf(fmt.Errorf("cannot leave the release to %s: %w", g.nameOf(id), err)), true
	}
	return outcome{verdict: ready}, true
}

// heir returns another HelmRelease that names this one's Helm release, as after a rename, or nil.
// One that stays comes before one that is about to go too.
func (g *releasing) heir() (heir *helmv2.HelmRelease) {
	target := g.job.Want.Target
	if header, _ := g.records.Header(g.id); header.Release != nil {
		target = release.TargetIn(header.Release)
	}
	for _, id := range g.helmReleases.cache.IDs() {
		other, exists := g.helmReleases.cache.Get(id)
		if !exists || id == g.id || other.DeletionTimestamp != nil || release.TargetOf(other) != target || g.sites.of(id) != g.site {
			continue
		}
		// In doubt it is one, since that deletes nothing.
		if allowed, err := g.mayStore(id, target); !allowed && err == nil {
			continue
		}
		g.board.mu.Lock()
		leaving := g.board.leaving(id)
		g.board.mu.Unlock()
		if heir = other; !leaving {
			break
		}
	}
	return heir
}
