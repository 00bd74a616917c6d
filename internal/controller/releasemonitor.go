package controller

import (
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/cluster"
	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/release"
)

// monitor connects a running Helm action to its pass.
type monitor struct{ *releasing }

func (m monitor) Notice(message string) { m.notice(message) }

func (m monitor) Planned(work plan.Plan) bool {
	m.declare(work)
	freed, _ := m.contest(work.Conflicts)
	return freed
}

func (m monitor) Sweep(how release.Removal) ([]cluster.Change, error) {
	sweep := m.sweep
	if m.records.IDs(m.id, record.Dropped) == nil {
		// The record is saved when the action ends, or begins to wait.
		sweep = m.sweepUnsaved
	}
	result, err := sweep(m.r, how)
	return result.changes, err
}

func (m monitor) Waiting(message string) { m.waiting(message, nil) }

func (m monitor) waiting(message string, units []object.ID) {
	m.stepAside()
	m.cluster.SaveSoon(m.id)
	m.report(message)
	message = m.mask(message)
	m.publish(func(state *published) {
		state.verdict, state.settled, state.message, state.WaitsFor = waiting, 0, message, units
	})
}

// Superseded compares the action's inputs with the present ones.
func (m monitor) Superseded() bool {
	latest, exists := m.helmReleases.cache.Get(m.id)
	if m.inputs == nil {
		return false
	}
	if !exists || latest.DeletionTimestamp != nil || latest.Annotations[permit.RollbackAt] != m.r.Annotations[permit.RollbackAt] {
		return true
	}
	if request := latest.Annotations[meta.ReconcileRequestAnnotation]; request != m.r.Annotations[meta.ReconcileRequestAnnotation] {
		for _, annotation := range []string{meta.ForceRequestAnnotation, helmv2.ResetRequestAnnotation, release.ReinstallAnnotation} {
			if latest.Annotations[annotation] == request {
				return true
			}
		}
	}
	if !m.isOutdated() || latest.Spec.Suspend {
		return false
	}
	now, _ := m.gather(latest.DeepCopy())
	return now != nil && (release.Difference(m.inputs.Inputs, now.Inputs, true) != "" || release.TargetOf(latest) != m.job.Want.Target)
}

// AwaitHealthy holds a goroutine and no worker. Events wake it.
func (m monitor) AwaitHealthy(ids []object.ID, timeout time.Duration) error {
	deadline, explain := time.After(timeout), time.NewTimer(visibleAfter/2)
	for described := false; ; {
		unready, units := m.unready(withoutImages(ids), nil)
		if unready == nil {
			return nil
		}
		describe := func() string { return m.cluster.Describe(m.asUnit(), unready) }
		if unready[0].State == health.Failed {
			return fmt.Errorf("%w: %s", release.ErrUnhealthy, describe())
		}
		if !described {
			m.waiting("waiting for "+object.Join(unready, "; ", 3), units)
		}
		select {
		case <-m.ctx.Done():
			return release.ErrSuperseded
		case <-deadline:
			return fmt.Errorf("%w after %s: %s", release.ErrUnhealthy, timeout, describe())
		case <-explain.C:
			m.waiting("waiting for "+describe(), units)
			described = true
			explain.Reset(explainEvery)
		case <-m.woken:
		}
		if m.Superseded() {
			return release.ErrSuperseded
		}
	}
}
