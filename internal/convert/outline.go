package convert

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// outline is YAML in the making, with its keys in the order in which they were set.
type outline struct {
	key, value string
	children   []*outline
}

const listItem = "-"

func newObject(apiVersion, kind, namespace, name string) *outline {
	o := &outline{}
	o.set("apiVersion", apiVersion).set("kind", kind).set("metadata.name", name).set("metadata.namespace", namespace)
	return o
}

// in returns the node at a dotted path, and makes it if need be.
func (o *outline) in(path string) *outline {
	for key := range strings.SplitSeq(path, ".") {
		i := slices.IndexFunc(o.children, func(child *outline) bool { return child.key == key })
		if i < 0 || key == listItem {
			i, o.children = len(o.children), append(o.children, &outline{key: key})
		}
		o = o.children[i]
	}
	return o
}

// set writes text, unless it is empty. A step "-" in the path starts a new item of a list.
func (o *outline) set(path, value string) *outline {
	if value != "" {
		o.in(path).value = quote(value)
	}
	return o
}

// flag writes true, and leaves false out.
func (o *outline) flag(path string, on bool) *outline {
	if on {
		o.in(path).value = "true"
	}
	return o
}

func (o *outline) number(path string, n int64) { o.in(path).value = strconv.FormatInt(n, 10) }

// block writes lines as one text.
func (o *outline) block(path string, lines []string) {
	o.in(path).value = "|\n" + strings.Join(lines, "\n")
}

// take removes a key, and returns its lines.
func (o *outline) take(key string) []string {
	i := slices.IndexFunc(o.children, func(child *outline) bool { return child.key == key })
	if i < 0 {
		return nil
	}
	taken := outline{children: []*outline{o.children[i]}}
	o.children = slices.Delete(o.children, i, i+1)
	return taken.lines()
}

func (o *outline) lines() (lines []string) {
	for _, child := range o.children {
		value := strings.Split(child.value, "\n")
		below := indent(2, append(value[1:], child.lines()...))
		switch {
		case child.key != listItem:
			lines = append(append(lines, strings.TrimSpace(child.key+": "+value[0])), below...)
		case len(below) == 0:
			lines = append(lines, "- "+child.value)
		default:
			lines = append(append(lines, "- "+below[0][2:]), below[1:]...)
		}
	}
	return lines
}

func quote(value string) string {
	encoded, _ := yaml.Marshal(value) // a string always encodes
	if text := strings.TrimSuffix(string(encoded), "\n"); !strings.Contains(text, "\n") {
		return text
	}
	return strconv.Quote(value)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// slug joins words to a name that fits a label.
func slug(words ...string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-"), "-")
	return strings.TrimRight(name[:min(len(name), 60)], "-")
}

// unique numbers a name until it is not taken.
func unique(name string, taken func(string) bool) string {
	candidate := name
	for n := 2; taken(candidate); n++ {
		candidate = name + "-" + strconv.Itoa(n)
	}
	return candidate
}
