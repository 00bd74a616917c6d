package source

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"holdfast/internal/source/ocitest"
)

const helmsIndex = `apiVersion: v1
entries:
  app:
  - annotations:
      changes: |
        - version: 9.9.9
        # no comment

        entries:
    description: 'A long
      - description'
    urls:
    - 2.0.0-rc.1
    version: 2.0.0-rc.1
  - dependencies:
    - name: db
      version: 8.0.0
    urls:
    - v1.10.0
    version: v1.10.0
  # A version that cannot be downloaded does not count.
  - version: 1.11.0
  - urls: [1.9.0]
    version: 1.9.0
  - urls: ["1.20"]
    version: "1.20"
  empty: []
  "other":
  - urls: [7.0.0]
    version: 7.0.0
generated: "2026-01-01T00:00:00Z"
`

const jsonIndex = `{"apiVersion": "v1", "entries": {"app": [{"version": "2.0.0-rc.1", "urls": ["2.0.0-rc.1"]},
	{"version": "v1.10.0", "urls": ["v1.10.0"]}, {"version": "1.9.0", "urls": ["1.9.0"]}, {"version": "1.20", "urls": ["1.20"]}], "empty": []}}`

// indexFormats all say the same of the chart app. Those that are true must not be parsed whole.
var indexFormats = map[string]bool{
	helmsIndex:                 true,
	"---\n" + helmsIndex:       true,
	byteOrderMark + helmsIndex: true,
	strings.ReplaceAll(helmsIndex, "\n", "\r\n"):       true,
	strings.ReplaceAll(helmsIndex, "\n  ", "\n      "): true,
	strings.NewReplacer("\n  app", "\n  app", "\n  empty", "\n  empty", "\n  \"", "\n  \"", "\n  ", "\n    ").Replace(helmsIndex): true,
	strings.Replace(helmsIndex, "A long", strings.Repeat("long ", 30_000), 1):                                                     true,
	helmsIndex + "---\nentries:\n  app:\n  - {version: 1.99.0, urls: [second]}\n":                                                 false,
	jsonIndex:                 true,
	byteOrderMark + jsonIndex: true,
	"base: &base {urls: [1.9.0]}\n" + strings.Replace(helmsIndex, "urls: [1.9.0]", "<<: *base", 1): false,
	strings.Replace(helmsIndex, "  - urls: [1.9.0]", "  -\n    urls: [1.9.0]", 1):                  false,
	strings.Replace(helmsIndex, "entries:\n  app", "entries: # all\n  app", 1):                     false,
}

// serveCharts serves an index, and for any other path an archive whose one file is named like it.
func serveCharts(index string) http.HandlerFunc {
	return func(w http.ResponseWriter, q *http.Request) {
		if name := path.Base(q.URL.Path); name != indexFile {
			_, _ = w.Write(archiveOfNames(name))
			return
		}
		_, _ = io.WriteString(w, index)
	}
}

func TestIndexFormats(t *testing.T) {
	f := &Fetcher{CacheDir: t.TempDir()}
	for text, isScanned := range indexFormats {
		h := HelmRepository{OCI{URL: "http://" + listenHTTP(t, serveCharts(text))}}
		index := ocitest.Must(h.FetchIndex(t.Context(), f, nil))
		for wanted, want := range map[string]string{
			"": "v1.10.0", "1.10.0": "v1.10.0", "<1.10": "1.9.0", ">=1.0.0-0": "2.0.0-rc.1", "1.20": "1.20", "3.x": "!none of its 4 versions",
		} {
			wantPulled(t, pulled(h.FetchChart(t.Context(), f, index, "app", wanted, nil)), want)
		}
		wantPulled(t, pulled(h.FetchChart(t.Context(), f, index, "empty", "", nil)), "!has no chart empty")
		if isScanned && ocitest.Must(index.index()).sections == nil {
			t.Errorf("parsed whole: %.200q", text)
		}
	}
}

