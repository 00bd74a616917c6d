package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast/internal/drift"
	"holdfast/internal/health"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/record"
)

// Urgency says why an object is being examined.
type Urgency int

const (
	// Unasked follows a watch event.
	Unasked Urgency = iota
	// Asked is a person's request. It does not back off, and restores inherited drift too.
	Asked
	// Upgrading is part of our own Helm action. It restores everything, whatever the mode.
	Upgrading
)

// briefTermination is how long an object may take to go before that is worth reporting.
const briefTermination = 3 * time.Second

// attend judges one queued object, and heals it if need be.
func (c *Cluster) attend(id object.ID) {
	t := c.track(id)
	t.busy.Lock()
	defer t.busy.Unlock()
	unit, entry, owned := c.records.Owner(id)
	c.mu.Lock()
	live, look, postedAt := t.inbox, t.look, t.postedAt
	t.inbox, t.look, t.postedAt = nil, false, time.Time{}
	_, exists := c.policies[unit]
	t.withheld = t.withheld || !exists
	c.mu.Unlock()
	stale := live == nil || live.GetResourceVersion() == t.version || object.Older(live.GetResourceVersion(), t.version)
	if !owned || !exists || entry.Manifest == nil || stale && !look {
		return
	}
	ctx, a := c.actFor(c.life, unit)
	e := &exam{actor: a, t: t, entry: entry, live: live, postedAt: postedAt}
	if look {
		e.readAndRun(ctx)
	} else {
		e.run(ctx)
	}
}

// Verify reads every object of a unit afresh, and heals what has drifted. What
// is left shows in [Cluster.Findings].
func (c *Cluster) Verify(ctx context.Context, unit object.ID, urgency Urgency) {
	var ids []object.ID
	for _, entry := range c.records.Entries(unit) {
		ids = append(ids, entry.ID)
	}
	_ = c.verify(ctx, unit, ids, urgency) // the findings have the errors
}

func (c *Cluster) verify(ctx context.Context, unit object.ID, ids []object.ID, urgency Urgency) error {
	ctx, a := c.actFor(ctx, unit)
	var faults []error
	for _, stage := range stagesOf(ids) {
		faults = append(faults, each(c, stage, func(id object.ID) error {
			t := c.track(id)
			t.busy.Lock()
			defer t.busy.Unlock()
			owner, entry, owned := c.records.Owner(id)
			if !owned || owner != unit || entry.Manifest == nil {
				return nil
			}
			if entry.Baseline.Inherited != nil {
				entry.Baseline.Inherited = nil
				c.records.Put(unit, entry)
				c.SaveSoon(unit)
			}
			e := &exam{actor: a, t: t, entry: entry, urgency: urgency}
			if e.readAndRun(ctx); e.err != nil {
				return fmt.Errorf("%s: %w", id, e.err)
			}
			return nil
		})...)
	}
	return errors.Join(faults...)
}

// exam is one look at one object. Its runner holds the object's lock.
type exam struct {
	actor
	t       *tracked
	entry   record.Entry
	live    *object.Object
	urgency Urgency
	// postedAt is when the event came that it follows, or zero.
	postedAt time.Time
	// err is why the object could not be read or healed.
	err error
}

func (e *exam) readAndRun(ctx context.Context) {
	read, cancel := context.WithTimeout(ctx, requestBudget)
	defer cancel()
	var err error
	if e.live, err = e.api.Get(read, e.entry.ID, e.entry.Version); err != nil {
		e.failed(nil, err)
		return
	}
	e.run(ctx)
}

