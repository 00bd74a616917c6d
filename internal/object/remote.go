package object

import (
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"
)

const (
	// RemoteDir is where a render finds what kustomization files name by URL.
	RemoteDir = ".holdfast-remote"
	// RemoteFile is the only file in the folder of a remote that is no repository.
	RemoteFile = "file"
)

// Remote is a file or a Git repository that a kustomization file names by URL.
type Remote struct {
	URL string
	Git bool
	// Ref is a branch, a tag or a commit, or "" for the repository's default.
	Ref string
}

// Dir returns the folder in which the remote is mounted. Its name says what to fetch.
func (r Remote) Dir() string {
	text, _ := json.Marshal(r) // strings always encode
	return RemoteDir + "/" + hex.EncodeToString(text)
}

var mounted = regexp.MustCompile(`(?:\.\.?/|/)*` + regexp.QuoteMeta(RemoteDir) + `/([0-9a-f]+)`)

// CutRemote splits a path that lies in the folder of a remote.
func CutRemote(name string) (remote Remote, within string, found bool) {
	rest, found := strings.CutPrefix(name, RemoteDir+"/")
	encoded, within, _ := strings.Cut(rest, "/")
	text, err := hex.DecodeString(encoded)
	if within == "" {
		within = "."
	}
	found = found && err == nil && json.Unmarshal(text, &remote) == nil
	return remote, within, found
}

// ShowRemotes replaces the folders of remotes in a text by their URLs.
func ShowRemotes(text string) string {
	return mounted.ReplaceAllStringFunc(text, func(dir string) string {
		remote, _, _ := CutRemote(dir[strings.Index(dir, RemoteDir):])
		address, _, _ := strings.Cut(WithoutPassword(remote.URL), "?")
		return address
	})
}

var userInfo = regexp.MustCompile(`://[^/]*@`)

// WithoutPassword returns a URL that is safe to show.
func WithoutPassword(url string) string { return userInfo.ReplaceAllString(url, "://") }
