package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Event is an entry of a unit's journal.
type Event struct {
	Unit object.ID `json:"unit"`
	journal.Entry
}

// logReader returns each entry of the journals once.
type logReader struct {
	*Client
	scope  Scope
	seen   map[object.ID]time.Time
	readAt time.Time
}

// openLog returns a reader that starts at the present. Whoever may not read journals gets an empty one.
func (c *Client) openLog(ctx context.Context, scope Scope) (*logReader, error) {
	reader := &logReader{Client: c, scope: scope, seen: map[object.ID]time.Time{}}
	journals, err := c.journals(ctx, scope)
	if apierrors.IsForbidden(err) {
		return reader, nil
	}
	for unit, j := range journals {
		if len(j.Entries) > 0 {
			reader.seen[unit] = j.Entries[len(j.Entries)-1].Time
		}
	}
	return reader, err
}

func (c *Client) journals(ctx context.Context, scope Scope) (map[object.ID]journal.Journal, error) {
	options := metav1.ListOptions{LabelSelector: journal.Label}
	list, err := c.api.Core.ConfigMaps(scope.readable).List(ctx, options)
	if apierrors.IsForbidden(err) && scope.readable == "" && c.Namespace != "" {
		list, err = c.api.Core.ConfigMaps(c.Namespace).List(ctx, options)
	}
	if err != nil {
		return nil, fmt.Errorf("read the journals: %w", err)
	}
	journals := map[object.ID]journal.Journal{}
	for _, configMap := range list.Items {
		j, err := journal.Read(configMap.Data)
		// A journal speaks only for the unit whose name and namespace it has.
		if j.Unit.Namespace != configMap.Namespace || journal.Name(j.Unit) != configMap.Name {
			continue
		}
		if err != nil {
			return nil, err
		}
		journals[j.Unit] = j
	}
	return journals, nil
}

// next returns what has happened to the units since the last call, oldest first.
func (r *logReader) next(ctx context.Context, units []object.ID) ([]Event, error) {
	journals, err := r.journals(ctx, r.scope)
	r.readAt = time.Now()
	var events []Event
	for _, unit := range units {
		seen := r.seen[unit]
		for _, entry := range journals[unit].Entries {
			if entry.Time.After(seen) && r.scope.covers(entry.Object) {
				events, r.seen[unit] = append(events, Event{unit, entry}), entry.Time
			}
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, err
}

// Log calls each for what has happened to a target after since, oldest first.
// With follow it goes on until ctx ends.
func (c *Client) Log(ctx context.Context, target string, since time.Time, follow bool, each func(Event)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	v, err := c.current(ctx)
	if err != nil {
		return err
	}
	scope, err := c.resolve(v.world(), target)
	if err != nil {
		return err
	}
	scope.readable = v.namespace
	reader, written := &logReader{Client: c, scope: scope, seen: map[object.ID]time.Time{}}, make(chan struct{}, 1)
	if follow {
		go c.api.Follow(ctx, watch.Query{Kind: object.ConfigMap, Namespace: scope.readable, Labels: journal.Label, MetadataOnly: true}, watch.Handler{
			Changed: func(*object.Object) {
				select {
				case written <- struct{}{}:
				default:
				}
			},
		})
	}
	for {
		events, err := reader.next(ctx, scope.units(v.world()))
		for _, event := range events {
			if event.Time.After(since) {
				each(event)
			}
		}
		if err != nil || !follow {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-written:
		}
	}
}
