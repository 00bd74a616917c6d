package drift

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdfast/internal/object"
)

// Change is one difference. Its values are in the clear: see [Verdict.Show].
type Change struct {
	Path          Path
	Edit          Edit
	Applied, Live any
	// By is the field manager that made the change, or "" if nobody is known.
	By     string
	At     time.Time
	Action Action
	// Why gives the reason for an action other than Restore.
	Why string
}

// within reports whether the change is at or below path. The empty path holds only a deletion.
func (c Change) within(path Path) bool {
	return c.Path.under(path) && (len(path) > 0 || c.Edit == Deleted)
}

// Credit names the authors of the changes that an earlier verdict knew. A heal
// takes a hand's fields over before it writes, so one that fails erases them.
func (v Verdict) Credit(earlier Verdict) Verdict {
	credited := slices.Clone(v)
	for i, c := range v {
		for _, first := range earlier {
			if c.By == "" && len(c.Path) == len(first.Path) && c.Path.under(first.Path) && equal(c.Live, first.Live) {
				credited[i].By, credited[i].At = first.By, first.At
			}
		}
	}
	return credited
}

// Valueless returns the changes without what is live.
func (v Verdict) Valueless() Verdict {
	bare := slices.Clone(v)
	for i := range bare {
		bare[i].Live = nil
	}
	return bare
}

// Outcome divides the changes that a write was to undo into those that are gone
// from the server's answer, and those that it kept, as it keeps a node port.
func (v Verdict) Outcome(answer *object.Object) (undone, kept Verdict) {
	for _, c := range v {
		if c.Edit != Deleted && equal(c.Live, c.Path.get(answer.Object)) {
			c.Action, c.Why = Report, "the server keeps it"
			kept = append(kept, c)
		} else {
			undone = append(undone, c)
		}
	}
	return undone, kept
}

// Field is a change that is safe to show.
type Field struct {
	Path    string    `json:"path,omitempty"`
	Edit    Edit      `json:"edit"`
	Applied string    `json:"applied,omitempty"`
	Live    string    `json:"live,omitempty"`
	By      string    `json:"by,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Action  Action    `json:"action"`
	Why     string    `json:"why,omitempty"`
}

func (f Field) String() string {
	return strings.TrimSpace(strings.TrimSuffix(fmt.Sprintf("%s %s by %s", f.Path, f.Edit, f.By), " by "))
}

const longestValue = 200

// Show returns the changes of an object with secrets masked and long values cut.
func (v Verdict) Show(id object.ID, secrets *object.Secrets) []Field {
	fields := make([]Field, len(v))
	for i, c := range v {
		// An annotation of a Secret can hold a copy of its data, as kubectl apply's does.
		hidden := id.Is(object.Secret) && !c.Path.under(Fields("metadata", "labels"))
		fields[i] = Field{
			Path: secrets.Mask(c.Path.String()), Edit: c.Edit, By: c.By, At: c.At, Action: c.Action, Why: c.Why,
			Applied: showValue(c.Applied, hidden, secrets), Live: showValue(c.Live, hidden, secrets),
		}
	}
	return fields
}

func showValue(value any, hidden bool, secrets *object.Secrets) string {
	if value == nil {
		return ""
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if hidden || encoder.Encode(maskStrings(value, secrets)) != nil {
		return object.Masked
	}
	text := []rune(secrets.Mask(strings.TrimSpace(encoded.String())))
	if len(text) > longestValue {
		return string(text[:longestValue]) + "…"
	}
	return string(text)
}

// maskStrings masks a value before it is encoded, since JSON's escapes can disguise a secret.
func maskStrings(value any, secrets *object.Secrets) any {
	switch value := value.(type) {
	case string:
		return secrets.Mask(value)
	case []any:
		masked := make([]any, len(value))
		for i, item := range value {
			masked[i] = maskStrings(item, secrets)
		}
		return masked
	case map[string]any:
		masked := make(map[string]any, len(value))
		for name, child := range value {
			masked[name] = maskStrings(child, secrets)
		}
		return masked
	}
	return value
}
