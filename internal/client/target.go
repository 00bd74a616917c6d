package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
)

// Scope is what a target names.
type Scope struct {
	// Target is a unit, a source or a managed object. The zero value is everything.
	Target object.ID
	// Owner is the unit of a managed object.
	Owner     object.ID
	namespace string
	// readable is the one namespace that the person may read, or "" for all.
	readable string
}

var errNoMatch = errors.New("nothing here is called")

func cut(text string) (before, after string, found bool) { return strings.Cut(text, "/") }

// resolve finds what a target means: name, namespace/name, kind/name or kind/namespace/name.
func (c *Client) resolve(w world, target string) (Scope, error) {
	scope := Scope{namespace: c.Namespace}
	if target == "" {
		return scope, nil
	}
	// A bare name means a unit if there is one, since a release and its Deployment often share theirs.
	var units, sources, managed []object.ID
	owners := map[object.ID]object.ID{}
	for id, r := range w.objects {
		if c.names(target, id) && id.IsUnit() {
			units = append(units, id)
		} else if c.names(target, id) {
			sources = append(sources, id)
		}
		for _, member := range r.inventory() {
			if _, seen := owners[member]; !seen && w.objects[member] == nil && c.names(target, member) {
				managed, owners[member] = append(managed, member), id
			}
		}
	}
	for _, candidates := range [][]object.ID{units, sources, managed} {
		if len(candidates) > 0 {
			var err error
			scope.Target, err = only(target, candidates)
			scope.Owner = owners[scope.Target]
			return scope, err
		}
	}
	return scope, fmt.Errorf("%w %q; holdfast status lists what there is", errNoMatch, target)
}

func only(target string, candidates []object.ID) (object.ID, error) {
	if len(candidates) > 1 {
		slices.SortFunc(candidates, object.ID.Compare)
		return object.ID{}, fmt.Errorf("%q could be %s; name one of them", target, object.Join(candidates, ", ", 10))
	}
	return candidates[0], nil
}

// names reports whether target is a way to write id.
func (c *Client) names(target string, id object.ID) bool {
	parts := strings.Split(target, "/")
	if parts[len(parts)-1] != id.Name {
		return false
	}
	nearby := c.Namespace == "" || id.Namespace == "" || id.Namespace == c.Namespace
	switch len(parts) {
	case 1:
		return nearby
	case 2:
		return parts[0] == id.Namespace || nearby && c.isKind(parts[0], id.GroupKind())
	case 3:
		return parts[1] == id.Namespace && c.isKind(parts[0], id.GroupKind())
	}
	return false
}

func (c *Client) isKind(word string, kind schema.GroupKind) bool {
	word = strings.TrimSuffix(strings.ToLower(word), "."+kind.Group)
	served, _ := c.api.Kind(kind, "") // a kind that is gone still has its own name
	return word == strings.ToLower(kind.Kind) || slices.Contains(served.Names, word)
}

// units lists the units in scope, each after its parent.
func (s Scope) units(w world) []object.ID {
	var chosen []object.ID
	var visit func(id object.ID, inside bool)
	visit = func(id object.ID, inside bool) {
		switch {
		case s.Owner != object.ID{}:
			inside = id == s.Owner
		case s.Target == object.ID{}:
			inside = inside || s.namespace == "" || id.Namespace == s.namespace
		default:
			inside = inside || id == s.Target || slices.Contains(w.chain(id), s.Target)
		}
		if inside {
			chosen = append(chosen, id)
		}
		for _, child := range w.children[id] {
			visit(child, inside)
		}
	}
	for _, id := range w.units() {
		if _, nested := w.parents[id]; !nested {
			visit(id, false)
		}
	}
	return chosen
}

// covers reports whether an object of a unit in scope is in scope itself.
func (s Scope) covers(id object.ID) bool { return s.Owner == object.ID{} || id == s.Target }
