package source

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// gitSigner makes a key. It returns the Secret that trusts it, and a function that signs with it.
type gitSigner func(gitRepo) (keys map[string][]byte, sign func(payload string) string)

func sshGitSigner(r gitRepo) (map[string][]byte, func(string) string) {
	key := filepath.Join(r.t.TempDir(), "key")
	r.run("", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	public, err := os.ReadFile(key + ".pub")
	gitMust(r.t, err)
	return map[string][]byte{"team.sshpub": append([]byte("# The team\n"), public...)}, func(payload string) string {
		return r.run(payload, "ssh-keygen", "-Y", "sign", "-n", "git", "-f", key)
	}
}

func pgpGitSigner(r gitRepo) (map[string][]byte, func(string) string) {
	entity, err := openpgp.NewEntity("Test", "", "test@example.test", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	gitMust(r.t, err)
	var public bytes.Buffer
	armoured, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	gitMust(r.t, err)
	gitMust(r.t, errors.Join(entity.Serialize(armoured), armoured.Close()))
	return map[string][]byte{"team.asc": public.Bytes(), "broken.asc": []byte("nonsense")}, func(payload string) string {
		var signature strings.Builder
		gitMust(r.t, openpgp.ArmoredDetachSign(&signature, entity, strings.NewReader(payload), nil))
		return signature.String()
	}
}

func (r gitRepo) store(ref, kind, content string) {
	r.git("update-ref", ref, r.run(content, "git", "hash-object", "-w", "--stdin", "-t", kind))
}

func (r gitRepo) signHead(sign func(string) string) {
	payload := r.git("cat-file", "commit", "HEAD") + "\n"
	r.store("HEAD", "commit", strings.Replace(payload, "\n\n", "\ngpgsig "+strings.ReplaceAll(sign(payload), "\n", "\n ")+"\n\n", 1))
}

func (r gitRepo) signTag(name string, sign func(string) string) {
	r.git("tag", "-f", "-a", "-m", "Release", name)
	payload := r.git("cat-file", "tag", name) + "\n"
	r.store("refs/tags/"+name, "tag", payload+sign(payload)+"\n")
}

func TestGitSignatures(t *testing.T) {
	for name, signer := range map[string]gitSigner{"ssh": sshGitSigner, "pgp": pgpGitSigner} {
		t.Run(name, func(t *testing.T) {
			repo, base := servedRepo(t, nil)
			keys, sign := signer(repo)
			otherKeys, _ := signer(repo)
			with := func(mode sourcev1.GitVerificationMode, ref gitRef, keys map[string][]byte) Git {
				g := base
				g.Ref, g.Verify = ref, &GitVerification{mode, keys}
				return g
			}
			refused := func(g Git, have *Snapshot, want string) {
				t.Helper()
				if err := gitError(t, g, have, want); !errors.Is(err, ErrVerification) {
					t.Errorf("%v is not ErrVerification", err)
				}
			}
			main, versions := gitRef{Branch: "main"}, gitRef{SemVer: "1.x"}

			repo.commit("a=1")
			repo.signTag("v1.0.0", sign)
			refused(with("HEAD", main, keys), fetchGit(t, base, nil), "is not signed")
			refused(with("Tag", main, keys), nil, "needs an annotated tag")
			refused(with("TagAndHEAD", versions, keys), nil, "the commit")
			refused(with("Tag", versions, otherKeys), nil, "the tag v1.0.0 has no valid signature")
			tagged := wantGitFiles(t, with("Tag", versions, keys), "a=1")

			repo.commit("a=2")
			repo.signHead(sign)
			repo.signTag("v1.1.0", sign)
			both := wantGitFiles(t, with("TagAndHEAD", versions, keys), "a=2")
			head := wantGitFiles(t, with("HEAD", main, keys), "a=2")
			refused(with("HEAD", main, otherKeys), head, "no valid signature")
			refused(with("HEAD", main, nil), head, "no valid signature")

			// A pin is verified like any other fetch.
			wantGitFiles(t, with("Tag", versions, keys).Pinned(tagged.Revision), "a=1")
			refused(with("HEAD", main, otherKeys).Pinned(head.Revision), nil, "no valid signature")
			repo.signTag("v1.0.0", sign)
			refused(with("Tag", versions, keys).Pinned(tagged.Revision), nil, "has moved")

			// The same commit under a tag that has lost its signature.
			repo.git("tag", "-f", "-a", "-m", "Again", "v1.1.0")
			refused(with("TagAndHEAD", versions, keys), both, "the tag v1.1.0 is not signed")

			// A signature over other content.
			repo.store("HEAD", "commit", strings.Replace(repo.git("cat-file", "commit", "HEAD"), "\n\nChange", "\n\nEdited", 1)+"\n")
			refused(with("HEAD", main, keys), head, "no valid signature")
		})
	}
}
