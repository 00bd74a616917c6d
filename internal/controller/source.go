package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/refusal"
	"holdfast/internal/source"
)

const sourceManager = "source-controller"

// remote is what one kind of source adds to polling.
type remote struct {
	// identity differs whenever an earlier snapshot would be of something else, or was checked by other keys.
	identity string
	// refused and err say why no fetch can be tried.
	refused refusal.Fields
	err     error
	// repository and line are as source.Git has them, or "" where sources do not move together.
	repository, line string
	interval         metav1.Duration
	timeout          *metav1.Duration
	failureReason    string
	verified         bool
	artifact         **meta.Artifact
	// fetch returns have if that is still current. With a pin, it fetches that revision and no other.
	fetch func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error)
}

// errMovedOn is the answer to a pin from a source that keeps no history.
var errMovedOn = errors.New("the source no longer has it")

func (r remote) patience() time.Duration {
	return cmp.Or(r.timeout, &metav1.Duration{Duration: time.Minute}).Duration
}

func identityOf(parts ...any) string {
	text, _ := json.Marshal(parts) // API types always encode
	return object.Digest(text)
}

// poll checks a source, and shows what it finds in the status.
func (p *pass) poll(obj conditioned, from remote) outcome {
	snapshot, result := p.fetch(obj, from)
	if snapshot == nil {
		return result
	}
	result.verdict, result.reason, result.message = ready, meta.SucceededReason, fmt.Sprintf("stored artifact for revision '%s'", snapshot.Revision)
	if p.setArtifact(obj, from.artifact, artifactOf(p.id, snapshot)) {
		p.tell("NewArtifact", journal.Entry{Kind: journal.Commit, Revision: snapshot.Revision, Message: result.message})
	}
	setCondition(obj, sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, result.reason, result.message)
	return result
}

// fetch returns the newest snapshot and when to look again, or else why there is none.
func (p *pass) fetch(obj conditioned, from remote) (*source.Snapshot, outcome) {
	if result, refused := refuse(from.refused); refused {
		return nil, result
	}
	if readyOf(obj).ObservedGeneration != obj.GetGeneration() {
		p.report("fetching")
	}
	snapshot, err := p.check(from, "")
	switch {
	case p.isOutdated():
		return nil, wait(meta.ProgressingReason, "the spec has just changed")
	case err != nil:
		return nil, p.fetchFailed(obj, from, err)
	}
	removeConditions(obj, sourcev1.FetchFailedCondition, sourcev1.ArtifactOutdatedCondition)
	if from.verified {
		setCondition(obj, sourcev1.SourceVerifiedCondition, metav1.ConditionTrue, meta.SucceededReason, "verified the signature of "+snapshot.Revision)
	} else {
		removeConditions(obj, sourcev1.SourceVerifiedCondition)
	}
	if from.interval.Duration > 0 {
		return snapshot, outcome{after: max(from.interval.Duration, time.Second)}
	}
	return snapshot, outcome{}
}

func (p *pass) fetchFailed(obj conditioned, from remote, err error) outcome {
	result := fail(from.failureReason, err)
	switch throttled, isThrottled := errors.AsType[source.Throttled](err); {
	case errors.Is(err, source.ErrVerification):
		result.reason = sourcev1.VerificationError
		setCondition(obj, sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, result.reason, p.mask(result.message))
		return result
	case errors.Is(err, source.ErrURL):
		result = stall(sourcev1.URLInvalidReason, err)
	case errors.Is(err, source.ErrAccess):
		result.reason = sourcev1.AuthenticationFailedReason
	case isThrottled:
		result.after = max(time.Until(throttled.Until), time.Second)
	}
	setCondition(obj, sourcev1.FetchFailedCondition, metav1.ConditionTrue, result.reason, p.mask(result.message))
	return result
}

// check fetches, and publishes the result together with the time at which it asked.
func (p *pass) check(from remote, pin string) (snapshot *source.Snapshot, err error) {
	p.board.mu.Lock()
	have, started := p.node.snapshot, time.Now()
	p.checking, p.node.remote = started, from
	p.board.mu.Unlock()
	if memory := &p.node.memory; memory.identity != from.identity {
		have, memory.identity = nil, from.identity
		p.publish(func(state *published) { state.snapshot = nil })
	}
	ctx, stop := p.untilOutdated()
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, from.patience())
	defer cancel()
	if err = from.err; err == nil {
		snapshot, err = from.fetch(ctx, have, pin)
	}
	if p.isOutdated() {
		return nil, context.Canceled
	}
	p.publish(func(state *published) {
		state.Repository, state.line, state.checkedAt = from.repository, from.line, started
		switch {
		case err != nil:
			// Published with the time, or the failed check would pass for a good one.
			state.verdict, state.message = failed, p.mask(err.Error())
		case p.id.Is(object.HelmChart):
			// It is settled only once its chart is built.
			if state.snapshot != snapshot {
				state.snapshot, state.settled = snapshot, 0
			}
		default:
			state.snapshot, state.settled = snapshot, p.epoch
		}
	})
	return snapshot, err
}

// holdStill gives a suspended source its content back after a restart.
func (p *pass) holdStill(from remote) {
	_, refused := refuse(from.refused)
	if state, _ := p.look(p.id, 0); state.snapshot != nil || *from.artifact == nil || refused {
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
	snapshot, err := p.check(from, revision)
	if err != nil {
		p.notice(fmt.Sprintf("cannot fetch %s again while suspended: %v", revision, err))
		p.next = time.Minute
		return
	}
	p.shelf.put(p.id, artifactOf(p.id, snapshot))
}

// content returns the files of a source, or else why there are none.
func (p *pass) content(id object.ID) (*source.Snapshot, outcome) {
	if p.kinds[id.GroupKind()] == nil {
		result, _ := refuse(refusal.Fields{"a source of the kind " + id.Kind})
		return nil, result
	}
	state, settled := p.look(id, reads)
	from, _, _, exists := p.kinds[id.GroupKind()].peek(id)
	switch {
	case !exists && p.mayBeGenerated(id):
		return nil, wait(meta.ProgressingReason, "waiting for a generator to make "+id.String())
	case !exists:
		return nil, fail(meta.ArtifactFailedReason, fmt.Errorf("%s does not exist; create it, or correct the reference", id))
	case !settled, state.verdict == absent && state.snapshot == nil:
		// The cache learns of a new object a moment before the board does.
		return nil, wait(meta.ProgressingReason, "waiting for "+id.String())
	case state.snapshot != nil && state.verdict != stalled && !p.lags(from, state):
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
			holds := stored.ObservedGeneration == obj.GetGeneration()
			if id.Is(object.ExternalArtifact) {
				state, _ := p.look(id, 0)
				holds = state.verdict != stalled
			}
			if artifact := obj.(sourcev1.Source).GetArtifact(); artifact != nil && holds {
				return artifact.Revision
			}
		}
	}
	return ""
}
