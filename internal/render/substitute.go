package render

import (
	"bytes"
	"errors"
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

// quoting remembers how each scalar with a $ was written, since a patch changes the style of what it touches.
type quoting map[string]struct{ quoted, bare bool }

func (q quoting) note(name string, text []byte) {
	if !bytes.Contains(text, []byte("$")) {
		return
	}
	documents, _ := object.Documents(name, text) // whoever reads it for good reports that
	for len(documents) > 0 {
		node := documents[0]
		if documents = append(documents[1:], node.Content...); strings.Contains(node.Value, "$") {
			seen := q[node.Value]
			seen.quoted, seen.bare = seen.quoted || node.Style != 0, seen.bare || node.Style == 0
			q[node.Value] = seen
		}
	}
}

func (q quoting) isBare(node *kyaml.Node) bool {
	if seen := q[node.Value]; seen.quoted != seen.bare {
		return seen.bare
	}
	return node.Style == 0
}

// substitute replaces the variables in a built object, one scalar at a time, so
// that a value cannot change the object's structure by accident.
func (k *kustomizeFS) substitute(built *resource.Resource) error {
	if k.variables == nil || built.GetLabels()[substituteSwitch] == "disabled" || built.GetAnnotations()[substituteSwitch] == "disabled" {
		return nil
	}
	var walk func(node *kyaml.Node, path []string, isKey bool) error
	walk = func(node *kyaml.Node, path []string, isKey bool) error {
		if node.Kind == kyaml.ScalarNode {
			return k.substituteScalar(node, isKey || onlyText(built.GetKind(), path))
		}
		for i, child := range node.Content {
			below, isKey := path, node.Kind == kyaml.MappingNode && i%2 == 0
			if node.Kind == kyaml.MappingNode && !isKey {
				below = append(path, node.Content[i-1].Value)
			}
			if err := walk(child, below, isKey); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(built.YNode(), nil, false)
}

// onlyText reports whether Kubernetes takes nothing but a string at a path.
func onlyText(kind string, path []string) bool {
	n := len(path)
	if n == 2 && (kind == object.ConfigMap.Kind || kind == object.Secret.Kind) {
		return path[0] == "data" || path[0] == "stringData"
	}
	return n >= 3 && (path[n-2] == "matchLabels" || path[n-3] == "metadata" && (path[n-2] == "labels" || path[n-2] == "annotations"))
}

func (k *kustomizeFS) substituteScalar(node *kyaml.Node, onlyText bool) error {
	if !strings.Contains(node.Value, "$") {
		return nil
	}
	text, err := k.variables.expand(node.Value)
	if err != nil && k.decrypted.Mask(node.Value) != node.Value {
		return errors.New("a decrypted value has a ${…} that is no variable; write $${…}, or label the object " + substituteSwitch + ": disabled")
	} else if err != nil || text == node.Value {
		return err
	}
	// Flux reads the result as YAML, and its users put quotes into variables to keep them text.
	var value any = text
	bare, quoted := k.quoting.isBare(node) && !onlyText, strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'")
	if inline := node.Style&(kyaml.LiteralStyle|kyaml.FoldedStyle) == 0; inline && (bare || quoted && strings.HasPrefix(node.Value, "$")) {
		value = retyped(text, quoted)
	}
	return node.Encode(value)
}

// retyped reads text as a YAML value if all of it is a number, a boolean, a null, quoted, or in brackets.
func retyped(text string, quoted bool) any {
	// Anything after the value, a comment included, spoils the list.
	encoded, err := yaml.YAMLToJSON([]byte("value: [" + text + "]"))
	if err != nil {
		return text
	}
	wrapped, _ := object.FromJSON(encoded) // it has just been encoded
	items, _ := wrapped.Object["value"].([]any)
	if text == "" {
		return nil
	} else if len(items) != 1 || strings.HasSuffix(strings.TrimSpace(text), ",") {
		return text
	}
	switch value := items[0].(type) {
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
