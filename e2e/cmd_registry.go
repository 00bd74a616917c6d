package e2e

import (
	"crypto/x509"
	"errors"
	"os"
	"strings"

	"holdfast/internal/source/ocitest"
)

// inRegistry splits REPOSITORY:TAG, and places it in $HOST.
func (s *script) inRegistry(reference string) (ocitest.Repository, string) {
	repository, tag, _ := strings.Cut(reference, ":")
	return ocitest.Repository(s.host.Addr + "/" + repository), tag
}

// pushArtifact pushes a folder to $HOST, as flux push artifact does.
func (s *script) pushArtifact(args []string) error {
	if len(args) != 2 {
		return errUsage
	}
	repository, tag := s.inRegistry(args[1])
	_, err := repository.Push(tag, ocitest.Layer(ocitest.FluxLayer, ocitest.Archive(os.DirFS(s.MkAbs(args[0]))), nil))
	return err
}

// cosign makes a key pair, FILE and FILE.pub, or signs an artifact in $HOST: in the classic way, or with a bundle.
func (s *script) cosign(args []string) error {
	if len(args) == 2 && args[0] == "key" {
		key, file := ocitest.NewKey(), s.MkAbs(args[1])
		return errors.Join(os.WriteFile(file, ocitest.Must(x509.MarshalECPrivateKey(key.PrivateKey)), 0o600), os.WriteFile(file+".pub", key.PEM(), 0o600))
	}
	if len(args) != 3 || args[0] != "sign" && args[0] != "bundle" {
		return errUsage
	}
	private, err := x509.ParseECPrivateKey([]byte(s.ReadFile(args[1])))
	if err != nil {
		return err
	}
	key := ocitest.Key{PrivateKey: private}
	repository, tag := s.inRegistry(args[2])
	digest, err := repository.Resolve(tag)
	if err != nil {
		return err
	}
	if args[0] == "sign" {
		return repository.Sign(digest, key.Classic(digest))
	}
	return repository.Attach(digest, key.Bundle(digest))
}
