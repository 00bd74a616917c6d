package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

var claimKind = schema.GroupKind{Kind: "PersistentVolumeClaim"}

// inspection looks into one object that is to be deleted.
type inspection struct {
	actor
	doomed *plan.Doomed
}

// hazard notes what data, or whose objects, would go with a live object, and which others have to go before it.
func (a inspection) hazard(ctx context.Context, live *object.Object) error {
	var victims []object.ID
	var err error
	switch id := object.IDOf(live); {
	case id.Is(claimKind) && object.Text(live.Object, "spec", "volumeName") != "", id.Group == "" && id.Kind == "PersistentVolume":
		a.doomed.Hazard = "it holds data"
	case id.Is(object.Namespace):
		victims, err = a.inNamespace(ctx, id.Name)
	case id.Is(object.CRD):
		kind := schema.GroupKind{Group: object.Text(live.Object, "spec", "group"), Kind: object.Text(live.Object, "spec", "names", "kind")}
		victims, err = a.find(ctx, watch.Query{Kind: kind}, func(obj *object.Object) bool { return !a.goesFirst(obj) })
	case plan.HoldsData(id) && id.Namespace != "" && !strings.HasSuffix(id.Group, ".fluxcd.io"):
		victims, err = a.find(ctx, watch.Query{Kind: claimKind, Namespace: id.Namespace}, func(claim *object.Object) bool {
			return slices.ContainsFunc(claim.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == live.GetUID() })
		})
		if apierrors.IsForbidden(err) {
			// An account that may not see volumes is not stopped from deleting everything else.
			return nil
		}
	}
	if err != nil && ctx.Err() == nil {
		a.doomed.Hazard = "what it would take along cannot be listed"
		return nil
	}
	if slices.SortFunc(victims, object.ID.Compare); victims != nil {
		claims := slices.DeleteFunc(slices.Clone(victims), func(id object.ID) bool { return !id.Is(claimKind) })
		shown := append(claims, slices.DeleteFunc(slices.Clone(victims), func(id object.ID) bool { return id.Is(claimKind) })...)
		a.doomed.Victims, a.doomed.Hazard = victims, "it would take along "+object.Join(shown, ", ", min(len(claims), 100)+5)
	}
	return err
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
func (a inspection) inNamespace(ctx context.Context, namespace string) (victims []object.ID, err error) {
	served, err := a.api.Served()
	if err != nil {
		return nil, err
	}
	for kind, versions := range served.Kinds {
		if !versions[0].Namespaced || !versions[0].Stored || slices.Contains(fixtures, kind.Kind) {
			continue
		}
		found, err := a.find(ctx, watch.Query{Kind: kind, Namespace: namespace}, func(obj *object.Object) bool {
			return kind == claimKind || len(obj.GetOwnerReferences()) == 0 && !isFurniture(obj) && !a.goesFirst(obj)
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

// goesFirst reports whether an object is going by itself. If a unit has yet to decide on it, that is awaited.
func (a inspection) goesFirst(obj *object.Object) bool {
	id := object.IDOf(obj)
	if !a.goesAnyway(obj) || a.isHeld(id) || slices.ContainsFunc(a.records.Above(id), a.isHeld) {
		return false
	}
	if len(a.records.Holders(id)) > 0 {
		a.doomed.Awaits = append(a.doomed.Awaits, id)
	}
	return true
}

// Hold notes which of a unit's dropped objects wait for approval, and reports whether that is news.
func (c *Cluster) Hold(unit object.ID, held []plan.Hold) (news bool) {
	now := object.Set{}
	for _, hold := range held {
		now[hold.ID] = true
	}
	for _, id := range c.records.IDs(unit, record.Dropped) {
		t := c.track(id)
		c.mu.Lock()
		changed := t.held != now[id]
		t.held = now[id]
		c.mu.Unlock()
		if changed {
			news = true
			c.observer.Changed(id)
		}
	}
	return news
}

// Held counts a unit's objects whose deletion waits for approval.
func (c *Cluster) Held(unit object.ID) int {
	return len(slices.DeleteFunc(c.records.IDs(unit, record.Dropped), func(id object.ID) bool { return !c.isHeld(id) }))
}

func (c *Cluster) isHeld(id object.ID) bool {
	_, _, owned := c.records.Owner(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return !owned && c.objects[id] != nil && c.objects[id].held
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
		policy, exists := a.Policy(owner)
		// The policy outlasts a teardown by a moment, and the record does not.
		if _, recorded := a.records.Header(owner); policy.Deleting && !recorded {
			return true
		}
		return !exists && !a.observer.Elsewhere(owner) || a.records.Leaving(owner) || a.records.Leaving(id)
	}
	return a.records.Leaving(id)
}

func kept(manifest, live *object.Object) bool {
	return object.PruneDisabled.On(manifest, live) || object.HelmKeep.On(manifest, live)
}
