// Release packs binaries as archives or as a container image. Run it with make dist or make image.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

const usage = `usage:
  release dist DIR                     pack each DIR/OS-ARCH/holdfast, and write DIR/checksums.txt
  release image [flags] DIR ARCH...    make an image of each DIR/linux-ARCH/holdfast`

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "dist":
		err = dist(args[1])
	case len(args) > 2 && args[0] == "image":
		err = image(args[1:])
	default:
		err = errors.New(usage)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// entry is a file of an archive, which is a copy of from, or else a folder.
type entry struct {
	name, from string
	mode       int64
}

// pack writes a gzipped archive that depends on the content alone.
func pack(entries ...entry) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, e := range entries {
		header, content, err := &tar.Header{Name: e.name, Mode: e.mode, Typeflag: tar.TypeDir}, []byte(nil), error(nil)
		if e.from != "" {
			content, err = os.ReadFile(e.from)
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		if err = cmp.Or(err, archive.WriteHeader(header)); err == nil {
			_, err = archive.Write(content)
		}
		if err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return packed.Bytes(), err
}

func dist(dir string) error {
	binaries, _ := filepath.Glob(filepath.Join(dir, "*", "holdfast")) // only the pattern could be wrong
	if binaries == nil {
		return fmt.Errorf("%s has no OS-ARCH/holdfast; run make dist", dir)
	}
	var sums bytes.Buffer
	for _, binary := range binaries {
		name := "holdfast-" + filepath.Base(filepath.Dir(binary)) + ".tar.gz"
		packed, err := pack(entry{"holdfast", binary, 0o755}, entry{"LICENSE", "LICENSE", 0o644})
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), packed, 0o644)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(packed), name)
		fmt.Println(filepath.Join(dir, name))
	}
	return os.WriteFile(filepath.Join(dir, "checksums.txt"), sums.Bytes(), 0o644)
}
