package controller

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

// interest is the way in which a pass depends on a topic, which is an object's ID.
type interest int

const (
	// reads means that its content is an input. A change outdates what the reader has published.
	reads interest = 1 << iota
	// follows means that the pass waits on its state. A change only wakes the follower.
	follows
)

// board schedules passes, and is where they publish what others need to know.
// One lock covers it all, so a pass always sees a consistent picture.
type board struct {
	records *record.Store
	run     func(*pass)

	mu    sync.Mutex
	nodes map[object.ID]*node
	// subscribers is by topic, and pendingBy by object.
	subscribers map[object.ID]map[object.ID]interest
	pendingBy   map[object.ID]object.Set
	opened      bool
	running     sync.WaitGroup
}

// node is the state of one Flux object.
type node struct {
	published
	// epoch counts the changes of its inputs.
	epoch  int
	topics object.Set
	// pass is the one that runs now, if any, and again is set if another must follow.
	pass  *pass
	again bool
	timer *time.Timer
	// checkWanted asks a source for a check that starts after this time.
	checkWanted time.Time
	// orphaning is set once the object was seen to be deleted with --cascade=orphan.
	orphaning bool
	// stirs are the resource versions of the changes to its Helm storage that no pass has looked at. "" stands for any.
	stirs []string
	// rivals are the units that have contested one of its objects.
	rivals object.Set
	// dormant is set for another shard's source while nothing here reads it.
	dormant bool
	// deleting is set once it has a deletion timestamp.
	deleting bool
	// remote is how a source was last fetched, for whoever needs an earlier revision of it.
	remote remote
	// passingOn is set while it outdates its readers, who may be in a circle with it.
	passingOn bool
	// behindSince is when the oldest change arrived that a unit has yet to carry out, or that a source has yet to fetch.
	behindSince time.Time
	memory      memory
}

// published is what other passes may see of a node.
type published struct {
	order.Unit
	// rendered and settled are the epochs of the last render, and of the last pass that reached a verdict.
	rendered, settled int
	verdict           verdict
	message           string
	dependsOn         []object.ID
	claims            claims
	// farewell says what a teardown is waiting for.
	farewell string
	// appliedElsewhere is the revision that another shard's Kustomization is at.
	appliedElsewhere string

	// picked is what an ImagePolicy has chosen from a scan that this process made.
	picked reflectorv1.ImageRef

	// A source has these:
	snapshot *source.Snapshot
	line     string
	// checkedAt is when its last finished check began.
	checkedAt time.Time
	// movedAt is when any source first had its present commit.
	movedAt time.Time
	// A HelmChart has this:
	chart *render.Chart
	// An ImageRepository has this:
	scan *scan
	// An ArtifactGenerator has this:
	outputs *outputs
	// madeOf leads from a generated artifact to its generator, and from there to its sources.
	madeOf []object.ID
}

func (n *node) isSettled() bool { return n.settled == n.epoch }

func newBoard(records *record.Store, run func(*pass)) *board {
	return &board{
		records: records, run: run, nodes: map[object.ID]*node{},
		subscribers: map[object.ID]map[object.ID]interest{}, pendingBy: map[object.ID]object.Set{},
	}
}

func (b *board) node(id object.ID) *node {
	if b.nodes[id] == nil {
		b.nodes[id] = &node{epoch: 1, topics: object.Set{}, rivals: object.Set{}}
	}
	return b.nodes[id]
}

// open lets passes run.
func (b *board) open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened = true
	for id := range b.nodes {
		b.schedule(id)
	}
}

func (b *board) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened = false
}

func (b *board) wake(id object.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.schedule(id)
}

// schedule starts a pass, or asks for another after the one that runs. The caller holds the lock.
func (b *board) schedule(id object.ID) {
	n := b.node(id)
	if n.pass != nil {
		n.again = true
		select {
		case n.pass.woken <- struct{}{}:
		default:
		}
		return
	}
	if !b.opened {
		return
	}
	if n.timer != nil {
		n.timer.Stop()
	}
	p := &pass{id: id, node: n, epoch: n.epoch, began: time.Now(), topics: map[object.ID]interest{}, woken: make(chan struct{}, 1), outdated: make(chan struct{})}
	n.pass, n.again = p, false
	b.running.Go(func() {
		b.run(p)
		b.finish(p)
	})
}

