package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/journal"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// Stop scales every shard to zero, waits until no reconciler leads, and deletes their endpoints. A later [Options.Apply] starts a shard again.
func Stop(ctx context.Context, api *watch.API, namespace string) error {
	err := Await(ctx, func() (waitingFor string, err error) {
		var ids []object.ID
		_, err = api.List(ctx, watch.Query{Kind: object.Deployment, Namespace: namespace, Labels: own}, func(live *object.Object) {
			if object.Map(live.Object, "spec")["replicas"] != int64(0) {
				ids = append(ids, object.IDOf(live))
			}
		})
		for _, id := range ids {
			// If Git declares it, it would heal itself.
			err = errors.Join(err, setPause(ctx, api, id, strconv.Quote(object.Forever)), merge(ctx, api, id, `{"spec":{"replicas":0}}`))
		}
		if err != nil || ids != nil {
			return "the pods have yet to stop", err
		}
		return awaitedLeader(ctx, api, namespace)
	})
	if err != nil {
		return err
	}
	return api.DeleteAll(ctx, watch.Query{Kind: endpointSlice, Namespace: namespace, Labels: discoveryv1.LabelManagedBy + "=" + Manager})
}

func awaitedLeader(ctx context.Context, api *watch.API, namespace string) (string, error) {
	client, err := coordination.NewForConfig(api.Config)
	if err != nil {
		return "", err
	}
	list, err := client.Leases(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	for _, item := range list.Items {
		if holder := lease.Holder(item); holder != "" && item.Name != cluster.WaitingLease && item.Annotations[cluster.SettingsAnnotation] != "" {
			return fmt.Sprintf("%s still holds the lease %s; if it runs outside the cluster, stop it there", holder, item.Name), nil
		}
	}
	return "", nil
}

func setPause(ctx context.Context, api *watch.API, id object.ID, untilJSON string) error {
	return merge(ctx, api, id, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, object.PausedUntil, untilJSON))
}

func merge(ctx context.Context, api *watch.API, id object.ID, patch string) error {
	resource, err := api.Resource(id, "")
	if err == nil {
		_, err = resource.Patch(ctx, id.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: Manager})
	}
	if err != nil {
		return fmt.Errorf("change %s: %w", id, err)
	}
	return nil
}

// ForgetRecords deletes the applied records.
func ForgetRecords(ctx context.Context, api *watch.API, namespace string) error {
	return api.DeleteAll(ctx, watch.Query{Kind: object.Secret, Namespace: namespace, Labels: record.Label})
}

// Forget deletes the journals too.
func Forget(ctx context.Context, api *watch.API, namespace string) error {
	return errors.Join(ForgetRecords(ctx, api, namespace), api.DeleteAll(ctx, watch.Query{Kind: object.ConfigMap, Labels: journal.Label}))
}

// Uninstall removes the reconciler, and nothing that it has applied. With everything, the CRDs go too, and all that Holdfast has stored.
func Uninstall(ctx context.Context, api *watch.API, namespace string, everything bool) error {
	flux, err := takeover.Look(ctx, api, namespace)
	if err = cmp.Or(err, flux.Misplaced()); err != nil {
		return err
	}
	// Flux has the same finalizers and CRDs.
	hasFlux := flux.Controllers != nil
	if hasFlux && everything {
		return fmt.Errorf("Flux is installed in %s, and needs the CRDs; leave out --all, or remove its Deployments first", namespace) //nolint:staticcheck // a name
	}
	manifests, err := Options{Namespace: namespace}.Manifests()
	if err == nil {
		err = Stop(ctx, api, namespace)
	}
	if err != nil {
		return err
	}
	for _, manifest := range slices.Backward(manifests) {
		query := watch.Query{Kind: manifest.GetObjectKind().GroupVersionKind().GroupKind(), Namespace: manifest.(metav1.Object).GetNamespace(), Labels: own}
		if err := api.DeleteAll(ctx, query); err != nil {
			return err
		}
	}
	if hasFlux {
		// Flux may be started before Holdfast is, and would outdate the records.
		return errors.Join(ForgetRecords(ctx, api, namespace), flux.Erase(ctx))
	}
	crds, err := definitions()
	for i := 0; err == nil && i < len(crds); i++ {
		if err = dropFinalizers(ctx, api, object.Defines(crds[i])[0].GroupKind()); err == nil && everything {
			err = api.Delete(ctx, object.IDOf(crds[i]), "")
		}
	}
	if err != nil || !everything {
		return err
	}
	return errors.Join(Forget(ctx, api, namespace), flux.Erase(ctx))
}

// dropFinalizers lets Flux objects, and so their namespaces, be deleted with no reconciler.
func dropFinalizers(ctx context.Context, api *watch.API, kind schema.GroupKind) error {
	var faults []error
	_, err := api.List(ctx, watch.Query{Kind: kind, MetadataOnly: true}, func(live *object.Object) {
		others := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return strings.Contains(name, ".fluxcd.io") })
		if len(others) < len(live.GetFinalizers()) {
			list, _ := json.Marshal(others) // strings always encode
			faults = append(faults, merge(ctx, api, object.IDOf(live), fmt.Sprintf(`{"metadata":{"finalizers":%s}}`, list)))
		}
	})
	if errors.Is(err, watch.ErrNotServed) {
		return nil
	}
	return errors.Join(append(faults, err)...)
}
