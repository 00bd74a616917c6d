package controller

import (
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/permit"
)

// barrier says whether the unit has to wait before it acts on the inputs that
// this pass has read. If changeSeen is set, every source that bears on those
// inputs must also have been checked by a request that started after it.
func (p *pass) barrier(changeSeen time.Time) (result outcome, closed, stuck bool) {
	b := p.board
	b.mu.Lock()
	defer b.mu.Unlock()
	barrier := p.barrierOf(p.id)
	if barrier.Cycle != nil {
		p.provisional = true
		for _, member := range barrier.Cycle {
			if member != p.id {
				b.subscribe(p, member, follows)
			}
		}
		defer p.notice("not waiting, since these wait for each other: " + order.Describe(barrier.Cycle))
	}
	// The checks are asked for first, so that they run while the parent works.
	why := p.awaitChecks(barrier.Sources, changeSeen)
	if why == "" {
		why = p.awaitAgreement(barrier.Sources)
	}
	switch {
	case why != "":
		return wait(meta.ProgressingReason, why), true, false
	case barrier.Closed():
		b.subscribe(p, barrier.Parent, follows)
		if parent := b.nodes[barrier.Parent]; parent.verdict == held && parent.isSettled() {
			return hold(permit.DependencyHeld, barrier.Why+", and that is held"), true, true
		}
		if barrier.Held {
			return wait(meta.DependencyNotReadyReason, barrier.Why), true, true
		}
		return wait(meta.ProgressingReason, barrier.Why, barrier.Parent), true, false
	case p.node.epoch != p.epoch:
		return wait(meta.ProgressingReason, "an input has just changed"), true, false
	case changeSeen.IsZero():
		return outcome{}, false, false
	}
	bearsOn := func(n *node) bool {
		return slices.ContainsFunc(b.origins(p.node.Source), func(id object.ID) bool {
			own := b.nodes[id]
			return own != nil && (n == own || n.Repository == own.Repository)
		})
	}
	for _, id := range b.origins(barrier.Sources...) {
		// What cannot be fetched may hold the other half of the change.
		if n := b.nodes[id]; n != nil && (n.verdict == failed || n.verdict == stalled) && bearsOn(n) {
			b.subscribe(p, id, follows)
			return wait(sourceNotReadyReason, fmt.Sprintf("held until %s can be fetched again: %s", id, p.quote(id, n.message))), true, true
		}
	}
	return outcome{}, false, false
}

// barrierOf is [order.Check] in words that this unit's readers may see. The caller holds the board's lock.
func (p *pass) barrierOf(id object.ID) order.Barrier {
	barrier := order.Check(p.board, id)
	if barrier.Closed() && barrier.Held && p.stranger(barrier.Parent) {
		barrier.Why = fmt.Sprintf("held until %s works again", barrier.Parent)
	}
	return barrier
}

const sourceNotReadyReason = "SourceNotReady"

// awaitChecks says which source has yet to be checked after the given time. The caller holds the board's lock.
func (p *pass) awaitChecks(sources []object.ID, after time.Time) (why string) {
	for _, id := range p.board.origins(sources...) {
		if !after.IsZero() && p.board.askForCheck(id, after) {
			p.board.subscribe(p, id, follows)
			why = fmt.Sprintf("waiting for a fresh look at %s", id)
		}
	}
	return why
}

// awaitAgreement says which source trails another of the same repository and ref. The caller holds the board's lock.
func (p *pass) awaitAgreement(sources []object.ID) (why string) {
	sources = p.board.origins(sources...)
	fetched := func(n *node) bool {
		return n != nil && n.line != "" && n.snapshot != nil && !n.Suspended && n.verdict != failed && n.verdict != stalled
	}
	for _, id := range sources {
		for _, otherID := range sources {
			n, other := p.board.nodes[id], p.board.nodes[otherID]
			if fetched(n) && fetched(other) && n.line == other.line && !sameCommit(n, other) && p.board.askForCheck(id, other.checkedAt) {
				p.board.subscribe(p, id, follows)
				why = fmt.Sprintf("waiting for %s to reach the commit of %s", id, otherID)
			}
		}
	}
	return why
}
