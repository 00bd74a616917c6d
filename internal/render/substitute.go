package render

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/kustomize/api/resource"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
)

const substituteSwitch = "kustomize.toolkit.fluxcd.io/substitute"

var variableName = regexp.MustCompile(`^[_A-Za-z][_A-Za-z0-9]*$`)

// variables are those of postBuild. Nil means that nothing is substituted.
type variables map[string]string

// variablesOf puts the inline variables over those of substituteFrom.
func variablesOf(spec *kustomizev1.PostBuild, from map[string]string) (variables, error) {
	if spec == nil || len(from)+len(spec.Substitute) == 0 && spec.SubstituteStrategy != kustomizev1.SubstituteStrategyAlways {
		return nil, nil
	}
	all := variables{}
	maps.Copy(all, from)
	maps.Copy(all, spec.Substitute)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !variableName.MatchString(name) {
			return nil, fmt.Errorf("spec.postBuild: %q cannot be a variable; use only letters, digits and _", name)
		}
		all[name] = strings.ReplaceAll(all[name], "\n", "")
	}
	return all, nil
}

// substitute replaces the variables in a built object, one scalar at a time, so
// that a value cannot change the object's structure by accident.
func (v variables) substitute(built *resource.Resource) error {
	if v == nil || built.GetLabels()[substituteSwitch] == "disabled" || built.GetAnnotations()[substituteSwitch] == "disabled" {
		return nil
	}
	textFields := []string{"labels", "annotations", "matchLabels"}
	if kind := built.GetKind(); kind == object.ConfigMap.Kind || kind == object.Secret.Kind {
		textFields = append(textFields, "data", "stringData")
	}
	var walk func(node *kyaml.Node, onlyText bool) error
	walk = func(node *kyaml.Node, onlyText bool) error {
		if node.Kind == kyaml.ScalarNode {
			return v.substituteScalar(node, onlyText)
		}
		for i, child := range node.Content {
			isKey := node.Kind == kyaml.MappingNode && i%2 == 0
			holdsText := node.Kind == kyaml.MappingNode && !isKey && child.Kind == kyaml.MappingNode && slices.Contains(textFields, node.Content[i-1].Value)
			if err := walk(child, isKey || holdsText || onlyText && child.Kind == kyaml.ScalarNode); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(built.YNode(), false)
}

func (v variables) substituteScalar(node *kyaml.Node, onlyText bool) error {
	if !strings.Contains(node.Value, "$") {
		return nil
	}
	text, err := v.expand(node.Value)
	if err != nil || text == node.Value {
		return err
	}
	// Flux reads the result as YAML, and its users put quotes into variables to keep them text.
	var value any = text
	bare, quoted := node.Style == 0 && !onlyText, strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'")
	if inline := node.Style&(kyaml.LiteralStyle|kyaml.FoldedStyle) == 0; bare || inline && quoted && strings.HasPrefix(node.Value, "$") {
		value = retyped(text, quoted)
	}
	return node.Encode(value)
}

// retyped reads text as a YAML value if it is a number, a boolean, a null, quoted, or in brackets.
func retyped(text string, quoted bool) any {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil || strings.HasPrefix(text, "#") {
		return text
	}
	wrapped, err := object.FromJSON(fmt.Appendf(nil, `{"value":%s}`, encoded))
	if err != nil {
		return text
	}
	switch value := wrapped.Object["value"].(type) {
	case string:
		if quoted {
			return value
		}
	case map[string]any, []any:
		if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
			return value
		}
	default:
		return value
	}
	return text
}

func (v variables) expand(text string) (string, error) {
	const escape = "if it is not meant for Holdfast, write $${…}, or label the object " + substituteSwitch + ": disabled"
	template, err := envsubst.Parse(text)
	if err != nil {
		return "", fmt.Errorf("a ${…} cannot be read as a variable; %s", escape)
	}
	var last string
	expanded, err := template.Execute(func(name string) (string, bool) {
		last = name
		value, set := v[name]
		return value, set
	})
	if err != nil {
		return "", fmt.Errorf("the variable %[1]s is not set; set it under spec.postBuild or give it a default, as in ${%[1]s:=value}; %s", last, escape)
	}
	return expanded, nil
}