func TestWhatIsNoIndex(t *testing.T) {
	for _, text := range []string{"", "<html>Sign in</html>", `{"error": "no"}`, "entries:\n", jsonIndex[:90]} {
		h := HelmRepository{OCI{URL: "http://" + listenHTTP(t, serveCharts(text))}}
		wantPulled(t, pulled(h.FetchIndex(t.Context(), &Fetcher{CacheDir: t.TempDir()}, nil)), "!not the index")
	}
	huge := listenHTTP(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", fmt.Sprint(MaxBytes+1)) })
	wantPulled(t, pulled(HelmRepository{OCI{URL: "http://" + huge}}.FetchIndex(t.Context(), &Fetcher{}, nil)), "!over the limit")
}

func TestIndexAtRestIsNotDownloaded(t *testing.T) {
	var edition, downloads atomic.Int32
	h := HelmRepository{OCI{URL: "http://" + listenHTTP(t, func(w http.ResponseWriter, q *http.Request) {
		etag := fmt.Sprintf(`"%d"`, edition.Load())
		if w.Header().Set("ETag", etag); q.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		downloads.Add(1)
		serveCharts(helmsIndex)(w, q)
	})}}
	f := &Fetcher{CacheDir: t.TempDir()}
	first := ocitest.Must(h.FetchIndex(t.Context(), f, nil))
	edition.Add(1)
	for range 3 {
		if again, err := h.FetchIndex(t.Context(), f, first); again != first {
			t.Fatalf("the same index gave another snapshot: %v", err)
		}
	}
	if downloads.Load() != 2 {
		t.Errorf("%d downloads, want one for each ETag", downloads.Load())
	}
}

func TestChartCredentialsStayWithTheirHost(t *testing.T) {
	var saw sync.Map
	host := func(name string, next http.HandlerFunc) string {
		return "http://" + listenHTTP(t, func(w http.ResponseWriter, q *http.Request) {
			if q.Header.Get("Authorization") != "" || strings.Contains(q.URL.RawQuery+q.Referer(), "hunter2") {
				saw.Store(name, true)
			}
			if to := q.FormValue("to"); to != "" {
				http.Redirect(w, q, to, http.StatusFound)
				return
			}
			next(w, q)
		})
	}
	mirror, storage := host("mirror", serveCharts("")), host("storage", serveCharts(""))
	for _, c := range []struct {
		url      string
		anywhere bool
		want     string
	}{
		{"chart", false, "own"},
		{"/moved?token=hunter2&to=" + storage + "/chart", false, "own"},
		{"/moved?to=" + storage + "/chart", true, "own"},
		{mirror + "/chart", false, "own"},
		{mirror + "/chart", true, "own mirror"},
		{mirror + "/moved?to=" + storage + "/chart", true, "own mirror"},
	} {
		saw.Clear()
		own := host("own", serveCharts(fmt.Sprintf("{apiVersion: v1, entries: {app: [{version: 1.0.0, urls: [%q]}]}}", c.url)))
		h := HelmRepository{OCI{URL: own + "/charts?token=hunter2", Access: Access{Username: "u", Password: "hunter2", Anywhere: c.anywhere}}}
		wantPulled(t, pulled(h.FetchChart(t.Context(), &Fetcher{CacheDir: t.TempDir()}, nil, "app", "", nil)), "chart")
		got := slices.DeleteFunc([]string{"own", "mirror", "storage"}, func(name string) bool { _, seen := saw.Load(name); return !seen })
		if strings.Join(got, " ") != c.want {
			t.Errorf("%v: the credentials reached %v", c, got)
		}
	}
}

func TestChartsInARegistry(t *testing.T) {
	r := newTestRegistry(t)
	for _, tag := range []string{"1.0.0", "1.1.0_b1", "2.0.0-rc.1"} {
		ocitest.Must(r.Push(tag, ocitest.Layer("text/plain", []byte("provenance"), nil), ocitest.Layer(ChartLayer, archiveOfNames(tag), nil)))
	}
	h := HelmRepository{r.source()}
	h.URL = strings.TrimSuffix(h.URL, "app")
	for wanted, want := range map[string]string{"": "1.1.0_b1", "1.0.x": "1.0.0", "1.1.0+b1": "1.1.0_b1", "2.0.0-rc.1": "2.0.0-rc.1", "3.0.0": "!has no 3.0.0"} {
		wantPulled(t, pulled(h.FetchChart(t.Context(), &Fetcher{CacheDir: t.TempDir()}, nil, "app", wanted, nil)), want)
	}
}

// FuzzIndex demands that the scan reads what a whole parse reads, wherever that succeeds.
func FuzzIndex(f *testing.F) {
	for text := range indexFormats {
		if len(text) < 4<<10 {
			f.Add(text)
		}
	}
	f.Fuzz(compareWithWholeParse)
}

// TestIndexMutations is a seeded run of the same property.
func TestIndexMutations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"", " ", "  ", "\n", "\r", "\t", "- ", "#", "'", `"`, ":", "[", "]", "{", "}", "|", "&a ", "*a", "\n---\n", "\n  b:\n", "\nentries:\n", "\u2028", "null"}
	for range 3_000 {
		text := []string{helmsIndex, helmsIndex, jsonIndex}[random.IntN(3)]
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[min(at+random.IntN(3), len(text)):]
		}
		if compareWithWholeParse(t, text); t.Failed() {
			t.Fatalf("in %q", text)
		}
	}
}

func compareWithWholeParse(t *testing.T, text string) {
	x, err := readIndex(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	// A broken entry is noticed only once its chart is asked for.
	for _, chart := range slices.Sorted(maps.Keys(x.sections)) {
		_, failed := x.versions(chart)
		err = cmp.Or(err, failed)
	}
	want, invalid := decodeIndex(strings.NewReader(strings.TrimPrefix(text, byteOrderMark)))
	if invalid != nil {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	var whole map[string]json.RawMessage
	if x.sections != nil && json.NewDecoder(strings.NewReader(strings.TrimPrefix(text, byteOrderMark))).Decode(&whole) == nil {
		// Like Helm, the JSON decoder ignores the case of a field's name.
		if want = nil; json.Unmarshal(whole["entries"], &want) != nil {
			return
		}
	}
	for _, chart := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(x.parsed))) {
		if got, _ := x.versions(chart); fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want[chart]) {
			t.Errorf("chart %q: got %q, want %q", chart, got, want[chart])
		}
	}
}
