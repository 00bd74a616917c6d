package bench

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"holdfast/internal/source"
	"holdfast/internal/source/ocitest"
)

// BenchmarkLargeIndex has 50 charts take their newest version from one index of 60 MB, all at once.
func BenchmarkLargeIndex(b *testing.B) {
	index := writeLargeIndex(b)
	chart := ocitest.Archive(fstest.MapFS{"app/Chart.yaml": {Data: []byte("name: app")}})
	var downloads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/index.yaml" {
			_, _ = w.Write(chart)
			return
		}
		downloads.Add(1)
		http.ServeFile(w, r, index)
	}))
	defer server.Close()
	repository, fetcher := source.HelmRepository{OCI: source.OCI{URL: server.URL}}, &source.Fetcher{CacheDir: b.TempDir()}

	var peak uint64
	for b.Loop() {
		peak = max(peak, peakHeapAdded(func() {
			snapshot := ocitest.Must(repository.FetchIndex(b.Context(), fetcher, nil))
			var charts sync.WaitGroup
			for i := range 50 {
				charts.Go(func() {
					got, err := repository.FetchChart(b.Context(), fetcher, snapshot, fmt.Sprint("chart-", 2*i), "1.x", nil)
					if err != nil || !strings.HasPrefix(got.Revision, "1.499.0@") {
						b.Errorf("chart %d: got %v, %v", 2*i, got, err)
					}
				})
			}
			charts.Wait()
		}))
	}
	if downloads.Load() != int64(b.N) || peak >= 100<<20 {
		b.Errorf("%d downloads in %d runs, and %d MiB; want one each, and under 100 MiB", downloads.Load(), b.N, peak>>20)
	}
	b.ReportMetric(float64(ocitest.Must(os.Stat(index)).Size())/1e6, "index-MB")
	b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
}

// writeLargeIndex writes 100 charts of 500 versions, laid out as Helm does it.
func writeLargeIndex(b *testing.B) string {
	file := ocitest.Must(os.Create(filepath.Join(b.TempDir(), "index.yaml")))
	defer file.Close()
	out := bufio.NewWriter(file)
	fmt.Fprint(out, "apiVersion: v1\nentries:\n")
	details := "    annotations:\n      images: |\n" + strings.Repeat("        - name: app\n          image: registry.example.com/team/app:1.0.0\n", 6) +
		"    dependencies:\n" + strings.Repeat("    - condition: common.enabled\n      name: common\n      repository: oci://registry.example.com/charts\n      version: 2.x.x\n", 3) +
		"    description: A chart with as much metadata as those of a large public repository,\n      on two lines.\n    keywords:\n" + strings.Repeat("    - keyword\n", 5)
	for chart := range 100 {
		fmt.Fprintf(out, "  chart-%d:\n", chart)
		for minor := range 500 {
			fmt.Fprintf(out, "  - apiVersion: v2\n%s    digest: %064x\n    name: chart-%d\n    urls:\n    - chart-%[3]d-1.%[4]d.0.tgz\n    version: 1.%[4]d.0\n", details, minor, chart, minor)
		}
	}
	ocitest.Must(0, out.Flush())
	return file.Name()
}

// peakHeapAdded samples the heap, garbage included, while work runs.
func peakHeapAdded(work func()) uint64 {
	heap := func() uint64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	before, done := heap(), make(chan struct{})
	go func() { defer close(done); work() }()
	for peak, ticks := before, time.Tick(time.Millisecond); ; {
		select {
		case <-ticks:
			peak = max(peak, heap())
		case <-done:
			return max(peak, heap()) - before
		}
	}
}
