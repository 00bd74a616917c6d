package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"

	"holdfast/internal/object"
)

// shelf serves the artifact that each source shows in its status, to anyone who asks.
type shelf struct {
	// address is the host in the URLs, or "" if nothing is served.
	address string
	port    int32
	// byFolder maps each [folderOf] to an [artifact].
	byFolder sync.Map
}

// openShelf listens, unless the options ask for no listener.
// The same port takes events while there is a leader, as notification-controller's does.
func openShelf(options Options, leader func() *reconciler) (s *shelf, stop func(), err error) {
	if options.ArtifactListen == "" {
		return &shelf{}, func() {}, nil
	}
	listener, err := net.Listen("tcp", options.ArtifactListen)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; choose another address with --artifact-listen", err)
	}
	s = &shelf{address: cmp.Or(options.ArtifactAddress, listener.Addr().String()), port: portOf(listener)}
	routes := http.NewServeMux()
	routes.Handle("GET /", s)
	routes.HandleFunc("POST /{$}", func(w http.ResponseWriter, request *http.Request) {
		if r := leader(); r != nil {
			r.alerting.ServeHTTP(w, request)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return s, serveOn(listener, "artifacts", routes), nil
}

func (s *shelf) put(id object.ID, a artifact) {
	if s.address != "" {
		s.byFolder.Store(folderOf(id), a)
	}
}

func (s *shelf) remove(id object.ID) { s.byFolder.Delete(folderOf(id)) }

func (s *shelf) url(name string) string {
	if s.address == "" {
		return ""
	}
	return "http://" + s.address + "/" + name
}

func (s *shelf) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	folder, name := path.Split(r.URL.Path)
	stored, _ := s.byFolder.Load(strings.Trim(folder, "/"))
	a, found := stored.(artifact)
	if !found || name != a.name && name != a.latest {
		http.NotFound(w, r)
		return
	}
	// With the length, a download that breaks off cannot pass for a whole one.
	w.Header().Set("Content-Length", strconv.FormatInt(a.size, 10))
	w.Header().Set("Content-Type", "application/octet-stream")
	if r.Method == http.MethodHead {
		return
	}
	if err := a.write(w); err != nil && r.Context().Err() == nil {
		slog.Warn("cannot serve an artifact", "path", r.URL.Path, "error", err)
	}
}
