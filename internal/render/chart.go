package render

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
)

// Chart is a complete chart, dependencies included. It holds bytes, because
// Helm's actions change a loaded chart.
type Chart struct {
	Name string
	// Version is the version to release under, which may carry build metadata.
	Version string
	// Digest is of the content alone, whatever the Version.
	Digest string
	// Reads tells whether other files would give the same chart.
	Reads Reads `json:"-"`
	Files chartFiles
}

// chartFiles maps names below the chart's folder to contents.
type chartFiles map[string][]byte

// ChartOptions says how to complete a chart.
type ChartOptions struct {
	// ValuesFiles replace the chart's values.yaml, merged in order. They are
	// relative to the root of the source, or of a chart archive.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
	// Unpacked is set if the files are those of a chart archive, which is taken as it is.
	Unpacked bool
	// Fetch returns the unpacked archive of a dependency from a repository.
	Fetch func(repository, name, version string) (fs.FS, error)
}

// LoadChart reads the chart at name, which is a folder or an archive.
func LoadChart(files fs.FS, name string, options ChartOptions) (*Chart, error) {
	t := newTree(files)
	loaded, err := loadChart(t, clean(name), options)
	if err = cmp.Or(t.fault, err); err != nil {
		return nil, fmt.Errorf("%s: %w", strings.TrimSuffix("chart "+clean(name), " ."), err)
	}
	loaded.Reads = t.reads
	return loaded, nil
}

func loadChart(t *tree, name string, options ChartOptions) (*Chart, error) {
	files, packaged, err := readChart(t, name, options, 0)
	if err != nil {
		return nil, err
	}
	if len(options.ValuesFiles) > 0 {
		read := t.read
		if packaged {
			read = files.read
		}
		if files["values.yaml"], err = mergeValuesFiles(read, options); err != nil {
			return nil, err
		}
	}
	loaded, err := files.load()
	if err != nil {
		return nil, err
	}
	return &Chart{Name: loaded.Name(), Version: loaded.Metadata.Version, Digest: files.digest(), Files: files}, nil
}

// ArtifactChart reads a chart that is the whole artifact of a source. As in Flux, its version gains the revision's digest.
func ArtifactChart(files fs.FS, revision string) (*Chart, error) {
	loaded, err := LoadChart(files, ".", ChartOptions{Unpacked: true})
	if colon := strings.LastIndex(revision, ":"); err == nil && colon >= 0 {
		return loaded.WithBuild(fmt.Sprintf("%.12s", revision[colon+1:]))
	}
	return loaded, err
}

// WithBuild returns the chart with the build metadata of its version replaced, as Flux marks a revision.
func (c *Chart) WithBuild(parts ...string) (*Chart, error) {
	version, err := semver.NewVersion(c.Version)
	if err != nil {
		return nil, fmt.Errorf("chart %s: version %q: %w", c.Name, c.Version, err)
	}
	marked, err := version.SetMetadata(strings.Join(parts, "."))
	stamped := *c
	stamped.Version = marked.String()
	return &stamped, err
}

// Package returns the files of the chart's archive.
func (c *Chart) Package() (fs.FS, error) {
	files := fstest.MapFS{}
	for name, data := range c.Files {
		files[path.Join(c.Name, name)] = &fstest.MapFile{Data: data}
	}
	var metadata map[string]any
	if err := yaml.Unmarshal(c.Files["Chart.yaml"], &metadata); err != nil {
		return nil, err
	}
	metadata["version"] = c.Version
	stamped, err := yaml.Marshal(metadata)
	files[path.Join(c.Name, "Chart.yaml")].Data = stamped
	return files, err
}

// Load returns a fresh copy for one Helm action.
func (c *Chart) Load() (*chart.Chart, error) {
	loaded, err := c.Files.load()
	if err != nil {
		return nil, err
	}
	loaded.Metadata.Version = c.Version
	return loaded, nil
}

func (f chartFiles) names() []string { return slices.Sorted(maps.Keys(f)) }

func (f chartFiles) read(name string) ([]byte, error) {
	if data, ok := f[name]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func (f chartFiles) load() (*chart.Chart, error) {
	var buffered []*archive.BufferedFile
	for _, name := range f.names() {
		if base := path.Base(name); base == "Chart.yaml" || base == "values.yaml" {
			if _, err := object.Documents(name, f[name]); err != nil && !strings.Contains(name, "templates/") {
				return nil, err
			}
		}
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: f[name]})
	}
	return loader.LoadFiles(buffered)
}

func (f chartFiles) digest() string {
	sum := sha256.New()
	for _, name := range f.names() {
		_, _ = fmt.Fprintf(sum, "%s\x00%x\n", name, sha256.Sum256(f[name])) // a hash takes every write
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

func readChart(t *tree, name string, options ChartOptions, depth int) (files chartFiles, packaged bool, err error) {
	exists, isDir := t.stat(name)
	switch {
	case options.Unpacked:
		files, err = readUnpacked(t)
		return files, true, err
	case !exists:
		return nil, false, fmt.Errorf("the source has no %s; correct the path, which starts at the root of the source", name)
	case !isDir:
		data, err := t.read(name)
		if err == nil {
			files, err = unpackChart(data)
		}
		return files, true, err
	}
	rules := ignore.Empty()
	if text, err := t.read(path.Join(name, ignore.HelmIgnore)); err == nil {
		if rules, err = ignore.Parse(bytes.NewReader(text)); err != nil {
			return nil, false, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
		}
	}
	rules.AddDefaults()
	files = chartFiles{}
	if err := files.readFolder(t, name, ".", rules); err != nil {
		return nil, false, err
	}
	return files, false, files.addDependencies(t, name, options, depth)
}

// readUnpacked reads a chart from the top of a tree, or from the folder there.
func readUnpacked(t *tree) (chartFiles, error) {
	dirs := []string{"."}
	for _, entry := range t.list(".") {
		dirs = append(dirs, entry.Name())
	}
	for _, dir := range dirs {
		if exists, _ := t.stat(path.Join(dir, "Chart.yaml")); exists {
			files := chartFiles{}
			return files, files.readFolder(t, dir, ".", ignore.Empty())
		}
	}
	return nil, errors.New("the artifact has no Chart.yaml; check its name, and its layerSelector")
}

func unpackChart(data []byte) (chartFiles, error) {
	buffered, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("not a chart archive: %w", err)
	}
	files := chartFiles{}
	for _, file := range buffered {
		files[file.Name] = file.Data
	}
	return files, nil
}

func (f chartFiles) readFolder(t *tree, root, dir string, rules *ignore.Rules) error {
	for _, entry := range t.list(path.Join(root, dir)) {
		name := path.Join(dir, entry.Name())
		info, err := entry.Info()
		switch {
		case err != nil || rules.Ignore(name, info):
		case entry.IsDir():
			err = f.readFolder(t, root, name, rules)
		default:
			f[name], err = t.read(path.Join(root, name))
			f[name] = bytes.TrimPrefix(f[name], []byte("\xef\xbb\xbf"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func mergeValuesFiles(read func(string) ([]byte, error), options ChartOptions) ([]byte, error) {
	merged := map[string]any{}
	for _, name := range options.ValuesFiles {
		data, err := read(clean(name))
		if err != nil && options.IgnoreMissingValuesFiles {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("valuesFiles lists %s, which does not exist; correct the path, or set ignoreMissingValuesFiles", name)
		}
		values, err := parseValues(clean(name), data)
		if err != nil {
			return nil, err
		}
		merged = loader.MergeMaps(merged, values)
	}
	return yaml.Marshal(merged)
}
