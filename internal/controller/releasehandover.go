package controller

import (
	"fmt"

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
			allowed, err := g.mayStore(g.id)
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
func (g *releasing) mayStore(unit object.ID) (bool, error) {
	return g.cluster.Access(g.ctx, unit, "create").To(object.NewID(object.Secret, g.job.Want.Target.StorageNamespace, ""))
}

// heir returns another HelmRelease that names the same Helm release, as after a rename.
// One that stays comes before one that is about to go too, and could end before it has passed on what it inherits.
func (g *releasing) heir() (heir object.ID, found bool) {
	for _, id := range g.helmReleases.cache.IDs() {
		other, exists := g.helmReleases.cache.Get(id)
		if !exists || id == g.id || other.DeletionTimestamp != nil || release.TargetOf(other) != g.job.Want.Target || g.sites.of(id) != g.site {
			continue
		}
		// In doubt it is one, since that deletes nothing.
		if allowed, err := g.mayStore(id); !allowed && err == nil {
			continue
		}
		g.board.mu.Lock()
		leaving := g.board.leaving(id)
		g.board.mu.Unlock()
		if heir, found = id, true; !leaving {
			break
		}
	}
	return heir, found
}
