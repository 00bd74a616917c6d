package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

const (
	maxGitEntries     = 2 * MaxFiles
	maxGitPath        = 4096
	maxSubmoduleDepth = 10
	// maxGitRules bounds a .sourceignore or a .gitmodules.
	maxGitRules = 1 << 20
)

// Include places a file or a folder of another snapshot among a commit's files.
type Include struct {
	// Name is for messages.
	Name     string
	Snapshot *Snapshot
	From, To string
}

// gitFiles says where the content of each path is. Nothing is copied until it is known to be kept.
type gitFiles map[string]*io.SectionReader

// checkOut lists the files of the snapshot. As in Flux, included files are subject to the ignore rules too.
func (g Git) checkOut(ctx context.Context, remote *gitRemote, store *gitStore, commit *gitobject.Commit) (gitFiles, error) {
	c := checkout{store: store, submodules: g.Submodules, sparse: map[string]bool{}, files: gitFiles{}}
	for _, dir := range g.Sparse {
		c.sparse[rooted(dir)] = false
	}
	if err := c.walk(ctx, &gitModule{remote: remote, root: "."}, ".", commit.TreeHash); err != nil {
		return nil, fmt.Errorf("%s: %w", remote, err)
	}
	for _, dir := range g.Sparse {
		if !c.sparse[rooted(dir)] {
			return nil, fmt.Errorf("%s has no folder %s at %.7s; correct spec.sparseCheckout", remote, dir, commit.Hash)
		}
	}
	for _, include := range g.Include {
		from := include.Snapshot.nodes[rooted(include.From)]
		if from == nil {
			return nil, fmt.Errorf("%s has no %s; correct fromPath in spec.include", include.Name, include.From)
		}
		c.files.include(include.Snapshot, from, rooted(include.To))
	}
	if g.NoIgnore {
		return c.files, nil
	}
	return c.files, c.files.ignore(g.Ignore)
}

// rooted cleans a path from a spec, which cannot climb above the root.
func rooted(name string) string { return cmp.Or(path.Clean("/" + name)[1:], ".") }

// within reports whether name is dir or lies in it.
func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// checkout is a walk over a commit and its submodules.
type checkout struct {
	store      *gitStore
	submodules bool
	// sparse has the wanted folders, and whether each has been met.
	sparse  map[string]bool
	files   gitFiles
	entries int
}

// gitModule is a repository and its place among the files.
type gitModule struct {
	remote *gitRemote
	root   string
	depth  int
	// urls has those of its own submodules, by their place.
	urls map[string]string
}

// wants reports whether name is in a wanted folder, or on the way to one.
func (c *checkout) wants(name string) bool {
	for dir := range c.sparse {
		if within(name, dir) || within(dir, name) {
			return true
		}
	}
	return len(c.sparse) == 0
}

func (c *checkout) meet(name string) {
	if _, wanted := c.sparse[name]; wanted {
		c.sparse[name] = true
	}
}

func (c *checkout) walk(ctx context.Context, module *gitModule, dir string, hash plumbing.Hash) error {
	var tree gitobject.Tree
	if err := cmp.Or(ctx.Err(), c.store.decode(hash, &tree)); err != nil {
		return err
	}
	if c.entries += len(tree.Entries); c.entries > maxGitEntries {
		return fmt.Errorf("the commit is %w of %d files and folders; take a part with spec.sparseCheckout", errLimit, maxGitEntries)
	}
	if c.meet(dir); c.submodules && dir == module.root {
		if err := c.readModules(module, tree.Entries); err != nil {
			return fmt.Errorf("%s: %w", path.Join(dir, ".gitmodules"), err)
		}
	}
	for _, entry := range tree.Entries {
		if err := c.visit(ctx, module, dir, entry); err != nil {
			return err
		}
	}
	return nil
}

