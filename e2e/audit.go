package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A Request is what the API server's audit log says about one request.
type Request struct {
	AuditID          string
	Stage            string
	Verb             string
	RequestURI       string
	User             struct{ Username string }
	ImpersonatedUser struct{ Username string }
	ObjectRef        struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus   struct{ Code int }
}

func (r Request) String() string {
	text := fmt.Sprintf("%s %s (%d)", r.Verb, r.RequestURI, r.ResponseStatus.Code)
	if r.Verb == "create" {
		text += " " + r.ObjectRef.Name
	}
	if as := r.ImpersonatedUser.Username; as != "" {
		text += " as " + as
	}
	return text
}

// A Filter picks requests. An empty field picks all.
type Filter struct {
	User      string // who asked, or who was impersonated
	Namespace string
	Verbs     []string
	Resource  string // "deployments" includes "deployments/status"
	Name      string
}

// Matches reports whether f picks r. Watches and leases are the sound of an
// idle reconciler, and are picked only by a filter that names them.
func (f Filter) Matches(r Request) bool {
	is := func(want string, got ...string) bool { return want == "" || slices.Contains(got, want) }
	object := r.ObjectRef
	return is(f.User, r.User.Username, r.ImpersonatedUser.Username) &&
		is(f.Namespace, object.Namespace) &&
		is(f.Name, object.Name) &&
		is(f.Resource, object.Resource, object.Resource+"/"+object.Subresource) &&
		(object.Resource != "leases" || f.Resource == "leases") &&
		(slices.Contains(f.Verbs, r.Verb) || len(f.Verbs) == 0 && r.Verb != "watch")
}

// A Mark is a moment in the audit log.
type Mark int64

// Mark returns the present moment.
func (s *Sandbox) Mark() (Mark, error) {
	info, err := os.Stat(s.AuditLog)
	if err != nil {
		return 0, err
	}
	return Mark(info.Size()), nil
}

// Requests returns the requests that arrived since a mark and match a filter.
// The server logs a request before it serves it, so none that has had an
// effect is missing.
func (s *Sandbox) Requests(since Mark, filter Filter) ([]Request, error) {
	log, err := os.Open(s.AuditLog)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if _, err := log.Seek(int64(since), io.SeekStart); err != nil {
		return nil, err
	}
	requests, err := readRequests(bufio.NewReader(log))
	return slices.DeleteFunc(requests, func(r Request) bool { return !filter.Matches(r) }), err
}

// readRequests joins the stages of each request; the later ones know more.
func readRequests(log *bufio.Reader) ([]Request, error) {
	var requests []Request
	position := map[string]int{}
	for first := true; ; first = false {
		line, err := log.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, nil
		} else if err != nil {
			return nil, err
		}
		var r Request
		if err := json.Unmarshal(line, &r); err != nil && first {
			continue // The mark was set while this line was being written.
		} else if err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if r.Stage == "RequestReceived" {
			position[r.AuditID] = len(requests)
			requests = append(requests, r)
		} else if i, ok := position[r.AuditID]; ok {
			requests[i] = r
		}
	}
}
