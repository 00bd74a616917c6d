package source

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"
)

// Draft is a commit in the making. It can give new content to regular files, and nothing else.
type Draft struct {
	store  *gitStore
	parent *gitobject.Commit
	dir    string
	added  *memory.Storage
}

// treeEntry is one entry of a tree. Its hash is a part of the tree's bytes, so that the rest of those need never be encoded again.
type treeEntry struct {
	name          string
	isDir, isFile bool
	hash          []byte
}

func (d *Draft) read(hash plumbing.Hash) ([]byte, error) {
	extent, err := d.store.find(hash)
	if err != nil {
		return nil, err
	}
	return d.store.read(extent)
}

func (d *Draft) tree(hash plumbing.Hash) (content []byte, entries []treeEntry, err error) {
	if content, err = d.read(hash); err != nil {
		return nil, nil, err
	}
	for rest := content; len(rest) > 0; rest = rest[len(hash):] {
		var head []byte
		head, rest, _ = bytes.Cut(rest, []byte{0})
		octal, name, _ := strings.Cut(string(head), " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if err != nil || len(rest) < len(hash) || name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return nil, nil, fmt.Errorf("the tree %s is damaged; run git fsck on the server", hash)
		}
		entries = append(entries, treeEntry{name, mode>>12 == 0o04, mode>>12 == 0o10, rest[:len(hash)]})
	}
	return content, entries, nil
}

// Each shows the wanted regular files at or below the draft's path, by their names from there. It follows no link and enters no submodule.
func (d *Draft) Each(ctx context.Context, wanted func(name string) bool, show func(name string, content []byte)) error {
	found, count := d.dir == ".", 0
	var walk func(dir string, hash plumbing.Hash) error
	walk = func(dir string, hash plumbing.Hash) error {
		_, entries, err := d.tree(hash)
		if count += len(entries); count > maxGitEntries || len(dir) > maxGitPath {
			return fmt.Errorf("the commit is %w of files and folders; take a part with spec.update.path", errLimit)
		}
		for _, entry := range entries {
			name := path.Join(dir, entry.name)
			found = found || name == d.dir && (entry.isDir || entry.isFile)
			if entry.isDir && (within(name, d.dir) || within(d.dir, name)) {
				err = walk(name, plumbing.Hash(entry.hash))
			} else if entry.isFile && within(name, d.dir) && wanted(name) {
				var content []byte
				if content, err = d.read(plumbing.Hash(entry.hash)); err == nil {
					show(d.relative(name), content)
				}
			}
			if err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		return ctx.Err()
	}
	if err := walk(".", d.parent.TreeHash); err != nil || found {
		return err
	}
	return fmt.Errorf("there is no folder %s at %.7s; correct spec.update.path", d.dir, d.parent.Hash)
}

// relative names a file from the draft's path, which may be that file itself.
func (d *Draft) relative(name string) string {
	if name == d.dir {
		return path.Base(name)
	}
	return strings.TrimPrefix(name, d.dir+"/")
}

func (d *Draft) add(kind plumbing.ObjectType, content []byte) plumbing.Hash {
	object := &plumbing.MemoryObject{}
	object.SetType(kind)
	_, _ = object.Write(content)                // it only appends
	hash, _ := d.added.SetEncodedObject(object) // it fails only for a delta
	return hash
}

// rewrite returns the tree that has the new files.
func (d *Draft) rewrite(dir string, hash plumbing.Hash, files map[string][]byte) (plumbing.Hash, error) {
	tree, entries, err := d.tree(hash)
	if err != nil {
		return hash, err
	}
	for _, entry := range entries {
		name, now := path.Join(dir, entry.name), plumbing.Hash(entry.hash)
		if content, changed := files[d.relative(name)]; changed && entry.isFile && within(name, d.dir) {
			now = d.add(plumbing.BlobObject, content)
		} else if entry.isDir && (within(name, d.dir) || within(d.dir, name)) {
			if now, err = d.rewrite(name, now, files); err != nil {
				return hash, err
			}
		}
		copy(entry.hash, now[:])
	}
	if plumbing.ComputeHash(plumbing.TreeObject, tree) == hash {
		return hash, nil
	}
	return d.add(plumbing.TreeObject, tree), nil
}

// inIdentity drops what would end a name or an address in a commit's header.
var inIdentity = strings.NewReplacer("<", "", ">", "", "\n", "", "\x00", "")

// commit returns the new commit, and the pack of all that its parent lacks.
func (d *Draft) commit(edit Edit, push Push) (hash plumbing.Hash, pack []byte, err error) {
	author := gitobject.Signature{Name: inIdentity.Replace(push.Name), Email: inIdentity.Replace(push.Email), When: time.Now()}
	commit := gitobject.Commit{Author: author, Committer: author, Message: edit.Message, ParentHashes: []plumbing.Hash{d.parent.Hash}}
	if commit.TreeHash, err = d.rewrite(".", d.parent.TreeHash, edit.Files); err != nil {
		return hash, nil, err
	}
	if push.Sign != nil {
		if commit.PGPSignature, err = push.Sign(bytes.NewReader(encoded(commit))); err != nil {
			return hash, nil, fmt.Errorf("cannot sign the commit: %w; check the key of spec.git.commit.signingKey", err)
		}
	}
	hash = d.add(plumbing.CommitObject, encoded(commit))
	var hashes []plumbing.Hash
	for added := range d.added.Objects {
		hashes = append(hashes, added)
	}
	var packed bytes.Buffer
	_, err = packfile.NewEncoder(&packed, d.added, false).Encode(hashes, 0)
	return hash, packed.Bytes(), err
}

func encoded(commit gitobject.Commit) []byte {
	// All of this happens in memory, and cannot fail.
	object := &plumbing.MemoryObject{}
	_ = commit.Encode(object)
	reader, _ := object.Reader()
	content, _ := io.ReadAll(reader)
	return content
}
