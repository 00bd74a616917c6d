package drifttest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"holdfast/internal/object"
)

// Parse reads a YAML literal. The empty text is nil.
func Parse(text string) (content any) {
	if err := yaml.Unmarshal([]byte(text), &content); err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return content
}

// Object reads an object from a YAML literal.
func Object(text string) *object.Object {
	return &object.Object{Object: Parse(text).(map[string]any)}
}

// Get returns the value at a path, or nil. Spaces separate the steps of a path,
// and key=value names a list item, as in "spec ports port=80 name".
func Get(obj *object.Object, path string) any {
	var node any = obj.Object
	for _, step := range strings.Fields(path) {
		fields, _ := node.(map[string]any)
		list, _ := node.([]any)
		if i := find(list, step); i >= 0 {
			node = list[i]
		} else {
			node = fields[step]
		}
	}
	return node
}

// Set stores a YAML literal at a path. The empty text removes the field, and
// the maps and lists that this leaves empty.
func Set(obj *object.Object, path, text string) { set(obj.Object, strings.Fields(path), Parse(text)) }

func set(node any, steps []string, content any) any {
	if len(steps) == 0 || node == nil && content == nil {
		return content
	}
	if key, name, isItem := strings.Cut(steps[0], "="); isItem {
		list, _ := node.([]any)
		i := find(list, steps[0])
		if i < 0 {
			i, list = len(list), append(list, nil)
		}
		if item, _ := set(list[i], steps[1:], content).(map[string]any); item != nil {
			item[key], list[i] = Parse(name), item
		} else if list = slices.Delete(list, i, i+1); len(list) == 0 {
			return nil
		}
		return list
	}
	fields, _ := node.(map[string]any)
	if fields == nil {
		fields = map[string]any{}
	}
	if child := set(fields[steps[0]], steps[1:], content); child != nil {
		fields[steps[0]] = child
	} else if delete(fields, steps[0]); len(fields) == 0 {
		return nil
	}
	return fields
}

func find(list []any, step string) int {
	key, name, _ := strings.Cut(step, "=")
	return slices.IndexFunc(list, func(item any) bool {
		fields, _ := item.(map[string]any)
		return fmt.Sprint(fields[key]) == name
	})
}

// leaves lists an object's content as sorted lines of path and value, without
// what the server gives each object for itself.
func leaves(obj *object.Object) []string {
	obj = obj.DeepCopy()
	obj.Object["metadata"] = map[string]any{"labels": Get(obj, "metadata labels"), "annotations": Get(obj, "metadata annotations")}
	for _, path := range []string{"status", "spec clusterIP", "spec clusterIPs"} {
		Set(obj, path, "")
	}
	var lines []string
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case nil:
		case map[string]any:
			for name, child := range node {
				walk(path+"."+name, child)
			}
		case []any:
			for i, item := range node {
				fields, _ := item.(map[string]any)
				walk(fmt.Sprintf("%s[%v]", path, cmp.Or(fields["name"], fields["containerPort"], any(i))), item)
			}
		default:
			lines = append(lines, fmt.Sprintf("%s: %#v", path, node))
		}
	}
	walk("", obj.Object)
	slices.Sort(lines)
	return lines
}

// Diff lists what only one of two objects has, or returns "". The order of named list items does not count.
func Diff(want, got *object.Object) string {
	var text strings.Builder
	list := func(label string, lines, others []string) {
		for _, line := range lines {
			if !slices.Contains(others, line) {
				fmt.Fprintf(&text, "\n%s %s", label, line)
			}
		}
	}
	wanted, found := leaves(want), leaves(got)
	list("missing", wanted, found)
	list("surplus", found, wanted)
	return text.String()
}
