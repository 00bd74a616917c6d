package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// Objects returns what the revision declares, and adds its Secrets' values to secrets.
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
	for _, manifest := range result.Manifests {
		secrets.AddObject(manifest.Object)
	}
	return result.Manifests, err
}
