package drift

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"holdfast/internal/object"
)

// Merged returns live with the write carried out on it, for an object that
// server-side apply refuses. A heal touches only what it restores. In an update,
// declared lists replace live ones but for what controllers added, and what only
// the previous manifest declared goes. Previous may be nil.
func (w Write) Merged(previous, live *object.Object) *object.Object {
	live = live.DeepCopy()
	for _, path := range w.Remove {
		for path.get(live.Object) != nil { // an item may be repeated
			path.set(live.Object, nil)
		}
	}
	if w.restore != nil {
		for _, path := range w.restore {
			path.set(live.Object, path.get(w.Body.Object))
		}
		// An item that comes back is at the end of its list.
		for _, order := range orders(w.restore) {
			if names := order.get(w.Body.Object); names != nil {
				order.set(live.Object, names)
			}
		}
		return live
	}
	var before map[string]any
	if previous != nil {
		before = previous.Object
	}
	merged := live.DeepCopy()
	mergeInto(merged.Object, before, w.Body.DeepCopy().Object)
	w.keepControlled(merged, live, before)
	return merged
}

// keepControlled puts back what controllers had added to the lists that were replaced.
func (w Write) keepControlled(merged, live *object.Object, before map[string]any) {
	for _, path := range w.controlled {
		content := path.get(live.Object)
		if content == nil || path.get(merged.Object) != nil || path.get(before) != nil || orphaned(path, merged) {
			continue
		}
		parent, last := path[:len(path)-1], path[len(path)-1]
		was, isItem := parent.get(live.Object).([]any)
		if !isItem {
			path.set(merged.Object, content)
			continue
		}
		// An item follows the last of those that it followed, so an injected init container stays first.
		list, _ := parent.get(merged.Object).([]any)
		earlier, at := namesOf(was[:index(was, last)]), 0
		for i, name := range namesOf(list) {
			if slices.ContainsFunc(earlier, func(other any) bool { return equal(name, other) }) {
				at = i + 1
			}
		}
		parent.set(merged.Object, slices.Insert(list, at, content))
	}
}

func mergeInto(live, before, declared map[string]any) {
	for name, old := range before {
		if declared[name] != nil {
			continue
		}
		if oldFields, isMap := old.(map[string]any); isMap && object.Map(live, name) != nil {
			if mergeInto(object.Map(live, name), oldFields, nil); len(object.Map(live, name)) > 0 {
				continue
			}
		}
		delete(live, name)
	}
	for name, content := range declared {
		fields, isMap := content.(map[string]any)
		if target := object.Map(live, name); isMap && target != nil {
			mergeInto(target, object.Map(before, name), fields)
		} else if content != nil {
			live[name] = content
		}
	}
}

// DropNulls removes the nulls that a server's complaint names, and reports
// whether there were any. Others stay: in Helm values a null has a meaning.
func DropNulls(obj *object.Object, complaint string) bool {
	return dropNulls(obj.Object, "", complaint)
}

func dropNulls(node any, path, complaint string) (dropped bool) {
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			at := strings.TrimPrefix(path+"."+name, ".")
			if child == nil && names(complaint, at) {
				delete(node, name)
				dropped = true
			}
			dropped = dropNulls(child, at, complaint) || dropped
		}
	case []any:
		for i, child := range node {
			dropped = dropNulls(child, fmt.Sprintf("%s[%d]", path, i), complaint) || dropped
		}
	}
	return dropped
}

// names reports whether the complaint has the whole path, and not only one that ends like it.
func names(complaint, path string) bool {
	named, _ := regexp.MatchString(`(^|[\s\["])\.?`+regexp.QuoteMeta(path)+`[: ]`, complaint) // a quoted path compiles
	return named
}
