package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Dialect says whose reading of YAML to follow.
type Dialect int

const (
	// Kustomize reads YAML 1.2 and refuses a repeated key.
	Kustomize Dialect = iota
	// Helm reads YAML 1.1, where a bare yes is true, and the last of a repeated key wins.
	Helm
)

// File is the content of one YAML file.
type File struct {
	Manifests []Manifest
	// Foreign lists the documents that have neither apiVersion nor kind.
	Foreign  []Origin
	Warnings []string
}

// Decode reads the objects of a YAML or JSON file, with Lists opened. An error
// names the file and the line, and never quotes a value.
func Decode(name string, data []byte, dialect Dialect) (File, error) {
	var file File
	documents, err := Documents(name, data)
	if err != nil {
		return file, err
	}
	for _, document := range documents {
		values := converter{file: name, dialect: dialect}
		content, err := values.convert(document)
		if err != nil {
			return File{}, err
		}
		file.Warnings = append(file.Warnings, values.warnings...)
		if err := file.add(content, Origin{name, document.Line}); err != nil {
			return File{}, err
		}
	}
	return file, nil
}

func (f *File) add(content any, origin Origin) error {
	if content == nil {
		return nil
	}
	fields, _ := content.(map[string]any)
	obj := &Object{Object: fields}
	switch _, isList := fields["items"]; {
	case fields["apiVersion"] == nil && fields["kind"] == nil:
		f.Foreign = append(f.Foreign, origin)
	case obj.GetKind() == "":
		return fmt.Errorf("%s: the object has no kind; add one", origin)
	case isList && strings.HasSuffix(obj.GetKind(), "List"):
		items, ok := fields["items"].([]any)
		if !ok && fields["items"] != nil {
			return fmt.Errorf("%s: the items of a %s must be a list", origin, obj.GetKind())
		}
		for _, item := range items {
			if err := f.add(item, origin); err != nil {
				return err
			}
		}
	case obj.GetAPIVersion() == "":
		return fmt.Errorf("%s: the %s has no apiVersion; add one", origin, obj.GetKind())
	default:
		f.Manifests = append(f.Manifests, Manifest{Object: obj, Origin: origin})
	}
	return nil
}

// UTF8 returns text that was saved with a byte-order mark, as UTF-8 without one.
func UTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Documents parses a file into the root nodes of its documents, and refuses
// one that would expand beyond the limits.
func Documents(name string, data []byte) ([]*yaml.Node, error) {
	text, err := UTF8(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", name, err)
	}
	var documents []*yaml.Node
	var size expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(name, err)
		}
		root := document.Content[0]
		if err := size.measure(root, 0, false); err != nil {
			return nil, fmt.Errorf("%s: %w", Origin{name, root.Line}, err)
		}
		documents = append(documents, root)
	}
}

var (
	parserLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// A password that starts with * reads as an alias, which the parser quotes.
	unknownAnchor = regexp.MustCompile(`unknown anchor '.*' referenced`)
)

func syntaxError(name string, err error) error {
	origin, cause := Origin{File: name}, err.Error()
	if match := parserLine.FindStringSubmatch(cause); match != nil {
		origin.Line, _ = strconv.Atoi(match[1])
		if cause = cause[len(match[0]):]; match[1] == "" && !strings.Contains(cause, "anchor") && !strings.Contains(cause, "UTF-8") {
			origin.Line = 1 // the parser leaves out the number of the first
		}
	}
	cause = unknownAnchor.ReplaceAllString(cause, "a value that starts with * names no anchor, and needs quotes")
	return fmt.Errorf("%s: not valid YAML: %s; correct the file", origin, cause)
}