func (e *exam) run(ctx context.Context) {
	applied, err := e.entry.Applied()
	if err != nil {
		e.failed(nil, err)
		return
	}
	// Whatever outcome needs another look sets the timer again.
	if e.t.timer != nil {
		e.t.timer.Stop()
	}
	e.observe(applied.Manifest)
	rules := e.rules(e.entry.ID)
	if e.urgency == Upgrading {
		rules.Mode = drift.ModeEnabled
	}
	updated := e.entry
	updated.Baseline.Inherited = applied.StillInherited(e.live, rules)
	applied.Inherited = updated.Baseline.Inherited
	e.update(updated)
	verdict := drift.Judge(applied, e.live, rules).Drift().Credit(e.t.fight.Unhealed)
	claimant, claimed := e.claimant(applied.Manifest, e.live)
	switch pause := pauseOf(e.live); {
	case e.live == nil && e.entry.Finished, e.live != nil && e.entry.Writing:
		e.conclude(nil, false)
	case pause != nil:
		if end, ends := pause.End(); ends {
			e.lookLater(e.entry.ID, e.t, time.Until(end))
		}
		e.leave(ctx, verdict, pause.String())
	case terminating(e.live) && e.urgency == Unasked && time.Since(e.live.GetDeletionTimestamp().Time) < briefTermination:
		// Its deletion will be an event of its own.
		e.lookLater(e.entry.ID, e.t, briefTermination)
	case terminating(e.live):
		e.leave(ctx, drift.Judge(applied, nil, rules).Drift(), "it is still terminating")
	case claimed:
		e.leave(ctx, verdict, fmt.Sprintf("its labels name %s, which is served elsewhere; remove it from one of the two", claimant))
	case e.policy.Halted != "" && e.urgency != Upgrading:
		e.leave(ctx, verdict, e.policy.Halted)
	case e.policy.resuming != nil && e.urgency == Unasked:
		e.conclude(e.known(), true)
		if now, _ := e.Policy(e.unit); now.resuming == nil {
			e.lookAgain(e.entry.ID)
		}
	case e.entry.Deferred:
		e.catchUp(ctx, applied)
	case len(verdict.Only(drift.Restore)) == 0:
		e.leave(ctx, verdict, "")
	default:
		e.restore(ctx, applied, rules, verdict)
	}
}

// observe notes what the live object tells besides drift.
func (e *exam) observe(manifest *object.Object) {
	updated := e.entry
	e.mu.Lock()
	cutShort := e.t.cutShort
	e.mu.Unlock()
	if e.live != nil {
		// A stranger of the same name becomes ours only when we write it.
		if owner, _ := object.LabelledOwner(e.unit.GroupKind(), e.live.GetLabels()); owner == e.unit && updated.UID != e.live.GetUID() {
			updated.UID, updated.Finished = e.live.GetUID(), false
		}
		updated.Finished = updated.Finished || RunsToEnd(manifest) && health.Finished(e.live) && !terminating(e.live)
	} else if RunsToEnd(manifest) && !cutShort {
		// It may have finished and been cleaned up unseen, and a second run is the greater harm.
		updated.Finished = true
	}
	e.update(updated)
	e.saw(e.t, e.entry, e.live)
}

// RunsToEnd reports whether the object is meant to finish, so that its absence may be no drift.
func RunsToEnd(manifest *object.Object) bool {
	id, restart := object.IDOf(manifest), object.Text(manifest.Object, "spec", "restartPolicy")
	return id.Is(object.Job) || id.Is(object.Pod) && (restart == "Never" || restart == "OnFailure")
}

// update stores what has been learnt about the object, if anything.
func (e *exam) update(entry record.Entry) {
	before, _ := json.Marshal(e.entry.Baseline) // baselines always encode
	after, _ := json.Marshal(entry.Baseline)
	if entry.UID == e.entry.UID && entry.Finished == e.entry.Finished && bytes.Equal(before, after) {
		return
	}
	e.entry = entry
	e.records.Edit(e.unit, entry.ID, func(stored *record.Entry) {
		stored.UID, stored.Finished, stored.Baseline = entry.UID, entry.Finished, entry.Baseline
	})
	e.SaveSoon(e.unit)
}

// leave reports drift that is not healed now. Why is "" if the rules only report it.
func (e *exam) leave(ctx context.Context, verdict drift.Verdict, why string) {
	for i := range verdict {
		if verdict[i].Action == drift.Restore {
			verdict[i].Action, verdict[i].Why = drift.Report, why
		}
	}
	if left := e.t.fight.Undisturbed(time.Now()); left > 0 && why == "" {
		e.lookLater(e.entry.ID, e.t, left)
	}
	e.t.failures, e.t.retryAt, e.t.driftedAt = 0, time.Time{}, time.Time{}
	finding := e.finding(verdict)
	news := len(verdict) > 0 && !sameFields(finding, e.known())
	if news && !e.admitted(ctx) {
		return
	}
	if news && !terminating(e.live) {
		e.tell(journal.Drift, verdict, describeLeft(verdict))
	}
	e.conclude(finding, why != "" && (len(verdict) > 0 || e.entry.Deferred))
}

