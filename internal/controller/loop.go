package controller

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/journal"
	"holdfast/internal/object"
)

// run is the loop that all kinds share: deletion, suspension, requests, conditions and retries.
func (k *kind[T]) run(p *pass) {
	defer func() { p.stepAside() }()
	cached, exists := k.cache.Get(p.id)
	if !exists {
		k.bury(p)
		return
	}
	obj := cached.DeepCopyObject().(T)
	fields, m := k.common(obj), &p.node.memory
	if m.uid != obj.GetUID() {
		p.forget()
		m.uid, m.handled = obj.GetUID(), *fields.handledRequest
	}
	if request := obj.GetAnnotations()[meta.ReconcileRequestAnnotation]; request != m.handled {
		p.request = request
	}
	_, p.about, _, _ = k.peek(p.id)
	status := newStatusWriter(k, p, cached)
	p.report = status.progress
	defer status.stop()

	pause := k.pauseOf(obj)
	switch {
	case obj.GetDeletionTimestamp() != nil:
		k.delete(p, obj, status)
	case fields.suspended || pause != nil:
		k.rest(p, obj, status, pause)
	default:
		started := time.Now()
		result := guard(p, func() outcome { return k.advance(p, obj) })
		p.metrics.passed(p.id, time.Since(started))
		k.conclude(p, obj, status, result)
	}
}

func (k *kind[T]) advance(p *pass, obj T) outcome {
	if k.policy == nil {
		return k.reconcile(p, obj)
	}
	p.work()
	if policy, _ := p.cluster.Policy(p.id); policy.Halted != "" {
		// A pause may have run out.
		k.updatePolicy(p.id)
	}
	if err := k.setFinalizer(p, obj, true); err != nil {
		return fail(meta.ReconciliationFailedReason, err)
	}
	if policy, _ := p.cluster.Policy(p.id); policy.Err != nil {
		return stall(invalidSpecReason, policy.Err)
	}
	return k.reconcile(p, obj)
}

// guard makes a panic the failure of one object, and not of the process.
func guard(p *pass, work func() outcome) (result outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "object", p.id.String(), "stack", string(debug.Stack()))
			result = fail(meta.ReconciliationFailedReason, fmt.Errorf("internal error: %v", cause))
		}
	}()
	return work()
}

// conclude publishes the outcome, writes it to the status, and decides when to run again.
func (k *kind[T]) conclude(p *pass, obj T, status *statusWriter[T], result outcome) {
	p.stepAside()
	if p.ctx.Err() != nil {
		return
	}
	m := &p.node.memory
	if result.verdict != ready {
		result.message = p.mask(result.message)
	}
	if result.verdict == pending {
		p.settle(wait(meta.ProgressingReason, "waiting for its source"), false)
		return
	}
	if result.verdict != waiting {
		m.waitingSince = time.Time{}
		p.handled()
	} else if m.waitingSince.IsZero() {
		m.waitingSince = time.Now()
	}
	p.next = result.after
	if result.verdict == failed && p.next == 0 {
		p.next = min(time.Second<<min(m.failures, 12), cmp.Or(k.common(obj).longestRetry, longestRetry), longestRetry)
		m.failures++
	} else if result.verdict == ready {
		m.failures = 0
	}
	p.settle(result, false)
	// Most waits are over in a moment, and are not worth a write.
	if left := visibleAfter - time.Since(m.waitingSince); result.verdict == waiting && left > 0 && !status.progressed() {
		p.next = min(cmp.Or(p.next, left), left)
		return
	}
	k.finishStatus(p, obj, status, result, nil)
}

const longestRetry = 5 * time.Minute

// settle publishes the outcome for other passes.
func (p *pass) settle(result outcome, suspended bool) {
	p.publish(func(state *published) {
		state.Suspended, state.WaitsFor = suspended, result.waitsFor
		state.verdict, state.message = result.verdict, result.message
		if result.verdict == waiting {
			state.settled = 0
			return
		}
		state.settled = p.epoch
		if !p.id.IsUnit() && (result.verdict == failed || result.verdict == stalled) {
			// A source that cannot even start a check must not keep anyone waiting for one.
			state.checkedAt = p.began
		}
		if state.rendered != p.epoch {
			// It did not get as far as a render.
			state.rendered, state.Pending, state.Broken = p.epoch, nil, result.message
		} else if result.verdict == failed && len(state.Pending) > 0 {
			state.Broken = result.message
		}
	})
}

