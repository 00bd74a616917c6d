package client

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
)

// pausable resolves a target that has to be a unit or a managed object.
func (c *Client) pausable(ctx context.Context, target string) (world, Scope, error) {
	w, scope, err := c.look(ctx, target)
	if err == nil && !scope.Target.IsUnit() && scope.Owner == (object.ID{}) {
		err = fmt.Errorf("%s is a source; name a unit or one of its objects", scope.Target)
	}
	return w, scope, err
}

// Pause has a unit or one object left alone until the given time, or for ever if that is zero.
func (c *Client) Pause(ctx context.Context, target string, until time.Time, reason string) (object.ID, object.Pause, error) {
	_, scope, err := c.pausable(ctx, target)
	if err != nil {
		return object.ID{}, object.Pause{}, err
	}
	pause := object.Pause{Until: object.Forever, By: c.whoAmI(ctx), Reason: reason}
	if !until.IsZero() {
		// The annotation has whole seconds, and must not end early.
		pause.Until = until.Add(time.Second - 1).UTC().Format(time.RFC3339)
	}
	_, err = c.patch(ctx, scope.Target, annotations(map[string]string{object.PausedUntil: pause.Until, object.PausedBy: pause.By, object.PauseReason: pause.Reason}))
	if err == nil && scope.Target.IsUnit() {
		err = c.awaitPause(ctx, scope.Target)
	}
	return scope.Target, pause, err
}

// awaitPause returns once the reconciler knows. An edit of another object could otherwise overtake the news.
func (c *Client) awaitPause(ctx context.Context, unit object.ID) error {
	if _, err := c.reconciler(ctx); err != nil {
		return nil //nolint:nilerr // one that starts later reads the pause before it heals
	}
	waiting, stop := context.WithTimeout(ctx, 3*time.Second)
	defer stop()
	c.api.FollowOne(waiting, unit, func(live *object.Object) {
		if live == nil {
			return
		}
		for _, condition := range object.Maps(live.Object, "status", "conditions") {
			if condition["reason"] == journal.UnitPausedReason {
				stop()
			}
		}
	}, func(error) { stop() })
	return ctx.Err()
}

func (c *Client) whoAmI(ctx context.Context) string {
	client, err := authentication.NewForConfig(c.api.Config)
	if err != nil {
		return ""
	}
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

// Resume lifts the pause of a unit or an object, and a unit's suspension and rollback.
func (c *Client) Resume(ctx context.Context, target string) (object.ID, error) {
	w, scope, err := c.pausable(ctx, target)
	if err != nil {
		return object.ID{}, err
	}
	change := annotations(map[string]string{object.PausedUntil: "", object.PausedBy: "", object.PauseReason: "",
		permit.RollbackAt: "", permit.RollbackTo: "", permit.RollbackBy: "", permit.RollbackReason: ""})
	if r := w.objects[scope.Target]; r != nil && r.Spec.Suspend {
		change["spec"] = map[string]any{"suspend": nil}
	}
	_, err = c.patch(ctx, scope.Target, change)
	return scope.Target, err
}
