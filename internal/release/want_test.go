package release

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/record"
)

func TestTargetOf(t *testing.T) {
	longest := strings.Repeat("x", 53)
	for want, spec := range map[Target]helmv2.HelmReleaseSpec{
		{"web", "shop", "shop"}:      {},
		{"prod-web", "prod", "shop"}: {TargetNamespace: "prod"},
		{"site", "prod", "helm"}:     {ReleaseName: "site", TargetNamespace: "prod", StorageNamespace: "helm"},
		{longest, "shop", "shop"}:    {ReleaseName: longest},

		{longest[:40] + "-45f316e10b2c", "shop", "shop"}: {ReleaseName: longest + "x"},
	} {
		check(t, want, TargetOf(&helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "shop"}, Spec: spec}))
	}
}

func TestDifference(t *testing.T) {
	const chart = "the chart changed"
	for _, test := range []struct {
		name                 string
		have                 func(*record.Inputs)
		byVersion, byContent string
	}{
		{"equal", func(*record.Inputs) {}, "", ""},
		{"name", func(i *record.Inputs) { i.Chart = "other" }, chart, chart},
		{"version alone", func(i *record.Inputs) { i.ChartVersion = "2" }, "", ""},
		{"content alone", func(i *record.Inputs) { i.Content = "other" }, "", chart},
		{"version and content", func(i *record.Inputs) { i.ChartVersion, i.Content = "2", "other" }, chart, chart},
		{"adopted", func(i *record.Inputs) { i.Content = "" }, "", ""},
		{"adopted at another version", func(i *record.Inputs) { i.ChartVersion, i.Content = "2", "" }, chart, chart},
		{"values", func(i *record.Inputs) { i.Values = "other" }, "the values changed", "the values changed"},
		{"post-renderers", func(i *record.Inputs) { i.PostRenderers = "other" }, "the post-renderers changed", "the post-renderers changed"},
		{"metadata", func(i *record.Inputs) { i.CommonMetadata = "other" }, "the common metadata changed", "the common metadata changed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			have := inputs
			test.have(&have)
			check(t, test.byVersion, Difference(have, inputs, false))
			check(t, test.byContent, Difference(have, inputs, true))
		})
	}
}
