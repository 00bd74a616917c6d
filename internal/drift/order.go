package drift

import "slices"

// orderStep leads from a list to the names of its items, in their order. So the
// order has a path, and is answered, exempt, inherited or kept like any field.
var orderStep = Fields("order")[0]

// isOrder reports whether p is the order of a keyed list in which order has a meaning.
func (p Path) isOrder() bool {
	return len(p) > 1 && p[len(p)-1].Equals(orderStep) && p[:len(p)-1].endsIn("env", "initContainers")
}

// orders lists the paths to the orders that matter among the list items in fields.
func orders(fields []Path) []Path {
	var found []Path
	for _, item := range fields {
		if last := len(item) - 1; item[last].Key != nil {
			if order := item[:last].with(orderStep); order.isOrder() && !slices.ContainsFunc(found, order.under) {
				found = append(found, order)
			}
		}
	}
	return found
}

var nameField = Fields("name")

func namesOf(list []any) []any {
	names := make([]any, len(list))
	for i, item := range list {
		names[i] = nameField.get(item)
	}
	return names
}

// arranged returns the list with the named items in that order, and the others where they were.
func arranged(list []any, order any) []any {
	names, _ := order.([]any)
	rank := func(item any) int {
		return slices.IndexFunc(names, func(name any) bool { return equal(name, nameField.get(item)) })
	}
	named := slices.DeleteFunc(slices.Clone(list), func(item any) bool { return rank(item) < 0 })
	slices.SortStableFunc(named, func(a, b any) int { return rank(a) - rank(b) })
	result := slices.Clone(list)
	for i, item := range list {
		if rank(item) >= 0 {
			result[i], named = named[0], named[1:]
		}
	}
	return result
}

// inOrder reports whether the list in content has those of the named items that it holds in that order.
func (p Path) inOrder(names, content any) bool {
	list, _ := p[:len(p)-1].get(content).([]any)
	return equal(namesOf(arranged(list, names)), namesOf(list))
}
