package convert

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

const (
	remedyForOldRule = "this rule names the old kind or its fields; give it the group, the version and the fields of " + helmAPI
	remedyForMove    = "may change its namespace or name, and so its release's; use the kustomization file's namespace in its place, or write the result in the HelmRelease"
)

var (
	patchingTransformer = regexp.MustCompile(`^Patch(|Json6902|StrategicMerge)Transformer$`)
	harmlessTransformer = regexp.MustCompile(`^(Annotations|Hash|ImageTag|Label|ReplicaCount|SortOrder)Transformer$`)
	movingField         = regexp.MustCompile(`^(|metadata|metadata\.name(space)?|spec|spec\.targetNamespace)$`)
)

// transformers returns the documents of an entry under transformers, which is a file, a folder or inline text.
// A nil stands for what cannot be read.
func (l layout) transformers(t *tree, dir string, rule *yaml.Node) (documents []*yaml.Node) {
	if inline, _ := object.Documents("", []byte(text(rule))); len(inline) > 0 && inline[0].Kind == yaml.MappingNode { // what does not parse is a path
		return inline
	}
	for _, name := range slices.Sorted(maps.Keys(l.reads(path.Join(dir, text(rule))))) {
		if f := t.files[name]; f == nil {
			documents = append(documents, nil)
		} else {
			for _, i := range f.items {
				documents = append(documents, i.node)
			}
		}
	}
	return documents
}

// patchesOf lists what a transformer has in the shape of a kustomization file's patches.
func patchesOf(transformer *yaml.Node) []*yaml.Node {
	if !patchingTransformer.MatchString(text(transformer, "kind")) {
		return nil
	}
	return append([]*yaml.Node{transformer}, elements(find(transformer, "paths").value)...)
}

// readTransformers judges each transformer by its kind. One that is not known may do anything.
func (c *conversion) readTransformers(dir string) (all []selector) {
	o := c.layout.overlays[dir]
	for _, rule := range o.list("transformers") {
		var found []selector
		for _, node := range c.layout.transformers(c.tree, dir, rule) {
			for _, patch := range patchesOf(node) {
				if s, ok := c.readPatch(o, patch); ok {
					if !fitsBoth(s.target) {
						s.remedy = cmp.Or(s.remedy, "this transformer picks the old kind; take group and version out of its target")
					}
					found = append(found, s)
				}
			}
			switch kind := text(node, "kind"); {
			case patchingTransformer.MatchString(kind):
			case kind == "ReplacementTransformer":
				found = append(found, c.readReplacements(dir, node)...)
			case !harmlessTransformer.MatchString(kind):
				found = append(found, selector{reaches: c.layout.scope(dir), remedy: "this transformer " + remedyForMove})
			case namesOldField(node):
				found = append(found, selector{reaches: c.layout.scope(dir), remedy: remedyForOldRule})
			}
		}
		for _, s := range found {
			s.file, s.node = o.file, rule
			all = append(all, s)
		}
	}
	return all
}

// readReplacements finds the replacements of a kustomization file or a transformer that would not do the same after a conversion.
func (c *conversion) readReplacements(dir string, owner *yaml.Node) (all []selector) {
	for _, rule := range elements(find(owner, "replacements").value) {
		check := func(target *yaml.Node, field string, writes bool) {
			s := selector{file: c.layout.overlays[dir].file, node: rule, target: target}
			switch {
			case target == nil || !admitsOldRelease(target):
				return
			case writes && movingField.MatchString(field):
				s.remedy = "this replacement " + remedyForMove
			case text(target, "kind") != "HelmRelease":
				s.remedy = "this replacement may pick it, and its new source too; name one kind in it"
			case !fitsBoth(target) || !movingField.MatchString(field) && !portablePath.MatchString("/"+strings.ReplaceAll(field, ".", "/")):
				s.remedy = remedyForOldRule
			default:
				return
			}
			s.reaches = c.layout.scope(dir)
			all = append(all, s)
		}
		replacements := []*yaml.Node{rule}
		if name := text(rule, "path"); name != "" {
			replacements = c.documentsOf(path.Join(dir, name))
		}
		for _, replacement := range replacements {
			// A file has one replacement, or a list of them.
			for _, one := range append([]*yaml.Node{replacement}, elements(replacement)...) {
				check(through(one, "source"), text(through(one, "source"), "fieldPath"), false)
				for _, target := range elements(through(one, "targets")) {
					fields := elements(through(target, "fieldPaths"))
					if len(fields) == 0 {
						check(through(target, "select"), "metadata.name", true)
					}
					for _, field := range fields {
						check(through(target, "select"), text(field), true)
					}
				}
			}
		}
	}
	return all
}

// documentsOf reads a file that a rule names, which may be JSON or have any extension.
func (t *tree) documentsOf(name string) []*yaml.Node {
	data, _ := fs.ReadFile(t.fs, name) // a file that is missing or broken fails the build, before and after
	documents, _ := object.Documents(name, data)
	return documents
}
