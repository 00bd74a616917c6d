package drift

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"holdfast/internal/object"
)

// bookkeeping is the metadata that the server keeps, and nobody declares.
var bookkeeping = []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"}

// Compare lists the fields in which two states of an object differ, with the
// first as Applied and the second as Live. It leaves out the status.
func Compare(first, second *object.Object) Verdict {
	return slices.DeleteFunc(compare(nil, first.Object, second.Object), func(c Change) bool {
		return c.Path.under(Fields("status")) || slices.ContainsFunc(bookkeeping, func(name string) bool { return c.Path.under(Fields("metadata", name)) })
	})
}

func compare(path Path, first, second any) (found Verdict) {
	firstMap, isMap := first.(map[string]any)
	secondMap, alsoMap := second.(map[string]any)
	firstList, _ := first.([]any)
	secondList, _ := second.([]any)
	switch {
	case equal(first, second):
	case isMap && alsoMap, path.endsIn("labels", "annotations", "data") && (isMap && second == nil || alsoMap && first == nil):
		for _, name := range union(slices.Sorted(maps.Keys(firstMap)), slices.Sorted(maps.Keys(secondMap))) {
			found = append(found, compare(path.with(Fields(name)...), firstMap[name], secondMap[name])...)
		}
	case firstList != nil && secondList != nil:
		return compareLists(path, firstList, secondList)
	case first == nil:
		return Verdict{{Path: path, Edit: Added, Live: second}}
	case second == nil:
		return Verdict{{Path: path, Edit: Removed, Applied: first}}
	default:
		return Verdict{{Path: path, Edit: Changed, Applied: first, Live: second}}
	}
	return found
}

// compareLists pairs items by name if they have names, and otherwise by position.
func compareLists(path Path, first, second []any) (found Verdict) {
	firstNames, secondNames := uniqueNames(first), uniqueNames(second)
	switch {
	case firstNames != nil && secondNames != nil:
		for _, name := range union(firstNames, secondNames) {
			item := Path{{Key: fieldpath.KeyByFields("name", name)}}
			found = append(found, compare(path.with(item...), item.get(first), item.get(second))...)
		}
		if found == nil {
			return Verdict{{Path: path.with(orderStep), Edit: Changed, Applied: firstNames, Live: secondNames}}
		}
	case len(first) == len(second):
		for i := range first {
			found = append(found, compare(path.with(fieldpath.PathElement{Index: &i}), first[i], second[i])...)
		}
	default:
		return Verdict{{Path: path, Edit: Changed, Applied: first, Live: second}}
	}
	return found
}

// uniqueNames returns nil unless each item has a name of its own.
func uniqueNames(list []any) (names []string) {
	for _, item := range list {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		if name == "" || slices.Contains(names, name) {
			return nil
		}
		names = append(names, name)
	}
	return names
}

func union(first, second []string) []string {
	return append(slices.Clone(first), slices.DeleteFunc(slices.Clone(second), func(name string) bool { return slices.Contains(first, name) })...)
}
