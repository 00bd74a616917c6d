package controller

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	finalizer = "finalizers.fluxcd.io"
	// noFinalizer is that of a kind whose finalizers all belong to others. No object can have it.
	noFinalizer = "-"
	// visibleAfter is how long work or a wait must last to show in the status.
	visibleAfter = time.Second
)

// statusWriter writes the status during and after one pass, and only when it differs.
type statusWriter[T fluxObject] struct {
	kind    *kind[T]
	pass    *pass
	started time.Time

	mu sync.Mutex
	// stored is the object as the server has it.
	stored  T
	message string
	timer   *time.Timer
	shown   bool
	stopped bool
}

func newStatusWriter[T fluxObject](k *kind[T], p *pass, stored T) *statusWriter[T] {
	return &statusWriter[T]{kind: k, pass: p, stored: stored, started: time.Now()}
}

// progress shows what the pass is doing, from its second second on.
func (w *statusWriter[T]) progress(message string) {
	message = w.pass.mask(message)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.message = message; w.timer == nil {
		w.timer = time.AfterFunc(max(visibleAfter-time.Since(w.started), visibleAfter/10), w.showProgress)
	}
}

func (w *statusWriter[T]) showProgress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer = nil; w.stopped {
		return
	}
	if len(w.stored.GetConditions()) == 0 && w.pass.pace.backlog() {
		// A new object that has no status misleads nobody, and the write would slow the others.
		w.timer = time.AfterFunc(visibleAfter, w.showProgress)
		return
	}
	obj := w.stored.DeepCopyObject().(T)
	applyOutcome(obj, w.kind.common(obj), wait(meta.ProgressingReason, w.message))
	w.shown = w.write(obj) == nil || w.shown
}

func (w *statusWriter[T]) progressed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.shown
}

func (w *statusWriter[T]) current() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stored
}

func (w *statusWriter[T]) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
}

func (w *statusWriter[T]) finish(obj T) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	return w.write(obj)
}

func (w *statusWriter[T]) encode(obj T) []byte {
	text, _ := json.Marshal(w.kind.common(obj).status) // API types always encode
	return text
}

func (w *statusWriter[T]) differs(obj T) bool {
	return !bytes.Equal(w.encode(w.current()), w.encode(obj))
}

func (w *statusWriter[T]) write(obj T) error {
	after := w.encode(obj)
	if bytes.Equal(w.encode(w.stored), after) {
		return nil
	}
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`, obj.GetUID(), after)
	if err := w.kind.patch(w.pass, types.JSONPatchType, patch, "status"); err != nil {
		return err
	}
	w.stored = obj
	return nil
}

// patch changes the pass's object. That it is gone is no error.
func (k *kind[T]) patch(p *pass, how types.PatchType, patch []byte, subresource ...string) error {
	resource, err := p.api.Resource(p.id, k.gvk.Version)
	if err != nil || p.shadow {
		return err
	}
	answer, err := resource.Patch(p.ctx, p.id.Name, how, patch, metav1.PatchOptions{FieldManager: k.manager}, subresource...)
	if err == nil {
		k.offer(answer)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (k *kind[T]) setFinalizer(p *pass, obj T, present bool) error {
	finalizers := obj.GetFinalizers()
	if slices.Contains(finalizers, k.finalizer) == present {
		return nil
	}
	changed := append(slices.Clone(finalizers), k.finalizer)
	if !present {
		changed = slices.DeleteFunc(changed, func(name string) bool { return name == k.finalizer })
	}
	// The test is of the list alone, so that other changes to the object are no conflict.
	before, _ := json.Marshal(finalizers)
	after, _ := json.Marshal(changed)
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/metadata/finalizers","value":%s},{"op":"add","path":"/metadata/finalizers","value":%s}]`,
		obj.GetUID(), before, after)
	if err := k.patch(p, types.JSONPatchType, patch); err != nil {
		return fmt.Errorf("update the finalizer: %w", err)
	}
	return nil
}