func (c *checkout) visit(ctx context.Context, module *gitModule, dir string, entry gitobject.TreeEntry) error {
	name := path.Join(dir, entry.Name)
	switch {
	case entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/"):
		return fmt.Errorf("the folder %q has an entry named %q, which leads elsewhere; remove it", dir, entry.Name)
	case len(name) > maxGitPath:
		return fmt.Errorf("the path %.60q... is %w of %d bytes; shorten it", name, errLimit, maxGitPath)
	case !c.wants(name):
		return nil
	case entry.Mode == filemode.Dir:
		return c.walk(ctx, module, name, entry.Hash)
	}
	switch c.meet(name); {
	case entry.Mode == filemode.Submodule && module.urls[name] != "":
		if err := c.enter(ctx, module, name, entry.Hash); err != nil {
			return fmt.Errorf("submodule %s: %w", name, err)
		}
	case entry.Mode != filemode.Submodule && entry.Mode != filemode.Symlink:
		extent, err := c.store.find(entry.Hash)
		c.files[name] = c.store.section(extent)
		return err
	}
	return nil
}

func (c *checkout) readModules(module *gitModule, entries []gitobject.TreeEntry) error {
	i := slices.IndexFunc(entries, func(entry gitobject.TreeEntry) bool { return entry.Name == ".gitmodules" })
	if i < 0 {
		return nil
	}
	extent, err := c.store.find(entries[i].Hash)
	if err != nil {
		return err
	}
	text, err := readRules(c.store.section(extent))
	if err != nil {
		return err
	}
	declared := config.NewModules()
	if err := declared.Unmarshal(text); err != nil {
		return fmt.Errorf("%w; correct it", err)
	}
	module.urls = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(declared.Submodules)) {
		module.urls[path.Join(module.root, declared.Submodules[name].Path)] = declared.Submodules[name].URL
	}
	return nil
}

// enter fetches the commit that a submodule is held at, and walks it.
func (c *checkout) enter(ctx context.Context, parent *gitModule, name string, hash plumbing.Hash) error {
	if parent.depth >= maxSubmoduleDepth {
		return fmt.Errorf("its nesting is %w of %d; flatten it", errLimit, maxSubmoduleDepth)
	}
	remote, err := parent.remote.submodule(parent.urls[name])
	if err != nil {
		// Not ErrURL: that waits for another spec, and this is put right by a commit.
		return fmt.Errorf("%s; correct .gitmodules", err.Error())
	}
	if err := remote.download(ctx, gitTarget{hash: hash}, c.store); err != nil {
		return err
	}
	var commit gitobject.Commit
	if err := c.store.decode(hash, &commit); err != nil {
		return err
	}
	return c.walk(ctx, &gitModule{remote: remote, root: name, depth: parent.depth + 1}, name, commit.TreeHash)
}

func readRules(content *io.SectionReader) ([]byte, error) {
	if content.Size() > maxGitRules {
		return nil, fmt.Errorf("it is %w of %d MiB; shorten it", errLimit, maxGitRules>>20)
	}
	return io.ReadAll(io.NewSectionReader(content, 0, content.Size()))
}

func (files gitFiles) include(snapshot *Snapshot, from *node, to string) {
	if !from.isDir {
		files[to] = snapshot.section(from)
	}
	for _, child := range from.children {
		info, _ := child.Info() // it is the node itself
		files.include(snapshot, info.(*node), path.Join(to, child.Name()))
	}
}

// ignore drops what the .sourceignore files, outermost first, and then patterns leave out.
func (files gitFiles) ignore(patterns string) error {
	var names []string
	for name := range files {
		if path.Base(name) == sourceignore.IgnoreFile {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	var rules ignoreRules
	for _, name := range names {
		text, err := readRules(files[name])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		rules.add(path.Dir(name), string(text))
	}
	rules.add(".", patterns)
	ignored := rules.matcher(true)
	maps.DeleteFunc(files, func(name string, _ *io.SectionReader) bool { return ignored(name) })
	return nil
}

func (files gitFiles) fill(content *builder) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := content.add(name, files[name]); err != nil {
			return err
		}
	}
	return nil
}
