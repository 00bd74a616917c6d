package controller

import (
	"fmt"
	"strings"
	"time"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/record"
	"holdfast/internal/source"
)

// awaitPermit holds a new revision for approval or for its sync window. Identity is of all that it is made of.
func (p *pass) awaitPermit(unit unitObject, identity, what string) (outcome, bool) {
	refusal, err := permit.Decide(unit.GetAnnotations(), object.Token(identity), what, time.Now())
	if err != nil {
		return stall(invalidSpecReason, err), true
	}
	result := hold(refusal.Reason, refusal.Message)
	if !refusal.Until.IsZero() {
		result.after = max(time.Until(refusal.Until), time.Millisecond)
	}
	return result, refusal.Reason != ""
}

// rollback returns the rollback that stands, or nil. Identity is of what Git
// asks for now, and pick finds the revision that a new request means.
func (p *pass) rollback(unit unitObject, identity string, pick func(wish string) (record.Rollback, error)) (*record.Rollback, error) {
	header, _ := p.records.Header(p.id)
	annotations, known := unit.GetAnnotations(), header.Rollback
	switch request := annotations[permit.RollbackAt]; {
	case request == "" && known == nil:
		return nil, nil
	case request == "":
		return nil, p.noteRollback(nil, known.Rejected != "", "the rollback was lifted")
	case known == nil || known.Request != request:
		asked, err := pick(annotations[permit.RollbackTo])
		if err != nil {
			// The request is spent, so that it cannot strike later, when such a revision has come to exist.
			return nil, p.noteRollback(&record.Rollback{Request: request}, true, journal.CannotRollBack+err.Error())
		}
		asked.Request, asked.Rejected = request, identity
		return &asked, p.noteRollback(&asked, true, "rolling back to "+asked.Name()+credit(annotations))
	case known.Rejected == "":
		return nil, nil
	case known.Rejected != identity:
		return nil, p.noteRollback(&record.Rollback{Request: request}, true, "the rollback has ended, since the inputs changed")
	}
	return known, nil
}

func (p *pass) noteRollback(rollback *record.Rollback, isNews bool, message string) error {
	p.records.EditHeader(p.id, func(header *record.Header) { header.Rollback = rollback })
	if isNews {
		p.tell(journal.RolledBackReason, journal.Entry{Kind: journal.Rollback, Message: message})
	}
	return p.records.Save(p.ctx, p.id)
}

func credit(annotations map[string]string) (text string) {
	if by := annotations[permit.RollbackBy]; by != "" {
		text = " for " + by
	}
	if reason := annotations[permit.RollbackReason]; reason != "" {
		text += fmt.Sprintf(" (%q)", reason)
	}
	return text
}

// describeRollback says what stands, and how to make it permanent. Newest is the revision that Git is at.
func describeRollback(unit unitObject, rollback record.Rollback, newest string) string {
	text := "rolled back to " + rollback.Name() + credit(unit.GetAnnotations()) + ", until the inputs change or holdfast resume"
	if from, to := rollback.Commit, newest; strings.Contains(from, "sha1:") && strings.Contains(to, "sha1:") && source.Hash(from) != source.Hash(to) {
		text += fmt.Sprintf("; to make it permanent: git revert --no-edit %.12s..%.12s", source.Hash(from), source.Hash(to))
	}
	return text
}
