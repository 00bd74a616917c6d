// Package cluster is the one write path: it applies, prunes and heals.
//
// Every write to a managed object goes through here, under that object's lock,
// and is noted in the applied record. Healing works from the record and a watch
// event alone: it needs no source and no render. Start at [Cluster.Run] and [Cluster.Apply].
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"holdfast/internal/drift"
	"holdfast/internal/health"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// Observer hears what the cluster does and finds. Its methods must not block.
type Observer interface {
	// Wrote is called with the server's answer to each write.
	Wrote(answer *object.Object)
	// Changed is called when an object's health or owner has changed.
	Changed(id object.ID)
	// Found is called when the result of [Cluster.Findings] has changed.
	Found(unit object.ID)
	// Happened is called with what belongs in the unit's journal.
	Happened(unit object.ID, entry journal.Entry)
	// Elsewhere reports whether a unit exists, and is served by another shard or through another connection.
	Elsewhere(unit object.ID) bool
}

// Cluster writes and heals the objects of all units.
type Cluster struct {
	api      *watch.API
	records  *record.Store
	observer Observer
	scalers  *Scalers
	watches  *watch.Shared
	queue    workqueue.TypedInterface[object.ID]
	// life ends when healing and watching should stop.
	life context.Context
	// slots bounds the requests of syncs. Heals take none, so they never queue behind a rollout.
	slots chan struct{}
	// claiming makes looking for an object's owner and becoming it one step.
	claiming sync.Mutex

	mu       sync.Mutex
	policies map[object.ID]Policy
	// confined is set if the connection may not watch the whole cluster. Scaled then has a reader for the autoscalers of each namespace.
	confined bool
	scaled   map[string]func()
	objects  map[object.ID]*tracked
}

// tracked is the little that is kept in memory about one managed object.
type tracked struct {
	// busy is held while the object is judged or written, and guards these:
	busy     sync.Mutex
	version  string // the newest resource version seen or answered
	fight    drift.Fight
	failures int
	retryAt  time.Time
	// driftedAt is when the drift was first seen that is yet to be restored.
	driftedAt time.Time
	timer     *time.Timer

	// Cluster.mu guards these:
	inbox    *object.Object // the newest event that has not been judged
	look     bool           // the object has to be read afresh
	postedAt time.Time
	// cutShort is set if a Job or Pod was seen to be deleted before its end.
	cutShort bool
	// withheld is set if it may need a heal once its unit allows one.
	withheld bool
	health   health.Status
	// sickness runs from when it turns unhealthy, and then sets ailing.
	sickness *time.Timer
	ailing   bool
	// held is set while its deletion waits for approval.
	held bool
	// finalizers is set while its unit waits for it to go.
	finalizers []string
	finding    *journal.Finding
}

const (
	healers       = 8
	syncRequests  = 8
	requestBudget = time.Minute
)

// New returns a cluster that watches and heals from [Cluster.Run] until life ends.
func New(life context.Context, api *watch.API, records *record.Store, observer Observer) *Cluster {
	c := &Cluster{
		life: life, api: api, records: records, observer: observer,
		queue: workqueue.NewTyped[object.ID](), slots: make(chan struct{}, syncRequests),
		policies: map[object.ID]Policy{}, objects: map[object.ID]*tracked{}, scaled: map[string]func(){},
	}
	c.scalers = NewScalers(c.lookAgain)
	c.watches = watch.NewShared(api, c.handler)
	return c
}

// Run starts healing from the records, and returns once it has.
func (c *Cluster) Run() {
	// Without the autoscalers, the first heal could reset their replicas.
	confined := !c.scalers.Follow(c.life, c.api, "")
	c.mu.Lock()
	c.confined = confined
	c.mu.Unlock()
	for _, unit := range c.records.Units() {
		for _, entry := range c.records.Entries(unit) {
			c.follow(unit, entry)
		}
	}
	context.AfterFunc(c.life, c.queue.ShutDown)
	for range healers {
		go func() {
			for id, stop := c.queue.Get(); !stop; id, stop = c.queue.Get() {
				c.attend(id)
				c.queue.Done(id)
			}
		}()
	}
}

// Confined reports whether each namespace is watched by itself, for lack of the right to watch all.
func (c *Cluster) Confined() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confined
}

