package watch

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/object"
)

// Cache keeps the newest known state of every object of one of Flux's own
// kinds. What it returns is shared, and must not be changed.
type Cache[T metav1.Object] struct {
	query Query
	empty func() T
	// changed is called in order, with the zero T for a side that does not exist.
	changed func(id object.ID, before, after T)
	listed  chan struct{}

	updating sync.Mutex
	// removed holds the last version of deleted objects, so that a late answer cannot bring one back.
	removed map[object.ID]string
	mu      sync.RWMutex
	objects map[object.ID]T
}

// latestAnswer is well beyond the minute after which the API server ends a request.
const latestAnswer = 3 * time.Minute

// NewCache returns an empty cache for the query.
func NewCache[T metav1.Object](query Query, empty func() T, changed func(id object.ID, before, after T)) *Cache[T] {
	return &Cache[T]{
		query: query, empty: empty, changed: changed, listed: make(chan struct{}),
		objects: map[object.ID]T{}, removed: map[object.ID]string{},
	}
}

// Follow fills the cache and keeps it current until ctx ends. Failed may be nil.
func (c *Cache[T]) Follow(ctx context.Context, api *API, failed func(error)) {
	firstList := sync.OnceFunc(func() { close(c.listed) })
	api.Follow(ctx, c.query, Handler{
		Changed: c.Offer,
		Gone:    func(obj *object.Object) { c.remove(object.IDOf(obj), obj.GetResourceVersion()) },
		Failed:  failed,
		Listed: func(present object.Set, version string) {
			for _, id := range c.IDs() {
				// A kind that is not served may be back in a moment. Its objects go only when they are seen to.
				if !present[id] && version != "" {
					c.remove(id, version)
				}
			}
			firstList()
		},
	})
}

// Listed is closed once the cache is complete.
func (c *Cache[T]) Listed() <-chan struct{} { return c.listed }

// Offer stores obj unless a newer state is known. Offering the answer to a
// write lets the writer read its own work before the watch reports it.
func (c *Cache[T]) Offer(obj *object.Object) {
	c.updating.Lock()
	defer c.updating.Unlock()
	id, version := object.IDOf(obj), obj.GetResourceVersion()
	before, known := c.Get(id)
	newest := c.removed[id]
	if known {
		newest = before.GetResourceVersion()
	}
	if version == newest || object.Older(version, newest) {
		return
	}
	after := c.empty()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, after); err != nil {
		slog.Error("cannot read object", "object", id.String(), "error", err)
		return
	}
	after.SetManagedFields(nil)
	delete(c.removed, id)
	c.mu.Lock()
	c.objects[id] = after
	c.mu.Unlock()
	c.changed(id, before, after)
}

func (c *Cache[T]) remove(id object.ID, version string) {
	c.updating.Lock()
	defer c.updating.Unlock()
	before, known := c.Get(id)
	if !known || object.Older(version, before.GetResourceVersion()) {
		return
	}
	c.removed[id] = version
	time.AfterFunc(latestAnswer, func() {
		c.updating.Lock()
		defer c.updating.Unlock()
		if c.removed[id] == version {
			delete(c.removed, id)
		}
	})
	c.mu.Lock()
	delete(c.objects, id)
	c.mu.Unlock()
	var none T
	c.changed(id, before, none)
}

// Get returns one object.
func (c *Cache[T]) Get(id object.ID) (T, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	obj, ok := c.objects[id]
	return obj, ok
}

// IDs lists the objects, sorted.
func (c *Cache[T]) IDs() []object.ID {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(c.objects), object.ID.Compare)
}
