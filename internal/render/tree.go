package render

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"holdfast/internal/object"
)

// Reads holds a fingerprint of everything that a render looked at: contents,
// folder listings, and the files that it found missing.
type Reads map[read][sha256.Size]byte

type read struct {
	What aspect
	Name string
}

type aspect int

const (
	presence aspect = iota
	listing
	content
)

// Same reports whether the render would see in files exactly what it saw before.
func (r Reads) Same(files fs.FS) bool {
	again := newTree(files)
	for read, before := range r {
		switch read.What {
		case presence:
			again.stat(read.Name)
		case listing:
			again.list(read.Name)
		case content:
			_, _ = again.read(read.Name) // a failure shows in the fingerprint
		}
		if again.reads[read] != before {
			return false
		}
	}
	return r != nil && again.fault == nil
}

// Digest is the same for two renders that saw the same.
func (r Reads) Digest() string {
	var lines []string
	for read, seen := range r {
		lines = append(lines, fmt.Sprintf("%d %q %x", read.What, read.Name, seen))
	}
	slices.Sort(lines)
	return object.Digest([]byte(strings.Join(lines, "\n")))
}

// Names yields the files and folders that the render looked at, some more than once.
func (r Reads) Names(yield func(string) bool) {
	for read := range r {
		if !yield(read.Name) {
			return
		}
	}
}

// Fetches reports whether the render read anything from a URL.
func (r Reads) Fetches() bool {
	for read := range r {
		if strings.HasPrefix(read.Name, object.RemoteDir) {
			return true
		}
	}
	return false
}

// tree is a render's only way to the files, and notes what passes.
type tree struct {
	files fs.FS
	reads Reads
	// fault is the first failure other than a missing file.
	fault error
}

func newTree(files fs.FS) *tree { return &tree{files: files, reads: Reads{}} }

func (t *tree) note(what aspect, name string, seen []byte, err error) {
	if err != nil {
		seen = []byte("\x00missing")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrInvalid) {
		t.fault = cmp.Or(t.fault, err)
	}
	t.reads[read{what, name}] = sha256.Sum256(seen)
}

func (t *tree) fail(err error) error {
	if t.fault == nil {
		t.fault = err
	}
	return err
}

func (t *tree) stat(name string) (exists, isDir bool) {
	info, err := fs.Stat(t.files, name)
	isDir = err == nil && info.IsDir()
	t.note(presence, name, fmt.Append(nil, isDir), err)
	return err == nil, isDir
}

func (t *tree) isDir(name string) bool {
	_, isDir := t.stat(name)
	return isDir
}

func (t *tree) list(dir string) []fs.DirEntry {
	entries, err := fs.ReadDir(t.files, dir)
	var names []byte
	for _, entry := range entries {
		names = fmt.Appendf(names, "%s\x00%t\x00", entry.Name(), entry.IsDir())
	}
	t.note(listing, dir, names, err)
	return entries
}

func (t *tree) read(name string) ([]byte, error) {
	if exists, isDir := t.stat(name); !exists || isDir {
		t.note(content, name, nil, fs.ErrNotExist)
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	data, err := fs.ReadFile(t.files, name)
	t.note(content, name, data, err)
	return data, err
}

func notAnObject(at object.Origin) error {
	return fmt.Errorf("%s: the document has neither apiVersion nor kind; add them, or remove the --- before it", at)
}

func (t *tree) kustomizationFile(dir string) (string, bool) {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if exists, isDir := t.stat(path.Join(dir, base)); exists && !isDir {
			return path.Join(dir, base), true
		}
	}
	return "", false
}
