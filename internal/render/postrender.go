package render

import (
	"cmp"
	"fmt"
	"strings"
	"testing/fstest"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"holdfast/internal/object"
)

const sourceComment = "# Source: "

// ReleaseManifest reads the manifest of a Helm release. Each object's origin is its template.
func ReleaseManifest(text string) (Result, error) {
	var result Result
	documents := releaseutil.SplitManifests(text)
	for i := range len(documents) {
		document := documents[fmt.Sprintf("manifest-%d", i)]
		template := "the release's manifest"
		if comment, ok := strings.CutPrefix(strings.TrimSpace(document), sourceComment); ok {
			template, _, _ = strings.Cut(comment, "\n")
		}
		file, err := object.Decode(template, []byte(document), object.Helm)
		if err != nil {
			return Result{}, err
		}
		if len(file.Foreign) > 0 {
			return Result{}, fmt.Errorf("%s: a document has neither apiVersion nor kind; correct the template", template)
		}
		for _, manifest := range file.Manifests {
			// A line of the output is not a line of the template.
			manifest.Origin.Line = 0
			result.Manifests = append(result.Manifests, manifest)
		}
		result.Notices = append(result.Notices, file.Warnings...)
	}
	return result, nil
}

// PostRender runs a release's post-renderers, in order.
func PostRender(manifests []object.Manifest, renderers []helmv2.PostRenderer) ([]object.Manifest, error) {
	for i, renderer := range renderers {
		if renderer.Kustomize == nil || len(manifests) == 0 {
			continue
		}
		var root kustomization
		files, origins := fstest.MapFS{}, map[string]object.Origin{}
		for j, manifest := range manifests {
			name := fmt.Sprintf("%d.yaml", j)
			data, err := object.ToJSON(manifest.Object)
			if err != nil {
				return nil, manifest.Fault(err)
			}
			files[name], origins[name] = &fstest.MapFile{Data: data}, manifest.Origin
			root.Resources = append(root.Resources, name)
		}
		root.patch(renderer.Kustomize.Patches, renderer.Kustomize.Images)
		t := newTree(files)
		patched, err := (&build{tree: t}).kustomize("kustomization.yaml", root)
		if err = cmp.Or(t.fault, err); err != nil {
			return nil, fmt.Errorf("spec.postRenderers[%d]: %w", i, err)
		}
		for j := range patched {
			patched[j].Origin = origins[patched[j].Origin.File]
		}
		manifests = patched
	}
	return manifests, nil
}
