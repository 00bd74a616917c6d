package controller

import (
	"context"
	"fmt"
	"io/fs"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/object"
	"holdfast/internal/refusal"
	"holdfast/internal/source"
)

func helmRepositoryKind() *kind[*sourcev1.HelmRepository] {
	return &kind[*sourcev1.HelmRepository]{
		gvk: sourcev1.GroupVersion.WithKind(sourcev1.HelmRepositoryKind), manager: sourceManager,
		empty: func() *sourcev1.HelmRepository { return &sourcev1.HelmRepository{} },
		common: func(h *sourcev1.HelmRepository) common {
			return common{h.Spec.Suspend, h.GetRequeueAfter(), &h.Status.ObservedGeneration, &h.Status.LastHandledReconcileAt, &h.Status}
		},
		reconcile: func(p *pass, h *sourcev1.HelmRepository) outcome {
			if h.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
				// It only holds an address and credentials. Its charts do the polling.
				h.Status = sourcev1.HelmRepositoryStatus{}
				return outcome{verdict: ready, silent: true}
			}
			return p.poll(h, indexRemote(p, h))
		},
		idle: func(p *pass, h *sourcev1.HelmRepository) { p.holdStill(indexRemote(p, h)) },
	}
}

// openRepository returns how to reach a repository, and a remote that lacks only what to fetch from it.
func (p *pass) openRepository(h *sourcev1.HelmRepository) (source.HelmRepository, remote) {
	spec, keys := h.Spec, p.keyring(h.Namespace)
	repository := keys.HelmRepository(h)
	return repository, remote{
		identity: spec.URL, err: keys.Err, timeout: spec.Timeout,
		refused: refusal.HelmRepository(spec),
	}
}

func indexRemote(p *pass, h *sourcev1.HelmRepository) remote {
	repository, from := p.openRepository(h)
	from.interval.Duration, from.failureReason, from.artifact = h.GetRequeueAfter(), sourcev1.IndexationFailedReason, &h.Status.Artifact
	from.fetch = func(ctx context.Context, have *source.Snapshot, pin string) (*source.Snapshot, error) {
		index, err := repository.FetchIndex(ctx, p.fetcher, have)
		if err == nil && pin != "" && index.Revision != pin {
			return nil, errMovedOn
		}
		return index, err
	}
	return from
}

// fetchDependency serves a chart's dependencies. A HelmRepository of the same
// URL, or of the alias's name, lends its credentials and its index.
func (p *pass) fetchDependency(address, chart, version string) (fs.FS, error) {
	repository, from := source.HelmRepository{OCI: source.OCI{URL: address}}, remote{}
	var index *source.Snapshot
	for _, id := range p.helmRepositories.cache.IDs() {
		h, exists := p.helmRepositories.cache.Get(id)
		if exists && id.Namespace == p.id.Namespace && source.Serves(h, address) {
			state, _ := p.look(id, 0)
			repository, from = p.openRepository(h)
			index = state.snapshot
			break
		}
	}
	// One that is made later may be what the chart lacks.
	p.subscribe(follows, anyOf(object.HelmRepository))
	if result, refused := refuse(from.refused); refused {
		return nil, fmt.Errorf("the HelmRepository for %s: %s", chart, result.message)
	}
	if from.err != nil {
		return nil, from.err
	}
	p.stepAside()
	ctx, cancel := context.WithTimeout(p.ctx, from.patience())
	defer cancel()
	files, err := repository.FetchChart(ctx, p.fetcher, index, chart, version, nil)
	if err != nil && index != nil {
		// The dependency may be newer than the last poll.
		files, err = repository.FetchChart(ctx, p.fetcher, nil, chart, version, nil)
	}
	return files, err
}
