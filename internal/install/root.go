package install

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Root names the repository that everything else comes from.
type Root struct {
	URL, Branch, Path string
	// Secret has the repository's credentials, and Account is the one that the root acts as. Either may be "".
	Secret, Account string
}

var scpLike = regexp.MustCompile(`^([\w.-]+@[\w.-]+):(.+)$`)

// Address returns the URL as a GitRepository takes it.
func (r Root) Address() string {
	if parts := scpLike.FindStringSubmatch(r.URL); parts != nil {
		return "ssh://" + parts[1] + "/" + strings.TrimPrefix(parts[2], "/")
	}
	return r.URL
}

// IsSSH reports whether the repository needs a key.
func (r Root) IsSSH() bool { return strings.HasPrefix(r.Address(), "ssh://") }

// Manifests returns the root source and Kustomization, under the names that flux bootstrap uses. Without a URL there are none.
func (r Root) Manifests(namespace string) []runtime.Object {
	if r.URL == "" {
		return nil
	}
	metadata := metav1.ObjectMeta{Name: namespace, Namespace: namespace}
	repository := &sourcev1.GitRepository{
		TypeMeta: metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.GitRepositoryKind}, ObjectMeta: metadata,
		Spec: sourcev1.GitRepositorySpec{URL: r.Address(), Reference: &sourcev1.GitRepositoryRef{Branch: r.Branch}, Interval: metav1.Duration{Duration: time.Minute}},
	}
	if r.Secret != "" {
		repository.Spec.SecretRef = &meta.LocalObjectReference{Name: r.Secret}
	}
	return []runtime.Object{repository, &kustomizev1.Kustomization{
		TypeMeta: metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: kustomizev1.KustomizationKind}, ObjectMeta: metadata,
		Spec: kustomizev1.KustomizationSpec{
			Path: r.Path, Prune: true, Interval: metav1.Duration{Duration: 10 * time.Minute}, ServiceAccountName: r.Account,
			SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: namespace},
		},
	}}
}

// Create writes the root. Once the repository declares its own, Git has the say and not the flags.
func (r Root) Create(ctx context.Context, api *watch.API, namespace string) error {
	if r.URL == "" && r.Account != "" {
		return r.empower(ctx, api, object.NewID(object.Kustomization, namespace, namespace))
	}
	for _, typed := range r.Manifests(namespace) {
		kind := typed.GetObjectKind().GroupVersionKind()
		live, err := api.Get(ctx, object.NewID(kind.GroupKind(), namespace, namespace), kind.Version)
		if live != nil {
			if _, declared := object.LabelledOwner(object.Kustomization, live.GetLabels()); declared {
				continue
			}
		}
		if err == nil {
			_, err = api.Apply(ctx, typed, Manager)
		}
		if err != nil {
			return fmt.Errorf("create the root %s from --url, --branch and --path: %w", kind.Kind, err)
		}
	}
	return nil
}

// empower names the account in a root that an earlier install made, and that a new default account would leave with no rights.
func (r Root) empower(ctx context.Context, api *watch.API, id object.ID) error {
	live, err := api.Get(ctx, id, "")
	if err != nil || live == nil || object.Text(live.Object, "spec", "serviceAccountName") != "" {
		return err
	}
	if owner, declared := object.LabelledOwner(object.Kustomization, live.GetLabels()); declared {
		return fmt.Errorf("%s names no account, and would lose its rights to the default one; first set serviceAccountName: %s where %s declares it", id, r.Account, owner)
	}
	return merge(ctx, api, id, fmt.Sprintf(`{"spec":{"serviceAccountName":%q}}`, r.Account))
}
