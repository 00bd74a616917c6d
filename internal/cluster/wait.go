package cluster

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Await follows one object, managed or not, until done says so or ctx ends.
// Done gets nil while the object is missing.
func (c *Cluster) Await(ctx context.Context, id object.ID, done func(live *object.Object) bool) error {
	following, stop := context.WithCancel(ctx)
	defer stop()
	var finished bool
	var denied error
	c.api.FollowOne(following, id, func(live *object.Object) {
		if !finished && done(live) {
			finished = true
			stop()
		}
	}, func(err error) {
		if apierrors.IsForbidden(err) {
			denied = err
			stop()
		}
	})
	if finished || denied != nil {
		return denied
	}
	return ctx.Err()
}

// AwaitGone waits until an object no longer exists, and otherwise names what holds it.
func (c *Cluster) AwaitGone(ctx context.Context, id object.ID) error {
	var finalizers []string
	var first *object.Object
	err := c.Await(ctx, id, func(live *object.Object) bool {
		if live == nil || first != nil && first.GetUID() != live.GetUID() {
			return true
		}
		first, finalizers = live, live.GetFinalizers()
		return false
	})
	if err != nil {
		return fmt.Errorf("%s is not gone yet, with the finalizers %v: %w", id, finalizers, err)
	}
	return nil
}

// Explain asks a workload's pods, and then its events, why it is not ready. It returns "" if they do not say.
func Explain(ctx context.Context, api *watch.API, id object.ID) string {
	if id.Group != "apps" && !id.Is(object.Job) {
		return ""
	}
	live, err := api.Get(ctx, id, "")
	if err != nil || live == nil {
		return ""
	}
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Map(live.Object, "spec", "selector"), &selector) != nil {
		return ""
	}
	var reason string
	query := watch.Query{Kind: object.Pod, Namespace: id.Namespace, Labels: metav1.FormatLabelSelector(&selector)}
	_, _ = api.List(ctx, query, func(pod *object.Object) { // without the pods there are still the events
		if problem := health.PodProblem(pod); reason == "" && problem != "" && !terminating(pod) {
			reason = problem
		}
	})
	if reason != "" {
		return reason
	}
	events, err := api.Core.Events(id.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.Set{"involvedObject.uid": string(live.GetUID()), "type": "Warning"}.String(),
	})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return events.Items[len(events.Items)-1].Message
}

// Unready is an object that is not healthy.
type Unready struct {
	ID object.ID
	health.Status
}

func (u Unready) String() string { return fmt.Sprintf("%s: %s", u.ID, u.Reason) }

// Describe lists unready objects, with what the pods of the first few have to say.
func (c *Cluster) Describe(ctx context.Context, unready []Unready) string {
	const most = 3
	described := append([]Unready(nil), unready...)
	for i := range described[:min(most, len(described))] {
		if cause := Explain(ctx, c.api, described[i].ID); cause != "" {
			described[i].Reason += ", " + cause
		}
	}
	return object.Join(described, "; ", most)
}
