package render

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"holdfast/internal/object"
)

// ReleaseSpec is everything besides the chart that a Helm revision is rendered from.
type ReleaseSpec struct {
	Release common.ReleaseOptions
	Values  map[string]any
	// Defaults, if set, replace the chart's own values.
	Defaults map[string]any
	// Capabilities are Helm's built-in ones if nil.
	Capabilities  *common.Capabilities
	SkipSchema    bool
	PostRenderers []helmv2.PostRenderer
	Strategy      helmv2.PostRenderStrategy
	// Lookup may be nil, and then finds nothing.
	Lookup Lookup `json:"-"`
}

// Lookup serves the template function of that name.
type Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error)

// Rendered is what Helm stores of a render.
type Rendered struct {
	Manifest, Notes string
	Hooks           []*helm.Hook
}

// Prepared returns a fresh copy of the chart, with only the subcharts that the values enable.
func (c *Chart) Prepared(spec ReleaseSpec) (*chart.Chart, error) {
	loaded, err := c.Load()
	if err != nil {
		return nil, err
	}
	if spec.Defaults != nil {
		loaded.Values = spec.Defaults
	}
	return loaded, chartutil.ProcessDependencies(loaded, spec.Values)
}

// OfflineCapabilities are those of Helm's own version of Kubernetes, with the given CRDs installed.
func OfflineCapabilities(crds []object.Manifest) *common.Capabilities {
	capabilities := common.DefaultCapabilities.Copy()
	for _, crd := range crds {
		for _, kind := range object.Defines(crd.Object) {
			capabilities.APIVersions = append(slices.Clip(capabilities.APIVersions), kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return capabilities
}

// Release renders a chart as helm install and helm upgrade do, and runs the post-renderers.
func Release(c *Chart, spec ReleaseSpec) (Rendered, error) {
	loaded, err := c.Prepared(spec)
	if err != nil {
		return Rendered{}, err
	}
	files, err := renderTemplates(loaded, spec)
	if err != nil {
		return Rendered{}, err
	}
	notes := files[path.Join(loaded.Name(), "templates", "NOTES.txt")]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	rendered, err := sortTemplates(files)
	if err == nil && len(spec.PostRenderers) > 0 {
		rendered, err = postRenderRelease(rendered, spec)
	}
	rendered.Notes = notes
	return rendered, err
}

func renderTemplates(loaded *chart.Chart, spec ReleaseSpec) (map[string]string, error) {
	if loaded.Metadata.Type == "library" {
		return nil, fmt.Errorf("%s is a library chart, which cannot be installed; depend on it from another chart", loaded.Name())
	}
	values, err := commonutil.ToRenderValuesWithSchemaValidation(loaded, spec.Values, spec.Release, spec.Capabilities, true)
	if err != nil {
		return nil, err
	}
	cluster := values["Capabilities"].(*common.Capabilities).KubeVersion
	if needed := loaded.Metadata.KubeVersion; needed != "" && !chartutil.IsCompatibleRange(needed, cluster.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, and this is %s; use another version of the chart", needed, cluster.Version)
	}
	if !spec.SkipSchema {
		if err := checkValues(loaded, values["Values"].(common.Values)); err != nil {
			return nil, err
		}
	}
	var templates engine.Engine
	if spec.Lookup != nil {
		templates.CustomTemplateFuncs = template.FuncMap{"lookup": spec.Lookup}
	}
	return templates.RenderWithContext(context.Background(), loaded, values)
}

// sortTemplates tells hooks from objects, and puts the objects in Helm's order.
func sortTemplates(files map[string]string) (Rendered, error) {
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	var text strings.Builder
	for _, manifest := range manifests {
		text.WriteString(document(manifest.Name, manifest.Content))
	}
	return Rendered{Manifest: text.String(), Hooks: hooks}, err
}

func document(template, content string) string {
	return fmt.Sprintf("---\n%s%s\n%s\n", sourceComment, template, content)
}

// CRDs reads whatever the crds/ folders of a chart and its subcharts hold.
func CRDs(loaded *chart.Chart) ([]object.Manifest, error) {
	var manifests []object.Manifest
	seen := object.Set{}
	for _, crd := range loaded.CRDObjects() {
		file, err := object.Decode(crd.Filename, crd.File.Data, object.Helm)
		if err != nil {
			return nil, err
		}
		for _, manifest := range file.Manifests {
			if !seen[manifest.ID()] {
				seen[manifest.ID()], manifests = true, append(manifests, manifest)
			}
		}
	}
	return manifests, nil
}
