package drift

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"holdfast/internal/object"
)

// Baseline is what a manifest alone does not tell about the live object.
type Baseline struct {
	// Fields lists the declared paths in the format of managedFields.
	Fields json.RawMessage `json:"fields,omitempty"`
	// Answers are the declared paths where the server's answer differed:
	// defaults, respelled quantities and the work of admission webhooks.
	Answers []Value `json:"answers,omitempty"`
	// Hooked is what the release's hooks did to the object afterwards.
	Hooked []Value `json:"hooked,omitempty"`
	// Inherited is the drift that the object had when Holdfast first met it.
	// The empty path means that it was missing.
	Inherited []Path `json:"inherited,omitempty"`
	// Filler is what Flux's last write had beyond the manifest, and makes no difference: empty structs and defaults.
	Filler []Path `json:"filler,omitempty"`
	// TakenOver is set if Flux made the last write. What is inherited is then left alone in every mode.
	TakenOver bool `json:"takenOver,omitempty"`
}

// Value is the content at a path. No JSON means that the field is absent.
type Value struct {
	Path Path            `json:"path"`
	JSON json.RawMessage `json:"value,omitempty"`
}

func valueAt(path Path, content any) Value {
	v := Value{Path: path}
	if content != nil {
		v.JSON, _ = json.Marshal(content) // content was decoded from JSON
	}
	return v
}

func (v Value) content() (content any) {
	_ = kjson.Unmarshal(v.JSON, &content) // absent stays nil
	return content
}

// NewBaseline notes the server's answer to a write of the manifest. At the
// kept paths the write carried live values, so the answer says nothing there.
func NewBaseline(manifest, answer *object.Object, manager string, kept []Path) Baseline {
	return survey(manifest, answer, manager, kept, func(path Path, _, _ any) bool {
		return !slices.ContainsFunc(kept, func(k Path) bool { return path.within(k, answer.Object) })
	})
}

// Rehearsed is the baseline of an object that Flux wrote, from the answer to a dry run of the manifest.
func Rehearsed(manifest, live, answer *object.Object, manager string) Baseline {
	baseline := NewBaseline(manifest, answer, manager, nil)
	written := ownersOf(live).union(func(o owner) bool { return o.appliesAs(manager) })
	baseline.Filler = slices.DeleteFunc(paths(written.Difference(parseFields(baseline.Fields))), func(path Path) bool {
		return !equal(path.get(live.Object), path.get(answer.Object))
	})
	return baseline
}

// InferBaseline stands in for the answer to a write that Helm made, perhaps
// long ago. A live value counts as that answer if the installer still owns it,
// or if it only respells the manifest's. Live may be nil.
func InferBaseline(manifest, live *object.Object, rules Rules) Baseline {
	if live == nil {
		live = manifest
	}
	all := ownersOf(live)
	installed := all.union(rules.isInstaller)
	return survey(manifest, live, rules.Manager, nil, func(path Path, declared, got any) bool {
		author := all.author(path, rules.Manager).Manager
		untouched := author == "" || author == HelmCLI
		if untouched && got != nil && has(installed, path) {
			return true
		}
		if got == nil && declared == "" && path[:len(path)-1].endsIn(stringMaps...) {
			return false
		}
		return respelled(declared, got, !rules.Hands.Has(author))
	})
}

// survey lists the declared paths, and keeps each differing live value that accept takes.
func survey(manifest, live *object.Object, manager string, kept []Path, accept func(path Path, declared, got any) bool) Baseline {
	all := ownersOf(live)
	var baseline Baseline
	owned := all.union(everyone)
	entries, emptied := keptShape(owned, kept, manifest, live)
	fields := all.union(func(o owner) bool { return o.appliesAs(manager) }).Difference(emptied)
	visit := func(path Path, declared any, leaf bool) {
		fields.Insert(fieldpath.Path(path))
		got := path.get(live.Object)
		claims := leaf && !isEmptyMap(declared)
		if (got == nil || claims && !equal(declared, got)) && accept(path, declared, got) {
			baseline.Answers = append(baseline.Answers, valueAt(path, got))
		}
	}
	walkMap(nil, manifest.Object, owned.Union(entries), visit)
	for _, path := range orders(paths(fields)) {
		if declared, got := path.get(manifest.Object), path.get(live.Object); !path.inOrder(declared, live.Object) && accept(path, declared, got) {
			baseline.Answers = append(baseline.Answers, valueAt(path, got))
		}
	}
	baseline.Fields, _ = fields.ToJSON() // a set of paths always encodes
	return baseline
}

