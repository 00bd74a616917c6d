package client

import (
	"slices"

	"holdfast/internal/object"
	"holdfast/internal/preview"
	"holdfast/internal/source"
)

// fedBy lists the GitRepositories that a push of the checkout, or its merge, would move.
func (w world) fedBy(checkout preview.Checkout) []object.ID {
	var named, related []object.ID
	for id, r := range w.objects {
		if !id.Is(object.GitRepository) || r.branch() == "" {
			continue
		}
		if slices.Contains(checkout.Repositories, source.Git{URL: r.Spec.URL}.Repository()) {
			named = append(named, id)
		} else if checkout.Has(source.Hash(r.Status.Artifact.Revision)) {
			// The cluster knows the repository under another address.
			related = append(related, id)
		}
	}
	all := slices.SortedFunc(slices.Values(append(named, related...)), object.ID.Compare)
	preferences := []func(branch string) bool{
		func(branch string) bool { return branch == checkout.Branch },
		checkout.Feeds,
		func(branch string) bool {
			return !slices.ContainsFunc(all, func(id object.ID) bool { return w.objects[id].branch() != branch })
		},
	}
	for _, preferred := range preferences {
		if chosen := slices.DeleteFunc(slices.Clone(all), func(id object.ID) bool { return !preferred(w.objects[id].branch()) }); len(chosen) > 0 {
			return chosen
		}
	}
	return nil
}

func (r *resource) branch() string { return preview.BranchOf(r.Spec.Reference) }

// feeder returns the nearest unit, from id upwards, that takes its files from one of the sources, and that source.
func (w world) feeder(id object.ID, sources []object.ID) (unit, from object.ID, found bool) {
	for _, unit := range append([]object.ID{id}, w.ancestors(id)...) {
		for _, from := range w.chain(unit) {
			if slices.Contains(sources, from) {
				return unit, from, true
			}
		}
	}
	return object.ID{}, object.ID{}, false
}
