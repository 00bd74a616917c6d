package controller

import (
	"cmp"
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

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
	spec, keys := o.Spec, keyring{p: p, namespace: o.Namespace}
	oci := source.OCI{
		URL: spec.URL, Ref: *cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{}), Ignore: *cmp.Or(spec.Ignore, new("")), Insecure: spec.Insecure,
		MediaType: o.GetLayerMediaType(), Whole: o.GetLayerOperation() == sourcev1.OCILayerCopy,
		Access: keys.access(spec.SecretRef, spec.CertSecretRef, spec.ProxySecretRef), Logins: keys.logins(spec.SecretRef, spec.ServiceAccountName),
	}
	from := remote{
		identity: identityOf(oci.URL, oci.Ref, oci.Ignore, spec.LayerSelector), err: keys.err,
		unsupported: map[string]bool{"spec.provider: " + spec.Provider: !isGeneric(spec.Provider)},
		interval:    spec.Interval, timeout: spec.Timeout, failureReason: sourcev1.OCIPullFailedReason, artifact: &o.Status.Artifact,
		fetch: func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error) {
			if pin != "" {
				oci = oci.Pinned(pin)
			}
			return oci.Fetch(ctx, p.fetcher, have)
		},
	}
	p.demandSignature(spec.Verify, &oci, &from)
	return from
}

func isGeneric(provider string) bool { return provider == "" || provider == "generic" }
