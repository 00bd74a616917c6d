package object

import (
	"fmt"
	"math"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML file, far above what real manifests need.
const (
	MaxDepth        = 200
	MaxAliasedBytes = 32 << 20
	nodeCost        = 32 // what a node counts for beside its text
)

// expansion adds up what the aliases of a file expand to.
type expansion struct{ bytes int }

func (e *expansion) measure(node *yaml.Node, depth int, aliased bool) error {
	if aliased {
		e.bytes += nodeCost + len(node.Value)
	}
	switch {
	case depth > MaxDepth:
		return fmt.Errorf("YAML is nested more than %d levels deep; flatten it, or remove the alias that contains itself", MaxDepth)
	case e.bytes > MaxAliasedBytes:
		return fmt.Errorf("YAML aliases expand to more than %d MiB; use fewer", MaxAliasedBytes>>20)
	case node.Kind == yaml.AliasNode:
		return e.measure(node.Alias, depth+1, true)
	}
	for _, child := range node.Content {
		if err := e.measure(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}

// converter turns measured YAML nodes into JSON values.
type converter struct {
	file     string
	dialect  Dialect
	warnings []string
}

func (c *converter) convert(node *yaml.Node) (any, error) {
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias)
	case yaml.MappingNode:
		return c.mapping(node)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, child := range node.Content {
			var err error
			if list[i], err = c.convert(child); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return c.scalar(node)
	}
}

func (c *converter) mapping(node *yaml.Node) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		at := Origin{c.file, keyNode.Line}
		value, err := c.convert(node.Content[i+1])
		if err != nil {
			return nil, err
		}
		if keyNode.Tag == "!!merge" {
			if list, ok := value.([]any); ok {
				merged = append(merged, list...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		key, err := c.key(keyNode)
		if err != nil {
			return nil, err
		}
		if _, repeated := fields[key]; repeated && c.dialect == Kustomize {
			return nil, fmt.Errorf("%s: the key %q is repeated; remove one, or put --- between two objects", at, key)
		} else if repeated {
			c.warnings = append(c.warnings, fmt.Sprintf("%s: the key %q is repeated; the last one wins", c.file, key))
		}
		fields[key] = value
	}
	for _, base := range merged {
		defaults, ok := base.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("%s: << must name a map or a list of maps", Origin{c.file, node.Line})
		}
		for key, value := range defaults {
			if _, set := fields[key]; !set {
				fields[key] = value
			}
		}
	}
	return fields, nil
}

func (c *converter) key(node *yaml.Node) (string, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind != yaml.ScalarNode {
		return "", fmt.Errorf("%s: a map key must be text; if this is a {{ template }}, put it in quotes", Origin{c.file, node.Line})
	}
	if c.dialect == Kustomize {
		return node.Value, nil
	}
	key, err := c.scalar(node)
	return fmt.Sprint(key), err
}

var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (c *converter) scalar(node *yaml.Node) (any, error) {
	switch node.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
	default:
		if truth, ok := oldBooleans[node.Value]; ok && c.dialect == Helm && node.Style == 0 {
			return truth, nil
		}
		return node.Value, nil
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, fmt.Errorf("%s: the value does not fit its tag %s", Origin{c.file, node.Line}, node.ShortTag())
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, fmt.Errorf("%s: Kubernetes has no such number; put it in quotes", Origin{c.file, node.Line})
		}
		if number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			return int64(number), nil
		}
	}
	return value, nil
}
