package convert_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"holdfast/internal/convert"
)

var update = flag.Bool("update", false, "rewrite what testdata wants")

type repository map[string]string

func (r repository) convert(flags ...string) (convert.Result, error) {
	files := fstest.MapFS{}
	for name, text := range r {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return convert.Repository(files, convert.Options{Flags: flags, Namespace: "flux-system"})
}

// converted returns the repository after its edits, and demands that a second run makes none.
func (r repository) converted(t *testing.T, flags ...string) (repository, convert.Result) {
	t.Helper()
	result, err := r.convert(flags...)
	if err != nil {
		t.Fatal(err)
	}
	after := maps.Clone(r)
	for _, edit := range result.Edits {
		after[edit.File] = string(edit.After)
	}
	again, err := after.convert(flags...)
	if err != nil {
		t.Fatalf("the second run: %v", err)
	}
	for _, edit := range again.Edits {
		t.Errorf("the second run changes %s:\n%s", edit.File, strings.Join(edit.Diff, "\n"))
	}
	if len(again.Obstacles) != len(result.Obstacles) {
		t.Errorf("the second run has the obstacles %v, and the first had %v", again.Obstacles, result.Obstacles)
	}
	return after, result
}

func report(result convert.Result) string {
	var text strings.Builder
	for _, note := range result.Obstacles {
		fmt.Fprintln(&text, "!", note)
	}
	for _, note := range result.Notes {
		fmt.Fprintln(&text, note)
	}
	return text.String()
}

// Each archive has flags in its comment, a repository, and under want/ the report and each file that changes.
func TestRepositories(t *testing.T) {
	names, _ := filepath.Glob("testdata/*.txtar")
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			archive, err := txtar.ParseFile(name)
			if err != nil {
				t.Fatal(err)
			}
			archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return strings.HasPrefix(f.Name, "want/") })
			before := repository{}
			for _, f := range archive.Files {
				before[f.Name] = string(f.Data)
			}
			flags := slices.DeleteFunc(strings.Fields(string(archive.Comment)), func(word string) bool { return !strings.HasPrefix(word, "--") })
			after, result := before.converted(t, flags...)
			archive.Files = append(archive.Files, txtar.File{Name: "want/report", Data: []byte(report(result))})
			for _, edit := range result.Edits {
				archive.Files = append(archive.Files, txtar.File{Name: "want/" + edit.File, Data: edit.After})
			}
			if *update {
				if err := os.WriteFile(name, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, _ := os.ReadFile(name)
			if diff := cmp.Diff(string(want), string(txtar.Format(archive))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			checkEncodings(t, before, after, flags)
		})
	}
}

// checkEncodings demands the same result of files that were saved another way, and that they stay saved so.
func checkEncodings(t *testing.T, before, after repository, flags []string) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"CRLF": crlf,
		"BOM":  func(text string) string { return "\ufeff" + text },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			return encoded
		},
	} {
		saved := repository{}
		for file, text := range before {
			saved[file] = save(text)
		}
		got, _ := saved.converted(t, flags...)
		for file, want := range after {
			if _, existed := before[file]; existed {
				want = save(want)
			}
			if diff := cmp.Diff(want, got[file]); diff != "" {
				t.Errorf("%s as %s (-want +got):\n%s", file, name, diff)
			}
		}
	}
}

func TestFailures(t *testing.T) {
	for want, c := range map[string]struct {
		files repository
		flag  string
	}{
		"web.yaml:2: not valid YAML":       {files: repository{"web.yaml": "apiVersion: helm.fluxcd.io/v1\nkind: a: b\n"}},
		"--git-path names prod, which is":  {repository{"web.yaml": release("")}, "--git-path=prod"},
		"--git-path names ../x, which is":  {repository{"web.yaml": release("")}, "--git-path=../x"},
		"--sync-interval is no length of":  {repository{"web.yaml": release("")}, "--sync-interval=5"},
		"web.yaml:1: the file is laid out": {files: repository{"web.yaml": strings.Replace(release(""), "helm.fluxcd.io/v1", ">-\n  helm.fluxcd.io/v1", 1)}},
	} {
		if result, err := c.files.convert(c.flag); err == nil || !strings.Contains(err.Error(), want) || result.Edits != nil {
			t.Errorf("got %d edits and %v, want none and %q", len(result.Edits), err, want)
		}
	}
}

