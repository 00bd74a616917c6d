package delta

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/object"
)

func decode(t *testing.T, head, body string) *object.Object {
	file, err := object.Decode("a.yaml", []byte("{"+head+", metadata: {name: a}, "+body+"}"), object.Helm)
	if err != nil {
		t.Fatal(err)
	}
	return file.Manifests[0].Object
}

func TestBetween(t *testing.T) {
	const deployment, configMap, secret = "apiVersion: apps/v1, kind: Deployment", "apiVersion: v1, kind: ConfigMap", "apiVersion: v1, kind: Secret"
	for _, test := range []struct {
		name, head, before, after string
		want                      []Field
		restarts                  bool
	}{
		{name: "the status is no change", head: deployment, before: "status: {a: 1}", after: "status: {a: 2}"},
		{"replicas restart nothing", deployment, "spec: {replicas: 2}", "spec: {replicas: 3}", []Field{{Path: ".spec.replicas", Before: "2", After: "3"}}, false},
		{"items pair by name", deployment, "spec: {template: {c: [{name: x, v: 1}]}}", "spec: {template: {c: [{name: w}, {name: x, v: 2}]}}",
			[]Field{{Path: ".spec.template.c[name=x].v", Before: "1", After: "2"}, {Path: ".spec.template.c[name=w]", After: `{"name":"w"}`}}, true},
		{"or by position", deployment, "spec: {args: [a, b]}", "spec: {args: [a, c]}", []Field{{Path: ".spec.args[1]", Before: `"b"`, After: `"c"`}}, false},
		{"texts go by line", configMap, `data: {k: "a\nb\nc\nhunter2-one"}`, `data: {k: "a\nb\nx\nhunter2-one"}`,
			[]Field{{Path: ".data.k", Lines: []string{" b", "-c", "+x", " " + object.Masked}}}, false},
		{"a Secret shows no value", secret, `stringData: {k: "a\nb"}`, `stringData: {k: "a\nc"}`, []Field{{Path: ".stringData.k", Before: object.Masked, After: object.Masked}}, false},
	} {
		secrets := &object.Secrets{}
		secrets.Add("hunter2-one")
		got, differs := Between(decode(t, test.head, test.before), decode(t, test.head, test.after), nil, secrets)
		if diff := cmp.Diff(test.want, got.Fields); diff != "" || differs != (test.want != nil) || got.Restarts != test.restarts {
			t.Errorf("%s: differs %v, restarts %v (-want +got):\n%s", test.name, differs, got.Restarts, diff)
		}
	}
}
