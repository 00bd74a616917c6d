// Package lease makes one process the leader, with Kubernetes Leases.
//
// It differs from client-go's elector in three ways. A standby watches, and so takes over as soon as a lease is
// released. A leader that cannot renew stops writing and keeps trying, so an outage of the API server costs no
// restart. And several leases are held as one. Start at [Candidate].
package lease

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	// term is how long others wait for a renewal, and trust how long the holder goes on writing without one.
	term    = 15 * time.Second
	trust   = 10 * time.Second
	renewal = 2 * time.Second
	retry   = 500 * time.Millisecond
)

// ErrLost means that someone else has, or may have, one of the leases.
var ErrLost = errors.New("lost the lease, so another reconciler may be at work; stopping")

// Holder returns who holds a lease by this machine's clock, which may be off by as much as a term. It is "" for nobody.
func Holder(lease coordinationv1.Lease) string {
	spec := lease.Spec
	if spec.RenewTime == nil || time.Since(spec.RenewTime.Time) > termOf(lease)+term {
		return ""
	}
	return ptr.Deref(spec.HolderIdentity, "")
}

func termOf(lease coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// Candidate takes leases and keeps them.
type Candidate struct {
	client   coordination.LeaseInterface
	identity string
	lost     func(error)
	// deposed is a holder that has lost a lease to us. It writes no more, so its other leases are free too.
	deposed string

	keeping context.Context
	stop    context.CancelFunc
	keepers sync.WaitGroup
	names   []string

	mu sync.Mutex
	// renewed is when the last good renewal of each lease was sent, and news is closed after each.
	renewed map[string]time.Time
	news    chan struct{}
	// shown maps the name of a lease to a function that gives a further operation for its patches.
	shown sync.Map
}

// NewCandidate returns a candidate with no lease. Lost is called if one is taken from it.
func NewCandidate(client coordination.LeaseInterface, identity string, lost func(error)) *Candidate {
	c := &Candidate{client: client, identity: identity, lost: lost, renewed: map[string]time.Time{}, news: make(chan struct{})}
	c.keeping, c.stop = context.WithCancel(context.Background())
	return c
}

// Acquire returns once the lease is ours, and keeps it until [Candidate.Release]. Waiting hears of each other holder.
func (c *Candidate) Acquire(ctx context.Context, name string, waiting func(holder string)) error {
	var seen sighting
	for ctx.Err() == nil {
		asked := time.Now()
		lease, err := c.client.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			lease, err = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
		}
		if err == nil {
			before := seen
			seen = seen.update(*lease, time.Now())
			if left := time.Until(seen.expiry); left > 0 && !slices.Contains([]string{"", c.identity, c.deposed}, seen.holder) {
				if seen.holder != before.holder {
					waiting(seen.holder)
				}
				c.awaitChange(ctx, lease, left)
				continue
			}
			err = c.take(ctx, lease)
		}
		switch {
		case err == nil:
			c.deposed, c.names = cmp.Or(seen.holder, c.deposed), append(c.names, name)
			c.note(name, asked)
			c.keepers.Go(func() { c.keep(name) })
			return nil
		case apierrors.IsForbidden(err):
			return err
		}
		pause(ctx, retry)
	}
	return context.Cause(ctx)
}

// sighting is a lease as we have watched it. Its expiry is by our own clock alone.
type sighting struct {
	holder            string
	renewedAt, expiry time.Time
}

func (s sighting) update(lease coordinationv1.Lease, now time.Time) sighting {
	holder, renewedAt := ptr.Deref(lease.Spec.HolderIdentity, ""), ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
	if holder == s.holder && renewedAt.Equal(s.renewedAt) {
		return s
	}
	return sighting{holder, renewedAt, now.Add(termOf(lease))}
}

func (c *Candidate) awaitChange(ctx context.Context, lease *coordinationv1.Lease, longest time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	if events, err := c.client.Watch(ctx, metav1.SingleObject(lease.ObjectMeta)); err == nil {
		defer events.Stop()
		if event, open := <-events.ResultChan(); open && event.Type != "ERROR" {
			return
		}
	}
	pause(ctx, retry)
}

func (c *Candidate) spec() coordinationv1.LeaseSpec {
	now := metav1.NowMicro()
	return coordinationv1.LeaseSpec{HolderIdentity: &c.identity, LeaseDurationSeconds: new(int32(term / time.Second)), AcquireTime: &now, RenewTime: &now}
}

func (c *Candidate) take(ctx context.Context, lease *coordinationv1.Lease) (err error) {
	if lease.Spec = c.spec(); lease.ResourceVersion == "" {
		_, err = c.client.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = c.client.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

// Announce shows, in a lease that anyone may overwrite, that this candidate is there.
func (c *Candidate) Announce(ctx context.Context, name string, annotations map[string]string) error {
	text, _ := json.Marshal(coordinationv1.Lease{ // API types always encode
		TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}, Spec: c.spec(),
	})
	_, err := c.client.Patch(ctx, name, types.ApplyPatchType, text, metav1.PatchOptions{FieldManager: "holdfast", Force: new(true)})
	return err
}

// Show has each renewal of a lease also set an annotation. The lease must have annotations already.
func (c *Candidate) Show(name, key string, value func() string) {
	c.shown.Store(name, func() string {
		return fmt.Sprintf(`,{"op":"add","path":"/metadata/annotations/%s","value":%q}`, strings.ReplaceAll(key, "/", "~1"), value())
	})
}

// set changes one field of a lease, if that is still ours.
func (c *Candidate) set(ctx context.Context, name, field, value string) error {
	ctx, cancel := context.WithTimeout(ctx, trust/2)
	defer cancel()
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/holderIdentity","value":%q},{"op":"add","path":"/spec/%s","value":%q}`, c.identity, field, value)
	if more, shown := c.shown.Load(name); shown {
		patch = append(patch, more.(func() string)()...)
	}
	_, err := c.client.Patch(ctx, name, types.JSONPatchType, append(patch, ']'), metav1.PatchOptions{})
	return err
}

func (c *Candidate) keep(name string) {
	for delay := renewal; pause(c.keeping, delay); {
		asked := time.Now()
		switch err := c.set(c.keeping, name, "renewTime", asked.UTC().Format(metav1.RFC3339Micro)); {
		case err == nil:
			delay = renewal
			c.note(name, asked)
		case apierrors.IsInvalid(err), apierrors.IsNotFound(err):
			c.note(name, time.Time{})
			c.lost(ErrLost)
			return
		case delay != retry && c.keeping.Err() == nil:
			delay = retry
			slog.Warn("cannot renew the lease; if that lasts, writes wait for it", "lease", name, "error", err)
		}
	}
}

func (c *Candidate) note(name string, renewed time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.news)
	c.renewed[name], c.news = renewed, make(chan struct{})
}

// Await returns once every lease has been renewed so lately that nobody else can have it.
func (c *Candidate) Await(ctx context.Context) error {
	for {
		c.mu.Lock()
		sure, news := true, c.news
		for _, renewed := range c.renewed {
			sure = sure && time.Since(renewed) < trust
		}
		if c.mu.Unlock(); sure {
			return nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Release gives the leases up. The first goes last, since that is the one that a standby watches.
func (c *Candidate) Release() {
	c.stop()
	c.keepers.Wait()
	for _, name := range slices.Backward(c.names) {
		c.note(name, time.Time{})
		if err := c.set(context.Background(), name, "holderIdentity", ""); err != nil && !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) {
			slog.Warn("cannot release the lease, so the next leader waits for it to run out", "lease", name, "error", err)
			return
		}
	}
}

// pause reports whether ctx has outlasted the delay.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}
