package e2e

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strconv"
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

// imageRepositories writes a file of ImageRepositories in $HOST, named PREFIX-0 and so on.
func (s *script) imageRepositories(args []string) error {
	if len(args) != 3 {
		return errUsage
	}
	count, err := strconv.Atoi(args[2])
	if err != nil {
		return errUsage
	}
	var text []byte
	for i := range count {
		text = fmt.Appendf(text, "---\n{apiVersion: image.toolkit.fluxcd.io/v1, kind: ImageRepository, metadata: {name: %[1]s-%[2]d, namespace: %[3]s}, "+
			"spec: {image: '%[4]s/%[1]s/%[2]d', insecure: true, interval: 1h}}\n", args[1], i, s.namespace, s.host.Addr)
	}
	return os.WriteFile(s.MkAbs(args[0]), text, 0o666)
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
