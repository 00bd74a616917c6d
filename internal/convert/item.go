package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

// item is one object, both as a value and as a place in its file.
type item struct {
	*object.Object
	file *file
	node *yaml.Node
	// converted is set once a release is rewritten.
	converted bool
}

// entry is a key of a map, with its value. Both are nil if there is none.
type entry struct{ key, value *yaml.Node }

func entries(node *yaml.Node) (all []entry) {
	for i := 0; node != nil && node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		all = append(all, entry{node.Content[i], node.Content[i+1]})
	}
	return all
}

// writtenOut lists the entries of a map, through aliases and merges.
func writtenOut(node *yaml.Node) (all []entry) {
	if node != nil && node.Kind == yaml.AliasNode {
		return writtenOut(node.Alias)
	}
	for _, merged := range elements(node) {
		all = append(writtenOut(merged), all...)
	}
	for _, e := range entries(node) {
		if e.key.Value == "<<" {
			all = append(writtenOut(e.value), all...)
		} else {
			all = append(all, e)
		}
	}
	return all
}

func elements(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// find follows keys and list indexes as they are written, and so passes no alias.
func find(node *yaml.Node, path ...string) entry {
	found := entry{node, node}
	for _, step := range path {
		parent := found.value
		found = entry{}
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(elements(parent)) {
			found = entry{parent.Content[i], parent.Content[i]}
		}
		for _, child := range entries(parent) {
			if child.key.Value == step {
				found = child
			}
		}
	}
	return found
}

// through returns a key's value, through aliases and merges. It is nil if there is none.
func through(node *yaml.Node, key string) (value *yaml.Node) {
	for _, e := range writtenOut(node) {
		if e.key.Value == key && e.value.Tag != "!!null" {
			value = cmp.Or(e.value.Alias, e.value)
		}
	}
	return value
}

// text is the scalar at a path, or "".
func text(node *yaml.Node, path ...string) string {
	value := find(node, path...).value
	if value != nil && value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	if value == nil || value.Tag == "!!null" {
		return ""
	}
	return value.Value
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	if node == nil {
		return
	}
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}

func holds(node *yaml.Node, matches func(*yaml.Node) bool) (found bool) {
	walk(node, func(node *yaml.Node) { found = found || matches(node) })
	return found
}

// objectNodes lists the nodes of a document's objects, in the order of [object.Decode].
func objectNodes(node *yaml.Node) (all []*yaml.Node) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch kind := text(through(node, "kind")); {
	case kind == "":
		return nil
	case !strings.HasSuffix(kind, "List") || find(node, "items").key == nil:
		return []*yaml.Node{node}
	}
	for _, element := range elements(find(node, "items").value) {
		all = append(all, objectNodes(element)...)
	}
	return all
}

func (i *item) find(path ...string) entry { return find(i.node, path...) }

// at is the place of a field, or of the nearest one above it.
func (i *item) at(path ...string) object.Origin {
	for i.find(path...).key == nil {
		path = path[:len(path)-1]
	}
	return i.file.at(i.find(path...).key)
}

// editable reports whether the maps along a path are written out in place, and used nowhere else.
func (i *item) editable(path ...string) bool {
	for n := range len(path) + 1 {
		node := i.find(path[:n]...).value
		if node == nil || node.Kind == yaml.ScalarNode {
			break
		}
		if node.Kind == yaml.AliasNode || node.Style&yaml.FlowStyle != 0 || i.file.aliased[node] || find(node, "<<").key != nil {
			return false
		}
	}
	return !i.file.encrypted()
}

const whyNotEditable = "it is encrypted, or shares this part with another through an anchor or <<; decrypt it or write the part out, and run this again"

// isOldRelease goes by the group, which has no other kind, so that a misspelt kind is not passed over.
func (i *item) isOldRelease() bool {
	return slices.Contains([]string{oldHelmGroup, "flux.weave.works", "helm.integrations.flux.weave.works"}, i.GroupVersionKind().Group)
}