// keptShape returns the list items and map entries that the kept paths name, and
// the maps that they left empty. By its owners alone, a map or list that lost
// its last entry would pass for atomic.
func keptShape(owned *fieldpath.Set, kept []Path, manifest, live *object.Object) (entries, emptied *fieldpath.Set) {
	entries, emptied = &fieldpath.Set{}, &fieldpath.Set{}
	for _, path := range kept {
		for i, step := range path {
			if step.FieldName == nil {
				entries.Insert(fieldpath.Path(path[:i+1]))
			}
		}
		for _, leaf := range paths(owned.Leaves()) {
			got := leaf.get(live.Object)
			if (got == nil || isEmptyMap(got)) && len(leaf) < len(path) && path.within(leaf, manifest.Object) {
				entries.Insert(fieldpath.Path(leaf.with(path[len(leaf)])))
				emptied.Insert(fieldpath.Path(leaf))
			}
		}
	}
	return entries, emptied
}

var neverCompared = map[string]bool{
	".apiVersion": true, ".kind": true, ".status": true, ".metadata.name": true, ".metadata.namespace": true,
}

type visitor func(path Path, declared any, leaf bool)

// walkMap visits what a manifest declares. Known holds the owned paths below
// this map, which is how the server shows what is atomic and how lists are keyed.
func walkMap(path Path, fields map[string]any, known *fieldpath.Set, visit visitor) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		step := fieldpath.PathElement{FieldName: &name}
		if child := path.with(step); fields[name] != nil && (len(child) > 2 || !neverCompared[child.String()]) {
			walk(child, fields[name], known.WithPrefix(step), known.Members.Has(step), visit)
		}
	}
}

func walk(path Path, declared any, known *fieldpath.Set, owned bool, visit visitor) {
	switch declared := declared.(type) {
	case map[string]any:
		if atomic := owned && known.Empty(); len(declared) > 0 && !atomic {
			walkMap(path, declared, known, visit)
			return
		}
	case []any:
		if steps := itemSteps(declared, known); steps != nil {
			for i, step := range steps {
				fields, isMap := declared[i].(map[string]any)
				visit(path.with(step), declared[i], !isMap)
				walkMap(path.with(step), fields, known.WithPrefix(step), visit)
			}
			return
		}
	}
	visit(path, declared, true)
}

// itemSteps names each item of a list, or returns nil if the list is compared whole.
func itemSteps(list []any, known *fieldpath.Set) []fieldpath.PathElement {
	var examples []fieldpath.PathElement
	known.Members.Iterate(func(step fieldpath.PathElement) { examples = append(examples, step) })
	known.Children.Iterate(func(step fieldpath.PathElement) { examples = append(examples, step) })
	if len(examples) == 0 {
		return nil
	}
	steps := []fieldpath.PathElement{}
	for _, item := range list {
		step, ok := itemStep(item, examples)
		if !ok || slices.ContainsFunc(steps, step.Equals) {
			return nil
		}
		steps = append(steps, step)
	}
	return steps
}

