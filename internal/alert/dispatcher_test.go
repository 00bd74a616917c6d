package alert

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
)

// standIn is a cluster with one Alert and one Provider, and the service behind that. It opens no socket, so it runs on synctest's clock.
type standIn struct {
	*Dispatcher
	kind    string
	handler http.HandlerFunc
	began   time.Time

	mu        sync.Mutex
	suspended bool
	calls     []call
	warnings  []string
}

type call struct {
	at   time.Duration
	body string
}

func standInFor(t *testing.T, kind string, handler http.HandlerFunc) *standIn {
	s, usual := &standIn{kind: kind, handler: handler, began: time.Now()}, http.DefaultTransport
	http.DefaultTransport, s.Dispatcher = s, NewDispatcher(s, nil, false)
	t.Cleanup(func() {
		synctest.Wait()
		http.DefaultTransport = usual
	})
	go s.Run(t.Context())
	return s
}

func accept(http.ResponseWriter, *http.Request) {}

// pass moves the clock on, and returns the calls that have come since it was last asked.
func (s *standIn) pass(d time.Duration) (calls []call) {
	<-time.After(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	calls, s.calls = s.calls, nil
	return calls
}

func (s *standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.calls = append(s.calls, call{time.Since(s.began), string(body)})
	s.mu.Unlock()
	response := httptest.NewRecorder()
	s.handler(response, r)
	return response.Result(), r.Context().Err()
}

func (s *standIn) Alerts() []*v1beta3.Alert {
	s.mu.Lock()
	defer s.mu.Unlock()
	return []*v1beta3.Alert{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", UID: "alert"}, Spec: v1beta3.AlertSpec{
		Suspend: s.suspended, EventSources: []notificationv1.CrossNamespaceObjectReference{{Kind: "Kustomization", Name: "*"}},
	}}}
}

func (s *standIn) Provider(object.ID) *v1beta3.Provider {
	return &v1beta3.Provider{Spec: v1beta3.ProviderSpec{Type: s.kind, Channel: "7", SecretRef: &meta.LocalObjectReference{Name: "login"}}}
}

func (s *standIn) Read(context.Context, object.ID) (map[string][]byte, error) {
	return map[string][]byte{"address": []byte("http://service.invalid/hidden/path"), "token": []byte("hidden-token")}, nil
}

func (s *standIn) Warn(_ *v1beta3.Alert, _, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, message)
}

func (s *standIn) Count(string) {}

func TestEachServiceIsRetriedByItsOwnRule(t *testing.T) {
	const secondary = `{"message":"You have exceeded a secondary rate limit."}`
	for _, test := range []struct {
		name, kind string
		status     int
		header     http.Header
		body       string
		// seconds is when each attempt is made.
		seconds []int
	}{
		{"flood", "telegram", 429, nil, `{"ok":false,"error_code":429,"parameters":{"retry_after":300}}`, []int{0, 300, 600, 900}},
		{"no chat", "telegram", 400, nil, `{"ok":false,"error_code":400}`, []int{0}},
		{"primary limit", "github", 403, http.Header{"X-Ratelimit-Remaining": {"0"}}, "", []int{0, 3601, 7202, 10803}},
		{"secondary limit with a time", "github", 403, http.Header{"Retry-After": {"90"}}, secondary, []int{0, 90, 180, 270}},
		{"secondary limit", "github", 403, nil, secondary, []int{0, 60, 180, 420}},
		{"secondary limit as 429", "github", 429, nil, secondary, []int{0, 60, 180, 420}},
		{"no right", "github", 403, http.Header{"X-Ratelimit-Remaining": {"4999"}}, "", []int{0}},
		{"too many statuses", "github", 422, nil, "", []int{0}},
		{"limit", "slack", 429, http.Header{"Retry-After": {"30"}}, "", []int{0, 30, 60, 90}},
		{"passing error", "slack", 200, nil, `{"ok":false,"error":"internal_error"}`, []int{0, 1, 5, 21}},
		{"lasting error", "slack", 200, nil, `{"ok":false,"error":"invalid_auth"}`, []int{0}},
		{"archived", "slack", 410, nil, "channel_is_archived", []int{0}},
		{"quota", "googlechat", 429, nil, "", []int{0, 1, 9, 73}},
		{"limit", "opsgenie", 429, nil, "", []int{0, 1, 9, 73}},
		{"redirect", "generic", 307, http.Header{"Location": {"/hidden/elsewhere"}}, "", []int{0}},
	} {
		t.Run(test.kind+" "+test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := standInFor(t, test.kind, func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("X-Ratelimit-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
					for name := range test.header {
						w.Header().Set(name, test.header.Get(name))
					}
					w.WriteHeader(test.status)
					fmt.Fprint(w, test.body)
				})
				s.Offer(failure("broken"))
				var seconds []int
				for _, c := range s.pass(4 * time.Hour) {
					seconds = append(seconds, int(c.at.Seconds()))
				}
				if !slices.Equal(seconds, test.seconds) || len(s.warnings) != 1 || strings.Contains(s.warnings[0], "hidden") {
					t.Errorf("it tries at %v, and warns %q", seconds, s.warnings)
				}
			})
		})
	}
}

func TestAServiceThatHangsHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := standInFor(t, "telegram", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		for i := range 2 * backlog {
			s.Offer(failure(fmt.Sprint(i)))
		}
		if waited := time.Since(s.began); waited > 0 {
			t.Errorf("offering has taken %s", waited)
		}
		if s.pass(2 * time.Minute); len(s.warnings) != 1 || strings.Contains(s.warnings[0], "hidden") {
			t.Errorf("it warns %q", s.warnings)
		}
	})
}

// stall returns a failure of this moment, which lasts until over is set.
func stall(over *atomic.Bool) Event {
	e := failure("broken")
	e.Timestamp, e.Lasts = metav1.Now(), func() bool { return !over.Load() }
	return e
}

func TestAlertmanagerIsRemindedWhileAFailureLasts(t *testing.T) {
	for name, end := range map[string]func(*standIn, *atomic.Bool){
		"the unit recovers or goes": func(_ *standIn, over *atomic.Bool) { over.Store(true) },
		"the Alert is suspended": func(s *standIn, _ *atomic.Bool) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.suspended = true
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var over atomic.Bool
				s := standInFor(t, "alertmanager", accept)
				s.Offer(stall(&over))
				calls := s.pass(time.Hour)
				for i, c := range calls {
					if c.at != time.Duration(i)*time.Minute || c.body != calls[0].body || strings.Contains(c.body, "endsAt") {
						t.Fatalf("call %d is %v", i, c)
					}
				}
				end(s, &over)
				if later := s.pass(time.Hour); len(calls) != 61 || len(later) != 0 {
					t.Errorf("%d calls come while it lasts, and %d afterwards", len(calls), len(later))
				}
			})
		})
	}
}

func TestOnlyTheLatestFailureIsRepeatedAndOnlyToAlertmanager(t *testing.T) {
	for kind, want := range map[string]int{"alertmanager": 10, "slack": 0, "pagerduty": 0} {
		synctest.Test(t, func(t *testing.T) {
			var over atomic.Bool
			s, next := standInFor(t, kind, accept), stall(&over)
			next.Metadata[Revision] = "next"
			s.Offer(stall(&over))
			s.Offer(next)
			// The status says so only after the first reminder is due.
			over.Store(true)
			s.pass(remindEvery)
			over.Store(false)
			if calls := s.pass(10 * time.Minute); len(calls) != want || want > 0 && !strings.Contains(calls[0].body, `"revision":"next"`) {
				t.Errorf("%s gets %v", kind, calls)
			}
		})
	}
}

func TestRemindersDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var over atomic.Bool
		s := standInFor(t, "alertmanager", func(w http.ResponseWriter, _ *http.Request) {
			if !over.Load() {
				w.Header().Set("Retry-After", "610")
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		s.Offer(stall(&over))
		s.pass(time.Hour)
		over.Store(true)
		if calls := s.pass(time.Hour); len(calls) > 2 {
			t.Errorf("%d calls come after the failure has ended", len(calls))
		}
	})
}

func TestALongFailureLeavesRoomForItsRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var count atomic.Int32
		s := standInFor(t, "github", func(w http.ResponseWriter, _ *http.Request) {
			if n := count.Add(1); n == 1 || n > 1000 {
				w.WriteHeader(http.StatusUnprocessableEntity)
			}
		})
		var calls []call
		for range 4 * 24 * time.Hour / foldFor {
			s.Offer(failure("broken"))
			calls = append(calls, s.pass(foldFor)...)
		}
		if len(calls) != 5 || calls[1].at != foldFor {
			t.Errorf("there are %d calls, and not one that is refused, its repeat, and one a day", len(calls))
		}
		well := failure("ready again")
		well.Severity, well.Well = Info, true
		s.Offer(well)
		s.Offer(failure("broken"))
		if calls = s.pass(time.Second); len(calls) != 2 || !strings.Contains(calls[0].body, `"success"`) || len(s.warnings) != 1 {
			t.Errorf("a recovery and a relapse give %v, and the warnings %q", calls, s.warnings)
		}
	})
}
