package controller

import (
	"slices"

	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/release"
)

// seenStorage holds until the spec changes, or the watch reports a write that is not among our own.
type seenStorage struct {
	history    release.History
	generation int64
	// written are the resource versions that our own writes made.
	written []string
}

// recallStorage spares a release that has nothing to do the reading of its storage.
func (g *releasing) recallStorage() (got release.Observed, step release.Step, calm bool) {
	seen := g.memory.seen
	header, _ := g.records.Header(g.id)
	if seen.history == nil || seen.generation != g.r.Generation || g.request != "" ||
		header.Inheriting != nil || header.Rollback != nil || g.r.Annotations[permit.RollbackAt] != "" || header.Release == nil || header.Release.Failure != nil {
		return got, step, false
	}
	got = g.job.Recall(seen.history)
	step = release.Next(g.job.Want, got)
	return got, step, step.Do == release.Nothing
}

// followStorage subscribes to the release's storage.
func (g *releasing) followStorage() {
	follow := func(target release.Target) {
		g.subscribe(follows, object.NewID(release.Kind, target.StorageNamespace, target.Name))
		if g.remote != nil {
			g.remote.followStorage(target.StorageNamespace)
		}
	}
	follow(g.job.Want.Target)
	if header, _ := g.records.Header(g.id); header.Release != nil {
		if follow(release.TargetIn(header.Release)); header.Release.Failure != nil && header.Release.Failure.Unhealthy {
			g.subscribe(follows, g.job.Awaited()...)
		}
	}
}

// reviewStorage forgets what was seen, if someone else has written since.
func (g *releasing) reviewStorage() {
	g.followStorage()
	g.board.mu.Lock()
	defer g.board.mu.Unlock()
	if slices.ContainsFunc(g.node.stirs, func(version string) bool { return !slices.Contains(g.memory.seen.written, version) }) {
		g.memory.seen = seenStorage{}
	}
	g.node.stirs = nil
}

func (g *releasing) observe() (release.Observed, error) {
	g.followStorage()
	got, err := g.job.Observe(g.ctx)
	if err == nil {
		g.showHistory(got.History)
	}
	return got, err
}
