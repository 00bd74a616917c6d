package drift_test

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	"holdfast/internal/drift"
	"holdfast/internal/drift/drifttest"
	"holdfast/internal/object"
)

func TestOneHealLeavesNoDrift(t *testing.T) {
	for seed := range uint64(240) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { drifttest.Check(t, server{}, seed) })
	}
}

// server holds objects by name, behind the API server's own field manager.
type server map[string]*object.Object

var builtInTypes = applyconfigurations.NewTypeConverter(scheme.Scheme)

func fieldManager(obj *object.Object) *managedfields.FieldManager {
	if kind := obj.GroupVersionKind(); scheme.Scheme.Recognizes(kind) {
		return managedfieldstest.NewFakeFieldManager(builtInTypes, kind)
	}
	return managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), obj.GroupVersionKind())
}

func (s server) Apply(body *object.Object, manager string) (*object.Object, error) {
	live := s[body.GetName()].DeepCopy()
	if live == nil {
		live = &object.Object{}
		live.SetGroupVersionKind(body.GroupVersionKind())
	}
	merged, err := fieldManager(body).Apply(live, body.DeepCopy(), manager, true)
	if err != nil {
		return nil, err
	}
	return s.store(merged)
}

func (s server) Update(name *object.Object, manager string, edit func(*object.Object)) (*object.Object, error) {
	live := s[name.GetName()]
	edited := live.DeepCopy()
	edit(edited)
	edited, err := admit(edited)
	if err != nil {
		return nil, err
	}
	tracked, err := fieldManager(live).Update(live.DeepCopy(), edited, manager)
	if err != nil {
		return nil, err
	}
	return s.store(tracked)
}

func (s server) store(obj runtime.Object) (*object.Object, error) {
	stored, err := admit(obj.(*object.Object))
	if err != nil {
		return nil, err
	}
	s[stored.GetName()] = stored
	return stored.DeepCopy(), nil
}

// Heal takes the steps of cluster.Heal.
func (s server) Heal(applied drift.Applied, live *object.Object, rules drift.Rules) (*object.Object, drift.Baseline, bool, error) {
	verdict := drift.Judge(applied, live, rules)
	if len(verdict.Only(drift.Restore)) == 0 {
		return live, applied.Baseline, false, nil
	}
	write := drift.Recreate(applied)
	if live != nil {
		write = drift.Prepare(applied, live, rules, verdict)
	}
	answer, err := s.send(write, rules.Manager)
	if err != nil {
		return nil, drift.Baseline{}, true, err
	}
	baseline := drift.NewBaseline(applied.Manifest, answer, rules.Manager, write.Kept)
	baseline.Hooked, baseline.Inherited = applied.Hooked, applied.Inherited
	return answer, baseline, true, nil
}

func (s server) send(write drift.Write, manager string) (*object.Object, error) {
	if write.ManagedFields != nil {
		if _, err := s.Update(write.Body, manager, func(obj *object.Object) { obj.SetManagedFields(write.ManagedFields) }); err != nil {
			return nil, err
		}
	}
	return s.Apply(write.Body, manager)
}

// admit respells an object through its Go type, with a few of the real defaults and checks.
func admit(obj *object.Object) (*object.Object, error) {
	if !scheme.Scheme.Recognizes(obj.GroupVersionKind()) {
		return obj, nil
	}
	typed, err := scheme.Scheme.New(obj.GroupVersionKind())
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed)
	}
	if err != nil {
		return nil, err
	}
	switch typed := typed.(type) {
	case *corev1.Service:
		for i := range typed.Spec.Ports {
			port := &typed.Spec.Ports[i]
			orElse(&port.Protocol, corev1.ProtocolTCP)
			orElse(&port.TargetPort, intstr.FromInt32(port.Port))
		}
	case *appsv1.Deployment:
		orElse(&typed.Spec.Replicas, new(int32(1)))
		orElse(&typed.Spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
		for i := range typed.Spec.Template.Spec.Containers {
			container := &typed.Spec.Template.Spec.Containers[i]
			if container.Image == "" {
				return nil, errors.New("a container needs an image")
			}
			orElse(&container.ImagePullPolicy, corev1.PullIfNotPresent)
			for i := range container.Ports {
				orElse(&container.Ports[i].Protocol, corev1.ProtocolTCP)
			}
		}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &object.Object{Object: content}, err
}

func orElse[T comparable](field *T, fallback T) {
	if *field == *new(T) {
		*field = fallback
	}
}
