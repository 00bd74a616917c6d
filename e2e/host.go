package e2e

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"holdfast/internal/source/ocitest"
)

var silent = log.New(io.Discard, "", 0)

// A Host is one scenario's own server on loopback: an OCI registry, a folder of files, and an endpoint for alerts.
type Host struct {
	Addr string
	// gate, if set, sees each read first, and reports whether it may pass.
	gate atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]

	mu    sync.Mutex
	posts []string
}

// NewHost serves a registry and dir until the test ends.
func NewHost(t testing.TB, dir string) *Host {
	h, images, files := &Host{}, registry.New(registry.Logger(silent), registry.WithReferrersSupport(true)), http.FileServer(http.Dir(dir))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The scenario's own pushes are never in trouble.
		switch gate := h.gate.Load(); {
		case gate != nil && !strings.HasPrefix(r.UserAgent(), "Helm") && !strings.HasPrefix(r.UserAgent(), ocitest.UserAgent) && !(*gate)(w, r):
		case strings.HasPrefix(r.URL.Path, "/v2/"):
			images.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, "/post/"):
			h.note(r)
		default:
			files.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	h.Addr = server.Listener.Addr().String()
	return h
}

// controlHost makes $HOST fail, answer late, ask for a pause or for a password, or work again.
func (s *script) controlHost(args []string) error {
	var gate func(http.ResponseWriter, *http.Request) bool
	switch {
	case len(args) == 1 && args[0] == "up":
		s.host.gate.Store(nil)
		return nil
	case len(args) == 1 && args[0] == "down":
		gate = refusing(http.StatusInternalServerError, "", "")
	case len(args) == 2 && args[0] == "throttle":
		gate = refusing(http.StatusTooManyRequests, "Retry-After", args[1])
	case len(args) >= 2 && args[0] == "tags":
		if gate = tagGate(args[1:]); gate == nil {
			return errUsage
		}
	case len(args) == 3 && args[0] == "login":
		gate = func(w http.ResponseWriter, r *http.Request) bool {
			user, password, _ := r.BasicAuth()
			return user == args[1] && password == args[2] || refusing(http.StatusUnauthorized, "WWW-Authenticate", `Basic realm="test"`)(w, r)
		}
	case len(args) == 2 && args[0] == "delay":
		delay, err := time.ParseDuration(args[1])
		if err != nil {
			return err
		}
		gate = func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, "/blobs/") || !strings.HasPrefix(r.URL.Path, "/v2/") {
				_, _ = io.Copy(io.Discard, r.Body) // until then, a hang-up goes unnoticed
				select {
				case <-time.After(delay):
				case <-r.Context().Done():
				}
			}
			return true
		}
	default:
		return errUsage
	}
	s.host.gate.Store(&gate)
	return nil
}

// tagGate makes lists of tags hang or ask for a pause, and leaves all else alone.
func tagGate(args []string) func(http.ResponseWriter, *http.Request) bool {
	trouble := refusing(http.StatusTooManyRequests, "Retry-After", args[len(args)-1])
	if len(args) == 1 && args[0] == "hang" {
		trouble = func(_ http.ResponseWriter, r *http.Request) bool {
			<-r.Context().Done()
			return false
		}
	} else if len(args) != 2 || args[0] != "throttle" {
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request) bool {
		return !strings.HasSuffix(r.URL.Path, "/tags/list") || trouble(w, r)
	}
}

func refusing(status int, header, value string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		if header != "" {
			w.Header().Set(header, value)
		}
		w.WriteHeader(status)
		return false
	}
}

// freeAddress returns a loopback address at which nothing listens.
func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("find a free port: %v", err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// Posts returns the path and the body of each call below /post/.
func (h *Host) Posts() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.posts)
}

func (h *Host) note(r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a part would not match
	h.mu.Lock()
	defer h.mu.Unlock()
	h.posts = append(h.posts, r.URL.Path+" "+string(body))
}
