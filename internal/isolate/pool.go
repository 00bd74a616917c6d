package isolate

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"time"

	"holdfast/internal/image"
	"holdfast/internal/render"
)

// Limits bound one render.
type Limits struct {
	Time time.Duration
	// Memory is in MiB.
	Memory uint64
}

// DefaultLimits are far above what the largest public charts need. The time allows for kustomize, which takes minutes over thousands of objects.
var DefaultLimits = Limits{Time: 5 * time.Minute, Memory: 1024}

const (
	mostOutput = 256 << 20
	// slow is when a render stops keeping others from starting.
	slow = time.Second
	// linger is how long a child waits for another job.
	linger = 5 * time.Second
)

// Pool renders in children that it starts as they are needed.
type Pool struct {
	limits Limits
	// turns keeps quick renders to one for each core, and seats bounds them all.
	turns, seats chan struct{}

	mu   sync.Mutex
	idle []*child
}

// NewPool returns a pool with no child yet.
func NewPool(limits Limits) *Pool {
	cores := min(runtime.GOMAXPROCS(0), 4)
	return &Pool{limits: limits, turns: make(chan struct{}, cores), seats: make(chan struct{}, cores+4)}
}

// Kustomization is [render.Kustomization] in a child.
func (p *Pool) Kustomization(ctx context.Context, files fs.FS, spec render.KustomizationSpec) (render.Result, error) {
	done, err := p.run(ctx, order{Kustomization: &spec}, host{files: files})
	if done.Result == nil {
		return render.Result{}, err
	}
	return *done.Result, err
}

// Release is [render.Release] in a child.
func (p *Pool) Release(ctx context.Context, chart *render.Chart, spec render.ReleaseSpec) (render.Rendered, error) {
	done, err := p.run(ctx, order{Release: &spec, Chart: chart, MayLookUp: spec.Lookup != nil}, host{lookUp: spec.Lookup})
	if err != nil {
		return render.Rendered{}, err
	}
	return *done.Rendered, nil
}

// Message is [image.Message.Text] in a child.
func (p *Pool) Message(ctx context.Context, message image.Message) (string, error) {
	done, err := p.run(ctx, order{Message: &message}, host{})
	return done.Message, err
}

func (p *Pool) run(ctx context.Context, job order, about host) (report, error) {
	select {
	case p.seats <- struct{}{}:
	case <-ctx.Done():
		return report{}, ctx.Err()
	}
	// A render that waits for another host must not keep the others waiting too.
	about.stepAside = sync.OnceFunc(func() { <-p.seats })
	defer about.stepAside()
	p.turns <- struct{}{}
	yield := sync.OnceFunc(func() { <-p.turns })
	defer yield()
	defer time.AfterFunc(slow, yield).Stop()

	c, err := p.take()
	if err != nil {
		return report{}, err
	}
	spare := context.AfterFunc(ctx, c.kill)
	done, err := c.run(job, about, p.limits)
	switch {
	case !spare():
		c.end()
		return done, ctx.Err()
	case err != nil:
		return done, err
	}
	p.keep(c)
	if done.Err != "" {
		return done, errors.New(done.Err)
	}
	return done, nil
}

// take returns the child that was used last, so that the others can run out.
func (p *Pool) take() (*child, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := p.idle[last]
		c.retire.Stop()
		p.idle = p.idle[:last]
		return c, nil
	}
	p.mu.Unlock()
	return startChild()
}

// keep holds a child for the next job, and ends it if none comes.
func (p *Pool) keep(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	c.retire = time.AfterFunc(linger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			go c.end()
		}
	})
}
