package source

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

func newSSHKey(t *testing.T, passphrase string) (ssh.Signer, []byte) {
	_, key, err := ed25519.GenerateKey(nil)
	gitMust(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	gitMust(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	gitMust(t, err)
	return signer, pem.EncodeToMemory(block)
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	gitMust(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveSSH serves root with git-upload-pack, and returns a source for its "repo". The test ends only when every connection has.
func serveSSH(t *testing.T, root, passphrase string) (g Git, address string) {
	user, identity := newSSHKey(t, passphrase)
	host, _ := newSSHKey(t, "")
	// The client would prefer this key, of which known_hosts knows nothing.
	otherKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	gitMust(t, err)
	other, err := ssh.NewSignerFromKey(otherKey)
	gitMust(t, err)
	var open sync.WaitGroup
	server := &sshserver.Server{
		HostSigners: []sshserver.Signer{other, host},
		ConnCallback: func(ctx sshserver.Context, conn net.Conn) net.Conn {
			open.Go(func() { <-ctx.Done() })
			return conn
		},
		PublicKeyHandler: func(ctx sshserver.Context, key sshserver.PublicKey) bool {
			return ctx.User() == "git" && sshserver.KeysEqual(key, user.PublicKey())
		},
		Handler: func(s sshserver.Session) {
			cmd := exec.Command("git", strings.TrimPrefix(s.Command()[0], "git-"), filepath.Join(root, s.Command()[1]))
			cmd.Env, cmd.Stdout, cmd.Stderr = gitTestEnv(), s, s.Stderr()
			in, _ := cmd.StdinPipe()
			go func() { _, _ = io.Copy(in, s); in.Close() }()
			_ = cmd.Run() // the client sees what went wrong
		},
	}
	listener := listenOnLoopback(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(open.Wait)
	address = listener.Addr().String()
	known := knownhosts.Line([]string{address}, host.PublicKey())
	return Git{URL: "ssh://" + address + "/repo", Ref: gitRef{Branch: "main"}, SSH: SSH{identity, []byte(known), passphrase}}, address
}

func TestGitSSH(t *testing.T) {
	root := t.TempDir()
	repo := newGitRepo(t, root, "repo")
	good, address := serveSSH(t, root, "")
	wantGitError(t, good, nil, "has no refs/heads/main")
	first := repo.commit("a=1")
	repo.commit("a=2")
	if snapshot := wantGitFiles(t, good, "a=2"); fetchGit(t, good, snapshot) != snapshot {
		t.Error("the same commit was fetched twice")
	}
	// This server hands out only the tips of its refs.
	wantGitFiles(t, good.Pinned("sha1:"+first), "a=1")

	stranger, identity := newSSHKey(t, "")
	for want, change := range map[string]func(*Git){
		"needs a Secret with identity and known_hosts": func(g *Git) { g.SSH.KnownHosts = nil },
		"does not accept the host key":                 func(g *Git) { g.SSH.KnownHosts = []byte(knownhosts.Line([]string{address}, stranger.PublicKey())) },
		"known_hosts has no key for [127.0.0.1]": func(g *Git) {
			g.SSH.KnownHosts = []byte(knownhosts.Line([]string{"example.test"}, stranger.PublicKey()))
		},
		"not a host and its key":                   func(g *Git) { g.SSH.KnownHosts = []byte("nonsense") },
		"does not accept the key for the user git": func(g *Git) { g.SSH.Identity = identity },
		"does not accept the key for the user me":  func(g *Git) { g.URL = "ssh://me@" + address + "/repo" },
		"not a private SSH key":                    func(g *Git) { g.SSH.Identity = []byte("nonsense") },
		"only through a socks5:// proxy":           func(g *Git) { g.Access.Proxy = &url.URL{Scheme: "http", Host: address} },
	} {
		g := good
		change(&g)
		if err := gitError(t, g, nil, want); !errors.Is(err, ErrAccess) {
			t.Errorf("%v is not ErrAccess", err)
		}
	}
	good.URL += "-nonesuch"
	wantGitError(t, good, nil, "does not appear to be a git repository")

	locked, _ := serveSSH(t, root, "hunter2")
	wantGitFiles(t, locked, "a=2")
	locked.SSH.Passphrase = "mistaken"
	wantGitError(t, locked, nil, "not the passphrase")
}

func TestGitSSHSubmodules(t *testing.T) {
	root := t.TempDir()
	g, _ := serveSSH(t, root, "")
	public, access := serveGit(t, gitBackend(t, root, func(r *http.Request, _ string) int {
		return map[bool]int{true: http.StatusTeapot}[r.Header.Get("Authorization") != ""]
	}))
	repo, held := newGitRepo(t, root, "repo"), newGitRepo(t, root, "lib").commit("l=1")
	repo.submodule("near", "../lib", held)
	repo.submodule("web", public+"/lib", held)
	g.Submodules, g.Access = true, Access{CA: access.CA, Password: "hunter2"}
	wantGitFiles(t, g, "near/l=1 web/l=1")

	other, address := serveSSH(t, root, "")
	g.SSH.KnownHosts = append(append(g.SSH.KnownHosts, '\n'), other.SSH.KnownHosts...)
	repo.submodule("far", "ssh://"+address+"/lib", held)
	wantGitError(t, g, nil, "the SSH key is only for")
}

func TestGitSSHThroughSOCKS(t *testing.T) {
	root := t.TempDir()
	newGitRepo(t, root, "repo").commit("a=1")
	g, address := serveSSH(t, root, "")
	var used atomic.Bool
	listener := listenOnLoopback(t)
	go func() {
		if client, err := listener.Accept(); err == nil {
			used.Store(true)
			_, _ = io.CopyN(io.Discard, client, 3) // the greeting
			_, _ = io.WriteString(client, "\x05\x00")
			_, _ = io.CopyN(io.Discard, client, 10) // the request for an IPv4 address
			relayTo(address, client, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		}
	}()
	g.Access.Proxy = &url.URL{Scheme: "socks5", Host: listener.Addr().String()}
	if wantGitFiles(t, g, "a=1"); !used.Load() {
		t.Error("the proxy was not used")
	}
}

func TestGitSSHHandshakeEndsWithItsContext(t *testing.T) {
	listener := listenOnLoopback(t)
	key, identity := newSSHKey(t, "")
	address := listener.Addr().String()
	ctx, cancel := context.WithCancel(t.Context())
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = conn.Read(make([]byte, 1))
			cancel()
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	g := Git{URL: "ssh://" + address + "/repo", SSH: SSH{Identity: identity, KnownHosts: []byte(knownhosts.Line([]string{address}, key.PublicKey()))}}
	if _, err := g.Fetch(ctx, &Fetcher{CacheDir: t.TempDir()}, nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("the error is %v", err)
	}
	<-closed
}

func TestGitRepositoryIgnoresSpelling(t *testing.T) {
	for text := range strings.FieldsSeq("https://u:p@Example.test/team/app.git ssh://git@example.test:22/team/app/ git@example.test:team/app.git") {
		if got := (Git{URL: text}).Repository(); got != "example.test/team/app" {
			t.Errorf("%s is %s", text, got)
		}
	}
}

func TestALargeRepositoryIsFetchedByItsChangesOverSSH(t *testing.T) {
	root := t.TempDir()
	g, _ := serveSSH(t, root, "")
	wantIncrements(t, newGitRepo(t, root, "repo"), g)
}
