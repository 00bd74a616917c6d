package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/common"

	"holdfast/internal/object"
	"holdfast/internal/render"
)

// For every values file that the ingress-nginx chart is tested with, our render equals helm template's.
func TestRenderEqualsHelmTemplate(t *testing.T) {
	dir := filepath.Join(corpusDir, "ingress-nginx/charts/ingress-nginx")
	files, _ := filepath.Glob(filepath.Join(dir, "ci", "*.yaml"))
	if files == nil {
		t.Skip("the corpus is missing")
	}
	f := &fixture{Sandbox: Shared(t), t: t, namespace: "edge"}
	chart, err := render.LoadChart(os.DirFS(dir), ".", render.ChartOptions{})
	f.must(err)
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common.KubeVersion{Version: "v1.33.0", Major: "1", Minor: "33"}
	objects := func(text string) map[object.ID]map[string]any {
		parsed, err := render.ReleaseManifest(text)
		f.must(err)
		byID := map[object.ID]map[string]any{}
		for _, manifest := range parsed.Manifests {
			byID[manifest.ID()] = manifest.Object.Object
		}
		return byID
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		f.must(err)
		values, err := render.Values(nil, text, &object.Secrets{})
		f.must(err)
		rendered, err := render.Release(chart, render.ReleaseSpec{
			Release: common.ReleaseOptions{Name: "edge", Namespace: "edge", Revision: 1, IsInstall: true}, Values: values, Capabilities: capabilities,
		})
		f.must(err)
		ours := []string{rendered.Manifest}
		for _, hook := range rendered.Hooks {
			ours = append(ours, hook.Manifest)
		}
		want := objects(f.run("helm", "template", "edge", dir, "--values", file, "--kube-version", "v1.33.0"))
		if diff := cmp.Diff(want, objects(strings.Join(ours, "\n---\n"))); diff != "" || len(want) == 0 {
			t.Errorf("%s: %d objects (-helm +ours):\n%s", filepath.Base(file), len(want), diff)
		}
	}
}
