package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"holdfast/internal/client"
	"holdfast/internal/object"
)

// colour is an ANSI foreground. All have two digits, so painted columns stay aligned.
type colour int

const (
	red, green, yellow, uncoloured colour = 31, 32, 33, 39
)

func (s *session) paint(c colour, text string) string {
	if c == 0 || s.Width == 0 || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, text)
}

func colourOf(state client.State) colour {
	switch state {
	case client.Live:
		return green
	case client.Failed, client.Drifted:
		return red
	}
	return yellow
}

// ticker shows what a sync is waiting for: in one line that it rewrites on a terminal, and in plain lines in a pipe.
type ticker struct {
	*session
	started time.Time
	shown   bool
	told    map[object.ID]time.Time
}

const (
	// worthTelling is how long a sync runs before a pipe hears of its progress, and tellEvery how often after that.
	worthTelling = 2 * time.Second
	tellEvery    = 15 * time.Second
)

func (t *ticker) update(status client.Status) {
	var line string
	live := 0
	for _, unit := range status.Units {
		if unit.State == client.Live {
			live++
		}
		if unit.State != client.Progressing && unit.State != client.Waiting {
			continue
		}
		// The last is the deepest, and so nearest to the cause.
		line = client.Name(unit.ID) + "  " + plain(unit.Detail)
		if t.Width == 0 && unit.Detail != client.Unanswered && time.Since(t.started) > worthTelling && time.Since(t.told[unit.ID]) > tellEvery {
			t.told[unit.ID] = time.Now()
			say(t.Err, "%s", line)
		}
	}
	if t.Width > 0 && t.output == "" {
		text := []rune(strings.TrimSpace(fmt.Sprintf("%d/%d live, %.0fs  %s", live, len(status.Units), time.Since(t.started).Seconds(), line)))
		_, _ = fmt.Fprintf(t.Out, "\r\x1b[K%s", string(text[:min(len(text), t.Width-1)])) // as in say
		t.shown = true
	}
}

// clear makes room for a line that stays.
func (t *ticker) clear() {
	if t.shown {
		_, _ = fmt.Fprint(t.Out, "\r\x1b[K") // as in say
		t.shown = false
	}
}
