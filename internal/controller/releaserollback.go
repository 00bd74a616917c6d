package controller

import (
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/journal"
	"holdfast/internal/permit"
	"holdfast/internal/record"
	"holdfast/internal/release"
)

// readRollback tells the state machine of a rollback that a person has asked for.
func (g *releasing) readRollback(got release.Observed) (err error) {
	if got.Record == nil {
		return nil
	}
	inputs := got.Record.Wanted
	if header, _ := g.records.Header(g.id); g.inputs != nil {
		inputs = g.inputs.Inputs
	} else if header.Rollback != nil && header.Rollback.Request == g.r.Annotations[permit.RollbackAt] {
		// Without inputs, nothing says that they have changed.
		g.follow(header.Rollback)
		return nil
	}
	// The same content under another version is the same input.
	inputs.ChartVersion = ""
	rollback, err := g.rollback(g.r, identityOf(inputs), func(wish string) (record.Rollback, error) {
		target, err := got.History.Earlier(wish)
		return record.Rollback{Version: target.Version, Commit: target.Commit}, err
	})
	g.follow(rollback)
	return err
}

func (g *releasing) follow(rollback *record.Rollback) {
	if rollback != nil && rollback.Rejected == "" {
		rollback = nil
	}
	g.job.Want.Rollback = rollback
}

// noteMade notes that the rollback has been carried out, well or badly.
func (g *releasing) noteMade(asked record.Rollback, version int) {
	asked.Made = version
	g.records.EditHeader(g.id, func(header *record.Header) { header.Rollback = &asked })
	g.editRelease(func(known *record.Release) { known.Failure = nil })
}

// showRolledBack is the outcome while such a rollback stands.
func (g *releasing) showRolledBack(got release.Observed) (outcome, bool) {
	if latest, _ := got.History.Latest(); !latest.Deployed() {
		return fail(helmv2.RollbackFailedReason, fmt.Errorf("%s; holdfast resume lifts the rollback", conditionOf(g.r, helmv2.RemediatedCondition).Message)), true
	}
	if g.inputs == nil {
		result := succeed(meta.SucceededReason, "%s", describeRollback(g.r, *g.job.Want.Rollback, ""))
		showIf(g.r, journal.OutdatedCondition, journal.RolledBackReason, result.message)
		return result, true
	}
	return outcome{}, false
}