// finish drops the subscriptions that the pass did not renew, and arranges the next one.
func (b *board) finish(p *pass) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := p.node
	for topic := range n.topics {
		if b.subscribers[topic][p.id] = p.topics[topic]; p.topics[topic] == 0 {
			if delete(n.topics, topic); topic.Is(release.Kind) {
				// Nothing tells of changes from here on.
				n.stirs = []string{""}
			}
			if delete(b.subscribers[topic], p.id); len(b.subscribers[topic]) == 0 {
				delete(b.subscribers, topic)
			}
		}
	}
	n.pass = nil
	switch {
	case n.again:
		b.schedule(p.id)
	case p.gone:
		delete(b.nodes, p.id)
	case p.next > 0:
		n.timer = time.AfterFunc(p.next, func() { b.wake(p.id) })
	}
}

// subscribe must come before the look at the topic, or a change between the two is lost. The caller holds the lock.
func (b *board) subscribe(p *pass, topic object.ID, how interest) {
	if b.subscribers[topic] == nil {
		b.subscribers[topic] = map[object.ID]interest{}
	}
	b.subscribers[topic][p.id] |= how
	p.topics[topic] |= how
	p.node.topics[topic] = true
	if n := b.nodes[topic]; n != nil && n.dormant && how&reads != 0 {
		n.dormant = false
		b.outdate(topic, time.Now())
	}
}

// touch announces a change of a topic's content (reads) or state (follows).
func (b *board) touch(topic object.ID, what interest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.announce(topic, what)
}

func (b *board) touchKind(kind schema.GroupKind, what interest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for topic := range b.subscribers {
		if topic.Is(kind) {
			b.announce(topic, what)
		}
	}
}

// stir announces a change of one release's storage, or with the zero ID of any.
func (b *board) stir(storage object.ID, version string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	topics := []object.ID{storage}
	if storage == (object.ID{}) {
		topics = slices.DeleteFunc(slices.Collect(maps.Keys(b.subscribers)), func(topic object.ID) bool { return !topic.Is(release.Kind) })
	}
	for _, topic := range topics {
		for id := range b.subscribers[topic] {
			b.node(id).stirs = append(b.node(id).stirs, version)
			b.schedule(id)
		}
	}
}

func (b *board) announce(topic object.ID, what interest) {
	for id, how := range b.subscribers[topic] {
		if how&what&reads != 0 {
			b.outdate(id, b.causeOf(topic))
		} else if how&what != 0 {
			b.schedule(id)
		}
	}
}

// outdate notes a change of an object's inputs, which goes back to the given time.
func (b *board) outdate(id object.ID, since time.Time) {
	n := b.node(id)
	if id.IsUnit() {
		n.behindSince = earliest(n.behindSince, since)
	}
	if n.epoch++; n.pass != nil && n.pass.epoch == n.epoch-1 {
		close(n.pass.outdated)
	}
	b.schedule(id)
	if (id.Is(object.ArtifactGenerator) || id.Is(object.ExternalArtifact)) && !n.passingOn {
		// A commit outdates the readers of an artifact at once, before that has been made from it.
		n.passingOn = true
		b.announce(id, reads)
		n.passingOn = false
	}
}

// respecified announces that an object has a new spec, is new, or is gone.
func (b *board) respecified(id object.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outdate(id, b.causeOf(id))
	b.announce(id, reads|follows)
	b.announce(anyOf(id.GroupKind()), reads|follows)
}

