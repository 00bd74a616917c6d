package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"holdfast/internal/cluster"
	"holdfast/internal/health"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/source"
)

// Detail is all there is to see of one unit. What the person may not read is left out, and Notes says so.
type Detail struct {
	Unit
	Next      string            `json:"next,omitempty"`
	From      string            `json:"from,omitempty"`
	Members   []Member          `json:"members"`
	Findings  []journal.Finding `json:"findings"`
	Values    []Value           `json:"values"`
	Revisions []Revision        `json:"revisions"`
	Events    []Event           `json:"events"`
	Approvals []Approval        `json:"approvals"`
	// Resumable is set if the unit is paused, suspended or rolled back.
	Resumable bool     `json:"resumable,omitempty"`
	Remote    bool     `json:"remote,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// Member is one object of a unit.
type Member struct {
	ID object.ID `json:"id"`
	// Health is Healthy, Progressing or Failed, or "" if it is not known.
	Health string `json:"health,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Revision is something that a unit can be rolled back to, or is at.
type Revision struct {
	// To is what [Client.Rollback] takes.
	To      string    `json:"to"`
	Status  string    `json:"status"`
	Chart   string    `json:"chart,omitempty"`
	Commit  string    `json:"commit,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	Current bool      `json:"current,omitempty"`
}

const (
	mostMembers  = 300
	mostExplains = 5
	mostEvents   = 15
)

// Describe looks at one unit closely.
func (c *Client) Describe(ctx context.Context, target string) (Detail, error) {
	w, scope, err := c.look(ctx, target)
	if err != nil {
		return Detail{}, err
	}
	id := scope.Target
	if !id.IsUnit() {
		return Detail{}, fmt.Errorf("%s is no unit; name a Kustomization or a HelmRelease", target)
	}
	r := w.objects[id]
	d := Detail{Unit: w.unit(id), From: w.from(id), Approvals: r.approvals(id), Remote: r.Spec.KubeConfig != nil}
	d.Resumable = r.Spec.Suspend || object.PauseOf(r.Annotations, time.Now()) != nil || r.condition(journal.OutdatedCondition).Reason == journal.RolledBackReason
	if d.State == Failed {
		d.Next = d.NextStep()
	}
	secrets := c.secretsOf(ctx, w, id)
	if d.Members = c.members(ctx, r, secrets); len(d.Members) < d.Objects {
		d.Notes = append(d.Notes, fmt.Sprintf("Only the first %d objects are listed.", mostMembers))
	}
	if err := c.readJournal(ctx, &d); err != nil {
		d.Notes = append(d.Notes, "Drift and the timeline are not shown: "+err.Error())
	}
	if d.Revisions = c.revisions(ctx, id, r); id.Is(object.HelmRelease) {
		if d.Values, err = c.values(ctx, id, secrets); err != nil {
			d.Notes = append(d.Notes, "Values are not shown: "+err.Error())
		}
	}
	return d, ctx.Err()
}

// secretsOf returns the values to mask in what a unit is made of, or nil if they cannot be known.
func (c *Client) secretsOf(ctx context.Context, w world, unit object.ID) *object.Secrets {
	secrets := &object.Secrets{}
	line := append([]object.ID{unit}, w.ancestors(unit)...)
	top := line[len(line)-1]
	if parent, labelled := object.LabelledOwner(object.Kustomization, w.objects[top].Labels); labelled && !slices.Contains(line, parent) {
		return nil
	}
	if !w.readsSecrets(unit) {
		return secrets
	}
	records, err := record.Load(ctx, c.api.Core.Secrets(c.System))
	if err != nil {
		return nil
	}
	for _, id := range line {
		if _, recorded := records.Header(id); !recorded {
			return nil
		}
		secrets.Add(records.Secrets(id).Values()...)
	}
	return secrets
}

func (c *Client) members(ctx context.Context, r *resource, secrets *object.Secrets) []Member {
	ids := r.members()
	members := make([]Member, min(len(ids), mostMembers))
	checks, _ := health.NewChecks(r.Spec.HealthCheckExprs) // the unit's status has the error
	var group errgroup.Group
	var explained atomic.Int32
	group.SetLimit(16)
	for i := range members {
		m := &members[i]
		if m.ID = ids[i]; r.Spec.KubeConfig != nil {
			continue
		}
		group.Go(func() error {
			live, err := c.api.Get(ctx, m.ID, "")
			if err != nil {
				m.Reason = "you may not read it, or the cluster does not answer"
				return nil
			}
			status := checks.Of(live)
			m.Health = map[health.State]string{health.Healthy: "Healthy", health.Progressing: "Progressing", health.Failed: "Failed"}[status.State]
			if live == nil && m.ID.Is(object.Job) {
				m.Health, m.Reason = "", "gone, as a finished Job may be"
			} else if status.State != health.Healthy && secrets != nil {
				if explained.Add(1) <= mostExplains {
					status.Reason = strings.TrimSuffix(status.Reason+", "+cluster.Explain(ctx, c.api, m.ID), ", ")
				}
				m.Reason = secrets.Mask(status.Reason)
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return members
}

func (c *Client) readJournal(ctx context.Context, d *Detail) error {
	stored, err := c.api.Get(ctx, object.NewID(object.ConfigMap, d.ID.Namespace, journal.Name(d.ID)), "v1")
	if err != nil || stored == nil {
		return err
	}
	data, _, _ := unstructured.NestedStringMap(stored.Object, "data")
	j, err := journal.Read(data)
	for _, entry := range j.Entries[max(0, len(j.Entries)-mostEvents):] {
		d.Events = append(d.Events, Event{d.ID, entry})
	}
	d.Findings = j.Findings
	return err
}

// revisions lists them newest first. Only Helm's storage knows the commits of a release, and the status stands in for it.
func (c *Client) revisions(ctx context.Context, id object.ID, r *resource) (revisions []Revision) {
	history := r.Status.History
	if id.Is(object.HelmRelease) && len(history) > 0 && r.Spec.KubeConfig == nil {
		marks, _ := release.Marks(ctx, c.api, r.Status.StorageNamespace, history[0].Name) // as said
		for _, m := range marks {
			revisions = append(revisions, Revision{strconv.Itoa(m.Version), m.Status, m.Chart, m.Commit, m.Time, m.Status == "deployed"})
		}
		if revisions != nil {
			return revisions
		}
	}
	for _, entry := range history {
		if commit := entry.Metadata["revision"]; commit != "" {
			revisions = append(revisions, Revision{fmt.Sprintf("%.12s", source.Hash(commit)), entry.LastReconciledStatus, "", commit, entry.FirstReconciled.Time, commit == r.Status.LastAppliedRevision})
		} else {
			revisions = append(revisions, Revision{strconv.Itoa(entry.Version), entry.Status, entry.ChartVersion, "", entry.LastDeployed.Time, entry.Status == "deployed"})
		}
	}
	return revisions
}
