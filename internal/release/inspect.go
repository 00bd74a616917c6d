package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Stored is the newest revision of a release in Helm's storage, whoever made it.
type Stored struct {
	// ID is of the kind [Kind], in the storage namespace.
	ID      object.ID
	Version int
	Status  string
	secret  string
}

// Kind names a Helm release itself, as opposed to a HelmRelease. No such object exists.
var Kind = object.ID{Group: "helm.sh", Kind: "Release"}.GroupKind()

// Deployed reports whether the revision is complete.
func (s Stored) Deployed() bool { return s.Status == common.StatusDeployed.String() }

// List finds the releases of one namespace, or of all. It reads no Secret's content.
func List(ctx context.Context, api *watch.API, namespace string) ([]Stored, error) {
	newest := map[object.ID]Stored{}
	query := watch.Query{Kind: object.Secret, Namespace: namespace, Labels: "owner=helm", MetadataOnly: true}
	_, err := api.List(ctx, query, func(secret *object.Object) {
		labels := secret.GetLabels()
		id := object.NewID(Kind, secret.GetNamespace(), labels["name"])
		if version, _ := strconv.Atoi(labels["version"]); version > newest[id].Version {
			newest[id] = Stored{ID: id, Version: version, Status: labels["status"], secret: secret.GetName()}
		}
	})
	return slices.SortedFunc(maps.Values(newest), func(a, b Stored) int { return a.ID.Compare(b.ID) }), err
}

// Marked is what the metadata of a revision's Secret tells. Chart and Commit are "" unless Holdfast made it.
type Marked struct {
	Version               int
	Status, Chart, Commit string
	Time                  time.Time
}

// Marks lists the revisions of a release, newest first. It reads no Secret's content.
func Marks(ctx context.Context, api *watch.API, namespace, name string) (marks []Marked, err error) {
	_, err = api.List(ctx, watch.Query{Kind: object.Secret, Namespace: namespace, Labels: "owner=helm,name=" + name, MetadataOnly: true}, func(secret *object.Object) {
		var m mark
		_ = json.Unmarshal([]byte(secret.GetAnnotations()[markAnnotation]), &m) // as said
		version, _ := strconv.Atoi(secret.GetLabels()["version"])
		marks = append(marks, Marked{version, secret.GetLabels()["status"], m.Inputs.ChartVersion, m.Commit, secret.GetCreationTimestamp().Time})
	})
	slices.SortFunc(marks, func(a, b Marked) int { return b.Version - a.Version })
	return marks, err
}

// Objects returns what the revision declares, with what is missing of its crds/,
// and adds its Secrets' values to secrets.
func (s Stored) Objects(ctx context.Context, api *watch.API, secrets *object.Secrets) ([]object.Manifest, error) {
	secret, err := api.Core.Secrets(s.ID.Namespace).Get(ctx, s.secret, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	stored, err := decode(secret.Data[contentKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s is not a Helm release: %w", s.secret, err)
	}
	result, err := objectsOf(api, stored, true)
	if err == nil {
		result.Manifests, err = withMissingCRDs(ctx, api, stored, result.Manifests)
	}
	for _, manifest := range result.Manifests {
		secrets.AddObject(manifest.Object)
	}
	return result.Manifests, err
}

// withMissingCRDs adds the objects of crds/ that were deleted, and the objects that went with them.
// Helm does not record --skip-crds, so one counts only if the release needs it or evidently installed it.
func withMissingCRDs(ctx context.Context, api *watch.API, stored *helm.Release, manifests []object.Manifest) ([]object.Manifest, error) {
	missing, installed, err := missingCRDs(ctx, api, stored)
	if err != nil || len(missing) == 0 {
		return manifests, err
	}
	declared, err := objectsOf(api, stored, false)
	if err != nil {
		return manifests, err
	}
	for _, crd := range missing {
		dependants := slices.DeleteFunc(slices.Clone(declared.Manifests), func(manifest object.Manifest) bool {
			return !slices.Contains(object.Defines(crd.Object), manifest.GroupVersionKind())
		})
		if installed || len(dependants) > 0 {
			manifests = append(append(manifests, crd), dependants...)
		}
	}
	// Only its CRD tells whether a kind that is gone has namespaces.
	err = cluster.Resolve(api, manifests, stored.Namespace)
	seen := object.Set{}
	return slices.DeleteFunc(manifests, func(manifest object.Manifest) bool {
		repeated := seen[manifest.ID()]
		seen[manifest.ID()] = true
		return repeated
	}), err
}

// missingCRDs returns the objects of crds/ that do not exist, and whether one that does shows that the revision installed them.
func missingCRDs(ctx context.Context, api *watch.API, stored *helm.Release) (missing []object.Manifest, installed bool, err error) {
	for _, crd := range stored.Chart.CRDObjects() {
		file, err := object.Decode(crd.Filename, crd.File.Data, object.Helm)
		if err == nil {
			err = cluster.Resolve(api, file.Manifests, stored.Namespace)
		}
		if err != nil {
			return nil, false, err
		}
		for _, manifest := range file.Manifests {
			switch live, err := api.Get(ctx, manifest.ID(), ""); {
			case apierrors.IsForbidden(err):
				// Whoever may read only a namespace can still tell that a kind is gone.
				if slices.ContainsFunc(object.Defines(manifest.Object), func(kind schema.GroupVersionKind) bool {
					_, err := api.Kind(kind.GroupKind(), kind.Version)
					return errors.Is(err, watch.ErrNotServed)
				}) {
					missing = append(missing, manifest)
				}
			case err != nil:
				return nil, false, manifest.Fault(err)
			case live == nil:
				missing = append(missing, manifest)
			default:
				installed = installed || installedBy(stored, live)
			}
		}
	}
	return missing, installed, nil
}

// installedBy reports whether Helm made live just before it installed this revision. An upgrade installs no crds/.
func installedBy(stored *helm.Release, live *object.Object) bool {
	lead := stored.Info.FirstDeployed.Sub(live.GetCreationTimestamp().Time)
	return stored.Version == 1 && lead >= 0 && lead < time.Minute &&
		slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == drift.HelmCLI || entry.Manager == drift.HelmManager
		})
}
