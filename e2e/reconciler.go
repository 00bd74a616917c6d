package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// logTail is how many lines of the reconciler's log explain a failure.
const logTail = 150

// A Reconciler is `holdfast run`. It keeps its address and its log across restarts.
type Reconciler struct {
	Addr    string // of health checks and metrics
	LogFile string

	program    string // if it is not bin/holdfast
	kubeconfig string
	dir        string
	flags      []string
	env        []string // added to the environment of the tests
	running    *Process
	killed     bool
}

// Reconciler returns a reconciler that is not started yet. If it is running
// when the test ends, it must stop cleanly.
func (s *Sandbox) Reconciler(t testing.TB) *Reconciler {
	t.Helper()
	dir := t.TempDir()
	r := &Reconciler{Addr: freeAddress(t), LogFile: filepath.Join(dir, "holdfast.log"), kubeconfig: s.HoldfastKubeconfig, dir: dir}
	t.Cleanup(func() {
		if r.running == nil {
			return
		}
		if err := r.Stop(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// Start runs the reconciler, and waits until it is ready. Its cache folder is
// empty, except after a kill: a container that restarts keeps its own too.
func (r *Reconciler) Start(flags ...string) error {
	if r.running != nil {
		return errors.New("the reconciler is running already")
	}
	program, err := binary("holdfast")
	if err != nil {
		return err
	}
	cache := filepath.Join(r.dir, "cache")
	if !r.killed {
		if err := os.RemoveAll(cache); err != nil {
			return err
		}
	}
	r.killed = false
	log, err := os.OpenFile(r.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(cmp.Or(r.program, program), append([]string{"run", "--kubeconfig", r.kubeconfig, "--cache-dir", cache, "--listen", r.Addr}, flags...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(os.Environ(), r.env...)
	if r.running, err = StartProcess(cmd); err != nil {
		return err
	}
	r.flags = flags
	if err := Eventually(r.ready); err != nil {
		return errors.Join(fmt.Errorf("the reconciler is not ready: %w; its log:\n%s", err, r.Log("")), r.Kill())
	}
	return nil
}

func (r *Reconciler) ready() error {
	if r.running.ended() {
		return hopeless{fmt.Errorf("it ended (%s)", r.running.cmd.ProcessState)}
	}
	_, err := r.Get("/readyz")
	return err
}

// Stop sends SIGTERM, and demands exit code 0.
func (r *Reconciler) Stop() error {
	p, err := r.take()
	if err != nil {
		return err
	}
	if err := p.End(syscall.SIGTERM); err != nil {
		return fmt.Errorf("the reconciler did not stop cleanly: %w; its log:\n%s", err, r.Log(""))
	}
	return nil
}

// Kill sends SIGKILL, and waits for the end.
func (r *Reconciler) Kill() error {
	p, err := r.take()
	if err == nil {
		_ = p.End(syscall.SIGKILL) // It can only end badly.
		r.killed = true
	}
	return err
}

// Restart stops the reconciler if it runs, and starts it with the same flags.
func (r *Reconciler) Restart() error {
	if r.running != nil {
		if err := r.Stop(); err != nil {
			return err
		}
	}
	return r.Start(r.flags...)
}

// Signal sends a signal, and waits for nothing.
func (r *Reconciler) Signal(signal syscall.Signal) error {
	if r.running == nil {
		return errors.New("the reconciler is not running")
	}
	return r.running.cmd.Process.Signal(signal)
}

// Ends waits for the process to end by itself, and demands an exit code.
func (r *Reconciler) Ends(code string) error {
	p, err := r.take()
	if err != nil {
		return err
	}
	if err := p.End(0); strconv.Itoa(p.cmd.ProcessState.ExitCode()) != code {
		return fmt.Errorf("the reconciler ended with %s (%w), want %s; its log:\n%s", p.cmd.ProcessState, err, code, r.Log(""))
	}
	return nil
}

func (r *Reconciler) take() (*Process, error) {
	p := r.running
	if p == nil {
		return nil, errors.New("the reconciler is not running")
	}
	r.running = nil
	return p, nil
}

// Get returns the body of one of the reconciler's pages, such as /metrics.
func (r *Reconciler) Get(path string) (string, error) {
	client := http.Client{Timeout: Patience}
	response, err := client.Get("http://" + r.Addr + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Log returns the last lines that contain word. After a crash it returns the
// start of the crash report, which concerns everybody.
func (r *Reconciler) Log(word string) string {
	log, _ := os.ReadFile(r.LogFile) // There is none before the first start.
	lines := slices.Collect(strings.Lines(string(log)))
	if crash := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	}); crash >= 0 {
		return strings.Join(lines[max(0, crash-10):min(len(lines), crash+60)], "")
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, word) })
	return strings.Join(lines[max(0, len(lines)-logTail):], "")
}
