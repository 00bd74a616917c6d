package controller

import (
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/release"
)

// seenStorage holds until the watch reports a change, which the node counts, or the spec has one.
type seenStorage struct {
	history    release.History
	generation int64
	stirred    int
}

// recallStorage spares a release that has nothing to do the reading of its storage.
func (g *releasing) recallStorage(now seenStorage) (got release.Observed, step release.Step, calm bool) {
	seen := g.memory.seen
	header, _ := g.records.Header(g.id)
	if seen.history == nil || seen.generation != now.generation || seen.stirred != now.stirred || g.request != "" ||
		header.Rollback != nil || g.r.Annotations[permit.RollbackAt] != "" || header.Release == nil || header.Release.Failure != nil {
		return got, step, false
	}
	got = g.job.Recall(seen.history)
	step = release.Next(g.job.Want, got)
	return got, step, step.Do == release.Nothing
}

// followStorage subscribes to the release's storage, and returns how often that has changed.
func (g *releasing) followStorage() int {
	follow := func(target release.Target) {
		g.subscribe(follows, object.NewID(release.Kind, target.StorageNamespace, target.Name))
	}
	follow(g.job.Want.Target)
	if header, _ := g.records.Header(g.id); header.Release != nil {
		if follow(release.TargetIn(header.Release)); header.Release.Failure != nil && header.Release.Failure.Unhealthy {
			g.subscribe(follows, g.job.Awaited()...)
		}
	}
	g.board.mu.Lock()
	defer g.board.mu.Unlock()
	return g.node.stirred
}

func (g *releasing) observe() (release.Observed, error) {
	g.followStorage()
	got, err := g.job.Observe(g.ctx)
	if err == nil {
		g.showHistory(got.History)
	}
	return got, err
}
