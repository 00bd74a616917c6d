package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A layout says which of four folders declares each object. The last folder is a chart.
type layout struct {
	homes map[string]int
	// renames counts how often each folder's unit has been renamed.
	renames [4]int
}

func (l *layout) shuffle(random *rand.Rand) {
	for range 1 + random.IntN(4) {
		names := slices.Sorted(maps.Keys(l.homes))
		switch name := names[random.IntN(len(names))]; random.IntN(6) {
		case 0:
			delete(l.homes, name)
		case 1:
			l.renames[random.IntN(len(l.renames))]++
		default:
			l.homes[name] = random.IntN(len(l.renames))
		}
	}
}

func (l *layout) write(f *fixture) {
	f.must(os.RemoveAll(filepath.Join(f.repo.Dir, "root")))
	f.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	for i, renames := range l.renames {
		unit, file := fmt.Sprintf("unit-%d-%d", i, renames), fmt.Sprintf("%d/all.yaml", i)
		if i < len(l.renames)-1 {
			f.write("root/"+unit+".yaml", unitManifest, unit, f.namespace, fmt.Sprint(i))
		} else {
			f.write("root/"+unit+".yaml", releaseManifest+"  releaseName: app", unit, f.namespace)
			file = "chart/templates/all.yaml"
		}
		// Each folder keeps one object, so that no render is empty and nothing is held.
		text := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: anchor-%d}}\n", i)
		for _, name := range slices.Sorted(maps.Keys(l.homes)) {
			if l.homes[name] == i {
				text += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}\n", name)
			}
		}
		f.write(file, "%s", text)
	}
}

func (f *fixture) uids() map[string]string {
	list, err := f.Client.CoreV1().ConfigMaps(f.namespace).List(f.t.Context(), metav1.ListOptions{})
	f.must(err)
	uids := map[string]string{}
	for _, item := range list.Items {
		if strings.HasPrefix(item.Name, "object-") || strings.HasPrefix(item.Name, "anchor-") {
			uids[item.Name] = string(item.UID)
		}
	}
	return uids
}

// Over random moves, renames, removals and restarts, no object that the final
// commit declares is ever deleted, and none that it dropped is left.
func TestMovesDeleteOnlyWhatIsDropped(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 6))
			f.must(f.reconciler.Start())
			l := &layout{homes: map[string]int{}}
			for i := range 24 {
				l.homes[fmt.Sprint("object-", i)] = i % len(l.renames)
			}
			l.write(f)
			f.commit()
			f.must(f.Bootstrap(t.Context(), f.namespace, f.repo.URL, "root"))
			f.sync()
			want := f.uids()
			for range 14 {
				l.shuffle(random)
				l.write(f)
				f.commit()
				f.must(f.Reconcile(t.Context(), f.ref("gitrepositories", "repo")))
				switch random.IntN(5) {
				case 0:
					f.must(f.reconciler.Kill())
					f.must(f.reconciler.Restart())
				case 1:
					f.must(f.reconciler.Restart())
				case 2:
					f.sync()
				}
			}
			f.sync()
			maps.DeleteFunc(want, func(name, _ string) bool {
				_, declared := l.homes[name]
				return !declared && strings.HasPrefix(name, "object-")
			})
			if diff := cmp.Diff(want, f.uids()); diff != "" {
				t.Errorf("the UIDs (-at first +at last):\n%s", diff)
			}
		})
	}
}
