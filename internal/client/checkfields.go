package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
	"holdfast/internal/refusal"
	"holdfast/internal/watch"
)

// survey gathers what is refused in the Flux objects of one namespace, or of all.
type survey struct {
	*Client
	namespace string
	examined  int
	checks    []Check
}

// checkFields reads specs, since the statuses may be Flux's.
func (c *Client) checkFields(ctx context.Context, namespace string) []Check {
	s := &survey{Client: c, namespace: namespace}
	examine(ctx, s, object.GitRepository, func(g *sourcev1.GitRepository) refusal.Fields { return refusal.GitRepository(g.Spec) })
	examine(ctx, s, object.OCIRepository, func(o *sourcev1.OCIRepository) refusal.Fields { return refusal.OCIRepository(o.Spec) })
	examine(ctx, s, object.Bucket, func(b *sourcev1.Bucket) refusal.Fields { return refusal.Bucket(b.Spec) })
	repositories := examine(ctx, s, object.HelmRepository, func(h *sourcev1.HelmRepository) refusal.Fields { return refusal.HelmRepository(h.Spec) })
	examine(ctx, s, object.HelmChart, func(chart *sourcev1.HelmChart) refusal.Fields {
		return refusal.HelmChart(chart.Spec, repositories[object.SourceID(chart.Namespace, chart.Spec.SourceRef.Kind, "", chart.Spec.SourceRef.Name)])
	})
	examine(ctx, s, object.ImageRepository, func(r *reflectorv1.ImageRepository) refusal.Fields { return refusal.ImageRepository(r.Spec) })
	examine(ctx, s, object.HelmRelease, func(r *helmv2.HelmRelease) refusal.Fields { return refusal.HelmRelease(r.Spec) })
	examine(ctx, s, object.Provider, func(p *v1beta3.Provider) refusal.Fields { return refusal.Provider(p.Spec) })
	s.examineKeys(ctx, examine(ctx, s, object.Kustomization, func(k *kustomizev1.Kustomization) refusal.Fields { return refusal.Kustomization(k.Spec) }))
	if !slices.ContainsFunc(s.checks, func(check Check) bool { return check.Result != CheckLimited }) {
		s.add(CheckOK, "", "none is refused; sources and units read %s: %d", placeOf(namespace), s.examined)
	}
	return s.checks
}

func (s *survey) add(result CheckResult, remedy, format string, args ...any) {
	s.checks = append(s.checks, Check{"fields", result, fmt.Sprintf(format, args...), remedy})
}

// examine judges each object of a kind, and returns them.
func examine[T any](ctx context.Context, s *survey, kind schema.GroupKind, judge func(*T) refusal.Fields) map[object.ID]*T {
	typed := map[object.ID]*T{}
	for _, live := range s.list(ctx, kind) {
		id, obj := object.IDOf(&live), new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, obj); err != nil {
			s.add(CheckFailed, "correct the object", "%s cannot be read as %s: %v", id, neededVersion(kind), err)
			continue
		}
		s.examined, typed[id] = s.examined+1, obj
		if fields := judge(obj); fields != nil {
			remedy := "remove it from the spec"
			if owner, owned := object.LabelledOwner(object.HelmRelease, live.GetLabels()); owned && id.Is(object.HelmChart) {
				remedy = "remove it from spec.chart of " + owner.String()
			}
			s.add(CheckFailed, remedy+", or Holdfast does nothing for this object", "%s: %s", id, fields)
		}
	}
	return typed
}

// list returns the objects of a kind. If it cannot, it adds a check that says so.
func (s *survey) list(ctx context.Context, kind schema.GroupKind) []object.Object {
	resource, err := s.api.Resource(object.NewID(kind, s.namespace, ""), neededVersion(kind))
	if err == nil {
		list, listErr := resource.List(ctx, metav1.ListOptions{})
		if err = listErr; err == nil {
			return list.Items
		}
	}
	switch {
	case errors.Is(err, watch.ErrNotServed):
	case apierrors.IsForbidden(err) && kind == object.ImageRepository:
		s.add(CheckLimited, "ask for list on imagerepositories", "you may not see whether an ImageRepository is refused")
	case apierrors.IsForbidden(err) && kind == object.Provider:
		s.add(CheckLimited, "ask for list on providers", "you may not see whether a Provider is refused")
	case apierrors.IsForbidden(err):
		s.add(CheckUnknown, "ask for "+describeRights(rightsTo("list", s.namespace, kind))+", or name another namespace with -n", "you may not read any %s", kind.Kind)
	default:
		s.add(CheckUnknown, "try again", "cannot list %s: %v", kind.Kind, err)
	}
	return nil
}

// examineKeys looks at the names of the entries in each decryption Secret.
func (s *survey) examineKeys(ctx context.Context, units map[object.ID]*kustomizev1.Kustomization) {
	secrets := object.Set{}
	for id, k := range units {
		if decryption := k.Spec.Decryption; decryption != nil && decryption.SecretRef != nil {
			secrets[object.ID{Kind: "Secret", Namespace: id.Namespace, Name: decryption.SecretRef.Name}] = true
		}
	}
	for _, id := range secrets.Sorted() {
		secret, err := s.api.Get(ctx, id, "v1")
		switch {
		case apierrors.IsForbidden(err):
			s.add(CheckLimited, "ask for get on secrets in "+id.Namespace, "you may not see whether %s names a key service", id)
		case err != nil:
			s.add(CheckUnknown, "try again", "cannot read %s: %v", id, err)
		case secret != nil:
			for _, name := range slices.Sorted(maps.Keys(object.Map(secret.Object, "data"))) {
				if fields := refusal.DecryptionKey(name); fields != nil {
					s.add(CheckFailed, "remove the entry, and encrypt with an age or a PGP key", "%s: %s", id, fields)
				}
			}
		}
	}
}
