package permit

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a container image need not have the zones

	"github.com/robfig/cron/v3"
)

// window is a span of time that starts again and again.
type window struct {
	allow  bool
	starts cron.Schedule
	length time.Duration
	zone   *time.Location
}

type windows []window

var windowLine = regexp.MustCompile(`^(allow|deny)\s+(\S+(?:\s+\S+){4})\s+for\s+(\S+)(?:\s+in\s+(\S+))?$`)

func parseWindows(text string) (all windows, err error) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		parts := windowLine.FindStringSubmatch(line)
		if parts == nil {
			return nil, fmt.Errorf("%q is not a window; write it like: allow 0 9 * * mon-fri for 8h in Europe/Berlin", line)
		}
		w := window{allow: parts[1] == "allow"}
		if w.starts, err = cron.ParseStandard(parts[2]); err != nil {
			return nil, fmt.Errorf("%q: %w; correct the schedule", line, err)
		}
		if w.length, err = time.ParseDuration(parts[3]); err != nil || w.length <= 0 {
			return nil, fmt.Errorf("%q: write its length like 8h or 90m", line)
		}
		if w.zone, err = time.LoadLocation(parts[4]); err != nil {
			return nil, fmt.Errorf("%q: there is no such time zone; write it like Europe/Berlin", line)
		}
		all = append(all, w)
	}
	return all, nil
}

// span returns the first occurrence that ends after the given time. Its start is zero if there is none.
func (w window) span(at time.Time) (start, end time.Time) {
	start = w.starts.Next(at.Add(-w.length).In(w.zone))
	return start, start.Add(w.length)
}

func (w window) covers(at time.Time) bool {
	start, _ := w.span(at)
	return !start.IsZero() && !start.After(at)
}

// open reports whether no window denies, and one allows if any could.
func (all windows) open(at time.Time) bool {
	restricted, allowed := false, false
	for _, w := range all {
		if !w.allow && w.covers(at) {
			return false
		}
		restricted, allowed = restricted || w.allow, allowed || w.allow && w.covers(at)
	}
	return allowed || !restricted
}

// mostEdges bounds the search through windows that start every minute.
const mostEdges = 20_000

// next returns the first open moment within a year. It is the start of a window that allows, or the end of one that denies.
func (all windows) next(at time.Time) (time.Time, bool) {
	horizon := at.AddDate(1, 0, 1)
	for range mostEdges {
		edge := horizon
		for _, w := range all {
			start, candidate := w.span(at)
			if w.allow {
				candidate = w.starts.Next(at.In(w.zone))
			}
			if !start.IsZero() && candidate.After(at) && candidate.Before(edge) {
				edge = candidate
			}
		}
		if at = edge; at.Equal(horizon) || all.open(at) {
			break
		}
	}
	return at, at.Before(horizon) && all.open(at)
}
