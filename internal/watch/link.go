package watch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// answerPatience is how long another cluster may take to start an answer. It allows for its admission webhooks.
const answerPatience = 35 * time.Second

var (
	errUnlinked = errors.New("there is no kubeconfig for the cluster")
	errSilent   = errors.New("the cluster does not answer")
)

// Link is the way to another cluster. Its address and credentials can change under the clients that use it.
type Link struct {
	// changed is called when the cluster stops or starts answering.
	changed func()
	down    atomic.Bool
	mu      sync.Mutex
	route   *route
}

type route struct {
	identity  string
	server    *url.URL
	transport http.RoundTripper
	life      context.Context
	end       context.CancelFunc
}

// NewLink returns a link that leads nowhere yet.
func NewLink(changed func()) *Link {
	l := &Link{changed: changed}
	l.down.Store(true)
	return l
}

// Config returns the configuration for the link's clients.
func (l *Link) Config() *rest.Config {
	return &rest.Config{Host: "https://remote-cluster", Transport: l}
}

// Down reports whether the last request got no answer.
func (l *Link) Down() bool { return l.down.Load() }

// Use switches to a configuration, unless the present one has the same identity. Requests under way end.
func (l *Link) Use(identity string, config *rest.Config) (switched bool, err error) {
	if present := l.current(); present != nil && present.identity == identity {
		return false, nil
	}
	next := &route{identity: identity}
	// With a dialer of its own, the transport is not kept in client-go's global cache.
	config.Dial = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	if next.server, _, err = rest.DefaultServerUrlFor(config); err == nil {
		next.transport, err = rest.TransportFor(config)
	}
	if err != nil {
		return false, err
	}
	next.life, next.end = context.WithCancel(context.Background())
	l.swap(next)
	return true, nil
}

// Cut ends all requests, and lets no more through.
func (l *Link) Cut() { l.swap(nil) }

func (l *Link) swap(next *route) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.route != nil {
		l.route.end()
		utilnet.CloseIdleConnectionsFor(l.route.transport)
	}
	l.route = next
	l.down.Store(true)
}

func (l *Link) current() *route {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.route
}

// RoundTrip implements http.RoundTripper.
func (l *Link) RoundTrip(request *http.Request) (*http.Response, error) {
	r := l.current()
	if r == nil {
		return nil, errUnlinked
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	detach := context.AfterFunc(r.life, func() { cancel(errUnlinked) })
	end := func() { detach(); cancel(nil) }
	sent := request.Clone(ctx)
	sent.Host, sent.URL.Scheme, sent.URL.Host = "", r.server.Scheme, r.server.Host
	sent.URL.Path, sent.URL.RawPath = strings.TrimSuffix(r.server.Path, "/")+sent.URL.Path, ""
	patience := time.AfterFunc(answerPatience, func() { cancel(errSilent) })
	response, err := r.transport.RoundTrip(sent)
	patience.Stop()
	if down := err != nil || response.StatusCode == http.StatusUnauthorized; request.Context().Err() == nil && r.life.Err() == nil && l.down.Swap(down) != down {
		l.changed()
	}
	if err != nil {
		defer end()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	response.Body = endingBody{response.Body, end}
	return response, nil
}

type endingBody struct {
	io.ReadCloser
	end func()
}

func (b endingBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
