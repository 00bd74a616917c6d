package controller

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"holdfast/internal/cluster"
	"holdfast/internal/health"
	"holdfast/internal/object"
)

// unready lists those of the objects that are not healthy, failed ones first,
// and follows them. Probes serves the ones that the unit does not manage.
func (p *pass) unready(ids []object.ID, probes *probes) (list []cluster.Unready, units []object.ID) {
	policy, _ := p.cluster.Policy(p.id)
	p.subscribe(follows, ids...)
	for _, id := range ids {
		var status health.Status
		owner, _, _ := p.records.Owner(id)
		_, customized := policy.Checks[id.GroupKind()]
		switch {
		case id == p.id && p.remote == nil:
			continue
		case p.kinds[id.GroupKind()] != nil && !customized && p.remote == nil && !p.stranger(id):
			status = p.healthOfFlux(id)
		case owner == p.id || probes == nil:
			status = p.cluster.Health(id)
		default:
			status = probes.health(p, id, policy.Checks)
		}
		if status.State != health.Healthy {
			if list = append(list, cluster.Unready{ID: id, Status: status}); id.IsUnit() && p.remote == nil {
				units = append(units, id)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b cluster.Unready) int { return cmp.Compare(b.State, a.State) })
	return list, units
}

// healthOfFlux asks the board and not the status, which may still be about the last commit.
func (p *pass) healthOfFlux(id object.ID) health.Status {
	state, settled := p.look(id, follows)
	obj, _, _, exists := p.kinds[id.GroupKind()].peek(id)
	state.message = p.quote(id, state.message)
	switch {
	case !exists:
		return health.Status{Reason: "not found"}
	case !settled && state.verdict == waiting && len(state.WaitsFor) > 0:
		return health.Status{Reason: "waiting for " + p.nameOf(state.WaitsFor[0])}
	case !settled && state.verdict == waiting:
		return health.Status{Reason: state.message}
	case !settled:
		return health.Status{Reason: "being reconciled"}
	case state.verdict == ready, state.verdict == unchanged && (state.Suspended || wasReady(obj.(conditioned))):
		return health.Status{State: health.Healthy}
	case state.verdict == stalled:
		return health.Status{State: health.Failed, Reason: state.message}
	}
	return health.Status{Reason: state.message}
}

// probes watches the objects that a unit checks but does not manage, while it waits for them.
type probes struct {
	running map[object.ID]*probe
}

type probe struct {
	status atomic.Pointer[health.Status]
	stop   context.CancelFunc
}

func (all *probes) health(p *pass, id object.ID, checks health.Checks) health.Status {
	if running := all.running[id]; running != nil {
		return *running.status.Load()
	}
	ctx, stop := context.WithCancel(p.asUnit())
	started := &probe{stop: stop}
	started.status.Store(&health.Status{Reason: "not read yet"})
	if all.running == nil {
		all.running = map[object.ID]*probe{}
	}
	all.running[id] = started
	board, unit := p.board, p.id
	report := func(status health.Status) {
		if *started.status.Swap(&status) != status && ctx.Err() == nil {
			board.wake(unit)
		}
	}
	go p.target.FollowOne(ctx, id, func(live *object.Object) { report(checks.Of(live)) }, func(err error) { report(health.Status{Reason: err.Error()}) })
	return *started.status.Load()
}

func (all *probes) release() {
	for _, running := range all.running {
		running.stop()
	}
	all.running = nil
}
