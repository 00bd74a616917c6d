package source

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
)

// pagedImage has 2,500 tags, in pages of 100, and refuses any other size. Trouble may answer for a page instead.
func pagedImage(t *testing.T, trouble func(w http.ResponseWriter, from int) bool) Image {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("last"))
		if r.FormValue("n") != "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		if r.URL.Path == "/v2/" {
			return
		}
		if from < 2400 {
			w.Header().Set("Link", fmt.Sprintf(`<%s?last=%d>; rel="next"`, r.URL.Path, from+100))
		}
		var tags []string
		for i := range 100 {
			tags = append(tags, strconv.Itoa(from+i))
		}
		if !trouble(w, from) {
			_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags}) // the client sees what went wrong
		}
	}))
	t.Cleanup(server.Close)
	return new(Keyring).Image(&reflectorv1.ImageRepository{Spec: reflectorv1.ImageRepositorySpec{Image: server.Listener.Addr().String() + "/app", Insecure: true}})
}

func TestTagsGoOnAfterAPause(t *testing.T) {
	var pages atomic.Int32
	image := pagedImage(t, func(w http.ResponseWriter, _ int) bool {
		if pages.Add(1) != 12 {
			return false
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	tags, err := image.Tags(t.Context(), &Fetcher{})
	if err != nil || len(tags) != 2500 || tags[2499] != "2499" || pages.Load() != 26 {
		t.Errorf("got %d tags in %d requests, %v", len(tags), pages.Load(), err)
	}
}

func TestTagsAreNeverPartial(t *testing.T) {
	for want, trouble := range map[string]func(http.ResponseWriter){
		"answers 502":    func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"unexpected EOF": func(w http.ResponseWriter) { fmt.Fprint(w, `{"tags":["1"`) },
		"in a circle":    func(w http.ResponseWriter) { w.Header().Set("Link", `<?last=100>; rel="next"`); fmt.Fprint(w, "{}") },
		"fewer requests": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		tags, err := pagedImage(t, func(w http.ResponseWriter, from int) bool {
			if from == 1000 {
				trouble(w)
			}
			return from == 1000
		}).Tags(ctx, &Fetcher{})
		if cancel(); tags != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %d tags and %v, want none and %q", len(tags), err, want)
		}
	}
}

func TestImageNames(t *testing.T) {
	for text, want := range map[string]string{"alpine": "index.docker.io/library/alpine", "r.test:5000/a/b": "r.test:5000/a/b", "r.test/app:1": "", "https://r.test/app": ""} {
		var keys Keyring
		if got := keys.Image(&reflectorv1.ImageRepository{Spec: reflectorv1.ImageRepositorySpec{Image: text}}); got.Name != want || (keys.Err == nil) == (want == "") {
			t.Errorf("%s: got %q, %v; want %q", text, got.Name, keys.Err, want)
		}
	}
}
