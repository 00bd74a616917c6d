package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/rogpeppe/go-internal/testscript"
)

// corpusDir holds third-party charts and repositories. They are not ours to
// ship, so scenarios that need them skip where it is missing.
var corpusDir, _ = filepath.Abs("../../shared/corpus")

// chartsDir holds the charts that several scenarios use.
var chartsDir, _ = filepath.Abs("testdata/charts")

// A script is one running scenario, as its commands see it.
type script struct {
	*testscript.TestScript

	t          *testing.T
	ctx        context.Context
	sandbox    *Sandbox
	reconciler *Reconciler
	others     map[string]*Reconciler
	alone      bool // the reconciler is this script's own
	namespace  string
	work       string
	host       *Host
	s3         *s3mem.Backend
	browser    *Browser
	mark       *Mark
	rivalry    chan error // the outcome of a rival in the background
}

type scriptKey struct{}

// RunScripts runs the scenarios in dir. With a reconciler they share it and run
// side by side. With nil, each has the cluster to itself. Live is the value of the condition [live].
func RunScripts(t *testing.T, dir string, shared *Reconciler, live bool) {
	sandbox := Shared(t)
	testscript.RunT(runner{T: t, serial: shared == nil}, testscript.Params{
		Dir:                dir,
		Cmds:               scriptCommands(),
		Condition:          func(name string) (bool, error) { return condition(name, live) },
		RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			t := env.T().(runner).T
			s := &script{t: t, others: map[string]*Reconciler{}, ctx: t.Context(), sandbox: sandbox, reconciler: shared, alone: shared == nil, work: env.WorkDir}
			if s.alone {
				sandbox.Reset(t)
			}
			s.namespace, s.host = sandbox.Namespace(t), NewHost(t, filepath.Join(env.WorkDir, "www"))
			if s.alone {
				s.reconciler = sandbox.Reconciler(t)
			}
			t.Cleanup(func() { s.explainFailure(t) })
			env.Values[scriptKey{}] = s
			return s.setUp(env)
		},
	})
}

func condition(name string, live bool) (bool, error) {
	switch name {
	case "live":
		return live, nil
	case "corpus":
		return exists(corpusDir), nil
	case "browser":
		return chromium != "", nil
	case "flux":
		return fluxBinary != "", nil
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

func (s *script) setUp(env *testscript.Env) error {
	// The files are expanded first, while they are all that there is.
	url := s.sandbox.GitURL + "/" + s.namespace
	if err := expandFiles(s.work, map[string]string{"$NS": s.namespace, "$REPO": url, "$HOST": s.host.Addr}); err != nil {
		return err
	}
	if _, err := s.repo("repo"); err != nil {
		return err
	}
	home := filepath.Join(s.work, ".home")
	kubeconfig := filepath.Join(home, "kubeconfig")
	env.Vars = append(env.Vars, gitEnv...)
	env.Vars = append(env.Vars,
		"NS="+s.namespace,
		"REPO="+url,
		"HOST="+s.host.Addr,
		"SPARE="+freeAddress(s.t),
		"GIT="+s.sandbox.GitURL,
		"CORPUS="+corpusDir,
		"FLUX_BIN="+fluxBinary,
		"CHARTS="+chartsDir,
		"TESTDATA="+filepath.Dir(chartsDir),
		"METRICS=http://"+s.reconciler.Addr+"/metrics",
		"KUBECONFIG="+kubeconfig,
		"PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+home,
		"HELM_CACHE_HOME="+filepath.Join(home, "helm", "cache"),
		"HELM_CONFIG_HOME="+filepath.Join(home, "helm", "config"),
		"HELM_DATA_HOME="+filepath.Join(home, "helm", "data"),
	)
	return s.sandbox.WriteKubeconfig(kubeconfig, s.namespace)
}

var placeholder = regexp.MustCompile(`\$\w+`)

// expandFiles replaces the given placeholders in all files under dir, and no others.
func expandFiles(dir string, values map[string]string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, placeholder.ReplaceAllFunc(text, func(name []byte) []byte {
			if value, ok := values[string(name)]; ok {
				return []byte(value)
			}
			return name
		}), 0o666)
	})
}

// repo returns the repository whose working copy is the folder $WORK/dir.
func (s *script) repo(dir string) (*Repo, error) {
	name := s.namespace
	if base := filepath.Base(dir); base != "repo" {
		name += "-" + base
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.work, dir)
	}
	return s.sandbox.Repo(name, dir)
}

func (s *script) explainFailure(t *testing.T) {
	if !t.Failed() {
		return
	}
	scope := s.namespace
	if s.alone {
		scope = ""
	}
	t.Logf("the reconciler's log:\n%s", s.reconciler.Log(scope))
	for name, other := range s.others {
		t.Logf("the log of the reconciler %s:\n%s", name, other.Log(scope))
	}
	status, err := s.sandbox.FluxStatus(context.Background(), scope)
	if err != nil {
		status = err.Error()
	}
	t.Logf("the status of the Flux objects:\n%s", status)
}

// errUsage makes a command fail with its line of usage.
var errUsage = errors.New("wrong arguments")

// newFlags returns a flag set that reports errors only by returning them.
func newFlags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}
