// Package object is the vocabulary of every other package: what a Kubernetes
// object is called, how it is read from the files people save, and how secret
// values are kept out of text.
//
// It talks to no cluster. Start at [ID] and [Decode].
package object

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Manifest is an object as someone declared it.
type Manifest struct {
	*Object
	Origin Origin
}

// ID returns the identity of the declared object.
func (m Manifest) ID() ID { return IDOf(m.Object) }

// Fault puts the object's name and its place in the repository before err.
func (m Manifest) Fault(err error) error {
	if m.Origin.File == "" {
		return fmt.Errorf("%s: %w", m.ID(), err)
	}
	return fmt.Errorf("%s (%s): %w", m.ID(), m.Origin, err)
}

// Origin is a place in a repository or a chart. Line is 0 where it is unknown.
type Origin struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// FromJSON reads an object, with whole numbers as int64 like the API machinery.
func FromJSON(data []byte) (*Object, error) {
	obj := &Object{}
	if err := json.Unmarshal(data, &obj.Object); err != nil {
		return nil, err
	}
	return obj, nil
}

// ToJSON returns the object's canonical encoding: equal objects give equal bytes.
func ToJSON(obj *Object) ([]byte, error) { return json.Marshal(obj.Object) }

// Digest returns "sha256:" and the hash of data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Token returns a short name for a text, for a person to copy.
func Token(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// Older reports whether resource version a is known to precede b.
func Older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// AddMetadata sets labels and annotations at the object's top level only:
// a change to a pod template would restart the workload.
func AddMetadata(obj *Object, labels, annotations map[string]string) {
	addStrings(obj, "labels", labels)
	addStrings(obj, "annotations", annotations)
}

func addStrings(obj *Object, field string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	// The typed accessors would drop a map that holds a non-string, and with it
	// the server's chance to complain.
	merged := map[string]any{}
	maps.Copy(merged, Map(obj.Object, "metadata", field))
	for key, value := range values {
		merged[key] = value
	}
	if metadata := Map(obj.Object, "metadata"); metadata != nil {
		metadata[field] = merged
	}
}

// Map returns the map at a path without copying it, or nil.
func Map(content map[string]any, path ...string) map[string]any {
	found, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	m, _ := found.(map[string]any)
	return m
}

// Maps returns the maps in the list at a path without copying them.
func Maps(content map[string]any, path ...string) []map[string]any {
	found, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	list, _ := found.([]any)
	var out []map[string]any
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			out = append(out, m)
		}
	}
	return out
}

// Text returns the string at a path, or "".
func Text(content map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(content, path...)
	return text
}

// Switch is a per-object setting that works as a label or as an annotation.
type Switch struct{ Key, Value string }

// The switches of Flux and Helm.
var (
	PruneDisabled     = Switch{"kustomize.toolkit.fluxcd.io/prune", "disabled"}
	ReconcileDisabled = Switch{"kustomize.toolkit.fluxcd.io/reconcile", "disabled"}
	ApplyIgnore       = Switch{"kustomize.toolkit.fluxcd.io/ssa", "Ignore"}
	ApplyIfNotPresent = Switch{"kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent"}
	ApplyMerge        = Switch{"kustomize.toolkit.fluxcd.io/ssa", "Merge"}
	ForceEnabled      = Switch{"kustomize.toolkit.fluxcd.io/force", "enabled"}
	HelmDriftDisabled = Switch{"helm.toolkit.fluxcd.io/driftDetection", "disabled"}
	HelmKeep          = Switch{"helm.sh/resource-policy", "keep"}
)

// AllowDeletion, on an object or its unit, spares a deletion the wait for approval.
var AllowDeletion = Switch{"holdfast.dev/allow-deletion", "enabled"}

// On reports whether any of the objects has the switch. Nil objects are skipped.
func (s Switch) On(objects ...*Object) bool {
	for _, obj := range objects {
		if obj == nil {
			continue
		}
		for _, field := range []string{"labels", "annotations"} {
			if strings.EqualFold(strings.TrimSpace(Text(obj.Object, "metadata", field, s.Key)), s.Value) {
				return true
			}
		}
	}
	return false
}

// From copies a typed or an untyped object, less its status.
func From(whole runtime.Object) (*Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(whole.DeepCopyObject())
	delete(content, "status")
	return &Object{Object: content}, err
}
