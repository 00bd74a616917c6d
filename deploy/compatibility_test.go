package deploy

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
)

var specs = []reflect.Type{
	reflect.TypeFor[sourcev1.GitRepositorySpec](), reflect.TypeFor[sourcev1.OCIRepositorySpec](), reflect.TypeFor[sourcev1.HelmRepositorySpec](),
	reflect.TypeFor[sourcev1.HelmChartSpec](), reflect.TypeFor[sourcev1.BucketSpec](), reflect.TypeFor[sourcev1.ExternalArtifactSpec](),
	reflect.TypeFor[generatorv1.ArtifactGeneratorSpec](), reflect.TypeFor[kustomizev1.KustomizationSpec](), reflect.TypeFor[helmv2.HelmReleaseSpec](),
	reflect.TypeFor[v1beta3.AlertSpec](), reflect.TypeFor[v1beta3.ProviderSpec](), reflect.TypeFor[notificationv1.ReceiverSpec](),
	reflect.TypeFor[reflectorv1.ImageRepositorySpec](), reflect.TypeFor[reflectorv1.ImagePolicySpec](), reflect.TypeFor[automationv1.ImageUpdateAutomationSpec](),
}

// whole matches the types that are one value to a user.
var whole = regexp.MustCompile(`^(Duration|JSON|Selector|AccessFrom|SecretKeyReference|BucketSTSSpec|(Local|Namespaced|CrossNamespace)\w*Reference)$`)

// fieldsOf adds the path of every field below a type, with its name in Go.
func fieldsOf(of reflect.Type, prefix string, into map[string]string) {
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if inner.Kind() != reflect.Struct || whole.MatchString(inner.Name()) {
			into[strings.TrimSuffix(prefix+name, ".")] = field.Name
		} else {
			fieldsOf(inner, strings.TrimSuffix(prefix+name, ".")+".", into)
		}
	}
}

var (
	tableRow = regexp.MustCompile(`(?m)^\| (Honoured|Different|Refused) \| (.*?) \|`)
	listed   = regexp.MustCompile("`([\\w.]*?)(?:\\{(.*?)\\})?`")
)

// documented returns what a kind's table says of each field.
func documented(section string) map[string]string {
	verdicts := map[string]string{}
	for _, row := range tableRow.FindAllStringSubmatch(section, -1) {
		for _, item := range listed.FindAllStringSubmatch(row[2], -1) {
			for leaf := range strings.SplitSeq(item[2], ", ") {
				verdicts[item[1]+leaf] = row[1]
			}
		}
	}
	return verdicts
}

// The page lists every field of every spec and no other, and the code refuses what it calls refused.
func TestCompatibilityListsEveryField(t *testing.T) {
	page, err := os.ReadFile("../docs/flux-compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	refusals, err := os.ReadFile("../internal/refusal/refusal.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range specs {
		kind, fields := strings.TrimSuffix(spec.Name(), "Spec"), map[string]string{}
		fieldsOf(spec, "", fields)
		_, section, _ := strings.Cut(string(page), "\n### "+kind+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		verdicts := documented(section)
		for path, verdict := range verdicts {
			if fields[path] == "" {
				t.Errorf("%s has no field %s", kind, path)
			} else if verdict == "Refused" && !strings.Contains(string(refusals), `"spec.`+path+`"`) {
				t.Errorf("%s: nothing refuses %s", kind, path)
			}
			delete(fields, path)
		}
		if len(fields) > 0 {
			t.Errorf("%s: not listed: %s", kind, strings.Join(slices.Sorted(maps.Keys(fields)), " "))
		}
	}
}
