package convert_test

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
)

const repositoryChart = "chart: {repository: 'https://example.com', name: web, version: 1.0.0}"

// release returns an old HelmRelease. Its fields start on line 8, and may bring their own chart.
func release(fields string) string {
	if !strings.Contains(fields, "chart:") {
		fields += "\n  " + repositoryChart
	}
	if !strings.Contains(fields, "helmVersion") {
		fields += "\n  helmVersion: v3"
	}
	return "apiVersion: helm.fluxcd.io/v1\nkind: HelmRelease\nmetadata:\n  name: web\n  namespace: apps\n\nspec:\n  " + fields + "\n"
}

func TestReleaseFields(t *testing.T) {
	const upgrade = "upgrade: {chartNameChangeStrategy: InPlaceUpdate, "
	for _, c := range []struct{ old, spec, source, note string }{
		{old: "", spec: "{releaseName: apps-web, storageNamespace: null, maxHistory: 10, install: {disableWait: true}, test: null, rollback: null}"},
		{old: "releaseName: ''", spec: "releaseName: apps-web"},
		{old: "releaseName: mine", spec: "releaseName: mine"},
		{old: "targetNamespace: apps", spec: "{releaseName: apps-web, targetNamespace: apps, storageNamespace: apps}"},
		{old: "targetNamespace: prod", spec: "{releaseName: apps-prod-web, targetNamespace: prod, storageNamespace: prod}"},
		{old: "maxHistory: 0\n  timeout: 90", spec: "{maxHistory: 0, timeout: 90s}"},
		{
			old:  "wait: yes\n  skipCRDs: true\n  forceUpgrade: true\n  resetValues: false\n  disableOpenAPIValidation: true",
			spec: "{install: {crds: Skip, disableWaitForJobs: true, disableOpenAPIValidation: true}, " + upgrade + "crds: Skip, disableWaitForJobs: true, disableOpenAPIValidation: true, force: true, preserveValues: true}}",
		},
		{old: "rollback: {enable: true}", spec: "{" + upgrade + "disableWaitForJobs: true, remediation: {remediateLastFailure: true}}, rollback: {disableWait: true}}"},
		{old: "rollback: {enable: true, retry: true}", spec: upgrade + "disableWaitForJobs: true, remediation: {retries: 5, remediateLastFailure: true}}"},
		{old: "wait: false\n  rollback: {enable: true, retry: true, maxRetries: 0}", spec: upgrade + "disableWait: true, remediation: {retries: -1, remediateLastFailure: true}}"},
		{
			old:  "timeout: 60\n  rollback: {enable: true, wait: true, force: true, disableHooks: true, recreate: true}",
			spec: "rollback: {disableWaitForJobs: true, force: true, disableHooks: true, timeout: 300s}", note: "web.yaml:9: Helm no longer restarts pods",
		},
		{old: "test: {enable: true, ignoreFailures: true, timeout: 20, cleanup: false}", spec: "test: {enable: true, ignoreFailures: true, timeout: 20s}", note: "web.yaml:8: cleanup"},
		{
			old:  "valuesFrom:\n  - configMapKeyRef: {name: a, key: b.yaml, optional: true}\n  - secretKeyRef: {name: c, namespace: apps}\n  valueFileSecrets: [{name: first}]",
			spec: "valuesFrom: [{kind: Secret, name: first}, {kind: ConfigMap, name: a, valuesKey: b.yaml, optional: true}, {kind: Secret, name: c}]",
		},
		{old: "valuesFrom: [{secretKeyRef: {name: c, namespace: other, optional: true}}]", spec: "valuesFrom: [{kind: Secret, name: other-c}]", note: "web.yaml:8: a reference cannot leave"},
		{old: "valuesFrom: [{externalSourceRef: {url: 'https://example.com/v', optional: true}}]", spec: "valuesFrom: [{kind: ConfigMap, name: web-values-1}]", note: "web.yaml:8: values are not fetched"},
		{
			old:  "valuesFrom: [{chartFileRef: {path: prod.yaml, optional: true}}, {secretKeyRef: {name: c}}]",
			spec: "{suspend: null, chart: {spec: {chart: web, version: 1.0.0, valuesFiles: [values.yaml, prod.yaml], ignoreMissingValuesFiles: true, sourceRef: {kind: HelmRepository, name: web}}}}",
		},
		{old: "valuesFrom: [{secretKeyRef: {name: c}}, {chartFileRef: {path: prod.yaml}}]", spec: "suspend: true", note: "web.yaml:8: prod.yaml won over"},
		{
			old:    "chart: {git: 'git@example.com:a/b', path: ./charts/web/}\n  valuesFrom: [{chartFileRef: {path: ../prod.yaml}}]",
			spec:   "chart: {spec: {chart: charts/web, reconcileStrategy: Revision, valuesFiles: [charts/web/values.yaml, charts/prod.yaml], sourceRef: {kind: GitRepository, name: web}}}",
			source: "{url: 'ssh://git@example.com/a/b', ref: {branch: master}, secretRef: {name: flux-git-deploy}}", note: "Secret apps/flux-git-deploy",
		},
		{old: "chart: {git: 'ssh://git@example.com:2222/a', path: ., ref: v1.2.0}", source: "{url: 'ssh://git@example.com:2222/a', ref: {tag: v1.2.0}}", note: "taken for a tag"},
		{old: "chart: {git: 'https://example.com/a', path: ., ref: refs/pull/1/head, secretRef: {name: login}}", source: "{ref: {name: refs/pull/1/head}, secretRef: {name: login}}"},
		{old: "chart: {git: 'https://example.com/a', path: ., ref: " + strings.Repeat("a1", 20) + "}", source: "ref: {commit: " + strings.Repeat("a1", 20) + "}"},
		{old: "chart: {repository: 'https://example.com', name: flux, version: '1.0'}", spec: "suspend: true", note: "Flux v1 itself"},
		{old: "chart: {repository: 'https://example.com', name: web, version: 1.0.0, secretRef: {name: a}}", source: "secretRef: null", note: "web.yaml:8: chart.secretRef had no effect"},
		{old: "chart: {git: 'git@example.com:a/b', path: a, secretRef: {name: a}}", source: "secretRef: {name: flux-git-deploy}", note: "web.yaml:8: chart.secretRef had no effect"},
		{old: "chart: {git: 'https://example.com/a', path: a, version: 1.0.0}", note: "web.yaml:8: chart.version had no effect"},
		{old: "values: {a: no, b: [On, 'yes', nO]}", spec: "values: {a: false, b: [true, 'yes', 'nO']}"},
	} {
		t.Run(c.old, func(t *testing.T) {
			after, result := repository{"web.yaml": release(c.old)}.converted(t, "--git-url=https://example.com/fleet")
			if got := report(result); !strings.Contains(got, c.note) || c.note == "" && got != "" || len(result.Obstacles) > 0 {
				t.Errorf("want the note %q, got:\n%s", c.note, got)
			}
			decoded, err := object.Decode("web.yaml", []byte(after["web.yaml"]), object.Kustomize)
			if err != nil || len(decoded.Manifests) != 2 {
				t.Fatalf("want a release and its source, got %v:\n%s", err, after["web.yaml"])
			}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(decoded.Manifests[0].Object.Object, &helmv2.HelmRelease{}, true); err != nil {
				t.Error(err)
			}
			for i, fields := range []string{c.spec, c.source} {
				var want, got map[string]any
				text, _ := yaml.Marshal(decoded.Manifests[i].Object.Object["spec"])
				if yaml.Unmarshal([]byte(fields), &want) != nil || yaml.Unmarshal(text, &got) != nil {
					t.Fatal("the case does not parse")
				}
				for key := range want {
					if diff := cmp.Diff(want[key], got[key]); diff != "" {
						t.Errorf("spec.%s (-want +got):\n%s", key, diff)
					}
				}
			}
		})
	}
}

