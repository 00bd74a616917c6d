package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// binDir is where make puts the binaries. Tests run in this package's folder.
var binDir, _ = filepath.Abs("../bin")

// binary returns the path of a program that make builds.
func binary(name string) (string, error) {
	path := filepath.Join(binDir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("bin/%s is not built; run make test", name)
	}
	return path, nil
}

// A Process is a child that does not outlive the tests, even if they panic.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // how it ended, once done is closed
}

// StartProcess starts a command.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// The guard kills the child if its pipe closes before a line arrives.
	guard := exec.Command("sh", "-c", `read -r _ || kill -9 "$1"`, "guard", strconv.Itoa(cmd.Process.Pid))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		fmt.Fprintln(pipe)
		_ = guard.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// End sends a signal and returns how the process ended. One that ignores the
// signal is killed.
func (p *Process) End(signal syscall.Signal) error {
	_ = p.cmd.Process.Signal(signal) // This fails only if it has ended already.
	select {
	case <-p.done:
		return p.err
	case <-time.After(Patience):
		_ = p.cmd.Process.Kill()
		<-p.done
		return fmt.Errorf("still running %s after the signal %q", Patience, signal)
	}
}
