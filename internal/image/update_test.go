package image

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
)

func newUpdate() *Update {
	return &Update{Namespace: "ns", Policies: automationv1.ObservedPolicies{
		"app": {Name: "r.test/app", Tag: "v2"}, "pinned": {Name: "db", Tag: "1.10", Digest: "sha256:ab"},
		"word": {Name: "x", Tag: "yes"}, "day": {Name: "x", Tag: "2024-01-31"}, "bad": {Name: "x", Tag: "a, b"},
	}}
}

// marked spells <setter> out as a marker.
func marked(text string) string {
	return regexp.MustCompile(`<(.*?)>`).ReplaceAllString(text, `# {"$$imagepolicy": "$1"}`)
}

func TestOnlyMarkedBytesChange(t *testing.T) {
	for _, c := range []struct{ before, after, skipped string }{
		{"# head\n\n\na:    old   <ns:app>  \nb:  old\n...\n", "# head\n\n\na:    r.test/app:v2   <ns:app>  \nb:  old\n...\n", ""},
		{"a: 'it''s' <ns:app:tag>\nb: \"\\\" #\" <ns:app:name>\nc: '' <ns:pinned>", "a: 'v2' <ns:app:tag>\nb: \"r.test/app\" <ns:app:name>\nc: 'db:1.10@sha256:ab' <ns:pinned>", ""},
		{"\ufeffa: a <ns:app:tag>\n---\n---\n- b <ns:pinned:digest>\n", "\ufeffa: v2 <ns:app:tag>\n---\n---\n- sha256:ab <ns:pinned:digest>\n", ""},
		{"z: \"\u2028\"\nключ: &v !!str old <ns:app:tag>\nb: *v\n", "z: \"\u2028\"\nключ: &v !!str v2 <ns:app:tag>\nb: *v\n", ""},
		{"a: {\n  b: old, c: old, <ns:app:tag>\n  d: old }\n", "a: {\n  b: old, c: v2, <ns:app:tag>\n  d: old }\n", ""},
		{"old: old <ns:app:tag>\n", "old: v2 <ns:app:tag>\n", ""},
		{"a: 1.9 <ns:pinned:tag>\nb: x <ns:word:tag>\nc: x <ns:day:tag>\n", "a: \"1.10\" <ns:pinned:tag>\nb: \"yes\" <ns:word:tag>\nc: \"2024-01-31\" <ns:day:tag>\n", ""},
		{"a: v2 <ns:app:tag>\nb: x <other:app>\nc: x <ns:none>\n# d: x <ns:app>\ne: x <app>\n", "", ""},
		{"a: sha256:old <ns:app:digest>\n", "", "f:1: ns:app:digest has no value"},
		{"a: |\n  b: old <ns:app>\n", "", "f:2: the marker is not followed"},
		{"a: one\n  two <ns:app>\n", "", "f:2: the marker is not followed"},
		{"a: <ns:app>\n  b: c\n", "", "f:1: the marker is not followed"},
		{"a: [\n x <ns:bad:tag>\n ]\n", "", "would change more"},
		{"a: x <ns:app>\n{{ if }}\n- ]", "", "is not YAML"},
	} {
		for _, end := range []string{"\n", "\r\n"} {
			spelled := func(text string) string { return strings.ReplaceAll(marked(text), "\n", end) }
			u := newUpdate()
			u.File("f", []byte(spelled(c.before)))
			if got := string(u.Files["f"]); got != spelled(c.after) {
				t.Errorf("%q became %q, want %q", spelled(c.before), got, spelled(c.after))
			}
			if got := strings.Join(u.Skipped, "\n"); !strings.Contains(got, c.skipped) || c.skipped == "" && got != "" {
				t.Errorf("%q: skipped %q, want %q", spelled(c.before), got, c.skipped)
			}
			again := newUpdate()
			if again.File("f", []byte(spelled(cmp.Or(c.after, c.before)))); again.Files != nil {
				t.Errorf("%q changes a second time", c.after)
			}
		}
	}
}

func TestMessage(t *testing.T) {
	u := newUpdate()
	for _, name := range []string{"b", "a"} {
		u.File(name+".yaml", []byte(marked("apiVersion: v1\nkind: Pod\nmetadata: {name: "+name+", namespace: n}\ntag: v1 <ns:app:tag>\n")))
	}
	for text, want := range map[string]string{
		"": "Update images\n",
		"{{ .AutomationObject }} {{ .Values.env | upper }}":                                                               "ns/auto PROD\n",
		"{{ range .Changed.Changes }}{{ .Setter }} {{ .OldValue }} {{ .NewValue }};{{ end }}":                             "ns:app:tag v1 v2;\n",
		"{{ range $file, $_ := .Changed.FileChanges }}{{ $file }};{{ end }}":                                              "a.yaml;b.yaml;\n",
		"{{ range $o, $_ := .Changed.Objects }}{{ $o.APIVersion }}{{ $o.Kind }}{{ $o.Namespace }}{{ $o.Name }};{{ end }}": "v1Podna;v1Podnb;\n",
		"Now .Updated {{ if .Values.Updated }}{{ end }}{{/* .Updated */}}":                                                "Now .Updated\n",
		"{{ .Updated.Images }}":            "!which are gone",
		"{{ .Changed.ImageResult }}":       "!which are gone",
		`{{ env "HOME" }}`:                 "!not defined",
		"{{ range 2000000 }}text{{ end }}": "!over 1 MiB",
	} {
		got, err := Message{text, TemplateData{types.NamespacedName{Namespace: "ns", Name: "auto"}, u.Changed, map[string]string{"env": "prod"}}}.Text()
		if !matches(got, err, want) {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}
