package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/render"
)

// releaseInputs is what a Helm revision would be made of now.
type releaseInputs struct {
	record.Inputs
	chart     *render.Chart
	values    map[string]any
	byContent bool
	// commit is the revision of the chart's source.
	commit string
}

// gather reads a release's chart and values, or says why it cannot.
func (p *pass) gather(r *helmv2.HelmRelease) (*releaseInputs, outcome) {
	inputs := []object.ID{p.id}
	for _, reference := range r.Spec.ValuesFrom {
		inputs = append(inputs, object.ID{Kind: reference.Kind, Namespace: r.Namespace, Name: reference.Name})
	}
	p.subscribe(reads, inputs[1:]...)
	gathered := &releaseInputs{}
	chain, result := p.findChart(r, gathered)
	p.publish(func(state *published) {
		state.Inputs = append(inputs, chain...)
		if len(chain) > 0 {
			state.Source = chain[len(chain)-1]
		}
	})
	if gathered.chart == nil {
		return nil, result
	}
	var err error
	// They are read live, never from a cache.
	if gathered.values, err = render.ReadValues(r, p.readData, &p.secrets); err != nil {
		return nil, fail("ValuesError", err)
	}
	gathered.Inputs = release.InputsOf(r, gathered.chart, gathered.values)
	return gathered, outcome{}
}

// commitOf returns the revision that a release's inputs come from: its chart's if that is a commit, and otherwise its parent's.
func (p *pass) commitOf(inputs *releaseInputs) (revision string, committed time.Time) {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	revisions, times := []string{inputs.commit}, map[string]time.Time{}
	for _, id := range p.board.origins(order.Check(p.board, p.id).Sources...) {
		if n := p.board.nodes[id]; n != nil && n.snapshot != nil {
			revisions, times[n.snapshot.Revision] = append(revisions, n.snapshot.Revision), n.snapshot.Committed
		}
	}
	revision = revisions[max(0, slices.IndexFunc(revisions, func(revision string) bool { return strings.Contains(revision, "sha1:") }))]
	return revision, times[revision]
}

// findChart fills in the chart, and returns the objects that lead to it, its source last.
func (p *pass) findChart(r *helmv2.HelmRelease, into *releaseInputs) ([]object.ID, outcome) {
	id, err := p.chartObject(r)
	if err != nil {
		return nil, fail(meta.ArtifactFailedReason, err)
	}
	if !id.Is(object.HelmChart) {
		return []object.ID{id}, p.unpackChart(id, into)
	}
	p.subscribe(reads, id)
	chart, exists := p.helmCharts.cache.Get(id)
	if !exists {
		return []object.ID{id}, fail(meta.ArtifactFailedReason, fmt.Errorf("%s does not exist; create it, or correct spec.chartRef", id))
	}
	// A new commit outdates the release at once, before the HelmChart has been rebuilt from it.
	chain := []object.ID{id, sourceOfChart(chart)}
	p.subscribe(reads, chain[1])
	if h, exists := p.helmRepositories.cache.Get(chain[1]); exists && h.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
		// In a registry, it is the HelmChart that polls.
		slices.Reverse(chain)
	}
	from, _ := p.look(chain[1], reads)
	state, settled := p.look(id, reads)
	switch {
	case !settled:
		return chain, wait(meta.ProgressingReason, "waiting for "+id.String())
	case state.chart == nil && state.verdict == stalled:
		return chain, stall(sourceNotReadyReason, fmt.Errorf("%s: %s", id, state.message))
	case state.chart == nil:
		p.subscribe(follows, id)
		result := fail(sourceNotReadyReason, errors.New(cmp.Or(state.message, id.String()+" is suspended, and its chart is gone; resume it")))
		if state.verdict == unchanged && !state.Suspended {
			result.verdict = unchanged
		}
		return chain, result
	}
	p.node.memory.forecast = forecast{source: id}
	into.chart, into.byContent = state.chart, chart.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision
	if from.snapshot != nil {
		into.commit = from.snapshot.Revision
	}
	return chain, outcome{}
}

// unpackChart fills in the chart from a source whose whole artifact it is.
func (p *pass) unpackChart(id object.ID, into *releaseInputs) outcome {
	snapshot, result := p.content(id)
	if snapshot == nil {
		if result.verdict == failed && p.lastRevision(id) != "" {
			result.verdict = unchanged
		}
		return result
	}
	memory := recall[released](p)
	if memory.unpacked != snapshot {
		chart, err := render.ArtifactChart(snapshot, snapshot.Revision)
		if err != nil {
			return fail(meta.ArtifactFailedReason, fmt.Errorf("%s: %w", id, err))
		}
		memory.unpacked, memory.chart = snapshot, chart
	}
	into.chart, into.byContent, into.commit = memory.chart, true, snapshot.Revision
	return outcome{}
}

// chartObject returns the object that holds the chart, and writes it if it comes from a template.
func (p *pass) chartObject(r *helmv2.HelmRelease) (id object.ID, err error) {
	var templated object.ID
	switch {
	case r.Spec.ChartRef != nil:
		id = sourceOfRelease(r)
	case r.Spec.Chart != nil:
		wanted := helmChartFor(p.id, r)
		id = object.NewID(object.HelmChart, wanted.Namespace, wanted.Name)
		p.subscribe(reads, id)
		templated, err = id, p.ensureHelmChart(wanted)
	default:
		return id, errors.New("the spec has neither chart nor chartRef; set one")
	}
	name := strings.TrimPrefix(templated.Namespace+"/"+templated.Name, "/")
	if err == nil && r.Status.HelmChart != name && r.Status.HelmChart != "" {
		err = p.dropHelmCharts(id)
	}
	if err == nil {
		r.Status.HelmChart = name
	}
	return id, err
}
