package controller

import (
	"cmp"
	"context"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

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
		idle:      func(p *pass, g *sourcev1.GitRepository) { p.holdStill(gitRemote(p, g)) },
	}
}

func reconcileGitRepository(p *pass, g *sourcev1.GitRepository) outcome {
	spec := g.Spec
	if result, refused := refuse(map[string]bool{
		"spec.secretRef": spec.SecretRef != nil, "spec.proxySecretRef": spec.ProxySecretRef != nil,
		"spec.provider": g.GetProvider() != sourcev1.GitProviderGeneric, "spec.serviceAccountName": spec.ServiceAccountName != "",
		"spec.verify": spec.Verification != nil, "spec.include": len(spec.Include) > 0,
		"spec.recurseSubmodules": spec.RecurseSubmodules, "spec.sparseCheckout": len(spec.SparseCheckout) > 0,
		"spec.ref.semver": spec.Reference != nil && spec.Reference.SemVer != "",
	}); refused {
		return result
	}
	result := p.poll(g, gitRemote(p, g))
	if result.verdict == ready {
		g.Status.ObservedIgnore = spec.Ignore
	}
	return result
}

func gitRemote(p *pass, g *sourcev1.GitRepository) remote {
	git := source.Git{URL: g.Spec.URL, Ref: *cmp.Or(g.Spec.Reference, &sourcev1.GitRepositoryRef{}), Ignore: *cmp.Or(g.Spec.Ignore, new(""))}
	return remote{
		identity: fmt.Sprint(git), repository: git.Repository(), line: git.Line(),
		interval: g.Spec.Interval, timeout: g.Spec.Timeout, failureReason: sourcev1.GitOperationFailedReason, artifact: &g.Status.Artifact,
		fetch: func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error) {
			if pin != "" {
				return git.Pinned(pin).Fetch(ctx, p.fetcher, have)
			}
			return git.Fetch(ctx, p.fetcher, have)
		},
	}
}
