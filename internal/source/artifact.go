package source

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// WriteArtifact writes files as the tar.gz that Flux's consumers download. The
// same files always give the same bytes. It is never stored, and it is not
// compressed, so that its digest costs little more than reading the files.
func WriteArtifact(out io.Writer, files fs.FS) error {
	buffered := bufio.NewWriterSize(out, 64<<10)
	zipped, _ := gzip.NewWriterLevel(buffered, gzip.NoCompression) // the level is valid
	archive, buffer := tar.NewWriter(zipped), make([]byte, 32<<10)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: info.Size()}); err != nil {
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(archive, file, buffer)
		return errors.Join(err, file.Close())
	})
	return errors.Join(err, archive.Close(), zipped.Close(), buffered.Flush())
}

// Measure returns the digest and the size of the artifact of files.
func Measure(files fs.FS) (digest string, size int64, err error) {
	sum := sha256.New()
	counted := &counter{Writer: sum}
	err = WriteArtifact(counted, files)
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), counted.size, err
}

type counter struct {
	io.Writer
	size int64
}

func (c *counter) Write(data []byte) (int, error) {
	c.size += int64(len(data))
	return c.Writer.Write(data)
}
