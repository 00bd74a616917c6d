package compose

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"holdfast/internal/object"
)

// merge lays a YAML file over the one at target, as Helm does with values.
func (c *copying) merge(name, target string) error {
	under, err := c.values(c.out, target)
	if err != nil {
		return err
	}
	over, err := c.values(c.from, name)
	if err != nil {
		return err
	}
	merged, err := yaml.Marshal(loader.MergeMaps(under, over))
	if err != nil {
		return err
	}
	return c.put(target, holding(merged))
}

func (c *copying) values(files fs.FS, name string) (map[string]any, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := c.hold(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if _, err := object.Documents(name, data); err != nil {
		return nil, err
	}
	text, _ := object.UTF8(data) // Documents has accepted the encoding
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a YAML map, so it cannot be merged; exclude it, or choose another strategy", name)
	}
	return values, nil
}

// hold reads into memory, within the limit.
func (c *copying) hold(content io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(content, c.left.bytes+1))
	if err != nil {
		return nil, err
	}
	return data, c.left.spend(0, int64(len(data)))
}

func isArchive(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz")
}

// extract unpacks an archive into the folder target.
func (c *copying) extract(name, target string) error {
	file, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return fmt.Errorf("%s is not a tar.gz: %w; pack it again", name, err)
	}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is not a tar.gz: %w; pack it again", name, err)
		}
		if err := c.extractEntry(header, entries, target); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
}

func (c *copying) extractEntry(header *tar.Header, content io.Reader, target string) error {
	switch {
	case header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader:
		return c.left.spend(1, 0)
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("%q is a link or a special file; pack only files and folders", header.Name)
	case !fs.ValidPath(path.Clean(header.Name)):
		return fmt.Errorf("the path %q leads outside the archive; remove it", header.Name)
	}
	if err := c.left.spend(0, header.Size); err != nil {
		return err
	}
	data := make([]byte, header.Size)
	if _, err := io.ReadFull(content, data); err != nil {
		return fmt.Errorf("read %s: %w; pack the archive again", header.Name, err)
	}
	return c.put(path.Join(target, header.Name), holding(data))
}
