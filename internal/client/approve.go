package client

import (
	"context"
	"regexp"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
)

// Approval is something that one unit holds back for a person.
type Approval struct {
	Unit object.ID `json:"unit"`
	// What is the reconciler's own account of it.
	What string `json:"what"`
	// Annotation, set to Token, allows exactly that.
	Annotation string `json:"annotation"`
	Token      string `json:"token"`
}

var approvalToken = regexp.MustCompile(`^[^\n]*holdfast approve \((holdfast\.dev/approved-\w+)=([0-9a-f]+)\)`)

// Approvals lists what a target and the units below it are holding.
func (c *Client) Approvals(ctx context.Context, target string) ([]Approval, error) {
	w, scope, err := c.look(ctx, target)
	if err != nil {
		return nil, err
	}
	approvals := []Approval{}
	for _, unit := range scope.units(w) {
		approvals = append(approvals, w.objects[unit].approvals(unit)...)
	}
	return approvals, nil
}

func (r *resource) approvals(unit object.ID) (found []Approval) {
	ready := r.condition(meta.ReadyCondition)
	messages := []string{r.condition(journal.HeldCondition).Message}
	// A unit that waits for a held one quotes it.
	if ready.Reason == permit.ApprovalRequired || ready.Reason == permit.OutsideWindow {
		messages = append(messages, ready.Message)
	}
	for _, message := range messages {
		if match := approvalToken.FindStringSubmatch(message); match != nil {
			found = append(found, Approval{Unit: unit, What: message, Annotation: match[1], Token: match[2]})
		}
	}
	return found
}

// Approve allows what was shown. If the unit has moved on since, it allows nothing.
func (c *Client) Approve(ctx context.Context, approvals ...Approval) error {
	for _, approval := range approvals {
		if _, err := c.patch(ctx, approval.Unit, annotations(map[string]string{approval.Annotation: approval.Token})); err != nil {
			return err
		}
	}
	return nil
}
