// Package install puts Holdfast into a cluster, and takes it out again. Start at [Options.Manifests].
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"holdfast/deploy"
	"holdfast/internal/cluster"
	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

const (
	// Manager is the field manager of all that this package writes.
	Manager = "holdfast"
	// Account is the reconciler's ServiceAccount.
	Account = "holdfast"
	// own selects the objects of an installation.
	own = "app.kubernetes.io/name=holdfast"
)

// Options describes an installation, or one shard of it.
type Options struct {
	Namespace, Image, Shard string
	Replicas                int32
	// Flags are added to those of holdfast run.
	Flags []string
}

// parts is deploy/holdfast.yaml.
type parts struct {
	account           corev1.ServiceAccount
	binding           rbacv1.ClusterRoleBinding
	policy            networkingv1.NetworkPolicy
	service, webhooks corev1.Service
	deployment        appsv1.Deployment
}

func (p *parts) all() []runtime.Object {
	return []runtime.Object{&p.account, &p.binding, &p.policy, &p.service, &p.webhooks, &p.deployment}
}

func stock() (*parts, error) {
	p := &parts{}
	file, err := object.Decode("holdfast.yaml", deploy.Reconciler, object.Kustomize)
	for i := 0; err == nil && i < len(file.Manifests); i++ {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(file.Manifests[i].Object.Object, p.all()[i])
	}
	return p, err
}

// Manifests returns the reconciler's objects, in the order to apply them.
func (o Options) Manifests() ([]runtime.Object, error) {
	p, err := stock()
	if err != nil {
		return nil, err
	}
	name, spec := cluster.LeaseOf(o.Shard), &p.deployment.Spec
	for _, namespace := range []*string{&p.account.Namespace, &p.binding.Subjects[0].Namespace, &p.policy.Namespace, &p.service.Namespace, &p.webhooks.Namespace, &p.deployment.Namespace} {
		*namespace = o.Namespace
	}
	p.service.Name, p.deployment.Name, spec.Selector.MatchLabels["app"], spec.Template.Labels["app"] = name, deploymentName(o.Shard), name, name
	p.webhooks.Name = name + webhooksSuffix
	container := &spec.Template.Spec.Containers[0]
	if spec.Replicas, container.Image = &o.Replicas, o.Image; o.Shard != "" {
		container.Args = append(container.Args, shardFlag+o.Shard)
	}
	container.Args = append(container.Args, o.Flags...)
	return p.all(), nil
}

const shardFlag = "--shard="

func deploymentName(shard string) string { return cluster.LeaseOf(shard) + "-controller" }

// Present returns the options that a shard was installed with, or nil if it is not installed.
func Present(ctx context.Context, api *watch.API, namespace, shard string) (*Options, error) {
	deployment, err := deploymentOf(ctx, api, namespace, deploymentName(shard))
	if err != nil || deployment == nil {
		return nil, err
	}
	p, err := stock()
	if err != nil {
		return nil, err
	}
	container := deployment.Spec.Template.Spec.Containers[0]
	flags := slices.DeleteFunc(container.Args, func(arg string) bool {
		return slices.Contains(p.deployment.Spec.Template.Spec.Containers[0].Args, arg) || strings.HasPrefix(arg, shardFlag)
	})
	return &Options{Namespace: namespace, Shard: shard, Image: container.Image, Replicas: max(1, ptr.Deref(deployment.Spec.Replicas, 1)), Flags: flags}, nil
}

func deploymentOf(ctx context.Context, api *watch.API, namespace, name string) (*appsv1.Deployment, error) {
	live, err := api.Get(ctx, object.NewID(object.Deployment, namespace, name), "v1")
	if err != nil || live == nil {
		return nil, err
	}
	var deployment appsv1.Deployment
	return &deployment, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &deployment)
}

// Apply installs or upgrades, and waits until the pods are ready.
func (o Options) Apply(ctx context.Context, api *watch.API) error {
	manifests, err := o.Manifests()
	if err == nil {
		err = Prepare(ctx, api, o.Namespace)
	}
	for i := 0; err == nil && i < len(manifests); i++ {
		_, err = api.Apply(ctx, manifests[i], Manager)
	}
	id := object.NewID(object.Deployment, o.Namespace, deploymentName(o.Shard))
	if err == nil {
		err = setPause(ctx, api, id, "null")
	}
	if err != nil {
		return err
	}
	return Await(ctx, func() (string, error) {
		live, err := api.Get(ctx, id, "v1")
		if status := health.Checks(nil).Of(live); err == nil && status.State != health.Healthy {
			return fmt.Sprintf("%s is not ready: %s", id, cmp.Or(cluster.Explain(ctx, api, id), status.Reason)), nil
		}
		return "", err
	})
}

// ErrUnfinished wraps what was being waited for when time ran out.
var ErrUnfinished = errors.New("not finished")

// Await asks until check has nothing to wait for, or fails.
func Await(ctx context.Context, check func() (waitingFor string, err error)) error {
	for last := "the cluster has not answered"; ; {
		waitingFor, err := check()
		if ctx.Err() == nil && (err != nil || waitingFor == "") {
			return err
		} else if ctx.Err() == nil {
			last = waitingFor
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %s", ErrUnfinished, last)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// Base returns the namespace and the CRDs.
func Base(namespace string) ([]runtime.Object, error) {
	all := []runtime.Object{namespaceOf(namespace)}
	crds, err := definitions()
	for _, crd := range crds {
		all = append(all, crd)
	}
	return all, err
}

func namespaceOf(name string) *corev1.Namespace {
	return &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.Namespace.Kind}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func definitions() (crds []*object.Object, err error) {
	names, _ := fs.Glob(deploy.CRDs, "crds/*.yaml") // the pattern is valid
	for _, name := range names {
		data, _ := deploy.CRDs.ReadFile(name) // it has just been listed
		file, err := object.Decode(name, data, object.Kustomize)
		if err != nil {
			return nil, err
		}
		object.AddMetadata(file.Manifests[0].Object, map[string]string{"app.kubernetes.io/part-of": "flux"}, nil)
		crds = append(crds, file.Manifests[0].Object)
	}
	return crds, nil
}

// Prepare creates the namespace and the CRDs that are missing. Those that exist stay as they are.
func Prepare(ctx context.Context, api *watch.API, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := api.Core.Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = api.Core.Namespaces().Create(ctx, namespaceOf(namespace), metav1.CreateOptions{FieldManager: Manager})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("prepare the namespace %s: %w", namespace, err)
	}
	crds, err := definitions()
	for i := 0; err == nil && i < len(crds); i++ {
		err = define(ctx, api, crds[i])
	}
	return err
}

func define(ctx context.Context, api *watch.API, crd *object.Object) error {
	kind := object.Defines(crd)[0]
	if served, err := api.Kind(kind.GroupKind(), kind.Version); err == nil && served.Version != kind.Version {
		return fmt.Errorf("the cluster's CRD %s serves %s and not %s; upgrade Flux's CRDs first", crd.GetName(), served.Version, kind.Version)
	} else if err == nil {
		return nil
	}
	resource, err := api.Resource(object.IDOf(crd), "v1")
	if err != nil {
		return err
	}
	if _, err := resource.Create(ctx, crd, metav1.CreateOptions{FieldManager: Manager}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("install the CRD %s: %w", crd.GetName(), err)
	}
	return api.AwaitKind(ctx, kind)
}
