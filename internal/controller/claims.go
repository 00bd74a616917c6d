package controller

import (
	"fmt"
	"slices"
	"time"

	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/plan"
)

// claims is what a unit publishes about the objects that it is going to have,
// so that an object which moves between units is handed over and not deleted.
type claims struct {
	// epoch is that of the inputs that all this is about, and identity is of their content.
	epoch    int
	identity string
	// changedAt is when that content was first seen, and arrivedAt when the commit that brought it was.
	changedAt, arrivedAt time.Time
	// known is set once wants and drops are.
	known        bool
	wants, drops object.Set
}

// expect publishes that the unit has read its inputs. If they are new, nobody knows yet what it will declare.
func (p *pass) expect(identity string) {
	p.publish(func(state *published) {
		if state.claims.identity != identity {
			state.claims = claims{identity: identity, changedAt: time.Now(), arrivedAt: p.board.arrival(p.id)}
		}
		state.claims.epoch = p.epoch
	})
}

// declare publishes what the unit is about to write and to drop.
func (p *pass) declare(work plan.Plan) {
	wants, drops := object.Set{}, object.Set{}
	for _, manifest := range slices.Concat(work.Apply...) {
		wants[manifest.ID()] = true
	}
	for _, conflict := range work.Conflicts {
		wants[conflict.ID()] = true
	}
	for _, id := range work.Prune {
		drops[id] = true
	}
	p.publish(func(state *published) {
		state.claims.known, state.claims.wants, state.claims.drops = true, wants, drops
	})
}

// neighbours looks at the other units that the same repositories feed. It
// returns the one that has yet to say what it declares, if any, or else one
// that cannot, and that has changed since the given time.
func (p *pass) neighbours(since time.Time) (awaited, doubt string) {
	b := p.board
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.origins(order.Check(b, p.id).Sources...)
	sources := slices.Clone(own)
	for id, n := range b.nodes {
		if !id.IsUnit() && n.line != "" && slices.ContainsFunc(own, func(other object.ID) bool { return b.nodes[other] != nil && b.nodes[other].line == n.line }) {
			sources = append(sources, id)
		}
	}
	if why := p.awaitAgreement(sources); why != "" {
		return why, ""
	}
	// A unit that was being deleted before a restart has not read its inputs, so anyone may be its heir.
	blind := p.node.Inputs == nil
	var open []object.ID
	for id, n := range b.nodes {
		if id.IsUnit() && id != p.id && p.sites.of(id) == p.site && b.mayDeclareMore(n, since) && !b.leaving(id) && (blind || b.related(id, own)) && order.Path(b, id, p.id) == nil {
			open = append(open, id)
		}
	}
	slices.SortFunc(open, object.ID.Compare)
	for _, id := range open {
		b.subscribe(p, id, follows)
		if n := b.nodes[id]; !n.isSettled() || n.claims.epoch != n.epoch {
			return fmt.Sprintf("waiting for %s to say what it declares", p.nameOf(id)), ""
		} else if doubt == "" {
			doubt = fmt.Sprintf("%s has changed too and is broken or paused, so it may have taken them over", p.nameOf(id))
		}
	}
	return "", doubt
}

func (b *board) mayDeclareMore(n *node, since time.Time) bool {
	switch {
	case n.verdict == absent && n.isSettled():
		return false
	case n.claims.epoch != n.epoch:
		return true
	case n.claims.changedAt.Before(since):
		return false
	}
	for id := range n.Pending {
		// What it has yet to write can make or change another unit.
		if n.claims.wants[id] && !n.Suspended && (id.IsUnit() || b.isInput(id)) {
			return true
		}
	}
	return !n.claims.known
}

func (b *board) isInput(id object.ID) bool {
	for _, how := range b.subscribers[id] {
		if how&reads != 0 {
			return true
		}
	}
	return false
}

// leaving reports whether a unit is being deleted, or is about to be. The caller holds the lock.
func (b *board) leaving(unit object.ID) bool {
	if n := b.nodes[unit]; n != nil && n.deleting || b.records.Leaving(unit) {
		return true
	}
	owner, _, _ := b.records.Owner(unit)
	return b.nodes[owner] != nil && b.nodes[owner].claims.drops[unit]
}

// related reports whether one commit can change both a unit and what the sources feed. A new unit may be.
func (b *board) related(unit object.ID, sources []object.ID) bool {
	if b.nodes[unit].Inputs == nil {
		return true
	}
	return slices.ContainsFunc(b.origins(order.Check(b, unit).Sources...), func(theirs object.ID) bool {
		return slices.ContainsFunc(sources, func(ours object.ID) bool {
			x, y := b.nodes[ours], b.nodes[theirs]
			return ours == theirs || x != nil && y != nil && x.Repository != "" && x.Repository == y.Repository
		})
	})
}

// unwanted returns those of the objects that no other unit is about to write, and follows the units that are.
func (p *pass) unwanted(ids []object.ID) []object.ID {
	b := p.board
	b.mu.Lock()
	defer b.mu.Unlock()
	ids = slices.Clone(ids)
	for unit, n := range b.nodes {
		if unit == p.id || len(n.claims.wants) == 0 || n.deleting || p.sites.of(unit) != p.site {
			continue
		}
		before := len(ids)
		if ids = slices.DeleteFunc(ids, func(id object.ID) bool { return n.claims.wants[id] }); len(ids) < before {
			b.subscribe(p, unit, follows)
		}
	}
	return ids
}

// contest looks at the rivals for the objects of a plan. Where one has rendered
// a revision without the object it lets go at once, and freed is set. Yielding
// is set if one may be about to.
func (p *pass) contest(conflicts []plan.Item) (freed, yielding bool) {
	for _, conflict := range conflicts {
		rival, id := *conflict.Rival, conflict.ID()
		p.subscribe(follows, id, rival)
		p.board.mu.Lock()
		n := p.board.nodes[rival]
		drops := n != nil && n.claims.drops[id]
		yielding = yielding || n != nil && (p.board.leaving(rival) || !n.isSettled() && (n.claims.epoch != n.epoch || !n.claims.known))
		if n != nil && !drops && !n.rivals[p.id] {
			n.rivals[p.id] = true
			p.board.schedule(rival)
		}
		p.board.mu.Unlock()
		if drops {
			p.cluster.Drop(rival, []object.ID{id})
			freed = true
		}
	}
	return freed, yielding
}

// rivalClaim is another unit's wish for an object that this one has.
type rivalClaim struct{ object, unit object.ID }

// rivalClaims lists them, and follows the units that have any.
func (p *pass) rivalClaims() (all []rivalClaim) {
	b := p.board
	b.mu.Lock()
	defer b.mu.Unlock()
	for rival := range p.node.rivals {
		before := len(all)
		if n := b.nodes[rival]; n != nil {
			for id := range n.claims.wants {
				if owner, _, _ := p.records.Owner(id); owner == p.id && p.sites.of(rival) == p.site {
					all = append(all, rivalClaim{id, rival})
				}
			}
		}
		if len(all) > before {
			b.subscribe(p, rival, follows)
		} else {
			delete(p.node.rivals, rival)
		}
	}
	return all
}
