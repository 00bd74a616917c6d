package client

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast/internal/cluster"
	"holdfast/internal/journal"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/watch"
)

// Overview is the status of everything, with what needs a person.
type Overview struct {
	Status
	Verdict string `json:"verdict"`
	// Needs has the root causes, the gravest first.
	Needs []Need `json:"needs"`
	Waits []Wait `json:"waits"`
	// CheckedAt is since when every Git repository has been checked, if that is known.
	CheckedAt time.Time `json:"checkedAt,omitzero"`
	// Stale says why all this may be out of date.
	Stale string `json:"stale,omitempty"`
	// Journaled rises whenever a journal is written.
	Journaled int64 `json:"journaled"`
}

// Need is a unit or a source that will not come right by itself.
type Need struct {
	ID     object.ID `json:"id"`
	State  State     `json:"state"`
	Detail string    `json:"detail"`
	Next   string    `json:"next,omitempty"`
	// Until is when a pause ends.
	Until time.Time `json:"until,omitzero"`
	// Affects counts the other units that it holds up.
	Affects    int  `json:"affects,omitempty"`
	Approvable bool `json:"approvable,omitempty"`
}

// Wait says that a unit goes after another. Active is set while it is held up by that one.
type Wait struct {
	Unit   object.ID `json:"unit"`
	For    object.ID `json:"for"`
	Active bool      `json:"active,omitempty"`
}

// Keep has the client follow the cluster until ctx ends, and answer from that. It has to come before any other use.
func (c *Client) Keep(ctx context.Context) error {
	v, err := c.follow(ctx)
	if err != nil {
		return err
	}
	c.kept = v
	count := func(*object.Object) { v.journaled.Add(1) }
	go c.api.Follow(ctx, watch.Query{Kind: object.ConfigMap, Namespace: v.namespace, Labels: journal.Label, MetadataOnly: true},
		watch.Handler{Changed: count, Gone: count, Failed: func(error) {}})
	return nil
}

const (
	overviewEvery = 200 * time.Millisecond
	pulseEvery    = 2 * time.Second
)

// Watch calls each with an overview after every change, and at least every few seconds, until ctx ends. It needs [Client.Keep].
func (c *Client) Watch(ctx context.Context, each func(Overview)) {
	var pulseAt, checkedAt time.Time
	var stale string
	for seen, tick := int64(-1), time.Tick(overviewEvery); ctx.Err() == nil; <-tick {
		if time.Since(pulseAt) > pulseEvery {
			checkedAt, stale = c.pulse(ctx)
			pulseAt, seen = time.Now(), -1
		}
		journaled := c.kept.journaled.Load()
		if now := c.kept.changes.Load() + journaled; now != seen {
			seen = now
			w := c.kept.world()
			overview := w.overview(Scope{namespace: c.Namespace}.units(w))
			overview.CheckedAt, overview.Stale, overview.Journaled = checkedAt, stale, journaled
			each(overview)
		}
	}
}

// pulse asks whether the cluster and the reconciler are there.
func (c *Client) pulse(ctx context.Context) (checkedAt time.Time, stale string) {
	ctx, cancel := context.WithTimeout(ctx, pulseEvery)
	defer cancel()
	held, err := c.lease(ctx, cluster.LeaseName)
	checkedAt, _ = time.Parse(time.RFC3339, held.Annotations[cluster.CheckedAnnotation]) // it may not be known
	switch {
	case c.kept.forbidden.Load():
		stale = "you may no longer watch the units"
	case apierrors.IsForbidden(err):
	case err != nil:
		stale = "the cluster does not answer: " + err.Error()
	case lease.Holder(held) == "":
		stale = ErrNoReconciler.Error()
	}
	return checkedAt, stale
}