func TestNoSecretIsShown(t *testing.T) {
	files := repository{
		"web.yaml": strings.Replace(release("valuesFrom: [{externalSourceRef: {url: 'https://example.com/v?token=hunter2'}}]\n  values: {password: hunter2}"), "https://", "https://me:hunter2@", 1),
		"list.yaml": `{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: a}, stringData: {a: hunter2}},
{apiVersion: helm.fluxcd.io/v1, kind: HelmRelease, metadata: {name: a}, spec: {chart: {git: "https://hunter2@example.com/a", path: a}}}]}`,
	}
	_, result := files.converted(t, "--git-url=https://me:hunter2@example.com/fleet")
	shown := report(result)
	for _, edit := range result.Edits {
		if shown += strings.Join(edit.Diff, "\n"); bytes.Contains(edit.After, []byte("hunter2@")) {
			t.Errorf("%s has a login in a URL:\n%s", edit.File, edit.After)
		}
	}
	if len(result.Edits) != 3 || strings.Contains(shown, "hunter2") {
		t.Errorf("want 3 edits and no secret, got:\n%s", shown)
	}
}

func TestOtherClusters(t *testing.T) {
	const patch = "\npatches: [{target: {group: helm.fluxcd.io, kind: HelmRelease}, patch: '[{op: add, path: /spec/values, value: {}}]'}]"
	before := repository{
		".flux.yaml":    "{version: 1, commandUpdated: {generators: [command: kustomize build]}}",
		"base/web.yaml": release(""), "base/kustomization.yaml": "resources: [web.yaml]",
		"prod/kustomization.yaml": "resources: [../base]", "staging/kustomization.yaml": "resources: [../base]",
		"lab/web.yaml": release(""), "lab/kustomization.yaml": "resources: [web.yaml]" + patch,
	}
	_, result := before.converted(t, "--git-path=prod")
	if len(result.Edits) != 1 || result.Edits[0].File != "base/web.yaml" {
		t.Errorf("want only the base edited, got %d edits", len(result.Edits))
	}
	for _, want := range []string{"staging/kustomization.yaml:1: this overlay is outside", "lab/web.yaml:1: HelmRelease web is outside"} {
		if !strings.Contains(report(result), want) {
			t.Errorf("want %q, got:\n%s", want, report(result))
		}
	}
}

func TestFlagsGivenLater(t *testing.T) {
	automated := "  annotations: {fluxcd.io/automated: 'true', fluxcd.io/tag.chart-image: 'semver:~1'}\n\nspec:"
	first, _ := repository{"prod/web.yaml": strings.Replace(release("values: {image: 'web:1.0.0'}"), "\nspec:", automated, 1)}.converted(t)
	second, _ := first.converted(t, "--git-url=https://example.com/fleet", "--git-path=prod")
	if root := second["flux-system/sync.yaml"]; first["flux-system/images.yaml"] == "" || !strings.Contains(root, "path: ./flux-system\n") || !strings.Contains(root, "path: ./prod\n") {
		t.Errorf("want a root that syncs the policies and the path, got:\n%s", root)
	}
}

func TestListWithARepeatedKey(t *testing.T) {
	list := "apiVersion: v1\nkind: List\nitems:\nitems:\n- " + strings.ReplaceAll(release(""), "\n", "\n  ")
	after, result := repository{"list.yaml": list}.converted(t)
	if !strings.Contains(after["list.yaml"], "releaseName: apps-web") || !strings.Contains(report(result), `the key "items" is repeated`) {
		t.Errorf("want the release converted and the key reported, got:\n%s%s", after["list.yaml"], report(result))
	}
}
