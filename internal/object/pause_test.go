package object

import (
	"testing"
	"time"
)

func TestPauseOf(t *testing.T) {
	now := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	for until, want := range map[string]string{
		"":                          "",
		"2030-01-02T12:00:00Z":      "",
		"2030-01-02T13:00:00+02:00": "",
		"2030-01-02T12:00:01Z":      `paused by ann until 2030-01-02T12:00:01Z: "outage"`,
		Forever:                     `paused by ann until resumed: "outage"`,
		"2h":                        `paused by ann until resumed, as holdfast.dev/paused-until="2h" is not a time like 2030-01-02T15:04:05Z: "outage"`,
	} {
		var got string
		if pause := PauseOf(map[string]string{PausedUntil: until, PausedBy: "ann", PauseReason: "outage"}, now); pause != nil {
			got = pause.String()
		}
		if got != want {
			t.Errorf("until %q: got %q, want %q", until, got, want)
		}
	}
}
