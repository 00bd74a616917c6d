package controller

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/deploy"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

const ownManager = "holdfast"

// install creates the namespace and the CRDs that are missing. Those that exist stay as they are.
func install(ctx context.Context, api *watch.API, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := api.Core.Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = api.Core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{FieldManager: ownManager})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("prepare the namespace %s: %w", namespace, err)
	}
	names, err := fs.Glob(deploy.CRDs, "crds/*.yaml")
	for i := 0; err == nil && i < len(names); i++ {
		err = installCRD(ctx, api, names[i])
	}
	return err
}

func installCRD(ctx context.Context, api *watch.API, name string) error {
	data, err := deploy.CRDs.ReadFile(name)
	if err != nil {
		return err
	}
	file, err := object.Decode(name, data, object.Kustomize)
	if err != nil {
		return err
	}
	crd := file.Manifests[0]
	kind := object.Defines(crd.Object)[0]
	if served, err := api.Kind(kind.GroupKind(), kind.Version); err == nil && served.Version != kind.Version {
		return fmt.Errorf("the cluster's CRD %s serves %s and not %s; upgrade Flux's CRDs first", crd.GetName(), served.Version, kind.Version)
	} else if err == nil {
		return nil
	}
	resource, err := api.Resource(crd.ID(), "v1")
	if err != nil {
		return err
	}
	object.AddMetadata(crd.Object, map[string]string{"app.kubernetes.io/part-of": "flux"}, nil)
	if _, err := resource.Create(ctx, crd.Object, metav1.CreateOptions{FieldManager: ownManager}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("install the CRD %s: %w", crd.GetName(), err)
	}
	slog.Info("installed a CRD", "name", crd.GetName())
	return api.AwaitKind(ctx, kind)
}

// Root names the repository that everything else comes from.
type Root struct{ URL, Branch, Path string }

// create writes the root source and Kustomization, under the names that flux bootstrap uses.
func (r Root) create(ctx context.Context, api *watch.API, namespace string) error {
	if r.URL == "" {
		return nil
	}
	metadata := metav1.ObjectMeta{Name: namespace, Namespace: namespace}
	for _, typed := range []runtime.Object{
		&sourcev1.GitRepository{
			TypeMeta: metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.GitRepositoryKind}, ObjectMeta: metadata,
			Spec: sourcev1.GitRepositorySpec{URL: r.URL, Reference: &sourcev1.GitRepositoryRef{Branch: r.Branch}, Interval: metav1.Duration{Duration: time.Minute}},
		},
		&kustomizev1.Kustomization{
			TypeMeta: metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: kustomizev1.KustomizationKind}, ObjectMeta: metadata,
			Spec: kustomizev1.KustomizationSpec{
				Path: r.Path, Prune: true, Interval: metav1.Duration{Duration: 10 * time.Minute},
				SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: namespace},
			},
		},
	} {
		if err := applyRoot(ctx, api, typed, namespace); err != nil {
			return fmt.Errorf("create the root %s from --url, --branch and --path: %w", typed.GetObjectKind().GroupVersionKind().Kind, err)
		}
	}
	return nil
}

func applyRoot(ctx context.Context, api *watch.API, typed runtime.Object, namespace string) error {
	live, err := api.Get(ctx, object.NewID(typed.GetObjectKind().GroupVersionKind().GroupKind(), namespace, namespace), "v1")
	if err != nil {
		return err
	}
	if live != nil {
		// Once the repository declares its own root, Git has the say and not the flags.
		if _, declared := object.LabelledOwner(object.Kustomization, live.GetLabels()); declared {
			return nil
		}
	}
	_, err = applyOwned(ctx, api, typed, ownManager)
	return err
}
