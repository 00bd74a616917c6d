package convert

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

// selector is a patch or a rule in a kustomization file that picks HelmReleases, and is no HelmRelease in a file.
// One that stops matching fails no build, so its releases are converted only if it can be.
type selector struct {
	file   *file
	node   *yaml.Node
	target *yaml.Node
	// reaches has the files whose objects it may meet.
	reaches map[string]bool
	// remedy is "" if it means the same to the new kind.
	remedy string
}

var (
	portablePath = regexp.MustCompile(`^/(spec/(values|releaseName)|metadata/labels)(/|$)`)
	oldField     = regexp.MustCompile(`^helm\.fluxcd\.io|^/?spec[./](valueFileSecrets|valuesFrom.*Ref|chart[./](git|ref|path|repository|name|version|secretRef|chartPullSecret))`)
)

func (c *conversion) readSelectors() (all []selector) {
	for _, dir := range slices.Sorted(maps.Keys(c.layout.overlays)) {
		o := c.layout.overlays[dir]
		for _, patch := range o.list("patches", "patchesJson6902", "patchesStrategicMerge") {
			if s, ok := c.readPatch(o, patch); ok {
				all = append(all, s)
			}
		}
		for _, rule := range o.list("configurations", "transformers", "replacements", "vars") {
			nodes := []*yaml.Node{rule}
			if f := c.files[path.Join(dir, text(rule)+text(rule, "path"))]; f != nil {
				nodes = f.documents
			}
			if slices.ContainsFunc(nodes, func(node *yaml.Node) bool {
				return holds(node, func(n *yaml.Node) bool { return oldField.MatchString(n.Value) })
			}) {
				all = append(all, selector{file: o.file, node: rule, reaches: c.layout.beside(o.file.name),
					remedy: "this rule names the old kind or its fields; give it the group, the version and the fields of " + helmAPI})
			}
		}
	}
	return all
}

func (c *conversion) readPatch(o *overlay, patch *yaml.Node) (selector, bool) {
	s := selector{file: o.file, node: patch, target: find(patch, "target").value}
	inline := text(patch) + text(patch, "patch")
	targeted := text(s.target, "group") == oldHelmGroup ||
		text(s.target, "kind") == "HelmRelease" && text(s.target, "group") == "" && text(s.target, "version") != "v2"
	if !targeted && !oldReleaseAPI.MatchString(inline) {
		return s, false
	}
	documents, _ := object.Documents("", []byte(inline)) // what does not parse is not portable
	portable := false
	if f := c.files[path.Join(path.Dir(o.file.name), text(patch, "path"))]; f != nil {
		documents = f.documents
		portable = len(f.items) > 0 && !slices.ContainsFunc(f.items, func(i *item) bool { return i.GetName() != text(s.target, "name") })
	}
	if len(documents) == 1 && documents[0].Kind == yaml.SequenceNode {
		portable = !slices.ContainsFunc(documents[0].Content, func(op *yaml.Node) bool {
			return !portablePath.MatchString(text(op, "path")) || text(op, "from") != ""
		})
	}
	if !targeted && len(documents) == 1 {
		s.target = find(documents[0], "metadata").value
	}
	if s.reaches = c.layout.beside(o.file.name); !portable {
		s.remedy = "this patch may not fit the new kind; make it a file that is a HelmRelease of that name"
	}
	return s, true
}

func (s selector) picks(r *release) bool {
	matches, err := regexp.MatchString("^(?:"+cmp.Or(text(s.target, "name"), ".*")+")$", r.GetName())
	return s.reaches[r.file.name] && (matches || err != nil)
}

// retarget points the patch at the new kind, once its releases are of it.
func (s selector) retarget(releases []*release) {
	if !slices.ContainsFunc(releases, func(r *release) bool { return s.picks(r) && r.obstacles == nil }) {
		return
	}
	for _, e := range slices.Backward(entries(s.target)) {
		if value := map[string]string{"group": object.HelmRelease.Group, "version": "v2"}[e.key.Value]; value != "" && value != e.value.Value {
			s.file.set(e.value, value)
		}
	}
}

// holdTogether leaves a release and all that patches it as they are, if any of them must be.
func holdTogether(releases []*release, selectors []selector) {
	var groups [][]*release
	for _, s := range selectors {
		picked := slices.DeleteFunc(slices.Clone(releases), func(r *release) bool { return !s.picks(r) })
		for _, r := range picked {
			if s.remedy != "" && !r.patch {
				r.refuse(s.file.at(s.node), "%s, and run this again", s.remedy)
			}
		}
		groups = append(groups, picked)
	}
	for _, patch := range releases {
		if patch.patch {
			groups = append(groups, slices.DeleteFunc(slices.Clone(releases), func(r *release) bool { return r.GetName() != patch.GetName() }))
		}
	}
	for spreading := true; spreading; {
		spreading = false
		for _, group := range groups {
			left := slices.IndexFunc(group, func(r *release) bool { return r.obstacles != nil })
			for _, r := range group {
				if left >= 0 && r.obstacles == nil {
					r.refuse(r.at(), "a patch ties it to %s, which is left too; settle that first", group[left].at())
					spreading = true
				}
			}
		}
	}
}
