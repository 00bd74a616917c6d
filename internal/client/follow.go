package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"holdfast/internal/object"
	"holdfast/internal/preview"
	"holdfast/internal/record"
	"holdfast/internal/source"
)

// StatusOptions adjusts a status.
type StatusOptions struct {
	// Commit, if set, is the hash that has to be live, alone or as part of a later commit.
	Commit string
	// Checkout tells which sources that commit is for, and what comes after it.
	Checkout preview.Checkout
	// Wait returns only once the verdict is final.
	Wait bool
	// Each, if set, hears of every new status until the context ends.
	Each func(Status)
	// Objects lists the objects of each unit.
	Objects bool
}

// settling is longer than a unit works before its status shows it. A verdict that has stood so long hides no work.
const settling = 1500 * time.Millisecond

// Status reports on a target. With [ErrNoReconciler] it still returns what was last written.
func (c *Client) Status(ctx context.Context, target string, options StatusOptions) (Status, error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	v, err := c.follow(following)
	if err != nil {
		return Status{}, err
	}
	scope, err := c.resolve(v.world(), target)
	if err != nil {
		return Status{}, err
	}
	scope.readable = v.namespace
	var last Status
	var since, checkedAt time.Time
	for {
		w := v.world()
		status, err := options.status(w, scope)
		if target == "" && options.Commit == "" {
			status.Policies = w.policiesIn(c.Namespace)
		}
		if err == nil && time.Since(checkedAt) > 5*time.Second {
			_, err = c.reconciler(ctx)
			checkedAt = time.Now()
		}
		if err == nil && len(status.Units) == 0 && !options.Wait {
			err = scope.errNoUnits()
		}
		if status.State != last.State {
			since = time.Now()
		}
		if options.Each != nil && !reflect.DeepEqual(status, last) {
			options.Each(status)
		}
		if last = status; ctx.Err() != nil {
			return status, nil
		}
		if err != nil || options.final(status, time.Since(since)) {
			status.Owners = c.owners(ctx, w, scope)
			return status, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(settling / 6):
		}
	}
}

// final reports whether a verdict that has stood for so long is the answer.
func (o StatusOptions) final(status Status, stood time.Duration) bool {
	busy := slices.ContainsFunc(status.Units, func(unit Unit) bool { return unit.State == Waiting || unit.State == Progressing })
	switch {
	case o.Wait:
		return stood > settling && len(status.Units) > 0 && (!busy || status.State == Failed && stood > settling+failureGrace)
	case o.Each != nil:
		return false
	}
	// A release's status does not name its commit, so only time tells that none is about to be upgraded.
	return o.Commit == "" || status.State != Live || stood > settling ||
		!slices.ContainsFunc(status.Units, func(unit Unit) bool { return unit.ID.Is(object.HelmRelease) })
}

func (o StatusOptions) status(w world, scope Scope) (Status, error) {
	units := scope.units(w)
	var sources []object.ID
	if o.Commit != "" {
		if sources = w.sourcesOf(o.Commit, o.Checkout); sources == nil {
			return Status{}, errors.New("no GitRepository that you may read follows a branch of this repository")
		}
		units = slices.DeleteFunc(units, func(id object.ID) bool { _, _, fed := w.feeder(id, sources); return !fed })
	}
	status := w.status(append(w.brokenAbove(units), units...))
	status.State, status.Commit = Live, o.Commit
	contains := memo(func(revision string) bool { return o.Checkout.Contains(source.Hash(revision), o.Commit) })
	for i := range status.Units {
		unit := &status.Units[i]
		if _, from, fed := w.feeder(unit.ID, sources); fed && !contains(w.objects[from].Status.Artifact.Revision) {
			// Whatever the unit says is about another commit.
			if state, detail := w.linkState(from); state != Live {
				unit.State, unit.Detail = state, fmt.Sprintf("%s: %s", from, detail)
			} else {
				unit.State, unit.Detail = Waiting, fmt.Sprintf("%s is at %s, which is not known to contain it", from, Short(w.objects[from].Status.Artifact.Revision))
			}
		}
		if o.Objects {
			unit.Inventory = w.objects[unit.ID].members()
		}
		status.State = graver(status.State, unit.State)
	}
	return status, nil
}

// sourcesOf lists the GitRepositories that a commit is meant for.
func (w world) sourcesOf(commit string, checkout preview.Checkout) []object.ID {
	if checkout.Has(commit) {
		return w.fedBy(checkout)
	}
	var all, there []object.ID
	for id, r := range w.objects {
		if id.Is(object.GitRepository) && r.branch() != "" {
			if all = append(all, id); strings.HasPrefix(source.Hash(r.Status.Artifact.Revision), commit) {
				there = append(there, id)
			}
		}
	}
	if there != nil {
		return there
	}
	return all
}

func memo(compute func(string) bool) func(string) bool {
	known := map[string]bool{}
	return func(key string) bool {
		if _, seen := known[key]; !seen {
			known[key] = compute(key)
		}
		return known[key]
	}
}

// Owner is one link from an object up to Git.
type Owner struct {
	ID object.ID `json:"id"`
	// Origin is where the next link declares it, if the records may be read.
	Origin object.Origin `json:"origin,omitzero"`
	// From is the address and path that a unit reads.
	From string `json:"from,omitempty"`
}

// owners lists the target, and each unit above it.
func (c *Client) owners(ctx context.Context, w world, scope Scope) []Owner {
	if scope.Target == (object.ID{}) {
		return nil
	}
	chain := []object.ID{scope.Target}
	if scope.Owner != (object.ID{}) {
		chain = append(chain, scope.Owner)
	}
	chain = append(chain, w.ancestors(chain[len(chain)-1])...)
	records, err := record.Load(ctx, c.api.Core.Secrets(c.System))
	if err != nil {
		records = record.Empty()
	}
	owners := make([]Owner, len(chain))
	for i, id := range chain {
		_, entry, _ := records.Owner(id)
		owners[i] = Owner{ID: id, Origin: entry.Origin, From: w.from(id)}
	}
	return owners
}

// from gives the address and the path that a unit reads.
func (w world) from(id object.ID) string {
	origins := w.origins(id)
	if len(origins) == 0 || !id.IsUnit() {
		return ""
	}
	var template helmv2.HelmChartTemplate
	_ = json.Unmarshal(w.objects[id].Spec.Chart, &template) // only a release has one
	return strings.TrimSpace(object.WithoutPassword(w.objects[origins[0]].Spec.URL) + " " + w.objects[id].Spec.Path + template.Spec.Chart)
}

// Targets lists the ways to name what there is, for a shell to complete. Managed objects come once a kind has been typed.
func (c *Client) Targets(ctx context.Context, typed string, name func(object.ID) string) ([]string, error) {
	w, _, err := c.look(ctx, "")
	var targets []string
	for id, r := range w.objects {
		if c.Namespace != "" && id.Namespace != c.Namespace {
			continue
		}
		if strings.Contains(typed, "/") {
			targets = append(targets, name(id), id.Namespace+"/"+id.Name)
			for _, member := range r.inventory() {
				targets = append(targets, name(member), strings.ToLower(member.Kind)+"/"+member.Name)
			}
		} else if id.IsUnit() {
			targets = append(targets, id.Name)
		}
	}
	slices.Sort(targets)
	return slices.DeleteFunc(slices.Compact(targets), func(target string) bool { return !strings.HasPrefix(target, typed) }), err
}
