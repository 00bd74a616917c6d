package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/permit"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// fluxObject is any of Flux's kinds that has a status.
type fluxObject interface {
	comparable
	metav1.Object
	runtime.Object
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}

// common points at the fields that every kind has under one name or another.
type common struct {
	suspended bool
	// longestRetry caps the back-off after a failure.
	longestRetry       time.Duration
	observedGeneration *int64
	handledRequest     *string
	// status points at the whole status, for encoding. Nil means that it is never written.
	status any
}

// kind is what one Flux kind adds to the shared loop.
type kind[T fluxObject] struct {
	gvk     schema.GroupVersionKind
	manager string
	empty   func() T
	common  func(T) common
	// reconcile works on a copy of the object, and leaves the new status in it.
	reconcile func(*pass, T) outcome
	// idle, if set, runs instead while the object is suspended or paused. It may not change the status.
	idle func(*pass, T)

	// inputChanged, if set, reports a change outside the spec that counts as a new spec.
	inputChanged func(before, after T) bool
	// finalizer is set where it is not Flux's usual one.
	finalizer string
	teardown  func(*pass, T) outcome
	// Only units have these.
	dependsOn  func(T) []meta.DependencyReference
	policy     func(cluster.Settings, T) cluster.Policy
	kubeConfig func(T) *meta.KubeConfigReference

	r     *reconciler
	cache *watch.Cache[T]
}

// anyKind is a kind whose type does not matter.
type anyKind interface {
	follow(ctx context.Context) (listed <-chan struct{})
	offer(*object.Object)
	run(*pass)
	// dependencies adds what each unit of the kind depends on.
	dependencies(edges map[object.ID][]object.ID)
	// peek returns the cached object, which must not be changed.
	peek(object.ID) (obj metav1.Object, about corev1.ObjectReference, suspended, exists bool)
}

func register[T fluxObject](r *reconciler, k *kind[T]) *kind[T] {
	k.r, k.cache = r, watch.NewCache(watch.Query{Kind: k.gvk.GroupKind(), Version: k.gvk.Version}, k.empty, k.changed)
	k.finalizer = cmp.Or(k.finalizer, finalizer)
	r.kinds[k.gvk.GroupKind()] = k
	return k
}

func (k *kind[T]) follow(ctx context.Context) <-chan struct{} {
	go k.cache.Follow(ctx, k.r.api, nil)
	return k.cache.Listed()
}

func (k *kind[T]) offer(obj *object.Object) {
	if obj.GroupVersionKind() == k.gvk {
		k.cache.Offer(obj)
	}
}

func (k *kind[T]) peek(id object.ID) (metav1.Object, corev1.ObjectReference, bool, bool) {
	obj, exists := k.cache.Get(id)
	if !exists {
		return nil, corev1.ObjectReference{}, false, false
	}
	about := corev1.ObjectReference{APIVersion: k.gvk.GroupVersion().String(), Kind: id.Kind, Namespace: id.Namespace, Name: id.Name, UID: obj.GetUID()}
	return obj, about, k.common(obj).suspended, true
}

// changed wakes an object's pass for anything but a change of its status.
func (k *kind[T]) changed(id object.ID, before, after T) {
	var none T
	respecified := before == none || after == none || before.GetGeneration() != after.GetGeneration() || before.GetUID() != after.GetUID() ||
		!maps.Equal(gates(before), gates(after)) ||
		k.inputChanged != nil && k.inputChanged(before, after)
	k.r.board.touch(statusTopic(id), follows)
	if !respecified && !k.r.serves(after) {
		if respecified = movedElsewhere(before, after); id.IsUnit() {
			k.r.board.wake(id)
		}
	}
	if !respecified && maps.Equal(before.GetAnnotations(), after.GetAnnotations()) && slices.Equal(before.GetFinalizers(), after.GetFinalizers()) {
		return
	}
	k.updatePolicy(id)
	board := k.r.board
	board.mu.Lock()
	n := board.node(id)
	n.deleting = after != none && after.GetDeletionTimestamp() != nil
	// The garbage collector takes its finalizer off again within moments.
	n.orphaning = n.orphaning || n.deleting && slices.Contains(after.GetFinalizers(), metav1.FinalizerOrphanDependents)
	board.mu.Unlock()
	if respecified {
		board.respecified(id)
	} else {
		board.wake(id)
	}
}

// gates returns the metadata that bears on whether a revision may be taken, and by whom, and so is as much an input as the spec.
func gates(obj metav1.Object) map[string]string {
	all := obj.GetAnnotations()
	return map[string]string{
		permit.Approval: all[permit.Approval], permit.Windows: all[permit.Windows], permit.DependsOn: all[permit.DependsOn], permit.RollbackAt: all[permit.RollbackAt],
		shardLabel: obj.GetLabels()[shardLabel],
	}
}

func (k *kind[T]) dependencies(edges map[object.ID][]object.ID) {
	for _, id := range k.cache.IDs() {
		if obj, exists := k.cache.Get(id); exists && k.dependsOn != nil {
			needs, _ := dependenciesOf(id, obj.GetAnnotations(), k.dependsOn(obj)) // its own pass reports the error
			edges[id] = idsOf(needs)
		}
	}
}

// updatePolicy puts a unit's newest spec in force. If that names another site or shard, it ends the healing here instead, and returns false.
func (k *kind[T]) updatePolicy(id object.ID) (inPlace bool) {
	if k.policy == nil {
		return true
	}
	k.r.policing.Lock()
	defer k.r.policing.Unlock()
	obj, exists := k.cache.Get(id)
	if !exists {
		return true
	}
	if k.r.serves(obj) {
		policy := k.policy(k.r.options.Settings, obj)
		if at, asWanted := k.r.sites.place(id, policy.Cluster); asWanted {
			at.cluster.SetPolicy(id, policy)
			return true
		}
	}
	k.r.sites.of(id).cluster.DropPolicy(id)
	return false
}
