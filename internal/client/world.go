package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

var fluxKinds = []schema.GroupKind{
	object.Kustomization, object.HelmRelease, object.GitRepository, object.OCIRepository, object.HelmRepository, object.HelmChart,
	object.Bucket, object.ExternalArtifact, object.ArtifactGenerator,
}

// scanKinds may be missing from a cluster, or hidden from a person, and nothing but the list of policies suffers.
var scanKinds = []schema.GroupKind{object.ImageRepository, object.ImagePolicy}

// resource is what a client needs of a Flux object of any kind.
type resource struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend   bool                       `json:"suspend"`
		URL       string                     `json:"url"`
		Path      string                     `json:"path"`
		Reference *sourcev1.GitRepositoryRef `json:"ref"`
		// Chart is a name in a HelmChart, and a template in a HelmRelease.
		Chart            json.RawMessage                    `json:"chart"`
		Type             string                             `json:"type"`
		SourceRef        meta.NamespacedObjectKindReference `json:"sourceRef"`
		ChartRef         meta.NamespacedObjectKindReference `json:"chartRef"`
		ValuesFrom       []meta.ValuesReference             `json:"valuesFrom"`
		DependsOn        []meta.DependencyReference         `json:"dependsOn"`
		HealthCheckExprs []kustomize.CustomHealthCheck      `json:"healthCheckExprs"`
		KubeConfig       *struct{}                          `json:"kubeConfig"`
		Decryption       *struct{}                          `json:"decryption"`
		PostBuild        struct {
			SubstituteFrom []meta.ValuesReference `json:"substituteFrom"`
		} `json:"postBuild"`
		Sources []generatorv1.SourceReference `json:"sources"`

		ImageRepositoryRef meta.NamespacedObjectReference `json:"imageRepositoryRef"`
	} `json:"spec"`
	Status struct {
		Conditions                     []metav1.Condition `json:"conditions"`
		LastHandledReconcileAt         string             `json:"lastHandledReconcileAt"`
		Artifact                       meta.Artifact      `json:"artifact"`
		LastAppliedRevision            string             `json:"lastAppliedRevision"`
		LastAppliedOriginRevision      string             `json:"lastAppliedOriginRevision"`
		ObservedSourcesDigest          string             `json:"observedSourcesDigest"`
		LastAttemptedRevision          string             `json:"lastAttemptedRevision"`
		ObservedSourceArtifactRevision string             `json:"observedSourceArtifactRevision"`
		ObservedPostRenderersDigest    string             `json:"observedPostRenderersDigest"`
		ObservedCommonMetadataDigest   string             `json:"observedCommonMetadataDigest"`
		HelmChart                      string             `json:"helmChart"`
		StorageNamespace               string             `json:"storageNamespace"`
		History                        []struct {
			Name         string      `json:"name"`
			Version      int         `json:"version"`
			ChartVersion string      `json:"chartVersion"`
			ChartName    string      `json:"chartName"`
			ConfigDigest string      `json:"configDigest"`
			Status       string      `json:"status"`
			LastDeployed metav1.Time `json:"lastDeployed"`
			// A Kustomization's has these instead.
			Metadata             map[string]string `json:"metadata"`
			FirstReconciled      metav1.Time       `json:"firstReconciled"`
			LastReconciledStatus string            `json:"lastReconciledStatus"`
		} `json:"history"`
		Inventory inventory `json:"inventory"`

		LatestRef *reflectorv1.ImageRef `json:"latestRef"`
	} `json:"status"`
}

// inventory is an object with entries in a unit's status, and a list in a generator's.
type inventory struct {
	Entries []struct {
		ID      string `json:"id"`
		Version string `json:"v"`
	} `json:"entries"`
	Artifacts []generatorv1.ExternalArtifactReference `json:"-"`
}

func (i *inventory) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte("[")) {
		return json.Unmarshal(text, &i.Artifacts)
	}
	type plain inventory
	return json.Unmarshal(text, (*plain)(i))
}

