package release

import (
	"cmp"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
	"holdfast/internal/render"
)

// postRender rewrites a rendered revision's manifest and hooks. It does not use
// Helm's own post-renderer seam, which first re-parses the templates in a way
// that loses anchors, repeated keys and the last newline of a file.
func postRender(release *helm.Release, spec *helmv2.HelmRelease) error {
	if len(spec.Spec.PostRenderers) == 0 {
		return nil
	}
	var hooks strings.Builder
	for _, hook := range release.Hooks {
		hooks.WriteString(document(hook.Path, hook.Manifest))
	}
	groups, untouched := []string{release.Manifest + hooks.String()}, []*helm.Hook(nil)
	switch cmp.Or(spec.Spec.PostRenderStrategy, helmv2.PostRenderStrategyCombined) {
	case helmv2.PostRenderStrategySeparate:
		groups = []string{release.Manifest, hooks.String()}
	case helmv2.PostRenderStrategyNoHooks:
		groups, untouched = []string{release.Manifest}, release.Hooks
	}
	templates := map[string]string{}
	for _, group := range groups {
		if err := postRenderInto(templates, group, spec.Spec.PostRenderers); err != nil {
			return err
		}
	}
	// A patch may have made a hook of an object, or the reverse.
	sortedHooks, manifests, err := releaseutil.SortManifests(templates, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, manifest := range manifests {
		text.WriteString(document(manifest.Name, manifest.Content))
	}
	release.Manifest, release.Hooks = text.String(), append(untouched, sortedHooks...)
	return nil
}

func postRenderInto(templates map[string]string, text string, renderers []helmv2.PostRenderer) error {
	rendered, err := render.ReleaseManifest(text)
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
	patched, err := render.PostRender(named, renderers)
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

func document(template, content string) string {
	return fmt.Sprintf("---\n# Source: %s\n%s\n", template, content)
}
