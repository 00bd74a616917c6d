package controller

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/refusal"
	"holdfast/internal/source"
)

func ociRepositoryKind() *kind[*sourcev1.OCIRepository] {
	return &kind[*sourcev1.OCIRepository]{
		gvk: sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind), manager: sourceManager,
		empty: func() *sourcev1.OCIRepository { return &sourcev1.OCIRepository{} },
		common: func(o *sourcev1.OCIRepository) common {
			return common{o.Spec.Suspend, o.Spec.Interval.Duration, &o.Status.ObservedGeneration, &o.Status.LastHandledReconcileAt, &o.Status}
		},
		reconcile: reconcileOCIRepository,
		idle:      func(p *pass, o *sourcev1.OCIRepository) { p.holdStill(ociRemote(p, o)) },
	}
}

func reconcileOCIRepository(p *pass, o *sourcev1.OCIRepository) outcome {
	result := p.poll(o, ociRemote(p, o))
	if result.verdict == ready {
		o.Status.ObservedIgnore, o.Status.ObservedLayerSelector = o.Spec.Ignore, o.Spec.LayerSelector
	}
	return result
}

func ociRemote(p *pass, o *sourcev1.OCIRepository) remote {
	spec, keys := o.Spec, p.keyring(o.Namespace)
	oci := keys.OCI(o)
	from := remote{
		identity: identityOf(oci.URL, oci.Ref, oci.Ignore, spec.LayerSelector), err: keys.Err,
		refused:  refusal.OCIRepository(spec),
		interval: spec.Interval, timeout: spec.Timeout, failureReason: sourcev1.OCIPullFailedReason, artifact: &o.Status.Artifact,
		fetch: func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error) {
			if pin != "" {
				return oci.Pinned(pin).Fetch(ctx, p.fetcher, have)
			}
			return oci.Fetch(ctx, p.fetcher, have)
		},
	}
	p.demandSignature(spec.Verify, &oci, &from)
	return from
}
