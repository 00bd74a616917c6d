package watch

import (
	"context"
	"fmt"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"holdfast/internal/object"
)

// These writes are for Holdfast's own objects. Those that units declare go through package cluster.

// Apply writes a whole object, typed or not, less its status.
func (a *API) Apply(ctx context.Context, whole runtime.Object, manager string) (*object.Object, error) {
	obj, err := object.From(whole)
	if err != nil {
		return nil, err
	}
	id := object.IDOf(obj)
	resource, err := a.Resource(id, obj.GroupVersionKind().Version)
	if err == nil {
		obj, err = resource.Apply(ctx, id.Name, obj, metav1.ApplyOptions{FieldManager: manager, Force: true})
	}
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", id, err)
	}
	return obj, nil
}

// Delete removes an object if it exists, and has the UID if one is given.
func (a *API) Delete(ctx context.Context, id object.ID, uid types.UID) error {
	var options metav1.DeleteOptions
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	resource, err := a.Resource(id, "")
	if err == nil {
		err = resource.Delete(ctx, id.Name, options)
	}
	if err != nil && !apierrors.IsNotFound(err) && !isNotServed(err) {
		return fmt.Errorf("delete %s: %w", id, err)
	}
	return nil
}

// DeleteAll removes what a query selects.
func (a *API) DeleteAll(ctx context.Context, query Query) error {
	var ids []object.ID
	query.MetadataOnly = true
	_, err := a.List(ctx, query, func(obj *object.Object) { ids = append(ids, object.IDOf(obj)) })
	for i := 0; err == nil && i < len(ids); i++ {
		err = a.Delete(ctx, ids[i], "")
	}
	return err
}

// Allowed asks whether the identity of ctx may do something to an object, or with no name to all of its kind.
func (a *API) Allowed(ctx context.Context, verb string, id object.ID) (bool, error) {
	kind, err := a.Kind(id.GroupKind(), "")
	if isNotServed(err) {
		kind.Resource, _ = apimeta.UnsafeGuessKindToResource(id.GroupKind().WithVersion(""))
	} else if err != nil {
		return false, err
	}
	if id.Is(object.Namespace) {
		// The server takes a request about a Namespace for one inside it.
		id.Namespace = id.Name
	}
	review, err := a.reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: id.Group, Resource: kind.Resource.Resource, Namespace: id.Namespace, Name: id.Name},
	}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// Fenced returns a copy of config in which every write first waits for permit.
func Fenced(config *rest.Config, permit func(context.Context) error) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fence{next, permit} })
	return config
}

type fence struct {
	next   http.RoundTripper
	permit func(context.Context) error
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := f.permit(request.Context()); err != nil {
			return nil, err
		}
	}
	return f.next.RoundTrip(request)
}

func (f fence) WrappedRoundTripper() http.RoundTripper { return f.next }
