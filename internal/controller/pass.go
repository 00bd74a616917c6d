package controller

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/cluster"
	"holdfast/internal/journal"
	"holdfast/internal/notify"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// verdict is how a pass ended.
type verdict int

const (
	absent    verdict = iota // the object does not exist, or has had no pass
	ready                    // it is as its spec says
	waiting                  // something that it follows will wake it
	pending                  // likewise, and its status still holds meanwhile
	failed                   // it is tried again after a back-off
	stalled                  // trying again would not help, or not soon
	held                     // a person has to act, or a time to come
	unchanged                // there is nothing to add to its status
)

// outcome is a verdict with what the Ready condition says about it.
type outcome struct {
	verdict         verdict
	reason, message string
	// after, if set, is when to run again unasked.
	after time.Duration
	// waitsFor lists the units that have to move first.
	waitsFor []object.ID
	// silent is set for an object that has no status.
	silent bool
}

func succeed(reason, format string, args ...any) outcome {
	return outcome{verdict: ready, reason: reason, message: fmt.Sprintf(format, args...)}
}

func wait(reason, message string, units ...object.ID) outcome {
	return outcome{verdict: waiting, reason: reason, message: message, waitsFor: units}
}

func hold(reason, message string) outcome {
	return outcome{verdict: held, reason: reason, message: message}
}

func fail(reason string, err error) outcome {
	return outcome{verdict: failed, reason: reason, message: err.Error()}
}

func stall(reason string, err error) outcome {
	return outcome{verdict: stalled, reason: reason, message: err.Error()}
}

// memory is what one pass leaves for the next over the same object.
type memory struct {
	uid types.UID
	// handled is the last reconcile request that was carried out.
	handled      string
	failures     int
	waitingSince time.Time
	// troubled is set from a failure or drift until the recovery has been told.
	troubled bool
	notices  map[string]bool
	inputs   inputs
	// identity is that of a source's snapshot; see [remote].
	identity   string
	sweeping   sweeping
	rolledBack rolledBack
	forecast   forecast
	glance     glance
	// kept belongs to the object's kind.
	kept interface{ release() }
}

// pass is one run of the loop over one Flux object.
type pass struct {
	*reconciler
	*site
	ctx   context.Context
	id    object.ID
	node  *node
	epoch int
	began time.Time
	about corev1.ObjectReference
	// subject is the copy of the object that the pass works on, and origin what its source says that it was made from.
	subject conditioned
	origin  string
	// request is a reconcile request that has not been carried out, or "".
	request string
	// user is the account that the unit acts as for the whole pass, whatever becomes of its policy meanwhile. It is "" for Holdfast's own identity.
	user string
	// shadow is set for another shard's source, about which nothing is written.
	shadow bool
	// provisional is set if it went ahead of an input to break a circle, and so does not answer a request yet.
	provisional bool
	// told is set once something has happened that people hear of.
	told    atomic.Bool
	secrets object.Secrets
	needs   []dependency

	// woken fires when a topic changes during the pass, and outdated is closed when an input does.
	woken, outdated chan struct{}
	// The board's lock guards these two.
	topics   map[object.ID]interest
	checking time.Time

	// report shows progress in the status, if the pass lasts long enough for anyone to see it.
	report func(message string)
	// stepAside gives up the pass's worker for good, before a long wait.
	stepAside func()
	gone      bool
	next      time.Duration
}

func (p *pass) begin(ctx context.Context, r *reconciler) *pass {
	p.ctx, p.reconciler, p.site, p.stepAside = ctx, r, r.sites.of(p.id), func() {}
	return p
}

// work takes a worker, which is given back when the pass ends or steps aside.
func (p *pass) work() {
	if p.remote == nil {
		p.stepAside = p.pace.work()
		return
	}
	workers := p.remote.workers
	workers <- struct{}{}
	p.stepAside = sync.OnceFunc(func() { <-workers })
}

// soon has another pass run within the given time.
func (p *pass) soon(within time.Duration) {
	if within > 0 {
		p.next = min(cmp.Or(p.next, within), within)
	}
}

func (p *pass) subscribe(how interest, topics ...object.ID) {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	for _, topic := range topics {
		p.board.subscribe(p, topic, how)
	}
}

// look subscribes to another Flux object and returns what it has published,
// and whether that is its verdict on its present inputs.
func (p *pass) look(id object.ID, how interest) (state published, settled bool) {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	p.board.subscribe(p, id, how)
	n := p.board.nodes[id]
	if n == nil {
		return published{}, true
	}
	if !n.isSettled() {
		p.board.subscribe(p, id, follows)
	}
	return n.published, n.isSettled()
}

func (p *pass) publish(change func(*published)) { p.board.publish(p, change) }

// forgetWakes makes woken fire only for what happens from now on. The board still knows that another pass is due.
func (p *pass) forgetWakes() {
	if len(p.woken) > 0 && !p.isOutdated() {
		<-p.woken
	}
}

func (p *pass) isOutdated() bool {
	select {
	case <-p.outdated:
		return true
	default:
		return false
	}
}

// untilOutdated returns a context that also ends when an input changes.
func (p *pass) untilOutdated() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(p.ctx)
	go func() {
		select {
		case <-p.outdated:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// asUnit returns a context whose requests carry the unit's own identity.
func (p *pass) asUnit() context.Context { return watch.As(p.ctx, p.user) }

// handled notes that the reconcile request has been carried out.
func (p *pass) handled() {
	if p.request != "" {
		p.node.memory.handled = p.request
	}
}

func (p *pass) mask(text string) string {
	secrets := p.records.Secrets(p.id)
	secrets.Add(p.secrets.Values()...)
	return secrets.Mask(text)
}

// tell records something that happened, as an Event and in a unit's journal.
func (p *pass) tell(reason string, entry journal.Entry) {
	if p.told.Store(true); p.shadow {
		return
	}
	entry.Message = p.mask(entry.Message)
	p.announce(notify.Event{About: p.about, Reason: reason, Message: entry.Message, Warning: entry.Kind == journal.Failure}, p.metadata(p.subject))
	if p.id.IsUnit() {
		p.journals.Add(p.id, entry)
	}
}

// tellChanges records what a commit or a release did. Each deletion gets an entry of its own.
func (p *pass) tellChanges(reason string, entry journal.Entry, changes []cluster.Change) {
	if len(changes) > 0 {
		entry.Message += ": " + object.Join(changes, ", ", 10)
	}
	p.tell(reason, entry)
	for _, change := range changes {
		if change.Effect == cluster.Deleted {
			p.journals.Add(p.id, journal.Entry{Kind: journal.Delete, Object: change.ID, Revision: entry.Revision, Message: "deleted, since it is no longer declared"})
		}
	}
}

// notice warns once of something that stops nothing.
func (p *pass) notice(message string) {
	m := &p.node.memory
	if m.notices[message] || p.shadow {
		return
	}
	if m.notices == nil || len(m.notices) > 100 {
		m.notices = map[string]bool{}
	}
	m.notices[message] = true
	p.notifier.Send(notify.Event{About: p.about, Reason: "Notice", Message: p.mask(message), Warning: true})
}

// recall returns what the kind has kept from earlier passes, or a fresh value.
func recall[T any, P interface {
	*T
	release()
}](p *pass) P {
	kept, ok := p.node.memory.kept.(P)
	if !ok {
		kept = new(T)
		p.node.memory.kept = kept
	}
	return kept
}
