package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A fixture is a cluster, a reconciler and a repository for a test that is too random for a scenario.
type fixture struct {
	*Sandbox
	t          *testing.T
	namespace  string
	repo       *Repo
	reconciler *Reconciler
}

// newFixture has the cluster to itself. Its reconciler is not started yet.
func newFixture(t *testing.T) *fixture { return fixtureIn(t, Shared(t)) }

func fixtureIn(t *testing.T, sandbox *Sandbox) *fixture {
	f := &fixture{Sandbox: sandbox, t: t}
	f.Reset(t)
	f.namespace, f.reconciler = f.Namespace(t), f.Reconciler(t)
	var err error
	f.repo, err = f.Repo(f.namespace, t.TempDir())
	f.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the reconciler's log:\n%s", f.reconciler.Log(""))
		}
	})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// write puts a file into the working copy, with $NS and $REPO filled in.
func (f *fixture) write(name, format string, args ...any) {
	f.t.Helper()
	file := filepath.Join(f.repo.Dir, name)
	text := strings.NewReplacer("$NS", f.namespace, "$REPO", f.repo.URL).Replace(fmt.Sprintf(format, args...))
	f.must(writeFile(file, []byte(text)))
}

func (f *fixture) commit() {
	f.t.Helper()
	_, err := f.repo.Commit("main", "Change the cluster")
	f.must(err)
}

func (f *fixture) ref(kind, name string) Ref { return Ref{f.namespace, kind, name} }

func (f *fixture) await(kind, name string, want ...string) {
	f.t.Helper()
	f.must(f.Await(f.t.Context(), f.ref(kind, name), want...))
}

// run runs a program of bin/ in the namespace, and demands that it succeeds.
func (f *fixture) run(program string, args ...string) string {
	f.t.Helper()
	out, err := f.try(program, args...)
	f.must(err)
	return out
}

func (f *fixture) try(program string, args ...string) (string, error) {
	out, err := exec.Command(filepath.Join(binDir, program), append(args, "--kubeconfig", f.Kubeconfig, "-n", f.namespace)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %v: %w\n%s", program, args, err, out)
	}
	return string(out), err
}

func (f *fixture) sync() { f.t.Helper(); f.run("holdfast", "sync", "--timeout", Patience.String()) }