func (k *kind[T]) finishStatus(p *pass, obj T, status *statusWriter[T], result outcome, pause *object.Pause) {
	before := readyOf(obj)
	if !result.silent {
		applyOutcome(obj, k.common(obj), result)
	}
	if (result.verdict == failed || result.verdict == stalled) && before.Message != readyOf(obj).Message {
		p.tell(result.reason, journal.Entry{Kind: journal.Failure, Message: result.message})
	}
	if p.id.IsUnit() {
		p.showFindings(obj, pause)
	}
	if handled := k.common(obj).handledRequest; *handled != p.node.memory.handled && !result.silent {
		// Whoever asked reads the journal as soon as the answer is there.
		p.journals.Flush(p.ctx, p.id)
		*handled = p.node.memory.handled
	}
	if err := status.finish(obj); err != nil && p.ctx.Err() == nil {
		slog.Warn("cannot write the status", "object", p.id.String(), "error", err)
		p.next = min(cmp.Or(p.next, time.Second), time.Second)
	}
}

func (k *kind[T]) pauseOf(obj T) *object.Pause {
	if k.policy == nil {
		return nil
	}
	return object.PauseOf(obj.GetAnnotations(), time.Now())
}

// rest is the pass of an object that is suspended or paused.
func (k *kind[T]) rest(p *pass, obj T, status *statusWriter[T], pause *object.Pause) {
	result := outcome{verdict: unchanged}
	if k.idle != nil {
		guard(p, func() outcome { k.idle(p, obj.DeepCopyObject().(T)); return result })
	}
	p.settle(result, true)
	if pause != nil {
		if end, ends := pause.End(); ends {
			p.next = max(time.Until(end), time.Millisecond)
		}
	}
	if k.policy != nil {
		k.finishStatus(p, obj, status, result, pause)
	}
}

// delete tears a unit down, unless it is only passing through deletion or was asked to leave its objects.
func (k *kind[T]) delete(p *pass, obj T, status *statusWriter[T]) {
	if !slices.Contains(obj.GetFinalizers(), k.finalizer) {
		p.settle(outcome{verdict: unchanged}, true)
		return
	}
	p.board.mu.Lock()
	orphaning := p.node.orphaning
	p.board.mu.Unlock()
	result := outcome{verdict: ready}
	if suspended := k.common(obj).suspended && p.id.IsUnit(); k.teardown != nil && (suspended || !p.willReturn()) {
		p.work()
		if !suspended && !orphaning {
			result = guard(p, func() outcome { return k.teardown(p, obj) })
		}
		if result.verdict == failed && p.namespaceIsGoing() {
			// The account or the room for hooks has gone first, and waiting would only wedge the namespace.
			p.notice("gave up cleaning up, since the namespace is being deleted: " + result.message)
			result = outcome{verdict: ready}
		}
		if result.verdict == ready && p.id.IsUnit() {
			result = outcomeOf(p.erase())
		}
	}
	if result.verdict == ready {
		result = outcomeOf(k.setFinalizer(p, obj, false))
	}
	if result.verdict != ready {
		k.conclude(p, obj, status, result)
	}
}

func outcomeOf(err error) outcome {
	if err != nil {
		return fail(meta.ReconciliationFailedReason, err)
	}
	return outcome{verdict: ready}
}

// bury is the pass of an object that no longer exists.
func (k *kind[T]) bury(p *pass) {
	p.forget()
	p.publish(func(state *published) { *state = published{settled: p.epoch, rendered: p.epoch} })
	p.board.mu.Lock()
	p.node.orphaning = false
	p.board.mu.Unlock()
	p.metrics.forget(p.id)
	if p.gone = true; k.policy == nil {
		return
	}
	if p.willReturn() {
		// Should its parent drop it before it is back, its record goes too.
		p.subscribe(follows, p.id)
		p.gone = false
		return
	}
	if _, recorded := p.records.Header(p.id); recorded && p.erase() != nil {
		p.gone, p.next = false, time.Minute
	}
	p.policing.Lock()
	defer p.policing.Unlock()
	if _, back := k.cache.Get(p.id); !back {
		p.cluster.DropPolicy(p.id)
	}
}

func (p *pass) forget() {
	if kept := p.node.memory.kept; kept != nil {
		kept.release()
	}
	p.node.memory = memory{}
	p.shelf.remove(p.id)
}

// erase removes what Holdfast keeps about a unit, and leaves its objects.
func (p *pass) erase() error {
	return errors.Join(p.dropHelmCharts(object.ID{}), p.cluster.Forget(p.ctx, p.id), p.journals.Delete(p.ctx, p.id))
}

// willReturn reports whether a live unit still declares this one, directly or
// through others that are on their way back. A root that declares itself counts.
func (p *pass) willReturn() bool {
	for id, seen := p.id, (object.Set{}); !seen[id]; {
		seen[id] = true
		owner, _, owned := p.records.Owner(id)
		if !owned {
			return false
		}
		obj, _, suspended, exists := p.kinds[owner.GroupKind()].peek(owner)
		if exists && (suspended || obj.GetDeletionTimestamp() == nil) {
			return !suspended
		}
		id = owner
	}
	return true
}

func (p *pass) namespaceIsGoing() bool {
	namespace, err := p.api.Get(p.ctx, object.NewID(object.Namespace, "", p.id.Namespace), "")
	return err == nil && (namespace == nil || namespace.GetDeletionTimestamp() != nil)
}
