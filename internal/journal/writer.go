package journal

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

const (
	// gathering is how long entries wait for others, so that a burst costs one write.
	gathering  = time.Second
	retryDelay = 10 * time.Second
	patience   = 10 * time.Second
)

// Writer writes journals in the background. Adding to one never blocks.
type Writer struct {
	configMaps typed.ConfigMapsGetter
	lull       func(since time.Time)

	mu     sync.Mutex
	drafts map[object.ID]*draft
	// existing holds the ConfigMaps that have been seen, so that a first journal needs no read.
	existing object.Set
}

// draft is what has not been written yet.
type draft struct {
	writing  sync.Mutex
	entries  []Entry
	findings *[]Finding
	timer    *time.Timer
}

// NewWriter returns a writer with nothing to write. Lull may hold back a write that nobody has asked for.
func NewWriter(configMaps typed.ConfigMapsGetter, lull func(since time.Time)) *Writer {
	return &Writer{configMaps: configMaps, lull: lull, drafts: map[object.ID]*draft{}, existing: object.Set{}}
}

// Saw tells the writer that a journal's ConfigMap exists, or no longer does. It only saves a request.
func (w *Writer) Saw(configMap object.ID, exists bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.existing, configMap); exists {
		w.existing[configMap] = true
	}
}

// Has reports whether a unit's journal has been seen.
func (w *Writer) Has(unit object.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.existing[object.NewID(object.ConfigMap, unit.Namespace, Name(unit))]
}

// Add appends an entry to a unit's journal.
func (w *Writer) Add(unit object.ID, entry Entry) {
	entry.Time = time.Now().UTC()
	w.edit(unit, gathering, func(d *draft) { d.entries = append(d.entries, entry) })
}

// SetFindings replaces the drift that a unit's journal shows.
func (w *Writer) SetFindings(unit object.ID, findings []Finding) {
	w.edit(unit, gathering, func(d *draft) { d.findings = &findings })
}

func (w *Writer) edit(unit object.ID, delay time.Duration, edit func(*draft)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	d := w.drafts[unit]
	if d == nil {
		d = &draft{}
		w.drafts[unit] = d
	}
	edit(d)
	d.entries = d.entries[max(0, len(d.entries)-mostEntries):]
	if d.timer == nil {
		since := time.Now()
		d.timer = time.AfterFunc(delay, func() {
			w.lull(since)
			w.Flush(context.Background(), unit)
		})
	}
}

// Flush writes what is waiting for one unit. What fails is logged, and tried again later.
func (w *Writer) Flush(ctx context.Context, unit object.ID) {
	w.mu.Lock()
	d := w.drafts[unit]
	w.mu.Unlock()
	if d == nil {
		return
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	entries, findings := w.take(d)
	if len(entries) == 0 && findings == nil {
		return
	}
	ctx, cancel := context.WithTimeout(watch.As(ctx, ""), patience)
	defer cancel()
	err := w.write(ctx, unit, entries, findings)
	// A journal ends with its namespace.
	if err == nil || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return
	}
	slog.Warn("cannot write the journal", "unit", unit.String(), "error", err)
	w.edit(unit, retryDelay, func(d *draft) {
		d.entries = append(entries, d.entries...)
		if d.findings == nil {
			d.findings = findings
		}
	})
}

func (w *Writer) take(d *draft) ([]Entry, *[]Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entries, findings := d.entries, d.findings
	if d.timer != nil {
		d.timer.Stop()
	}
	d.entries, d.findings, d.timer = nil, nil, nil
	return entries, findings
}

// FlushAll writes everything that is waiting.
func (w *Writer) FlushAll(ctx context.Context) {
	w.mu.Lock()
	units := slices.Collect(maps.Keys(w.drafts))
	w.mu.Unlock()
	for _, unit := range units {
		w.Flush(ctx, unit)
	}
}

func (w *Writer) write(ctx context.Context, unit object.ID, entries []Entry, findings *[]Finding) error {
	client := w.configMaps.ConfigMaps(unit.Namespace)
	if !w.Has(unit) {
		if err := extend(ctx, client, nil, Journal{Unit: unit}, entries, findings); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	stored, err := client.Get(ctx, Name(unit), metav1.GetOptions{})
	exists := err == nil
	if apierrors.IsNotFound(err) {
		stored = nil
	} else if err != nil {
		return err
	}
	var journal Journal
	if exists {
		if stored.Labels[Label] == "" {
			return fmt.Errorf("the ConfigMap %s is someone else's; rename it", stored.Name)
		}
		// A damaged journal starts afresh, but a newer one is left alone.
		if journal, err = Read(stored.Data); journal.Format > format {
			return err
		}
	}
	journal.Unit = unit
	return extend(ctx, client, stored, journal, entries, findings)
}

// extend adds to a journal and writes it over stored, which is nil if there is none yet.
func extend(ctx context.Context, client typed.ConfigMapInterface, stored *corev1.ConfigMap, journal Journal, entries []Entry, findings *[]Finding) error {
	journal.add(entries)
	if findings != nil {
		journal.Findings = *findings
	}
	updated, err := journal.configMap()
	switch exists := stored != nil; {
	case err != nil, exists && maps.Equal(updated.Data, stored.Data):
	case exists:
		updated.ResourceVersion = stored.ResourceVersion
		_, err = client.Update(ctx, updated, metav1.UpdateOptions{})
	default:
		_, err = client.Create(ctx, updated, metav1.CreateOptions{})
	}
	return err
}

// Delete removes the journal of a unit that is gone for good.
func (w *Writer) Delete(ctx context.Context, unit object.ID) error {
	w.mu.Lock()
	d := w.drafts[unit]
	delete(w.drafts, unit)
	delete(w.existing, object.NewID(object.ConfigMap, unit.Namespace, Name(unit)))
	w.mu.Unlock()
	if d != nil {
		d.writing.Lock()
		defer d.writing.Unlock()
		w.take(d)
	}
	err := w.configMaps.ConfigMaps(unit.Namespace).Delete(watch.As(ctx, ""), Name(unit), metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
