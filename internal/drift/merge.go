package drift

import (
	"fmt"
	"regexp"
	"strings"

	"holdfast/internal/object"
)

// Merged returns live with the write carried out on it, for an object that
// server-side apply refuses. Declared lists replace live ones whole, and what
// only the previous manifest declared goes. Previous may be nil.
func (w Write) Merged(previous, live *object.Object) *object.Object {
	merged := live.DeepCopy()
	for _, path := range w.Remove {
		path.set(merged.Object, nil)
	}
	var before map[string]any
	if previous != nil {
		before = previous.Object
	}
	mergeInto(merged.Object, before, w.Body.DeepCopy().Object)
	return merged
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
