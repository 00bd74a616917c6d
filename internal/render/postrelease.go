package render

import (
	"cmp"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
)

// postRenderRelease rewrites a revision's manifest and hooks. It does not use
// Helm's own post-renderer seam, which first re-parses the templates in a way
// that loses anchors, repeated keys and the last newline of a file.
func postRenderRelease(release Rendered, spec ReleaseSpec) (Rendered, error) {
	var hooks strings.Builder
	for _, hook := range release.Hooks {
		hooks.WriteString(document(hook.Path, hook.Manifest))
	}
	groups, untouched := []string{release.Manifest + hooks.String()}, []*helm.Hook(nil)
	switch cmp.Or(spec.Strategy, helmv2.PostRenderStrategyCombined) {
	case helmv2.PostRenderStrategySeparate:
		groups = []string{release.Manifest, hooks.String()}
	case helmv2.PostRenderStrategyNoHooks:
		groups, untouched = []string{release.Manifest}, release.Hooks
	}
	templates := map[string]string{}
	for _, group := range groups {
		if err := postRenderInto(templates, group, spec.PostRenderers); err != nil {
			return Rendered{}, err
		}
	}
	// A patch may have made a hook of an object, or the reverse.
	patched, err := sortTemplates(templates)
	patched.Hooks = append(untouched, patched.Hooks...)
	return patched, err
}

func postRenderInto(templates map[string]string, text string, renderers []helmv2.PostRenderer) error {
	rendered, err := ReleaseManifest(text)
	if err != nil {
		return err
	}
	// Kustomize cannot hold a hook that has only a generateName.
	var named, nameless []object.Manifest
	for _, manifest := range rendered.Manifests {
		if manifest.GetName() == "" {
			nameless = append(nameless, manifest)
		} else {
			named = append(named, manifest)
		}
	}
	patched, err := PostRender(named, renderers)
	if err != nil {
		return err
	}
	for _, manifest := range append(patched, nameless...) {
		content, err := yaml.Marshal(manifest.Object.Object)
		if err != nil {
			return manifest.Fault(err)
		}
		templates[manifest.Origin.File] += "---\n" + string(content)
	}
	return nil
}
