package cluster

import (
	"cmp"
	"slices"
	"time"

	"holdfast/internal/drift"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/record"
)

// Findings lists a unit's objects that are drifted, contested, unhealable or paused.
func (c *Cluster) Findings(unit object.ID) []journal.Finding {
	entries := c.records.Entries(unit)
	c.mu.Lock()
	defer c.mu.Unlock()
	var findings []journal.Finding
	for _, entry := range entries {
		if t := c.objects[entry.ID]; t != nil && t.finding != nil && !entry.Dropped && !entry.Contending {
			findings = append(findings, *t.finding)
		}
	}
	return findings
}

// wrote notes the server's answer to a write. The caller holds t.busy.
func (a actor) wrote(t *tracked, entry record.Entry, answer *object.Object) {
	a.mu.Lock()
	t.cutShort = false
	a.mu.Unlock()
	a.observer.Wrote(answer)
	a.saw(t, entry, answer)
}

func pauseOf(live *object.Object) *object.Pause {
	// A unit's pause is about what the unit declares. Its own spec still follows its parent.
	if live == nil || object.IDOf(live).IsUnit() {
		return nil
	}
	return object.PauseOf(live.GetAnnotations(), time.Now())
}

func (e *exam) secrets() *object.Secrets {
	secrets := e.records.Secrets(e.unit)
	secrets.AddObject(e.live)
	return secrets
}

// finding returns what there is to report, or nil.
func (e *exam) finding(verdict drift.Verdict) *journal.Finding {
	finding := &journal.Finding{Object: e.entry.ID, Pause: pauseOf(e.live), Contested: e.t.fight.Contested()}
	if len(verdict) > 0 {
		finding.Fields = verdict.Show(e.entry.ID, e.secrets())
	} else if known := e.known(); finding.Contested && known != nil {
		finding.Fields = known.Fields
	} else if finding.Pause == nil {
		return nil
	}
	return finding
}

func (e *exam) known() *journal.Finding {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.t.finding
}

// conclude stores the outcome of the exam.
func (e *exam) conclude(finding *journal.Finding, withheld bool) {
	e.mu.Lock()
	known := e.t.finding
	e.t.finding, e.t.withheld = finding, withheld
	e.mu.Unlock()
	var before, after journal.Finding
	if known != nil {
		before = *known
	}
	if finding != nil {
		after = *finding
	} else {
		e.t.fight.Unhealed, e.t.driftedAt = nil, time.Time{}
	}
	samePause := before.Pause == after.Pause || before.Pause != nil && after.Pause != nil && *before.Pause == *after.Pause
	switch {
	case samePause:
	case after.Pause != nil:
		e.tell(journal.Pause, nil, after.Pause.String())
	default:
		e.tell(journal.Resume, nil, "the pause has ended")
	}
	if before.Contested && !after.Contested {
		e.tell(journal.Fight, nil, "the fight is over")
	}
	if !samePause || !sameFields(known, finding) || before.Contested != after.Contested || before.Error != after.Error {
		e.observer.Found(e.unit)
	}
}

// sameFields ignores values, so that a field that keeps changing is reported once.
func sameFields(a, b *journal.Finding) bool {
	fields := func(finding *journal.Finding) []drift.Field {
		if finding == nil {
			return nil
		}
		return finding.Fields
	}
	return slices.EqualFunc(fields(a), fields(b), func(x, y drift.Field) bool {
		return x.Path == y.Path && x.Edit == y.Edit && x.By == y.By && x.Action == y.Action
	})
}

func (e *exam) tell(kind journal.Kind, verdict drift.Verdict, message string) {
	secrets := e.secrets()
	e.observer.Happened(e.unit, journal.Entry{
		Kind: kind, Object: e.entry.ID, Message: secrets.Mask(message), Fields: verdict.Show(e.entry.ID, secrets),
		Took: time.Since(cmp.Or(e.t.driftedAt, time.Now())),
	})
}
