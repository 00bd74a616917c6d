package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// systemNamespace is where the reconciler keeps its records and leases.
const systemNamespace = "flux-system"

// discard begins to remove a namespace, its Flux objects first so that they
// stop healing. It does its best: Reset deals with whatever stays.
func (s *Sandbox) discard(ctx context.Context, namespace string) {
	resources, _ := s.fluxResources()
	for _, resource := range resources {
		_ = s.Dynamic.Resource(resource).Namespace(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	}
	_ = s.Client.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{})
}

// Reset removes every Flux object, all that the reconciler remembers, and the
// cluster-wide leftovers that would get in a later test's way. No reconciler
// may be running.
func (s *Sandbox) Reset(t testing.TB) {
	t.Helper()
	ctx := t.Context()
	if err := Eventually(func() error {
		// Webhooks go first, since they could refuse the rest.
		return errors.Join(s.deleteWebhooks(ctx), s.deleteFluxObjects(ctx), s.deleteState(ctx), s.deleteClusterWide(ctx))
	}); err != nil {
		t.Fatalf("reset the cluster: %v", err)
	}
}

func (s *Sandbox) deleteWebhooks(ctx context.Context) error {
	admission := s.Client.AdmissionregistrationV1()
	return errors.Join(
		admission.ValidatingWebhookConfigurations().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		admission.MutatingWebhookConfigurations().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	)
}

func (s *Sandbox) deleteFluxObjects(ctx context.Context) error {
	resources, err := s.fluxResources()
	if err != nil {
		return err
	}
	for _, resource := range resources {
		if err := s.forceDelete(ctx, resource); err != nil {
			return fmt.Errorf("delete %s: %w", resource.Resource, err)
		}
	}
	return nil
}

// forceDelete deletes all objects of a resource, whatever their finalizers.
func (s *Sandbox) forceDelete(ctx context.Context, resource schema.GroupVersionResource) error {
	list, err := s.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, object := range list.Items {
		objects := s.Dynamic.Resource(resource).Namespace(object.GetNamespace())
		_, err := objects.Patch(ctx, object.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		if err == nil {
			err = objects.Delete(ctx, object.GetName(), metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// deleteState deletes the records, the leases that a killed reconciler left, and what an installation or a takeover did.
func (s *Sandbox) deleteState(ctx context.Context) error {
	records := metav1.ListOptions{LabelSelector: "holdfast.dev/record"}
	return errors.Join(
		s.Client.CoreV1().Secrets(systemNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, records),
		s.Client.AppsV1().Deployments(systemNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		s.Client.CoreV1().ConfigMaps(systemNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"}),
		s.Client.CoordinationV1().Leases(systemNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	)
}

// deleteClusterWide deletes what units made of the kinds whose names charts reuse.
func (s *Sandbox) deleteClusterWide(ctx context.Context) error {
	var errs []error
	for _, owner := range []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"} {
		owned := metav1.ListOptions{LabelSelector: owner}
		errs = append(errs,
			s.Client.RbacV1().ClusterRoles().DeleteCollection(ctx, metav1.DeleteOptions{}, owned),
			s.Client.RbacV1().ClusterRoleBindings().DeleteCollection(ctx, metav1.DeleteOptions{}, owned),
			s.Client.NetworkingV1().IngressClasses().DeleteCollection(ctx, metav1.DeleteOptions{}, owned),
		)
	}
	return errors.Join(errs...)
}
