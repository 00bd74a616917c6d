package cluster

import (
	"sync"
	"time"
)

// longestYield is how long one request of a sync waits for heals, so that a stream of them cannot stop it.
const longestYield = 50 * time.Millisecond

// precedence holds back the requests of syncs while a heal is under way, so that a busy server answers the heal first.
type precedence struct {
	mu    sync.Mutex
	heals int
	// clear is closed when the last of them ends.
	clear chan struct{}
}

func (p *precedence) take() (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heals++; p.heals == 1 {
		p.clear = make(chan struct{})
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.heals--; p.heals == 0 {
			close(p.clear)
		}
	}
}

func (p *precedence) yield() {
	p.mu.Lock()
	heals, cleared := p.heals, p.clear
	p.mu.Unlock()
	if heals > 0 {
		select {
		case <-cleared:
		case <-time.After(longestYield):
		}
	}
}
