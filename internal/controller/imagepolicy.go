package controller

import (
	"cmp"
	"fmt"
	"slices"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/acl"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast/internal/image"
	"holdfast/internal/journal"
	"holdfast/internal/object"
)

func imagePolicyKind() *kind[*reflectorv1.ImagePolicy] {
	return &kind[*reflectorv1.ImagePolicy]{
		gvk: object.ImagePolicy.WithVersion(reflectorv1.GroupVersion.Version), manager: reflectorManager,
		empty: func() *reflectorv1.ImagePolicy { return &reflectorv1.ImagePolicy{} },
		common: func(i *reflectorv1.ImagePolicy) common {
			return common{i.Spec.Suspend, i.GetInterval(), &i.Status.ObservedGeneration, &i.Status.LastHandledReconcileAt, &i.Status}
		},
		reconcile: reconcileImagePolicy,
	}
}

func reconcileImagePolicy(p *pass, i *reflectorv1.ImagePolicy) outcome {
	policy, err := image.NewPolicy(i.Spec)
	if err != nil {
		return stall("InvalidPolicy", err)
	}
	p.keepInputs()
	repository, tags, obstacle := p.tagsFor(i)
	if obstacle.verdict != absent {
		return obstacle
	}
	latest := reflectorv1.ImageRef{Name: repository.Spec.Image}
	if latest.Tag, err = policy.Latest(tags); err != nil {
		// Only a new scan or a new spec can help, and either wakes it.
		return stall(meta.FailedReason, err)
	}
	if latest.Digest, err = p.digestFor(i, repository, latest); err != nil {
		return p.imagingFailed(reflectorv1.ReadOperationFailedReason, err)
	}
	p.publish(func(state *published) { state.picked = latest })
	p.board.touch(statusTopic(p.id), follows)
	return p.showLatest(i, latest).every(i.GetInterval())
}

func (p *pass) showLatest(i *reflectorv1.ImagePolicy, latest reflectorv1.ImageRef) outcome {
	result := succeed(meta.SucceededReason, "Latest image tag for %s resolved to %s", latest.Name, latest.Tag)
	if latest.Digest != "" {
		result.message += " with digest " + latest.Digest
	}
	if status := &i.Status; status.LatestRef == nil || *status.LatestRef != latest {
		status.ObservedPreviousRef, status.LatestRef = status.LatestRef, &latest
		p.tell(result.reason, journal.Entry{Message: result.message})
	}
	return result
}

// tagsFor returns the tags of the last complete scan, or else why there are none.
func (p *pass) tagsFor(i *reflectorv1.ImagePolicy) (*reflectorv1.ImageRepository, []string, outcome) {
	reference := i.Spec.ImageRepositoryRef
	id := object.NewID(object.ImageRepository, cmp.Or(reference.Namespace, i.Namespace), reference.Name)
	if result, denied := p.crossing(id); denied {
		return nil, nil, result
	}
	state, settled := p.look(id, reads)
	repository, exists := p.imaging.repositories.cache.Get(id)
	if !exists {
		return nil, nil, fail(reflectorv1.DependencyNotReadyReason, fmt.Errorf("%s does not exist; create it, or correct spec.imageRepositoryRef", id))
	}
	if result, denied := p.admitted(id, repository.Spec.AccessFrom); denied {
		return nil, nil, result
	}
	if state.scan != nil && state.scan.of == scanIdentity(repository) && state.verdict != stalled {
		return repository, state.scan.tags, outcome{}
	}
	p.subscribe(follows, id)
	// Tags are not kept over a restart, but what was picked from them is.
	stands := wasReady(i) && i.Status.LatestRef != nil && i.Status.LatestRef.Name == repository.Spec.Image &&
		slices.Equal(repository.Status.ObservedExclusionList, repository.GetExclusionList())
	scanning := !settled || state.verdict == absent
	switch {
	case scanning && stands:
		return nil, nil, outcome{verdict: pending}
	case scanning:
		return nil, nil, wait(meta.ProgressingReason, "waiting for a scan of "+id.String())
	case stands && state.verdict != stalled:
		return nil, nil, outcome{verdict: unchanged}
	}
	return nil, nil, fail(reflectorv1.DependencyNotReadyReason, fmt.Errorf("%s: %s", id, cmp.Or(state.message, "it is suspended, and has no tags; resume it")))
}

// admitted stalls an object whose namespace an ImageRepository elsewhere does not let in.
func (p *pass) admitted(to object.ID, from *acl.AccessFrom) (result outcome, denied bool) {
	if to.Namespace == p.id.Namespace {
		return outcome{}, false
	}
	id := object.NewID(object.Namespace, "", p.id.Namespace)
	p.followNamespaces.Do(func() { p.followInputs(p.ctx, object.Namespace) })
	p.subscribe(reads, id)
	namespace, err := p.api.Get(p.ctx, id, "")
	if err != nil {
		return fail(meta.ReconciliationFailedReason, fmt.Errorf("read %s: %w", id, err)), true
	}
	if namespace != nil && from != nil && slices.ContainsFunc(from.NamespaceSelectors, func(selector acl.NamespaceSelector) bool {
		return labels.SelectorFromSet(selector.MatchLabels).Matches(labels.Set(namespace.GetLabels()))
	}) {
		return outcome{}, false
	}
	return stall(accessDeniedReason, fmt.Errorf("%s does not admit the namespace %s; select that in its spec.accessFrom", to, p.id.Namespace)), true
}

// digestFor returns the digest to show beside a tag.
func (p *pass) digestFor(i *reflectorv1.ImagePolicy, repository *reflectorv1.ImageRepository, latest reflectorv1.ImageRef) (string, error) {
	switch how, have := i.GetDigestReflectionPolicy(), i.Status.LatestRef; {
	case how == reflectorv1.ReflectNever:
		return "", nil
	case how == reflectorv1.ReflectIfNotPresent && have != nil && have.Name == latest.Name && have.Tag == latest.Tag && have.Digest != "":
		return have.Digest, nil
	}
	keys := p.keyring(repository.Namespace)
	from := keys.Image(repository)
	if keys.Err != nil {
		return "", keys.Err
	}
	ctx, leave := p.imaging.scans.enter(p, from.Host, repository.GetTimeout())
	defer leave()
	return from.Digest(ctx, p.imaging.fetcher, latest.Tag)
}
