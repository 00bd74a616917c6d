package source

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/ssh"
)

func (r gitRepo) takePushes() {
	r.git("config", "http.receivepack", "true")
	r.git("config", "receive.denyCurrentBranch", "updateInstead")
	r.git("config", "receive.fsckObjects", "true")
}

// renewing turns "old" into "new" in YAML files.
func renewing(t *testing.T, branch string) Push {
	return Push{Branch: branchPrefix + branch, Name: "Robot", Email: "robot@example.test", Edit: func(d *Draft) (Edit, error) {
		edit := Edit{map[string][]byte{}, "Renew\n"}
		return edit, d.Each(t.Context(), func(name string) bool { return strings.HasSuffix(name, ".yaml") }, func(name string, content []byte) {
			if bytes.Contains(content, []byte("old")) {
				edit.Files[name] = bytes.ReplaceAll(content, []byte("old"), []byte("new"))
			}
		})
	}}
}

func tryToPush(t *testing.T, g Git, push Push) (Pushed, error) {
	return g.Push(t.Context(), &Fetcher{CacheDir: t.TempDir()}, push)
}

func mustPush(t *testing.T, g Git, push Push) Pushed {
	t.Helper()
	pushed, err := tryToPush(t, g, push)
	gitMust(t, err)
	return pushed
}

func wantPushError(t *testing.T, g Git, push Push, want string) {
	t.Helper()
	if _, err := tryToPush(t, g, push); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want one with %q", err, want)
	}
}

func (r gitRepo) want(want string, args ...string) {
	r.t.Helper()
	if got := r.git(args...); got != want {
		r.t.Errorf("git %v gives %q, want %q", args, got, want)
	}
}

func TestPushChangesOnlyTheEditedFiles(t *testing.T) {
	root := t.TempDir()
	repo := newGitRepo(t, root, "repo")
	repo.takePushes()
	repo.commit("apps/a/run.yaml=old", "apps/a.txt=old", "apps/logo.png=old", "apps/.gitignore=*.png", "a/run.yaml=old", "apps2/b.yaml=old")
	gitMust(t, errors.Join(os.Symlink("old", filepath.Join(repo.dir, "apps/link.yaml")), os.Chmod(filepath.Join(repo.dir, "apps/a/run.yaml"), 0o700), os.Mkdir(filepath.Join(repo.dir, "apps/sub"), 0o700)))
	repo.git("add", "apps")
	repo.submodule("apps/sub", "../sub", strings.Repeat("1", 40))
	g, _ := serveSSH(t, root, "")
	push := renewing(t, "main")
	push.Path = "./apps/"
	pushed := mustPush(t, g, push)
	repo.want(pushed.Commit+" Robot Renew", "log", "-1", "--format=%H %an %s")
	repo.want("1\t1\tapps/a/run.yaml", "diff", "--numstat", "--summary", "HEAD^", "HEAD")
	if again := mustPush(t, g, push); again != (Pushed{Revision: "main@sha1:" + pushed.Commit, Done: pushed.Commit}) || pushed.Revision != again.Revision {
		t.Errorf("after %+v, a second push gives %+v", pushed, again)
	}
	push.Path = "missing"
	wantPushError(t, g, push, "no folder missing")
	push.Done = pushed.Done
	mustPush(t, g, push)
}

func TestPushKeepsTheCommitThatWonARace(t *testing.T) {
	// The rival comes before the server names its refs, or after.
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		var repo gitRepo
		var g Git
		rivals := make(chan string, 2+pushTries)
		repo, g = servedRepo(t, func(r *http.Request, _ string) int {
			if r.Method == method && strings.Contains(r.URL.String(), "receive-pack") && len(rivals) > 0 {
				repo.commit(<-rivals)
			}
			return 0
		})
		repo.takePushes()
		// Or a push that loses would still change the rival's working copy.
		repo.git("config", "receive.denyCurrentBranch", "ignore")
		repo.commit("a.yaml=old")
		rivals <- "a.yaml=old and theirs"
		rivals <- "b=theirs"
		mustPush(t, g, renewing(t, "main"))
		repo.want("Renew\nChange\nChange\nChange", "log", "--format=%s")
		repo.want("new and theirs", "show", "main:a.yaml")

		repo.commit("a.yaml=old")
		for range pushTries {
			rivals <- "b=theirs"
		}
		wantPushError(t, g, renewing(t, "main"), "others keep pushing")
		repo.want("10", "rev-list", "--count", "main")
	}
}