// publish changes what others see of the pass's object, and wakes those who care.
func (b *board) publish(p *pass, change func(*published)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := p.node
	before := n.published
	change(&n.published)
	for id := range before.Pending {
		if delete(b.pendingBy[id], p.id); len(b.pendingBy[id]) == 0 {
			delete(b.pendingBy, id)
		}
	}
	for id := range n.Pending {
		if p.remote != nil {
			// Nothing here reads the objects of another cluster.
			break
		}
		if b.pendingBy[id] == nil {
			b.pendingBy[id] = object.Set{}
		}
		b.pendingBy[id][p.id] = true
	}
	failureChanged := (before.verdict == failed || n.verdict == failed) && before.message != n.message
	if before.snapshot != n.snapshot || before.chart != n.chart || before.outputs != n.outputs || before.scan != n.scan || before.Suspended != n.Suspended || failureChanged {
		b.announce(p.id, reads|follows)
	} else if !reflect.DeepEqual(before, n.published) {
		b.announce(p.id, follows)
	}
	if !slices.Equal(before.WaitsFor, n.WaitsFor) {
		// This wait may have closed a circle, which the member at a barrier then breaks.
		for _, member := range order.Path(b, p.id, p.id) {
			if member != p.id {
				b.schedule(member)
			}
		}
	}
	if before.snapshot != n.snapshot && n.snapshot != nil {
		b.moveTogether(n, before.snapshot != nil)
	}
}

// moveTogether has the other sources of the same repository and ref catch up.
func (b *board) moveTogether(moved *node, hadAnother bool) {
	moved.movedAt, moved.behindSince = time.Now(), time.Time{}
	for id, n := range b.nodes {
		switch {
		case moved.line == "" || n.line != moved.line || n.snapshot == nil:
		case !sameCommit(n, moved) && hadAnother:
			n.behindSince = earliest(n.behindSince, moved.movedAt)
			b.askForCheck(id, moved.checkedAt)
		case sameCommit(n, moved):
			moved.movedAt, n.behindSince = earliest(moved.movedAt, n.movedAt), time.Time{}
		}
	}
}

func sameCommit(a, b *node) bool {
	return source.Hash(a.snapshot.Revision) == source.Hash(b.snapshot.Revision)
}

// askForCheck reports whether a source still has to make a check that starts
// after the given time, and has it do so. Many askers share one check.
func (b *board) askForCheck(id object.ID, after time.Time) bool {
	n := b.nodes[id]
	if n == nil || n.Suspended || n.dormant || n.checkedAt.After(after) {
		return false
	}
	if underWay := n.pass != nil && n.pass.checking.After(after); !underWay && after.After(n.checkWanted) {
		n.checkWanted = after
		b.schedule(id)
	}
	return true
}

// Unit implements order.World. The caller holds the lock.
func (b *board) Unit(id object.ID) (order.Unit, bool) {
	n := b.nodes[id]
	if n == nil || n.verdict == absent && n.isSettled() {
		return order.Unit{}, false
	}
	unit := n.Unit
	unit.Rendered = n.rendered == n.epoch
	for _, origin := range b.origins(unit.Source) {
		if from := b.nodes[origin]; from != nil {
			unit.Repository = cmp.Or(from.Repository, unit.Repository)
		}
	}
	unit.Inputs = b.reach(unit.Inputs, func(id object.ID, n *node) []object.ID {
		if id.IsUnit() {
			return nil
		}
		return n.Inputs
	})
	return unit, true
}

// origins returns the sources, with each generated artifact replaced by those that it is made of. The caller holds the lock.
func (b *board) origins(sources ...object.ID) []object.ID {
	reached := b.reach(sources, func(_ object.ID, n *node) []object.ID { return n.madeOf })
	return slices.DeleteFunc(reached, func(id object.ID) bool {
		return id.Is(object.ArtifactGenerator) || b.nodes[id] != nil && b.nodes[id].madeOf != nil
	})
}

// reach returns the objects, and all that can be reached from them. The caller holds the lock.
func (b *board) reach(ids []object.ID, edges func(object.ID, *node) []object.ID) []object.ID {
	ids = slices.Clone(ids)
	for i := 0; i < len(ids); i++ {
		if n := b.nodes[ids[i]]; n != nil {
			for _, next := range edges(ids[i], n) {
				if !slices.Contains(ids, next) {
					ids = append(ids, next)
				}
			}
		}
	}
	return ids
}

// Declarers implements order.World. The caller holds the lock.
func (b *board) Declarers(id object.ID) []object.ID {
	declarers := maps.Clone(b.pendingBy[id])
	if owner, _, owned := b.records.Owner(id); owned && owner.Is(object.Kustomization) {
		if declarers == nil {
			return []object.ID{owner}
		}
		declarers[owner] = true
	}
	return declarers.Sorted()
}
