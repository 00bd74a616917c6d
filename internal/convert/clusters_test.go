package convert_test

import (
	"strings"
	"testing"
)

const (
	builds   = "{version: 1, patchUpdated: {generators: [command: kustomize build .], patchFile: flux-patch.yaml}}"
	fleetURL = "--git-url=https://example.com/fleet"
)

func deployment(name, annotations, container string) string {
	return "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: " + name + "\n  namespace: apps\n  annotations:\n    " + annotations +
		"\nspec:\n  template:\n    spec:\n      containers:\n      - name: " + name + "\n        " + container + "\n"
}

func operatorOf(version string) string {
	return deployment("helm-operator", "a: b", "args: [--enabled-helm-versions="+version+"]")
}

func TestObstaclesOfAPath(t *testing.T) {
	const (
		listed = "resources: [web.yaml]\n"
		move   = "patch: '[{op: add, path: /spec/targetNamespace, value: live}]'"
	)
	built := func(kustomization string, more ...string) repository {
		r := repository{".flux.yaml": builds, "prod/web.yaml": release(""), "prod/kustomization.yaml": listed + kustomization}
		for i := 0; i < len(more); i += 2 {
			r[more[i]] = more[i+1]
		}
		return r
	}
	transformer := func(kind string) string { return "{apiVersion: builtin, kind: " + kind + ", metadata: {name: t}}" }
	for name, c := range map[string]struct {
		files    repository
		at, want string
		converts bool
	}{
		"overlay above":       {files: built("", "preview/kustomization.yaml", "namespace: preview\nresources: [../prod]"), at: "prod/web.yaml", want: "several namespaces"},
		"overlay above plain": {files: repository{"prod/web.yaml": release(""), "preview/kustomization.yaml": "namespace: preview\nresources: [../prod/web.yaml]"}, at: "prod/web.yaml", want: "several namespaces"},
		"never run":           {files: repository{"prod/web.yaml": release(""), "prod/kustomization.yaml": listed + "namespace: other"}, at: "prod/kustomization.yaml:2", want: "fluxd did not run"},
		"own operator":        {files: repository{"prod/web.yaml": release("# helmVersion is not set"), "dev/op.yaml": operatorOf("v3"), "prod/op.yaml": operatorOf("v2")}, at: "prod/web.yaml", want: "Helm 2's storage"},
		"operators disagree":  {files: repository{"prod/web.yaml": release("# helmVersion is not set"), "a/op.yaml": operatorOf("v3"), "b/op.yaml": operatorOf("v2")}, at: "prod/web.yaml", want: "Helm 2's storage"},
		"target by name":      {files: built("patches: [{target: {name: web}, " + move + "}]"), at: "prod/kustomization.yaml:2", want: "may pick it"},
		"target by pattern":   {files: built("patches: [{target: {kind: Helm.*}, " + move + "}]"), at: "prod/kustomization.yaml:2", want: "may pick it"},
		"transformer":         {files: built("transformers: [t.yaml]", "prod/t.yaml", transformer("NamespaceTransformer")), at: "prod/kustomization.yaml:2", want: "this transformer"},
		"inline transformer":  {files: built("transformers: ['" + transformer("PrefixSuffixTransformer") + "']"), at: "prod/kustomization.yaml:2", want: "this transformer"},
		"component":           {files: built("components: [../c]", "c/kustomization.yaml", "kind: Component\nnamespace: other"), at: "c/kustomization.yaml:2", want: "a Component's namespace"},
		"common ignore":       {built("commonAnnotations: {fluxcd.io/ignore: 'true'}"), "prod/kustomization.yaml:2", "ignore annotation", true},
		"patched ignore":      {built("patches: [{target: {kind: Job}, patch: '[{op: remove, path: /metadata/annotations/flux.weave.works~1ignore}]'}]"), "prod/kustomization.yaml:2", "ignore annotation", true},
	} {
		t.Run(name, func(t *testing.T) {
			after, result := c.files.converted(t, fleetURL, "--git-path=prod")
			found := false
			for _, obstacle := range result.Obstacles {
				found = found || strings.HasPrefix(obstacle.String(), c.at) && strings.Contains(obstacle.Message, c.want)
			}
			if !found {
				t.Errorf("want the obstacle %q at %s, got:\n%s", c.want, c.at, report(result))
			}
			for file, text := range c.files {
				if want := file == "prod/op.yaml" || c.converts && file == "prod/web.yaml"; want != (after[file] != text) {
					t.Errorf("want %s edited: %v, got:\n%s", file, want, after[file])
				}
			}
		})
	}
}

