package preview

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/object"
	"holdfast/internal/release"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

func (w *Walk) release(unit *Unit, r *helmv2.HelmRelease) error {
	for i, from := range r.Spec.ValuesFrom {
		unit.Lacking = append(unit.Lacking, w.forgive(object.ID{Kind: from.Kind, Namespace: r.Namespace, Name: from.Name}, &r.Spec.ValuesFrom[i].Optional)...)
	}
	values, err := render.ReadValues(r, w.read, &w.Secrets)
	if err != nil {
		return err
	}
	chart, byContent, err := w.chart(r)
	if err != nil {
		return err
	}
	spec := release.RenderSpec(r, values, true)
	if w.Adjust != nil {
		w.Adjust(r, chart, &spec)
	}
	unit.Inputs, unit.ByContent = release.InputsOf(r, chart, values), byContent
	loaded, err := chart.Prepared(spec)
	if err != nil {
		return err
	}
	if unit.CRDs, err = render.CRDs(loaded); err != nil {
		return err
	}
	if w.API != nil {
		spec.Lookup = release.Lookup(w.ctx, w.API, &w.Secrets)
		if spec.Capabilities, err = release.Capabilities(w.API, unit.CRDs); err != nil {
			return err
		}
	} else {
		spec.Capabilities = render.OfflineCapabilities(w.definitions(unit.CRDs))
	}
	unit.Again = func() ([]object.Manifest, error) {
		again := &Unit{}
		err := w.renderRelease(again, r, chart, spec)
		return again.Objects, err
	}
	return w.renderRelease(unit, r, chart, spec)
}

// definitions lists the CRDs that the checkout declares so far, and a chart's own.
func (w *Walk) definitions(own []object.Manifest) []object.Manifest {
	all := slices.Clone(own)
	for id, manifest := range w.declared {
		if id.Is(object.CRD) {
			all = append(all, manifest)
		}
	}
	return all
}

func (w *Walk) renderRelease(unit *Unit, r *helmv2.HelmRelease, chart *render.Chart, spec render.ReleaseSpec) error {
	rendered, err := w.Renderer.Release(w.ctx, chart, spec)
	if err != nil {
		return err
	}
	objects, err := render.ReleaseManifest(rendered.Manifest)
	unit.Objects, unit.Notices = objects.Manifests, objects.Notices
	for _, hook := range rendered.Hooks {
		file, hookErr := object.Decode(hook.Path, []byte(hook.Manifest), object.Helm)
		unit.Hooks, err = append(unit.Hooks, file.Manifests...), cmp.Or(err, hookErr)
	}
	if common := r.Spec.CommonMetadata; common != nil {
		for _, manifest := range slices.Concat(unit.Objects, unit.Hooks, unit.CRDs) {
			object.AddMetadata(manifest.Object, common.Labels, common.Annotations)
		}
	}
	return err
}

// chart returns a release's chart, and whether any change of its content is released.
func (w *Walk) chart(r *helmv2.HelmRelease) (*render.Chart, bool, error) {
	switch template, reference := r.Spec.Chart, r.Spec.ChartRef; {
	case template != nil:
		spec := template.Spec
		return w.loadChart(template.GetNamespace(r.Namespace), sourcev1.HelmChartSpec{
			Chart: spec.Chart, Version: spec.Version, ValuesFiles: spec.ValuesFiles, IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
			ReconcileStrategy: spec.ReconcileStrategy, SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: spec.SourceRef.Kind, Name: spec.SourceRef.Name},
		})
	case reference == nil:
		return nil, false, errors.New("the spec has neither chart nor chartRef; set one")
	case reference.Kind == object.HelmChart.Kind:
		return w.chartOf(object.SourceID(r.Namespace, reference.Kind, reference.Namespace, reference.Name))
	default:
		files, err := w.source(object.SourceID(r.Namespace, reference.Kind, reference.Namespace, reference.Name))
		if err != nil {
			return nil, false, err
		}
		chart, err := render.ArtifactChart(files, files.Revision)
		return chart, true, err
	}
}

func (w *Walk) chartOf(id object.ID) (*render.Chart, bool, error) {
	c, err := load[sourcev1.HelmChart](w, id)
	if err != nil {
		return nil, false, err
	}
	return w.loadChart(id.Namespace, c.Spec)
}

func (w *Walk) loadChart(namespace string, spec sourcev1.HelmChartSpec) (chart *render.Chart, byContent bool, err error) {
	options := render.ChartOptions{ValuesFiles: spec.ValuesFiles, IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles}
	options.Fetch = func(address, name, versions string) (fs.FS, error) {
		return w.dependency(namespace, address, name, versions)
	}
	from, path := object.SourceID(namespace, spec.SourceRef.Kind, "", spec.SourceRef.Name), spec.Chart
	var files fs.FS
	if options.Unpacked = from.Is(object.HelmRepository); options.Unpacked {
		files, err = w.pull(from, spec.Chart, spec.Version)
		path = "."
	} else {
		files, err = w.source(from)
	}
	if err == nil {
		chart, err = render.LoadChart(files, path, options)
	}
	return chart, spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision, err
}

func (w *Walk) pull(id object.ID, name, versions string) (fs.FS, error) {
	h, err := load[sourcev1.HelmRepository](w, id)
	if err != nil {
		return nil, err
	}
	keys := w.keyring(id.Namespace)
	repository := keys.HelmRepository(h)
	var index *source.Snapshot
	if err = keys.Err; err == nil && repository.HasIndex() {
		index, err = w.source(id)
	}
	if err != nil {
		return nil, err
	}
	return repository.FetchChart(w.ctx, w.Fetcher, index, name, versions, nil)
}

func (w *Walk) dependency(namespace, address, name, versions string) (fs.FS, error) {
	repositories, _ := w.all(object.HelmRepository, namespace) // without them, it is tried anonymously
	for _, id := range repositories {
		if h, err := load[sourcev1.HelmRepository](w, id); err == nil && source.Serves(h, address) {
			return w.pull(id, name, versions)
		}
	}
	return source.HelmRepository{OCI: source.OCI{URL: address}}.FetchChart(w.ctx, w.Fetcher, nil, name, versions, nil)
}
