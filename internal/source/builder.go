package source

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
)

// builder collects the files of a snapshot.
type builder struct {
	pack   *os.File
	writer *bufio.Writer
	files  map[string]*node
	size   int64
}

// build makes a snapshot of the files that fill adds.
func (f *Fetcher) build(revision string, metadata map[string]string, fill func(*builder) error) (*Snapshot, error) {
	pack, err := f.scratch()
	if err != nil {
		return nil, err
	}
	b := &builder{pack: pack, writer: bufio.NewWriterSize(pack, 64<<10), files: map[string]*node{}}
	snapshot := &Snapshot{Revision: revision, Metadata: metadata, pack: pack, nodes: map[string]*node{".": {name: ".", isDir: true}}}
	snapshot.index = sync.OnceValues(func() (*index, error) { return readIndex(snapshot.section(snapshot.nodes[indexFile])) })
	if err = fill(b); err == nil {
		err = b.finish(snapshot)
	}
	if err != nil {
		_ = pack.Close() // it has no name, and nothing is lost
		return nil, err
	}
	return snapshot, nil
}

// scratch returns a file in the cache folder that goes away with its last reference.
func (f *Fetcher) scratch() (*os.File, error) {
	if err := os.MkdirAll(f.CacheDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the cache folder: %w", err)
	}
	file, err := os.CreateTemp(f.CacheDir, "snapshot-")
	if err == nil {
		err = os.Remove(file.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("write to the cache folder: %w", err)
	}
	return file, nil
}

// add stores one regular file, over any of that name.
func (b *builder) add(name string, content io.Reader) error {
	if !fs.ValidPath(name) || name == "." {
		return fmt.Errorf("the path %q leads outside the source; remove it", name)
	}
	if len(b.files) >= MaxFiles {
		return fmt.Errorf("the source is %w of %d files; leave some out with spec.ignore", errLimit, MaxFiles)
	}
	sum := crc32.NewIEEE()
	size, err := io.CopyBuffer(io.MultiWriter(b.writer, sum), io.LimitReader(content, MaxBytes-b.size+1), make([]byte, 4<<10))
	if err != nil {
		return fmt.Errorf("store %s: %w", name, err)
	}
	b.files[name] = &node{name: path.Base(name), offset: b.size, size: size, sum: sum.Sum32()}
	if b.size += size; b.size > MaxBytes {
		return fmt.Errorf("the source is %w of %d MiB; leave files out with spec.ignore", errLimit, MaxBytes>>20)
	}
	return nil
}

// ignore drops the files that the .sourceignore files, and then patterns, leave out.
func (b *builder) ignore(patterns string, defaults bool) error {
	if err := b.writer.Flush(); err != nil {
		return fmt.Errorf("write to the cache folder: %w", err)
	}
	var rules ignoreRules
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		if file := b.files[name]; file.name == sourceignore.IgnoreFile {
			text, err := io.ReadAll(io.NewSectionReader(b.pack, file.offset, file.size))
			if err != nil {
				return err
			}
			rules.add(path.Dir(name), string(text))
		}
	}
	rules.add(".", patterns)
	ignored := rules.matcher(defaults)
	maps.DeleteFunc(b.files, func(name string, _ *node) bool { return ignored(name) })
	return nil
}

func (b *builder) finish(s *Snapshot) error {
	if err := b.writer.Flush(); err != nil {
		return fmt.Errorf("write to the cache folder: %w", err)
	}
	for name, file := range b.files {
		if err := s.link(name, file); err != nil {
			return err
		}
	}
	for _, n := range s.nodes {
		slices.SortFunc(n.children, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	}
	var err error
	s.Digest, s.Size, err = Measure(s)
	return err
}

func (s *Snapshot) link(name string, added *node) error {
	dir := path.Dir(name)
	if s.nodes[dir] == nil {
		if err := s.link(dir, &node{name: path.Base(dir), isDir: true}); err != nil {
			return err
		}
	}
	if !s.nodes[dir].isDir || s.nodes[name] != nil {
		return fmt.Errorf("the path %q is, or lies in, both a file and a folder; remove one", name)
	}
	s.nodes[name] = added
	s.nodes[dir].children = append(s.nodes[dir].children, fs.FileInfoToDirEntry(added))
	return nil
}
