package controller

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/order"
)

// lastRites is how long a teardown may wait before it gives way to the deletion of its namespace.
const lastRites = 30 * time.Second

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
		p.expect("teardown")
		if !suspended && !orphaning {
			result = guard(p, func() outcome { return k.teardown(p, obj) })
		}
		if why := p.whyGiveUp(result, obj.GetDeletionTimestamp().Time); why != "" {
			p.notice(fmt.Sprintf("gave up cleaning up, since %s: %s", why, result.message))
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
		p.publish(func(state *published) { state.farewell = p.mask(result.message) })
		k.conclude(p, obj, status, result)
	}
}

func outcomeOf(err error) outcome {
	if err != nil {
		return fail(meta.ReconciliationFailedReason, err)
	}
	return outcome{verdict: ready}
}

// whyGiveUp says why an unfinished teardown never will finish, or returns "".
func (p *pass) whyGiveUp(result outcome, deletedAt time.Time) string {
	if result.verdict == ready {
		return ""
	}
	if policy, _ := p.cluster.Policy(p.id); result.verdict == failed && policy.Account != "" {
		if _, err := p.target.Core.ServiceAccounts(p.id.Namespace).Get(p.ctx, policy.Account, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return "its service account is gone"
		}
	}
	if left := lastRites - time.Since(deletedAt); result.verdict == waiting && left > 0 {
		p.soon(left)
		return ""
	}
	id := object.NewID(object.Namespace, "", p.id.Namespace)
	p.followNamespaces.Do(func() { p.followInputs(p.ctx, object.Namespace) })
	p.subscribe(reads, id)
	if namespace, err := p.api.Get(p.ctx, id, ""); err == nil && (namespace == nil || namespace.GetDeletionTimestamp() != nil) {
		return "the namespace is being deleted"
	}
	return ""
}

// awaitDependents waits while a unit that depends on this one is on its way out too.
func (p *pass) awaitDependents() (outcome, bool) {
	edges := map[object.ID][]object.ID{}
	for _, kind := range p.kinds {
		kind.dependencies(edges)
	}
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	dependents := object.Set{}
	for id, needs := range edges {
		inCircle := func() bool { return order.Search(p.id, id, func(id object.ID) []object.ID { return edges[id] }) != nil }
		// A unit above this one waits for it instead, and one below is for it to delete.
		nested := func() bool {
			return slices.Contains(p.board.records.Above(p.id), id) || slices.Contains(p.board.records.Above(id), p.id)
		}
		if slices.Contains(needs, p.id) && !p.stranger(id) && p.board.leaving(id) && !nested() && !inCircle() {
			dependents[id] = true
			p.board.subscribe(p, id, follows)
		}
	}
	return wait(meta.ProgressingReason, "waiting for the deletion of "+object.Join(dependents.Sorted(), ", ", 3)+", which depends on it"), len(dependents) > 0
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
		if p.gone {
			p.sites.leave(p.id)
		}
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
		owner, _, owned := p.board.records.Owner(id)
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
