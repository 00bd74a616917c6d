package object

import (
	"fmt"
	"time"
)

// The annotations of a pause. Only the first is needed.
const (
	PausedUntil = "holdfast.dev/paused-until" // an RFC 3339 time, or Forever
	PausedBy    = "holdfast.dev/paused-by"
	PauseReason = "holdfast.dev/pause-reason"
	Forever     = "forever"
)

// Pause is a person's request to leave an object or a unit alone.
type Pause struct {
	// Until is the annotation's text.
	Until  string `json:"until"`
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// PauseOf returns the pause that annotations ask for at the given time, or nil.
// A time that cannot be read pauses for ever: whoever wrote it meant to protect an edit.
func PauseOf(annotations map[string]string, now time.Time) *Pause {
	pause := &Pause{Until: annotations[PausedUntil], By: annotations[PausedBy], Reason: annotations[PauseReason]}
	if end, ends := pause.End(); pause.Until == "" || ends && !now.Before(end) {
		return nil
	}
	return pause
}

// End returns when the pause ends by itself, if it does.
func (p Pause) End() (time.Time, bool) {
	end, err := time.Parse(time.RFC3339, p.Until)
	return end, err == nil
}

func (p Pause) String() string {
	text := "paused"
	if p.By != "" {
		text += " by " + p.By
	}
	switch _, ends := p.End(); {
	case ends:
		text += " until " + p.Until
	case p.Until == Forever:
		text += " until resumed"
	default:
		text += fmt.Sprintf(" until resumed, as %s=%q is not a time like 2030-01-02T15:04:05Z", PausedUntil, p.Until)
	}
	if p.Reason != "" {
		text += fmt.Sprintf(": %q", p.Reason)
	}
	return text
}
