package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
)

const wildcards = "*?[]"

// copying is one copy operation under way.
type copying struct {
	generatorv1.CopyOperation
	out  *tree
	left *budget
	from fs.FS
	// base is the folder that exclude patterns may also start from.
	base string
}

func (c *copying) run(sources map[string]fs.FS) error {
	files, pattern, err := locate(c.From, sources)
	if err != nil {
		return err
	}
	target, inArtifact := strings.CutPrefix(c.To, "@artifact/")
	if target = path.Join(".", target); !inArtifact || !fs.ValidPath(target) {
		return errors.New("the target is outside the artifact; write it like @artifact/folder/")
	}
	if !slices.Contains([]string{"", generatorv1.OverwriteStrategy, generatorv1.MergeStrategy, generatorv1.ExtractStrategy}, c.Strategy) {
		return fmt.Errorf("there is no strategy %s; use Overwrite, Merge or Extract", c.Strategy)
	}
	for _, exclusion := range c.Exclude {
		if !doublestar.ValidatePattern(exclusion) {
			return fmt.Errorf("the exclude pattern %q is not a glob; correct it", exclusion)
		}
	}
	if !fs.ValidPath(path.Clean(pattern)) {
		return errors.New("the path leads outside the source; start it at the source's root")
	}
	if c.from = files; strings.ContainsAny(pattern, wildcards) {
		return c.copyMatches(pattern, target)
	}
	return c.copyNamed(path.Clean(pattern), target)
}

// copyNamed works like cp -r, except that a folder always goes into the target.
func (c *copying) copyNamed(name, target string) error {
	info, err := fs.Stat(c.from, name)
	extracting := c.Strategy == generatorv1.ExtractStrategy
	switch {
	case err != nil:
		return fmt.Errorf("the source has no %s; correct the path", name)
	case !info.IsDir() && c.excludes(name):
		return nil
	case extracting && (info.IsDir() || !isArchive(name)):
		return fmt.Errorf("%s is not a .tar.gz or .tgz file; name one, or choose another strategy", name)
	case extracting:
		return c.extract(name, target)
	case info.IsDir() || strings.HasSuffix(c.To, "/") || c.out.isFolder(target):
		target = path.Join(target, path.Base(name))
	}
	c.base = name
	return c.copyEntry(name, target)
}

// copyMatches keeps the whole path of each match, except for what comes before a final /**.
func (c *copying) copyMatches(pattern, target string) error {
	matches, err := c.glob(pattern)
	if err != nil {
		return err
	}
	prefix, strips := strings.CutSuffix(pattern, "/**")
	for _, match := range matches {
		switch extracting := c.Strategy == generatorv1.ExtractStrategy; {
		case extracting && isArchive(match):
			err = c.extract(match, target)
		case extracting:
		case strips:
			err = c.copyEntry(match, path.Join(target, strings.TrimPrefix(match, prefix+"/")))
		default:
			err = c.copyEntry(match, path.Join(target, match))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// glob returns at least one match. As in Flux, ** crosses folders only for
// Extract. Elsewhere it is *, and a folder that matches is copied whole.
func (c *copying) glob(pattern string) (matches []string, err error) {
	if c.Strategy == generatorv1.ExtractStrategy {
		matches, err = doublestar.Glob(c.from, pattern)
	} else {
		matches, err = fs.Glob(c.from, pattern)
	}
	if err != nil || len(matches) == 0 {
		return nil, errors.New("nothing in the source matches; correct the pattern")
	}
	c.base = path.Dir(pattern[:strings.IndexAny(pattern, wildcards)])
	if matches = slices.DeleteFunc(matches, func(name string) bool { return name == "." || c.excludes(name) }); len(matches) == 0 {
		return nil, errors.New("every match is excluded; correct the patterns")
	}
	return matches, nil
}

// copyEntry copies a file, or a folder with all that it holds. As in Flux, only
// a file that was itself named or matched is merged.
func (c *copying) copyEntry(root, target string) error {
	return fs.WalkDir(c.from, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		to, excluded := path.Join(target, relative(root, name)), name != root && c.excludes(name)
		switch {
		case excluded && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir():
			_, err := c.out.folder(to)
			return err
		case excluded || !entry.Type().IsRegular():
			return nil
		case name == root && c.Strategy == generatorv1.MergeStrategy && c.out.find(to) != nil:
			return c.merge(name, to)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return c.put(to, &tree{from: c.from, path: name, size: info.Size()})
	})
}

func (c *copying) put(name string, file *tree) error {
	if err := c.left.spend(1, 0); err != nil {
		return err
	}
	return c.out.put(name, file)
}

// excludes tries each pattern on the path from the source's root, on the path from the base, and on the last name.
func (c *copying) excludes(name string) bool {
	return slices.ContainsFunc(c.Exclude, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name) ||
			name != c.base && doublestar.MatchUnvalidated(pattern, relative(c.base, name)) ||
			!strings.Contains(pattern, "/") && doublestar.MatchUnvalidated(pattern, path.Base(name))
	})
}

func relative(dir, name string) string {
	if name == dir {
		return "."
	}
	return strings.TrimPrefix(name, dir+"/")
}
