package controller

import (
	"cmp"
	"context"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/refusal"
	"holdfast/internal/source"
)

func gitRepositoryKind() *kind[*sourcev1.GitRepository] {
	return &kind[*sourcev1.GitRepository]{
		gvk: sourcev1.GroupVersion.WithKind(sourcev1.GitRepositoryKind), manager: sourceManager,
		empty: func() *sourcev1.GitRepository { return &sourcev1.GitRepository{} },
		common: func(g *sourcev1.GitRepository) common {
			return common{g.Spec.Suspend, g.Spec.Interval.Duration, &g.Status.ObservedGeneration, &g.Status.LastHandledReconcileAt, &g.Status}
		},
		reconcile: reconcileGitRepository,
		idle: func(p *pass, g *sourcev1.GitRepository) {
			if included := p.includes(g); included.obstacle.verdict != waiting {
				p.holdStill(gitRemote(p, g, included))
			}
		},
	}
}

func reconcileGitRepository(p *pass, g *sourcev1.GitRepository) outcome {
	included := p.includes(g)
	if included.obstacle.verdict == waiting {
		return included.obstacle
	}
	// It polls even without its includes, so that a snapshot of another spec or other keys is withdrawn.
	result := p.poll(g, gitRemote(p, g, included))
	if obstacle := included.obstacle; included.err() != nil && result.verdict == failed {
		removeConditions(g, sourcev1.FetchFailedCondition)
		setCondition(g, sourcev1.IncludeUnavailableCondition, metav1.ConditionTrue, obstacle.reason, obstacle.message)
		return obstacle
	}
	removeConditions(g, sourcev1.IncludeUnavailableCondition)
	if result.verdict == ready {
		spec, status := g.Spec, &g.Status
		status.ObservedIgnore, status.ObservedRecurseSubmodules, status.ObservedSparseCheckout = spec.Ignore, spec.RecurseSubmodules, spec.SparseCheckout
		status.ObservedInclude, status.IncludedArtifacts = spec.Include, p.includedArtifacts(included, status.IncludedArtifacts)
		if status.SourceVerificationMode = nil; spec.Verification != nil {
			status.SourceVerificationMode = new(spec.Verification.GetMode())
		}
	}
	return result
}

func gitRemote(p *pass, g *sourcev1.GitRepository, included inclusion) remote {
	spec, keys := g.Spec, p.keyring(g.Namespace)
	git := keys.Git(g)
	git.Include = included.parts
	err := cmp.Or(included.err(), readGitKeys(p, g, &git), keys.Err)
	return remote{
		identity: identityOf(git.URL, git.Ref, git.Ignore, git.Sparse, git.Submodules, spec.Include, git.Verify), err: err,
		refused:    refusal.GitRepository(spec),
		repository: git.Repository(), line: git.Line(), verified: git.Verify != nil,
		interval: spec.Interval, timeout: spec.Timeout, failureReason: sourcev1.GitOperationFailedReason, artifact: &g.Status.Artifact,
		fetch: func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error) {
			if pin != "" && !included.matches(g.Status.IncludedArtifacts) {
				return nil, fmt.Errorf("spec.include: %w", errMovedOn)
			}
			return git.Pinned(pin).Fetch(ctx, p.fetcher, have)
		},
	}
}

// readGitKeys gives git the keys that it is to trust.
func readGitKeys(p *pass, g *sourcev1.GitRepository, git *source.Git) error {
	verify, keys := g.Spec.Verification, p.keyring(g.Namespace)
	if verify == nil {
		return nil
	}
	git.Verify = &source.GitVerification{Mode: verify.GetMode(), Keys: keys.Secret(&verify.SecretRef)}
	if keys.Err != nil {
		return fmt.Errorf("%w: %w", source.ErrVerification, keys.Err)
	}
	return nil
}
