package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"holdfast/internal/source/ocitest"
)

// testRegistry is filled through one address, and read through others that a test can interfere with.
type testRegistry struct {
	ocitest.Repository
	http.Handler
	t *testing.T
}

func newTestRegistry(t *testing.T, options ...registry.Option) testRegistry {
	handler := registry.New(append(options, registry.Logger(log.New(io.Discard, "", 0)))...)
	return testRegistry{ocitest.Repository(listenHTTP(t, handler.ServeHTTP) + "/team/app"), handler, t}
}

func listenHTTP(t *testing.T, handler http.HandlerFunc) (address string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// behind returns the source as it is reached through front.
func (r testRegistry) behind(front http.HandlerFunc) OCI {
	return OCI{URL: "oci://" + listenHTTP(r.t, front) + "/team/app", Insecure: true}
}

func (r testRegistry) source() OCI { return r.behind(r.ServeHTTP) }

// push stores an artifact whose one file is named like its tag.
func (r testRegistry) push(tag string) v1.Hash {
	return ocitest.Must(r.Push(tag, ocitest.Layer(ocitest.FluxLayer, archiveOfNames(tag), nil)))
}

func archiveOfNames(names ...string) []byte {
	files := fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte(name)}
	}
	return ocitest.Archive(files)
}

func pullOCI(t *testing.T, o OCI) (*Snapshot, error) {
	return o.Fetch(t.Context(), &Fetcher{CacheDir: t.TempDir()}, nil)
}

