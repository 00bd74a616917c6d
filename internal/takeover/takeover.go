// Package takeover knows Flux's controllers, and the record of their replacement.
//
// The field managers of the two engines have the same names, so they would not notice each other. The reconciler
// and holdfast migrate both go by this package to keep them apart. Start at [Look].
package takeover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Components are the controllers that Holdfast replaces. The one that would restore the others comes first.
var Components = []string{
	"kustomize-controller", "helm-controller", "source-controller", "source-watcher", "notification-controller",
	"image-automation-controller", "image-reflector-controller",
}

// LeaseOf returns the name of a component's lease.
func LeaseOf(component string) string { return component + "-leader-election" }

// componentOf returns the place in [Components] of a Deployment's name, which may be that of a shard, or -1.
func componentOf(name string) int {
	return slices.IndexFunc(Components, func(component string) bool { return name == component || strings.HasPrefix(name, component+"-") })
}

// Overlay scales Flux's controllers to zero in a render, such as that of gotk-components.yaml.
func Overlay(manifests []object.Manifest, namespace string) {
	for _, manifest := range manifests {
		if id := manifest.ID(); id.Is(object.Deployment) && id.Namespace == namespace && componentOf(id.Name) >= 0 {
			_ = unstructured.SetNestedField(manifest.Object.Object, int64(0), "spec", "replicas") // the server refuses a spec that is no map
		}
	}
}

const (
	// RecordName is that of the ConfigMap which holds the [Record].
	RecordName = "holdfast-takeover"
	recordKey  = "takeover.json"
	format     = 1
)

// Record says that holdfast migrate has given the cluster to Holdfast.
type Record struct {
	Format int `json:"format"`
	// Replicas are those that each of Flux's Deployments had.
	Replicas map[string]int32 `json:"replicas"`
	// Returning is set while the cluster goes back to Flux.
	Returning bool `json:"returning,omitempty"`
}

// State is Flux as one namespace has it.
type State struct {
	// Record is nil if there has been no takeover.
	Record *Record
	// Controllers are in the order of [Components].
	Controllers []appsv1.Deployment
	// These list the Deployments in other namespaces: Flux's that have replicas, and Holdfast's.
	FluxElsewhere, HoldfastElsewhere []object.ID

	api       *watch.API
	namespace string
}

// Look reads the state.
func Look(ctx context.Context, api *watch.API, namespace string) (State, error) {
	s := State{api: api, namespace: namespace}
	stored, err := api.Core.ConfigMaps(namespace).Get(ctx, RecordName, metav1.GetOptions{})
	if err == nil {
		s.Record, err = decode(stored.Data[recordKey])
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return s, fmt.Errorf("read ConfigMap/%s/%s: %w", namespace, RecordName, err)
	}
	_, err = api.List(ctx, watch.Query{Kind: object.Deployment, Namespace: namespace}, func(obj *object.Object) {
		var deployment appsv1.Deployment
		if componentOf(obj.GetName()) >= 0 && runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &deployment) == nil {
			s.Controllers = append(s.Controllers, deployment)
		}
	})
	slices.SortStableFunc(s.Controllers, func(a, b appsv1.Deployment) int { return componentOf(a.Name) - componentOf(b.Name) })
	if err != nil {
		return s, err
	}
	_, err = api.List(ctx, watch.Query{Kind: object.Deployment, Labels: "app.kubernetes.io/part-of=flux"}, func(obj *object.Object) {
		switch id := object.IDOf(obj); {
		case id.Namespace == namespace:
		case obj.GetLabels()["app.kubernetes.io/name"] == "holdfast":
			s.HoldfastElsewhere = append(s.HoldfastElsewhere, id)
		case componentOf(id.Name) >= 0 && object.Map(obj.Object, "spec")["replicas"] != int64(0):
			s.FluxElsewhere = append(s.FluxElsewhere, id)
		}
	})
	return s, err
}

// Misplaced is an error if the cluster's engine is in another namespace.
func (s State) Misplaced() error {
	if others := slices.Concat(s.HoldfastElsewhere, s.FluxElsewhere); len(others) > 0 {
		return fmt.Errorf("%s serves this cluster, which takes one engine; pass -n %s", others[0], others[0].Namespace)
	}
	return nil
}

func decode(text string) (*Record, error) {
	var record Record
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		return nil, fmt.Errorf("%w; delete it, and run holdfast migrate again", err)
	}
	if record.Format > format {
		return nil, errors.New("it was written by a newer Holdfast; run that version")
	}
	return &record, nil
}

// TakenOver reports whether Flux is to be kept stopped.
func (s State) TakenOver() bool { return s.Record != nil && !s.Record.Returning }

// Returning reports whether the cluster is on its way back to Flux.
func (s State) Returning() bool { return s.Record != nil && s.Record.Returning }

// Replicas returns how many pods a controller is meant to have.
func Replicas(controller appsv1.Deployment) int32 { return ptr.Deref(controller.Spec.Replicas, 1) }

// Wanted lists the controllers that are meant to have pods.
func (s State) Wanted() (names []string) {
	for _, controller := range s.Controllers {
		if Replicas(controller) > 0 {
			names = append(names, controller.Name)
		}
	}
	return names
}

// Running lists the controllers that have pods, or are meant to.
func (s State) Running() (names []string) {
	for _, c := range s.Controllers {
		if Replicas(c)+c.Status.Replicas+ptr.Deref(c.Status.TerminatingReplicas, 0) > 0 {
			names = append(names, c.Name)
		}
	}
	return names
}

// Silence scales every controller to zero.
func (s State) Silence(ctx context.Context) (err error) {
	for _, name := range s.Wanted() {
		err = errors.Join(err, s.Scale(ctx, name, 0))
	}
	return err
}

// Scale sets the replicas of a Deployment.
func (s State) Scale(ctx context.Context, name string, replicas int32) error {
	id := object.NewID(object.Deployment, s.namespace, name)
	resource, err := s.api.Resource(id, "")
	if err == nil {
		_, err = resource.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{FieldManager: "holdfast"})
	}
	if err != nil {
		return fmt.Errorf("scale %s to %d: %w", id, replicas, err)
	}
	return nil
}

// Write stores the record.
func (s State) Write(ctx context.Context, record Record) error {
	record.Format = format
	text, _ := json.Marshal(record) // numbers always encode
	_, err := s.api.Apply(ctx, &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.ConfigMap.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: RecordName, Namespace: s.namespace}, Data: map[string]string{recordKey: string(text)},
	}, "holdfast")
	return err
}

// Erase deletes the record.
func (s State) Erase(ctx context.Context) error {
	return s.api.Delete(ctx, object.NewID(object.ConfigMap, s.namespace, RecordName), "")
}
