package object

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const header = "apiVersion: v1\nkind: ConfigMap\n"

func TestDecodeFindsObjects(t *testing.T) {
	file, err := Decode("a.yaml", []byte(`# a comment
---
{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "json"}}
---
---
replicas: 3
---
kind: List
items:
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}}
- {kind: PodList, items: null}
---
{apiVersion: example.com/v1, kind: AllowList, metadata: {name: itemless}}
`), Kustomize)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, manifest := range file.Manifests {
		got = append(got, fmt.Sprint(manifest.ID(), " ", manifest.Origin))
	}
	check(t, []string{"Secret/json a.yaml:3", "Deployment/shop/web a.yaml:8", "AllowList/itemless a.yaml:13"}, got)
	check(t, []Origin{{"a.yaml", 6}}, file.Foreign)
}

var values = []struct {
	name     string
	dialect  Dialect
	text     string
	want     any
	warnings []string
}{
	{name: "yes is text", text: "[yes, off, true]", want: []any{"yes", "off", true}},
	{name: "a bare yes is true for Helm", dialect: Helm, text: `[yes, off, "yes", !!str on]`, want: []any{true, false, "yes", "on"}},
	{name: "numbers", text: "[1, 2.0, 1e3, 0.5, 0644, 9007199254740993]", want: []any{int64(1), int64(2), int64(1000), 0.5, int64(420), int64(9007199254740993)}},
	{name: "a date stays text", text: "2030-01-02", want: "2030-01-02"},
	{name: "keys are text", text: "{80: a, on: b}", want: map[string]any{"80": "a", "on": "b"}},
	{name: "Helm reads keys as values", dialect: Helm, text: "{on: b}", want: map[string]any{"true": "b"}},
	{name: "own keys win, then the first merged", text: "{<<: [{a: first, b: first}, {b: last, c: last}], a: own}", want: map[string]any{"a": "own", "b": "first", "c": "last"}},
	{name: "aliases", text: "[&x {a: b}, *x]", want: []any{map[string]any{"a": "b"}, map[string]any{"a": "b"}}},
	{
		name: "Helm takes the last of a key", dialect: Helm, text: "{a: first, a: last}", want: map[string]any{"a": "last"},
		warnings: []string{`a.yaml: the key "a" is repeated; the last one wins`},
	},
}

func TestDecodeValues(t *testing.T) {
	for _, test := range values {
		t.Run(test.name, func(t *testing.T) {
			file, err := Decode("a.yaml", []byte(header+"data: "+test.text), test.dialect)
			if err != nil {
				t.Fatal(err)
			}
			check(t, test.want, file.Manifests[0].Object.Object["data"])
			check(t, test.warnings, file.Warnings)
		})
	}
}

func TestDecodeEncodings(t *testing.T) {
	const text = header + "data: |\n  größe\n  😀\n"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{
		"UTF-8 with a mark": "\ufeff" + text, "UTF-16LE": little, "UTF-16BE": big, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			file, err := Decode("a.yaml", []byte(saved), Kustomize)
			if err != nil {
				t.Fatal(err)
			}
			check(t, "größe\n😀\n", Text(file.Manifests[0].Object.Object, "data"))
		})
	}
}

func nested(depth int) string {
	return header + "data: " + strings.Repeat("[", depth) + strings.Repeat("]", depth)
}

// aliased returns a document whose aliases expand to a little over the given size.
func aliased(mebibytes int) string {
	return header + "a: &a " + strings.Repeat("x", 1<<14) + "\nb: [" + strings.Repeat("*a,", mebibytes<<6) + "]\n"
}

func TestDecodeAcceptsUpToItsLimits(t *testing.T) {
	for name, text := range map[string]string{"depth": nested(MaxDepth), "aliases": aliased(MaxAliasedBytes>>20 - 1)} {
		if _, err := Decode("a.yaml", []byte(text), Kustomize); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var refusals = []struct{ name, text, want string }{
	{"no kind", "---\napiVersion: v1", "a.yaml:2: the object has no kind"},
	{"no apiVersion", "kind: Pod", "a.yaml:1: the Pod has no apiVersion"},
	{"items that are no list", "kind: List\nitems: hunter2", "a.yaml:1: the items of a List must be a list"},
	{"a repeated key", header + "kind: hunter2", `a.yaml:3: the key "kind" is repeated`},
	{"a template", header + "data: {{ hunter2 }}", "a.yaml:3: a map key must be text"},
	{"a tab", header + "data:\n\ta: hunter2", "a.yaml:4: not valid YAML"},
	{"a password with a star", header + "data: *hunter2", "a.yaml: not valid YAML: a value that starts with *"},
	{"a wrong tag", header + "data: !!int hunter2", "a.yaml:3: the value does not fit its tag !!int"},
	{"infinity", header + "data: .inf", "a.yaml:3: Kubernetes has no such number"},
	{"a merge of text", header + "data: {<<: hunter2}", "a.yaml:3: << must name a map"},
	{"Latin-1", header + "data: gr\xf6\xdfe", "a.yaml: not valid YAML"},
	{"too deep", nested(MaxDepth + 1), "a.yaml:1: YAML is nested more than 200 levels"},
	{"an alias inside itself", header + "data: &a [*a]", "a.yaml:1: YAML is nested more than 200 levels"},
	{"aliases add up over documents", aliased(17) + "---\n" + aliased(17), "a.yaml:6: YAML aliases expand to more than 32 MiB"},
}

func TestDecodeRefuses(t *testing.T) {
	for _, test := range refusals {
		_, err := Decode("a.yaml", []byte(test.text), Kustomize)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q and no value", test.name, got, test.want)
		}
	}
}

// FuzzDecode checks that an error names the file, and that whatever is accepted can be copied and stored.
func FuzzDecode(f *testing.F) {
	for _, test := range values {
		f.Add([]byte(header+"data: "+test.text), test.dialect == Helm)
	}
	for _, test := range refusals {
		f.Add([]byte(test.text[:min(len(test.text), 500)]), false)
	}
	f.Fuzz(func(t *testing.T, data []byte, helm bool) {
		file, err := Decode("a.yaml", data, map[bool]Dialect{false: Kustomize, true: Helm}[helm])
		if err != nil && !strings.HasPrefix(err.Error(), "a.yaml") {
			t.Errorf("the error names no file: %v", err)
		}
		for _, manifest := range file.Manifests {
			// DeepCopy panics on a value of a type that JSON lacks.
			if _, err := ToJSON(manifest.DeepCopy()); err != nil {
				t.Error(err)
			}
		}
	})
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