// pulled describes a result as the names of its files, or as its error.
func pulled(snapshot *Snapshot, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var names []string
	ocitest.Must(0, fs.WalkDir(snapshot, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return strings.Join(names, " ")
}

// wantPulled demands just these files, or with a leading "!", an error that holds the rest.
func wantPulled(t *testing.T, got, want string) {
	t.Helper()
	if part, isError := strings.CutPrefix(want, "!"); got != want && (!isError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOCIRefs(t *testing.T) {
	r, digests := newTestRegistry(t), map[string]v1.Hash{}
	tags := []string{"latest", "1", "1.0.0", "v1.2.0", "1.10.0_b7", "2.0.0-rc.1", "2.0.0-beta.2", "20240131", "3.1"}
	for _, tag := range tags {
		digests[tag] = r.push(tag)
	}
	o := r.behind(func(w http.ResponseWriter, q *http.Request) {
		if !strings.HasSuffix(q.URL.Path, "/tags/list") {
			r.ServeHTTP(w, q)
			return
		}
		page, _ := strconv.Atoi(q.FormValue("page"))
		if page+1 < len(tags) {
			w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, q.URL.Path, page+1))
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"tags": tags[page : page+1]})
	})
	for ref, want := range map[sourcev1.OCIRepositoryRef]string{
		{}:                             "latest",
		{Tag: "1.0.0"}:                 "1.0.0",
		{Tag: "1.0.0", SemVer: "~1.2"}: "v1.2.0",
		{SemVer: "*"}:                  "1.10.0_b7",
		{SemVer: "1"}:                  "1.10.0_b7",
		{SemVer: ">=1.0.0-0"}:          "2.0.0-rc.1",
		{SemVer: ">=1.0.0-0", SemverFilter: "beta"}:    "2.0.0-beta.2",
		{SemVer: "1.0.0", SemverFilter: "beta"}:        "!none of its 9 versions",
		{SemVer: "*", SemverFilter: "("}:               "!semverFilter",
		{SemVer: "newest"}:                             "!not a version or a range",
		{Tag: "gone"}:                                  "!has no gone",
		{SemVer: "*", Digest: digests["3.1"].String()}: "3.1",
		{Digest: "abc"}:                                "!spec.ref.digest",
	} {
		o.Ref = ref
		got, err := pullOCI(t, o)
		wantPulled(t, pulled(got, err), want)
		revision := digests[want].String()
		if ref.Digest == "" {
			revision = want + "@" + revision
		}
		if err == nil && got.Revision != revision {
			t.Errorf("%v has the revision %s, want %s", ref, got.Revision, revision)
		}
	}
}

func TestOCIPollDownloadsOnlyWhatMoved(t *testing.T) {
	r, f := newTestRegistry(t), &Fetcher{CacheDir: t.TempDir()}
	r.push("latest")
	var downloads atomic.Int32
	o := r.behind(func(w http.ResponseWriter, q *http.Request) {
		if q.Method == http.MethodGet && q.URL.Path != "/v2/" {
			downloads.Add(1)
		}
		r.ServeHTTP(w, q)
	})
	first := ocitest.Must(o.Fetch(t.Context(), f, nil))
	downloads.Store(0)
	if again, err := o.Fetch(t.Context(), f, first); again != first || downloads.Load() != 0 {
		t.Errorf("a poll at rest made %d downloads: %v", downloads.Load(), err)
	}
	ocitest.Must(r.Push("latest", ocitest.Layer(ocitest.FluxLayer, archiveOfNames("moved"), nil)))
	wantPulled(t, pulled(o.Fetch(t.Context(), f, first)), "moved")
	wantPulled(t, pulled(o.Pinned(first.Revision).Fetch(t.Context(), f, nil)), "latest")
}

func TestOCILayers(t *testing.T) {
	r := newTestRegistry(t)
	content := archiveOfNames("a.yaml", "b.yaml", "logo.png")
	ocitest.Must(r.Push("latest", ocitest.Layer(ocitest.FluxLayer, content, nil), ocitest.Layer(ChartLayer, content, nil), ocitest.Layer("text/plain", []byte("a plain text"), nil)))
	for _, c := range []struct {
		OCI
		want string
	}{
		{OCI{}, "a.yaml b.yaml"},
		{OCI{Ignore: "b.*"}, "a.yaml logo.png"},
		{OCI{Whole: true}, "a.yaml b.yaml logo.png"},
		{OCI{MediaType: ChartLayer}, "a.yaml b.yaml logo.png"},
		{OCI{MediaType: ChartLayer, Ignore: "a.*"}, "b.yaml logo.png"},
		{OCI{MediaType: "text/plain"}, "!not a tar.gz"},
		{OCI{MediaType: "text/html"}, "!no layer of the type text/html"},
	} {
		c.URL, c.Insecure = r.source().URL, true
		wantPulled(t, pulled(pullOCI(t, c.OCI)), c.want)
	}
}

func TestOCIContentMustFitItsDigest(t *testing.T) {
	r := newTestRegistry(t)
	good, other := r.push("latest"), r.push("other")
	wantPulled(t, pulled(pullOCI(t, r.behind(func(w http.ResponseWriter, q *http.Request) {
		if strings.Contains(q.URL.Path, "/blobs/") {
			_, _ = w.Write(archiveOfNames("swapped"))
			return
		}
		r.ServeHTTP(w, q)
	}))), "!checksum")
	for mediaType, want := range map[string]string{
		"application/vnd.oci.image.manifest.v1+json":                "!does not match",
		"application/vnd.docker.distribution.manifest.v1+prettyjws": "!schema 1",
	} {
		wantPulled(t, pulled(pullOCI(t, r.behind(func(w http.ResponseWriter, q *http.Request) {
			if !strings.HasSuffix(q.URL.Path, good.String()) {
				r.ServeHTTP(w, q)
				return
			}
			swapped := httptest.NewRecorder()
			r.ServeHTTP(swapped, httptest.NewRequest(http.MethodGet, "/v2/team/app/manifests/"+other.String(), nil))
			w.Header().Set("Content-Type", mediaType)
			w.Header().Set("Docker-Content-Digest", good.String())
			_, _ = swapped.Body.WriteTo(w)
		}))), want)
	}
}

func TestOCILogins(t *testing.T) {
	r := newTestRegistry(t)
	r.push("latest")
	storage := listenHTTP(t, func(w http.ResponseWriter, q *http.Request) {
		if q.Header.Get("Authorization") != "" {
			t.Error("the credentials followed a redirect")
		}
		r.ServeHTTP(w, q)
	})
	for _, scheme := range []string{"Basic", "Bearer"} {
		o := r.behind(func(w http.ResponseWriter, q *http.Request) {
			_, password, _ := q.BasicAuth()
			switch admitted := scheme == "Basic" && password == "right" || q.Header.Get("Authorization") == "Bearer ticket"; {
			case q.URL.Path == "/token" && password == "right":
				_, _ = io.WriteString(w, `{"token": "ticket"}`)
			case !admitted:
				w.Header().Set("WWW-Authenticate", fmt.Sprintf(`%s realm="http://%s/token",service="test"`, scheme, q.Host))
				http.Error(w, "wrong password "+password, http.StatusUnauthorized)
			case strings.Contains(q.URL.Path, "/blobs/"):
				http.Redirect(w, q, "http://"+storage+q.URL.Path, http.StatusTemporaryRedirect)
			default:
				r.ServeHTTP(w, q)
			}
		})
		const right, wrong = `{"username": "u", "password": "right"}`, `{"username": "u", "password": "hunter2"}`
		for auths, want := range map[string]string{
			`"HOST": ` + right: "latest",
			`"https://HOST/v1/": {"auth": "dTpyaWdodA=="}`: "latest",
			`"HOST": ` + wrong + `, "HOST/team": ` + right: "latest",
			`"HOST/tea": ` + right:                         "!access denied",
			`"registry.example.com": ` + right:             "!access denied",
			`"HOST": ` + wrong:                             "!access denied",
			`"hunter2"`:                                    "!cannot be read",
		} {
			o.Logins = [][]byte{[]byte(`{"auths": {` + strings.ReplaceAll(auths, "HOST", strings.Split(o.URL, "/")[2]) + `}}`)}
			got := pulled(pullOCI(t, o))
			if wantPulled(t, got, want); strings.Contains(got, "hunter2") {
				t.Errorf("the password shows in %q", got)
			}
		}
	}
}

func TestOCITransportSecurity(t *testing.T) {
	r := newTestRegistry(t)
	r.push("latest")
	plain := r.behind(func(http.ResponseWriter, *http.Request) { t.Error("a request was made without TLS") })
	plain.Insecure = false
	wantPulled(t, pulled(pullOCI(t, plain)), "!set spec.insecure")

	server := httptest.NewUnstartedServer(r)
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: ocitest.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))})
	for want, access := range map[string]Access{
		"latest":             {CA: cert, Cert: cert, Key: key},
		"!unknown authority": {Cert: cert, Key: key},
		"!cannot fetch":      {CA: cert},
		"!ca.crt holds no":   {CA: []byte("text")},
		"!tls.crt and":       {CA: cert, Cert: cert},
	} {
		wantPulled(t, pulled(pullOCI(t, OCI{URL: "oci://" + server.Listener.Addr().String() + "/team/app", Access: access})), want)
	}
}

