package alert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	attempts = 4
	// longestWait is the window of GitHub's rate limit, which may ban whoever comes back early. A service that asks for more is given up on.
	longestWait = time.Hour
)

// answer is how one attempt has ended. Status is 0 if the service has not answered.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// retryAfter says whether to try again, and when.
func (a answer) retryAfter(attempt int, now time.Time) (wait time.Duration, again bool) {
	// GitHub throttles with 403 too, and GitLab answers 409 to two statuses at once.
	spent, secondary := a.header.Get("X-Ratelimit-Remaining") == "0", bytes.Contains(a.body, []byte("secondary rate limit"))
	throttled := a.status == http.StatusTooManyRequests || a.status == http.StatusForbidden && (spent || secondary || a.header.Get("Retry-After") != "")
	if again = throttled || a.status == 0 || a.status >= 500 || a.status == http.StatusConflict || a.status == http.StatusRequestTimeout; !again {
		return 0, false
	}
	// Telegram and older Matrix servers name the time in the body.
	var said struct {
		Milliseconds float64 `json:"retry_after_ms"`
		Parameters   struct {
			Seconds float64 `json:"retry_after"`
		}
	}
	_ = json.Unmarshal(a.body, &said) // most do not
	seconds, _ := strconv.ParseFloat(a.header.Get("Retry-After"), 64)
	if date, err := http.ParseTime(a.header.Get("Retry-After")); err == nil {
		seconds = date.Sub(now).Seconds()
	} else if reset, err := strconv.ParseInt(a.header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && spent && seconds == 0 {
		seconds = float64(reset - now.Unix() + 1)
	}
	switch seconds = cmp.Or(seconds, said.Parameters.Seconds, said.Milliseconds/1000); {
	case seconds > (longestWait + time.Minute).Seconds(): // clocks differ
		return 0, false
	case seconds > 0:
		wait = time.Duration(seconds * float64(time.Second))
	case secondary:
		wait = time.Minute << attempt
	case throttled:
		// Google Chat and Opsgenie count by the minute, so the last wait outlasts one.
		wait = time.Second << (3 * attempt)
	default:
		wait = time.Second << (2 * attempt)
	}
	return wait, attempt+1 < attempts
}

// send makes the request, again and again if that may help. Its error holds no part of the address but the host.
func (r request) send(ctx context.Context, client *http.Client) error {
	for attempt := 0; ; attempt++ {
		got, err := r.try(ctx, client)
		wait, again := got.retryAfter(attempt, time.Now())
		if err == nil || !again {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(wait):
		}
	}
}

func (r request) try(ctx context.Context, client *http.Client) (got answer, err error) {
	sent, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return answer{status: http.StatusBadRequest}, errors.New("its address is no URL")
	}
	sent.Header = r.header
	response, err := client.Do(sent)
	if err != nil {
		return got, fmt.Errorf("%s does not answer: %w", r.url.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	got, why := answer{status: response.StatusCode, header: response.Header}, ""
	got.body, _ = io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status has come
	if r.judge != nil && got.status/100 == 2 {
		var status int
		status, why = r.judge(got.body)
		got.status = cmp.Or(status, got.status)
	}
	if got.status/100 != 2 {
		return got, fmt.Errorf("%s answers %s", r.url.Host, clip(cmp.Or(why, fmt.Sprint(got.status, " ", http.StatusText(got.status))), 100))
	}
	return got, nil
}
