package isolate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/fxamacker/cbor/v2"

	"holdfast/internal/render"
)

const exitOutOfMemory = 3

// Serve renders what in asks for, and ends the process when that closes.
func Serve(in io.Reader, out io.Writer) {
	// Helm and kustomize print values there.
	log.SetOutput(io.Discard)
	w := worker{orders: make(chan order), reports: cbor.NewEncoder(out)}
	go func() {
		// Read all the time, so that even a runaway render ends with its parent.
		for decoder := decoding.NewDecoder(in); ; {
			var next order
			if decoder.Decode(&next) != nil {
				os.Exit(0)
			}
			w.orders <- next
		}
	}()
	for job := range w.orders {
		stop := watchMemory(job.Memory)
		result := w.run(job)
		if err := w.reports.Encode(result); err != nil {
			_ = w.reports.Encode(report{Err: err.Error()}) // or the parent is gone
		}
		stop()
	}
}

func watchMemory(most uint64) (stop func()) {
	debug.SetMemoryLimit(int64(most / 4 * 3))
	stopped := make(chan struct{})
	go func() {
		used := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		for ticks := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
			}
			if metrics.Read(used); used[0].Value.Uint64()+used[1].Value.Uint64() > most {
				os.Exit(exitOutOfMemory)
			}
		}
	}()
	return func() { close(stopped) }
}

// worker is the child's end. It is also the parent's files, as an fs.FS.
type worker struct {
	orders  chan order
	reports *cbor.Encoder
}

func (w worker) run(job order) (done report) {
	var err error
	if job.Message != nil {
		done.Message, err = job.Message.Text()
	} else if job.Kustomization != nil {
		done.Result = &render.Result{}
		*done.Result, err = render.Kustomization(w, *job.Kustomization)
	} else {
		if job.MayLookUp {
			job.Release.Lookup = w.lookUp
		}
		done.Rendered = &render.Rendered{}
		*done.Rendered, err = render.Release(job.Chart, *job.Release)
	}
	if err != nil {
		done.Rendered, done.Err = nil, err.Error()
	}
	return done
}

func (w worker) ask(what question, about ...string) (order, error) {
	if err := w.reports.Encode(report{Question: what, About: about}); err != nil {
		return order{}, err
	}
	switch answer := <-w.orders; {
	case answer.Missing:
		return answer, fmt.Errorf("%s: %w", about[0], fs.ErrNotExist)
	case answer.Err != "":
		return answer, errors.New(answer.Err)
	default:
		return answer, nil
	}
}

func (w worker) lookUp(apiVersion, kind, namespace, name string) (map[string]any, error) {
	answer, err := w.ask(lookUp, apiVersion, kind, namespace, name)
	if answer.Found == nil {
		answer.Found = map[string]any{}
	}
	return answer.Found, err
}

// Open is never called, since a render only uses the three methods below.
func (worker) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }

func (w worker) ReadFile(name string) ([]byte, error) {
	answer, err := w.ask(read, name)
	return answer.Data, err
}

func (w worker) Stat(name string) (fs.FileInfo, error) {
	answer, err := w.ask(stat, name)
	if err != nil {
		return nil, err
	}
	return answer.Infos[0], nil
}

func (w worker) ReadDir(name string) ([]fs.DirEntry, error) {
	answer, err := w.ask(list, name)
	entries := make([]fs.DirEntry, len(answer.Infos))
	for i, entry := range answer.Infos {
		entries[i] = fs.FileInfoToDirEntry(entry)
	}
	return entries, err
}
