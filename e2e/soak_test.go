package e2e

import (
	"flag"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs; make soak sets it")

// figure reads the number on the line of one of the reconciler's pages that begins with a prefix.
func (f *fixture) figure(path, prefix string) float64 {
	page, err := f.reconciler.Get(path)
	f.must(err)
	_, sample, _ := strings.Cut(page, "\n"+prefix)
	sample, _, _ = strings.Cut(sample, "\n")
	value, err := strconv.ParseFloat(sample, 64)
	f.must(err)
	return value
}

// liveHeap is in MiB. It takes two collections to empty Go's pools of buffers.
func (f *fixture) liveHeap() float64 {
	collect := func() float64 { return f.figure("/debug/pprof/heap?gc=1&debug=1", "# HeapAlloc = ") }
	return min(collect(), collect()) / (1 << 20)
}

// One process takes random faults and ever new objects and units, and needs no more at the end than early on.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("runs with make soak")
	}
	s := newStorm(newFixture(t), *stormSeed, "--profile")
	const periods = 5
	var heap, goroutines []float64
	for period := range periods {
		// The least of a period is what the process keeps, without what it happens to be working on.
		leastHeap, leastGoroutines, rounds := math.Inf(1), math.Inf(1), 0
		for end := time.Now().Add(*soak / periods); time.Now().Before(end); rounds++ {
			strikes := s.strikes()
			strikes[s.random.IntN(len(strikes))]()
			s.calm()
			leastHeap, leastGoroutines = min(leastHeap, s.liveHeap()), min(leastGoroutines, s.figure("/metrics", "go_goroutines "))
		}
		heap, goroutines = append(heap, leastHeap), append(goroutines, leastGoroutines)
		t.Logf("period %d: %d faults, %d objects so far, heap %.2f MiB, %.0f goroutines", period+1, rounds, s.born, leastHeap, leastGoroutines)
	}
	// The first period also fills the caches.
	if last := periods - 1; heap[last] > heap[1]*1.1 || goroutines[last] > goroutines[1]+15 {
		t.Errorf("it grows: heap %.2f MiB, goroutines %.0f", heap, goroutines)
	}
}
