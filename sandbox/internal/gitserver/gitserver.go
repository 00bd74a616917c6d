// Package gitserver serves a folder of bare repositories over smart HTTP, with
// git's own http-backend. Anyone may push.
//
// Two marker files in a bare repository make it misbehave: while "sandbox-down"
// exists it answers 503, and a duration in "sandbox-delay" holds back each answer.
package gitserver

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const (
	downMarker  = "sandbox-down"
	delayMarker = "sandbox-delay"
)

// A Server serves the repository ROOT/NAME at the URL path /NAME.
type Server struct {
	root    string
	backend http.Handler
}

// New returns a server for the bare repositories in root.
func New(root string) (*Server, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("serve Git: %w; install git", err)
	}
	return &Server{root: root, backend: &cgi.Handler{
		Path: git,
		Dir:  root,
		Args: []string{"-c", "http.receivepack=true", "-c", "uploadpack.allowAnySHA1InWant=true", "http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"},
		// The client is told what went wrong; a missing repository is no news here.
		Stderr: io.Discard,
	}}, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, _, _ := strings.Cut(strings.TrimPrefix(path.Clean(r.URL.Path), "/"), "/")
	repository := filepath.Join(s.root, name)
	if _, err := os.Stat(filepath.Join(repository, downMarker)); err == nil {
		http.Error(w, "the Git server is down", http.StatusServiceUnavailable)
		return
	}
	if text, err := os.ReadFile(filepath.Join(repository, delayMarker)); err == nil {
		if delay, err := time.ParseDuration(strings.TrimSpace(string(text))); err == nil {
			w = slowWriter{w, time.After(delay), r.Context().Done()}
		}
	}
	// Large pushes arrive in chunks, but CGI needs to know a body's length.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	s.backend.ServeHTTP(w, r)
}

// slowWriter holds back an answer that git has already made, so that it can be
// out of date on arrival, as on a slow network.
type slowWriter struct {
	http.ResponseWriter
	due       <-chan time.Time
	abandoned <-chan struct{}
}

func (w slowWriter) WriteHeader(status int) {
	select {
	case <-w.due:
	case <-w.abandoned:
	}
	w.ResponseWriter.WriteHeader(status)
}
