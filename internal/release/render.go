package release

import (
	"context"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
	"holdfast/internal/render"
	"holdfast/internal/watch"
)

// RenderSpec returns what a HelmRelease says about its render. The caller adds what the cluster does.
func RenderSpec(r *helmv2.HelmRelease, values map[string]any, install bool) render.ReleaseSpec {
	target, skipSchema := TargetOf(r), r.GetUpgrade().DisableSchemaValidation
	if install {
		skipSchema = r.GetInstall().DisableSchemaValidation
	}
	return render.ReleaseSpec{
		Release: common.ReleaseOptions{Name: target.Name, Namespace: target.Namespace, Revision: 1, IsInstall: install, IsUpgrade: !install},
		Values:  values, SkipSchema: skipSchema, PostRenderers: r.Spec.PostRenderers, Strategy: r.Spec.PostRenderStrategy,
	}
}

// Capabilities lists what the cluster serves, and what the given CRDs are about to add.
func Capabilities(api *watch.API, crds []object.Manifest) (*common.Capabilities, error) {
	served, err := api.Served()
	if err != nil {
		return nil, err
	}
	versions := map[string]bool{}
	add := func(kind schema.GroupVersionKind) {
		versions[kind.GroupVersion().String()], versions[kind.GroupVersion().String()+"/"+kind.Kind] = true, true
	}
	for _, kinds := range served.Kinds {
		for _, kind := range kinds {
			add(kind.GroupVersionKind)
		}
	}
	for _, manifest := range crds {
		for _, kind := range object.Defines(manifest.Object) {
			add(kind)
		}
	}
	return &common.Capabilities{
		APIVersions: slices.Sorted(maps.Keys(versions)), HelmVersion: common.DefaultCapabilities.HelmVersion,
		KubeVersion: common.KubeVersion{Version: served.Server.GitVersion, Major: served.Server.Major, Minor: served.Server.Minor},
	}, nil
}

// Lookup serves templates with the identity that ctx carries. The values of the Secrets that it finds go to secrets.
func Lookup(ctx context.Context, api *watch.API, secrets *object.Secrets) render.Lookup {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		wanted := schema.FromAPIVersionAndKind(apiVersion, kind)
		served, err := api.Kind(wanted.GroupKind(), wanted.Version)
		if err != nil {
			return nil, err
		}
		if !served.Namespaced {
			namespace = ""
		}
		resource := api.Dynamic.Resource(served.Resource).Namespace(namespace)
		if name == "" {
			list, err := resource.List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			for _, item := range list.Items {
				secrets.AddObject(&item)
			}
			return list.UnstructuredContent(), nil
		}
		found, err := resource.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return map[string]any{}, nil
		} else if err != nil {
			return nil, err
		}
		secrets.AddObject(found)
		return found.Object, nil
	}
}
