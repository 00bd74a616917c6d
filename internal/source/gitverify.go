package source

import (
	"fmt"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// GitVerification asks for signatures. With no keys, it accepts nothing.
type GitVerification struct {
	// Mode is HEAD unless it is Tag or TagAndHEAD.
	Mode sourcev1.GitVerificationMode
	// Keys are public. Those named *.sshpub are in the form of authorized_keys, and the rest are armoured PGP.
	Keys map[string][]byte
}

func (v *GitVerification) needsTag() bool {
	return v != nil && (v.Mode == sourcev1.ModeGitTag || v.Mode == sourcev1.ModeGitTagAndHEAD)
}

func (v *GitVerification) check(tag *gitobject.Tag, commit *gitobject.Commit) error {
	if v == nil {
		return nil
	}
	if v.needsTag() {
		if tag == nil {
			return fmt.Errorf("%w: the mode %s needs an annotated tag; sign one with git tag -s, and name it in spec.ref", ErrVerification, v.Mode)
		}
		byPGP := func(keys string) error { _, err := tag.Verify(keys); return err }
		if err := v.checkSignature("the tag "+tag.Name, tag.PGPSignature, tag, byPGP); err != nil || v.Mode == sourcev1.ModeGitTag {
			return err
		}
	}
	byPGP := func(keys string) error { _, err := commit.Verify(keys); return err }
	return v.checkSignature("the commit "+commit.Hash.String(), commit.PGPSignature, commit, byPGP)
}

// signedObject is a commit or a tag.
type signedObject interface {
	EncodeWithoutSignature(plumbing.EncodedObject) error
}

func (v *GitVerification) checkSignature(what, signature string, signed signedObject, byPGP func(keys string) error) error {
	if signature == "" {
		return fmt.Errorf("%w: %s is not signed; sign it with a trusted key", ErrVerification, what)
	}
	for name, keys := range v.Keys {
		if forSSH := strings.HasSuffix(name, ".sshpub"); forSSH && signedBySSH(keys, signature, signed) || !forSSH && byPGP(string(keys)) == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: %s has no valid signature by a trusted key; sign it with one, or add its key to the Secret of spec.verify as NAME.asc or NAME.sshpub", ErrVerification, what)
}

func signedBySSH(keys []byte, armoured string, signed signedObject) bool {
	var payload plumbing.MemoryObject
	signature, err := sshsig.Unarmor([]byte(armoured))
	if err != nil || signed.EncodeWithoutSignature(&payload) != nil {
		return false
	}
	for {
		var key ssh.PublicKey
		if key, _, _, keys, err = ssh.ParseAuthorizedKey(keys); err != nil {
			return false
		}
		if message, err := payload.Reader(); err == nil && sshsig.Verify(message, signature, key, signature.HashAlgorithm, "git") == nil {
			return true
		}
	}
}
