package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/notify"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/refusal"
)

// run is the loop that all kinds share: deletion, suspension, requests, conditions and retries.
func (k *kind[T]) run(p *pass) {
	defer func() { p.stepAside() }()
	if p.unhurried() {
		p.pace.giveWay(p.woken)
	}
	p.node.memory.forecast = forecast{}
	cached, exists := k.cache.Get(p.id)
	if !exists {
		k.bury(p)
		return
	}
	if p.shadow = !p.serves(cached); p.shadow && p.id.IsUnit() {
		k.mirror(p, cached)
		return
	} else if p.shadow && p.hibernate() {
		return
	}
	_, p.about, _, _ = k.peek(p.id)
	if p.id.IsUnit() && k.enter(p, cached) != nil {
		p.soon(time.Second)
		return
	}
	obj := cached.DeepCopyObject().(T)
	p.subject = obj
	fields, m := k.common(obj), &p.node.memory
	if m.uid != obj.GetUID() {
		p.forget()
		m.uid, m.handled = obj.GetUID(), *fields.handledRequest
	}
	if request := obj.GetAnnotations()[meta.ReconcileRequestAnnotation]; request != m.handled {
		p.request = request
	}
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
		p.metrics.passed(p.id, time.Since(started), result.verdict)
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
	var err error
	if p.needs, err = dependenciesOf(p.id, obj.GetAnnotations(), k.dependsOn(obj)); err != nil {
		return stall(invalidSpecReason, err)
	}
	p.publish(func(state *published) { state.dependsOn = idsOf(p.needs) })
	if result, refused := refuse(refusal.KubeConfig(k.kubeConfig(obj))); refused {
		return result
	}
	if err := p.connect(k.kubeConfig(obj)); err != nil {
		return fail(meta.ReconciliationFailedReason, err)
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
		p.cluster.CaughtUp(p.id)
	} else if m.waitingSince.IsZero() {
		m.waitingSince = time.Now()
	}
	p.soon(result.after)
	if result.verdict == failed && result.after == 0 {
		p.soon(min(time.Second<<min(m.failures, 12), cmp.Or(k.common(obj).longestRetry, longestRetry), longestRetry))
		m.failures++
	} else if result.verdict == ready {
		m.failures = 0
	}
	if state, _ := p.look(p.id, 0); p.id.IsUnit() && result.verdict != waiting && state.claims.epoch != p.epoch {
		// It did not get as far as its inputs.
		p.expect(fmt.Sprint(obj.GetGeneration()))
	}
	p.settle(result, false)
	if result.verdict == waiting && len(obj.GetConditions()) == 0 && p.pace.backlog() {
		// A new object that has no status misleads nobody.
		p.soon(visibleAfter)
		return
	}
	// Most waits are over in a moment, and are not worth a write.
	if left := visibleAfter - time.Since(m.waitingSince); result.verdict == waiting && left > 0 && !status.progressed() {
		p.soon(left)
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
	before, wasPruning := readyOf(obj), conditionOf(status.current(), journal.PruningCondition).Status != ""
	if !result.silent {
		applyOutcome(obj, k.common(obj), result)
	}
	if fails := result.verdict == failed || result.verdict == stalled; fails && before.Message != readyOf(obj).Message {
		p.tell(result.reason, journal.Entry{Kind: journal.Failure, Message: result.message})
	} else if fails && !p.shadow {
		// Alerts are reminded, as in Flux, and fold the repeats.
		p.alerting.offer(notify.Event{About: p.about, Reason: result.reason, Message: p.mask(result.message), Warning: true}, p.metadata(obj))
	}
	if result.verdict == held && result.reason != permit.DeletionHeld && before.Message != result.message {
		p.tell(result.reason, journal.Entry{Kind: journal.Hold, Message: result.message})
	}
	if p.id.IsUnit() {
		p.showAiling(obj)
		p.showShared(obj)
		p.showFindings(obj, pause)
	}
	p.tellOutcome(status.current(), obj)
	if handled := k.common(obj).handledRequest; *handled != p.node.memory.handled && !result.silent {
		// Whoever asked reads the journal as soon as the answer is there.
		p.journals.Flush(p.ctx, p.id)
		*handled = p.node.memory.handled
	}
	if wasPruning {
		// Likewise whoever has waited for that.
		p.journals.Flush(p.ctx, p.id)
	}
	if routine := !p.told.Load() && p.request == "" && before.Status == metav1.ConditionTrue && result.verdict == ready; routine && status.differs(obj) {
		status.stop()
		p.forgetWakes()
		defer p.pace.yield(p.woken)()
	}
	if err := status.finish(obj); err != nil && p.ctx.Err() == nil {
		slog.Warn("cannot write the status", "object", p.id.String(), "error", err)
		p.soon(time.Second)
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
		p.fallBehind()
		if end, ends := pause.End(); ends {
			p.next = max(time.Until(end), time.Millisecond)
		}
	}
	if k.policy != nil {
		k.finishStatus(p, obj, status, result, pause)
	}
}