func (r *resource) condition(kind string) metav1.Condition {
	return *cmp.Or(apimeta.FindStatusCondition(r.Status.Conditions, kind), &metav1.Condition{})
}

// inventory lists a unit's objects in this cluster.
func (r *resource) inventory() []object.ID {
	if r.Spec.KubeConfig != nil {
		return nil
	}
	return r.members()
}

// members lists a unit's objects, in whichever cluster they are.
func (r *resource) members() []object.ID {
	var ids []object.ID
	for _, entry := range r.Status.Inventory.Entries {
		if id, err := object.ParseInventory(entry.ID); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// world is the Flux objects of a cluster at one moment.
type world struct {
	objects  map[object.ID]*resource
	parents  map[object.ID]object.ID
	children map[object.ID][]object.ID
	// images holds the objects of [scanKinds], which are not among the others.
	images map[object.ID]*resource
}

func newWorld(objects map[object.ID]*resource) world {
	w := world{objects: objects, parents: map[object.ID]object.ID{}, children: map[object.ID][]object.ID{}}
	for _, unit := range w.units() {
		for _, id := range objects[unit].inventory() {
			// In a circle, such as a root that declares itself, the first unit is the top.
			if _, taken := w.parents[id]; id.IsUnit() && objects[id] != nil && !taken && id != unit && !slices.Contains(w.ancestors(unit), id) {
				w.parents[id], w.children[unit] = unit, append(w.children[unit], id)
			}
		}
	}
	return w
}

func (w world) units() []object.ID {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(w.objects), object.ID.Compare), func(id object.ID) bool { return !id.IsUnit() })
}

// ancestors lists the units above one, nearest first.
func (w world) ancestors(id object.ID) []object.ID {
	var above []object.ID
	for parent, ok := w.parents[id]; ok; parent, ok = w.parents[parent] {
		above = append(above, parent)
	}
	return above
}

// readsSecrets reports whether the values of Secrets can have found their way into a unit's objects.
func (w world) readsSecrets(id object.ID) bool {
	return slices.ContainsFunc(append(w.ancestors(id), id), func(unit object.ID) bool {
		r := w.objects[unit]
		return r != nil && (r.Spec.Decryption != nil || slices.ContainsFunc(slices.Concat(r.Spec.ValuesFrom, r.Spec.PostBuild.SubstituteFrom),
			func(from meta.ValuesReference) bool { return from.Kind == object.Secret.Kind }))
	})
}

// chain lists the objects through which a unit gets its files, nearest first. It forks at a generator.
func (w world) chain(id object.ID) []object.ID {
	chain := []object.ID{id}
	for i := 0; i < len(chain); i++ {
		for _, next := range w.upstream(chain[i]) {
			if !slices.Contains(chain, next) {
				chain = append(chain, next)
			}
		}
	}
	return chain[1:]
}

// origins lists the ends of a unit's chain, which do the fetching. It leaves out what is missing or may not be read.
func (w world) origins(id object.ID) []object.ID {
	return slices.DeleteFunc(w.chain(id), func(link object.ID) bool { return w.objects[link] == nil || w.upstream(link) != nil })
}

// upstream lists the objects from which one takes its files directly.
func (w world) upstream(id object.ID) (ids []object.ID) {
	r := w.objects[id]
	switch {
	case r == nil:
		return nil
	case id.Is(object.ArtifactGenerator):
		for _, from := range r.Spec.Sources {
			ids = append(ids, r.idOf(from))
		}
		return ids
	case id.Is(object.ExternalArtifact):
		if generator, isGenerated := r.generatorOf(); isGenerated {
			return []object.ID{generator}
		}
		return nil
	}
	reference := cmp.Or(r.Spec.SourceRef, r.Spec.ChartRef)
	if namespace, name, found := cut(r.Status.HelmChart); found && reference.Name == "" {
		reference = meta.NamespacedObjectKindReference{Kind: object.HelmChart.Kind, Namespace: namespace, Name: name}
	}
	if reference.Name == "" {
		return nil
	}
	next := object.SourceID(id.Namespace, reference.Kind, reference.Namespace, reference.Name)
	if from := w.objects[next]; from != nil && from.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
		// It has no status, and its charts do the polling.
		return nil
	}
	return []object.ID{next}
}

