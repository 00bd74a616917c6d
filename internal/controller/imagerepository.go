package controller

import (
	"errors"
	"slices"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/image"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/refusal"
	"holdfast/internal/source"
)

func imageRepositoryKind() *kind[*reflectorv1.ImageRepository] {
	return &kind[*reflectorv1.ImageRepository]{
		gvk: object.ImageRepository.WithVersion(reflectorv1.GroupVersion.Version), manager: reflectorManager,
		empty: func() *reflectorv1.ImageRepository { return &reflectorv1.ImageRepository{} },
		common: func(r *reflectorv1.ImageRepository) common {
			return common{r.Spec.Suspend, r.Spec.Interval.Duration, &r.Status.ObservedGeneration, &r.Status.LastHandledReconcileAt, &r.Status}
		},
		reconcile: reconcileImageRepository,
	}
}

// scan is a complete list of tags. It stands until another is complete.
type scan struct {
	// of is the [scanIdentity] of the spec that it was made for.
	of, revision string
	tags         []string
}

func scanIdentity(r *reflectorv1.ImageRepository) string {
	return identityOf(r.Spec.Image, r.GetExclusionList())
}

func reconcileImageRepository(p *pass, r *reflectorv1.ImageRepository) outcome {
	if result, refused := refuse(refusal.ImageRepository(r.Spec)); refused {
		return result
	}
	exclusion, err := image.NewExclusion(r.GetExclusionList())
	if err != nil {
		return stall(invalidSpecReason, err)
	}
	keys := p.keyring(r.Namespace)
	from := keys.Image(r)
	if errors.Is(keys.Err, source.ErrURL) {
		return stall(reflectorv1.ImageURLInvalidReason, keys.Err)
	} else if keys.Err != nil {
		return p.imagingFailed(reflectorv1.ReadOperationFailedReason, keys.Err)
	}
	if r.Status.CanonicalImageName = from.Name; readyOf(r).ObservedGeneration != r.Generation {
		p.report("scanning")
	}
	ctx, leave := p.imaging.scans.enter(p, from.Host, r.GetTimeout())
	defer leave()
	tags, err := from.Tags(ctx, p.imaging.fetcher)
	if err != nil {
		return p.imagingFailed(reflectorv1.ReadOperationFailedReason, err)
	}
	tags = exclusion.Keep(tags)
	found := &scan{scanIdentity(r), identityOf(tags), tags}
	p.publish(func(state *published) {
		if state.scan == nil || state.scan.of != found.of || state.scan.revision != found.revision {
			state.scan = found
		}
	})
	return p.showScan(r, found).every(r.Spec.Interval.Duration)
}

// showScan leaves the status alone after a scan that nobody asked for and that found nothing new.
func (p *pass) showScan(r *reflectorv1.ImageRepository, found *scan) outcome {
	result := succeed(meta.SucceededReason, "successful scan: found %d tags", len(found.tags))
	isNew := r.Status.LastScanResult == nil || r.Status.LastScanResult.Revision != found.revision
	if isNew {
		p.tell(result.reason, journal.Entry{Message: result.message})
	}
	if isNew || p.request != "" || !wasReady(r) {
		r.Status.ObservedExclusionList = r.GetExclusionList()
		r.Status.LastScanResult = &reflectorv1.ScanResult{
			Revision: found.revision, TagCount: len(found.tags), ScanTime: metav1.Now(), LatestTags: slices.Clone(found.tags[:min(10, len(found.tags))]),
		}
	}
	return result
}