func (w world) overview(units []object.ID) Overview {
	o := Overview{Status: w.status(units), Needs: []Need{}, Waits: []Wait{}}
	o.Verdict = o.Status.Verdict()
	needs, troubled, causes := map[object.ID]*Need{}, object.Set{}, map[object.ID]object.ID{}
	for _, from := range o.Sources {
		if from.Error != "" {
			needs[from.ID] = &Need{ID: from.ID, State: Failed, Detail: from.Error, Next: "mend the source, and run: holdfast sync " + Name(from.ID)}
		}
	}
	for _, unit := range o.Units {
		troubled[unit.ID] = unit.State != Live
	}
	for _, unit := range o.Units {
		blocker := blockerOf(unit, troubled)
		o.Waits = append(o.Waits, w.waits(unit.ID, blocker)...)
		origins := w.origins(unit.ID)
		if i := slices.IndexFunc(origins, func(id object.ID) bool { return needs[id] != nil && strings.Contains(unit.Detail, id.String()) }); i >= 0 {
			causes[unit.ID] = origins[i]
		} else if need := w.needOf(unit); blocker != (object.ID{}) && (need == nil || !need.Approvable) {
			causes[unit.ID] = blocker
		} else if need != nil {
			needs[unit.ID] = need
		}
	}
	for _, unit := range o.Units {
		root := unit.ID
		for steps := 0; causes[root] != (object.ID{}) && steps <= len(causes); steps++ {
			root = causes[root]
		}
		if needs[root] != nil && root != unit.ID {
			needs[root].Affects++
		} else if need := w.needOf(unit); needs[root] == nil && need != nil {
			// What it blames is only slow, or blames it in turn.
			needs[unit.ID] = need
		}
	}
	for _, need := range needs {
		o.Needs = append(o.Needs, *need)
	}
	slices.SortFunc(o.Needs, func(a, b Need) int {
		return cmp.Or(slices.Index(byGravity, b.State)-slices.Index(byGravity, a.State), b.Affects-a.Affects, a.ID.Compare(b.ID))
	})
	return o
}

// mention matches a unit that a status says it waits for, or that is not healthy.
var mention = regexp.MustCompile(`(?:^|waiting for |until |not ready after \S+ )(Kustomization|HelmRelease)/([a-z0-9-]+)/([a-z0-9.-]*[a-z0-9])`)

// blockerOf returns the troubled unit that a unit's status blames, or the zero ID.
func blockerOf(unit Unit, troubled object.Set) object.ID {
	if match := mention.FindStringSubmatch(unit.Detail); match != nil && unit.State != Live {
		kind := object.Kustomization
		if match[1] == object.HelmRelease.Kind {
			kind = object.HelmRelease
		}
		if id := object.NewID(kind, match[2], match[3]); troubled[id] && id != unit.ID {
			return id
		}
	}
	return object.ID{}
}

func (w world) waits(unit, blocker object.ID) (waits []Wait) {
	r := w.objects[unit]
	named, _ := permit.Dependencies(unit, r.Annotations) // the unit's status has the error
	for _, reference := range r.Spec.DependsOn {
		named = append(named, object.NewID(unit.GroupKind(), cmp.Or(reference.Namespace, unit.Namespace), reference.Name))
	}
	if blocker != (object.ID{}) && !slices.Contains(named, blocker) && w.parents[blocker] != unit {
		named = append(named, blocker)
	}
	for _, id := range named {
		waits = append(waits, Wait{Unit: unit, For: id, Active: id == blocker})
	}
	return waits
}

func (w world) needOf(unit Unit) *Need {
	r := w.objects[unit.ID]
	need := &Need{ID: unit.ID, State: unit.State, Detail: unit.Detail, Approvable: r.approvals(unit.ID) != nil}
	if pause := object.PauseOf(r.Annotations, time.Now()); pause != nil {
		need.Until, _ = pause.End()
	}
	switch {
	case unit.State == Failed:
		need.Next = unit.NextStep()
	case unit.State == Live && unit.Unhealthy != "":
		need.Detail = unit.Unhealthy
	case unit.State == Live, unit.State == Waiting, unit.State == Progressing:
		return nil
	}
	return need
}

// Match is a managed object, and its unit.
type Match struct {
	ID   object.ID `json:"id"`
	Unit object.ID `json:"unit"`
}

// Search finds the first managed objects whose kind, namespace and name contain a text.
func (c *Client) Search(ctx context.Context, text string) ([]Match, error) {
	const most = 30
	w, scope, err := c.look(ctx, "")
	matches := []Match{}
	for _, unit := range scope.units(w) {
		for _, id := range w.objects[unit].members() {
			if len(matches) < most && !id.IsUnit() && strings.Contains(strings.ToLower(id.String()), strings.ToLower(text)) {
				matches = append(matches, Match{id, unit})
			}
		}
	}
	return matches, err
}
