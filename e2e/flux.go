package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/yaml"
)

// asFlux makes a write look like one by the flux CLI, and not like a hand edit.
var asFlux = metav1.PatchOptions{FieldManager: "flux"}

const (
	repoManifest = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo}
spec: {url: %q, ref: {branch: main}, interval: 1h}`

	rootManifest = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: root}
spec: {path: %q, sourceRef: {kind: GitRepository, name: repo}, prune: true, interval: 1h}`
)

// Bootstrap applies the GitRepository "repo" and the Kustomization "root".
// Their intervals are too long to play a part in any test.
func (s *Sandbox) Bootstrap(ctx context.Context, namespace, url, path string) error {
	if err := s.apply(ctx, Ref{namespace, "gitrepositories", "repo"}, fmt.Sprintf(repoManifest, url)); err != nil {
		return err
	}
	return s.apply(ctx, Ref{namespace, "kustomizations", "root"}, fmt.Sprintf(rootManifest, path))
}

func (s *Sandbox) apply(ctx context.Context, ref Ref, manifest string) error {
	objects, err := s.objects(ref)
	if err != nil {
		return err
	}
	force := asFlux
	force.Force = new(true)
	_, err = objects.Patch(ctx, ref.Name, types.ApplyPatchType, []byte(manifest), force)
	return err
}

// Reconcile asks for a Flux object to be reconciled, and waits until it says
// that it has been, well or badly.
func (s *Sandbox) Reconcile(ctx context.Context, ref Ref) error {
	objects, err := s.objects(ref)
	if err != nil {
		return err
	}
	token := time.Now().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, token)
	if _, err := objects.Patch(ctx, ref.Name, types.MergePatchType, patch, asFlux); err != nil {
		return err
	}
	return s.Await(ctx, ref, ".status.lastHandledReconcileAt", token)
}

// Revisions returns the status of each revision in Helm's storage, oldest first.
func (s *Sandbox) Revisions(ctx context.Context, namespace, release string) ([]string, error) {
	secrets, err := s.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + release})
	if err != nil {
		return nil, err
	}
	byVersion := map[int]string{}
	for _, secret := range secrets.Items {
		version, err := strconv.Atoi(secret.Labels["version"])
		if err != nil {
			return nil, fmt.Errorf("read the revision of Secret %s: %w", secret.Name, err)
		}
		byVersion[version] = secret.Labels["status"]
	}
	var statuses []string
	for _, version := range slices.Sorted(maps.Keys(byVersion)) {
		statuses = append(statuses, byVersion[version])
	}
	return statuses, nil
}

// FluxStatus returns the status of each Flux object in a namespace (or in all,
// for "") as YAML, to explain a failure.
func (s *Sandbox) FluxStatus(ctx context.Context, namespace string) (string, error) {
	resources, err := s.fluxResources()
	if err != nil {
		return "", err
	}
	statuses := map[string]any{}
	for _, resource := range resources {
		list, err := s.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		for _, o := range list.Items {
			title := fmt.Sprintf("%s %s/%s, generation %d", o.GetKind(), o.GetNamespace(), o.GetName(), o.GetGeneration())
			statuses[title] = o.Object["status"]
		}
	}
	text, err := yaml.Marshal(statuses)
	return string(text), err
}

// fluxResources lists the Flux kinds that the cluster serves just now.
func (s *Sandbox) fluxResources() ([]schema.GroupVersionResource, error) {
	lists, err := s.Client.Discovery().ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	var resources []schema.GroupVersionResource
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil || !strings.HasSuffix(version.Group, ".fluxcd.io") {
			continue
		}
		for _, resource := range list.APIResources {
			resources = append(resources, version.WithResource(resource.Name))
		}
	}
	return resources, nil
}
