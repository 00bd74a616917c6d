package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"holdfast/internal/object"
)

// tree is the repository as it was read.
type tree struct {
	fs    fs.FS
	files map[string]*file
	// items are the objects of all files, in order.
	items []*item
	// charts are the folders that hold a chart, and links the symbolic links to YAML files.
	charts, links []string
	// broken has the files that do not parse.
	broken map[string]error
	// opaque has the text of chart files and JSON files, which are searched and never edited.
	opaque map[string]string
}

var (
	oldReleaseAPI = regexp.MustCompile(`(helm\.fluxcd\.io|flux\.weave\.works)/v1`)
	oldName       = regexp.MustCompile(`(^|[^.\w]|(helm|filter)\.)fluxcd\.io/|flux\.weave\.works/`)
	oldUse        = regexp.MustCompile(oldReleaseAPI.String() + `|(fluxcd\.io|flux\.weave\.works)/(automated|ignore)`)
)

func readTree(files fs.FS) (*tree, error) {
	t := &tree{fs: files, files: map[string]*file{}, broken: map[string]error{}, opaque: map[string]string{}}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch extension := path.Ext(name); {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir():
			if t.exists(path.Join(name, "Chart.yaml")) && !t.inChart(name) && name != "." {
				t.charts = append(t.charts, name)
			}
		case extension != ".yaml" && extension != ".yml" && extension != ".json" && entry.Name() != "Kustomization":
		case !entry.Type().IsRegular():
			t.links = append(t.links, name)
		default:
			return t.read(name)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the repository: %w; make it readable", err)
	}
	return t, nil
}

func (t *tree) read(name string) error {
	data, err := fs.ReadFile(t.fs, name)
	if err != nil {
		return err
	}
	if t.inChart(name) || path.Ext(name) == ".json" {
		t.opaque[name] = string(data)
	} else if f, err := parseFile(name, data); err != nil {
		t.broken[name], t.opaque[name] = err, string(data)
	} else {
		t.files[name], t.items = f, append(t.items, f.items...)
	}
	return nil
}

func (t *tree) exists(name string) bool {
	_, err := fs.Stat(t.fs, name)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrInvalid)
}

func (t *tree) isDir(name string) bool {
	info, err := fs.Stat(t.fs, name)
	return err == nil && info.IsDir()
}

func (t *tree) inChart(name string) bool {
	return slices.ContainsFunc(t.charts, func(chart string) bool { return within(name, chart) })
}

// open returns the file to add documents to, which need not exist.
func (t *tree) open(name string) *file {
	if t.files[name] == nil {
		t.files[name] = &file{name: name, newline: "\n", created: true}
	}
	return t.files[name]
}

func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// reportUnread lists what may hold something of Flux v1, and cannot be edited.
func (c *conversion) reportUnread() error {
	for _, name := range slices.Sorted(maps.Keys(c.opaque)) {
		text := c.opaque[name]
		if err := c.broken[name]; err != nil {
			if c.synced(name) && (oldName.MatchString(text) || strings.Contains(text, "--git-url")) || path.Base(name) == generatorFile || within(name, c.home()) {
				return err
			} else if c.synced(name) {
				c.obstacle(object.Origin{File: name}, "the file was not read, and would fail its Kustomization (%v)", err)
			}
		} else if found := oldUse.FindStringIndex(text); found != nil {
			c.obstacle(object.Origin{File: name, Line: 1 + strings.Count(text[:found[0]], "\n")},
				"charts and JSON files are not rewritten, and this one uses Flux v1; convert it by hand, or move the object to a YAML file outside the chart and run this again")
		}
	}
	for dir, o := range c.layout.overlays {
		for _, resource := range o.list("resources", "bases", "components") {
			name := path.Join(dir, text(resource))
			if _, searched := c.opaque[name]; !searched && c.files[name] == nil && c.layout.overlays[name] == nil && c.synced(o.file.name) {
				c.note(o.file.at(resource), "this is no YAML file or kustomization of the repository, and was not read; if it has releases or runs Flux v1, copy it in and run this again")
			}
		}
	}
	for _, name := range c.links {
		if c.synced(name) && !c.inChart(name) {
			c.note(object.Origin{File: name}, "a symbolic link is not followed; see that the file that it names is converted")
		}
	}
	return nil
}
