package e2e

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A trap kills the reconciler at one of its writes, after the server has taken it and before the answer is back.
type trap struct {
	*fixture
	// left counts down the writes, and the one that takes it to zero springs the trap.
	left   atomic.Int64
	sprung chan struct{}
	// whileDown runs between the kill and the restart.
	whileDown func()
}

func newTrap(f *fixture) *trap {
	t := &trap{fixture: f, sprung: make(chan struct{}, 1), whileDown: func() {}}
	f.reconciler.Intercept(f.t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		aside := slices.ContainsFunc([]string{"/leases", "/events", "/status", "/configmaps/holdfast."}, func(part string) bool { return strings.Contains(r.URL.Path, part) })
		if r.Method == http.MethodGet || aside || r.URL.Query().Has("dryRun") || t.left.Add(-1) != 0 {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		t.sprung <- struct{}{}
		<-r.Context().Done()
	})
	return t
}

// deploy commits, kills the reconciler at the given write, and waits until done
// is content. It reports whether the work had that many writes.
func (t *trap) deploy(write int, done func() error) (killed bool) {
	t.t.Helper()
	t.commit()
	t.left.Store(int64(write))
	t.run("kubectl", "annotate", "--overwrite", "gitrepository", "repo", "reconcile.fluxcd.io/requestedAt="+time.Now().Format(time.RFC3339Nano))
	t.must(Eventually(func() error {
		select {
		case <-t.sprung:
			killed = true
			t.must(t.reconciler.Kill())
			t.whileDown()
			t.must(t.reconciler.Restart())
		default:
		}
		err := done()
		if err == nil && !killed && t.left.Swap(-1) <= 0 {
			return errors.New("the trap has been sprung at the last moment")
		}
		return err
	}))
	return killed
}

// A release converges, and loses no workload, whichever write of an install,
// an upgrade, a rename or an uninstall is the last before kill -9.
func TestReleaseSurvivesKillAtEveryWrite(t *testing.T) {
	f := newFixture(t)
	trap, ctx := newTrap(f), t.Context()
	f.must(f.reconciler.Start())
	f.must(os.CopyFS(filepath.Join(f.repo.Dir, "chart"), os.DirFS(filepath.Join(chartsDir, "web"))))
	f.write("apps/keep.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: keep, namespace: $NS}}")
	f.commit()
	f.must(f.Bootstrap(ctx, f.namespace, f.repo.URL, "apps"))
	f.sync()

	released := func(message string) func() error {
		return func() error {
			if err := f.Check(ctx, f.ref("cm", "web"), ".data.message", message); err != nil {
				return err
			}
			return f.Check(ctx, f.ref("hr", "web"), "Ready")
		}
	}
	for write, killed := 1, true; killed; write++ {
		f.write("apps/web.yaml", releaseManifest+"  values: {message: first, replicas: 0, extras: true}", "web", f.namespace)
		killed = trap.deploy(write, released("first"))
		workload, err := f.Get(ctx, f.ref("deploy", "web"))
		f.must(err)

		f.write("apps/web.yaml", releaseManifest+"  values: {message: second, replicas: 0}", "web", f.namespace)
		killed = trap.deploy(write, released("second")) || killed
		f.must(f.Check(ctx, f.ref("deploy", "web"), ".metadata.uid", string(workload.GetUID())))
		f.must(f.Check(ctx, f.ref("ingress", "web"), "gone"))
		statuses, err := f.Revisions(ctx, f.namespace, "web")
		if f.must(err); statuses[len(statuses)-1] != "deployed" || slices.ContainsFunc(statuses, func(s string) bool { return strings.HasPrefix(s, "pending") }) {
			t.Fatalf("after a kill at write %d, the revisions are %v", write, statuses)
		}

		f.write("apps/web.yaml", releaseManifest+"  releaseName: web\n  values: {message: second, replicas: 0}", "heir", f.namespace)
		killed = trap.deploy(write, func() error {
			return errors.Join(f.Check(ctx, f.ref("hr", "web"), "gone"), f.Check(ctx, f.ref("hr", "heir"), "Ready"))
		}) || killed
		f.must(f.Check(ctx, f.ref("deploy", "web"), ".metadata.uid", string(workload.GetUID())))
		if after, _ := f.Revisions(ctx, f.namespace, "web"); !slices.Equal(statuses, after) {
			t.Fatalf("a kill at write %d of the rename has made the revisions %v of %v", write, after, statuses)
		}

		f.must(os.Remove(filepath.Join(f.repo.Dir, "apps/web.yaml")))
		killed = trap.deploy(write, func() error { return f.Check(ctx, f.ref("hr", "heir"), "gone") }) || killed
		f.must(f.Check(ctx, f.ref("deploy", "web"), "gone"))
		if statuses, _ := f.Revisions(ctx, f.namespace, "web"); statuses != nil {
			t.Fatalf("after a kill at write %d of the uninstall, the revisions are %v", write, statuses)
		}
		if !killed && write < 10 {
			t.Fatalf("the trap was sprung only %d times", write-1)
		}
	}
}
