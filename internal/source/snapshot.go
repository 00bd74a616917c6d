// Package source fetches what a Flux source names, and hands it on as a
// [Snapshot]: a revision and files that never change.
//
// A name such as a branch is resolved afresh each time; only content is reused.
package source

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Limits on one source, far above what repositories of manifests need.
const (
	MaxBytes = 1 << 30
	MaxFiles = 500_000
)

// Snapshot is the content of a source at one revision. It is an fs.FS.
//
// The content lives in one unlinked file, so it costs no memory, outlives a
// deleted cache folder, and goes away with the last reference to it.
type Snapshot struct {
	Revision string
	// Digest is of the names and contents of the files.
	Digest string
	Size   int64
	// Metadata is what the source says about the revision, such as a commit's subject.
	Metadata map[string]string

	pack  *os.File
	nodes map[string]*node
}

// node is a file or a folder. It is its own fs.FileInfo.
type node struct {
	name         string
	offset, size int64
	isDir        bool
	children     []fs.DirEntry
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return n.size }
func (n *node) ModTime() time.Time { return time.Time{} }
func (n *node) IsDir() bool        { return n.isDir }
func (n *node) Sys() any           { return nil }

func (n *node) Mode() fs.FileMode {
	if n.isDir {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

// Open implements fs.FS.
func (s *Snapshot) Open(name string) (fs.File, error) {
	n, ok := s.nodes[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &file{SectionReader: io.NewSectionReader(s.pack, n.offset, n.size), node: n, unread: n.children}, nil
}

type file struct {
	*io.SectionReader
	node   *node
	unread []fs.DirEntry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.node, nil }
func (f *file) Close() error               { return nil }

func (f *file) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(f.unread) {
		count = len(f.unread)
	}
	entries := slices.Clone(f.unread[:count])
	f.unread = f.unread[count:]
	return entries, nil
}

// builder collects the files of a snapshot.
type builder struct {
	snapshot *Snapshot
	writer   *bufio.Writer
	sums     map[string][]byte
}

func newBuilder(cacheDir string) (*builder, error) {
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the cache folder: %w", err)
	}
	pack, err := os.CreateTemp(cacheDir, "snapshot-")
	if err == nil {
		err = os.Remove(pack.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("write to the cache folder: %w", err)
	}
	return &builder{
		snapshot: &Snapshot{pack: pack, nodes: map[string]*node{".": {name: ".", isDir: true}}},
		writer:   bufio.NewWriter(pack),
		sums:     map[string][]byte{},
	}, nil
}

// add stores one regular file.
func (b *builder) add(name string, content io.Reader) error {
	s := b.snapshot
	if !fs.ValidPath(name) || s.nodes[name] != nil {
		return fmt.Errorf("the path %q is repeated or leads outside the source; remove it", name)
	}
	if len(s.nodes) > MaxFiles {
		return fmt.Errorf("the source has more than %d files; leave some out with spec.ignore", MaxFiles)
	}
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(b.writer, sum), io.LimitReader(content, MaxBytes-s.Size+1))
	if err != nil {
		return fmt.Errorf("store %s: %w", name, err)
	}
	added := &node{name: path.Base(name), offset: s.Size, size: size}
	if s.Size += size; s.Size > MaxBytes {
		return fmt.Errorf("the source is larger than %d MiB; leave files out with spec.ignore", MaxBytes>>20)
	}
	b.sums[name] = sum.Sum(nil)
	return b.link(name, added)
}

func (b *builder) link(name string, added *node) error {
	nodes, dir := b.snapshot.nodes, path.Dir(name)
	if nodes[dir] == nil {
		if err := b.link(dir, &node{name: path.Base(dir), isDir: true}); err != nil {
			return err
		}
	}
	if !nodes[dir].isDir {
		return fmt.Errorf("the path %q is both a file and a folder; remove one", dir)
	}
	nodes[name] = added
	nodes[dir].children = append(nodes[dir].children, fs.FileInfoToDirEntry(added))
	return nil
}

func (b *builder) finish(revision string, metadata map[string]string) (*Snapshot, error) {
	if err := b.writer.Flush(); err != nil {
		return nil, fmt.Errorf("write to the cache folder: %w", err)
	}
	for _, n := range b.snapshot.nodes {
		slices.SortFunc(n.children, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(b.sums)) {
		sum.Write(append([]byte(name+"\x00"), b.sums[name]...))
	}
	b.snapshot.Revision, b.snapshot.Metadata = revision, metadata
	b.snapshot.Digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return b.snapshot, nil
}

// Hash returns the hexadecimal part of a revision such as main@sha1:4f2a.
func Hash(revision string) string { return revision[strings.LastIndex(revision, ":")+1:] }
