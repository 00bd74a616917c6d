package isolate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"

	"holdfast/internal/object"
	"holdfast/internal/render"
)

// child is the parent's end of one worker.
type child struct {
	process *exec.Cmd
	orders  *cbor.Encoder
	reports *cbor.Decoder
	output  *io.LimitedReader
	late    atomic.Bool
	retire  *time.Timer
}

func startChild() (*child, error) {
	// On Linux this is the running program even after an upgrade has replaced its file.
	program, err := "/proc/self/exe", error(nil)
	if runtime.GOOS != "linux" {
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	process := exec.Command(program, Command)
	process.Args[0], process.Env = os.Args[0], []string{"GOMAXPROCS=2", "GOGC=200"}
	in, inErr := process.StdinPipe()
	out, outErr := process.StdoutPipe()
	if err := cmp.Or(inErr, outErr, process.Start()); err != nil {
		return nil, fmt.Errorf("start a process to render in: %w", err)
	}
	output := &io.LimitedReader{R: out}
	return &child{process: process, orders: cbor.NewEncoder(in), reports: decoding.NewDecoder(output), output: output}, nil
}

func (c *child) kill() { _ = c.process.Process.Kill() } // it may have ended already

// end stops the child, and returns its exit code.
func (c *child) end() int {
	c.kill()
	_ = c.process.Wait() // it can only end badly
	return c.process.ProcessState.ExitCode()
}

// host is what a job may ask about.
type host struct {
	files     fs.FS
	lookUp    render.Lookup
	stepAside func()
}

// run carries out a job. After an error the child is gone.
func (c *child) run(job order, about host, limits Limits) (report, error) {
	job.Memory, c.output.N = limits.Memory<<20, mostOutput
	// Only the child's own time counts, and not a fetch that it waits for.
	for left := limits.Time; ; {
		var next report
		started, deadline := time.Now(), time.AfterFunc(left, func() { c.late.Store(true); c.kill() })
		err := c.orders.Encode(job)
		if err == nil {
			err = c.reports.Decode(&next)
		}
		if !deadline.Stop() || err != nil {
			return next, c.explain(limits)
		}
		if next.Question == 0 {
			return next, nil
		}
		left -= time.Since(started)
		job = about.answer(next)
	}
}

// ErrRunaway is wrapped by the error of a render that was stopped at a limit, or crashed.
var ErrRunaway = errors.New("the render was stopped")

func (c *child) explain(limits Limits) error {
	switch code := c.end(); {
	case c.late.Load():
		return fmt.Errorf("%w after %s; look for an endless loop, or raise --render-timeout", ErrRunaway, limits.Time)
	case c.output.N <= 0:
		return fmt.Errorf("%w at %d MiB of output; split it", ErrRunaway, mostOutput>>20)
	case code == exitOutOfMemory:
		return fmt.Errorf("%w at %d MiB of memory; look for an endless loop, or raise --render-memory", ErrRunaway, limits.Memory)
	default:
		return fmt.Errorf("%w by a crash (%s); run holdfast build, kustomize or helm template on it to find the file", ErrRunaway, c.process.ProcessState)
	}
}

func (h host) answer(asked report) (answer order) {
	if asked.Question == lookUp || strings.HasPrefix(asked.About[0], object.RemoteDir) {
		h.stepAside()
	}
	var err error
	switch name := asked.About[0]; asked.Question {
	case lookUp:
		answer.Found, err = h.lookUp(name, asked.About[1], asked.About[2], asked.About[3])
	case read:
		answer.Data, err = fs.ReadFile(h.files, name)
	case stat:
		var found fs.FileInfo
		if found, err = fs.Stat(h.files, name); err == nil {
			answer.Infos = []info{{found.Name(), found.IsDir()}}
		}
	case list:
		var entries []fs.DirEntry
		entries, err = fs.ReadDir(h.files, name)
		for _, entry := range entries {
			answer.Infos = append(answer.Infos, info{entry.Name(), entry.IsDir()})
		}
	}
	if err != nil {
		answer.Err, answer.Missing = err.Error(), errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid)
	}
	return answer
}
