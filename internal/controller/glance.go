package controller

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

// glance is what a unit that is paused, or lacks an input, knows of its files.
// A commit that changes them may have moved objects into it, which others must then not delete.
type glance struct {
	digest, identity string
	reads            render.Reads
}

// glanceAt reports whether the snapshot changes any file that the Kustomization reads.
func (z kustomizing) glanceAt(snapshot *source.Snapshot) (changed bool) {
	g := &z.node.memory.glance
	if g.digest == "" && z.memory.digest != "" {
		g.digest, g.reads = z.memory.digest, z.memory.reads
	}
	files, known := z.memory.remotes.Mount(z.ctx, z.fetcher, snapshot), g.digest != ""
	if g.digest == snapshot.Digest || known && g.reads.Same(files) {
		g.digest = snapshot.Digest
		return false
	}
	bare := render.KustomizationSpec{Spec: z.k.Spec, NoRemotes: true}
	bare.Spec.PostBuild, bare.Spec.Decryption = nil, nil
	result, _ := z.renderer.Kustomization(z.ctx, files, bare) // even a failure says what it read
	*g = glance{digest: snapshot.Digest, identity: result.Reads.Digest(), reads: result.Reads}
	return known || z.k.Status.LastAppliedRevision != snapshot.Revision
}

// doze publishes the claims of a unit that is paused: they are unknown if its inputs have changed, and otherwise stand.
func (p *pass) doze(changed bool) {
	if changed {
		p.expect("paused " + p.node.memory.glance.identity)
	}
	p.publish(func(state *published) { state.claims.epoch = p.epoch })
}

func idleKustomization(p *pass, k *kustomizev1.Kustomization) {
	from := sourceOfKustomization(k)
	if _, denied := p.crossing(from); denied {
		p.doze(false)
		return
	}
	p.publish(func(state *published) { state.Source, state.Inputs = from, []object.ID{p.id, from} })
	if snapshot, result := p.content(from); result.verdict != waiting {
		p.doze(snapshot != nil && kustomizing{p, k, recall[built](p)}.glanceAt(snapshot))
	}
}

func idleHelmRelease(p *pass, r *helmv2.HelmRelease) {
	p.editRelease(func(known *record.Release) { known.Suspended = true })
	g, digest := &p.node.memory.glance, ""
	if r.Spec.Chart != nil {
		wanted := helmChartFor(p.id, r)
		p.subscribe(reads, sourceOfChart(wanted))
		state, settled := p.look(object.NewID(object.HelmChart, wanted.Namespace, wanted.Name), reads|follows)
		if _, exists := p.helmCharts.cache.Get(object.NewID(object.HelmChart, wanted.Namespace, wanted.Name)); exists && !settled {
			return
		} else if state.chart != nil {
			digest = state.chart.Digest
		}
	} else if chart := recall[released](p).chart; chart != nil {
		digest = chart.Digest
	}
	before := g.identity
	g.identity = identityOf(digest, r.Spec.Values)
	p.doze(before != "" && digest != "" && before != g.identity)
}
