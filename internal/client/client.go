// Package client is what a person asks of a cluster: status, sync, drift, the log, pauses.
//
// It reaches the reconciler only through the Kubernetes API, so the person's own
// RBAC decides what they may see and do. Start at [New].
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/cluster"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// ErrNoReconciler means that nobody would act on a request.
var ErrNoReconciler = errors.New("no reconciler is running; start one with holdfast install or holdfast run")

// Client asks on behalf of one person.
type Client struct {
	api *watch.API
	Options
	// kept is set by [Client.Keep].
	kept *view
}

// Options says where to look.
type Options struct {
	// Namespace narrows every question. Without it they cover the whole
	// cluster, or Home if the person may not read that.
	Namespace, Home string
	// System is the reconciler's namespace.
	System string
}

// New returns a client. It sends no request.
func New(api *watch.API, options Options) *Client { return &Client{api: api, Options: options} }

// reconciler returns the running reconciler's settings. Whoever may not see its lease gets the benefit of the doubt.
func (c *Client) reconciler(ctx context.Context) (settings cluster.Settings, err error) {
	held, err := c.lease(ctx, cluster.LeaseName)
	switch {
	case apierrors.IsForbidden(err):
		return settings, nil
	case err != nil:
		return settings, err
	}
	if settings = cluster.SettingsIn(held.Annotations); lease.Holder(held) == "" {
		return settings, ErrNoReconciler
	}
	return settings, nil
}

// lease reads a lease of the reconciler's namespace. A missing one is empty.
func (c *Client) lease(ctx context.Context, name string) (held coordinationv1.Lease, err error) {
	live, err := c.api.Get(ctx, object.ID{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: c.System, Name: name}, "v1")
	if err == nil && live != nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &held)
	}
	return held, err
}

// patch merges a change into an object.
func (c *Client) patch(ctx context.Context, id object.ID, change map[string]any) (*object.Object, error) {
	resource, err := c.api.Resource(id, "")
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	answer, err := resource.Patch(ctx, id.Name, types.MergePatchType, text, metav1.PatchOptions{FieldManager: "holdfast"})
	if err != nil {
		return nil, fmt.Errorf("change %s: %w", id, err)
	}
	return answer, nil
}

// annotations returns the patch that sets annotations, and removes those whose value is "".
func annotations(values map[string]string) map[string]any {
	patched := map[string]any{}
	for key, value := range values {
		if patched[key] = value; value == "" {
			patched[key] = nil
		}
	}
	return map[string]any{"metadata": map[string]any{"annotations": patched}}
}
