package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

var (
	hpa          = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	scaledObject = schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}
	canary       = schema.GroupKind{Group: "flagger.app", Kind: "Canary"}
	scalerKinds  = []schema.GroupKind{hpa, scaledObject, canary}
)

// scalerGrace is how long a deleted autoscaler keeps its target, so that one
// that is being healed or replaced causes no dip in replicas.
const scalerGrace = 5 * time.Second

// Scalers knows which objects an HPA, KEDA or Flagger controls.
type Scalers struct {
	changed func(target object.ID)

	mu sync.Mutex
	// targets is by scaler, and claims is the same by target.
	targets, claims map[object.ID]map[object.ID]drift.Scaler
	leaving         map[object.ID]*time.Timer
}

// NewScalers returns an empty index that calls changed when the answer for a target may differ.
func NewScalers(changed func(target object.ID)) *Scalers {
	return &Scalers{
		changed: changed, leaving: map[object.ID]*time.Timer{},
		targets: map[object.ID]map[object.ID]drift.Scaler{}, claims: map[object.ID]map[object.ID]drift.Scaler{},
	}
}

// Of returns who controls the object.
func (s *Scalers) Of(target object.ID) drift.Scaler {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all drift.Scaler
	for _, claim := range s.claims[target] {
		if all.Autoscaled {
			claim.Floor = min(claim.Floor, all.Floor)
		}
		all = claim
	}
	return all
}

// List fills the index once, for one namespace or all.
func (s *Scalers) List(ctx context.Context, api *watch.API, namespace string) error {
	for _, kind := range scalerKinds {
		if _, err := api.List(ctx, watch.Query{Kind: kind, Namespace: namespace}, s.add); err != nil && !errors.Is(err, watch.ErrNotServed) {
			return err
		}
	}
	return nil
}

// Follow keeps the index of one namespace, or of all, current until ctx ends. It returns once
// that is complete, and reports whether the server has allowed every list.
func (s *Scalers) Follow(ctx context.Context, api *watch.API, namespace string) (allowed bool) {
	allowed = true
	for _, kind := range scalerKinds {
		following, giveUp := context.WithCancelCause(ctx)
		listed := make(chan struct{})
		complete := sync.OnceFunc(func() { close(listed) })
		go api.Follow(following, watch.Query{Kind: kind, Namespace: namespace}, watch.Handler{
			Changed: s.add,
			Gone:    func(gone *object.Object) { s.expire(func(id object.ID) bool { return id == object.IDOf(gone) }) },
			Listed: func(present object.Set, _ string) {
				s.expire(func(id object.ID) bool {
					return id.Is(kind) && !present[id] && cmp.Or(namespace, id.Namespace) == id.Namespace
				})
				complete()
			},
			Failed: func(err error) {
				select {
				case <-listed:
				default:
					if apierrors.IsForbidden(err) {
						giveUp(err)
					}
				}
			},
		})
		select {
		case <-listed:
		case <-following.Done():
			allowed = false
		}
	}
	return allowed
}

func (s *Scalers) add(scaler *object.Object) { s.set(object.IDOf(scaler), targetsOf(scaler)) }

func (s *Scalers) expire(gone func(object.ID) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.targets {
		if gone(id) && s.leaving[id] == nil {
			s.leaving[id] = time.AfterFunc(scalerGrace, func() { s.set(id, nil) })
		}
	}
}

func (s *Scalers) set(scaler object.ID, targets map[object.ID]drift.Scaler) {
	s.mu.Lock()
	if timer := s.leaving[scaler]; timer != nil {
		timer.Stop()
		delete(s.leaving, scaler)
	}
	before, touched := s.targets[scaler], object.Set{}
	if !maps.Equal(before, targets) {
		for target := range before {
			touched[target] = true
			if delete(s.claims[target], scaler); len(s.claims[target]) == 0 {
				delete(s.claims, target)
			}
		}
		for target, claim := range targets {
			if touched[target] = true; s.claims[target] == nil {
				s.claims[target] = map[object.ID]drift.Scaler{}
			}
			s.claims[target][scaler] = claim
		}
		if s.targets[scaler] = targets; targets == nil {
			delete(s.targets, scaler)
		}
	}
	s.mu.Unlock()
	for target := range touched {
		s.changed(target)
	}
}

func targetsOf(scaler *object.Object) map[object.ID]drift.Scaler {
	id, spec := object.IDOf(scaler), object.Map(scaler.Object, "spec")
	reference := object.Map(spec, "scaleTargetRef")
	if id.Is(canary) {
		reference = object.Map(spec, "targetRef")
	}
	kind := schema.FromAPIVersionAndKind(cmp.Or(object.Text(reference, "apiVersion"), "apps/v1"), cmp.Or(object.Text(reference, "kind"), "Deployment"))
	workload := object.NewID(kind.GroupKind(), id.Namespace, object.Text(reference, "name"))
	claim := drift.Scaler{Autoscaled: true}
	if id.Is(hpa) {
		floor, set, _ := unstructured.NestedInt64(spec, "minReplicas")
		if claim.Floor = floor; !set {
			claim.Floor = 1
		}
	}
	targets := map[object.ID]drift.Scaler{workload: claim}
	if id.Is(canary) {
		name := cmp.Or(object.Text(spec, "service", "name"), workload.Name)
		targets[object.ID{Kind: "Service", Namespace: id.Namespace, Name: name}] = drift.Scaler{Routed: true}
	}
	return targets
}
