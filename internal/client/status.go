package client

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/source"
)

// State sums up one unit.
type State string

// The states. Waiting is not failure.
const (
	Live        State = "Live"
	Progressing State = "Progressing"
	Waiting     State = "Waiting"
	Paused      State = "Paused"
	Held        State = "Held"
	Drifted     State = "Drifted"
	Failed      State = "Failed"
)

// byGravity lists the states in the order in which they decide a verdict, weakest first.
var byGravity = []State{Live, Waiting, Progressing, Paused, Held, Drifted, Failed}

// Unit is the status of a Kustomization or a HelmRelease.
type Unit struct {
	ID     object.ID `json:"id"`
	Parent object.ID `json:"parent,omitzero"`
	State  State     `json:"state"`
	// Revision is the source's revision that the unit is at, if that is known.
	Revision string `json:"revision,omitempty"`
	Detail   string `json:"detail,omitempty"`
	// Commit is that revision if it is a commit, and otherwise the commit whose spec the unit has acted on.
	Commit string `json:"commit,omitempty"`
	// Wanted is the newest such commit.
	Wanted string `json:"wanted,omitempty"`
	// Reason is that of the Ready condition, and Release is the Helm revision that was last deployed.
	Reason    string      `json:"reason,omitempty"`
	Release   int         `json:"release,omitempty"`
	Objects   int         `json:"objects"`
	Inventory []object.ID `json:"inventory,omitempty"`
	// Unhealthy names the objects that have been unhealthy for a while. It has no bearing on State.
	Unhealthy string `json:"unhealthy,omitempty"`
}

