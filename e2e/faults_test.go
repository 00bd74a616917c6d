package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A storm is a fleet whose commits come while Git and the API server misbehave.
type storm struct {
	*fixture
	random *rand.Rand
	layout *layout
	// uids are those of the objects as they were last seen to be right, and born counts all that were ever declared.
	uids map[string]string
	born int

	mu sync.Mutex
	// dice decides which requests fail while failing is set.
	dice    *rand.Rand
	failing bool
	// expired counts the watches that are still to be refused as too old, and endWatches ends the open ones.
	expired    int
	watches    context.Context
	endWatches context.CancelFunc
	faults     map[int]int
}

func newStorm(f *fixture, seed uint64, flags ...string) *storm {
	s := &storm{fixture: f, random: rand.New(rand.NewPCG(seed, 9)), dice: rand.New(rand.NewPCG(seed, 10)), layout: &layout{homes: map[string]int{}}, faults: map[int]int{}}
	s.watches, s.endWatches = context.WithCancel(f.t.Context())
	f.reconciler.Intercept(f.t, s.serve)
	f.must(f.reconciler.Start(flags...))
	s.change()
	f.must(f.Bootstrap(f.t.Context(), f.namespace, f.repo.URL, "root"))
	s.calm()
	return s
}

// fate returns the code to fail a request with, or 0, and whether the server is to carry it out all the same.
func (s *storm) fate(isWatch bool) (code int, carriedOut bool, watches context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch throw := s.dice.IntN(12); {
	case isWatch && s.expired > 0:
		s.expired, code = s.expired-1, http.StatusGone
	case !s.failing || throw > 2:
	case throw == 0:
		code = http.StatusTooManyRequests
	default:
		code, carriedOut = http.StatusInternalServerError, throw == 1 && !isWatch
	}
	s.faults[code]++
	return code, carriedOut, s.watches
}

func (s *storm) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	isWatch := r.URL.Query().Has("watch")
	code, carriedOut, watches := s.fate(isWatch)
	if isWatch {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(watches, cancel)()
		r = r.WithContext(ctx)
	}
	if code == 0 {
		server.ServeHTTP(w, r)
		return
	} else if carriedOut {
		server.ServeHTTP(httptest.NewRecorder(), r)
	}
	http.Error(w, "the server is having a bad day", code)
}

func (s *storm) setFailing(failing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing = failing
}

func (s *storm) expireWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endWatches()
	s.expired = 10
	s.watches, s.endWatches = context.WithCancel(s.t.Context())
}

// change commits moves, renames, removals and new objects.
func (s *storm) change() {
	if len(s.layout.homes) > 0 {
		s.layout.shuffle(s.random)
	}
	for ; len(s.layout.homes) < 16; s.born++ {
		s.layout.homes[fmt.Sprint("object-", s.born)] = s.born % len(s.layout.renames)
	}
	s.layout.write(s.fixture)
	s.commit()
}