func TestThrottlingIsSharedByAHost(t *testing.T) {
	r, f := newTestRegistry(t), &Fetcher{CacheDir: t.TempDir()}
	r.push("latest")
	var requests atomic.Int32
	busy := r.behind(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, first := busy.Fetch(t.Context(), f, nil)
	_, second := HelmRepository{OCI{URL: strings.Replace(busy.URL, "oci", "http", 1)}}.FetchIndex(t.Context(), f, nil)
	for _, err := range []error{first, second} {
		if throttled, _ := errors.AsType[Throttled](err); time.Until(throttled.Until) < 5*time.Minute {
			t.Errorf("got %v, want a pause of ten minutes", err)
		}
	}
	if requests.Load() != 1 {
		t.Errorf("the host got %d requests, want 1", requests.Load())
	}
	wantPulled(t, pulled(r.source().Fetch(t.Context(), f, nil)), "latest")
}

func TestPauseAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		status     int
		header     string
		last, want time.Duration
	}{
		{429, "", 0, time.Second},
		{429, "soon", 4 * time.Second, 8 * time.Second},
		{429, "", 5 * time.Minute, 5 * time.Minute},
		{429, "999999", 0, time.Hour},
		{503, now.Add(time.Minute).Format(http.TimeFormat), 0, time.Minute},
		{503, "", time.Second, 0},
		{200, "5", 0, 0},
	} {
		response := &http.Response{StatusCode: c.status, Header: http.Header{"Retry-After": {c.header}}}
		if got, asked := pauseAfter(response, c.last, now); got != c.want || asked != (c.want > 0) {
			t.Errorf("%v: got %v", c, got)
		}
	}
}

func TestOCIAndIndexTimeOut(t *testing.T) {
	r, f := newTestRegistry(t), &Fetcher{CacheDir: t.TempDir()}
	r.push("latest")
	for _, at := range []string{"/", "/manifests/", "/blobs/", "/index.yaml"} {
		o := r.behind(func(w http.ResponseWriter, q *http.Request) {
			if !strings.Contains(q.URL.Path, at) {
				r.ServeHTTP(w, q)
				return
			}
			if at != "/" && q.Method == http.MethodGet {
				w.(http.Flusher).Flush()
			}
			<-q.Context().Done()
		})
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		fetch := o.Fetch
		if at == "/index.yaml" {
			fetch = HelmRepository{OCI{URL: strings.Replace(o.URL, "oci", "http", 1)}}.FetchIndex
		}
		wantPulled(t, pulled(fetch(ctx, f, nil)), "!within spec.timeout")
		cancel()
	}
}

func TestUnpack(t *testing.T) {
	unpack := func(headers ...tar.Header) string {
		var out bytes.Buffer
		zipped := ocitest.Must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
		archive := tar.NewWriter(zipped)
		for _, header := range headers {
			ocitest.Must(0, archive.WriteHeader(&header))
		}
		_ = archive.Close() // it misses the content of an entry that only claims a size
		ocitest.Must(0, zipped.Close())
		return pulled((&Fetcher{CacheDir: t.TempDir()}).build("", nil, func(b *builder) error { return b.unpack(&out) }))
	}
	for want, headers := range map[string][]tar.Header{
		"a b/c":                 {{Name: "./", Typeflag: tar.TypeDir}, {Name: "./a"}, {Name: "b//c"}, {Name: "b/../a"}},
		"etc/x":                 {{Name: "etc", Typeflag: tar.TypeSymlink, Linkname: "../etc"}, {Name: "etc/x"}},
		`!"b" is a hard link`:   {{Name: "a"}, {Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}},
		`!"../a" leads outside`: {{Name: "b/../../a"}},
		`!"/a" leads outside`:   {{Name: "/a"}},
		"!a file and a folder":  {{Name: "a"}, {Name: "a/b"}},
		"!over the limit of":    {{Name: "a", Size: MaxBytes + 1}},
		"!unexpected EOF":       {{Name: "a", Size: 10}},
	} {
		wantPulled(t, unpack(headers...), want)
	}
	many := make([]tar.Header, MaxFiles+1)
	for i := range many {
		many[i].Name = strconv.Itoa(i)
	}
	wantPulled(t, unpack(many...), fmt.Sprintf("!over the limit of %d files", MaxFiles))
	if _, err := io.ReadAll(limit(strings.NewReader("four"), 3)); !errors.Is(err, errLimit) {
		t.Errorf("reading past a limit gave %v", err)
	}
}
