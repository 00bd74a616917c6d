package convert_test

import (
	"strings"
	"testing"
)

func TestRulesThatReachARelease(t *testing.T) {
	const (
		moves     = "may change its namespace or name"
		oldRule   = "this rule names the old kind"
		listed    = "transformers: [t.yaml]"
		setValues = "patch: '[{op: add, path: /spec/values, value: {}}]'"
		setTarget = "'[{op: add, path: /spec/targetNamespace, value: live}]'"
	)
	replace := func(target string) string {
		return "{source: {kind: ConfigMap, name: env, fieldPath: data.name}, targets: [" + target + "]}"
	}
	replacements := func(target string) string { return "replacements: [" + replace(target) + "]" }
	builtin := func(kind, fields string) string {
		return "{apiVersion: builtin, kind: " + kind + "Transformer, metadata: {name: t}, " + fields + "}"
	}
	// Rule is the second line of the kustomization file, and file is t.yaml. With no want, the release converts.
	for name, c := range map[string]struct{ rule, file, want string }{
		"replaced namespace":       {rule: replacements("{select: {kind: HelmRelease}, fieldPaths: [metadata.namespace]}"), want: moves},
		"replaced targetNamespace": {rule: replacements("{select: {kind: Helm.*}, fieldPaths: [spec.values.a, spec.targetNamespace]}"), want: moves},
		"replaced name by default": {rule: replacements("{select: {name: web}}"), want: moves},
		"replaced everywhere":      {"replacements: [path: t.yaml]", replace("{select: {}, fieldPaths: [metadata.namespace]}"), moves},
		"list of replacements":     {"replacements: [path: t.yaml]", "[" + replace("{select: {kind: HelmRelease}}") + "]", moves},
		"replaced old field":       {rule: replacements("{select: {kind: HelmRelease}, fieldPaths: [spec.timeout]}"), want: oldRule},
		"replaced by version":      {rule: replacements("{select: {kind: HelmRelease, version: v1}, fieldPaths: [spec.values.a]}"), want: oldRule},
		"source without a kind":    {rule: "replacements: [{source: {name: web}, targets: [select: {kind: Job}]}]", want: "may pick it"},
		"source in an old field":   {rule: "replacements: [{source: {kind: HelmRelease, fieldPath: spec.chart.version}, targets: [select: {kind: Job}]}]", want: oldRule},
		"replacement transformer":  {listed, builtin("Replacement", replacements("{select: {kind: HelmRelease}}")), moves},
		"patch transformer":        {listed, builtin("Patch", "target: {kind: HelmRelease}, patch: "+setTarget), "may not fit"},
		"loose patch transformer":  {listed, builtin("Patch", "target: {name: web}, "+setValues), "may pick it"},
		"old group in transformer": {listed, builtin("Patch", "target: {group: helm.fluxcd.io, kind: HelmRelease}, "+setValues), "take group and version out"},
		"JSON patch transformer":   {listed, builtin("PatchJson6902", "target: {kind: HelmRelease}, jsonOp: "+setTarget), "may not fit"},
		"merge transformer":        {listed, builtin("PatchStrategicMerge", "patches: '{apiVersion: helm.fluxcd.io/v1, kind: HelmRelease, metadata: {name: web}}'"), "may not fit"},
		"added value":              {listed, builtin("ValueAdd", "targets: [fieldPath: metadata/namespace]"), moves},
		"plugin":                   {listed, "{apiVersion: example.com/v1, kind: Sed, metadata: {name: t}}", moves},
		"remote transformer":       {rule: "transformers: ['https://example.com/t']", want: moves},
		"old field in transformer": {listed, builtin("ImageTag", "fieldSpecs: [{group: helm.fluxcd.io, path: spec/values/image}]"), oldRule},
		"configured namespace":     {"configurations: [t.yaml]", "namespace: [{kind: HelmRelease, path: spec/targetNamespace, create: true}]", "may set its targetNamespace"},
		"removed releaseName":      {rule: "patches: [{target: {kind: HelmRelease}, patch: '[{op: remove, path: /spec/releaseName}]'}]", want: "may not fit"},
		"empty target":             {rule: "patches: [{target: {}, patch: " + setTarget + "}]", want: "may pick it"},

		"replaced values":     {rule: replacements("{select: {kind: HelmRelease}, fieldPaths: [spec.values.a]}")},
		"another kind":        {rule: replacements("{select: {kind: Job}, fieldPaths: [metadata.namespace]}")},
		"another release":     {rule: replacements("{select: {kind: HelmRelease, name: db}}")},
		"the new kind":        {rule: replacements("{select: {group: helm.toolkit.fluxcd.io}, fieldPaths: [spec.chart.spec.version]}")},
		"name as a source":    {rule: "replacements: [{source: {kind: HelmRelease}, targets: [select: {kind: Job}]}]"},
		"transformed values":  {listed, builtin("Patch", "target: {kind: HelmRelease}, "+setValues), ""},
		"transformer of Jobs": {listed, builtin("Patch", "target: {kind: Job}, patch: "+setTarget), ""},
		"labels":              {listed, builtin("Label", "labels: {a: b}"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			before := repository{".flux.yaml": builds, "prod/web.yaml": release(""), "prod/kustomization.yaml": "resources: [web.yaml]\n" + c.rule, "prod/t.yaml": c.file}
			after, result := before.converted(t, fleetURL, "--git-path=prod")
			got, left := report(result), after["prod/web.yaml"] == before["prod/web.yaml"]
			if c.want == "" && (left || got != "") || c.want != "" && (!left || !strings.HasPrefix(got, "! prod/kustomization.yaml:2: ") || !strings.Contains(got, c.want)) {
				t.Errorf("want the obstacle %q, got the release left: %v, and:\n%s", c.want, left, got)
			}
		})
	}
}

