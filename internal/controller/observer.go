package controller

import (
	"holdfast/internal/journal"
	"holdfast/internal/notify"
	"holdfast/internal/object"
)

// observer passes on what the write path reports.
type observer struct {
	*reconciler
	*site
}

// Wrote makes a write visible to every pass before the writer goes on. That is
// what lets the barrier trust the caches: they never trail our own writes.
func (o observer) Wrote(answer *object.Object) {
	if o.remote != nil {
		return
	}
	id := object.IDOf(answer)
	if kind, isFlux := o.kinds[id.GroupKind()]; isFlux {
		kind.offer(answer)
	} else if id.Is(object.Secret) || id.Is(object.ConfigMap) || id.Is(object.ServiceAccount) {
		o.board.touch(id, reads)
	}
}

func (o observer) Changed(id object.ID) { o.board.touch(id, follows) }

func (o observer) Elsewhere(unit object.ID) bool {
	obj, _, _, exists := o.kinds[unit.GroupKind()].peek(unit)
	return exists && (!o.serves(obj) || o.sites.of(unit) != o.site)
}

func (o observer) Found(unit object.ID) {
	o.journals.SetFindings(unit, o.cluster.Findings(unit))
	o.board.wake(unit)
}

var eventReasons = map[journal.Kind]string{
	journal.Heal: "DriftCorrected", journal.Drift: "DriftDetected", journal.Fight: "Contested",
	journal.Pause: "Paused", journal.Resume: "Resumed", journal.Failure: "HealFailed",
}

func (o observer) Happened(unit object.ID, entry journal.Entry) {
	o.journals.Add(unit, entry)
	if entry.Kind == journal.Heal && len(entry.Fields) > 0 {
		o.metrics.healed(entry.Fields[0].Edit, entry.Took)
	}
	if _, about, _, exists := o.kinds[unit.GroupKind()].peek(unit); exists {
		o.announce(notify.Event{
			About: about, Reason: eventReasons[entry.Kind], Message: entry.Object.String() + ": " + entry.Message,
			Warning: entry.Kind == journal.Drift || entry.Kind == journal.Fight && len(entry.Fields) > 0 || entry.Kind == journal.Failure,
		}, nil)
	}
}
