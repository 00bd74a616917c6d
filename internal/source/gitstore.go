package source

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

const (
	maxGitObjects = 4 * MaxFiles
	// maxGitInMemory bounds what has to be read whole: trees, commits, and both ends of a delta.
	maxGitInMemory = 256 << 20
)

// gitStore holds the inflated objects of one repository in a scratch file, and only their places in memory.
// Each is filed under the hash of what arrived, so a signed commit vouches for all its files.
type gitStore struct {
	file       *os.File
	writer     *bufio.Writer
	size, most int64
	objects    map[plumbing.Hash]gitExtent
	// whole is the last commit that it has every object of, and firstSize is the size after the first.
	whole     plumbing.Hash
	firstSize int64
}

// worthKeeping reports whether the next fetch should add to this store: it is large, and not yet mostly the past.
func (s *gitStore) worthKeeping() bool {
	return (len(s.objects) > 2000 || s.firstSize > 4<<20) && s.size < 2*s.firstSize
}

type gitExtent struct {
	kind         plumbing.ObjectType
	offset, size int64
}

func newGitStore(f *Fetcher, most int64) (*gitStore, error) {
	file, err := f.scratch()
	if err != nil {
		return nil, err
	}
	return &gitStore{file: file, writer: bufio.NewWriterSize(file, 64<<10), most: most, objects: map[plumbing.Hash]gitExtent{}}, nil
}

func (s *gitStore) close() { _ = s.file.Close() } // it has no name, and nothing is lost

// reserve gives a place to the bytes that are written next.
func (s *gitStore) reserve(kind plumbing.ObjectType, size int64) (gitExtent, error) {
	if size < 0 || size > s.most-s.size {
		return gitExtent{}, fmt.Errorf("unpacked, the repository is %w of %d MiB; split it", errLimit, s.most>>20)
	}
	s.size += size
	return gitExtent{kind, s.size - size, size}, nil
}

func (s *gitStore) section(e gitExtent) *io.SectionReader {
	return io.NewSectionReader(s.file, e.offset, e.size)
}

var errHugeObject = fmt.Errorf("one Git object is %w of %d MiB; remove it from the repository", errLimit, maxGitInMemory>>20)

func (s *gitStore) read(e gitExtent) ([]byte, error) {
	if e.size > maxGitInMemory {
		return nil, errHugeObject
	}
	if e.offset+e.size > s.size-int64(s.writer.Buffered()) {
		if err := s.writer.Flush(); err != nil {
			return nil, fmt.Errorf("write to the cache folder: %w", err)
		}
	}
	content := make([]byte, e.size)
	_, err := io.ReadFull(s.section(e), content)
	return content, err
}

func (s *gitStore) find(hash plumbing.Hash) (gitExtent, error) {
	e, found := s.objects[hash]
	if !found {
		return e, fmt.Errorf("the server did not send the object %s; run git fsck there", hash)
	}
	return e, nil
}

