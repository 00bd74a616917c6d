package source

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// s3Server has the bucket "files". Gate, if set, sees each request first, and reports whether it has answered.
type s3Server struct {
	*testing.T
	backend *s3mem.Backend
	handler http.Handler
	gate    func(http.ResponseWriter, *http.Request) bool
}

func newS3(t *testing.T, objects map[string]string) (*s3Server, Bucket, *Fetcher) {
	s := &s3Server{T: t, backend: s3mem.New()}
	s.handler = gofakes3.New(s.backend).Server()
	if err := s.backend.CreateBucket("files"); err != nil {
		t.Fatal(err)
	}
	for key, content := range objects {
		s.put(key, content)
	}
	server := httptest.NewTLSServer(s)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return s, Bucket{Endpoint: server.Listener.Addr().String(), Name: "files", Access: Access{CA: ca}}, &Fetcher{CacheDir: t.TempDir()}
}

func (s *s3Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.gate == nil || !s.gate(w, r) {
		s.handler.ServeHTTP(w, r)
	}
}

func (s *s3Server) put(key, content string) {
	headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
	if _, err := s.backend.PutObject("files", key, headers, strings.NewReader(content), int64(len(content)), nil); err != nil {
		s.Error(err)
	}
}

func TestBucketFetchesOnlyWhatChanged(t *testing.T) {
	server, bucket, fetcher := newS3(t, map[string]string{
		".sourceignore": "*.md", "app/a b.yaml": "a", "app/keep.md": "k", "app/drop.md": "d", "app/logo.png": "p", "other.yaml": "o",
	})
	var downloads atomic.Int32
	server.gate = func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("If-Match") != "" {
			downloads.Add(1)
		}
		if r.Header.Get("Authorization") != "" {
			t.Error("a bucket with no keys sent credentials")
		}
		return false
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "ambient")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "ambient")
	bucket.Prefix, bucket.Ignore = "app/", "!keep.md"
	first, err := bucket.Fetch(t.Context(), fetcher, nil)
	if err != nil {
		t.Fatal(err)
	}
	lines := fmt.Sprintf("app/a b.yaml %x\napp/keep.md %x\napp/logo.png %x\n", md5.Sum([]byte("a")), md5.Sum([]byte("k")), md5.Sum([]byte("p")))
	if want := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(lines))); first.Revision != want {
		t.Errorf("the revision is %s, want %s", first.Revision, want)
	}
	server.put("app/drop.md", "changed")
	if again, err := bucket.Fetch(t.Context(), fetcher, first); again != first || downloads.Load() != 3 {
		t.Errorf("an ignored change gave another snapshot, or %d downloads and not 3: %v", downloads.Load(), err)
	}
	server.put("app/a b.yaml", "changed")
	second, err := bucket.Fetch(t.Context(), fetcher, first)
	if err != nil {
		t.Fatal(err)
	}
	if data, err := fs.ReadFile(second, "app/a b.yaml"); string(data) != "changed" {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestBucketThroughProxy(t *testing.T) {
	server, bucket, fetcher := newS3(t, map[string]string{"a": "a"})
	proxy := httptest.NewServer(server)
	defer proxy.Close()
	// The endpoint speaks only TLS, so plain requests succeed only at the proxy.
	bucket.Insecure, bucket.Access.Proxy = true, &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()}
	if _, err := bucket.Fetch(t.Context(), fetcher, nil); err != nil {
		t.Fatal(err)
	}
}

func TestBucketFailures(t *testing.T) {
	onListing := func(s *s3Server, answer func(http.ResponseWriter)) {
		s.gate = func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("list-type") {
				answer(w)
			}
			return r.URL.Query().Has("list-type")
		}
	}
	for want, arrange := range map[string]func(*s3Server, *Bucket){
		"certificate":            func(_ *s3Server, b *Bucket) { b.Access.CA = nil },
		"does not exist":         func(_ *s3Server, b *Bucket) { b.Name = "other" },
		"no scheme":              func(_ *s3Server, b *Bucket) { b.Endpoint = "https://" + b.Endpoint + "/path" },
		"leads outside":          func(s *s3Server, _ *Bucket) { s.put("../up", "x") },
		"both a file and a fold": func(s *s3Server, _ *Bucket) { s.put("a/b", "x") },
		"changed while": func(s *s3Server, _ *Bucket) {
			s.gate = func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Header.Get("If-Match") != "" {
					s.put("a", "newer")
				}
				return false
			}
		},
		"access denied": func(s *s3Server, b *Bucket) {
			b.AccessKey, b.SecretKey = "reader", "sesame"
			s.gate = func(w http.ResponseWriter, r *http.Request) bool {
				signed := strings.Contains(r.Header.Get("Authorization"), "Credential=reader/")
				if signed {
					w.WriteHeader(http.StatusForbidden)
				}
				return signed
			}
		},
		"asks for fewer requests": func(s *s3Server, _ *Bucket) {
			onListing(s, func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) })
		},
		"limit of 1024 MiB": func(s *s3Server, _ *Bucket) {
			onListing(s, func(w http.ResponseWriter) {
				_, _ = fmt.Fprintf(w, "<ListBucketResult><Contents><Key>a</Key><ETag>1</ETag><Size>%d</Size></Contents></ListBucketResult>", MaxBytes+1)
			})
		},
		"limit of 16 MiB": func(s *s3Server, _ *Bucket) {
			onListing(s, func(w http.ResponseWriter) {
				_, _ = fmt.Fprint(w, "<ListBucketResult>", strings.Repeat(" ", largestPage))
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			server, bucket, fetcher := newS3(t, map[string]string{"a": "a"})
			arrange(server, &bucket)
			if _, err := bucket.Fetch(t.Context(), fetcher, nil); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got the error %v", err)
			}
		})
	}
}

func TestBucketCutShortIsNoEmptyBucket(t *testing.T) {
	_, bucket, fetcher := newS3(t, map[string]string{"a": "a"})
	client, err := bucket.open(fetcher)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if objects, err := bucket.list(ctx, client, ignoreRules{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, %v", objects, err)
	}
}
