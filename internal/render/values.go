package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	yamlv2 "go.yaml.in/yaml/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
)

// ValuesSource is one entry of valuesFrom, with the text that it names.
type ValuesSource struct {
	meta.ValuesReference
	Text []byte
}

// Values merges the sources in order, and then the inline values. An entry
// with a targetPath wins over the inline values, as Flux documents. What came
// from a Secret is added to secrets.
func Values(sources []ValuesSource, inline []byte, secrets *object.Secrets) (map[string]any, error) {
	values := map[string]any{}
	targeted := func(source ValuesSource) bool { return source.TargetPath != "" }
	for _, source := range sources {
		if err := source.mergeInto(&values, secrets); err != nil {
			return nil, err
		}
	}
	own, err := parseValues("spec.values", inline)
	if err != nil {
		return nil, err
	}
	// An entry that the inline values have just overwritten is set again.
	before := values
	values = loader.MergeMaps(values, own)
	for _, source := range sources {
		if targeted(source) && len(own) > 0 && source.standsIn(before) {
			if err := source.mergeInto(&values, secrets); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// standsIn reports whether no later entry has overwritten this one.
func (s ValuesSource) standsIn(values map[string]any) bool {
	text, _ := yaml.Marshal(values) // values were decoded from YAML
	again, err := parseValues("", text)
	return err == nil && s.mergeInto(&again, &object.Secrets{}) == nil && ValuesDigest(again) == ValuesDigest(values)
}

func (s ValuesSource) mergeInto(values *map[string]any, secrets *object.Secrets) error {
	name := fmt.Sprintf("%s %s, key %s", s.Kind, s.Name, s.GetValuesKey())
	if s.Kind != object.Secret.Kind {
		secrets = &object.Secrets{}
	}
	if s.TargetPath == "" {
		parsed, err := parseValues(name, s.Text)
		secrets.AddLeaves(parsed)
		*values = loader.MergeMaps(*values, parsed)
		return err
	}
	text, set := string(s.Text), strvals.ParseInto
	if quote := text[:min(1, len(text))]; s.Literal {
		set = strvals.ParseLiteralInto
	} else if len(text) > 1 && (quote == `"` || quote == "'") && strings.HasSuffix(text, quote) {
		text, set = text[1:len(text)-1], strvals.ParseIntoString
	}
	secrets.Add(text)
	// The parser's complaint quotes the value.
	if set(s.TargetPath+"="+text, *values) != nil {
		return fmt.Errorf("%s cannot be set at targetPath %s; check the path, and set literal: true if the value has commas or braces", name, s.TargetPath)
	}
	return nil
}

func parseValues(name string, data []byte) (map[string]any, error) {
	if _, err := object.Documents(name, data); err != nil {
		return nil, err
	}
	text, _ := object.UTF8(data) // Documents has accepted the encoding
	values := map[string]any{}
	if yaml.Unmarshal(text, &values) != nil {
		return nil, fmt.Errorf("%s: values must be a YAML map, like replicaCount: 2", name)
	}
	if values == nil {
		return map[string]any{}, nil
	}
	return values, nil
}

// ValuesDigest hashes values as Flux does for configDigest: YAML with sorted
// keys, and no bytes at all for no values.
func ValuesDigest(values map[string]any) string {
	var text []byte
	if len(values) > 0 {
		// Through JSON first, so that 1000000 hashes alike as an integer and as a float.
		var plain yamlv2.MapSlice
		text, _ = yaml.Marshal(values) // values were decoded from YAML or JSON
		if yamlv2.Unmarshal(text, &plain) == nil {
			text, _ = yamlv2.Marshal(sortKeys(plain))
		}
	}
	return object.Digest(text)
}

func sortKeys(node any) any {
	switch node := node.(type) {
	case yamlv2.MapSlice:
		byKey := map[string]yamlv2.MapItem{}
		for _, item := range node {
			byKey[fmt.Sprint(item.Key)] = yamlv2.MapItem{Key: item.Key, Value: sortKeys(item.Value)}
		}
		for i, key := range slices.Sorted(maps.Keys(byKey)) {
			node[i] = byKey[key]
		}
	case []any:
		for i, item := range node {
			node[i] = sortKeys(item)
		}
	}
	return node
}
