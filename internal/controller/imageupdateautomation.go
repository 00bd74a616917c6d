package controller

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast/internal/object"
	"holdfast/internal/refusal"
)

func imageUpdateAutomationKind() *kind[*automationv1.ImageUpdateAutomation] {
	return &kind[*automationv1.ImageUpdateAutomation]{
		gvk: object.ImageUpdateAutomation.WithVersion(automationv1.GroupVersion.Version), manager: automationManager,
		empty: func() *automationv1.ImageUpdateAutomation { return &automationv1.ImageUpdateAutomation{} },
		common: func(a *automationv1.ImageUpdateAutomation) common {
			return common{a.Spec.Suspend, a.Spec.Interval.Duration, &a.Status.ObservedGeneration, &a.Status.LastHandledReconcileAt, &a.Status}
		},
		reconcile: reconcileImageUpdateAutomation,
	}
}

// automated is what an automation remembers of its last good run.
type automated struct {
	// inputs digests all that the run went by, but for the repository's content.
	inputs string
	// done is as [source.Pushed] has it, and skipped as [image.Update] has it.
	done    string
	skipped []string
	// at is zero once a later run has failed.
	at time.Time
}

func (*automated) release() {}

// A new commit does not start a run, or two clusters that disagree about a marker would commit as fast as they can.
func reconcileImageUpdateAutomation(p *pass, a *automationv1.ImageUpdateAutomation) outcome {
	if p.shadow {
		return outcome{verdict: unchanged}
	}
	p.keepInputs()
	repository, obstacle := p.repositoryOf(a)
	if repository == nil {
		return obstacle
	}
	policies, err := p.choices(a)
	if err != nil {
		return stall(automationv1.InvalidPolicySelectorReason, err)
	}
	last, interval := recall[automated](p), a.Spec.Interval.Duration
	if inputs := identityOf(p.epoch, a.Spec, repository.Spec, policies); last.inputs != inputs {
		*last = automated{inputs: inputs}
	}
	if last.at.IsZero() || p.request != "" || !wasReady(a) || interval > 0 && time.Since(last.at) >= interval {
		if last.at = (time.Time{}); readyOf(a).ObservedGeneration != a.Generation {
			p.report("updating the repository")
		}
		if result := p.update(a, repository, policies, last); result.verdict != ready {
			return result
		}
		last.at = time.Now()
	}
	result := succeed(meta.SucceededReason, "repository up-to-date")
	if last.skipped != nil {
		result.message += ", but " + object.Join(last.skipped, "; ", 5)
	}
	if interval > 0 {
		result = result.every(max(interval-time.Since(last.at), 1))
	}
	return result
}

// repositoryOf returns the GitRepository that lends its URL and credentials. Nothing that it has fetched is used.
func (p *pass) repositoryOf(a *automationv1.ImageUpdateAutomation) (*sourcev1.GitRepository, outcome) {
	if a.Spec.GitSpec == nil {
		return nil, stall(automationv1.InvalidSourceConfigReason, errors.New("spec.git is missing; add it, with commit.author.email"))
	}
	id := object.NewID(object.GitRepository, cmp.Or(a.Spec.SourceRef.Namespace, a.Namespace), a.Spec.SourceRef.Name)
	if result, denied := p.crossing(id); denied {
		return nil, result
	}
	p.subscribe(follows, statusTopic(id))
	repository, exists := p.imaging.sources.cache.Get(id)
	if !exists {
		return nil, fail(automationv1.SourceManagerFailedReason, fmt.Errorf("%s does not exist; create it, or correct spec.sourceRef", id))
	}
	if err := refusal.GitRepository(repository.Spec).Err(); err != nil {
		return nil, stall(unsupportedReason, fmt.Errorf("%s: %w", id, err))
	}
	return repository, outcome{}
}

// choices returns what the selected policies have picked. One that has failed, or has yet to act on its spec, has no say.
func (p *pass) choices(a *automationv1.ImageUpdateAutomation) (_ automationv1.ObservedPolicies, err error) {
	selector := labels.Everything()
	if a.Spec.PolicySelector != nil {
		if selector, err = metav1.LabelSelectorAsSelector(a.Spec.PolicySelector); err != nil {
			return nil, fmt.Errorf("spec.policySelector: %w; correct it", err)
		}
	}
	p.subscribe(follows, anyOf(object.ImagePolicy))
	picked, cache := automationv1.ObservedPolicies{}, p.imaging.policies.cache
	for _, id := range cache.IDs() {
		if id.Namespace != a.Namespace {
			continue
		}
		p.subscribe(follows, statusTopic(id))
		policy, exists := cache.Get(id)
		if !exists || policy.Status.LatestRef == nil || !selector.Matches(labels.Set(policy.Labels)) {
			continue
		}
		// A choice from before a restart may be older than a tag that someone has committed since.
		state, _ := p.look(id, follows)
		if wasReady(policy) && (state.picked == *policy.Status.LatestRef || !p.serves(policy)) || policy.Spec.Suspend && readyOf(policy).Status == metav1.ConditionTrue {
			picked[id.Name] = automationv1.ImageRef(*policy.Status.LatestRef)
		}
	}
	return picked, nil
}
