package convert

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// comment is one in lines that are replaced.
type comment struct {
	text string
	// beside is set if it followed a value, and did not have a line to itself.
	beside bool
	// about is the line that it describes.
	about string
}

// commentsOf lists the lines of all comments in a node.
func commentsOf(root *yaml.Node) (all []string) {
	walk(root, func(node *yaml.Node) {
		for text := range strings.Lines(node.HeadComment + "\n" + node.LineComment + "\n" + node.FootComment) {
			if text = strings.TrimSpace(text); text != "" {
				all = append(all, text)
			}
		}
	})
	return all
}

// cutComment splits a line into its content and whichever of the known comments ends it.
func cutComment(text string, known []string) (content, comment string) {
	text = strings.TrimRight(text, " \t")
	for _, candidate := range known {
		if strings.HasSuffix(text, candidate) && len(candidate) > len(comment) {
			comment = candidate
		}
	}
	return strings.TrimRight(strings.TrimSuffix(text, comment), " \t"), comment
}

func (f *file) knownComments() (all []string) {
	for _, document := range f.documents {
		all = append(all, commentsOf(document)...)
	}
	return all
}

// comments lists those from an entry's first line to its last.
func (f *file) comments(e entry, last int) (all []comment) {
	known, about := f.knownComments(), ""
	for number := last; number >= e.key.Line; number-- {
		if whole := strings.TrimSpace(f.bare(number)); strings.HasPrefix(whole, "#") {
			all = append(all, comment{whole, false, about})
		} else if whole != "" {
			var beside string
			if about, beside = cutComment(whole, known); beside != "" {
				all = append(all, comment{beside, true, about})
			}
		}
	}
	slices.Reverse(all)
	return all
}

// carry puts each comment at the new line that says what its old one did, or else above them all.
func carry(comments []comment, lines []string) (out []string) {
	above, beside := map[int][]string{}, map[int]string{}
	for _, c := range comments {
		i := slices.IndexFunc(lines, func(text string) bool { return saysTheSame(c.about, text) })
		if c.beside && i >= 0 && beside[i] == "" {
			beside[i] = " " + c.text
		} else {
			above[max(i, 0)] = append(above[max(i, 0)], c.text)
		}
	}
	if len(lines) == 0 {
		return above[0]
	}
	for i, text := range lines {
		out = append(append(out, indent(len(text)-len(strings.TrimLeft(text, " ")), above[i])...), text+beside[i])
	}
	return out
}

func saysTheSame(a, b string) bool {
	split := func(text string) (key, value string) {
		key, value, _ = strings.Cut(strings.TrimLeft(text, " -"), ":")
		return key, strings.Trim(value, ` "'`)
	}
	keyA, valueA := split(a)
	keyB, valueB := split(b)
	if valueA == "" || valueA == "true" || valueA == "false" {
		return keyA == keyB
	}
	return valueA == valueB || valueA+"s" == valueB
}
