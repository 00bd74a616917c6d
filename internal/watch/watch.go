// Package watch follows objects in a cluster, and knows which kinds it serves.
//
// A watch keeps no object: it hands each to its handler and forgets it. After
// any gap it lists again. Start at [Connect], [API.Follow] and [Shared].
package watch

import (
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kwatch "k8s.io/apimachinery/pkg/watch"

	"holdfast/internal/object"
)

// Query selects objects of one kind. Empty fields select everything.
type Query struct {
	Kind schema.GroupKind
	// Version is used while the server has it, and otherwise the preferred one.
	Version         string
	Namespace, Name string
	Labels          string
	MetadataOnly    bool
}

// Handler receives what a watch sees, one call at a time. Any field may be nil.
type Handler struct {
	Changed func(*object.Object)
	// Gone is also called for an object that merely stopped matching the query.
	Gone func(*object.Object)
	// Listed follows each complete list, whose objects have gone to Changed. A
	// kind that the server does not have lists as empty, with no version.
	Listed func(present object.Set, resourceVersion string)
	// Failed is told why the watch is interrupted. It is retried all the same.
	Failed func(error)
}

const (
	pageSize   = 500
	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// Follow lists and watches until ctx ends.
func (a *API) Follow(ctx context.Context, query Query, handler Handler) {
	for delay := firstRetry; ctx.Err() == nil; delay = min(2*delay, lastRetry) {
		kindsChanged, started := a.KindsChanged(), time.Now()
		err := a.follow(ctx, query, handler)
		if time.Since(started) > lastRetry {
			delay = firstRetry
		}
		retry := time.After(delay)
		switch {
		case errors.Is(err, ErrNotServed):
			handler.listed(nil, "")
			retry = nil
		case apierrors.IsNotFound(err):
			a.Rediscover()
			handler.listed(nil, "")
			kindsChanged = nil
		case ctx.Err() != nil, apierrors.IsResourceExpired(err), apierrors.IsGone(err):
		case handler.Failed != nil:
			handler.Failed(err)
		default:
			slog.Warn("watch interrupted", "kind", query.Kind.String(), "error", err)
		}
		select {
		case <-ctx.Done():
		case <-kindsChanged:
		case <-retry:
		}
	}
}

func (a *API) follow(ctx context.Context, query Query, handler Handler) error {
	present := object.Set{}
	version, err := a.List(ctx, query, func(obj *object.Object) {
		present[object.IDOf(obj)] = true
		handler.changed(obj)
	})
	if err != nil {
		return err
	}
	handler.listed(present, version)
	for err == nil {
		version, err = a.stream(ctx, query, version, handler)
	}
	return err
}

// List calls each for every selected object, and returns the list's resource version.
func (a *API) List(ctx context.Context, query Query, each func(*object.Object)) (string, error) {
	kind, err := a.Kind(query.Kind, query.Version)
	if err != nil {
		return "", err
	}
	options := query.options()
	options.Limit = pageSize
	for {
		var page metav1.ListInterface
		if query.MetadataOnly {
			list, err := a.metadata.Resource(kind.Resource).Namespace(query.Namespace).List(ctx, options)
			if err != nil {
				return "", err
			}
			for i := range list.Items {
				each(kind.object(&list.Items[i]))
			}
			page = list
		} else {
			list, err := a.Dynamic.Resource(kind.Resource).Namespace(query.Namespace).List(ctx, options)
			if err != nil {
				return "", err
			}
			for _, item := range list.Items {
				each(&item)
			}
			page = list
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

var errCutShort = errors.New("the server closed the watch at once")

// stream passes on events until the server ends the watch, and returns where it got to.
func (a *API) stream(ctx context.Context, query Query, version string, handler Handler) (string, error) {
	kind, err := a.Kind(query.Kind, query.Version)
	if err != nil {
		return "", err
	}
	options := query.options()
	options.ResourceVersion, options.AllowWatchBookmarks = version, true
	open := a.Dynamic.Resource(kind.Resource).Namespace(query.Namespace).Watch
	if query.MetadataOnly {
		open = a.metadata.Resource(kind.Resource).Namespace(query.Namespace).Watch
	}
	started := time.Now()
	events, err := open(ctx, options)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == kwatch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		obj := kind.object(event.Object)
		version = obj.GetResourceVersion()
		if event.Type == kwatch.Added || event.Type == kwatch.Modified {
			handler.changed(obj)
		} else if event.Type == kwatch.Deleted && handler.Gone != nil {
			handler.Gone(obj)
		}
	}
	if time.Since(started) < time.Second {
		return "", errCutShort
	}
	return version, ctx.Err()
}

func (q Query) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: q.Labels}
	if q.Name != "" {
		options.FieldSelector = "metadata.name=" + q.Name
	}
	return options
}

// object gives bare metadata the kind that it belongs to.
func (k Kind) object(received runtime.Object) *object.Object {
	obj, whole := received.(*object.Object)
	if !whole {
		obj = &object.Object{}
		obj.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(received) // metadata always converts
		obj.SetGroupVersionKind(k.GroupVersionKind)
	}
	return obj
}

func (h Handler) changed(obj *object.Object) {
	if h.Changed != nil {
		h.Changed(obj)
	}
}

func (h Handler) listed(present object.Set, version string) {
	if h.Listed != nil {
		h.Listed(present, version)
	}
}

// FollowOne calls seen with each state of one object, or nil while it is missing, until ctx ends.
func (a *API) FollowOne(ctx context.Context, id object.ID, seen func(*object.Object), failed func(error)) {
	a.Follow(ctx, Query{Kind: id.GroupKind(), Namespace: id.Namespace, Name: id.Name}, Handler{
		Changed: seen,
		Gone:    func(*object.Object) { seen(nil) },
		Failed:  failed,
		Listed: func(present object.Set, _ string) {
			if len(present) == 0 {
				seen(nil)
			}
		},
	})
}