func TestReleasesThatAreLeft(t *testing.T) {
	const operator = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: o, namespace: o}, spec: {replicas: 0, template: {spec: {containers: [{image: 'fluxcd/helm-operator:1.4.4'}]}}}}"
	const patch = "{apiVersion: helm.fluxcd.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {wait: true}}"
	for want, files := range map[string]repository{
		"web.yaml:8: it is in Helm 2's storage":             {"web.yaml": release("helmVersion: v2")},
		"web.yaml:7: it is in Helm 2's storage":             {"web.yaml": release("# helmVersion is not set"), "operator.yaml": operator},
		"web.yaml:1: flux.weave.works/v1beta1 is older":     {"web.yaml": strings.Replace(release(""), "helm.fluxcd.io/v1", "flux.weave.works/v1beta1", 1)},
		"web.yaml:10: spec.rollback.enabled is no field":    {"web.yaml": release("rollback:\n    wait: true\n    enabled: true")},
		"web.yaml:8: spec.timeout cannot be a string":       {"web.yaml": release("timeout: 5m")},
		"web.yaml:8: spec.valuesFrom[0] names several":      {"web.yaml": release("valuesFrom: [{configMapKeyRef: {name: a}, secretKeyRef: {name: b}}]")},
		"patch.yaml:1: this patch would take away":          {"web.yaml": release(""), "patch.yaml": strings.Replace(patch, "spec: {wait: true}", "$patch: replace", 1), "kustomization.yaml": "{resources: [web.yaml], patches: [path: patch.yaml]}"},
		"web.yaml:8: spec.chart needs either":               {"web.yaml": release("chart: {name: web}")},
		"web.yaml:8: the repository needs a Helm plugin":    {"web.yaml": release("chart: {repository: 's3://charts', name: web, version: 1.0.0}")},
		"web.yaml:8: the ref looks like a commit":           {"web.yaml": release("chart: {git: 'https://example.com/a', path: a, ref: 12ab34c}")},
		"web.yaml:1: it is encrypted, or shares":            {"web.yaml": release("timeout: &t 60\n  values: {t: *t}")},
		"web.yaml:1: it is encrypted, or shares this part":  {"web.yaml": release("") + "sops: {mac: x}\n"},
		"web.yaml:4: an overlay's namePrefix":               {"web.yaml": release(""), "kustomization.yaml": "{namePrefix: a-, resources: [web.yaml]}"},
		"web.yaml:1: a patch ties it to patch.yaml:1":       {"web.yaml": release(""), "patch.yaml": patch, "kustomization.yaml": "{resources: [web.yaml], patches: [path: patch.yaml]}"},
		"kustomization.yaml:1: this patch may not fit":      {"web.yaml": release(""), "kustomization.yaml": "{resources: [web.yaml], patches: [{target: {kind: HelmRelease}, patch: '[{op: add, path: /spec/wait, value: true}]'}]}"},
		"kustomization.yaml:1: this rule names the old":     {"web.yaml": release(""), "names.yaml": "nameReference: [{kind: Secret, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/secretKeyRef/name}]}]", "kustomization.yaml": "{resources: [web.yaml], configurations: [names.yaml]}"},
		"patch.yaml:1: it is a patch, and no HelmRelease":   {"patch.yaml": patch, "kustomization.yaml": "{resources: ['https://example.com/base'], patches: [path: patch.yaml]}"},
		"web.yaml:2: helm.fluxcd.io has no kind":            {"web.yaml": strings.Replace(release(""), "HelmRelease", "helmrelease", 1)},
		"b/web.yaml:7: overlays put it in several":          {"b/web.yaml": release(""), "b/kustomization.yaml": "resources: [web.yaml]", "x/kustomization.yaml": "{namespace: x, bases: [../b]}", "z/kustomization.yaml": "bases: [../b]"},
		"c/templates/web.yaml:2: charts and JSON files are": {"c/Chart.yaml": "name: c", "c/templates/web.yaml": "{{ if .Values.a }}\n" + release("")},
	} {
		_, result := files.converted(t)
		if got := strings.ReplaceAll(report(result), "HelmRelease web is left as it is: ", ""); !strings.Contains(got, "! "+want) || len(result.Edits) > 0 {
			t.Errorf("want no edit and the obstacle %q, got %d edits and:\n%s", want, len(result.Edits), got)
		}
	}
}

func TestLastLineWithNoEnd(t *testing.T) {
	for _, values := range []string{"a: b", "a: |\n      b"} {
		after, _ := repository{"web.yaml": strings.TrimSuffix(release(repositoryChart+"\n  helmVersion: v3\n  values:\n    "+values), "\n")}.converted(t)
		decoded, err := object.Decode("web.yaml", []byte(after["web.yaml"]), object.Kustomize)
		if err != nil || len(decoded.Manifests) != 2 {
			t.Fatalf("want a release and its source, got %v:\n%s", err, after["web.yaml"])
		}
		if got := object.Text(decoded.Manifests[0].Object.Object, "spec", "values", "a") + object.Text(decoded.Manifests[1].Object.Object, "spec", "values", "a"); got != "b" {
			t.Errorf("the value is %q, want b", got)
		}
	}
}
