package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/watch"
)

const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// objectsOf returns the objects of a revision as Helm would write them. For an
// old revision, retired API versions are mapped to served ones, and kinds that are gone are left out.
func objectsOf(api *watch.API, stored *helm.Release, old bool) (render.Result, error) {
	result, err := render.ReleaseManifest(stored.Manifest)
	if err != nil {
		return result, err
	}
	var kept []object.Manifest
	for _, manifest := range result.Manifests {
		if manifest.GetName() == "" {
			return result, fmt.Errorf("%s: the %s has no metadata.name; only a hook may use generateName", manifest.Origin, manifest.GetKind())
		}
		Mark(manifest.Object, stored.Name, stored.Namespace)
		if old {
			kind := manifest.GroupVersionKind()
			served, err := api.Kind(kind.GroupKind(), kind.Version)
			if errors.Is(err, watch.ErrNotServed) && !definedIn(stored, kind.Group) {
				continue
			} else if err == nil {
				manifest.SetGroupVersionKind(served.GroupVersionKind)
			}
		}
		kept = append(kept, manifest)
	}
	result.Manifests = kept
	return result, cluster.Resolve(api, kept, stored.Namespace)
}

// Mark adds what Helm knows the objects of a release by.
func Mark(obj *object.Object, name, namespace string) {
	object.AddMetadata(obj, map[string]string{"app.kubernetes.io/managed-by": "Helm"}, map[string]string{nameAnnotation: name, namespaceAnnotation: namespace})
}

// definedIn reports whether the revision itself may hold the CRDs of a group.
func definedIn(stored *helm.Release, group string) bool {
	return strings.Contains(stored.Manifest, "kind: "+object.CRD.Kind) && strings.Contains(stored.Manifest, "group: "+group)
}

