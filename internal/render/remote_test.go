package render

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"holdfast/internal/object"
)

var remotes = map[string]string{
	"https://git.example.test/team/app//deploy/base?ref=v1&timeout=9": "git https://git.example.test/team/app v1 deploy/base",
	"https://git.example.test/a/b/c.git/deploy?version=v2":            "git https://git.example.test/a/b/c.git v2 deploy",
	"git::https://git.example.test/team/app":                          "git https://git.example.test/team/app  .",
	"github.com/team/app/deploy?ref=main":                             "git https://github.com/team/app main deploy",
	"https://git.example.test/org/project/_git/app/deploy":            "git https://git.example.test/org/project/_git/app  deploy",
	"https://git.example.test/team/app//../../etc":                    "git https://git.example.test/team/app  etc",
	"https://www.example.test/releases/v1/install.yaml?token=x":       "file https://www.example.test/releases/v1/install.yaml?token=x  file",
}

func TestParseRemote(t *testing.T) {
	for reference, want := range remotes {
		remote, within, err := parseRemote(reference, true)
		if got := fmt.Sprint(map[bool]string{true: "git ", false: "file "}[remote.Git], remote.URL, " ", remote.Ref, " ", within); err != nil || got != want {
			t.Errorf("%s gives %q and %v, want %q", reference, got, err, want)
		}
	}
	for _, reference := range []string{"git@git.example.test:team/app.git//deploy", "ssh://git@git.example.test/team/app", "file:///etc"} {
		if _, _, err := parseRemote(reference, true); err == nil || !remoteReference.MatchString(reference) || !strings.Contains(err.Error(), "spec.include") {
			t.Errorf("%s gives %v", reference, err)
		}
	}
}

func FuzzParseRemote(f *testing.F) {
	for reference := range remotes {
		f.Add(reference)
	}
	f.Fuzz(func(t *testing.T, reference string) {
		remote, within, err := parseRemote(reference, true)
		if err != nil {
			return
		}
		again, _, found := object.CutRemote(remote.Dir())
		if strings.HasPrefix(within, "../") || !found || fs.ValidPath(remote.URL+remote.Ref) && again != remote {
			t.Errorf("%q gives %v within %q, and comes back as %v", reference, remote, within, again)
		}
	})
}
