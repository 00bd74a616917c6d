package controller

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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
	if shard := r.Labels[shardLabel]; shard != "" && chart.Labels[shardLabel] == "" {
		chart.Labels[shardLabel] = shard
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
		if reflect.DeepEqual(spec, wanted.Spec) && hasMetadataOf(have, wanted) {
			return nil
		}
	}
	return p.writeOwned(wanted, drift.HelmManager)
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
		if err := p.deleteOwned(id, chart.UID); err != nil {
			return err
		}
	}
	return nil
}
