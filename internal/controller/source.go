package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/source"
)

const sourceManager = "source-controller"

// remote is what one kind of source adds to polling.
type remote struct {
	// identity differs whenever an earlier snapshot would be of something else.
	identity string
	// repository and line are as source.Git has them, or "" where sources do not move together.
	repository, line string
	interval         metav1.Duration
	timeout          *metav1.Duration
	failureReason    string
	artifact         **meta.Artifact
	// fetch returns have if that is still current. With a pin, it fetches that revision and no other.
	fetch func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error)
}

// polled is what a source remembers.
type polled struct{ identity string }

func (*polled) release() {}

// poll checks a source, and publishes what it finds.
func (p *pass) poll(obj conditioned, from remote) outcome {
	if conditionOf(obj, meta.ReadyCondition).ObservedGeneration != obj.GetGeneration() {
		p.report("fetching")
	}
	snapshot, err := p.check(from, "")
	switch {
	case p.isOutdated():
		return wait(meta.ProgressingReason, "the spec has just changed")
	case errors.Is(err, source.ErrURL):
		setCondition(obj, sourcev1.FetchFailedCondition, metav1.ConditionTrue, sourcev1.URLInvalidReason, err.Error())
		return stall(sourcev1.URLInvalidReason, err)
	case err != nil:
		reason := from.failureReason
		if errors.Is(err, source.ErrAccess) {
			reason = sourcev1.AuthenticationFailedReason
		}
		setCondition(obj, sourcev1.FetchFailedCondition, metav1.ConditionTrue, reason, p.mask(err.Error()))
		return fail(reason, err)
	}
	result := succeed(meta.SucceededReason, "stored artifact for revision '%s'", snapshot.Revision)
	if setArtifact(p.id, from.artifact, snapshot.Revision, snapshot.Digest, snapshot.Size, snapshot.Metadata) {
		p.tell("NewArtifact", journal.Entry{Kind: journal.Commit, Message: result.message})
	}
	removeConditions(obj, sourcev1.FetchFailedCondition, sourcev1.ArtifactOutdatedCondition)
	setCondition(obj, sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, result.reason, result.message)
	if from.interval.Duration > 0 {
		result.after = max(from.interval.Duration, time.Second)
	}
	return result
}

// check fetches, and publishes the result together with the time at which it asked.
func (p *pass) check(from remote, pin string) (*source.Snapshot, error) {
	p.board.mu.Lock()
	have, started := p.node.snapshot, time.Now()
	p.checking = started
	p.board.mu.Unlock()
	if memory := recall[polled](p); memory.identity != from.identity {
		have, memory.identity = nil, from.identity
		p.publish(func(state *published) { state.snapshot = nil })
	}
	ctx, stop := p.untilOutdated()
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(from.timeout, &metav1.Duration{Duration: time.Minute}).Duration)
	defer cancel()
	snapshot, err := from.fetch(ctx, have, pin)
	if p.isOutdated() {
		return nil, context.Canceled
	}
	p.publish(func(state *published) {
		state.Repository, state.line, state.checkedAt = from.repository, from.line, started
		if err != nil {
			// Published with the time, or the failed check would pass for a good one.
			state.verdict, state.message = failed, p.mask(err.Error())
		} else {
			state.snapshot, state.settled = snapshot, p.epoch
		}
	})
	return snapshot, err
}

// holdStill gives a suspended source its content back after a restart.
func (p *pass) holdStill(from remote) {
	if state, _ := p.look(p.id, 0); state.snapshot != nil || *from.artifact == nil {
		return
	}
	revision := (*from.artifact).Revision
	fetch := from.fetch
	from.fetch = func(ctx context.Context, _ *source.Snapshot, pin string) (*source.Snapshot, error) {
		snapshot, err := fetch(ctx, nil, pin)
		if err == nil {
			snapshot.Revision = revision
		}
		return snapshot, err
	}
	if _, err := p.check(from, revision); err != nil {
		p.notice(fmt.Sprintf("cannot fetch %s again while suspended: %v", revision, err))
		p.next = time.Minute
	}
}

// setArtifact fills in a status.artifact, and reports whether it was another before.
func setArtifact(id object.ID, field **meta.Artifact, revision, digest string, size int64, metadata map[string]string) bool {
	if known := *field; known != nil && known.Revision == revision && known.Digest == digest {
		return false
	}
	path := fmt.Sprintf("%s/%s/%s/%s.tar.gz", strings.ToLower(id.Kind), id.Namespace, id.Name, source.Hash(revision))
	*field = &meta.Artifact{Revision: revision, Digest: digest, Path: path, Size: &size, Metadata: metadata, LastUpdateTime: metav1.Now()}
	return true
}

// content returns the files of a source, or else why there are none.
func (p *pass) content(id object.ID) (*source.Snapshot, outcome) {
	if p.kinds[id.GroupKind()] == nil {
		result, _ := refuse(map[string]bool{"a source of the kind " + id.Kind: true})
		return nil, result
	}
	state, settled := p.look(id, reads)
	_, _, _, exists := p.kinds[id.GroupKind()].peek(id)
	switch {
	case !exists:
		return nil, fail(meta.ArtifactFailedReason, fmt.Errorf("%s does not exist; create it, or correct the reference", id))
	case !settled:
		return nil, wait(meta.ProgressingReason, "waiting for "+id.String())
	case state.snapshot != nil && state.verdict != stalled:
		return state.snapshot, outcome{}
	}
	p.subscribe(follows, id)
	return nil, fail(meta.ArtifactFailedReason, fmt.Errorf("%s: %s", id, cmp.Or(state.message, "it is suspended, and has nothing fetched; resume it")))
}

// lastRevision returns what a source last fetched, perhaps before a restart, under its present spec.
func (p *pass) lastRevision(id object.ID) string {
	if kind := p.kinds[id.GroupKind()]; kind != nil {
		if obj, _, _, exists := kind.peek(id); exists {
			stored := conditionOf(obj.(conditioned), sourcev1.ArtifactInStorageCondition)
			if artifact := obj.(sourcev1.Source).GetArtifact(); artifact != nil && stored.ObservedGeneration == obj.GetGeneration() {
				return artifact.Revision
			}
		}
	}
	return ""
}