// decode reads a commit, a tag or a tree.
func (s *gitStore) decode(hash plumbing.Hash, into gitobject.Object) error {
	e, err := s.find(hash)
	if err != nil {
		return err
	}
	if e.kind != into.Type() {
		return fmt.Errorf("%s is a %s, not a %s; correct the reference to it", hash, e.kind, into.Type())
	}
	content, err := s.read(e)
	if err != nil {
		return err
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(e.kind)
	_, _ = encoded.Write(content) // it only appends
	return into.Decode(encoded)
}

// peel returns the commit that hash leads to, and the annotated tag that hash is, if it is one.
func (s *gitStore) peel(hash plumbing.Hash) (first *gitobject.Tag, commit *gitobject.Commit, err error) {
	for s.objects[hash].kind == plumbing.TagObject {
		tag := &gitobject.Tag{}
		if err := s.decode(hash, tag); err != nil {
			return nil, nil, err
		}
		if hash = tag.Target; first == nil {
			first = tag
		}
	}
	commit = &gitobject.Commit{}
	return first, commit, s.decode(hash, commit)
}

// packName is how a delta names its base: by position in the pack, or by hash.
type packName struct {
	position int64
	hash     plumbing.Hash
}

// packEntry is a stored object or delta, and its position in the pack.
type packEntry struct {
	gitExtent
	position int64
}

// unpacking is the state of one pack's arrival.
type unpacking struct {
	*gitStore
	scanner *packfile.Scanner
	at      map[int64]gitExtent
	// waiting holds deltas until their base is there.
	waiting map[packName][]packEntry
}

// unpack stores the objects of a pack as they arrive.
func (s *gitStore) unpack(ctx context.Context, pack io.Reader) error {
	u := unpacking{s, packfile.NewScanner(pack), map[int64]gitExtent{}, map[packName][]packEntry{}}
	_, count, err := u.scanner.Header()
	if err != nil {
		return err
	}
	if int64(count)+int64(len(s.objects)) > maxGitObjects {
		return fmt.Errorf("the repository is %w of %d objects; split it", errLimit, maxGitObjects)
	}
	for range count {
		if err := u.next(ctx); err != nil {
			// The next pack must start at s.size, though this object may have ended early.
			_ = s.writer.Flush() // the writer keeps its error for the next write
			_, seekErr := s.file.Seek(s.size, io.SeekStart)
			return errors.Join(err, seekErr)
		}
	}
	if _, err := u.scanner.Checksum(); err != nil {
		return err
	}
	if len(u.waiting) > 0 {
		return errors.New("the pack has a delta without its base")
	}
	return s.writer.Flush()
}

func (u unpacking) next(ctx context.Context) error {
	header, err := u.scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	extent, err := u.reserve(header.Type, header.Length)
	if err != nil {
		return err
	}
	entry, hasher := packEntry{extent, header.Offset}, plumbing.NewHasher(header.Type, header.Length)
	if written, _, err := u.scanner.NextObject(io.MultiWriter(u.writer, hasher)); err != nil {
		return err
	} else if written != header.Length {
		return errors.New("the pack has an object that is cut short")
	}
	if !header.Type.IsDelta() {
		return u.settle(ctx, entry, hasher.Sum())
	}
	name := packName{header.OffsetReference, header.Reference}
	base, found := u.at[name.position]
	if header.Type == plumbing.REFDeltaObject {
		base, found = u.objects[name.hash]
	}
	if !found {
		u.waiting[name] = append(u.waiting[name], entry)
		return nil
	}
	entry, hash, err := u.patch(base, entry)
	if err != nil {
		return err
	}
	return u.settle(ctx, entry, hash)
}

// settle files a whole object, and then the deltas that have waited for it.
func (u unpacking) settle(ctx context.Context, whole packEntry, hash plumbing.Hash) error {
	u.objects[hash], u.at[whole.position] = whole.gitExtent, whole.gitExtent
	for _, name := range []packName{{position: whole.position}, {hash: hash}} {
		deltas := u.waiting[name]
		delete(u.waiting, name)
		for _, delta := range deltas {
			patched, hash, err := u.patch(whole.gitExtent, delta)
			if err == nil {
				err = u.settle(ctx, patched, hash)
			}
			if err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// patch stores what a delta makes of its base.
func (u unpacking) patch(base gitExtent, delta packEntry) (whole packEntry, hash plumbing.Hash, err error) {
	changes, err := u.read(delta.gitExtent)
	if err != nil {
		return whole, hash, err
	}
	// A delta starts with the sizes of its base and its result.
	sizes := bytes.NewReader(changes)
	for range 2 {
		if size, err := binary.ReadUvarint(sizes); err != nil {
			return whole, hash, packfile.ErrInvalidDelta
		} else if size > maxGitInMemory {
			return whole, hash, errHugeObject
		}
	}
	content, err := u.read(base)
	if err != nil {
		return whole, hash, err
	}
	if content, err = packfile.PatchDelta(content, changes); err != nil {
		return whole, hash, err
	}
	extent, err := u.reserve(base.kind, int64(len(content)))
	if err == nil {
		_, err = u.writer.Write(content)
	}
	return packEntry{extent, delta.position}, plumbing.ComputeHash(base.kind, content), err
}
