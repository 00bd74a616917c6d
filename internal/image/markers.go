package image

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

const markerKey = `"$imagepolicy"`

var (
	// lineBreak is what the parser counts lines by.
	lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
	// properties are the anchor and the tag before a value.
	properties = regexp.MustCompile(`^([&!]\S*[ \t]+)*`)
	quoted     = regexp.MustCompile(`^("([^"\\]|\\.)*"|'([^']|'')*')`)
	// comment follows a value, and in a flow collection its comma.
	comment = regexp.MustCompile(`^[ \t]*,?[ \t]+#(.*)`)
	// anyMarker finds one on a line that is not commented out.
	anyMarker = regexp.MustCompile(`^[ \t]*[^#\s].*#(\s*\{.*)`)
)

// setterIn returns what a comment's marker names, or "".
func setterIn(comment []byte) string {
	var marker struct {
		Setter string `json:"$imagepolicy"`
	}
	_ = json.Unmarshal(comment, &marker) // any other comment names nothing
	return marker.Setter
}

// line is one line of a file, without its end.
type line struct {
	offset int
	text   []byte
}

func linesOf(content []byte) (lines []line) {
	start := len(content) - len(bytes.TrimPrefix(content, []byte("\ufeff")))
	for _, end := range lineBreak.FindAllIndex(content, -1) {
		lines, start = append(lines, line{start, content[start:end[0]]}), end[1]
	}
	return append(lines, line{start, content[start:]})
}

// mark is a value that has a marker, and the place of its bytes in the file, quotes included.
type mark struct {
	node       *yaml.Node
	object     ObjectIdentifier
	setter     string
	start, end int
}

// markOf finds the marker after a value that lies on one line.
func markOf(node *yaml.Node, on line) (mark, bool) {
	rest := on.text
	for range node.Column - 1 {
		_, size := utf8.DecodeRune(rest)
		rest = rest[size:]
	}
	rest = rest[len(properties.Find(rest)):]
	token := quoted.Find(rest)
	if node.Style&^yaml.TaggedStyle == 0 && bytes.HasPrefix(rest, []byte(node.Value)) {
		token = []byte(node.Value)
	}
	match := comment.FindSubmatch(rest[len(token):])
	if len(token) == 0 || match == nil {
		return mark{}, false
	}
	start := on.offset + len(on.text) - len(rest)
	return mark{node: node, setter: setterIn(match[1]), start: start, end: start + len(token)}, true
}

// marksIn lists the marked values in the order of the file.
func marksIn(documents []*yaml.Node, lines []line) (marks []mark) {
	var visit func(node *yaml.Node, object ObjectIdentifier)
	visit = func(node *yaml.Node, object ObjectIdentifier) {
		if node.Kind == yaml.ScalarNode && node.Line <= len(lines) && bytes.Contains(lines[node.Line-1].text, []byte(markerKey)) {
			if found, isMarked := markOf(node, lines[node.Line-1]); isMarked {
				found.object = object
				marks = append(marks, found)
			}
		}
		for _, child := range node.Content {
			visit(child, object)
		}
	}
	for _, document := range documents {
		visit(document, identify(document.Content[0]))
	}
	return marks
}

func identify(root *yaml.Node) (id ObjectIdentifier) {
	field := func(of *yaml.Node, name string) *yaml.Node {
		for i := 0; of.Kind == yaml.MappingNode && i < len(of.Content); i += 2 {
			if of.Content[i].Value == name {
				return of.Content[i+1]
			}
		}
		return &yaml.Node{}
	}
	metadata := field(root, "metadata")
	id.APIVersion, id.Kind = field(root, "apiVersion").Value, field(root, "kind").Value
	id.Namespace, id.Name = field(metadata, "namespace").Value, field(metadata, "name").Value
	return id
}

// parse expands no alias.
func parse(content []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// spell writes a value in the quotes that the old one had. It adds some where YAML would read a number, such as 1.1 for 1.10.
func spell(value string, old *yaml.Node) string {
	plain := yaml.Node{Kind: yaml.ScalarNode, Value: value}
	switch {
	case old.Style&yaml.SingleQuotedStyle != 0:
		return "'" + value + "'"
	case old.Style&yaml.DoubleQuotedStyle != 0, plain.ShortTag() != "!!str", kyaml.IsValueNonString(value), strings.HasPrefix(value, "["):
		return `"` + value + `"`
	}
	return value
}

func sameContent(a, b []*yaml.Node) bool {
	return slices.EqualFunc(a, b, func(a, b *yaml.Node) bool {
		return a.Kind == b.Kind && a.Value == b.Value && a.Anchor == b.Anchor && sameContent(a.Content, b.Content)
	})
}
