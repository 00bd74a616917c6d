package controller

import (
	"runtime/debug"
	"sync"
	"time"

	"holdfast/internal/object"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

const (
	// workers bounds how many passes render or write at once. Waiting holds none.
	workers = 8
	// courtesy is the longest that a status with no news waits for the passes that have work.
	courtesy    = 2 * time.Second
	longestLull = 5 * time.Second
	// headStart is enough for the passes that a commit wakes to have asked for a worker.
	headStart = 20 * time.Millisecond
	// idleAfter is how long after the last work its memory is given back.
	idleAfter = 3 * time.Second
)

// pace lets the units that a commit changes go before those that only report it.
type pace struct {
	workers, reporters chan struct{}

	mu sync.Mutex
	// busy counts the passes that have a worker or wait for one, and calm is closed while there is none.
	busy    int
	calm    chan struct{}
	tidying *time.Timer
}

func newPace() *pace {
	p := &pace{workers: make(chan struct{}, workers), reporters: make(chan struct{}, workers/2), calm: make(chan struct{})}
	close(p.calm)
	p.tidying = time.AfterFunc(idleAfter, debug.FreeOSMemory)
	return p
}

// work waits for a worker.
func (p *pace) work() (done func()) {
	p.mu.Lock()
	if p.busy++; p.busy == 1 {
		p.calm = make(chan struct{})
		p.tidying.Stop()
	}
	p.mu.Unlock()
	p.workers <- struct{}{}
	return sync.OnceFunc(func() {
		<-p.workers
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.busy--; p.busy == 0 {
			close(p.calm)
			p.tidying.Reset(idleAfter)
		}
	})
}

// backlog reports whether passes are waiting for a worker.
func (p *pace) backlog() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.busy > workers
}

// lull waits while passes queue for a worker, but not for longer than a few seconds from the given time.
// Events and journals go through it, since nobody is waiting for them.
func (p *pace) lull(since time.Time) {
	if p.backlog() {
		p.awaitCalm(time.After(longestLull-time.Since(since)), nil)
	}
}

// yield waits for a turn to write a status that has no news. It stops waiting if the pass is woken.
func (p *pace) yield(woken <-chan struct{}) (done func()) {
	patience := time.After(courtesy)
	select {
	case p.reporters <- struct{}{}:
	case <-woken:
		return func() {}
	}
	p.awaitCalm(patience, woken)
	return func() { <-p.reporters }
}

// giveWay holds back a pass that is likely to find nothing to do.
func (p *pace) giveWay(woken <-chan struct{}) {
	select {
	case <-time.After(headStart):
		p.awaitCalm(time.After(courtesy), woken)
	case <-woken:
	}
}

func (p *pace) awaitCalm(patience <-chan time.Time, woken <-chan struct{}) {
	p.mu.Lock()
	calm := p.calm
	p.mu.Unlock()
	select {
	case <-calm:
	case <-patience:
	case <-woken:
	}
}

// forecast is what tells, before a pass, that a new snapshot has probably left its files alone. It only bears on the order of passes.
type forecast struct {
	source object.ID
	digest string
	reads  render.Reads
	hint   uint64
}

func forecastOf(from object.ID, snapshot *source.Snapshot, reads render.Reads) forecast {
	return forecast{from, snapshot.Digest, reads, snapshot.Hint(reads.Names)}
}

// unhurried reports whether the pass was most likely woken by a commit that does not concern it.
func (p *pass) unhurried() bool {
	f := p.node.memory.forecast
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	n := p.board.nodes[f.source]
	switch {
	case n == nil:
		return false
	case f.source.Is(object.HelmChart):
		// Its release has to wait for it anyway, and is woken by a new chart.
		return !n.isSettled()
	}
	return n.snapshot != nil && n.snapshot.Digest != f.digest && n.snapshot.Hint(f.reads.Names) == f.hint
}
