package source

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestGitRefs(t *testing.T) {
	repo, g := servedRepo(t, nil)
	wantGitError(t, g, nil, "has no refs/heads/main")
	hashes := map[string]string{"untagged": repo.commit("v=untagged")}
	for _, tag := range []string{"v1.0.0", "v1.10.0", "1.9.0", "v2.0.0-rc.1", "2024"} {
		hashes[tag] = repo.commit("v=" + tag)
		repo.git("tag", "-a", "-m", "Release", tag)
	}
	repo.git("branch", "master", hashes["1.9.0"])
	repo.git("update-ref", "refs/pull/7/head", hashes["v1.0.0"])
	hashes["tip"] = repo.commit("v=tip")
	for _, test := range []struct {
		ref         gitRef
		any         *string
		label, want string
	}{
		{label: "master@", want: "1.9.0"},
		{ref: gitRef{Branch: "main"}, label: "main@", want: "tip"},
		{ref: gitRef{Branch: "main", SemVer: ">=1"}, label: "v1.10.0@", want: "v1.10.0"},
		{ref: gitRef{SemVer: ">=1.0.0-0"}, label: "v2.0.0-rc.1@", want: "v2.0.0-rc.1"},
		{ref: gitRef{SemVer: "*", Tag: "2024"}, label: "2024@", want: "2024"},
		{ref: gitRef{Tag: "2024", Name: "refs/pull/7/head"}, label: "refs/pull/7/head@", want: "v1.0.0"},
		{ref: gitRef{Name: "refs/heads/main", Commit: hashes["untagged"]}, want: "untagged"},
		{ref: gitRef{Branch: "main", Commit: hashes["untagged"]}, label: "main@", want: "untagged"},
		{any: new(""), label: "HEAD@", want: "tip"},
		{any: new("master"), label: "master@", want: "1.9.0"},
		{any: new("v1.0.0"), label: "v1.0.0@", want: "v1.0.0"},
		{any: new(hashes["untagged"]), want: "untagged"},
	} {
		g.Ref, g.AnyRef = test.ref, test.any
		snapshot := wantGitFiles(t, g, "v="+test.want)
		if want := test.label + "sha1:" + hashes[test.want]; snapshot.Revision != want {
			t.Errorf("the revision is %s, want %s", snapshot.Revision, want)
		}
		if fetchGit(t, g, snapshot) != snapshot {
			t.Errorf("%s was fetched twice", snapshot.Revision)
		}
		wantGitFiles(t, g.Pinned("main@sha1:"+hashes["2024"]), "v=2024")
	}
	g.AnyRef = nil
	for ref, want := range map[gitRef]string{
		{Tag: "v9"}: "has no refs/tags/v9", {SemVer: "3.x"}: `in the range "3.x"`, {SemVer: "soon"}: "not a version or a range",
		{Commit: "abc123"}: "all 40 digits", {Commit: strings.Repeat("a", 40)}: "has no commit aaaa",
	} {
		g.Ref = ref
		wantGitError(t, g, nil, want)
	}
	g.URL, g.Ref = g.URL+"-nonesuch", gitRef{}
	wantGitError(t, g, nil, "no such repository")
}

func TestGitChoosesFiles(t *testing.T) {
	repo, g := servedRepo(t, nil)
	gitMust(t, os.Symlink("a/x", filepath.Join(repo.dir, "link")))
	repo.git("add", "link")
	repo.commit("a/x=1", "a/b/y=2", "ab/z=3", "logo.png=4", "empty=")
	wantGitFiles(t, g, "a/b/y=2 a/x=1 ab/z=3 empty=")

	repo.commit(".sourceignore=y\nz\nempty", "a/.sourceignore=!y")
	wantGitFiles(t, g, ".sourceignore a/.sourceignore a/b/y=2 a/x=1 logo.png=4")
	g.Ignore = "!z\n/a/\n.sourceignore"
	wantGitFiles(t, g, "ab/z=3 logo.png=4")
	g.NoIgnore = true
	all := wantGitFiles(t, g, ".sourceignore a/.sourceignore a/b/y=2 a/x=1 ab/z=3 empty= logo.png=4")

	g.NoIgnore, g.Ignore, g.Sparse = false, "", []string{"./a/"}
	wantGitFiles(t, g, "a/.sourceignore a/b/y=2 a/x=1")
	g.Sparse = []string{"a/b", "nonesuch"}
	wantGitError(t, g, nil, "has no folder nonesuch")

	g.Sparse, g.Ignore = []string{"ab"}, "x"
	g.Include = []Include{{"other", all, "./a", "../in"}, {"other", all, "logo.png", "ab/z"}}
	wantGitFiles(t, g, "ab/z=4 in/.sourceignore in/b/y=2")
	g.Include[0].From = "nonesuch"
	wantGitError(t, g, nil, "other has no nonesuch")
}