func TestPushToOtherRefs(t *testing.T) {
	repo, g := servedRepo(t, nil)
	repo.takePushes()
	first := repo.commit("a.yaml=old")
	push := renewing(t, "auto")
	mustPush(t, g, push)
	repo.want(first+"\n"+first, "rev-parse", "main", "auto^")

	// Someone's commit on the branch stays, and main may follow as long as that drops nothing.
	repo.git("switch", "auto")
	theirs := repo.commit("b.yaml=old")
	push.Also = "refs/heads/main"
	second := mustPush(t, g, push).Commit
	repo.want(theirs+"\n"+second, "rev-parse", "auto^", "main")

	ahead := repo.commit("c.yaml=old")
	repo.git("switch", "main")
	diverged := repo.commit("d=theirs")
	wantPushError(t, g, push, "has commits that the push would drop")
	repo.want(ahead+"\n"+diverged, "rev-parse", "auto", "main")

	repo.commit("e.yaml=old")
	push.Branch, push.Also = "", "refs/for/main"
	repo.want(mustPush(t, g, push).Commit, "rev-parse", "refs/for/main")
	repo.want("old", "show", "main:e.yaml")
}

func TestPushOptionsAndRefusals(t *testing.T) {
	repo, g := servedRepo(t, nil)
	repo.commit("a.yaml=old")
	push := renewing(t, "auto")
	wantPushError(t, g, push, "credentials that may write")
	repo.takePushes()
	push.Options = map[string]string{"review": "no"}
	wantPushError(t, g, push, "takes no spec.git.push.options")
	repo.git("config", "receive.advertisePushOptions", "true")
	hooks := filepath.Join(repo.dir, ".git", "hooks")
	gitMust(t, errors.Join(os.MkdirAll(hooks, 0o700), os.WriteFile(filepath.Join(hooks, "pre-receive"), []byte("#!/bin/sh\ntest \"$GIT_PUSH_OPTION_0\" = review=yes\n"), 0o700)))
	wantPushError(t, g, push, "hook declined")
	push.Options["review"] = "yes"
	repo.want(mustPush(t, g, push).Commit, "rev-parse", "auto")
}

func TestPushSigns(t *testing.T) {
	entity, err := openpgp.NewEntity("Robot", "", "robot@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	gitMust(t, err)
	gitMust(t, entity.EncryptPrivateKeys([]byte("hunter2"), nil))
	armoured := func(kind string, write func(io.Writer) error) []byte {
		var text bytes.Buffer
		w, err := armor.Encode(&text, kind, nil)
		gitMust(t, errors.Join(err, write(w), w.Close()))
		return text.Bytes()
	}
	key, identity := newSSHKey(t, "hunter2")
	secret := map[string][]byte{"identity": identity, "git.asc": armoured(openpgp.PrivateKeyType, func(w io.Writer) error { return entity.SerializePrivateWithoutSigning(w, nil) })}
	trusted := &GitVerification{Keys: map[string][]byte{"a.asc": armoured(openpgp.PublicKeyType, entity.Serialize), "b.sshpub": ssh.MarshalAuthorizedKey(key.PublicKey())}}
	for field, read := range map[string]func(map[string][]byte) (Signer, error){"passphrase": pgpSigner, "password": sshSigner} {
		if _, err := read(secret); !errors.Is(err, ErrAccess) {
			t.Errorf("without its %s, the error is %v", field, err)
		}
		secret[field] = []byte("hunter2\n")
		repo, g := servedRepo(t, nil)
		repo.takePushes()
		repo.commit("a.yaml=old")
		push, verifying := renewing(t, "main"), g
		push.Sign, err = read(secret)
		gitMust(t, err)
		verifying.Verify = trusted
		wantPushError(t, verifying, push, "is not signed")
		mustPush(t, g, push)
		wantGitFiles(t, verifying, "a.yaml=new")
	}
}
