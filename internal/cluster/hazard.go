package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/watch"
)

var claimKind = schema.GroupKind{Kind: "PersistentVolumeClaim"}

// hazard says what data, or whose objects, would go with a live object. It returns "" if none would.
func (a actor) hazard(ctx context.Context, live *object.Object) (string, error) {
	var victims []object.ID
	var err error
	switch id := object.IDOf(live); {
	case id.Is(claimKind) && object.Text(live.Object, "spec", "volumeName") != "", id.Group == "" && id.Kind == "PersistentVolume":
		return "it holds data", nil
	case id.Is(object.Namespace):
		victims, err = a.inNamespace(ctx, id.Name)
	case id.Is(object.CRD):
		kind := schema.GroupKind{Group: object.Text(live.Object, "spec", "group"), Kind: object.Text(live.Object, "spec", "names", "kind")}
		victims, err = a.find(ctx, watch.Query{Kind: kind}, func(obj *object.Object) bool { return !a.goesAnyway(obj) })
	case plan.HoldsData(id) && id.Namespace != "" && !strings.HasSuffix(id.Group, ".fluxcd.io"):
		victims, err = a.find(ctx, watch.Query{Kind: claimKind, Namespace: id.Namespace}, func(claim *object.Object) bool {
			return slices.ContainsFunc(claim.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == live.GetUID() })
		})
		if apierrors.IsForbidden(err) {
			// An account that may not see volumes is not stopped from deleting everything else.
			return "", nil
		}
	}
	if err != nil && ctx.Err() == nil {
		return "what it would take along cannot be listed", nil
	}
	if slices.SortFunc(victims, object.ID.Compare); victims == nil {
		return "", err
	}
	return fmt.Sprintf("it would take along %s", object.Join(victims, ", ", 5)), nil
}

func (a actor) find(ctx context.Context, query watch.Query, matches func(*object.Object) bool) (found []object.ID, err error) {
	query.MetadataOnly = true
	_, err = a.api.List(ctx, query, func(obj *object.Object) {
		if !terminating(obj) && matches(obj) {
			found = append(found, object.IDOf(obj))
		}
	})
	if errors.Is(err, watch.ErrNotServed) {
		return nil, nil
	}
	return found, err
}

// fixtures are the kinds that Kubernetes and controllers keep about other objects.
var fixtures = []string{"Event", "Endpoints", "EndpointSlice", "Lease", "PodMetrics"}

// inNamespace lists a namespace's volumes, and whatever else in it somebody would miss.
func (a actor) inNamespace(ctx context.Context, namespace string) (victims []object.ID, err error) {
	served, err := a.api.Served()
	if err != nil {
		return nil, err
	}
	for kind, versions := range served.Kinds {
		if !versions[0].Namespaced || !versions[0].Stored || slices.Contains(fixtures, kind.Kind) {
			continue
		}
		found, err := a.find(ctx, watch.Query{Kind: kind, Namespace: namespace}, func(obj *object.Object) bool {
			return kind == claimKind || len(obj.GetOwnerReferences()) == 0 && !isFurniture(obj) && !a.goesAnyway(obj)
		})
		if victims = append(victims, found...); err != nil {
			return nil, err
		}
	}
	return victims, nil
}

// isFurniture reports whether every namespace gets such an object.
func isFurniture(obj *object.Object) bool {
	id := object.IDOf(obj)
	return id.Kind == "ServiceAccount" && id.Name == "default" ||
		id.Is(object.ConfigMap) && (strings.HasSuffix(id.Name, "-ca.crt") || id.Name == "istio-ca-root-cert" || obj.GetLabels()[journal.Label] != "")
}

// goesAnyway reports whether an object is of a unit that has dropped it, or that is on its way out.
func (a actor) goesAnyway(obj *object.Object) bool {
	id, labels := object.IDOf(obj), obj.GetLabels()
	if owner, entry, owned := a.records.Owner(id); owned {
		manifest, _ := object.FromJSON(entry.Manifest)
		return a.records.Leaving(owner) && !kept(manifest, obj)
	}
	if kept(nil, obj) {
		return false
	}
	if id.Is(object.Secret) && labels["owner"] == "helm" {
		return slices.ContainsFunc(a.records.HoldersOf(id.Namespace, labels["name"]), a.records.Leaving)
	}
	// A hook and a HelmChart have only the labels, and may outlive their release.
	if owner, labelled := object.LabelledOwner(object.HelmRelease, labels); labelled {
		_, exists := a.Policy(owner)
		return !exists || a.records.Leaving(owner) || a.records.Leaving(id)
	}
	return a.records.Leaving(id)
}

func kept(manifest, live *object.Object) bool {
	return object.PruneDisabled.On(manifest, live) || object.HelmKeep.On(manifest, live)
}
