package controller

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// helmChartFor returns the HelmChart that a HelmRelease's chart template stands for.
// The flux CLI computes its name, so it has to be a real object.
func helmChartFor(unit object.ID, r *helmv2.HelmRelease) *sourcev1.HelmChart {
	template := r.Spec.Chart
	spec, metadata := template.Spec, cmp.Or(template.ObjectMeta, &helmv2.HelmChartTemplateObjectMeta{})
	chart := &sourcev1.HelmChart{
		TypeMeta: metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmChartKind},
		ObjectMeta: metav1.ObjectMeta{
			Name: r.GetHelmChartName(), Namespace: template.GetNamespace(r.Namespace),
			Labels: labels.Merge(metadata.Labels, unit.OwnerLabels()), Annotations: maps.Clone(metadata.Annotations),
		},
		Spec: sourcev1.HelmChartSpec{
			Chart: spec.Chart, Version: cmp.Or(spec.Version, "*"), Interval: template.GetInterval(r.Spec.Interval),
			SourceRef:         sourcev1.LocalHelmChartSourceReference{Kind: spec.SourceRef.Kind, Name: spec.SourceRef.Name},
			ReconcileStrategy: cmp.Or(spec.ReconcileStrategy, sourcev1.ReconcileStrategyChartVersion),
			ValuesFiles:       append([]string(nil), spec.ValuesFiles...), IgnoreMissingValuesFiles: spec.IgnoreMissingValuesFiles,
		},
	}
	if spec.Verify != nil {
		chart.Spec.Verify = &sourcev1.HelmChartVerification{Provider: spec.Verify.Provider, SecretRef: spec.Verify.SecretRef}
	}
	return chart
}

// ensureHelmChart writes the HelmChart unless it is already as wanted.
func (p *pass) ensureHelmChart(wanted *sourcev1.HelmChart) error {
	id := object.NewID(object.HelmChart, wanted.Namespace, wanted.Name)
	if have, exists := p.helmCharts.cache.Get(id); exists {
		// Namespace a-b with name c and namespace a with name b-c give the same name.
		if owner, owned := object.LabelledOwner(object.HelmRelease, have.Labels); owned && owner != p.id {
			if _, _, _, alive := p.helmReleases.peek(owner); alive {
				return fmt.Errorf("%s already belongs to %s; rename one of the two releases", id, owner)
			}
		}
		spec := have.Spec
		spec.Suspend = false
		covers := func(have, want map[string]string) bool {
			return maps.Equal(labels.Merge(have, want), labels.Merge(have, nil))
		}
		if reflect.DeepEqual(spec, wanted.Spec) && covers(have.Labels, wanted.Labels) && covers(have.Annotations, wanted.Annotations) {
			return nil
		}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return err
	}
	delete(content, "status")
	resource, err := p.api.Resource(id, sourcev1.GroupVersion.Version)
	if err != nil {
		return err
	}
	answer, err := resource.Apply(p.ctx, id.Name, &object.Object{Object: content}, metav1.ApplyOptions{FieldManager: drift.HelmManager, Force: true})
	if err != nil {
		return fmt.Errorf("write %s: %w", id, err)
	}
	p.helmCharts.offer(answer)
	return nil
}

// dropHelmCharts deletes the HelmCharts that were made for this unit, but for one.
func (p *pass) dropHelmCharts(keep object.ID) error {
	if !p.id.Is(object.HelmRelease) {
		return nil
	}
	for _, id := range p.helmCharts.cache.IDs() {
		chart, exists := p.helmCharts.cache.Get(id)
		if !exists || id == keep || id.Name != p.id.Namespace+"-"+p.id.Name {
			continue
		}
		if owner, _ := object.LabelledOwner(object.HelmRelease, chart.Labels); owner != p.id {
			continue
		}
		resource, err := p.api.Resource(id, sourcev1.GroupVersion.Version)
		if err == nil {
			err = resource.Delete(p.ctx, id.Name, *metav1.NewPreconditionDeleteOptions(string(chart.UID)))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s: %w", id, err)
		}
	}
	return nil
}
