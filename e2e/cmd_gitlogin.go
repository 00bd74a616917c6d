package e2e

import (
	"net/http"
	"net/http/httputil"
	"net/url"
)

// gitLogin makes $HOST a front for the Git server that asks for a password, and sets $LOCKED to $REPO's URL there.
func (s *script) gitLogin(args []string) error {
	if err := s.controlHost(append([]string{"login"}, args...)); err != nil {
		return err
	}
	repo, err := url.Parse(s.Getenv("REPO"))
	if err != nil {
		return err
	}
	login, front := *s.host.gate.Load(), httputil.NewSingleHostReverseProxy(&url.URL{Scheme: repo.Scheme, Host: repo.Host})
	gate := func(w http.ResponseWriter, r *http.Request) bool {
		if login(w, r) {
			front.ServeHTTP(w, r)
		}
		return false
	}
	s.host.gate.Store(&gate)
	s.Setenv("LOCKED", "http://"+s.host.Addr+repo.Path)
	return nil
}
