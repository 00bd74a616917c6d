package order

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/object"
)

type ids = []object.ID

var (
	root   = object.NewID(object.Kustomization, "", "root")
	apps   = object.NewID(object.Kustomization, "", "apps")
	web    = object.NewID(object.HelmRelease, "", "web")
	values = object.NewID(object.ConfigMap, "", "values")
)

// world has root declare itself and apps, and apps declare web and its values.
type world map[object.ID]Unit

func (w world) Unit(id object.ID) (Unit, bool) {
	unit, exists := w[id]
	unit.Inputs = ids{id}
	if id == web {
		unit.Inputs = ids{web, values}
	}
	return unit, exists
}

func (world) Declarers(id object.ID) ids {
	return map[object.ID]ids{root: {root}, apps: {root}, web: {apps}, values: {apps}}[id]
}

func TestCheck(t *testing.T) {
	writing := object.Set{values: true}
	git, charts := object.NewID(object.GitRepository, "", "git"), object.NewID(object.GitRepository, "", "charts")
	held := Barrier{Parent: apps, Held: true, Why: "held until Kustomization/apps works again, since its values may belong with this chart: bad YAML"}
	for _, test := range []struct {
		name  string
		unit  object.ID
		world world
		want  Barrier
	}{
		{"sources are listed once", web, world{web: {Source: charts}, apps: {Rendered: true, Source: git}, root: {Rendered: true, Source: git}}, Barrier{Sources: ids{charts, git}}},
		{"the parent has not rendered", web, world{apps: {}}, Barrier{Parent: apps, Why: "waiting for Kustomization/apps to render the newest revision"}},
		{"the parent will write an input", web, world{apps: {Rendered: true, Pending: writing}}, Barrier{Parent: apps, Why: "waiting for Kustomization/apps to write ConfigMap/values"}},
		{"the parent will write something else", web, world{apps: {Rendered: true, Pending: object.Set{git: true}}}, Barrier{}},
		{
			"the grandparent will write the parent", web, world{apps: {Rendered: true}, root: {Rendered: true, Pending: object.Set{apps: true}}},
			Barrier{Parent: root, Why: "waiting for Kustomization/root to write Kustomization/apps"},
		},
		{"a suspended parent hides all above it", web, world{apps: {Suspended: true}, root: {}}, Barrier{}},
		{"the parent is gone", web, world{root: {}}, Barrier{}},
		{"a unit declares itself", root, world{root: {}}, Barrier{}},
		{"a broken parent of the same repository", web, world{web: {Repository: "a"}, apps: {Rendered: true, Broken: "bad YAML", Repository: "a"}}, held},
		{"a broken parent of another", web, world{web: {Repository: "b"}, apps: {Rendered: true, Broken: "bad YAML", Repository: "a", Pending: writing}}, Barrier{}},
		{"a broken parent has written the inputs", web, world{web: {Repository: "a"}, apps: {Rendered: true, Broken: "refused", Repository: "a", Pending: object.Set{git: true}}}, Barrier{}},
		{"a Kustomization is never held", apps, world{apps: {Repository: "a"}, root: {Rendered: true, Broken: "bad YAML", Repository: "a"}}, Barrier{}},
		{"a cycle opens the barrier", web, world{apps: {Rendered: true, Pending: writing, WaitsFor: ids{web}}}, Barrier{Cycle: ids{web, apps, web}}},
		{"a cycle does not end a hold", web, world{web: {Repository: "a"}, apps: {Rendered: true, Broken: "bad YAML", Repository: "a", WaitsFor: ids{web}}}, held},
	} {
		if diff := cmp.Diff(test.want, Check(test.world, test.unit)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.name, diff)
		}
	}
}

func TestSearchAgreesWithTransitiveClosure(t *testing.T) {
	const size = 6
	random := rand.New(rand.NewPCG(1, 1))
	node := func(i int) object.ID { return object.ID{Name: strconv.Itoa(i)} }
	for range 300 {
		var reaches [size][size]bool
		edges := map[object.ID]ids{}
		for range random.IntN(2 * size) {
			from, to := random.IntN(size), random.IntN(size)
			reaches[from][to], edges[node(from)] = true, append(edges[node(from)], node(to))
		}
		for via := range size {
			for from := range size {
				for to := range size {
					reaches[from][to] = reaches[from][to] || reaches[from][via] && reaches[via][to]
				}
			}
		}
		for to := range size {
			path := Search(node(0), node(to), func(id object.ID) ids { return edges[id] })
			valid := len(path) > 1 && path[0] == node(0) && path[len(path)-1] == node(to)
			for i := 1; i < len(path); i++ {
				valid = valid && slices.Contains(edges[path[i-1]], path[i])
			}
			if reaches[0][to] && !valid || !reaches[0][to] && path != nil {
				t.Fatalf("from 0 to %d in %v: got %q", to, edges, Describe(path))
			}
		}
	}
}
