package controller

import (
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/cluster"
	"holdfast/internal/isolate"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/source"
	"holdfast/internal/takeover"
)

// built is what a Kustomization remembers.
type built struct {
	// spec and digest identify the inputs and the snapshot that the render is known to be right for, as of checkedAt.
	spec, digest string
	checkedAt    time.Time
	reads        render.Reads
	// content is the digest of those reads, whether or not the render failed.
	content string
	remotes source.Remotes
	// failed is set if the render did. Runaway is its error if it is too costly to repeat at every wake.
	failed  bool
	runaway error
	// manifests are kept only until they are applied.
	manifests []object.Manifest
	applied   bool
	// wrote is set from an apply until its revision is ready.
	wrote bool
	// denied names the objects that the last plan left out, since the unit's account may not write them.
	denied error
	// pruning is what has been dropped, and is waiting its turn to be deleted.
	pruning object.Set
	// checking is the revision whose health is awaited, and since is from when.
	checking string
	since    time.Time
	// awaiting is set from the start of that wait to its happy end.
	awaiting bool
	probes
}

func (m *built) identity() string { return m.spec + m.content }

// plan compares the present render with the record.
func (z kustomizing) plan(snapshot *source.Snapshot) (plan.Plan, error) {
	m := z.memory
	if err := z.render(snapshot); err != nil || m.applied {
		return plan.Plan{}, err
	}
	for _, manifest := range m.manifests {
		z.secrets.AddObject(manifest.Object)
	}
	if err := cluster.Resolve(z.target, m.manifests, ""); err != nil {
		z.subscribe(follows, kindsTopic)
		return plan.Plan{}, err
	}
	if z.remote == nil {
		takeover.Overlay(m.manifests, z.options.Namespace)
	}
	work, err := z.cluster.Plan(z.id, m.manifests)
	if err == nil {
		m.denied, err = z.cluster.Vet(z.ctx, z.id, &work)
	}
	if m.denied != nil {
		work.Prune = nil
	} else if err == nil && len(work.Touched())+len(work.Conflicts) == 0 {
		m.applied, m.manifests = true, nil
	}
	return work, err
}

// render renders, unless nothing that the last render read has changed.
func (z kustomizing) render(snapshot *source.Snapshot) error {
	m := z.memory
	spec, err := render.ReadSpec(z.k, z.input, &z.secrets)
	if err != nil {
		z.glanceAt(snapshot)
		return err
	}
	z.node.memory.glance = glance{}
	spec.NoRemotes = z.options.NoRemoteBases
	identity := identityOf(spec)
	due := m.reads.Fetches() && time.Since(m.checkedAt) >= z.k.Spec.Interval.Duration || m.runaway != nil && time.Since(m.checkedAt) >= longestRetry
	asked := z.request != "" && (m.reads.Fetches() || m.runaway != nil)
	if m.spec == identity && m.digest == snapshot.Digest && !due && !asked && (!m.failed || m.runaway != nil) {
		return m.runaway
	}
	files := m.remotes.Mount(z.ctx, z.fetcher, snapshot)
	if m.spec == identity && !m.failed && m.reads.Same(files) {
		m.digest, m.checkedAt = snapshot.Digest, time.Now()
		return nil
	}
	m.release()
	if !wasReady(z.k) || z.k.Status.LastAppliedRevision != snapshot.Revision {
		z.report("rendering " + snapshot.Revision)
	}
	ctx, cancel := z.untilOutdated()
	defer cancel()
	result, err := z.renderer.Kustomization(ctx, files, spec)
	*m = built{spec: identity, digest: snapshot.Digest, checkedAt: time.Now(), reads: result.Reads, remotes: m.remotes, manifests: result.Manifests}
	m.content, m.failed = result.Reads.Digest(), err != nil
	if errors.Is(err, isolate.ErrRunaway) {
		m.runaway = err
	}
	for _, notice := range result.Notices {
		z.notice(notice)
	}
	z.secrets.Add(result.Secrets...)
	z.keepSecrets()
	return err
}

// keepSecrets adds what the pass has learnt to the values that the record masks. Drift and errors may show them later.
func (p *pass) keepSecrets() {
	header, _ := p.records.Header(p.id)
	var known object.Secrets
	known.Add(header.Secrets...)
	values := p.secrets.Values()
	if !slices.ContainsFunc(values, func(value string) bool { return !known.Has(value) }) {
		return
	}
	// Values that were rotated out long ago go first.
	old := slices.DeleteFunc(slices.Clone(header.Secrets), p.secrets.Has)
	p.records.EditHeader(p.id, func(header *record.Header) { header.Secrets = append(old[max(0, len(old)-mostOldSecrets):], values...) })
}

const mostOldSecrets = 500

func (z kustomizing) buildFailed(err error) outcome {
	result := fail(meta.BuildFailedReason, err)
	if errors.Is(err, isolate.ErrRunaway) {
		result.after = longestRetry
	}
	return result
}
