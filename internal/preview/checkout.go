package preview

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"holdfast/internal/source"
)

// Checkout is the files on a person's machine that stand in for a repository.
type Checkout struct {
	Root string
	// Repositories identifies its remotes, as [source.Git.Repository] does.
	Repositories []string
	// Branch and Head are "" outside a repository.
	Branch, Head string
	// commit, if set, is read instead of the working tree.
	commit string
	isGit  bool
}

// Open finds the checkout that a folder is in, and returns the folder's path
// within it. Outside Git, that is the working directory if it holds the folder, and otherwise the folder.
func Open(dir string) (c Checkout, within string, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return c, "", errors.New("it is not a folder; name one")
	}
	c.Root = dir
	if top := c.ask("rev-parse", "--show-toplevel"); top != "" {
		c.Root, c.isGit = top, true
		c.Branch, c.Head = c.ask("branch", "--show-current"), c.ask("rev-parse", "--verify", "--quiet", "HEAD")
		for remote := range strings.FieldsSeq(c.ask("remote")) {
			c.Repositories = append(c.Repositories, source.Git{URL: c.ask("remote", "get-url", remote)}.Repository())
		}
	} else if here, err := os.Getwd(); err == nil {
		if here, _ = filepath.EvalSymlinks(here); here != "/" && strings.HasPrefix(dir, here+string(filepath.Separator)) {
			c.Root = here
		}
	}
	within, err = filepath.Rel(c.Root, dir)
	return c, filepath.ToSlash(within), err
}

// ask returns the answer of a git command, or "" if it has none.
func (c Checkout) ask(args ...string) string {
	out, _ := c.git(args...).Output()
	return strings.TrimSpace(string(out))
}

func (c Checkout) git(args ...string) *exec.Cmd {
	command := exec.Command("git", args...)
	command.Dir = c.Root
	return command
}

// Resolve returns the commit that a name such as HEAD~1 means.
func (c Checkout) Resolve(name string) (string, error) {
	if commit := c.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}"); commit != "" {
		return commit, nil
	}
	return "", fmt.Errorf("the checkout at %s has no commit %s; fetch it, or correct the name", c.Root, name)
}

// Has reports whether the checkout knows a commit.
func (c Checkout) Has(hash string) bool {
	_, err := c.Resolve(hash)
	return c.isGit && err == nil
}

// Contains reports whether one commit is known to be another, or to come after it.
func (c Checkout) Contains(later, commit string) bool {
	return strings.HasPrefix(later, commit) || c.isGit && c.git("merge-base", "--is-ancestor", "--end-of-options", commit, later).Run() == nil
}

// At returns the checkout as it was at a commit.
func (c Checkout) At(name string) (_ Checkout, err error) {
	c.commit, err = c.Resolve(name)
	c.Head = c.commit
	return c, err
}

// files lists what a push would hold once everything is committed.
func (c Checkout) files(add func(string, io.Reader) error) error {
	if c.commit != "" {
		return c.committed(add)
	}
	root, err := os.OpenRoot(c.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	one := func(name string) error {
		if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // it was deleted, and is still in the index
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		return errors.Join(add(name, file), file.Close())
	}
	if !c.isGit {
		return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error { return errors.Join(err, one(name)) })
	}
	list, err := c.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").Output()
	for name := range strings.SplitSeq(string(list), "\x00") {
		if err == nil && name != "" {
			err = one(name)
		}
	}
	return err
}

func (c Checkout) committed(add func(string, io.Reader) error) error {
	list, err := c.git("ls-tree", "-r", "-z", c.commit).Output()
	if err != nil {
		return err
	}
	var names []string
	var wanted bytes.Buffer
	for entry := range strings.SplitSeq(string(list), "\x00") {
		if about, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(about, "100") {
			names = append(names, name)
			wanted.WriteString(strings.Fields(about)[2] + "\n")
		}
	}
	command := c.git("cat-file", "--batch=%(objectsize)")
	command.Stdin = &wanted
	out, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	blobs := bufio.NewReader(out)
	for i := 0; err == nil && i < len(names); i++ {
		var size int64
		if _, err = fmt.Fscanln(blobs, &size); err == nil {
			blob := &io.LimitedReader{R: blobs, N: size}
			if err = add(names[i], blob); err == nil {
				_, err = blobs.Discard(int(blob.N) + 1)
			}
		}
	}
	return errors.Join(err, out.Close(), command.Wait())
}