func TestGitSubmodules(t *testing.T) {
	var foreignLogins atomic.Int32
	root, elsewhere := t.TempDir(), t.TempDir()
	url, access := serveGit(t, gitBackend(t, root, wantsBasic("hunter2")))
	foreign, _ := serveGit(t, gitBackend(t, elsewhere, func(r *http.Request, _ string) int {
		if r.Header.Get("Authorization") != "" {
			foreignLogins.Add(1)
		}
		return 0
	}))
	top, lib, public := newGitRepo(t, root, "team/top"), newGitRepo(t, root, "team/lib"), newGitRepo(t, elsewhere, "public")
	lib.commit("l=held")
	lib.submodule("deep", foreign+"/public", public.commit("p=1"))
	top.commit("own/t=1")
	top.submodule("vendor/lib", "../lib", lib.git("rev-parse", "HEAD"))
	lib.commit("l=newer")

	access.Username, access.Password = "user", "hunter2"
	g := Git{URL: url + "/team/top", Ref: gitRef{Branch: "main"}, Access: access}
	wantGitFiles(t, g, "own/t=1")
	g.Submodules = true
	wantGitFiles(t, g, "own/t=1 vendor/lib/deep/p=1 vendor/lib/l=held")
	if foreignLogins.Load() > 0 {
		t.Error("another host was shown the credentials")
	}

	top.submodule("local", lib.dir, lib.git("rev-parse", "HEAD"))
	if err := gitError(t, g, nil, "submodule local: invalid URL"); errors.Is(err, ErrURL) {
		t.Error("a mistake in a commit would stall the source")
	}
	g.Sparse = []string{"vendor/lib/deep"}
	wantGitFiles(t, g, "vendor/lib/deep/p=1")
}

func TestGitLimits(t *testing.T) {
	repo, g := servedRepo(t, nil)
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise) // it never fails
	repo.commit("zeros=" + strings.Repeat("0", 3<<20))
	g.limits = gitLimits{download: 1 << 20, unpacked: 2 << 20}
	wantGitError(t, g, nil, "unpacked, the repository is over the limit of 2 MiB")
	g.limits.unpacked = 8 << 20
	fetchGit(t, g, nil)
	repo.commit("noise=" + string(noise))
	wantGitError(t, g, nil, "the download is over the limit of 1 MiB")
}

// manyFiles commits files that are alike, so that the pack has deltas.
func manyFiles(repo gitRepo, count int) (content func(int) string) {
	content = func(i int) string {
		return fmt.Sprintf("name: app-%d\n%s", i, strings.Repeat(fmt.Sprintf("key: value-%d\n", i%7), 40+i%9))
	}
	var script strings.Builder
	script.WriteString("commit refs/heads/main\ncommitter Test <test@example.test> 1 +0000\ndata 4\nMany\n")
	for i := range count {
		fmt.Fprintf(&script, "M 644 inline apps/%d/%d.yaml\ndata %d\n%s\n", i/50, i, len(content(i)), content(i))
	}
	repo.run(script.String(), "git", "fast-import")
	repo.git("repack", "-adf")
	return content
}

