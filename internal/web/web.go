// Package web serves the page of holdfast ui. It only presents: the work is in package client, with the user's own rights.
//
// The files in static are served as they are, with no build step. Start at [Handler].
package web

import (
	"crypto/subtle"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"holdfast/internal/client"
)

//go:embed static
var static embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler serves the page at a loopback address. All that it knows of the cluster takes the token. The client must be kept.
func Handler(c *client.Client, address netip.AddrPort, token string) http.Handler {
	s := server{c}
	api := http.NewServeMux()
	api.HandleFunc("GET /api/overview", s.overview)
	api.Handle("GET /api/unit", answer(func(r *http.Request) (client.Detail, error) { return c.Describe(r.Context(), r.FormValue("target")) }))
	api.Handle("GET /api/search", answer(func(r *http.Request) ([]client.Match, error) { return c.Search(r.Context(), r.FormValue("text")) }))
	api.Handle("GET /api/timeline", answer(s.timeline))
	api.Handle("POST /api/preview", answer(s.preview))
	api.Handle("POST /api/act", answer(s.act))
	files, _ := fs.Sub(static, "static") // the name is valid
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServerFS(files))
	routes.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		// The token is no cookie, since a browser would send that to every port of this machine.
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "this page needs its token; open the address that holdfast ui printed", http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	})
	return guard(address, http.MaxBytesHandler(routes, 1<<20))
}

// guard turns away other sites, also those that point a name of their own at this address.
func guard(address netip.AddrPort, next http.Handler) http.HandlerFunc {
	hosts := []string{address.String(), fmt.Sprint("localhost:", address.Port())}
	return func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cache-Control": "no-store", "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		origin := r.Header.Get("Origin")
		if !slices.Contains(hosts, r.Host) || origin != "http://"+r.Host && (origin != "" || r.Method != http.MethodGet) {
			http.Error(w, "this page answers only itself, at http://"+hosts[0], http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func answer[T any](ask func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := ask(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the browser has gone
	}
}

type server struct{ *client.Client }

// overview writes one line for each change, for as long as the browser reads.
func (s server) overview(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	s.Watch(r.Context(), func(overview client.Overview) {
		if json.NewEncoder(w).Encode(overview) == nil {
			_ = http.NewResponseController(w).Flush() // as above
		}
	})
}

// timeline returns the newest events of a target.
func (s server) timeline(r *http.Request) ([]client.Event, error) {
	const most = 300
	var since time.Time
	if period, err := time.ParseDuration(r.FormValue("since")); err == nil {
		since = time.Now().Add(-period)
	}
	events := []client.Event{}
	err := s.Log(r.Context(), r.FormValue("target"), since, false, func(event client.Event) { events = append(events, event) })
	return events[max(0, len(events)-most):], err
}
