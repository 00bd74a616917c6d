package e2e

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/drift/drifttest"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// The in-memory server of the drift package's tests has few of the real one's defaults and checks.
func TestOneHealLeavesNoDrift(t *testing.T) {
	sandbox := Shared(t)
	api, err := watch.Connect(sandbox.Config)
	if err != nil {
		t.Fatal(err)
	}
	server := driftServer{t.Context(), api, sandbox.Namespace(t)}
	for seed := range uint64(42) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { drifttest.Check(t, server, seed) })
	}
}

// driftServer is one namespace of the sandbox. Its writes try again when they
// lose a race to the Deployment controller's status.
type driftServer struct {
	ctx       context.Context
	api       *watch.API
	namespace string
}

func (s driftServer) resource(obj *object.Object) (dynamic.ResourceInterface, error) {
	kind := obj.GroupVersionKind()
	return s.api.Resource(object.NewID(kind.GroupKind(), s.namespace, obj.GetName()), kind.Version)
}

func (s driftServer) Apply(body *object.Object, manager string) (*object.Object, error) {
	resource, err := s.resource(body)
	if err != nil {
		return nil, err
	}
	return resource.Apply(s.ctx, body.GetName(), body, metav1.ApplyOptions{FieldManager: manager, Force: true})
}

func (s driftServer) Update(name *object.Object, manager string, edit func(*object.Object)) (live *object.Object, err error) {
	resource, err := s.resource(name)
	if err != nil {
		return nil, err
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if live, err = resource.Get(s.ctx, name.GetName(), metav1.GetOptions{}); err != nil {
			return err
		}
		edit(live)
		live, err = resource.Update(s.ctx, live, metav1.UpdateOptions{FieldManager: manager})
		return err
	})
	return live, err
}

func (s driftServer) Heal(applied drift.Applied, live *object.Object, rules drift.Rules) (*object.Object, drift.Baseline, bool, error) {
	applied.Manifest = applied.Manifest.DeepCopy()
	applied.Manifest.SetNamespace(s.namespace)
	var healed cluster.Healed
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		healed, err = cluster.Heal(s.ctx, s.api, applied, live, rules)
		return err
	})
	return healed.Live, healed.Baseline, len(healed.Restored) > 0, err
}
