package source

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	firstPause   = time.Second
	longestPause = time.Hour
)

// Throttled means that a host has asked for fewer requests.
type Throttled struct {
	Host  string
	Until time.Time
}

func (t Throttled) Error() string {
	return fmt.Sprintf("%s asks for fewer requests; it is left alone for a while", t.Host)
}

// hosts makes all the sources of one host back off together. The zero value is ready.
type hosts struct {
	mu     sync.Mutex
	paused map[string]pause
}

type pause struct {
	until  time.Time
	length time.Duration
}

func (h *hosts) admit(host string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if until := h.paused[host].until; time.Now().Before(until) {
		return Throttled{host, until}
	}
	return nil
}

// note learns from an answer, and returns an error if that asks for a pause.
func (h *hosts) note(host string, response *http.Response) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	length, asked := pauseAfter(response, h.paused[host].length, now)
	if !asked {
		if !now.Before(h.paused[host].until) {
			delete(h.paused, host)
		}
		return nil
	}
	if h.paused == nil {
		h.paused = map[string]pause{}
	}
	h.paused[host] = pause{now.Add(length), length}
	return Throttled{host, now.Add(length)}
}

// pauseAfter returns how long an answer asks us to stay away: Retry-After, or else twice the last pause.
func pauseAfter(response *http.Response, last time.Duration, now time.Time) (time.Duration, bool) {
	header, length := response.Header.Get("Retry-After"), min(2*last, 5*time.Minute)
	if response.StatusCode != http.StatusTooManyRequests && (response.StatusCode < http.StatusBadRequest || header == "") {
		return 0, false
	}
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		length = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		length = at.Sub(now)
	}
	return min(max(length, firstPause), longestPause), true
}
