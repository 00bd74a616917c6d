package compose

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// archive packs one header, and no content.
func archive(header tar.Header) *fstest.MapFile {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipped)
	err := entries.WriteHeader(&header)
	if header.Size == 0 {
		err = errors.Join(err, entries.Close())
	}
	if err = errors.Join(err, zipped.Close()); err != nil {
		panic(err)
	}
	return &fstest.MapFile{Data: packed.Bytes()}
}

var sources = map[string]fs.FS{"s": fstest.MapFS{
	"apps/Web/a.yaml": {}, "apps/Web/deep/b.yaml": {}, "apps/Web/deep/c.md": {}, "apps/db/d.yaml": {}, "apps/db/logo.png": {},
	"base.yaml": {Data: []byte("a: {b: 1, c: 2}\nlist: [1, 2]\n")}, "over.yaml": {Data: []byte("a: {b: 3}\n---\nlist: [4]\n")}, "list.yaml": {Data: []byte("[secret]")},
	"packs/deep/one.tgz": archive(tar.Header{Name: "./in/one"}), "packs/note": {},
	"bad/out.tgz":  archive(tar.Header{Name: "../out"}),
	"bad/link.tgz": archive(tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "elsewhere"}),
	"bad/huge.tgz": archive(tar.Header{Name: "huge", Size: MaxHeld + 1}),
}}

func build(t *testing.T, text string) ([]Artifact, error) {
	t.Helper()
	var spec generatorv1.ArtifactGeneratorSpec
	if err := yaml.UnmarshalStrict([]byte("{sources: [{alias: s}], "+text+"}"), &spec); err != nil {
		t.Fatal(err)
	}
	return Artifacts(spec, sources)
}

// describe lists the files as name or name=content, and checks that they are a sound fs.FS.
func describe(t *testing.T, files fs.FS) string {
	t.Helper()
	var names, parts []string
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		names, parts = append(names, name), append(parts, strings.TrimSuffix(name+"="+string(data), "="))
		return err
	})
	if err = errors.Join(err, fstest.TestFS(files, names...)); err != nil {
		t.Fatal(err)
	}
	return strings.Join(parts, " ")
}

