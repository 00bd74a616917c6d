// Package source fetches what a Flux source names, and hands it on as a
// [Snapshot]: a revision and files that never change.
//
// A name such as a branch is resolved afresh each time; only content is reused.
package source

import (
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"sync/atomic"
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
	// Digest and Size are those of the artifact; see [WriteArtifact].
	Digest string
	Size   int64
	// Metadata is what the source says about the revision, such as a commit's subject.
	Metadata map[string]string
	// Committed is the time of a commit, and zero for anything else.
	Committed time.Time

	pack  *os.File
	nodes map[string]*node

	// recipe is set for Git; see [Git.recipe].
	recipe string
	// store is what a large one was made from, until the next fetch takes it.
	store atomic.Pointer[gitStore]

	// Only the snapshot of a Helm repository uses these.
	etag  string
	index func() (*index, error)
}

// node is a file or a folder. It is its own fs.FileInfo.
type node struct {
	name         string
	offset, size int64
	sum          uint32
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

// Hint sums up the named files and folders without reading them. Equal hints make it likely, not certain, that they are the same.
func (s *Snapshot) Hint(names iter.Seq[string]) (hint uint64) {
	for name := range names {
		if n := s.nodes[name]; n != nil {
			hint += uint64(n.sum) + uint64(len(n.children)) + 1
		}
	}
	return hint
}

// Open implements fs.FS.
func (s *Snapshot) Open(name string) (fs.File, error) {
	n, ok := s.nodes[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &file{SectionReader: s.section(n), node: n, unread: n.children}, nil
}

func (s *Snapshot) section(n *node) *io.SectionReader {
	return io.NewSectionReader(s.pack, n.offset, n.size)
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

// Hash returns the hexadecimal part of a revision such as main@sha1:4f2a.
func Hash(revision string) string { return revision[strings.LastIndex(revision, ":")+1:] }