func TestGitDeltas(t *testing.T) {
	// Without ofs-delta, a delta names its base by hash.
	for _, capability := range []string{"ofs-delta", "something"} {
		root := t.TempDir()
		backend := gitBackend(t, root, nil)
		url, access := serveGit(t, gitBackend(t, root, nil))
		if capability != "ofs-delta" {
			url, access = serveGit(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				backend.ServeHTTP(renaming{w, "ofs-delta", capability}, r)
			}))
		}
		content := manyFiles(newGitRepo(t, root, "repo"), 300)
		snapshot := fetchGit(t, Git{URL: url + "/repo", AnyRef: new(""), Access: access}, nil)
		for i := range 300 {
			if got, err := fs.ReadFile(snapshot, fmt.Sprintf("apps/%d/%d.yaml", i/50, i)); err != nil || string(got) != content(i) {
				t.Fatalf("%s: file %d is %q, %v", capability, i, got, err)
			}
		}
	}
}

// renaming replaces a word in an answer.
type renaming struct {
	http.ResponseWriter
	from, to string
}

func (r renaming) Write(data []byte) (int, error) {
	return r.ResponseWriter.Write([]byte(strings.ReplaceAll(string(data), r.from, r.to)))
}

func FuzzGitPack(f *testing.F) {
	repo := newGitRepo(f, f.TempDir(), "repo")
	manyFiles(repo, 5)
	packs, _ := filepath.Glob(filepath.Join(repo.dir, ".git/objects/pack/*.pack"))
	pack, err := os.ReadFile(packs[0])
	gitMust(f, err)
	f.Add(string(pack))
	f.Add(string(pack[:len(pack)/2]))
	fetcher := &Fetcher{CacheDir: f.TempDir()}
	f.Fuzz(func(t *testing.T, pack string) {
		store, err := newGitStore(fetcher, 1<<20)
		gitMust(t, err)
		defer store.close()
		if store.unpack(t.Context(), strings.NewReader(pack)) == nil {
			for _, extent := range store.objects {
				_, err := store.read(extent)
				gitMust(t, err)
			}
		}
	})
}

func BenchmarkGit50000Files(b *testing.B) {
	repo, g := servedRepo(b, nil)
	manyFiles(repo, 50_000)
	for b.Loop() {
		fetchGit(b, g, nil)
	}
}

// largeFiles are enough for a store to be kept.
func largeFiles() (files []string) {
	for i := range 2100 {
		files = append(files, fmt.Sprintf("%d/%d=content %[2]d", i%10, i))
	}
	return files
}

// wantIncrements demands that each later fetch gives what a fresh one does, and adds only what has changed.
func wantIncrements(t *testing.T, repo gitRepo, g Git) {
	t.Helper()
	first := repo.commit(largeFiles()...)
	have := fetchGit(t, g, nil)
	for i, change := range []func(){
		func() { repo.commit("0/0=changed") },
		func() { repo.commit("0/0=passing"); repo.commit("new=file") },
		func() { repo.git("reset", "--hard", first) },
		func() {
			repo.git("commit", "--amend", "--message", "Rewritten")
			repo.git("reflog", "expire", "--expire=now", "--all")
			repo.git("gc", "--prune=now")
		},
	} {
		store := have.store.Load()
		before := store.size
		change()
		have = fetchGit(t, g, have)
		if fresh := fetchGit(t, g, nil); have.Digest != fresh.Digest || have.Revision != fresh.Revision {
			t.Fatalf("change %d gives %s, and a fresh fetch %s", i, have.Revision, fresh.Revision)
		}
		if i < 2 && (have.store.Load() != store || store.size-before > before/4) {
			t.Fatalf("change %d has added %d bytes to %d, or started afresh", i, store.size-before, before)
		}
	}
}

func TestALargeRepositoryIsFetchedByItsChanges(t *testing.T) {
	repo, g := servedRepo(t, nil)
	wantIncrements(t, repo, g)
}

func TestAServerThatRefusesIncrementsIsAskedForAll(t *testing.T) {
	var refusals atomic.Int32
	repo, g := servedRepo(t, func(_ *http.Request, body string) int {
		if strings.Contains(body, "have ") {
			refusals.Add(1)
			return http.StatusBadRequest
		}
		return 0
	})
	repo.commit(largeFiles()...)
	have := fetchGit(t, g, nil)
	if commit := repo.commit("new=file"); Hash(fetchGit(t, g, have).Revision) != commit || refusals.Load() != 1 {
		t.Errorf("the new commit has not come, or there were %d refusals", refusals.Load())
	}
}