func (e *exam) restore(ctx context.Context, applied drift.Applied, rules drift.Rules, verdict drift.Verdict) {
	id, t := e.entry.ID, e.t
	t.driftedAt = cmp.Or(t.driftedAt, e.postedAt, time.Now())
	if wait := max(t.fight.Wait(time.Now()), time.Until(t.retryAt)); wait > 0 && e.urgency == Unasked {
		e.lookLater(id, t, wait)
		if t.fight.Contested() && t.failures == 0 {
			e.conclude(e.finding(verdict), false)
		}
		return
	}
	if !e.admitted(ctx) {
		return
	}
	wasContested := t.fight.Contested()
	healed, err := Heal(ctx, e.api, applied, e.live, rules)
	tried := len(healed.Restored)+len(healed.Kept) > 0
	if tried && (err == nil || lostRace(err)) {
		t.fight.Healed(time.Now())
	}
	if t.fight.Contested() && !wasContested {
		e.tell(journal.Fight, verdict, fmt.Sprintf("backing off, since it is changed again and again: %s; stop the rival, or add an ignore rule for the field", verdict))
	}
	if err != nil {
		t.fight.Unhealed = verdict
		e.failed(verdict, err)
		return
	}
	t.fight.Unhealed = nil
	updated := e.entry
	e.live, updated.Baseline = healed.Live, healed.Baseline
	if !tried {
		e.run(ctx)
		return
	}
	updated.UID, applied.Baseline = healed.Live.GetUID(), healed.Baseline
	e.update(updated)
	e.wrote(t, e.entry, healed.Live)
	if restored := healed.Restored.Credit(verdict); len(restored) > 0 && !wasContested {
		e.tell(journal.Heal, restored, describeHeal(restored))
	}
	if kept := healed.Kept.Credit(verdict); len(kept) > 0 && !wasContested {
		e.tell(journal.Drift, kept, describeLeft(kept))
	}
	t.driftedAt = time.Time{}
	e.afterHeal(ctx, verdict, drift.Judge(applied, e.live, rules).Drift().Credit(verdict))
}

func describeLeft(left drift.Verdict) string {
	return fmt.Sprintf("left as it is, since %s: %s", left[0].Why, left)
}

func describeHeal(restored drift.Verdict) string {
	if restored[0].Edit == drift.Deleted {
		return "restored after it was deleted"
	}
	return "restored after " + restored.String()
}

func (e *exam) afterHeal(ctx context.Context, before, after drift.Verdict) {
	id := e.entry.ID
	switch {
	case len(after.Only(drift.Restore)) > 0:
		e.t.fight.Unhealed = after
		e.failed(after, errors.New("the server keeps the change although the write succeeded"))
	case e.t.fight.Contested():
		e.t.failures, e.t.retryAt = 0, time.Time{}
		e.lookLater(id, e.t, drift.Calm)
		e.conclude(e.finding(before), false)
	default:
		e.leave(ctx, after, "")
	}
	if id.Is(object.Namespace) || id.Is(object.CRD) {
		e.retryFailed()
	}
}

// catchUp writes the manifest that arrived during a pause.
func (e *exam) catchUp(ctx context.Context, applied drift.Applied) {
	if !e.admitted(ctx) {
		return
	}
	manifest := object.Manifest{Object: applied.Manifest, Origin: e.entry.Origin}
	if _, err := e.put(ctx, e.t, manifest, Options{Lenient: true}); err != nil {
		e.failed(nil, err)
		return
	}
	e.SaveSoon(e.unit)
	e.tell(journal.Heal, nil, "brought up to date after a pause")
}

// failed reports that the object cannot be read or healed, and tries again later.
func (e *exam) failed(verdict drift.Verdict, err error) {
	if e.err = err; apierrors.IsForbidden(err) {
		// The watch has seen what the unit's account may not.
		verdict = verdict.Valueless()
	}
	delay := max(backOff(e.t.failures), e.t.fight.Wait(time.Now()))
	e.t.failures, e.t.retryAt = e.t.failures+1, time.Now().Add(delay)
	e.lookLater(e.entry.ID, e.t, delay)
	// One failure is often a race that the next attempt wins, and no news.
	if e.t.failures < 3 && e.urgency == Unasked {
		return
	}
	finding := e.finding(verdict)
	if finding == nil {
		finding = &journal.Finding{Object: e.entry.ID}
	}
	finding.Error = e.secrets().Mask(err.Error())
	if known := e.known(); known == nil || known.Error == "" {
		e.tell(journal.Failure, verdict, "cannot be healed: "+finding.Error)
	}
	e.conclude(finding, false)
}

// retryFailed gives every unhealed object a fresh start, now that what they may have lacked is back.
func (c *Cluster) retryFailed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, t := range c.objects {
		if t.health.State == health.Healthy {
			continue
		}
		go func() {
			t.busy.Lock()
			defer t.busy.Unlock()
			if t.failures > 0 {
				t.failures, t.retryAt = 0, time.Time{}
				c.lookAgain(id)
			}
		}()
	}
}
