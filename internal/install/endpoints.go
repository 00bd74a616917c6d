package install

import (
	"context"
	"maps"
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/watch"
)

const webhooksSuffix = "-webhooks"

var endpointSlice = discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice").GroupKind()

// Ports are those on which a reconciler listens. One that is off is 0.
type Ports struct{ Artifacts, Webhooks int32 }

// Advertise points a shard's Services at a pod, and for the main shard Flux's too, whatever their selectors. With no address it does nothing.
func (p Ports) Advertise(ctx context.Context, api *watch.API, namespace, shard string, address netip.Addr) error {
	ports := map[string]int32{cluster.LeaseOf(shard): p.Artifacts, cluster.LeaseOf(shard) + webhooksSuffix: p.Webhooks}
	if shard == "" {
		maps.Copy(ports, map[string]int32{"source-controller": p.Artifacts, "source-watcher": p.Artifacts, "notification-controller": p.Artifacts, "webhook-receiver": p.Webhooks})
	}
	for service, port := range ports {
		if port == 0 || !address.IsValid() {
			continue
		}
		if _, err := api.Apply(ctx, endpoint(namespace, service, address, port), Manager); err != nil {
			return err
		}
	}
	return nil
}

func endpoint(namespace, service string, address netip.Addr, port int32) *discoveryv1.EndpointSlice {
	family := discoveryv1.AddressTypeIPv4
	if !address.Is4() {
		family = discoveryv1.AddressTypeIPv6
	}
	return &discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: endpointSlice.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: service + "-leader", Namespace: namespace,
			Labels: map[string]string{discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: Manager},
		},
		AddressType: family,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: &port}},
	}
}