// Source is the status of what units are made from.
type Source struct {
	ID       object.ID `json:"id"`
	Revision string    `json:"revision,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	// Error is set if the last check failed, so that a newer revision may exist.
	Error string `json:"error,omitempty"`
}

// Status is the answer to "is the cluster what Git says?".
type Status struct {
	// State is the gravest of the units'.
	State   State    `json:"state"`
	Sources []Source `json:"sources"`
	// Units lists each after its parent.
	Units []Unit `json:"units"`
	// Commit is the one that was asked about, if any.
	Commit string `json:"commit,omitempty"`
	// Owners leads from a target up to Git.
	Owners []Owner `json:"owners,omitempty"`
	// Policies are listed unless a target or a commit was asked about.
	Policies []Policy `json:"policies,omitempty"`
}

func graver(a, b State) State {
	return byGravity[max(slices.Index(byGravity, a), slices.Index(byGravity, b))]
}

func (w world) status(units []object.ID) Status {
	status := Status{State: Live, Sources: []Source{}, Units: []Unit{}}
	seen := object.Set{}
	for _, id := range units {
		unit := w.unit(id)
		status.Units = append(status.Units, unit)
		status.State = graver(status.State, unit.State)
		for _, from := range w.origins(id) {
			if seen[from] {
				continue
			}
			seen[from] = true
			r := w.objects[from]
			entry := Source{ID: from, Revision: r.Status.Artifact.Revision, Subject: r.Status.Artifact.Metadata[source.Subject]}
			if state, detail := w.linkState(from); state == Failed {
				entry.Error = detail
			}
			status.Sources = append(status.Sources, entry)
		}
	}
	return status
}

// source returns the object whose revisions a unit reports. It is nil if it is missing or may not be read.
func (w world) source(id object.ID) (object.ID, *resource) {
	chain := w.chain(id)
	if len(chain) == 0 {
		return object.ID{}, nil
	}
	if chain[0].Is(object.ExternalArtifact) {
		chain = chain[:1]
	}
	return chain[len(chain)-1], w.objects[chain[len(chain)-1]]
}

func (w world) unit(id object.ID) Unit {
	r := w.objects[id]
	unit := Unit{ID: id, Parent: w.parents[id], Revision: r.Status.LastAppliedRevision, Objects: len(r.Status.Inventory.Entries)}
	unit.State, unit.Detail = r.state()
	unit.Unhealthy = r.condition(journal.DegradedCondition).Message
	if history := r.Status.History; id.Is(object.HelmRelease) && unit.State == Live && len(history) > 0 {
		unit.Detail = fmt.Sprintf("chart %s, Helm revision %d", history[0].ChartVersion, history[0].Version)
	}
	if chain := w.chain(id); len(chain) > 0 && id.Is(object.HelmRelease) && r.condition(meta.ReadyCondition).Status == metav1.ConditionTrue && unit.State != Paused &&
		r.condition(journal.OutdatedCondition).Status != metav1.ConditionTrue {
		if from := w.objects[chain[0]]; from != nil {
			unit.Revision = cmp.Or(from.Status.ObservedSourceArtifactRevision, from.Status.Artifact.Revision)
		}
	}
	if unit.State == Live {
		w.doubt(&unit)
	}
	w.showOrigin(&unit)
	w.showCommit(&unit)
	unit.Reason = r.condition(meta.ReadyCondition).Reason
	for _, revision := range r.Status.History {
		if unit.Release == 0 && revision.Status == "deployed" {
			unit.Release = revision.Version
		}
	}
	return unit
}

// IsCommit tells the revision of a Git source from a chart's version and an artifact's digest.
func IsCommit(revision string) bool { return strings.Contains(revision, "sha1:") }

func (w world) showCommit(unit *Unit) {
	for _, from := range w.sources(unit.ID) {
		if revision := w.objects[from].Status.Artifact.Revision; IsCommit(revision) && (unit.Wanted == "" || slices.Contains(w.chain(unit.ID), from)) {
			unit.Wanted = revision
		}
	}
	if parent, nested := w.parents[unit.ID]; IsCommit(unit.Revision) {
		unit.Commit = unit.Revision
	} else if origin := w.objects[unit.ID].Status.LastAppliedOriginRevision; IsCommit(origin) {
		unit.Commit = origin
	} else if nested && (unit.State == Live || unit.State == Drifted) {
		unit.Commit = w.unit(parent).Commit
	}
}

// chainState returns the state of the farthest object in a unit's chain that is not live.
func (w world) chainState(id object.ID) (State, string) {
	for _, link := range slices.Backward(w.chain(id)) {
		if w.objects[link] == nil {
			continue
		}
		if state, detail := w.linkState(link); state != Live {
			return state, fmt.Sprintf("%s: %s", link, detail)
		}
	}
	return Live, ""
}

// doubt corrects a unit that calls itself live, by what stands between it and Git.
func (w world) doubt(unit *Unit) {
	if state, detail := w.chainState(unit.ID); state != Live {
		unit.State, unit.Detail = state, detail
	}
	if _, from := w.source(unit.ID); unit.State == Live && from != nil && unit.Revision != "" && unit.Revision != from.Status.Artifact.Revision {
		unit.State, unit.Detail = Progressing, "not at "+Short(from.Status.Artifact.Revision)+" yet"
	}
}

// state reads one object's own status.
func (r *resource) state() (State, string) {
	ready := r.condition(meta.ReadyCondition)
	holds := func(kind string) bool { return r.condition(kind).Status == metav1.ConditionTrue }
	switch pause := object.PauseOf(r.Annotations, time.Now()); {
	case r.DeletionTimestamp != nil && ready.ObservedGeneration != r.Generation:
		return Progressing, "being deleted"
	case r.Spec.Suspend:
		return Paused, "suspended"
	case pause != nil && r.Status.Artifact.Revision == "":
		return Paused, pause.String()
	case ready.ObservedGeneration != r.Generation:
		return Progressing, "its new spec has not been acted on yet"
	case ready.Status == metav1.ConditionUnknown:
		return Progressing, ready.Message
	case strings.Contains(r.condition(journal.HeldCondition).Message, permit.ApprovedDeletions+"="+r.Annotations[permit.ApprovedDeletions]+")"):
		return Progressing, "its deletions have just been approved"
	case permit.Holds(ready.Reason):
		return Held, ready.Message
	case ready.Status == metav1.ConditionFalse && r.condition(meta.ReconcilingCondition).Reason == meta.ProgressingReason:
		return Waiting, ready.Message
	case ready.Status == metav1.ConditionFalse:
		return Failed, ready.Message
	case holds(journal.PruningCondition):
		return Progressing, r.condition(journal.PruningCondition).Message
	case holds(journal.DriftedCondition):
		return Drifted, r.condition(journal.DriftedCondition).Message
	case holds(journal.HeldCondition):
		return Held, r.condition(journal.HeldCondition).Message
	case r.condition(journal.OutdatedCondition).Reason == journal.RolledBackReason:
		return Held, r.condition(journal.OutdatedCondition).Message
	case holds(journal.OutdatedCondition):
		return Drifted, r.condition(journal.OutdatedCondition).Message
	case holds(journal.PausedCondition):
		return Paused, r.condition(journal.PausedCondition).Message
	}
	return Live, ""
}

// Short gives a revision as people say it.
func Short(revision string) string {
	if !strings.Contains(revision, ":") {
		return cmp.Or(revision, "-")
	}
	return fmt.Sprintf("%.7s", source.Hash(revision))
}