func TestCopy(t *testing.T) {
	for _, c := range []struct{ name, copy, want, fault string }{
		{name: "file to a name", copy: `{from: '@s/apps/db/d.yaml', to: '@artifact/x'}`, want: "x"},
		{name: "file into a folder", copy: `{from: '@s/apps/db/d.yaml', to: '@artifact/x/'}, {from: '@s/apps/Web/a.yaml', to: '@artifact/x'}`, want: "x/a.yaml x/d.yaml"},
		{name: "folder goes inside, less the default ignores", copy: `{from: '@s/apps/db/', to: '@artifact/x'}`, want: "x/db/d.yaml"},
		{name: "a final ** strips", copy: `{from: '@s/apps/Web/**', to: '@artifact/'}`, want: "a.yaml deep/b.yaml deep/c.md"},
		{name: "other globs keep the path", copy: `{from: '@s/apps/*/*.yaml', to: '@artifact/x/'}`, want: "x/apps/Web/a.yaml x/apps/db/d.yaml"},
		{name: "an inner ** is one folder", copy: `{from: '@s/apps/**/*.yaml', to: '@artifact/'}`, want: "apps/Web/a.yaml apps/db/d.yaml"},
		{name: "exclude by name and from the root", copy: `{from: '@s/apps/**', to: '@artifact/', exclude: ['*.md', 'apps/db/**']}`, want: "Web/a.yaml Web/deep/b.yaml"},
		{name: "exclude from the base", copy: `{from: '@s/apps/**', to: '@artifact/', exclude: ['Web/deep']}`, want: "Web/a.yaml db/d.yaml"},
		{name: "exclude in a folder", copy: `{from: '@s/apps/Web', to: '@artifact/', exclude: ['deep/*.yaml']}`, want: "Web/a.yaml Web/deep/c.md"},
		{name: "later wins", copy: `{from: '@s/base.yaml', to: '@artifact/v'}, {from: '@s/list.yaml', to: '@artifact/v'}`, want: "v=[secret]"},
		{name: "merge", copy: `{from: '@s/base.yaml', to: '@artifact/v', strategy: Merge}, {from: '@s/over.yaml', to: '@artifact/v', strategy: Merge}`, want: "v=a:\n  b: 3\n  c: 2\nlist:\n- 4\n"},
		{name: "extract", copy: `{from: '@s/packs/**', to: '@artifact/x', strategy: Extract}`, want: "x/in/one"},

		{name: "merge a list", copy: `{from: '@s/base.yaml', to: '@artifact/v'}, {from: '@s/list.yaml', to: '@artifact/v', strategy: Merge}`, fault: "list.yaml is not a YAML map"},
		{name: "no match", copy: `{from: '@s/none/**', to: '@artifact/'}`, fault: "nothing in the source matches"},
		{name: "all excluded", copy: `{from: '@s/apps/**', to: '@artifact/', exclude: ['*']}`, fault: "every match is excluded"},
		{name: "no file", copy: `{from: '@s/none', to: '@artifact/'}`, fault: "the source has no none"},
		{name: "no alias", copy: `{from: '@t/x', to: '@artifact/'}`, fault: "spec.sources has no @t"},
		{name: "source outside", copy: `{from: '@s/../x', to: '@artifact/'}`, fault: "outside the source"},
		{name: "target outside", copy: `{from: '@s/base.yaml', to: '@artifact/../x'}`, fault: "outside the artifact"},
		{name: "file and folder", copy: `{from: '@s/base.yaml', to: '@artifact/x'}, {from: '@s/base.yaml', to: '@artifact/x/y'}`, fault: "both a file and a folder"},
		{name: "extract a folder", copy: `{from: '@s/packs', to: '@artifact/', strategy: Extract}`, fault: "not a .tar.gz"},
		{name: "entry outside", copy: `{from: '@s/bad/out.tgz', to: '@artifact/x/', strategy: Extract}`, fault: "outside the archive"},
		{name: "link", copy: `{from: '@s/bad/link.tgz', to: '@artifact/', strategy: Extract}`, fault: "is a link"},
		{name: "too large", copy: `{from: '@s/bad/huge.tgz', to: '@artifact/', strategy: Extract}`, fault: "limit of 256 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			artifacts, err := build(t, "artifacts: [{name: out, copy: ["+c.copy+"]}]")
			if c.fault != "" || err != nil {
				if err == nil || c.fault == "" || !strings.Contains(err.Error(), c.fault) {
					t.Fatalf("got the error %v, want %q", err, c.fault)
				}
			} else if diff := cmp.Diff(c.want, describe(t, artifacts[0].Files)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestPathPattern(t *testing.T) {
	const copies = `, copy: [{from: '@s/apps/{app}/*.yaml', to: '@artifact/'}]}]`
	artifacts, err := build(t, `pathPattern: '@s/apps/{app}', artifacts: [{name: 'x-{app}'`+copies)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, a := range artifacts {
		got = append(got, a.Name+" "+a.Labels["app"]+" "+describe(t, a.Files))
	}
	if diff := cmp.Diff([]string{"x-web web apps/Web/a.yaml", "x-db db apps/db/d.yaml"}, got); diff != "" {
		t.Error(diff)
	}
	for spec, fault := range map[string]string{
		`pathPattern: '@s/apps/{app}', artifacts: [{name: x`:                       "two artifacts are called x",
		`pathPattern: '@s/apps/{app}', artifacts: [{name: '{env}'`:                 "not captured",
		`pathPattern: '@s/apps/{app', artifacts: [{name: x`:                        "stray brace",
		`pathPattern: '@s/{app}/{app}', artifacts: [{name: x`:                      "used twice",
		`pathPattern: '@s/apps/{app}', artifacts: [{name: '_{app}'`:                "cannot be the name",
		`pathPattern: '@s/apps/{app}', artifacts: [{name: '{app}', revision: '@t'`: "takes a revision from @t",
	} {
		if _, err := build(t, spec+copies); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got the error %v, want %q", spec, err, fault)
		}
	}
}
