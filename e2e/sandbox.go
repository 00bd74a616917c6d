package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
)

// A Sandbox is a running cluster with its Git server.
type Sandbox struct {
	// These come from the line that `sandbox up` prints.
	Kubeconfig         string `json:"kubeconfig"`
	HoldfastKubeconfig string `json:"holdfastKubeconfig"`
	AuditLog           string `json:"auditLog"`
	GitURL             string `json:"gitURL"`
	GitDir             string `json:"gitDir"`

	// These act as the user admin.
	Config  *rest.Config         `json:"-"`
	Client  kubernetes.Interface `json:"-"`
	Dynamic dynamic.Interface    `json:"-"`

	// Process is nil if someone else started the sandbox.
	Process *Process `json:"-"`

	dir    string
	mapper meta.RESTMapper
}

var (
	openShared = sync.OnceValues(openSandbox)
	// closeShared stops the shared sandbox, if this test run started it.
	closeShared = func() error { return nil }
)

// Shared returns this test run's sandbox, and starts it on first use.
func Shared(t testing.TB) *Sandbox {
	t.Helper()
	s, err := openShared()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func openSandbox() (*Sandbox, error) {
	dir := os.Getenv("HOLDFAST_SANDBOX")
	if dir == "" {
		s, err := StartSandbox()
		if err == nil {
			closeShared = s.Close
		}
		return s, err
	}
	ready, err := os.ReadFile(filepath.Join(dir, "sandbox.json"))
	if err != nil {
		return nil, fmt.Errorf("no sandbox runs in HOLDFAST_SANDBOX: %w; run bin/sandbox up --dir %s", err, dir)
	}
	s := &Sandbox{}
	if err := json.Unmarshal(ready, s); err != nil {
		return nil, fmt.Errorf("read the sandbox's addresses: %w", err)
	}
	return s, s.connect()
}

// StartSandbox starts a sandbox of the caller's own, with flags for sandbox up.
func StartSandbox(flags ...string) (*Sandbox, error) {
	s := &Sandbox{}
	if err := s.start(flags); err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return s, s.connect()
}

// RestartAPIServer kills the API server of a sandbox that [StartSandbox] returned, and waits for the next.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	events, err := s.Client.CoreV1().Namespaces().Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
	if err = cmp.Or(err, s.Process.cmd.Process.Signal(syscall.SIGUSR1)); err != nil {
		return err
	}
	<-events.ResultChan()
	events.Stop()
	return Eventually(func() error { return s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
}

// Close stops a sandbox that [StartSandbox] returned.
func (s *Sandbox) Close() error {
	if err := s.Process.End(syscall.SIGTERM); err != nil {
		return fmt.Errorf("the sandbox failed; its logs are in %s: %w", s.dir, err)
	}
	return os.RemoveAll(s.dir)
}

func (s *Sandbox) start(flags []string) error {
	program, err := binary("sandbox")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "holdfast-e2e-")
	if err != nil {
		return err
	}
	ready, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()

	cmd := exec.Command(program, append([]string{"up", "--dir", dir}, flags...)...)
	cmd.Stdout, cmd.Stderr = stdout, os.Stderr
	p, err := StartProcess(cmd)
	stdout.Close()
	if err != nil {
		return err
	}
	if err := json.NewDecoder(ready).Decode(s); err != nil {
		return fmt.Errorf("it never got ready; its logs are in %s: %w", dir, errors.Join(err, p.End(syscall.SIGTERM)))
	}
	s.Process, s.dir = p, dir
	return nil
}

func (s *Sandbox) connect() (err error) {
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig); err != nil {
		return err
	}
	s.Config.QPS, s.Config.Timeout, s.Config.WarningHandler = -1, Patience, rest.NoWarnings{}
	if s.Client, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	if s.Dynamic, err = dynamic.NewForConfig(s.Config); err != nil {
		return err
	}
	kinds := memory.NewMemCacheClient(s.Client.Discovery())
	s.mapper = restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(kinds), kinds, nil)
	return nil
}
