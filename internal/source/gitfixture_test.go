package source

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

type gitRef = sourcev1.GitRepositoryRef

// gitRepo is a working copy, which is also what the servers serve.
type gitRepo struct {
	t   testing.TB
	dir string
}

func newGitRepo(t testing.TB, root, name string) gitRepo {
	r := gitRepo{t, filepath.Join(root, name)}
	gitMust(t, os.MkdirAll(r.dir, 0o700))
	r.git("init", "--initial-branch=main")
	return r
}

func gitMust(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gitTestEnv() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.test", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.test",
	}
}

func (r gitRepo) run(input, program string, args ...string) string {
	r.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = r.dir, gitTestEnv(), strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s %v: %v\n%s", program, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (r gitRepo) git(args ...string) string {
	r.t.Helper()
	return r.run("", "git", args...)
}

// commit writes files, given as NAME=CONTENT, and returns the hash.
func (r gitRepo) commit(files ...string) string {
	r.t.Helper()
	add := []string{"add", "--force"}
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		gitMust(r.t, os.MkdirAll(filepath.Dir(filepath.Join(r.dir, name)), 0o700))
		gitMust(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600))
		add = append(add, name)
	}
	if len(files) > 0 {
		r.git(add...)
	}
	r.git("commit", "--allow-empty", "--message", "Change")
	return r.git("rev-parse", "HEAD")
}

func (r gitRepo) submodule(path, url, commit string) {
	r.git("config", "--file", ".gitmodules", "submodule."+path+".path", path)
	r.git("config", "--file", ".gitmodules", "submodule."+path+".url", url)
	r.git("add", ".gitmodules")
	r.git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
	r.commit()
}

// gitBackend serves root with git http-backend. A status from gate turns a request away.
func gitBackend(t testing.TB, root string, gate func(r *http.Request, body string) int) http.Handler {
	git, err := exec.LookPath("git")
	gitMust(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Logger: log.New(io.Discard, "", 0),
		Env: append(gitTestEnv(), "GIT_PROJECT_ROOT="+root, "GIT_HTTP_EXPORT_ALL=1")}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if gate != nil {
			if status := gate(r, string(body)); status != 0 {
				w.Header().Set("Retry-After", map[int]string{http.StatusTooManyRequests: "600"}[status])
				w.WriteHeader(status)
				return
			}
		}
		backend.ServeHTTP(w, r)
	})
}

// serveGit returns the URL of a server with TLS, and the access that trusts it.
func serveGit(t testing.TB, handler http.Handler, adjust ...func(*httptest.Server)) (string, Access) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	for _, change := range adjust {
		change(server)
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, Access{CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
}

// servedRepo returns an empty repository, and a source for its branch main.
func servedRepo(t testing.TB, gate func(*http.Request, string) int) (gitRepo, Git) {
	root := t.TempDir()
	url, access := serveGit(t, gitBackend(t, root, gate))
	return newGitRepo(t, root, "repo"), Git{URL: url + "/repo", Ref: gitRef{Branch: "main"}, Access: access}
}

func fetchGit(t testing.TB, g Git, have *Snapshot) *Snapshot {
	t.Helper()
	snapshot, err := g.Fetch(t.Context(), &Fetcher{CacheDir: t.TempDir()}, have)
	gitMust(t, err)
	return snapshot
}

func wantGitFiles(t *testing.T, g Git, want string) *Snapshot {
	t.Helper()
	var files []string
	snapshot := fetchGit(t, g, nil)
	gitMust(t, fs.WalkDir(snapshot, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			if content, err = fs.ReadFile(snapshot, name); !strings.HasPrefix(entry.Name(), ".") {
				name += "=" + string(content)
			}
			files = append(files, name)
		}
		return err
	}))
	if got := strings.Join(files, " "); got != want {
		t.Errorf("the files are %.300q, want %.300q", got, want)
	}
	return snapshot
}

func wantGitError(t *testing.T, g Git, have *Snapshot, want string) {
	t.Helper()
	_ = gitError(t, g, have, want)
}

func gitError(t *testing.T, g Git, have *Snapshot, want string) error {
	t.Helper()
	_, err := g.Fetch(t.Context(), &Fetcher{CacheDir: t.TempDir()}, have)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("the error is %v, want one with %q", err, want)
	}
	if strings.Contains(err.Error(), cmp.Or(g.Access.Password, g.Access.BearerToken, g.SSH.Passphrase, "hunter2")) {
		t.Errorf("the error shows a secret: %v", err)
	}
	return err
}
