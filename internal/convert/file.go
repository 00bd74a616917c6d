package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

// file is a YAML file, and the changes that are to be made to its lines.
type file struct {
	name    string
	data    []byte
	created bool
	// lines keep their ends. They are those of data, but for documents that [reflow] has spread out.
	lines     []string
	newline   string
	documents []*yaml.Node
	items     []*item
	aliased   map[*yaml.Node]bool
	// origins maps a line that reflow moved to the one that it came from.
	origins map[int]int

	changes map[int]*change
	added   []string
	// stuck is a scalar that could not be replaced.
	stuck *yaml.Node
}

// change is what becomes of one line.
type change struct {
	above, below []string
	text         string
	dropped      bool
}

// line matches up to any of the breaks that the parser counts.
var line = regexp.MustCompile(`[^\r\n\x{85}\x{2028}\x{2029}]*(\r\n|[\r\n\x{85}\x{2028}\x{2029}])|[^\r\n]+$`)

func parseFile(name string, data []byte) (*file, error) {
	content, err := object.UTF8(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", name, err)
	}
	documents, err := parseText(name, string(content))
	if err != nil {
		return nil, err
	}
	f := &file{name: name, data: data, lines: line.FindAllString(string(content), -1), newline: "\n", documents: documents, changes: map[int]*change{}}
	if len(f.lines) > 0 && strings.HasSuffix(f.lines[0], "\r\n") {
		f.newline = "\r\n"
	}
	if isKustomization(name) {
		return f, nil
	}
	// Flux v1 read YAML 1.1.
	decoded, err := object.Decode(name, data, object.Helm)
	if err != nil {
		return nil, err
	}
	f.reflow()
	var nodes []*yaml.Node
	f.aliased = map[*yaml.Node]bool{}
	for _, document := range f.documents {
		nodes = append(nodes, objectNodes(document)...)
		walk(document, func(node *yaml.Node) { f.aliased[node.Alias] = node.Alias != nil })
	}
	if len(nodes) != len(decoded.Manifests) {
		return nil, fmt.Errorf("%s:1: the objects of a List come from an alias; write them out", name)
	}
	for i, manifest := range decoded.Manifests {
		f.items = append(f.items, &item{Object: manifest.Object, file: f, node: nodes[i]})
	}
	return f, nil
}

// parseText reads CRLF as LF, since the parser would find a blank line after each comment.
func parseText(name, text string) ([]*yaml.Node, error) {
	return object.Documents(name, []byte(strings.ReplaceAll(text, "\r\n", "\n")))
}

func (f *file) at(node *yaml.Node) object.Origin {
	return object.Origin{File: f.name, Line: cmp.Or(f.origins[node.Line], node.Line)}
}

func (f *file) encrypted() bool {
	return slices.ContainsFunc(f.documents, func(document *yaml.Node) bool { return find(document, "sops", "mac").key != nil })
}

func (f *file) changed() bool { return len(f.changes)+len(f.added) > 0 }

// bare is a line without its end. The first is 1.
func (f *file) bare(number int) string { return strings.TrimRight(f.lines[number-1], "\r\n") }

func (f *file) change(number int) *change {
	if f.changes[number] == nil {
		f.changes[number] = &change{text: f.bare(number)}
	}
	return f.changes[number]
}

// set replaces a scalar, and keeps its quotes. Several on one line must be set from right to left.
func (f *file) set(scalar *yaml.Node, value string) {
	c := f.change(scalar.Line)
	runes := []rune(c.text)
	head, tail := string(runes[:scalar.Column-1]), string(runes[scalar.Column-1:])
	if anchor := "&" + scalar.Anchor; scalar.Anchor != "" && strings.HasPrefix(tail, anchor) {
		head, tail = head+anchor, tail[len(anchor):]
	}
	old := scalar.Value
	if scalar.Kind == yaml.AliasNode {
		old = "*" + old
	}
	if !strings.Contains(tail, old) {
		f.stuck = scalar
	}
	c.text = head + strings.Replace(tail, old, value, 1)
}

// insert adds lines at the start of the block map that is an entry's value.
func (f *file) insert(parent entry, lines ...string) {
	c := f.change(parent.key.Line)
	c.below = append(c.below, indent(parent.value.Content[0].Column-1, lines)...)
}

// last is the last line of an entry in a block map.
func (f *file) last(e entry) int {
	last := e.key.Line
	for number := last + 1; number <= len(f.lines); number++ {
		content := strings.TrimLeft(f.bare(number), " \t")
		depth := len(f.bare(number)) - len(content)
		switch {
		case content == "" || content[0] == '#':
		case depth >= e.key.Column, content[0] == '}', content[0] == ']',
			depth == e.key.Column-1 && e.value.Kind == yaml.SequenceNode && (content == "-" || strings.HasPrefix(content, "- ")):
			last = number
		default:
			return last
		}
	}
	return last
}

// replace puts lines in the place of an entry of a block map, and moves its comments to them.
func (f *file) replace(e entry, lines ...string) {
	last := f.last(e)
	lines = carry(f.comments(e, last), lines)
	for number := e.key.Line; number <= last; number++ {
		f.change(number).dropped = true
	}
	c := f.change(e.key.Line)
	c.above = append(c.above, indent(e.key.Column-1, lines)...)
}

// add appends a document.
func (f *file) add(document *outline) {
	f.added = append(append(f.added, "---"), document.lines()...)
}

// render returns the text with all changes made.
func (f *file) render() string {
	var out, added strings.Builder
	write := func(to *strings.Builder, lines []string) {
		for _, text := range lines {
			if to.Len() > 0 && !strings.HasSuffix(to.String(), "\n") && !strings.HasSuffix(to.String(), "\r") {
				to.WriteString(f.newline)
			}
			to.WriteString(text + f.newline)
		}
	}
	for i, original := range f.lines {
		c := cmp.Or(f.changes[i+1], &change{text: f.bare(i + 1)})
		if write(&out, c.above); !c.dropped {
			out.WriteString(c.text + original[len(f.bare(i+1)):])
		}
		write(&out, c.below)
	}
	if len(f.added) > 0 && f.endsInOpenText() {
		write(&added, f.added)
		if !strings.HasPrefix(out.String(), "---") {
			write(&added, []string{"---"})
		}
		return added.String() + out.String()
	}
	write(&out, f.added)
	return out.String()
}

// endsInOpenText reports whether a newline at the end of the file would become part of a value.
func (f *file) endsInOpenText() bool {
	if len(f.documents) == 0 || strings.HasSuffix(f.lines[len(f.lines)-1], "\n") {
		return false
	}
	var last *yaml.Node
	walk(f.documents[len(f.documents)-1], func(node *yaml.Node) { last = node })
	return last.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

func indent(depth int, lines []string) (indented []string) {
	for _, text := range lines {
		indented = append(indented, strings.Repeat(" ", depth)+text)
	}
	return indented
}
