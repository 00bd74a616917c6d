package client

import (
	"context"
	"fmt"
	"time"

	"holdfast/internal/object"
	"holdfast/internal/permit"
)

// Rollback asks for a unit to go back to a revision, or to the last healthy one if to is "". [Client.Sync] waits for it.
func (c *Client) Rollback(ctx context.Context, target, to, reason string) (object.ID, error) {
	w, scope, err := c.look(ctx, target)
	if err != nil {
		return object.ID{}, err
	}
	unit := scope.Target
	if !unit.IsUnit() {
		return unit, fmt.Errorf("%s is no unit; name a Kustomization or a HelmRelease", unit)
	}
	if w.objects[unit].resting(unit) {
		return unit, fmt.Errorf("%s is paused or suspended; run holdfast resume first", unit)
	}
	if _, err := c.reconciler(ctx); err != nil {
		return unit, err
	}
	_, err = c.patch(ctx, unit, annotations(map[string]string{
		permit.RollbackAt: time.Now().Format(time.RFC3339Nano), permit.RollbackTo: to, permit.RollbackBy: c.whoAmI(ctx), permit.RollbackReason: reason,
	}))
	return unit, err
}
