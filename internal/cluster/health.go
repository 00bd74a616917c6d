package cluster

import (
	"strings"
	"time"

	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/record"
)

// ailingAfter is how long an object must be unhealthy for that to be worth reporting.
const ailingAfter = 5 * time.Second

// Health returns the health of a managed object as last seen.
func (c *Cluster) Health(id object.ID) health.Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.objects[id]; t != nil {
		return t.health
	}
	return health.Status{Reason: "not applied"}
}

// Ailing lists a unit's objects that have been unhealthy for a while, by their controller's word.
func (c *Cluster) Ailing(unit object.ID) (ailing []Unready) {
	ids := c.records.IDs(unit, record.Owned)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if t := c.objects[id]; t != nil && t.ailing {
			ailing = append(ailing, Unready{id, t.health})
		}
	}
	return ailing
}

// saw notes the newest state of an object, or nil for a missing one. The caller holds t.busy.
func (a actor) saw(t *tracked, entry record.Entry, live *object.Object) {
	status := a.policy.Checks.Of(live)
	if live != nil {
		t.version = live.GetResourceVersion()
	} else if entry.Finished {
		status = health.Status{State: health.Healthy}
	}
	a.setHealth(t, entry.ID, status)
	// Flux's kinds speak for themselves.
	judged := live != nil && !strings.HasSuffix(entry.ID.Group, ".fluxcd.io") && health.HasVerdict(live)
	a.timeAilment(t, judged && status.State != health.Healthy)
}

func (a actor) timeAilment(t *tracked, unhealthy bool) {
	a.mu.Lock()
	recovered := t.ailing && !unhealthy
	switch {
	case unhealthy && t.sickness == nil:
		var timer *time.Timer
		timer = time.AfterFunc(ailingAfter, func() {
			a.mu.Lock()
			t.ailing = t.ailing || t.sickness == timer
			a.mu.Unlock()
			a.observer.Found(a.unit)
		})
		t.sickness = timer
	case !unhealthy && t.sickness != nil:
		t.sickness.Stop()
		t.sickness, t.ailing = nil, false
	}
	a.mu.Unlock()
	if recovered {
		a.observer.Found(a.unit)
	}
}

func (c *Cluster) setHealth(t *tracked, id object.ID, status health.Status) {
	c.mu.Lock()
	changed := t.health != status
	t.health = status
	c.mu.Unlock()
	if changed {
		c.observer.Changed(id)
	}
}
