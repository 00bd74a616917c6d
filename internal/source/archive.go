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
		if err := b.addEntry(header, entries); err != nil {
			return err
		}
	}
}

// addEntry leaves out symbolic links, as Flux does: one could lead outside the snapshot.
func (b *builder) addEntry(header *tar.Header, content io.Reader) error {
	switch {
	case header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeGNUSparse:
		return fmt.Errorf("%q is a hard link or a sparse file; pack it as a plain file", header.Name)
	case header.Typeflag != tar.TypeReg:
		return nil
	case header.Size > MaxBytes-b.size:
		return fmt.Errorf("unpacked, the archive is %w of %d MiB; make it smaller", errLimit, MaxBytes>>20)
	}
	return b.add(path.Clean(header.Name), content)
}