// plan compares a revision with the record.
func (j *Job) plan(ctx context.Context, stored *helm.Release, old bool) (plan.Plan, error) {
	result, err := objectsOf(j.API, stored, old)
	for _, manifest := range result.Manifests {
		j.Secrets.AddObject(manifest.Object)
		j.addCommonMetadata(manifest.Object)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	if !old {
		for _, notice := range result.Notices {
			j.Monitor.Notice(notice)
		}
	}
	p, err := j.Cluster.Plan(j.Unit, result.Manifests)
	if err != nil {
		return p, err
	}
	return p, j.vet(ctx, &p)
}

// vet refuses a plan with objects that the release's account may not write. Even a stored revision may be a tenant's own work.
func (j *Job) vet(ctx context.Context, p *plan.Plan) error {
	denied, err := j.Cluster.Vet(ctx, j.Unit, p)
	return cmp.Or(err, denied)
}

func (j *Job) addCommonMetadata(obj *object.Object) {
	if common := j.Spec.Spec.CommonMetadata; common != nil {
		labels, annotations := obj.GetLabels(), obj.GetAnnotations()
		object.AddMetadata(obj, common.Labels, common.Annotations)
		// Helm finds its objects by these, whatever the common metadata says.
		if annotations[nameAnnotation] != "" {
			object.AddMetadata(obj, map[string]string{"app.kubernetes.io/managed-by": labels["app.kubernetes.io/managed-by"]}, nil)
		}
	}
}

// write applies a plan, and then deletes what it no longer has.
func (j *Job) write(ctx context.Context, version int, p plan.Plan, options cluster.Options) ([]cluster.Change, error) {
	j.edit(func(r *record.Release) { r.Applied = version })
	changes, err := j.Cluster.Apply(ctx, j.Unit, p, options)
	if err != nil {
		return changes, err
	}
	deleted, err := j.Monitor.Sweep(Removal{})
	// As in Helm, an object that will not go does not fail the release. It stays in the record.
	if err != nil {
		j.Monitor.Notice(err.Error())
	}
	return append(changes, deleted...), nil
}

// adopt starts the record from a revision that someone else made, and changes no content.
func (j *Job) adopt(ctx context.Context, version int) error {
	stored, err := j.storage.read(j.storage.key(version))
	if err != nil {
		return err
	}
	j.recallAfter(ctx, version)
	p, err := j.plan(ctx, stored, true)
	if err != nil {
		return err
	}
	// Until the record names the release, nothing would keep a heal from fighting a helm command.
	j.edit(func(*record.Release) {})
	if err := errors.Join(j.Cluster.Adopt(ctx, j.Unit, p, cluster.Options{TakenOver: j.TakenOver}), j.adoptCRDs(ctx, stored.Chart)); err != nil {
		j.Records.EditHeader(j.Unit, func(header *record.Header) { header.Release = nil })
		return err
	}
	revision, _ := j.history.find(version)
	if inputs := &revision.Inputs; inputs.Content == "" {
		inputs.PostRenderers, inputs.CommonMetadata = j.Spec.Status.ObservedPostRenderersDigest, j.Spec.Status.ObservedCommonMetadataDigest
	}
	j.edit(func(r *record.Release) { r.Applied = version })
	if revision.worked() {
		j.remember(version, revision.Inputs, "")
	}
	return nil
}

// recallAfter records what later revisions, which failed, may have left behind.
// The inventory will not do: it also lists crds/, which must never be pruned.
func (j *Job) recallAfter(ctx context.Context, version int) {
	access := j.Cluster.Access(ctx, j.Unit, "patch")
	for _, revision := range j.history {
		stored, err := j.storage.read(j.storage.key(revision.Version))
		if revision.Version <= version || err != nil {
			continue
		}
		left, _ := objectsOf(j.API, stored, true) // what cannot be read was never written
		for _, manifest := range left.Manifests {
			if allowed, _ := access.To(manifest.ID()); allowed {
				j.Cluster.Recall(j.Unit, manifest.ID().Inventory(), manifest.GroupVersionKind().Version)
			}
		}
	}
}

// realign makes a stored revision the one that is healed, with no hook and no new revision.
func (j *Job) realign(ctx context.Context, version int) ([]cluster.Change, error) {
	stored, err := j.storage.read(j.storage.key(version))
	if err != nil {
		return nil, err
	}
	p, err := j.plan(ctx, stored, true)
	if err != nil {
		return nil, err
	}
	revision, _ := j.history.find(version)
	inputs, byHand := revision.Inputs, ""
	switch header, _ := j.Records.Header(j.Unit); {
	case revision.is(header.Release.Deployed):
		inputs, byHand = header.Release.Deployed.Inputs, header.Release.Deployed.ByHand
	case revision.Ours:
	case revision.RollbackOf != 0:
		byHand = byRollback
		if original, found := j.history.find(revision.RollbackOf); found {
			inputs = original.Inputs
		}
	default:
		byHand = byUpgrade
	}
	changes, err := j.write(ctx, version, p, cluster.Options{Lenient: true})
	// An object that cannot be written must not keep a fix in Git from being released.
	if err != nil && ctx.Err() == nil {
		j.Monitor.Notice(fmt.Sprintf("revision %d could not be applied in full: %v", version, err))
		byHand, err = byUpgrade, nil
	}
	if err == nil {
		j.remember(version, inputs, byHand)
	}
	return changes, err
}

// awaited lists the objects whose health an action waits for.
func (j *Job) awaited(jobs bool) []object.ID {
	legacy := j.Spec.GetWaitStrategy() == helmv2.WaitStrategyLegacy
	var ids []object.ID
	for _, entry := range j.Records.Entries(j.Unit) {
		id := entry.ID
		// Helm 3 waited for these groups only.
		known := slices.Contains([]string{"", "apps", "batch", object.CRD.Group}, id.Group)
		if !entry.Dropped && !entry.Contending && !entry.Permanent && (jobs || !id.Is(object.Job)) && (known || !legacy) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Awaited lists the objects whose health decides whether a failed release has recovered.
func (j *Job) Awaited() []object.ID { return j.awaited(true) }

func (j *Job) createNamespace(ctx context.Context) (created bool, err error) {
	if !j.Spec.GetInstall().CreateNamespace {
		return false, nil
	}
	name := j.target.Namespace
	if _, err := j.API.Core.Namespaces().Get(ctx, name, metav1.GetOptions{}); err == nil {
		return false, nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
	_, err = j.API.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: drift.HelmManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, fmt.Errorf("create the namespace %s: %w", name, err)
	}
	return true, nil
}

// mayAdopt refuses an existing object that is not this release's.
func (j *Job) mayAdopt(live *object.Object) error {
	if annotations := live.GetAnnotations(); annotations[nameAnnotation] != j.target.Name || annotations[namespaceAnnotation] != j.target.Namespace {
		return errors.New("it exists outside the release, and disableTakeOwnership is set; delete it, or unset that")
	}
	return nil
}