// scalerOf returns who controls an object. In a confined cluster, it may first have to read its namespace's autoscalers.
func (c *Cluster) scalerOf(id object.ID) drift.Scaler {
	if id.Namespace != "" && c.Confined() {
		c.mu.Lock()
		if c.scaled[id.Namespace] == nil {
			c.scaled[id.Namespace] = sync.OnceFunc(func() { c.scalers.Follow(c.life, c.api, id.Namespace) })
		}
		follow := c.scaled[id.Namespace]
		c.mu.Unlock()
		follow()
	}
	return c.scalers.Of(id)
}

func (c *Cluster) queryFor(unit object.ID, entry record.Entry) watch.Query {
	query := watch.Query{Kind: entry.ID.GroupKind(), Version: entry.Version, Labels: unit.Group + "/name"}
	if c.Confined() {
		query.Namespace = entry.ID.Namespace
	}
	return query
}

func (c *Cluster) follow(unit object.ID, entry record.Entry) {
	c.watches.Need(c.life, c.queryFor(unit, entry))
}

func (c *Cluster) handler(query watch.Query) watch.Handler {
	// An object that changes hands or versions can be in two watches at once.
	ours := func(id object.ID) bool {
		unit, entry, owned := c.records.Owner(id)
		return owned && c.queryFor(unit, entry) == query
	}
	return watch.Handler{
		Changed: func(live *object.Object) {
			if id := object.IDOf(live); ours(id) {
				c.post(id, func(t *tracked) { t.inbox = live })
			}
		},
		// A lost label looks like a deletion, so the object is read before it is judged.
		Gone: func(last *object.Object) {
			if id := object.IDOf(last); ours(id) {
				c.post(id, func(t *tracked) { t.inbox, t.look, t.cutShort = nil, true, !health.Finished(last) })
			} else {
				c.droppedGone(id)
			}
		},
		Listed: func(present object.Set, _ string) {
			for _, unit := range c.records.Units() {
				for _, entry := range c.records.Entries(unit) {
					if !present[entry.ID] && entry.Manifest != nil && ours(entry.ID) {
						c.lookAgain(entry.ID)
					}
				}
			}
		},
	}
}

// post changes an object's state and queues it for judgement.
func (c *Cluster) post(id object.ID, change func(*tracked)) {
	t := c.track(id)
	c.mu.Lock()
	change(t)
	t.postedAt = cmp.Or(t.postedAt, time.Now())
	c.mu.Unlock()
	c.queue.Add(id)
}

func (c *Cluster) lookAgain(id object.ID) {
	if _, _, owned := c.records.Owner(id); owned {
		c.post(id, func(t *tracked) { t.look = true })
	}
}

// lookLater sets the object's one timer. The caller holds t.busy.
func (c *Cluster) lookLater(id object.ID, t *tracked, delay time.Duration) {
	if t.timer != nil {
		t.timer.Stop()
	}
	t.timer = time.AfterFunc(delay, func() { c.lookAgain(id) })
}

func (c *Cluster) track(id object.ID) *tracked {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects[id] == nil {
		c.objects[id] = &tracked{}
	}
	return c.objects[id]
}

// release takes an object out of a unit's record.
func (c *Cluster) release(unit, id object.ID) {
	c.records.Remove(unit, id)
	if len(c.records.Declarers(id)) == 0 {
		c.mu.Lock()
		delete(c.objects, id)
		c.mu.Unlock()
	}
	c.observer.Changed(id)
}

// Forget drops a unit's record, and leaves its objects as they are.
func (c *Cluster) Forget(ctx context.Context, unit object.ID) error {
	for _, entry := range c.records.Entries(unit) {
		c.release(unit, entry.ID)
	}
	return c.records.Delete(ctx, unit)
}

// SaveSoon saves a unit's record in the background, until it succeeds.
func (c *Cluster) SaveSoon(unit object.ID) {
	go func() {
		for attempt := 0; c.life.Err() == nil; attempt++ {
			err := c.records.Save(c.life, unit)
			if err == nil {
				return
			}
			slog.Warn("will try again", "unit", unit.String(), "error", err)
			select {
			case <-c.life.Done():
			case <-time.After(backOff(attempt)):
			}
		}
	}()
}

func backOff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(failures, 10), 30*time.Second)
}

// each runs work for all items, several at a time, and returns the errors in order.
func each[T any](c *Cluster, items []T, work func(T) error) []error {
	faults := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		c.slots <- struct{}{}
		running.Go(func() {
			defer func() { <-c.slots }()
			faults[i] = work(item)
		})
	}
	running.Wait()
	return faults
}
