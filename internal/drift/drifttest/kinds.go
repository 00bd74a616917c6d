package drifttest

import (
	"slices"
	"strings"
)

// A field is a place that a manifest may declare and an edit may change.
type field struct {
	path string
	// values are YAML. Only manifests use the first, so it may be one that the
	// server drops or respells. A list item has one value: its fixed part.
	values []string
	// required fields exist whenever the list item around them does.
	required bool
}

func optional(path string, values ...string) field { return field{path, values, false} }
func required(path string, values ...string) field { return field{path, values, true} }

func (f field) isItem() bool { return strings.Contains(f.path[strings.LastIndex(f.path, " ")+1:], "=") }

// A kind lists each list item before the fields inside it.
type kind struct {
	skeleton string
	fields   []field
}

func keys(path string, names ...string) (fields []field) {
	for _, name := range names {
		fields = append(fields, optional(path+" "+name, `""`, "red", "green", "blue"))
	}
	return fields
}

func container(name string, always bool) []field {
	at := "spec template spec containers name=" + name
	return []field{
		{at, []string{"{}"}, always},
		required(at+" image", "app:1", "app:2", "app:3"),
		optional(at+" args", "[]", "[a]", "[a, b]", "[b, a]"),
		optional(at+" env name=A", "{}"),
		optional(at+" env name=A value", `""`, "red", "green"),
		optional(at+" env name=B", "{value: fixed}"),
		optional(at+" ports containerPort=80", "{}"),
		optional(at+" resources limits cpu", `"0.5"`, "250m", `"2"`),
		optional(at+" securityContext runAsUser", "0", "1000", "2000"),
	}
}

var metadata = slices.Concat(keys("metadata labels", "tier", "example.com/team"), keys("metadata annotations", "note", "example.com/owner"))

var kinds = []kind{
	{`{apiVersion: v1, kind: ConfigMap}`, slices.Concat(metadata, keys("data", "a", "app.conf", "0"))},
	{`{apiVersion: v1, kind: Service}`, slices.Concat(metadata, []field{
		optional("spec selector", "{}", "{app: web}", "{app: web, track: canary}"),
		optional("spec publishNotReadyAddresses", "false", "true"),
		required("spec ports port=80", "{name: http}"),
		optional("spec ports port=80 targetPort", "80", "8080", "web"),
		optional("spec ports port=53", "{name: dns}"),
		optional("spec ports port=53 targetPort", "53", "5353", "dns"),
		optional("spec ports port=53 appProtocol", "one", "two", "three"),
	})},
	// Paused, so that a real cluster makes no pods and adds no annotation.
	{`{apiVersion: apps/v1, kind: Deployment, spec: {paused: true, strategy: {},
  selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}}`,
		slices.Concat(metadata, keys("spec template metadata annotations", "checksum"), container("web", true), container("proxy", false), []field{
			optional("spec replicas", "1", "2", "3"),
			optional("spec minReadySeconds", "0", "5", "7"),
			optional("spec template spec nodeSelector", "{}", "{disk: ssd}", "{disk: ssd, zone: a}"),
			optional("spec template spec tolerations", "[]", "[{key: a, operator: Exists}]", "[{key: a, operator: Exists}, {key: b, operator: Exists}]"),
			optional("spec template spec volumes name=cache", "{emptyDir: {}}"),
		})},
}
