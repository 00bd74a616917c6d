package source

import (
	"context"
	_ "crypto/sha512" // for digests of that family
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/opencontainers/go-digest"
)

// Download fetches the artifact that another controller shows in a status, and checks its digest.
func (f *Fetcher) Download(ctx context.Context, artifact meta.Artifact) (*Snapshot, error) {
	wanted, err := digest.Parse(artifact.Digest)
	if err != nil {
		return nil, fmt.Errorf("%w: status.artifact.digest is not a sha256, sha384 or sha512 digest; have its controller write one", ErrVerification)
	}
	var access Access
	address, err := parseHTTP(artifact.URL, &access)
	if err != nil {
		return nil, fmt.Errorf("status.artifact.url: %w", err)
	}
	transport, err := f.transport(access, address)
	if err != nil {
		return nil, err
	}
	response, err := get(ctx, transport, address, "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return f.build(artifact.Revision, artifact.Metadata, func(content *builder) error {
		verifier := wanted.Verifier()
		if err := content.unpack(io.TeeReader(response.Body, verifier)); err != nil {
			return explain(shown(address), err)
		}
		if !verifier.Verified() {
			return fmt.Errorf("%w: %s does not have the digest in status.artifact; check the controller that writes it", ErrVerification, shown(address))
		}
		return nil
	})
}

// Store makes a snapshot of files that need no fetching.
func (f *Fetcher) Store(files fs.FS) (*Snapshot, error) {
	return f.build("", nil, func(content *builder) error {
		return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			file, err := files.Open(name)
			if err != nil {
				return err
			}
			return errors.Join(content.add(name, file), file.Close())
		})
	})
}
