package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/isolate"
	"holdfast/internal/object"
	"holdfast/internal/source"
)

const (
	reflectorManager  = "image-reflector-controller"
	automationManager = "image-automation-controller"

	scansPerHost = 4
	// longestTurn keeps a few images that hang from holding up the others of their host.
	longestTurn = 10 * time.Second
)

// imaging is what the image kinds share. They take no worker, and no unit waits for them.
type imaging struct {
	// fetcher is not that of the sources, so a host that throttles a scan is still asked for what a sync needs.
	fetcher       *source.Fetcher
	scans, pushes queues
	// renderer runs the templates of commit messages.
	renderer *isolate.Pool

	sources      *kind[*sourcev1.GitRepository]
	repositories *kind[*reflectorv1.ImageRepository]
	policies     *kind[*reflectorv1.ImagePolicy]
}

func newImaging(r *reconciler, sources *kind[*sourcev1.GitRepository]) *imaging {
	register(r, imageUpdateAutomationKind())
	return &imaging{
		fetcher: &source.Fetcher{CacheDir: r.options.CacheDir}, scans: queues{width: scansPerHost}, pushes: queues{width: 1}, renderer: isolate.NewPool(r.options.Limits),
		sources: sources, repositories: register(r, imageRepositoryKind()), policies: register(r, imagePolicyKind()),
	}
}

// withoutImages keeps a unit that waits for all its objects from waiting for a scan.
func withoutImages(ids []object.ID) []object.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id object.ID) bool { return id.Group == object.ImageRepository.Group })
}

// queues lets a few passes at a time go to each host or repository.
type queues struct {
	width int
	byKey sync.Map
}

// enter waits for a turn. The context that it returns times the work from then on, and also ends when an input changes.
func (q *queues) enter(p *pass, key string, patience time.Duration) (_ context.Context, leave func()) {
	ctx, stop := p.untilOutdated()
	stored, _ := q.byKey.LoadOrStore(key, make(chan struct{}, q.width))
	turns := stored.(chan struct{})
	select {
	case turns <- struct{}{}:
	case <-ctx.Done():
		return ctx, stop
	}
	giveUp := sync.OnceFunc(func() { <-turns })
	overdue := time.AfterFunc(longestTurn, giveUp)
	ctx, cancel := context.WithTimeout(ctx, patience)
	return ctx, func() {
		overdue.Stop()
		giveUp()
		cancel()
		stop()
	}
}

// keepInputs goes on watching the Secrets that earlier passes have read, in a pass that may not get to them.
// A change that went unseen would leave the old content in use.
func (p *pass) keepInputs() {
	if known := p.node.memory.inputs; known.epoch == p.epoch {
		p.subscribe(reads, slices.Collect(maps.Keys(known.data))...)
	}
}

// imagingFailed is the outcome of a call to a registry or a Git server that went wrong.
func (p *pass) imagingFailed(reason string, err error) outcome {
	result := fail(reason, err)
	switch throttled, isThrottled := errors.AsType[source.Throttled](err); {
	case p.isOutdated():
		return wait(meta.ProgressingReason, "an input has just changed")
	case errors.Is(err, source.ErrAccess):
		result.reason = reflectorv1.AuthenticationFailedReason
	case isThrottled:
		result.after = max(time.Until(throttled.Until), time.Second)
	}
	return result
}

// every has a pass run again after an interval, unless that is zero.
func (o outcome) every(interval time.Duration) outcome {
	if interval > 0 {
		o.after = max(interval, time.Second)
	}
	return o
}
