package web

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyThePageItselfIsAnswered(t *testing.T) {
	const own = "127.0.0.1:4000"
	handler := Handler(nil, netip.MustParseAddrPort(own), "secret")
	for _, test := range []struct {
		method, host, path, origin, token string
		want                              int
	}{
		{"GET", own, "/", "", "", 200},
		{"GET", "localhost:4000", "/app.js", "", "", 200},
		{"GET", "rebound.example.test:4000", "/", "", "", 403},
		{"GET", own, "/api/overview", "", "", 401},
		{"GET", own, "/api/overview", "", "guess", 401},
		{"GET", own, "/api/overview", "http://127.0.0.1:4001", "secret", 403},
		{"POST", own, "/api/act", "", "secret", 403},
		{"POST", own, "/api/act", "null", "secret", 403},
		{"GET", own, "/api/act", "", "secret", 405},
		{"POST", own, "/api/act", "http://" + own, "secret", 422},
	} {
		request, response := httptest.NewRequest(test.method, "http://"+test.host+test.path, strings.NewReader(`{"verb":"delete"}`)), httptest.NewRecorder()
		request.Header = http.Header{"Origin": {test.origin}, "Authorization": {"Bearer " + test.token}}
		handler.ServeHTTP(response, request)
		if response.Code != test.want || !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v gives %d, with the headers %v", test, response.Code, response.Header())
		}
	}
}

func TestTheCommandIsSafeToPaste(t *testing.T) {
	got := action{Verb: "pause", Target: "hr/shop/web", For: "30m", Reason: "it's $(broken)"}.command()
	if want := `holdfast pause hr/shop/web --for 30m --reason 'it'\''s $(broken)'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
