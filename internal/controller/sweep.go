package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/release"
)

// unitObject is a Kustomization or a HelmRelease.
type unitObject interface {
	conditioned
	GetAnnotations() map[string]string
}

// swept is how far the deletion of a unit's dropped objects has got.
type swept struct {
	changes []cluster.Change
	// waiting says what will let it go on by itself, and held what needs a person.
	waiting, held string
	// next are the objects that are still to be deleted after that wait.
	next []object.ID
}

// sweeping is what a unit remembers while it has dropped objects.
type sweeping struct {
	// since is when the change arrived that dropped the first of them.
	since time.Time
	// assessed are the objects that were dropped at assessedAt.
	assessed   object.Set
	assessedAt time.Time
}

// reassessAfter is how long the watch alone is trusted to report the end of a blocker.
const reassessAfter = time.Minute

// sweep deletes what a unit has dropped, as far as that is safe now, and shows the rest in its conditions.
// Nothing waits for a sweep, so a sweep may wait for anything.
func (p *pass) sweep(unit unitObject, how release.Removal) (swept, error) {
	result, err := p.sweepUnsaved(unit, how)
	return result, errors.Join(err, p.records.Save(p.ctx, p.id))
}

func (p *pass) sweepUnsaved(unit unitObject, how release.Removal) (swept, error) {
	result, err := p.sweepOnce(unit, how)
	if p.records.IDs(p.id, record.Dropped) == nil {
		p.caughtUp()
	}
	if result.held != "" && conditionOf(unit, journal.HeldCondition).Message != result.held {
		p.tell(permit.DeletionHeld, journal.Entry{Kind: journal.Hold, Message: result.held})
	}
	showIf(unit, journal.HeldCondition, permit.DeletionHeld, result.held)
	showIf(unit, journal.PruningCondition, meta.ProgressingReason, result.waiting)
	return result, err
}

func (p *pass) sweepOnce(unit unitObject, how release.Removal) (result swept, err error) {
	m, dropped := &p.node.memory.sweeping, p.records.IDs(p.id, record.Dropped)
	if dropped == nil {
		*m = sweeping{}
		return result, nil
	}
	if m.since.IsZero() {
		m.since = p.backlogSince()
	}
	p.subscribe(follows, dropped...)
	grown := slices.ContainsFunc(dropped, func(id object.ID) bool { return !m.assessed[id] })
	if !grown && time.Since(m.assessedAt) < reassessAfter && p.request == "" && !how.Hasty && p.blocked() != "" {
		return swept{waiting: p.blocked(), held: conditionOf(unit, journal.HeldCondition).Message, next: dropped}, nil
	}
	header, _ := p.records.Header(p.id)
	census := plan.Census{Before: header.Before, Declared: len(p.records.IDs(p.id, record.Declared)), Mass: p.options.MassDeletion, Whole: how.Whole}
	if !how.Alone {
		if result.waiting, census.Doubt = p.neighbours(m.since); result.waiting != "" {
			return swept{waiting: "will prune " + object.Join(dropped, ", ", 3) + "; " + result.waiting, next: dropped}, nil
		}
	}
	doomed, unassessed := p.cluster.Assess(p.ctx, p.id, p.unwanted(dropped))
	m.assessed, m.assessedAt = object.Set{}, time.Now()
	for _, id := range dropped {
		m.assessed[id] = true
	}
	free, held := plan.Holds(doomed, census)
	if held != nil && unit.GetAnnotations()[permit.ApprovedDeletions] == plan.Token(held) {
		p.approve(held)
		for _, hold := range held {
			hold.Allowed = true
			free = append(free, hold.Doomed)
		}
		held = nil
	}
	if held != nil {
		result.held = p.mask(fmt.Sprintf("these deletions wait for holdfast approve (%s=%s):\n%s", permit.ApprovedDeletions, plan.Token(held), plan.Describe(held)))
	}
	news := p.cluster.Hold(p.id, held)
	free, later, awaited := plan.Due(free)
	p.subscribe(follows, awaited...)
	result.changes, err = p.cluster.Prune(p.ctx, p.id, free, cmp.Or(how.Propagation, metav1.DeletePropagationBackground), how.Hasty)
	for _, item := range free {
		if _, left := p.records.Entry(p.id, item.ID); left && err == nil && len(p.records.Declarers(item.ID)) == 0 {
			result.next = append(result.next, item.ID)
		}
	}
	moved := result.next != nil || later != nil && err == nil && (news || len(result.changes) > 0)
	if result.waiting = p.blocked(); result.waiting == "" && moved {
		// What blocked the next stage has gone already, or is held.
		more, moreErr := p.sweepOnce(unit, how)
		more.changes = append(result.changes, more.changes...)
		return more, moreErr
	}
	if result.next = append(result.next, later...); later != nil && result.waiting == "" {
		result.waiting = fmt.Sprintf("will prune %s after %s", object.Join(later, ", ", 3), object.Join(awaited, ", ", 3))
		// No event tells of a hold further up.
		p.soon(5 * time.Second)
	}
	return result, errors.Join(unassessed, err)
}

func (p *pass) approve(held []plan.Hold) {
	for _, hold := range held {
		p.cluster.Approve(p.id, hold.ID)
	}
	p.tell("DeletionApproved", journal.Entry{Kind: journal.Approval, Message: "approved the deletion of " + plan.Describe(held)})
}

// blocked names the deleted objects that the rest waits for, or returns "".
func (p *pass) blocked() string {
	var blockers []string
	for _, blocker := range p.cluster.Blockers(p.id) {
		why := fmt.Sprintf("it has the finalizers %v", blocker.Finalizers)
		if blocker.ID.IsUnit() && p.remote == nil {
			state, _ := p.look(blocker.ID, follows)
			why = cmp.Or(p.quote(blocker.ID, state.farewell), "it is being torn down")
		}
		blockers = append(blockers, fmt.Sprintf("%s (%s)", blocker.ID, why))
	}
	if blockers == nil {
		return ""
	}
	p.soon(reassessAfter)
	return "waiting for the deletion of " + object.Join(blockers, ", ", 3)
}

// finishTeardown sweeps for a unit that is being deleted, which ends only when its record is empty.
func (p *pass) finishTeardown(unit unitObject, how release.Removal) (outcome, []cluster.Change) {
	result, err := p.sweep(unit, how)
	if len(result.changes) > 0 {
		p.tell(meta.ProgressingReason, journal.Entry{Kind: journal.Delete, Message: object.Join(result.changes, ", ", 10)})
	}
	switch left := p.records.IDs(p.id, record.All); {
	case err != nil:
		return fail(meta.PruneFailedReason, err), result.changes
	case result.waiting != "":
		return wait(meta.ProgressingReason, result.waiting), result.changes
	case result.held != "":
		return hold(permit.DeletionHeld, result.held), result.changes
	case left != nil:
		return wait(meta.ProgressingReason, "waiting for another unit to take over "+object.Join(left, ", ", 3)), result.changes
	}
	return outcome{verdict: ready}, result.changes
}
