package drift_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"holdfast/internal/drift"
	"holdfast/internal/drift/drifttest"
	"holdfast/internal/object"
)

func TestShow(t *testing.T) {
	var secrets object.Secrets
	secrets.Add("hunter2", `a<b>"c"`, "bell\a\x1bring")
	for name, c := range map[string]struct {
		kind, path string
		value      any
		want       string
	}{
		"plain":                  {"ConfigMap", "data a", "<b>", `.data.a "<b>"`},
		"absent":                 {"Secret", "data a", nil, ".data.a "},
		"short data of a Secret": {"Secret", "data a", "eA==", ".data.a ***"},
		"annotation of a Secret": {"Secret", "metadata annotations a", "x", ".metadata.annotations.a ***"},
		"label of a Secret":      {"Secret", "metadata labels a", "x", `.metadata.labels.a "x"`},
		"secret elsewhere":       {"Pod", "args", []any{"-p=hunter2"}, `.args ["-p=***"]`},
		"secret in base64":       {"ConfigMap", "a", "aHVudGVyMg==", `.a "***"`},
		"secret with quotes":     {"ConfigMap", "a", `a<b>"c"`, `.a "***"`},
		"secret with controls":   {"ConfigMap", "a", map[string]any{"b": []any{"bell\a\x1bring"}}, `.a {"b":["***"]}`},
		"secret as a key":        {"ConfigMap", "data hunter2", int64(1), ".data.*** 1"},
		"secret across the cut":  {"ConfigMap", "a", strings.Repeat("é", 195) + "hunter2 and more", `.a "` + strings.Repeat("é", 195) + "*** …"},
	} {
		verdict := drift.Verdict{{Path: drift.Fields(strings.Fields(c.path)...), Applied: c.value, Live: c.value}}
		field := verdict.Show(object.IDOf(drifttest.Object("{apiVersion: v1, kind: "+c.kind+"}")), &secrets)[0]
		if got := field.Path + " " + field.Live; got != c.want || field.Applied != field.Live {
			t.Errorf("%s: got %s and %s, want %s", name, got, field.Applied, c.want)
		}
	}
}

func TestMerged(t *testing.T) {
	for name, c := range map[string]struct{ previous, live, body, remove, want string }{
		"maps merge":             {"", "{m: {a: 1, b: 2}}", "{m: {a: 3}, k: {c: 4}}", "", "{m: {a: 3, b: 2}, k: {c: 4}}"},
		"lists replace":          {"", "{l: [1, 2]}", "{l: [3, 3]}", "", "{l: [3, 3]}"},
		"dropped fields go":      {"{a: 1, m: {b: 2}}", "{a: 1, m: {b: 2}, c: 3}", "{}", "", "{c: 3}"},
		"others' keys stay":      {"{m: {a: 1}}", "{m: {a: 1, b: 2}}", "{}", "", "{m: {b: 2}}"},
		"a null declares none":   {"{a: 1}", "{a: 1, b: 2}", "{a: null, b: null}", "", "{b: 2}"},
		"added fields go":        {"", "{m: {a: 1, b: 2}}", "{}", "m b", "{m: {a: 1}}"},
		"a map replaces a value": {"{a: 1}", "{a: 1}", "{a: {b: 2}}", "", "{a: {b: 2}}"},
	} {
		write, live := drift.Write{Body: drifttest.Object(c.body)}, drifttest.Object(c.live)
		if c.remove != "" {
			write.Remove = []drift.Path{drift.Fields(strings.Fields(c.remove)...)}
		}
		var previous *object.Object
		if c.previous != "" {
			previous = drifttest.Object(c.previous)
		}
		if got := write.Merged(previous, live); !reflect.DeepEqual(got, drifttest.Object(c.want)) {
			t.Errorf("%s: got %v, want %s", name, got.Object, c.want)
		}
		if !reflect.DeepEqual(live, drifttest.Object(c.live)) {
			t.Errorf("%s: the live object was changed", name)
		}
	}
}

func TestDropNulls(t *testing.T) {
	for _, c := range []struct{ content, complaint, want string }{
		{"{spec: {a: null, b: null}}", `Thing "x" is invalid: spec.a: Invalid value: "null"`, "{spec: {b: null}}"},
		{"{spec: {a: null, b: null}}", "[spec.a: Invalid value, spec.b in body must be of type string]", "{spec: {}}"},
		{"{l: [{a: null}, {a: null}]}", "l[1].a: Invalid value", "{l: [{a: null}, {}]}"},
		{"{spec: {a: 1}}", "spec.a: Invalid value", "{spec: {a: 1}}"},
		{"{spec: {a: null}}", "spec.ab: Invalid value", "{spec: {a: null}}"},
		{"{spec: {a: null}}", "spec.template.spec.a: Invalid value", "{spec: {a: null}}"},
	} {
		obj := drifttest.Object(c.content)
		if dropped := drift.DropNulls(obj, c.complaint); dropped != (c.content != c.want) || !reflect.DeepEqual(obj, drifttest.Object(c.want)) {
			t.Errorf("%s: got %v and %t, want %s", c.complaint, obj.Object, dropped, c.want)
		}
	}
}

// The applied record stores paths, so their spelling is part of its format.
func TestPathJSON(t *testing.T) {
	for stored, shown := range map[string]string{
		`[]`:                           "",
		`["f:spec","f:replicas"]`:      ".spec.replicas",
		`["f:data","f:a.b/c","f:f:0"]`: `.data["a.b/c"]["f:0"]`,
		`["f:ports","k:{\"port\":53,\"protocol\":\"UDP\"}"]`: ".ports[port=53,protocol=UDP]",
		`["f:finalizers","v:\"a/b\""]`:                       `.finalizers[="a/b"]`,
	} {
		var path drift.Path
		if err := json.Unmarshal([]byte(stored), &path); err != nil || path.String() != shown {
			t.Errorf("%s: got %s and %v, want %s", stored, path, err, shown)
		}
		if again, err := json.Marshal(path); err != nil || string(again) != stored {
			t.Errorf("%s: came back as %s and %v", stored, again, err)
		}
	}
	for _, stored := range []string{`"f:a"`, `["a"]`, `["x:a"]`, `["k:{"]`} {
		if err := json.Unmarshal([]byte(stored), new(drift.Path)); err == nil {
			t.Errorf("%s was accepted", stored)
		}
	}
}
