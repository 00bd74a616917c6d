package controller

import (
	"cmp"
	"context"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/source"
)

func bucketKind() *kind[*sourcev1.Bucket] {
	return &kind[*sourcev1.Bucket]{
		gvk: sourcev1.GroupVersion.WithKind(sourcev1.BucketKind), manager: sourceManager,
		empty: func() *sourcev1.Bucket { return &sourcev1.Bucket{} },
		common: func(b *sourcev1.Bucket) common {
			return common{b.Spec.Suspend, b.Spec.Interval.Duration, &b.Status.ObservedGeneration, &b.Status.LastHandledReconcileAt, &b.Status}
		},
		reconcile: reconcileBucket,
		idle:      func(p *pass, b *sourcev1.Bucket) { p.holdStill(bucketRemote(p, b)) },
	}
}

func reconcileBucket(p *pass, b *sourcev1.Bucket) outcome {
	result := p.poll(b, bucketRemote(p, b))
	if result.verdict == ready {
		b.Status.ObservedIgnore = b.Spec.Ignore
	}
	return result
}

func bucketRemote(p *pass, b *sourcev1.Bucket) remote {
	spec, keys := b.Spec, keyring{p: p, namespace: b.Namespace}
	login := keys.secret(spec.SecretRef)
	bucket := source.Bucket{
		Endpoint: spec.Endpoint, Name: spec.BucketName, Region: spec.Region, Prefix: spec.Prefix, Ignore: *cmp.Or(spec.Ignore, new("")), Insecure: spec.Insecure,
		AccessKey: line(login["accesskey"]), SecretKey: line(login["secretkey"]), Access: keys.access(nil, spec.CertSecretRef, spec.ProxySecretRef),
	}
	if login != nil && (bucket.AccessKey == "" || bucket.SecretKey == "") {
		keys.err = fmt.Errorf("%w: the Secret %s needs the keys accesskey and secretkey; add them", source.ErrAccess, spec.SecretRef.Name)
	}
	isAWS := spec.Provider == sourcev1.BucketProviderAmazon
	return remote{
		identity: identityOf(bucket.Endpoint, bucket.Name, bucket.Prefix, bucket.Ignore), err: keys.err,
		unsupported: map[string]bool{
			"spec.provider: " + spec.Provider:           !isGeneric(spec.Provider) && !isAWS,
			"spec.provider: aws without spec.secretRef": isAWS && spec.SecretRef == nil,
			"spec.serviceAccountName":                   spec.ServiceAccountName != "",
			"spec.sts":                                  spec.STS != nil,
		},
		interval: spec.Interval, timeout: spec.Timeout, failureReason: sourcev1.BucketOperationFailedReason, artifact: &b.Status.Artifact,
		fetch: func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error) {
			snapshot, err := bucket.Fetch(ctx, p.fetcher, have)
			if err == nil && pin != "" && snapshot.Revision != pin {
				return nil, errMovedOn
			}
			return snapshot, err
		},
	}
}