func (s *storm) notify() {
	repository, err := s.objects(s.ref("gitrepositories", ""))
	s.must(err)
	_, err = repository.Patch(s.t.Context(), "repo", types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"%d"}}}`, s.random.Int()), asFlux)
	s.must(err)
}

// strikes are what can go wrong. Each leaves a new commit to deploy.
func (s *storm) strikes() []func() {
	return []func(){
		func() {
			s.setFailing(true)
			s.change()
			s.notify()
			s.awaitFaults(12)
		},
		func() {
			s.change()
			s.notify()
			s.expireWatches()
		},
		func() {
			for range 20 {
				s.change()
				s.notify()
			}
		},
		func() {
			s.must(s.repo.Down())
			s.change()
			s.must(s.Reconcile(s.t.Context(), s.ref("gitrepositories", "repo")))
			s.await("gitrepositories", "repo", "Ready=False")
		},
		func() {
			s.must(s.repo.Delay(300 * time.Millisecond))
			s.change()
			s.notify()
			s.change()
		},
		func() {
			// The branch starts again from nothing, so the commit that is applied no longer exists in it.
			_, err := s.repo.Git("update-ref", "-d", "refs/heads/main")
			s.must(err)
			s.change()
		},
	}
}

// awaitFaults keeps the reconciler busy until so many more of its requests have failed.
func (s *storm) awaitFaults(more int) {
	count := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.faults[http.StatusTooManyRequests] + s.faults[http.StatusInternalServerError]
	}
	want := count() + more
	s.must(Eventually(func() error {
		if s.notify(); count() < want {
			return errors.New("too few requests have failed")
		}
		return nil
	}))
}

// calm ends the faults, and demands that the cluster is as Git says, with no object made anew and no release pending.
func (s *storm) calm() {
	s.t.Helper()
	s.setFailing(false)
	s.must(s.repo.Up())
	_, err := s.Client.CoreV1().ConfigMaps(s.namespace).Patch(s.t.Context(), "anchor-0", types.MergePatchType, []byte(`{"data":{"by":"hand"}}`), metav1.PatchOptions{FieldManager: "kubectl-edit"})
	if s.uids != nil {
		s.must(err)
	}
	s.must(Eventually(func() error { _, err := s.try("holdfast", "sync", "--timeout", "20s"); return err }))
	got, want := s.fixture.uids(), map[string]string{}
	for name, uid := range got {
		if _, declared := s.layout.homes[name]; declared || strings.HasPrefix(name, "anchor-") {
			want[name] = uid
		}
	}
	for name := range s.layout.homes {
		if old, known := s.uids[name]; known || got[name] == "" {
			want[name] = old
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Fatalf("the UIDs (-want +got):\n%s\n%s", diff, s.run("holdfast", "log"))
	}
	s.uids = got
	s.must(s.Check(s.t.Context(), s.ref("cm", "anchor-0"), ".data.by", ""))
	statuses, err := s.Revisions(s.t.Context(), s.namespace, "app")
	if s.must(err); statuses[len(statuses)-1] != "deployed" || slices.ContainsFunc(statuses, func(s string) bool { return strings.HasPrefix(s, "pending") }) {
		s.t.Fatalf("the revisions are %v", statuses)
	}
}

var stormSeed = flag.Uint64("seed", 1, "the seed of the random faults")

func TestFaultsOfGitAndTheServer(t *testing.T) {
	s := newStorm(newFixture(t), *stormSeed)
	for _, strike := range s.strikes() {
		strike()
		s.calm()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults[http.StatusGone] == 0 {
		t.Error("no watch has expired")
	}
}

// The reconciler outlives a restart of the real API server, and heals what happens right after it.
func TestAPIServerRestart(t *testing.T) {
	sandbox, err := StartSandbox("--no-workloads")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sandbox.Close(); err != nil {
			t.Error(err)
		}
	})
	s := newStorm(fixtureIn(t, sandbox), *stormSeed)
	s.change()
	s.notify()
	s.must(sandbox.RestartAPIServer(t.Context()))
	s.must(s.Client.CoreV1().ConfigMaps(s.namespace).Delete(t.Context(), "anchor-1", metav1.DeleteOptions{}))
	s.await("cm", "anchor-1", "exists")
	s.calm()
}

// A Kustomization orphans nothing and deletes nothing that stays, whichever write is the last before kill -9,
// even if the commit is overtaken while the reconciler is down.
func TestKustomizationSurvivesKillAtEveryWrite(t *testing.T) {
	f := newFixture(t)
	trap := newTrap(f)
	f.must(f.reconciler.Start())
	declare := func(names ...string) {
		var text strings.Builder
		for _, name := range append(names, "anchor-0") {
			fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $NS}, data: {with: %q}}\n", name, fmt.Sprint(names))
		}
		f.write("all.yaml", "%s", &text)
	}
	declare("object-a", "object-b")
	f.commit()
	f.must(f.Bootstrap(t.Context(), f.namespace, f.repo.URL, "."))
	f.sync()
	anchor := f.uids()["anchor-0"]
	for write, killed := 1, true; killed; write++ {
		trap.whileDown = func() { declare("object-a", "object-b"); f.commit() }
		declare("object-c", "object-d")
		killed = trap.deploy(write, func() error {
			head, _ := f.repo.Git("rev-parse", "HEAD")
			return f.Check(t.Context(), f.ref("ks", "root"), ".status.lastAppliedRevision", "main@sha1:"+head)
		})
		want := []string{"anchor-0", "object-c", "object-d"}
		if f.sync(); killed {
			want = []string{"anchor-0", "object-a", "object-b"}
		} else if write < 7 {
			t.Fatalf("the trap was sprung only %d times", write-1)
		}
		if got := f.uids(); !slices.Equal(want, slices.Sorted(maps.Keys(got))) || got["anchor-0"] != anchor {
			t.Fatalf("after a kill at write %d, there are %v", write, got)
		}
	}
}
