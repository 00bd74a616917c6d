package compose

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// maxDepth keeps a path of an archive from making a folder of every other byte.
const maxDepth = 256

// tree is a folder or a file of an artifact. It is its own fs.FileInfo, and a folder is an fs.FS.
type tree struct {
	name string
	// children is nil for a file, whose content is either at path in from, or data.
	children map[string]*tree
	from     fs.FS
	path     string
	data     []byte
	size     int64
}

func newTree() *tree { return &tree{name: ".", children: map[string]*tree{}} }

func holding(data []byte) *tree { return &tree{data: data, size: int64(len(data))} }

// find returns nil if there is nothing of that name.
func (t *tree) find(name string) *tree {
	if name == "." {
		return t
	}
	for part := range strings.SplitSeq(name, "/") {
		if t = t.children[part]; t == nil {
			return nil
		}
	}
	return t
}

func (t *tree) isFolder(name string) bool {
	found := t.find(name)
	return found != nil && found.IsDir()
}

// folder returns a folder, and makes it if need be.
func (t *tree) folder(name string) (*tree, error) {
	if name == "." {
		return t, nil
	} else if strings.Count(name, "/") >= maxDepth {
		return nil, fmt.Errorf("a path is over the limit of %d folders; shorten it", maxDepth)
	}
	for part := range strings.SplitSeq(name, "/") {
		if t.children[part] == nil {
			t.children[part] = &tree{name: part, children: map[string]*tree{}}
		}
		if t = t.children[part]; !t.IsDir() {
			return nil, errBoth(name)
		}
	}
	return t, nil
}

// put stores a file, over any of that name.
func (t *tree) put(name string, file *tree) error {
	if t.isFolder(name) {
		return errBoth(name)
	}
	parent, err := t.folder(path.Dir(name))
	if err == nil {
		file.name = path.Base(name)
		parent.children[file.name] = file
	}
	return err
}

func errBoth(name string) error {
	return fmt.Errorf("%s would be, or lie in, both a file and a folder; choose another target", name)
}

// drop removes the unwanted files, and every folder that holds none.
func (t *tree) drop(at []string, unwanted func(name []string) bool) {
	maps.DeleteFunc(t.children, func(name string, child *tree) bool {
		whole := append(slices.Clip(at), name)
		if !child.IsDir() {
			return unwanted(whole)
		}
		child.drop(whole, unwanted)
		return len(child.children) == 0
	})
}

func (t *tree) Name() string       { return t.name }
func (t *tree) Size() int64        { return t.size }
func (t *tree) ModTime() time.Time { return time.Time{} }
func (t *tree) IsDir() bool        { return t.children != nil }
func (t *tree) Sys() any           { return nil }

func (t *tree) Mode() fs.FileMode {
	if t.IsDir() {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

// Open implements fs.FS.
func (t *tree) Open(name string) (fs.File, error) {
	found := t.find(name)
	if found == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	if found.from != nil {
		content, err := found.from.Open(found.path)
		if err != nil {
			return nil, err
		}
		return &opened{ReadCloser: content, info: found}, nil
	}
	file := &opened{ReadCloser: io.NopCloser(bytes.NewReader(found.data)), info: found}
	for _, child := range found.children {
		file.unread = append(file.unread, fs.FileInfoToDirEntry(child))
	}
	return file, nil
}

type opened struct {
	io.ReadCloser
	info   *tree
	unread []fs.DirEntry
}

func (o *opened) Stat() (fs.FileInfo, error) { return o.info, nil }

func (o *opened) ReadDir(count int) ([]fs.DirEntry, error) {
	if count <= 0 {
		count = len(o.unread)
	} else if count = min(count, len(o.unread)); count == 0 {
		return nil, io.EOF
	}
	entries := o.unread[:count:count]
	o.unread = o.unread[count:]
	return entries, nil
}