func TestPatchFileOfATransformer(t *testing.T) {
	for _, transformer := range []string{"kind: PatchTransformer, path: patch.yaml", "kind: PatchStrategicMergeTransformer, paths: [patch.yaml]"} {
		after, result := repository{
			".flux.yaml": builds, "prod/web.yaml": release(""), "prod/kustomization.yaml": "{resources: [web.yaml], transformers: [t/t.yaml]}",
			"prod/t/t.yaml":   "{apiVersion: builtin, metadata: {name: t}, " + transformer + "}",
			"prod/patch.yaml": release("chart: {version: 2.0.0}"),
		}.converted(t, fleetURL, "--git-path=prod")
		if patch := after["prod/patch.yaml"]; report(result) != "" || !strings.Contains(patch, "helm.toolkit.fluxcd.io/v2") || strings.Contains(patch, "sourceRef") {
			t.Errorf("%s: want the file converted as a patch, got:\n%s%s", transformer, patch, report(result))
		}
	}
}

func TestTargetsOnOneLine(t *testing.T) {
	const (
		patch   = "patch: '[{op: add, path: /spec/values/v1, value: a}]'"
		target  = "{group: helm.fluxcd.io, version: v1, kind: HelmRelease}"
		patches = "patches: [{target: &t " + target + ", " + patch + "}, {target: *t, " + patch + "}, {" + patch + ", target: " + target + "}]"
	)
	after, result := repository{"web.yaml": release(""), "kustomization.yaml": "resources: [web.yaml]\n" + patches}.converted(t)
	if want := strings.ReplaceAll(patches, "helm.fluxcd.io, version: v1", "helm.toolkit.fluxcd.io, version: v2"); !strings.HasSuffix(after["kustomization.yaml"], want) {
		t.Errorf("want %s, got:\n%s\n%s", want, after["kustomization.yaml"], report(result))
	}
}

func TestBaseThatIsNotRead(t *testing.T) {
	_, result := repository{"a.json": "{}", "kustomization.yaml": "resources:\n- a.json\n- github.com/fluxcd/helm-operator//deploy"}.converted(t)
	if got := report(result); !strings.HasPrefix(got, "kustomization.yaml:3: this is no YAML file") || len(result.Notes) != 1 {
		t.Errorf("want one note on the remote base, got:\n%s", got)
	}
}
