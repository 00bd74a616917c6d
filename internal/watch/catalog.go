package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"holdfast/internal/object"
)

// ErrNotServed means that the cluster has no such kind.
var ErrNotServed = errors.New("the cluster has no kind")

func isNotServed(err error) bool { return errors.Is(err, ErrNotServed) }

// Kind is a kind in one of the versions that the server has.
type Kind struct {
	schema.GroupVersionKind
	Resource   schema.GroupVersionResource
	Namespaced bool
	// Stored is unset for a kind that is only a view or a question, such as a review.
	Stored bool
	// Names are the lower-case words that kubectl accepts for it.
	Names []string
}

// Served is the result of one discovery.
type Served struct {
	Server version.Info
	// Kinds lists the versions of each kind, the preferred one first.
	Kinds map[schema.GroupKind][]Kind
	// unknown holds the groups whose server did not answer.
	unknown map[string]error
	// retry drops a result that has such groups, once one of them has been asked for.
	retry sync.Once
}

// catalog caches discovery until it is told that the kinds have changed.
type catalog struct {
	discovery *discovery.DiscoveryClient

	loading sync.Mutex
	mu      sync.Mutex
	served  *Served
	changed chan struct{}
}

// Served returns what the cluster serves.
func (c *catalog) Served() (*Served, error) {
	c.loading.Lock()
	defer c.loading.Unlock()
	c.mu.Lock()
	served, asOf := c.served, c.changed
	c.mu.Unlock()
	if served != nil {
		return served, nil
	}
	served, err := c.discover()
	c.mu.Lock()
	defer c.mu.Unlock()
	if asOf == c.changed {
		c.served = served
	}
	return served, err
}

func (c *catalog) discover() (*Served, error) {
	server, err := c.discovery.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("reach the cluster: %w", err)
	}
	served := &Served{Server: *server, Kinds: map[schema.GroupKind][]Kind{}, unknown: map[string]error{}}
	groups, lists, err := c.discovery.ServerGroupsAndResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("list the cluster's kinds: %w", err)
	}
	for groupVersion, cause := range failed {
		served.unknown[groupVersion.Group] = cause
	}
	resources := map[string][]metav1.APIResource{}
	for _, list := range lists {
		resources[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, v := range group.Versions {
			served.add(schema.GroupVersion{Group: group.Name, Version: v.Version}, resources[v.GroupVersion])
		}
	}
	return served, nil
}

func (s *Served) add(groupVersion schema.GroupVersion, resources []metav1.APIResource) {
	for _, resource := range resources {
		if strings.Contains(resource.Name, "/") {
			continue
		}
		kind := groupVersion.WithKind(resource.Kind)
		s.Kinds[kind.GroupKind()] = append(s.Kinds[kind.GroupKind()], Kind{
			GroupVersionKind: kind, Resource: groupVersion.WithResource(resource.Name), Namespaced: resource.Namespaced,
			Stored: slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete"),
			Names:  append([]string{resource.Name, strings.ToLower(resource.Kind)}, resource.ShortNames...),
		})
	}
}

// Kind returns the kind in the given version, or else in the preferred one.
func (c *catalog) Kind(kind schema.GroupKind, version string) (Kind, error) {
	served, err := c.Served()
	if err != nil {
		return Kind{}, err
	}
	versions := served.Kinds[kind]
	if len(versions) > 0 {
		return versions[max(0, slices.IndexFunc(versions, func(k Kind) bool { return k.Version == version }))], nil
	}
	if cause := served.unknown[kind.Group]; cause != nil {
		served.retry.Do(func() { time.AfterFunc(lastRetry, c.Rediscover) })
		return Kind{}, fmt.Errorf("the server of the API group %s does not answer: %w", kind.Group, cause)
	}
	return Kind{}, fmt.Errorf("%w %s; install its CRD first, or correct the spelling", ErrNotServed, kind)
}

// Rediscover drops the cache.
func (c *catalog) Rediscover() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.served, c.changed = nil, make(chan struct{})
}

// KindsChanged returns a channel that is closed when the cache is next dropped.
func (c *catalog) KindsChanged() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// AwaitKind waits until a kind whose CRD has just been written is served in the given version.
func (c *catalog) AwaitKind(ctx context.Context, kind schema.GroupVersionKind) error {
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		if found, err := c.Kind(kind.GroupKind(), kind.Version); err == nil && found.Version == kind.Version {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the kind %s is not served yet; see the conditions of its CRD", kind.GroupKind())
		case <-time.After(delay):
			c.Rediscover()
		}
	}
}

// discoveryLag is how far discovery may trail the CRD that it describes.
const discoveryLag = time.Second

// FollowKinds keeps the cache true to the cluster's CRDs and APIServices until ctx ends.
func (a *API) FollowKinds(ctx context.Context) {
	again := time.AfterFunc(discoveryLag, a.Rediscover)
	again.Stop()
	changed := func(*object.Object) {
		a.Rediscover()
		again.Reset(discoveryLag)
	}
	for _, kind := range []schema.GroupKind{object.CRD, {Group: "apiregistration.k8s.io", Kind: "APIService"}} {
		go a.Follow(ctx, Query{Kind: kind, MetadataOnly: true}, Handler{Changed: changed, Gone: changed})
	}
}
