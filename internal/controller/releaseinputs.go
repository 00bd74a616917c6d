package controller

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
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
		state.Inputs, state.dependsOn = append(inputs, chain...), dependencyIDs(p.id, r.Spec.DependsOn)
		if len(chain) > 0 {
			state.Source = chain[len(chain)-1]
		}
	})
	if gathered.chart == nil {
		return nil, result
	}
	var err error
	if gathered.values, err = p.readValues(r); err != nil {
		return nil, fail("ValuesError", err)
	}
	gathered.Inputs = release.InputsOf(r, gathered.chart, gathered.values)
	return gathered, outcome{}
}

// findChart fills in the chart, and returns the objects that lead to it, its source last.
func (p *pass) findChart(r *helmv2.HelmRelease, into *releaseInputs) ([]object.ID, outcome) {
	id, err := p.chartObject(r)
	if err != nil {
		return nil, fail(meta.ArtifactFailedReason, err)
	}
	if !id.Is(object.HelmChart) {
		result, _ := refuse(map[string]bool{"spec.chartRef.kind: " + id.Kind: true})
		return nil, result
	}
	p.subscribe(reads, id)
	chart, exists := p.helmCharts.cache.Get(id)
	if !exists {
		return []object.ID{id}, fail(meta.ArtifactFailedReason, fmt.Errorf("%s does not exist; create it, or correct spec.chartRef", id))
	}
	// A new commit outdates the release at once, before the HelmChart has been rebuilt from it.
	chain := []object.ID{id, sourceOfChart(chart)}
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
	into.chart, into.byContent = state.chart, chart.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision
	if from.snapshot != nil {
		into.commit = from.snapshot.Revision
	}
	return chain, outcome{}
}

// chartObject returns the object that holds the chart, and writes it if it comes from a template.
func (p *pass) chartObject(r *helmv2.HelmRelease) (id object.ID, err error) {
	var templated object.ID
	switch reference := r.Spec.ChartRef; {
	case reference != nil:
		id = object.NewID(object.SourceKind(reference.Kind), cmp.Or(reference.Namespace, r.Namespace), reference.Name)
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

// readValues reads valuesFrom live, never from a cache.
func (p *pass) readValues(r *helmv2.HelmRelease) (map[string]any, error) {
	var sources []render.ValuesSource
	for _, reference := range r.Spec.ValuesFrom {
		id := object.ID{Kind: reference.Kind, Namespace: r.Namespace, Name: reference.Name}
		data, err := p.readData(id)
		text, found := data[reference.GetValuesKey()]
		switch {
		case err != nil:
			return nil, err
		case found:
			sources = append(sources, render.ValuesSource{ValuesReference: reference, Text: text})
		case reference.Optional:
		case data == nil:
			return nil, fmt.Errorf("valuesFrom names %s, which does not exist; create it, or mark it optional", id)
		default:
			return nil, fmt.Errorf("%s has no key %s; add it, or correct valuesKey", id, reference.GetValuesKey())
		}
	}
	var inline []byte
	if r.Spec.Values != nil {
		inline = r.Spec.Values.Raw
	}
	return render.Values(sources, inline, &p.secrets)
}

// readData returns the content of a Secret or a ConfigMap, or nil if there is none.
func (p *pass) readData(id object.ID) (map[string][]byte, error) {
	data := map[string][]byte{}
	var err error
	if id.Is(object.Secret) {
		secret, getErr := p.api.Core.Secrets(id.Namespace).Get(p.ctx, id.Name, metav1.GetOptions{})
		if err = getErr; err == nil && secret.Data != nil {
			data = secret.Data
		}
	} else {
		configMap, getErr := p.api.Core.ConfigMaps(id.Namespace).Get(p.ctx, id.Name, metav1.GetOptions{})
		if err = getErr; err == nil {
			for key, text := range configMap.Data {
				data[key] = []byte(text)
			}
		}
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", id, err)
	}
	return data, nil
}
