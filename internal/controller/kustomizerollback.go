package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

// rolledBack is what a Kustomization remembers while a rollback is asked for.
type rolledBack struct {
	// identity is of what the render of the newest snapshot reads, and key is of what it was worked out from.
	key, identity string
	earlier       *source.Snapshot
}

// wanted returns the snapshot to apply: the newest, or an earlier one while a rollback stands.
func (z kustomizing) wanted(from object.ID, newest *source.Snapshot) (*source.Snapshot, *record.Rollback, error) {
	m := &z.node.memory.rolledBack
	header, _ := z.records.Header(z.id)
	request := z.k.Annotations[permit.RollbackAt]
	if spent := header.Rollback != nil && header.Rollback.Request == request && header.Rollback.Rejected == ""; request == "" || spent {
		*m = rolledBack{}
	} else if err := z.identify(m, newest); err != nil {
		return nil, nil, err
	}
	rollback, err := z.rollback(z.k, m.identity, func(wish string) (record.Rollback, error) {
		revision, err := earlierRevision(z.k.Status.History, z.k.Status.LastAppliedRevision, z.k.Status.LastAttemptedRevision, wish)
		return record.Rollback{Commit: revision}, err
	})
	if rollback == nil || err != nil {
		return newest, nil, err
	}
	if m.earlier == nil || m.earlier.Revision != rollback.Commit {
		if m.earlier, err = z.fetchEarlier(from, rollback.Commit); err != nil {
			return nil, nil, fmt.Errorf("fetch %s to roll back to: %w; holdfast resume lifts the rollback", rollback.Commit, err)
		}
	}
	return m.earlier, rollback, nil
}

// identify renders the newest snapshot only to learn what it reads. That it fails is a likely reason for the rollback.
func (z kustomizing) identify(m *rolledBack, newest *source.Snapshot) error {
	spec, err := render.ReadSpec(z.k, z.input, &z.secrets)
	spec.NoRemotes = z.options.NoRemoteBases
	if key := identityOf(spec, newest.Digest); err == nil && key != m.key {
		result, _ := z.renderer.Kustomization(z.ctx, new(source.Remotes).Mount(z.ctx, z.fetcher, newest), spec)
		m.key, m.identity, err = key, identityOf(spec, result.Reads.Digest()), z.ctx.Err()
	}
	return err
}

func (p *pass) fetchEarlier(from object.ID, revision string) (*source.Snapshot, error) {
	p.board.mu.Lock()
	polled := p.board.nodes[from].remote
	p.board.mu.Unlock()
	if polled.fetch == nil {
		return nil, errMovedOn
	}
	ctx, cancel := context.WithTimeout(p.ctx, polled.patience())
	defer cancel()
	snapshot, err := polled.fetch(ctx, nil, revision)
	if err == nil && source.Hash(snapshot.Revision) != source.Hash(revision) {
		return nil, errMovedOn
	} else if err == nil {
		snapshot.Revision = revision
	}
	return snapshot, err
}

// wasHealthy reports whether a revision has run before, so that going back to it needs no permit.
func wasHealthy(history meta.History, revision string) bool {
	_, err := earlierRevision(history, "", "", fmt.Sprintf("%.39s", source.Hash(revision)))
	return err == nil
}

// earlierRevision picks from the healthy revisions, which history lists newest first and once for each content.
func earlierRevision(history meta.History, applied, attempted, wish string) (string, error) {
	var revisions []string
	for _, entry := range history {
		if entry.LastReconciledStatus == meta.ReconciliationSucceededReason {
			revisions = append(revisions, entry.Metadata["revision"])
		}
	}
	if wish != "" {
		if i := slices.IndexFunc(revisions, func(revision string) bool { return strings.HasPrefix(source.Hash(revision), wish) }); i >= 0 {
			return revisions[i], nil
		}
		if len(wish) == 40 {
			return "sha1:" + wish, nil
		}
		return "", fmt.Errorf("%s is not among the last healthy revisions; give all 40 digits of the commit", wish)
	}
	next := slices.Index(revisions, applied)
	if applied == attempted {
		next++
	}
	if next < 0 || next >= len(revisions) {
		return "", errors.New("no earlier revision is known to have been healthy; name one with --to")
	}
	return revisions[next], nil
}
