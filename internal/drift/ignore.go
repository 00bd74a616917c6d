package drift

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast/internal/object"
)

// IgnoreRule exempts some paths of the objects that it selects.
type IgnoreRule struct {
	paths []Path
	// names matches group, version, kind, namespace and name, in that order.
	names               []*regexp.Regexp
	labels, annotations labels.Selector
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// NewIgnoreRule compiles Flux's JSON pointers and target. With no target the
// rule selects every object, and the empty pointer is the whole object.
func NewIgnoreRule(pointers []string, target *kustomize.Selector) (IgnoreRule, error) {
	var rule IgnoreRule
	for _, pointer := range pointers {
		names := strings.Split(pointer, "/")
		if names[0] != "" {
			return rule, fmt.Errorf("the path %q is not a JSON pointer; write it like /spec/replicas", pointer)
		}
		for i, name := range names {
			names[i] = unescapePointer.Replace(name)
		}
		rule.paths = append(rule.paths, Fields(names[1:]...))
	}
	if target == nil {
		target = &kustomize.Selector{}
	}
	for _, pattern := range []string{target.Group, target.Version, target.Kind, target.Namespace, target.Name} {
		if pattern == "" {
			pattern = ".*"
		}
		compiled, err := regexp.Compile("^(?:" + pattern + ")$")
		if err != nil {
			return rule, fmt.Errorf("target: %w", err)
		}
		rule.names = append(rule.names, compiled)
	}
	var err error
	if rule.labels, err = labels.Parse(target.LabelSelector); err != nil {
		return rule, fmt.Errorf("target.labelSelector: %w", err)
	}
	if rule.annotations, err = labels.Parse(target.AnnotationSelector); err != nil {
		return rule, fmt.Errorf("target.annotationSelector: %w", err)
	}
	return rule, nil
}

func (r IgnoreRule) matches(obj *object.Object) bool {
	kind := obj.GroupVersionKind()
	for i, name := range []string{kind.Group, kind.Version, kind.Kind, obj.GetNamespace(), obj.GetName()} {
		if !r.names[i].MatchString(name) {
			return false
		}
	}
	return r.labels.Matches(labels.Set(obj.GetLabels())) && r.annotations.Matches(labels.Set(obj.GetAnnotations()))
}

func (r IgnoreRule) coversWhole(obj *object.Object) bool {
	for _, path := range r.paths {
		if len(path) == 0 {
			return r.matches(obj)
		}
	}
	return false
}
