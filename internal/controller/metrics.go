package controller

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// metrics is what /metrics shows.
type metrics struct {
	registry *prometheus.Registry
	passes   *prometheus.HistogramVec
	heals    *prometheus.CounterVec
	// leader is set while this process reconciles.
	leader atomic.Pointer[reconciler]
}

var contested = prometheus.NewDesc("holdfast_contested", "1 for each field that a rival keeps changing, while the fight lasts.",
	[]string{"unit", "object", "field", "rival"}, nil)

// mostContested bounds the series of one unit.
const mostContested = 20

func newMetrics() *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		passes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gotk_reconcile_duration_seconds", Help: "How long a pass over a Flux object took.",
			Buckets: []float64{0.01, 0.05, 0.25, 1, 5, 30, 120, 600},
		}, []string{"kind", "namespace", "name"}),
		heals: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "holdfast_heals_total", Help: "Objects restored, by what had happened to them."}, []string{"cause"}),
	}
	m.registry.MustRegister(m, m.passes, m.heals, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) passed(id object.ID, took time.Duration) {
	m.passes.WithLabelValues(id.Kind, id.Namespace, id.Name).Observe(took.Seconds())
}

func (m *metrics) forget(id object.ID) { m.passes.DeleteLabelValues(id.Kind, id.Namespace, id.Name) }

func (m *metrics) healed(cause drift.Edit) { m.heals.WithLabelValues(string(cause)).Inc() }

func (m *metrics) Describe(out chan<- *prometheus.Desc) { out <- contested }

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	r := m.leader.Load()
	if r == nil {
		return
	}
	for _, at := range r.sites.all() {
		at.collectFights(out)
	}
}

func (s *site) collectFights(out chan<- prometheus.Metric) {
	for _, unit := range s.records.Units() {
		series := map[[3]string]bool{}
		for _, finding := range s.cluster.Findings(unit) {
			for _, field := range finding.Fields {
				if labels := [3]string{finding.Object.String(), field.Path, field.By}; finding.Contested && !series[labels] && len(series) < mostContested {
					series[labels] = true
					out <- prometheus.MustNewConstMetric(contested, prometheus.GaugeValue, 1, unit.String(), labels[0], labels[1], labels[2])
				}
			}
		}
	}
}
