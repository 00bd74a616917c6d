package controller

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/refusal"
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
	spec, keys := b.Spec, p.keyring(b.Namespace)
	bucket := keys.Bucket(b)
	return remote{
		identity: identityOf(bucket.Endpoint, bucket.Name, bucket.Prefix, bucket.Ignore), err: keys.Err,
		refused:  refusal.Bucket(spec),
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
