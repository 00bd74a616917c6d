package render

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"holdfast/internal/object"
)

// folder makes files of pairs of a name and a content.
func folder(pairs ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return files
}

// lines gives each object as JSON, or else the error.
func lines(result Result, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var all []string
	for _, manifest := range result.Manifests {
		text, _ := object.ToJSON(manifest.Object)
		all = append(all, string(text))
	}
	return strings.Join(all, "\n")
}

func configMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  text: |\n    é\n", name)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := configMap("a") + "---\n" + configMap("b") + "---\n" + configMap("c")
	messy := "---\n# only a comment\n---\n" + configMap("a") + "--- # next\n" + configMap("b") + "...\n---\n" + configMap("c") + "---\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(messy, "\n", "\r\n"))
	list := "apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: &d {text: \"é\\n\"}}\n" +
		"- {<<: *a, metadata: {name: b}}\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: *d}\n"
	want := lines(Kustomization(folder("all.yaml", clean), KustomizationSpec{}))
	if strings.Count(want, "ConfigMap") != 3 {
		t.Fatalf("the clean file gives %s", want)
	}
	for name, text := range map[string]string{
		"separators.yaml": messy, "crlf.yaml": strings.ReplaceAll(messy, "\n", "\r\n"), "bom.yaml": "\ufeff" + messy, "utf16.yaml": utf16,
		"list.yaml": list, "short.yml": clean, "odd name @+1.yaml": clean,
	} {
		for how, files := range map[string]fstest.MapFS{
			"plain":     folder(name, text, "lint.yaml", "rules: {}"),
			"kustomize": folder(name, text, "kustomization.yaml", fmt.Sprintf("\ufeffresources:\r\n- %q\r\n", name)),
		} {
			if diff := cmp.Diff(want, lines(Kustomization(files, KustomizationSpec{}))); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", name, how, diff)
			}
		}
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x]\n"
	for _, name := range "bcdefghij" {
		bomb += fmt.Sprintf("%c: &%[1]c [%s]\n", name, strings.Repeat(fmt.Sprintf("*%c, ", name-1), 8))
	}
	for want, files := range map[string]fstest.MapFS{
		"a.yaml:2: not valid YAML":                      folder("a.yaml", "a: b\n\tc: d"),
		"a.yaml:9: the document has neither apiVersion": folder("a.yaml", configMap("a")+"---\ndata: {}"),
		"a.yaml:8: the key \"apiVersion\" is repeated":  folder("a.yaml", configMap("a")+configMap("b")),
		"also declared at a.yaml:1":                     folder("a.yaml", configMap("a"), "b.yaml", configMap("a")),
		"aliases expand to more than 32 MiB":            folder("kustomization.yaml", "patches: [{path: p.yaml}]", "p.yaml", bomb),
		"lists ../../etc/passwd, which does not exist":  folder("kustomization.yaml", "resources: [../../etc/passwd]"),
		"file:///etc cannot be fetched":                 folder("kustomization.yaml", "resources: ['file:///etc']"),
		"a.env is not UTF-8":                            folder("kustomization.yaml", "secretGenerator: [{name: a, envs: [a.env]}]", "a.env", "A=caf\xe9"),
		"[*** ***]":                                     folder("kustomization.yaml", "secretGenerator: [{name: a, literals: [hunter2, b=swordfish]}]"),
		"a plugin may not read a URL": folder("kustomization.yaml", "transformers: [t.yaml]",
			"t.yaml", "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: 'http://127.0.0.1:1/p.yaml'}"),
	} {
		if got := lines(Kustomization(files, KustomizationSpec{})); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("got %s, want an error with %q", got, want)
		}
	}
}

func TestOverlay(t *testing.T) {
	files := folder(
		"app/kustomization.yaml", "{resources: [pod.yaml], images: [{name: web, newName: mirror/web}]}",
		"app/pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: 'web:1'}]}}",
		"extra/kustomization.yaml", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {from: component}}")
	got := lines(Kustomization(files, KustomizationSpec{Spec: kustomizev1.KustomizationSpec{
		Path: "./app", TargetNamespace: "shop", NamePrefix: "a-", NameSuffix: "-z",
		Components: []string{"../extra", "../absent"}, IgnoreMissingComponents: true,
		Images:         []kustomize.Image{{Name: "web", NewTag: "2"}},
		Patches:        []kustomize.Patch{{Patch: `[{"op":"add","path":"/spec/hostname","value":"patched"}]`, Target: &kustomize.Selector{Kind: "Pod"}}},
		CommonMetadata: &kustomizev1.CommonMetadata{Labels: map[string]string{"team": "blue"}},
	}}))
	want := `{"apiVersion":"v1","kind":"Pod","metadata":{"annotations":{"from":"component"},"labels":{"team":"blue"},"name":"a-web-z","namespace":"shop"},` +
		`"spec":{"containers":[{"image":"mirror/web:2","name":"web"}],"hostname":"patched"}}`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// A schema of one build's own must not reach the builds beside it.
func TestBuildsRunSideBySide(t *testing.T) {
	const list = "{apiVersion: example.test/v1, kind: Cone, metadata: {name: a}, scoops: [{name: %s}]}"
	plain := folder("kustomization.yaml", "{resources: [a.yaml], patches: [{path: b.yaml}]}", "a.yaml", fmt.Sprintf(list, "a"), "b.yaml", fmt.Sprintf(list, "b"))
	merging := folder("schema.json", `{"definitions":{"cone":{"x-kubernetes-group-version-kind":[{"group":"example.test","version":"v1","kind":"Cone"}],
		"properties":{"scoops":{"type":"array","items":{"type":"object"},"x-kubernetes-patch-merge-key":"name","x-kubernetes-patch-strategy":"merge"}}}}}`,
		"kustomization.yaml", "{resources: [a.yaml], patches: [{path: b.yaml}], openapi: {path: schema.json}}")
	merging["a.yaml"], merging["b.yaml"] = plain["a.yaml"], plain["b.yaml"]
	var builds sync.WaitGroup
	for i := range 12 {
		builds.Go(func() {
			files, want := plain, `[{"name":"b"}]`
			if i%6 == 3 {
				files, want = merging, `[{"name":"b"},{"name":"a"}]`
			}
			if got := lines(Kustomization(files, KustomizationSpec{})); !strings.Contains(got, want) {
				t.Errorf("build %d gives %s, want the scoops %s", i, got, want)
			}
		})
	}
	builds.Wait()
}

func TestReadsNoticeOnlyWhatMatters(t *testing.T) {
	base := []string{"app/a.yaml", configMap("a"), "other/b.yaml", configMap("b")}
	result, err := Kustomization(folder(base...), KustomizationSpec{Spec: kustomizev1.KustomizationSpec{Path: "app"}})
	if err != nil {
		t.Fatal(err)
	}
	for name, same := range map[string]bool{"other/b.yaml": true, "README.md": true, "app/a.yaml": false, "app/new.yaml": false, "app/kustomization.yaml": false} {
		if got := result.Reads.Same(folder(append(base, name, configMap("changed"))...)); got != same {
			t.Errorf("after a change of %s, Same = %t", name, got)
		}
	}
}
