package controller

import (
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// metrics is what /metrics shows. The names without holdfast_ are those that Flux's dashboards read.
type metrics struct {
	registry                         *prometheus.Registry
	passes, reconcileTimes, workTime *prometheus.HistogramVec
	healTimes, commitTimes           *prometheus.HistogramVec
	reconciles, requests             *prometheus.CounterVec
	heals, alerts, webhooks          *prometheus.CounterVec
	shard                            string
	// leader is set while this process reconciles.
	leader atomic.Pointer[reconciler]
}

func newMetrics(shard string) *metrics {
	m := &metrics{shard: shard, registry: prometheus.NewRegistry()}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	passes := []float64{0.01, 0.05, 0.25, 1, 5, 30, 120, 600}
	m.passes = histogram("gotk_reconcile_duration_seconds", "How long a pass over a Flux object took.", passes, "kind", "namespace", "name")
	m.reconcileTimes = histogram("controller_runtime_reconcile_time_seconds", "How long passes took, by kind.", passes, "controller")
	m.workTime = histogram("workqueue_work_duration_seconds", "How long passes took, by kind.", passes, "name")
	m.reconciles = counter("controller_runtime_reconcile_total", "Passes, by kind and result.", "controller", "result")
	m.requests = counter("rest_client_requests_total", "Requests to this cluster's API server.", "code", "method")
	m.heals = counter("holdfast_heals_total", "Objects restored, by what had happened to them.", "cause")
	m.healTimes = histogram("holdfast_heal_seconds", "From the watch event of drift to its undoing.", []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300})
	m.commitTimes = histogram("holdfast_commit_to_live_seconds", "From the time of a commit until a unit that it changes is ready.",
		[]float64{1, 2, 5, 15, 30, 60, 120, 300, 900, 3600, 86400}, "kind")
	m.alerts = counter("holdfast_alerts_total", "Deliveries to Providers, by result.", "result")
	m.webhooks = counter("holdfast_webhooks_total", "Calls to Receivers, by the status of the answer.", "code")
	// A series that starts at 1 shows no increase.
	for _, cause := range []drift.Edit{drift.Deleted, drift.Removed, drift.Changed, drift.Added} {
		m.heals.WithLabelValues(string(cause))
	}
	for _, result := range []string{"sent", "failed", "dropped"} {
		m.alerts.WithLabelValues(result)
	}
	m.healTimes.WithLabelValues()
	m.registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) passed(id object.ID, took time.Duration, how verdict) {
	kind, result := strings.ToLower(id.Kind), "success"
	if how == failed || how == stalled {
		result = "error"
	}
	m.reconciles.WithLabelValues(kind, result).Inc()
	for _, times := range []prometheus.Observer{m.passes.WithLabelValues(id.Kind, id.Namespace, id.Name), m.reconcileTimes.WithLabelValues(kind), m.workTime.WithLabelValues(kind)} {
		times.Observe(took.Seconds())
	}
}

func (m *metrics) forget(id object.ID) { m.passes.DeleteLabelValues(id.Kind, id.Namespace, id.Name) }

func (m *metrics) healed(cause drift.Edit, took time.Duration) {
	m.heals.WithLabelValues(string(cause)).Inc()
	m.healTimes.WithLabelValues().Observe(took.Seconds())
}

// wentLive notes that a unit has taken a commit of the given time, unless that is zero.
func (m *metrics) wentLive(unit object.ID, committed time.Time) {
	if !committed.IsZero() {
		m.commitTimes.WithLabelValues(unit.Kind).Observe(max(0, time.Since(committed).Seconds()))
	}
}

func (m *metrics) countRequests(next http.RoundTripper) http.RoundTripper {
	return promhttp.InstrumentRoundTripperCounter(m.requests, next)
}
