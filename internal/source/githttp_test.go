package source

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func wantsBasic(password string) func(*http.Request, string) int {
	return func(r *http.Request, _ string) int {
		if _, got, _ := r.BasicAuth(); got != password && r.Header.Get("Authorization") != "Bearer "+password {
			return http.StatusUnauthorized
		}
		return 0
	}
}

func TestGitHTTPSLogins(t *testing.T) {
	repo, g := servedRepo(t, wantsBasic("hunter2"))
	repo.commit("a=1")
	ca, plain := g.Access.CA, g.URL
	for _, g.Access = range []Access{{CA: ca, Username: "u", Password: "hunter2"}, {CA: ca, Username: "u", Password: "other", BearerToken: "hunter2"}} {
		wantGitFiles(t, g, "a=1")
	}
	for _, g.Access = range []Access{{CA: ca}, {CA: ca, Username: "u", Password: "mistaken"}} {
		if err := gitError(t, g, nil, "check the URL and the credentials"); !errors.Is(err, ErrAccess) {
			t.Errorf("%v is not ErrAccess", err)
		}
	}
	g.URL, g.Access = strings.Replace(plain, "://", "://u:hunter2@", 1), Access{CA: ca}
	wantGitFiles(t, g, "a=1")
	g.Access = Access{}
	wantGitError(t, g, nil, "certificate")

	// A redirect to another host is followed, without the credentials.
	moved, _ := serveGit(t, http.RedirectHandler(plain+"/info/refs?service=git-upload-pack", http.StatusFound))
	g.URL, g.Access = moved+"/repo", Access{CA: ca, BearerToken: "hunter2"}
	wantGitError(t, g, nil, "access denied")
}

func TestGitClientCertificate(t *testing.T) {
	root := t.TempDir()
	newGitRepo(t, root, "repo").commit("a=1")
	var server *httptest.Server
	address, access := serveGit(t, gitBackend(t, root, nil), func(s *httptest.Server) { server, s.TLS = s, &tls.Config{ClientAuth: tls.RequireAnyClientCert} })
	g := Git{URL: address + "/repo", AnyRef: new(""), Access: access}
	wantGitError(t, g, nil, "cannot fetch")
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	gitMust(t, err)
	g.Access.Cert, g.Access.Key = access.CA, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	wantGitFiles(t, g, "a=1")
}

// relayTo joins a client to the test's own server, once it has been given the greeting.
func relayTo(address string, client net.Conn, greeting string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, greeting)
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	_, _ = io.Copy(client, server)
}

func TestGitProxy(t *testing.T) {
	repo, g := servedRepo(t, nil)
	repo.commit("a=1")
	target, _ := url.Parse(g.URL)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dTpodW50ZXIy" || r.Host != target.Host {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			relayTo(target.Host, client, "HTTP/1.1 200 OK\r\n\r\n")
		}
	}))
	defer proxy.Close()
	g.Access.Proxy, _ = url.Parse(proxy.URL)
	wantGitError(t, g, nil, "Proxy Authentication Required")
	g.Access.Proxy.User = url.UserPassword("u", "hunter2")
	wantGitFiles(t, g, "a=1")
}

func TestGitServerThatNeedsMultiAck(t *testing.T) {
	repo, g := servedRepo(t, func(r *http.Request, body string) int {
		if r.Method == http.MethodPost && !strings.Contains(body, "multi_ack") {
			return http.StatusBadRequest
		}
		return 0
	})
	repo.commit("a=1")
	wantGitFiles(t, g, "a=1")
}

func TestGitBacksOffAndTimesOut(t *testing.T) {
	var requests atomic.Int32
	_, g := servedRepo(t, func(*http.Request, string) int { requests.Add(1); return http.StatusTooManyRequests })
	f := &Fetcher{CacheDir: t.TempDir()}
	for range 2 {
		_, err := g.Fetch(t.Context(), f, nil)
		if throttled, _ := errors.AsType[Throttled](err); time.Until(throttled.Until) < 5*time.Minute || requests.Load() != 1 {
			t.Fatalf("after %d requests the error is %v", requests.Load(), err)
		}
	}
	_, g = servedRepo(t, func(r *http.Request, _ string) int { <-r.Context().Done(); return http.StatusGone })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := g.Fetch(ctx, f, nil); err == nil || !strings.Contains(err.Error(), "did not answer within spec.timeout") {
		t.Errorf("the error is %v", err)
	}
}

func TestGitHubApp(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	gitMust(t, err)
	var issued, revoked, lifetime atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/v3/users/someone/installation", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id": 42}`) })
	routes.HandleFunc("POST /api/v3/app/installations/42/access_tokens", func(w http.ResponseWriter, r *http.Request) {
		bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if _, err := jwt.Parse(bearer, func(*jwt.Token) (any, error) { return &key.PublicKey, nil }, jwt.WithIssuer("7"), jwt.WithExpirationRequired()); err != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(map[string]any{"token": fmt.Sprint("token-", issued.Add(1)), "expires_at": time.Now().Add(time.Duration(lifetime.Load()))})
	})
	api, _ := serveGit(t, routes)
	repo, g := servedRepo(t, func(r *http.Request, _ string) int {
		if user, password, _ := r.BasicAuth(); user != "x-access-token" || password != fmt.Sprint("token-", issued.Load()) || issued.Load() == revoked.Load() {
			return http.StatusUnauthorized
		}
		return 0
	})
	repo.commit("a=1")
	g.App = &GitHubApp{ID: "7", Owner: "someone", BaseURL: api + "/api/v3", PrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))}
	f := &Fetcher{CacheDir: t.TempDir()}
	fetch := func(want error, tokens int64) {
		t.Helper()
		if _, err := g.Fetch(t.Context(), f, nil); !errors.Is(err, want) || issued.Load() != tokens {
			t.Fatalf("got %v with %d tokens, want %v with %d", err, issued.Load(), want, tokens)
		}
	}
	lifetime.Store(int64(time.Minute))
	fetch(nil, 1)
	lifetime.Store(int64(time.Hour))
	fetch(nil, 2)
	fetch(nil, 2)
	revoked.Store(2)
	fetch(ErrAccess, 2)
	fetch(nil, 3)

	g.App.Owner, g.App.InstallationID = "", "42"
	fetch(nil, 4)
	g.App.ID = "8"
	fetch(ErrAccess, 4)
	g.App.ID, g.App.PrivateKey = "7", "not a key"
	fetch(ErrAccess, 4)
}