// view keeps a world current.
type view struct {
	caches  map[schema.GroupKind]*watch.Cache[*resource]
	changed chan struct{}
	// These count the changes of the caches, and of the journals if the view is kept.
	changes, journaled atomic.Int64
	// forbidden is set from a refused watch until the next change is seen.
	forbidden atomic.Bool
	// namespace is what the view covers, or "" for the whole cluster.
	namespace string
}

// follow returns a view that stays current until ctx ends. It covers the whole
// cluster if it may, since a unit's source and parent can be anywhere.
func (c *Client) follow(ctx context.Context) (*view, error) {
	if _, err := c.api.Served(); err != nil {
		return nil, err
	}
	v, err := c.followIn(ctx, "")
	if apierrors.IsForbidden(err) {
		return c.followIn(ctx, cmp.Or(c.Namespace, c.Home))
	}
	return v, err
}

func (c *Client) followIn(ctx context.Context, namespace string) (*view, error) {
	v := &view{caches: map[schema.GroupKind]*watch.Cache[*resource]{}, changed: make(chan struct{}, 1), namespace: namespace}
	following, fail := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { fail(nil) })
	var starting sync.Mutex
	started, ended := false, map[schema.GroupKind]<-chan struct{}{}
	for _, kind := range slices.Concat(fluxKinds, scanKinds) {
		cache := watch.NewCache(watch.Query{Kind: kind, Namespace: namespace}, func() *resource { return &resource{} }, func(object.ID, *resource, *resource) {
			v.changes.Add(1)
			v.forbidden.Store(false)
			select {
			case v.changed <- struct{}{}:
			default:
			}
		})
		followingKind, giveUp := context.WithCancel(following)
		v.caches[kind], ended[kind] = cache, followingKind.Done()
		go cache.Follow(followingKind, c.api, func(err error) {
			starting.Lock()
			defer starting.Unlock()
			// Whoever may read units is answered without the sources that they may not.
			if apierrors.IsForbidden(err) && kind != object.Kustomization && kind != object.HelmRelease {
				giveUp()
			} else if !started {
				fail(err)
			} else if apierrors.IsForbidden(err) {
				v.forbidden.Store(true)
			}
		})
	}
	for kind, cache := range v.caches {
		select {
		case <-cache.Listed():
		case <-ended[kind]:
		}
	}
	starting.Lock()
	defer starting.Unlock()
	started = true
	return v, context.Cause(following)
}

func (v *view) world() world {
	objects, images := map[object.ID]*resource{}, map[object.ID]*resource{}
	for kind, cache := range v.caches {
		for _, id := range cache.IDs() {
			if r, exists := cache.Get(id); exists && slices.Contains(scanKinds, kind) {
				images[id] = r
			} else if exists {
				objects[id] = r
			}
		}
	}
	w := newWorld(objects)
	w.images = images
	return w
}

// current returns a view to read from. Its news are not the caller's alone.
func (c *Client) current(ctx context.Context) (*view, error) {
	if c.kept != nil {
		return c.kept, nil
	}
	return c.follow(ctx)
}

// look returns the world as it is now, and the part of it that target names.
func (c *Client) look(ctx context.Context, target string) (world, Scope, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	v, err := c.current(ctx)
	if err != nil {
		return world{}, Scope{}, err
	}
	w := v.world()
	scope, err := c.resolve(w, target)
	scope.readable = v.namespace
	return w, scope, err
}

func (s Scope) errNoUnits() error {
	if namespace := cmp.Or(s.readable, s.namespace); namespace != "" {
		return fmt.Errorf("there is no Kustomization and no HelmRelease in the namespace %s; choose another with -n", namespace)
	}
	return errors.New("there is no Kustomization and no HelmRelease here; point Holdfast at a repository with holdfast run --url")
}