func itemStep(item any, examples []fieldpath.PathElement) (fieldpath.PathElement, bool) {
	if examples[0].Key == nil {
		v := value.NewValueInterface(item)
		return fieldpath.PathElement{Value: &v}, examples[0].Value != nil
	}
	for _, defaults := range []bool{false, true} {
		for _, example := range examples {
			if example.Key != nil && hasKey(item, *example.Key, defaults) {
				return example, true
			}
		}
	}
	var key value.FieldList
	for _, part := range *examples[0].Key {
		if got := Fields(part.Name).get(item); got != nil {
			key = append(key, value.Field{Name: part.Name, Value: value.NewValueInterface(got)})
		}
	}
	return fieldpath.PathElement{Key: &key}, len(key) > 0
}

func isEmptyMap(content any) bool {
	fields, isMap := content.(map[string]any)
	return isMap && len(fields) == 0
}

// stringMaps are the maps in which the server keeps a key whose value is empty.
var stringMaps = []string{"data", "binaryData", "labels", "annotations"}

func lostKey(declared, got map[string]any) bool {
	for key, text := range declared {
		if text == "" && got[key] == nil {
			return true
		}
	}
	return false
}

// respelled reports whether got could be the server's spelling of declared:
// zero values dropped, quantities in canonical form and, if allowed, defaults added.
func respelled(declared, got any, defaults bool) bool {
	switch declared := declared.(type) {
	case nil:
		return got == nil || defaults
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name := range fields {
			if _, ok := declared[name]; !ok && !defaults {
				return false
			}
		}
		for name, child := range declared {
			if !respelled(child, fields[name], defaults) ||
				slices.Contains(stringMaps, name) && lostKey(object.Map(declared, name), object.Map(fields, name)) {
				return false
			}
		}
		return true
	case []any:
		list, _ := got.([]any)
		return slices.EqualFunc(declared, list, func(a, b any) bool { return respelled(a, b, defaults) })
	}
	if got == nil {
		return equal(declared, "") || equal(declared, false) || equal(declared, int64(0))
	}
	quantity, err := resource.ParseQuantity(fmt.Sprint(declared))
	return equal(declared, got) || err == nil && got == quantity.String()
}

// Matches reports whether live has everything that the manifest declares outside its metadata.
func Matches(manifest, live *object.Object) bool {
	for name, declared := range manifest.Object {
		if name != "metadata" && name != "status" && !respelled(declared, live.Object[name], true) {
			return false
		}
	}
	return true
}

// WithHooked returns the baseline with everything that differs in live put down to hooks.
func (a Applied) WithHooked(live *object.Object, rules Rules) Baseline {
	rules.Mode, a.Hooked = ModeEnabled, nil
	baseline := a.Baseline
	for _, change := range Judge(a, live, rules) {
		if change.Edit != Deleted && (change.Action == Restore || change.Why == whyInjected || change.Why == whyForeign) {
			baseline.Hooked = append(baseline.Hooked, valueAt(change.Path, change.Live))
		}
	}
	return baseline
}

// WithInherited returns the baseline with the drift that live has now marked as inherited.
func (a Applied) WithInherited(live *object.Object, rules Rules) Baseline {
	if rules.Mode = ModeHands; a.TakenOver {
		rules.Mode = ModeEnabled
	}
	baseline := a.Baseline
	for _, change := range Judge(a, live, rules) {
		if change.Action == Restore {
			baseline.Inherited = append(baseline.Inherited, change.Path)
		} else if change.Why == whyInjected {
			// Most likely a hook's work, which has to come back with the object.
			baseline.Hooked = append(baseline.Hooked, valueAt(change.Path, change.Live))
		}
	}
	return baseline
}

// StillInherited returns the inherited paths at which live still differs. An edit of any other is new.
func (a Applied) StillInherited(live *object.Object, rules Rules) []Path {
	if len(a.Inherited) == 0 || switchedOff(a.Manifest, live, rules) {
		return a.Inherited
	}
	rules.Mode = ModeHands
	verdict := Judge(a, live, rules)
	return slices.DeleteFunc(slices.Clone(a.Inherited), func(path Path) bool {
		return !slices.ContainsFunc(verdict, func(c Change) bool { return c.within(path) })
	})
}
