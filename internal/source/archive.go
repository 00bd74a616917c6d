package source

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
)

// unpack adds the regular files of a tar.gz, and reads the stream to its end so that its digest is checked.
func (b *builder) unpack(archive io.Reader) error {
	archive = limit(archive, MaxBytes)
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("not a tar.gz: %w", err)
	}
	for entries := tar.NewReader(limit(plain, 2*MaxBytes)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, archive)
			return err
		} else if err != nil {
			return fmt.Errorf("not a tar.gz: %w", err)
		}
		// A link could lead outside the snapshot.
		if header.Typeflag == tar.TypeReg {
			if err := b.add(path.Clean(header.Name), entries); err != nil {
				return err
			}
		}
	}
}
