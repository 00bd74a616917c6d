package convert

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/object"
)

const oldHelmGroup = "helm.fluxcd.io"

// oldSpec is the spec of a helm.fluxcd.io/v1 HelmRelease, but for its values.
type oldSpec struct {
	Chart                    oldChart       `json:"chart"`
	HelmVersion              string         `json:"helmVersion"`
	ReleaseName              string         `json:"releaseName"`
	TargetNamespace          string         `json:"targetNamespace"`
	Timeout                  *int64         `json:"timeout"`
	MaxHistory               *int64         `json:"maxHistory"`
	ResetValues              *bool          `json:"resetValues"`
	Wait                     *bool          `json:"wait"`
	SkipCRDs                 bool           `json:"skipCRDs"`
	ForceUpgrade             bool           `json:"forceUpgrade"`
	DisableOpenAPIValidation bool           `json:"disableOpenAPIValidation"`
	Rollback                 oldRollback    `json:"rollback"`
	Test                     oldTest        `json:"test"`
	ValueFileSecrets         []oldReference `json:"valueFileSecrets"`
	ValuesFrom               []oldValues    `json:"valuesFrom"`
}

type oldChart struct {
	Git             string        `json:"git"`
	Ref             string        `json:"ref"`
	Path            string        `json:"path"`
	SecretRef       *oldReference `json:"secretRef"`
	SkipDepUpdate   bool          `json:"skipDepUpdate"`
	Repository      string        `json:"repository"`
	Name            string        `json:"name"`
	Version         string        `json:"version"`
	ChartPullSecret *oldReference `json:"chartPullSecret"`
}

type oldRollback struct {
	Enable       bool   `json:"enable"`
	Retry        bool   `json:"retry"`
	MaxRetries   *int64 `json:"maxRetries"`
	Force        bool   `json:"force"`
	Recreate     bool   `json:"recreate"`
	DisableHooks bool   `json:"disableHooks"`
	Timeout      *int64 `json:"timeout"`
	Wait         bool   `json:"wait"`
}

type oldTest struct {
	Enable         bool   `json:"enable"`
	IgnoreFailures bool   `json:"ignoreFailures"`
	Timeout        *int64 `json:"timeout"`
	Cleanup        *bool  `json:"cleanup"`
}

type oldValues struct {
	ConfigMapKeyRef   *oldReference `json:"configMapKeyRef"`
	SecretKeyRef      *oldReference `json:"secretKeyRef"`
	ExternalSourceRef *oldReference `json:"externalSourceRef"`
	ChartFileRef      *oldReference `json:"chartFileRef"`
}

// oldReference has the fields of every kind of reference.
type oldReference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
	URL       string `json:"url"`
	Path      string `json:"path"`
	Optional  bool   `json:"optional"`
}

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// readSpec decodes the spec, and refuses what the Helm Operator did not define.
func (r *release) readSpec() bool {
	fields := maps.Clone(object.Map(r.Object.Object, "spec"))
	delete(fields, "values")
	data, _ := json.Marshal(fields) // they were decoded as JSON values
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, &r.old)); ok {
		r.refuse(r.atField(wrong.Field), "spec.%s cannot be a %s; correct it, with quotes if it is text", wrong.Field, wrong.Value)
	} else if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, &oldSpec{}, true); err != nil {
		for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
			r.refuse(r.atField(match[1]), "spec.%s is no field of the Helm Operator; correct or remove it", match[1])
		}
	}
	return r.obstacles == nil
}

// atField is the place of a field of the spec, like valuesFrom[0].secretKeyRef.
func (r *release) atField(field string) object.Origin {
	return r.at(strings.FieldsFunc("spec."+field, func(c rune) bool { return strings.ContainsRune(".[]", c) })...)
}
