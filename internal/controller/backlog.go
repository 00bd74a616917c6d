package controller

import (
	"time"

	"holdfast/internal/object"
	"holdfast/internal/order"
)

// An object that a unit drops may have moved to another unit in any commit since the last that it carried out, and not only
// in the newest. So each unit knows how far back its work goes, and passes that on with what it writes.

// backlogSince returns when the oldest change arrived that the unit is carrying out.
func (p *pass) backlogSince() time.Time {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	if arrived := p.node.claims.arrivedAt; !arrived.IsZero() {
		return earliest(arrived, p.node.behindSince)
	}
	// It has no source that could tell, so any change counts.
	return time.Time{}
}

// fallBehind starts a backlog for a unit that is paused, and so hears of no change.
func (p *pass) fallBehind() {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	p.node.behindSince = earliest(p.node.behindSince, p.began)
}

// caughtUp ends the backlog, if the unit has declared what its present inputs give.
func (p *pass) caughtUp() {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	if n := p.node; n.claims.known && n.claims.epoch == n.epoch {
		n.behindSince = time.Time{}
	}
}

// causeOf returns how far back a change of a topic goes: as far as the backlog of the source that it is, or of
// the unit that writes it. The caller holds the lock.
func (b *board) causeOf(topic object.ID) time.Time {
	since := time.Now()
	for _, id := range append(b.records.Holders(topic), topic) {
		if n := b.nodes[id]; n != nil {
			since = earliest(since, n.behindSince)
		}
	}
	return since
}

// arrival returns when the newest revision that bears on a unit was first fetched by anyone. The caller holds the lock.
func (b *board) arrival(unit object.ID) time.Time {
	var newest *node
	for _, id := range b.origins(order.Check(b, unit).Sources...) {
		if n := b.nodes[id]; n != nil && (newest == nil || n.movedAt.After(newest.movedAt)) {
			newest = n
		}
	}
	if newest == nil || newest.snapshot == nil {
		return time.Time{}
	}
	return newest.movedAt
}

// earliest passes over a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
