package plan

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/object"
)

func doomedMaps(n int) (doomed []Doomed) {
	for i := range n {
		doomed = append(doomed, Doomed{ID: object.NewID(object.ConfigMap, "shop", fmt.Sprint(i)), UID: "1"})
	}
	return doomed
}

func TestHolds(t *testing.T) {
	volume := Doomed{ID: object.ID{Kind: "PersistentVolumeClaim", Name: "data"}, Hazard: "data"}
	allowed := volume
	allowed.Allowed = true
	for name, test := range map[string]struct {
		doomed []Doomed
		census Census
		held   int
	}{
		"an ordinary app":       {doomedMaps(5), Census{Before: 6, Declared: 1}, 0},
		"an empty render":       {doomedMaps(1), Census{Before: 1}, 1},
		"twenty of twenty-one":  {doomedMaps(20), Census{Before: 21, Declared: 1}, 0},
		"exactly half":          {doomedMaps(21), Census{Before: 42, Declared: 21}, 0},
		"a mass deletion":       {doomedMaps(21), Census{Before: 41, Declared: 20}, 21},
		"everything is renamed": {doomedMaps(30), Census{Before: 30, Declared: 30}, 30},
		"a teardown":            {append(doomedMaps(30), volume), Census{Before: 31, Whole: true}, 1},
		"allowed ahead of time": {[]Doomed{allowed}, Census{Before: 1}, 0},
		"a broken neighbour":    {doomedMaps(2), Census{Before: 9, Declared: 7, Doubt: "broken"}, 2},
	} {
		test.census.Mass = 20
		if free, held := Holds(test.doomed, test.census); len(held) != test.held || len(free)+len(held) != len(test.doomed) {
			t.Errorf("%s: %d are free and %d held, want %d held", name, len(free), len(held), test.held)
		}
	}
}

func TestTokenCoversExactlyTheObjects(t *testing.T) {
	a, b := Hold{Doomed: doomedMaps(2)[0]}, Hold{Doomed: doomedMaps(2)[1]}
	remade := b
	remade.UID = "2"
	if both := Token([]Hold{a, b}); both != Token([]Hold{b, a}) || both == Token([]Hold{a}) || both == Token([]Hold{a, remade}) {
		t.Error("the token does not follow the objects and their UIDs")
	}
}

func TestTeardownOrder(t *testing.T) {
	var doomed []Doomed
	for _, id := range []object.ID{{Kind: "Namespace"}, {Kind: "ServiceAccount"}, {Group: "apps", Kind: "Deployment"}, {Group: "db.example.test", Kind: "Database"}, object.NewID(object.HelmRelease, "", "")} {
		doomed = append(doomed, Doomed{ID: id})
	}
	var got []string
	for _, stage := range Teardown(doomed) {
		got = append(got, stage[0].ID.Kind)
	}
	if diff := cmp.Diff([]string{"HelmRelease", "Database", "Deployment", "ServiceAccount", "Namespace"}, got); diff != "" {
		t.Error(diff)
	}
}
