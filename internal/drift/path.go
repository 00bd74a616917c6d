package drift

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Path leads to a field through map keys and list items.
type Path []fieldpath.PathElement

// Fields returns the path through the named fields. In a list, a number is an index.
func Fields(names ...string) Path {
	path := make(Path, len(names))
	for i, name := range names {
		path[i].FieldName = &name
	}
	return path
}

func (p Path) with(steps ...fieldpath.PathElement) Path { return slices.Concat(p, steps) }

func (p Path) under(prefix Path) bool {
	return len(p) >= len(prefix) && fieldpath.Path(p[:len(prefix)]).Equals(fieldpath.Path(prefix))
}

// endsIn reports whether the last step is one of the named fields.
func (p Path) endsIn(names ...string) bool {
	return len(p) > 0 && p[len(p)-1].FieldName != nil && slices.Contains(names, *p[len(p)-1].FieldName)
}

var plainName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// String reads like .spec.containers[name=web].image.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		switch {
		case step.FieldName != nil && plainName.MatchString(*step.FieldName):
			text.WriteString("." + *step.FieldName)
		case step.FieldName != nil:
			fmt.Fprintf(&text, "[%q]", *step.FieldName)
		case step.Key != nil:
			var keys []string
			for _, key := range *step.Key {
				keys = append(keys, fmt.Sprintf("%s=%v", key.Name, key.Value.Unstructured()))
			}
			fmt.Fprintf(&text, "[%s]", strings.Join(keys, ","))
		default:
			text.WriteString(step.String())
		}
	}
	return text.String()
}

// MarshalJSON writes the steps as managedFields spells them.
func (p Path) MarshalJSON() ([]byte, error) {
	steps := make([]string, len(p))
	for i, step := range p {
		var err error
		if steps[i], err = fieldpath.SerializePathElement(step); err != nil {
			return nil, err
		}
	}
	return json.Marshal(steps)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (p *Path) UnmarshalJSON(data []byte) error {
	var steps []string
	err := json.Unmarshal(data, &steps)
	*p = make(Path, len(steps))
	for i := 0; err == nil && i < len(steps); i++ {
		(*p)[i], err = fieldpath.DeserializePathElement(steps[i])
	}
	return err
}

func equal(a, b any) bool {
	return value.Equals(value.NewValueInterface(a), value.NewValueInterface(b))
}

// index finds the list item that step names, or returns -1.
func index(list []any, step fieldpath.PathElement) int {
	switch {
	case step.Key != nil:
		if i := slices.IndexFunc(list, func(item any) bool { return hasKey(item, *step.Key, false) }); i >= 0 {
			return i
		}
		return slices.IndexFunc(list, func(item any) bool { return hasKey(item, *step.Key, true) })
	case step.Value != nil:
		return slices.IndexFunc(list, func(item any) bool { return equal(item, (*step.Value).Unstructured()) })
	case step.FieldName != nil:
		if i, err := strconv.Atoi(*step.FieldName); err == nil && i >= 0 && i < len(list) {
			return i
		}
	}
	return -1
}

// hasKey reports whether item has the key. With defaults, it may leave out
// parts of it, as a port leaves out its protocol.
func hasKey(item any, key value.FieldList, defaults bool) bool {
	fields, _ := item.(map[string]any)
	matched := false
	for _, part := range key {
		got := fields[part.Name]
		switch {
		case got == nil && defaults && part.Value.IsString() && !otherProtocol(part):
		case equal(got, part.Value.Unstructured()):
			matched = true
		default:
			return false
		}
	}
	return matched
}

func otherProtocol(part value.Field) bool {
	return part.Name == "protocol" && part.Value.AsString() != "TCP"
}

// get returns the value at the path, or nil.
func (p Path) get(node any) any {
	for _, step := range p {
		switch parent := node.(type) {
		case map[string]any:
			if step.FieldName == nil {
				return nil
			}
			node = parent[*step.FieldName]
		case []any:
			if step.Equals(orderStep) {
				return namesOf(parent)
			}
			i := index(parent, step)
			if i < 0 {
				return nil
			}
			node = parent[i]
		default:
			return nil
		}
	}
	return node
}

// set stores a copy of v at the path, or removes the field if v is nil. It
// changes node in place where it can, and returns the result.
func (p Path) set(node, v any) any {
	if len(p) == 0 {
		return runtime.DeepCopyJSONValue(v)
	}
	if v == nil && p.get(node) == nil {
		return node
	}
	step, rest := p[0], p[1:]
	remove := v == nil && len(rest) == 0
	list, isList := node.([]any)
	if step.FieldName != nil && !isList {
		fields, _ := node.(map[string]any)
		if fields == nil {
			fields = map[string]any{}
		}
		if remove {
			delete(fields, *step.FieldName)
		} else {
			fields[*step.FieldName] = rest.set(fields[*step.FieldName], v)
		}
		return fields
	}
	switch i := index(list, step); {
	case step.Equals(orderStep):
		return arranged(list, v)
	case remove:
		return slices.Delete(list, i, i+1)
	case i >= 0:
		list[i] = rest.set(list[i], v)
		return list
	case step.Key != nil:
		item := map[string]any{}
		for _, part := range *step.Key {
			item[part.Name] = part.Value.Unstructured()
		}
		return append(list, rest.set(item, v))
	case len(rest) == 0:
		return append(list, rest.set(nil, v))
	}
	return list
}

// within reports whether p is at or below prefix in content. Either may name a
// list item by key where the other names it by index.
func (p Path) within(prefix Path, content any) bool {
	if len(p) < len(prefix) {
		return false
	}
	for i, step := range prefix {
		if !step.Equals(p[i]) {
			list, _ := content.([]any)
			if at := index(list, step); at < 0 || at != index(list, p[i]) {
				return false
			}
		}
		content = Path{step}.get(content)
	}
	return true
}

func keyed(field, name string) fieldpath.PathElement {
	return fieldpath.PathElement{Key: fieldpath.KeyByFields(field, name)}
}

func member(item string) fieldpath.PathElement {
	v := value.NewValueInterface(item)
	return fieldpath.PathElement{Value: &v}
}
