package controller

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/record"
)

// These are read off the reconciler at each scrape.
var (
	leading   = prometheus.NewDesc("holdfast_leader", "1 while this process leads its shard.", []string{"shard"}, nil)
	objects   = prometheus.NewDesc("holdfast_objects", "Objects that units manage, and those of them that are drifted, contested, paused or held.", []string{"state"}, nil)
	resources = prometheus.NewDesc("holdfast_resources", "Flux objects, by kind and state.", []string{"kind", "state"}, nil)
	contested = prometheus.NewDesc("holdfast_contested", "1 for each field that a rival keeps changing, while the fight lasts.", []string{"unit", "object", "field", "rival"}, nil)
	longest   = prometheus.NewDesc("workqueue_longest_running_processor_seconds", "The age of the oldest pass under way, by kind.", []string{"name"}, nil)
)

// mostContested bounds the series of one unit, and allContested those of all.
const mostContested, allContested = 20, 200

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leading, objects, resources, contested, longest} {
		out <- desc
	}
}

type gauge func(desc *prometheus.Desc, value float64, labels ...string)

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	show := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	r := m.leader.Load()
	if r == nil {
		show(leading, 0, m.shard)
		return
	}
	show(leading, 1, m.shard)
	r.showObjects(show)
	r.showResources(show)
}

func (r *reconciler) showObjects(show gauge) {
	counts, fights := map[string]int{"managed": 0, "drifted": 0, "contested": 0, "paused": 0, "held": 0}, map[[4]string]bool{}
	for _, at := range r.sites.all() {
		for _, unit := range at.records.Units() {
			owned, before := len(at.records.IDs(unit, record.Owned)), len(fights)
			counts["managed"], counts["held"] = counts["managed"]+owned, counts["held"]+at.cluster.Held(unit)
			if policy, _ := at.cluster.Policy(unit); policy.Halted != "" {
				counts["paused"] += owned
				continue
			}
			for _, finding := range at.cluster.Findings(unit) {
				counts[stateOf(finding)]++
				for _, field := range finding.Fields {
					if finding.Contested && len(fights) < min(before+mostContested, allContested) {
						fights[[4]string{unit.String(), finding.Object.String(), field.Path, field.By}] = true
					}
				}
			}
		}
	}
	for state, count := range counts {
		show(objects, float64(count), state)
	}
	for labels := range fights {
		show(contested, 1, labels[:]...)
	}
}

func stateOf(finding journal.Finding) string {
	switch {
	case finding.Pause != nil:
		return "paused"
	case finding.Contested:
		return "contested"
	}
	return "drifted"
}

var verdictNames = map[verdict]string{ready: "ready", unchanged: "ready", waiting: "progressing", failed: "failed", stalled: "failed", held: "held"}

func (r *reconciler) showResources(show gauge) {
	counts, ages := map[[2]string]float64{}, map[string]float64{}
	for kind := range r.kinds {
		ages[kind.Kind], counts[[2]string{kind.Kind, "failed"}] = 0, 0
	}
	r.board.mu.Lock()
	for id, n := range r.board.nodes {
		if n.pass != nil {
			ages[id.Kind] = max(ages[id.Kind], time.Since(n.pass.began).Seconds())
		}
		if obj, _, _, exists := r.kinds[id.GroupKind()].peek(id); !exists || !r.serves(obj) {
			continue
		} else if n.Suspended {
			counts[[2]string{id.Kind, "paused"}]++
		} else {
			counts[[2]string{id.Kind, cmp.Or(verdictNames[n.verdict], "progressing")}]++
		}
	}
	r.board.mu.Unlock()
	for labels, count := range counts {
		show(resources, count, labels[:]...)
	}
	for kind, age := range ages {
		show(longest, age, strings.ToLower(kind))
	}
}

// gitChecked returns since when every Git repository that is polled here has been checked, well or badly. It is "" if that is not known.
func (r *reconciler) gitChecked() string {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	var times []time.Time
	for id, n := range r.board.nodes {
		if id.Is(object.GitRepository) && !n.Suspended && !n.checkedAt.IsZero() && n.verdict != stalled {
			times = append(times, n.checkedAt)
		}
	}
	if times == nil {
		return ""
	}
	return slices.MinFunc(times, time.Time.Compare).UTC().Format(time.RFC3339)
}
