// Package process runs child programs that never outlive their parent, even
// one that is killed. Start at [Start].
package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A Process is a child program whose output goes to a file.
type Process struct {
	name    string
	logFile string
	cmd     *exec.Cmd
	done    chan struct{}
}

// Start runs a program in a process group of its own, so that Ctrl-C reaches
// only the parent, which can then stop its children in order.
func Start(name, logFile, program string, args ...string) (*Process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	dismiss, err := guard(cmd.Process.Pid)
	if err != nil {
		return nil, fmt.Errorf("guard %s: %w", name, errors.Join(err, cmd.Process.Kill(), cmd.Wait()))
	}
	p := &Process{name: name, logFile: logFile, cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Err reports how it ended.
		dismiss()
		close(p.done)
	}()
	return p, nil
}

// guard starts a shell that kills pid if this process ends without dismissing
// it. macOS has no parent-death signal, but a pipe closes everywhere.
func guard(pid int) (dismiss func(), err error) {
	cmd := exec.Command("sh", "-c", `read -r _ || kill -9 "$1"`, "guard", strconv.Itoa(pid))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		fmt.Fprintln(pipe)
		_ = cmd.Wait()
	}, cmd.Start()
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says how the process ended and quotes the end of its log. Call it only
// after Done is closed.
func (p *Process) Err() error {
	log, _ := os.ReadFile(p.logFile)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-15):], "\n")
	return fmt.Errorf("%s ended (%s); %s ends with:\n%s", p.name, p.cmd.ProcessState, p.logFile, tail)
}

// Stop asks the process to end, kills it after grace, and waits for it.
func (p *Process) Stop(grace time.Duration) {
	// Signalling fails only if the process has ended already.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		_ = p.cmd.Process.Kill()
		<-p.done
	}
}
