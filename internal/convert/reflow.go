package convert

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reflow writes out in block style the documents that have braces where an edit may be needed, since edits are by line.
// The new lines reach the disk only if the file is edited.
func (f *file) reflow() {
	lines := slices.Clone(f.lines)
	spread := false
	for _, document := range slices.Backward(f.documents) {
		if !unbrace(document) {
			continue
		}
		first, last := document.Line, document.Line
		for last < len(f.lines) && !isSeparator(f.bare(last+1)) {
			last++
		}
		for first > 1 && !isSeparator(f.bare(first)) && !isSeparator(f.bare(first-1)) {
			first--
		}
		var encoded bytes.Buffer
		encoder := yaml.NewEncoder(&encoded)
		encoder.SetIndent(2)
		if encoder.Encode(document) != nil {
			continue
		}
		// The parser gives some comments to the document and not to its content.
		var lost string
		for number := first; number <= last; number++ {
			if whole := strings.TrimSpace(f.bare(number)); strings.HasPrefix(whole, "#") && !strings.Contains(encoded.String(), whole) {
				lost += whole + "\n"
			}
		}
		if isSeparator(f.bare(first)) {
			lost = "---\n" + lost
		}
		lines, spread = slices.Replace(lines, first-1, last, line.FindAllString(strings.ReplaceAll(lost+encoded.String(), "\n", f.newline), -1)...), true
	}
	if !spread {
		return
	}
	documents, err := parseText(f.name, strings.Join(lines, ""))
	if err != nil || len(documents) != len(f.documents) {
		f.documents, _ = parseText(f.name, strings.Join(f.lines, "")) // it has parsed before
		return
	}
	f.origins = map[int]int{}
	for i, document := range documents {
		f.trace(document, f.documents[i])
	}
	f.lines, f.documents = lines, documents
}

func isSeparator(text string) bool {
	return text == "---" || text == "..." || strings.HasPrefix(text, "--- ")
}

func (f *file) trace(now, was *yaml.Node) {
	f.origins[now.Line] = was.Line
	for i := range min(len(now.Content), len(was.Content)) {
		f.trace(now.Content[i], was.Content[i])
	}
}

// unbrace gives block style to the collections that may be edited, and reports whether there were any.
func unbrace(document *yaml.Node) (found bool) {
	wanted := map[*yaml.Node]bool{}
	for _, node := range objectNodes(document) {
		annotations := find(node, "metadata", "annotations").value
		annotated := holds(annotations, func(n *yaml.Node) bool { return oldName.MatchString(n.Value) })
		if !annotated && !oldReleaseAPI.MatchString(text(node, "apiVersion")) && daemonOf(node) == "" {
			continue
		}
		wanted[find(node, "metadata").value], wanted[find(node, "spec").value], wanted[annotations] = true, true, annotated
		walk(node, func(n *yaml.Node) {
			wanted[n] = wanted[n] || annotated && (find(n, "image").key != nil || find(n, "tag").key != nil || find(n, "repository").key != nil && find(node, "spec", "chart").value != n)
		})
	}
	walk(document, func(node *yaml.Node) {
		if node.Style&yaml.FlowStyle != 0 && len(node.Content) > 0 && holds(node, func(n *yaml.Node) bool { return wanted[n] }) {
			node.Style, found = node.Style&^yaml.FlowStyle, true
			if first := node.Content[0]; node.LineComment != "" {
				first.HeadComment, node.LineComment = strings.TrimSpace(node.LineComment+"\n"+first.HeadComment), ""
			}
		}
	})
	return found
}