func TestPoliciesOfTwoClusters(t *testing.T) {
	patch := deployment("web", "fluxcd.io/automated: 'true'\n    fluxcd.io/tag.web: semver:~1", "image: web:1.0.0")
	files := repository{
		".flux.yaml": builds, "base/web.yaml": deployment("web", "a: b", "image: web:1.0.0"), "base/kustomization.yaml": "resources: [web.yaml]",
		"prod/kustomization.yaml": "resources: [../base]", "prod/flux-patch.yaml": patch,
		"staging/kustomization.yaml": "resources: [../base]", "staging/flux-patch.yaml": patch,
	}
	files, _ = files.converted(t, "--git-path=staging")
	files["clusters/staging/images.yaml"] = files["flux-system/images.yaml"]
	delete(files, "flux-system/images.yaml")
	files, _ = files.converted(t, "--git-path=prod")
	if prod := files["prod/flux-patch.yaml"]; !strings.Contains(prod, "$imagepolicy") || prod == files["staging/flux-patch.yaml"] {
		t.Errorf("want a marker of its own, got:\n%s", prod)
	}
}

func TestFluxdOfAnotherPath(t *testing.T) {
	before := repository{
		"dev/flux.yaml": deployment("flux", "a: b", "args: ["+fleetURL+", --git-branch=dev, --git-path=dev, --sync-garbage-collection]"),
		"prod/web.yaml": release(""),
	}
	after, result := before.converted(t, fleetURL, "--git-path=prod")
	if root := after[result.Root]; !strings.Contains(root, "branch: master") || !strings.Contains(root, "prune: false") || after["dev/flux.yaml"] != before["dev/flux.yaml"] {
		t.Errorf("want fluxd neither read nor stopped, got:\n%s%s", root, after["dev/flux.yaml"])
	}
	if len(result.Obstacles) > 0 || !strings.Contains(report(result), "dev/flux.yaml:13: this fluxd syncs other paths") {
		t.Errorf("want a note and no obstacle, got:\n%s", report(result))
	}
}

func TestPatchTakesBackIgnore(t *testing.T) {
	after, _ := repository{
		".flux.yaml": builds, "prod/kustomization.yaml": "resources: [web.yaml]",
		"prod/web.yaml":        deployment("web", "fluxcd.io/ignore: 'true'", "image: web:1"),
		"prod/flux-patch.yaml": deployment("web", "fluxcd.io/ignore: 'false'", "image: web:1"),
	}.converted(t, fleetURL, "--git-path=prod")
	if base, patch := after["prod/web.yaml"], after["prod/flux-patch.yaml"]; !strings.Contains(base, "/reconcile: disabled") || !strings.Contains(patch, "/reconcile: enabled") {
		t.Errorf("want the base disabled and the patch enabled, got:\n%s%s", base, patch)
	}
}

func TestBooleansInAPlainPath(t *testing.T) {
	const thing = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: t}\nspec:\n  "
	before := repository{"prod/t.yaml": thing + "on: no\n  list: [yes, 'no', Off]\n", "dev/t.yaml": thing + "a: no\n"}
	after, _ := before.converted(t, fleetURL, "--git-path=prod")
	if after["prod/t.yaml"] != thing+"on: false\n  list: [true, 'no', false]\n" || after["dev/t.yaml"] != before["dev/t.yaml"] {
		t.Errorf("want only prod's bare values spelt out, got:\n%s%s", after["prod/t.yaml"], after["dev/t.yaml"])
	}
}
