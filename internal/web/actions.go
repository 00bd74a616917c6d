package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"holdfast/internal/client"
	"holdfast/internal/object"
)

// action is what a person wants done. It is previewed first, and then sent again with the approvals that the preview showed.
type action struct {
	Verb   string `json:"verb"`
	Target string `json:"target"`
	// For is a duration or "forever", and To a revision.
	For       string            `json:"for"`
	To        string            `json:"to"`
	Reason    string            `json:"reason"`
	Approvals []client.Approval `json:"approvals"`
}

// effect is what an action would do.
type effect struct {
	Command string   `json:"command"`
	Says    []string `json:"says"`
	// Undoes lists the edits that would go, and Reverts what has happened since the revision to go back to.
	Undoes    []client.Difference `json:"undoes,omitempty"`
	Reverts   []client.Event      `json:"reverts,omitempty"`
	Approvals []client.Approval   `json:"approvals,omitempty"`
}

func actionOf(r *http.Request) (a action, err error) {
	if err = json.NewDecoder(r.Body).Decode(&a); err != nil {
		return a, err
	}
	if !slices.Contains([]string{"sync", "pause", "resume", "rollback", "approve"}, a.Verb) || a.Target == "" && a.Verb != "sync" {
		return a, fmt.Errorf("there is no action %q on %q", a.Verb, a.Target)
	}
	return a, nil
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// command is the same action, as a shell takes it.
func (a action) command() string {
	words := []string{"holdfast", a.Verb, a.Target}
	if a.For == object.Forever {
		words = append(words, "--forever")
	} else if a.For != "" {
		words = append(words, "--for", a.For)
	}
	if a.To != "" {
		words = append(words, "--to", a.To)
	}
	if a.Reason != "" {
		words = append(words, "--reason", a.Reason)
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func (s server) preview(r *http.Request) (e effect, err error) {
	a, err := actionOf(r)
	if err != nil {
		return e, err
	}
	ctx := r.Context()
	switch e.Command = a.command(); a.Verb {
	case "sync":
		e.Says = []string{"Fetches now, applies what is new, and checks every live object. Pauses stay."}
		err = s.previewUndoing(ctx, a, &e)
	case "resume":
		e.Says = []string{"Ends the pause, the suspension or the rollback, and applies what Git has now."}
		err = s.previewUndoing(ctx, a, &e)
	case "pause":
		e.Says = []string{"Leaves it alone: no heal, no commit and no deletion reaches it. Everything else goes on, nested units too."}
		if a.For != object.Forever {
			e.Says = append(e.Says, "After "+a.For+", edits are undone and the newest commit is applied.")
		}
	case "approve":
		if e.Approvals, err = s.Approvals(ctx, a.Target); len(e.Approvals) == 0 && err == nil {
			err = errors.New("nothing here waits for approval")
		}
		e.Says = []string{"Allows exactly this. If the unit has moved on by then, it allows nothing."}
	case "rollback":
		err = s.previewRollback(ctx, a, &e)
	}
	return e, err
}

func (s server) previewUndoing(ctx context.Context, a action, e *effect) error {
	report, err := s.Drift(ctx, a.Target, client.DriftOptions{})
	e.Undoes = slices.DeleteFunc(report.Differences, func(d client.Difference) bool {
		return !d.Unit.IsUnit() || !d.Drifted() || a.Verb == "sync" && !d.Fixable()
	})
	if e.Says = append(e.Says, report.Skipped...); len(e.Undoes) == 0 {
		e.Says = append(e.Says, "It undoes no edit.")
	}
	return err
}

func (s server) previewRollback(ctx context.Context, a action, e *effect) error {
	detail, err := s.Describe(ctx, a.Target)
	i := slices.IndexFunc(detail.Revisions, func(revision client.Revision) bool { return revision.To == a.To })
	if err != nil || i < 0 {
		return cmp.Or(err, errors.New("no earlier revision is known"))
	}
	e.Says = []string{"Goes back to " + a.To + ", and heals to that until a commit changes the unit, or someone resumes it. Git is not changed."}
	if i > 0 {
		// The time of a revision is cut to whole seconds, so its own entry may seem to come later.
		own := detail.Revisions[i].Commit
		e.Reverts = slices.DeleteFunc(detail.Events, func(event client.Event) bool {
			return event.Time.Before(detail.Revisions[i-1].Time.Add(-time.Second)) || event.Revision == "" || event.Revision == own
		})
	}
	return nil
}

// outcome is how an action has ended.
type outcome struct {
	State   client.State   `json:"state"`
	Says    string         `json:"says"`
	Events  []client.Event `json:"events,omitempty"`
	Trouble []client.Unit  `json:"trouble,omitempty"`
}

func (s server) act(r *http.Request) (o outcome, err error) {
	a, err := actionOf(r)
	if err != nil {
		return o, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Minute)
	defer cancel()
	options := client.SyncOptions{Happened: func(event client.Event) { o.Events = append(o.Events, event) }}
	switch a.Verb {
	case "pause":
		return s.pause(ctx, a)
	case "resume":
		options.FetchFirst, options.First = true, func() error { _, err := s.Resume(ctx, a.Target); return err }
	case "rollback":
		options.First = func() error { _, err := s.Rollback(ctx, a.Target, a.To, a.Reason); return err }
	case "approve":
		options.First = func() error { return s.Approve(ctx, a.Approvals...) }
	}
	status, err := s.Sync(ctx, a.Target, options)
	o.State, o.Says = status.State, status.Verdict()
	o.Trouble = slices.DeleteFunc(status.Units, func(unit client.Unit) bool { return unit.State == client.Live })
	return o, err
}

func (s server) pause(ctx context.Context, a action) (outcome, error) {
	var until time.Time
	if period, err := time.ParseDuration(a.For); err == nil && period > 0 {
		until = time.Now().Add(period)
	} else if a.For != object.Forever {
		return outcome{}, fmt.Errorf("%q is no length of time; write it like 30m", a.For)
	}
	id, pause, err := s.Pause(ctx, a.Target, until, a.Reason)
	return outcome{State: client.Paused, Says: fmt.Sprintf("%s is %s", id, pause)}, err
}
