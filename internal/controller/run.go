package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"holdfast/internal/cluster"
	"holdfast/internal/install"
	"holdfast/internal/isolate"
	"holdfast/internal/lease"
	"holdfast/internal/record"
	"holdfast/internal/watch"
	"holdfast/internal/webhook"
)

// Options configures the reconciler.
type Options struct {
	cluster.Settings
	Limits isolate.Limits
	// Shard is the sharding key of the objects to serve, or "" for those that have none.
	Shard string
	// PodIP, if set, is where Services are to reach this process while it leads.
	PodIP netip.Addr
	// Namespace holds the lease and the applied records.
	Namespace string
	CacheDir  string
	// Listen is the address for health and metrics.
	Listen string
	// Profile also serves Go's profiles there.
	Profile bool
	// ArtifactListen is the address for artifacts, or "" for none. ArtifactAddress, if set, is the host in their URLs.
	ArtifactListen, ArtifactAddress string
	// WebhookListen is the address for Receivers, or "" for none.
	WebhookListen string
	// Root, if it has a URL, is made the root source and Kustomization.
	Root install.Root
}

// farewell is how long a clean stop may take to write what is still in memory.
const farewell = 5 * time.Second

// Run reconciles until ctx ends, which is no error.
func Run(ctx context.Context, api *watch.API, options Options) error {
	metrics := newMetrics(options.Shard)
	var ready atomic.Bool
	stop, err := serve(options, metrics, &ready)
	if err != nil {
		return err
	}
	defer stop()
	shelf, closeShelf, err := openShelf(options, metrics.leader.Load)
	if err != nil {
		return err
	}
	defer closeShelf()
	hooks := &webhook.Server{Count: func(status int) { metrics.webhooks.WithLabelValues(strconv.Itoa(status)).Inc() }}
	ports := install.Ports{Artifacts: shelf.port}
	if options.WebhookListen != "" {
		listener, err := net.Listen("tcp", options.WebhookListen)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --webhook-listen", err)
		}
		defer serveOn(listener, "webhooks", hooks)()
		ports.Webhooks = portOf(listener)
	}
	api.Config.Wrap(metrics.countRequests)
	if err := install.Prepare(ctx, api, options.Namespace); err != nil {
		return ignoreStop(ctx, err)
	}
	return ignoreStop(ctx, lead(ctx, api, options, func() { ready.Store(true) }, func(leading context.Context, t term) error {
		records, remote, err := record.Open(leading, t.api.Core.Secrets(options.Namespace), options.Shard)
		if err != nil {
			return err
		}
		if err := records.Tidy(leading); err != nil {
			slog.Warn("cannot delete what is left of lost records", "error", err)
		}
		if err := errors.Join(options.Root.Create(leading, t.api, options.Namespace), ports.Advertise(leading, t.api, options.Namespace, options.Shard, options.PodIP)); err != nil {
			return err
		}
		r := newReconciler(leading, t, records, remote, metrics, shelf, hooks, options)
		r.start(leading)
		metrics.leader.Store(r)
		hooks.Open(t.api)
		t.candidate.Show(cluster.LeaseOf(options.Shard), cluster.CheckedAnnotation, r.gitChecked)
		ready.Store(true)
		slog.Info("reconciling", "units", len(records.Units()), "namespace", options.Namespace)
		<-leading.Done()
		if !errors.Is(context.Cause(leading), lease.ErrLost) {
			r.stop(context.WithoutCancel(ctx))
		}
		return nil
	}))
}

func ignoreStop(ctx context.Context, err error) error {
	if errors.Is(err, errFluxIsBack) {
		slog.Warn(err.Error())
	} else if ctx.Err() == nil {
		return err
	}
	return nil
}

func portOf(listener net.Listener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

// stop lets the passes end, and saves what they had not. The lease is still ours.
func (r *reconciler) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	r.board.close()
	ended := make(chan struct{})
	go func() {
		r.board.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(farewell / 2):
	}
	for _, at := range r.sites.all() {
		for _, unit := range at.records.Units() {
			if err := at.records.Save(ctx, unit); err != nil {
				slog.Warn("stopping without it", "unit", unit.String(), "error", err)
			}
		}
	}
	r.journals.FlushAll(ctx)
}

func serve(options Options, metrics *metrics, ready *atomic.Bool) (stop func(), err error) {
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(metrics.registry, promhttp.HandlerOpts{}))
	if options.Profile {
		routes.HandleFunc("GET /debug/pprof/", pprof.Index)
		routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	return serveOn(listener, "health and metrics", routes), nil
}

func serveOn(listener net.Listener, what string, routes http.Handler) (stop func()) {
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error(what+" are no longer served", "error", err)
		}
	}()
	slog.Info("serving "+what, "address", listener.Addr().String())
	return func() { _ = server.Close() }
}
