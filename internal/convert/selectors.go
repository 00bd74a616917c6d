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
		all = slices.Concat(all, c.readTransformers(dir), c.readReplacements(dir, o.node))
		for _, rule := range o.list("configurations", "vars") {
			s := selector{file: o.file, node: rule, reaches: c.layout.beside(o.file.name)}
			for _, node := range append(c.documentsOf(path.Join(dir, text(rule))), rule) {
				if holds(node, func(n *yaml.Node) bool { return n.Value == "spec/targetNamespace" }) {
					s.remedy = "this rule may set its targetNamespace, and so move its release; write the result in the HelmRelease in place of the rule"
				} else if namesOldField(node) {
					s.remedy = remedyForOldRule
				}
			}
			if s.remedy != "" {
				all = append(all, s)
			}
		}
		for _, key := range []string{"namespace", "namePrefix", "nameSuffix"} {
			if o.isComponent() && text(o.node, key) != "" {
				all = append(all, selector{file: o.file, node: find(o.node, key).key, reaches: c.layout.scope(dir),
					remedy: "a Component's " + key + " changes the name of its release; write the result in the HelmRelease, or convert it by hand"})
			}
		}
	}
	return all
}

func namesOldField(node *yaml.Node) bool {
	return holds(node, func(n *yaml.Node) bool { return oldField.MatchString(n.Value) })
}

// reportDormant finds the kustomization files that fluxd never ran, and that would now change what is applied.
func (c *conversion) reportDormant() (all []selector) {
	run := map[string]bool{}
	for dir := range c.layout.overlays {
		if c.inPlainTarget(dir) && !within(dir, c.patchedHome()) {
			maps.Copy(run, c.layout.reads(dir))
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(c.layout.overlays)) {
		o := c.layout.overlays[dir]
		for _, e := range entries(o.node) {
			if run[o.file.name] && !slices.Contains([]string{"apiVersion", "kind", "resources", "bases"}, e.key.Value) {
				c.obstacle(o.file.at(e.key), "fluxd did not run this file, so its %s would now take effect for the first time; remove it, or add the .flux.yaml that fluxd built it with, and run this again", e.key.Value)
				all = append(all, selector{file: o.file, node: e.key, reaches: c.layout.scope(dir),
					remedy: "this would change it for the first time; settle that"})
			}
		}
	}
	return all
}

// admits reports whether a field of a patch's target, which is a pattern, lets a value pass. One that does not parse may.
func admits(target *yaml.Node, field, value string) bool {
	matches, err := regexp.MatchString("^(?:"+cmp.Or(text(target, field), ".*")+")$", value)
	return matches || err != nil
}

func admitsOldRelease(target *yaml.Node) bool {
	return admits(target, "kind", "HelmRelease") && admits(target, "group", oldHelmGroup) && admits(target, "version", "v1")
}

// fitsBoth reports whether a target that picks the old kind picks the new one too.
func fitsBoth(target *yaml.Node) bool {
	return admits(target, "group", object.HelmRelease.Group) && admits(target, "version", "v2")
}

func (c *conversion) readPatch(o *overlay, patch *yaml.Node) (selector, bool) {
	s := selector{file: o.file, node: patch, target: through(patch, "target")}
	inline := text(patch) + text(patch, "patch") + text(patch, "jsonOp") + text(patch, "patches")
	targeted := text(s.target, "group") == oldHelmGroup ||
		text(s.target, "kind") == "HelmRelease" && text(s.target, "group") == "" && text(s.target, "version") != "v2"
	// A loose target picks releases among other kinds, and would pick their new sources too.
	if !targeted && s.target != nil && admitsOldRelease(s.target) {
		s.reaches, s.remedy = c.layout.scope(path.Dir(o.file.name)), "this patch's target may pick it, and its new source too; name one kind in the target"
		return s, true
	}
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
			// Without a releaseName, the new kind has another default.
			return !portablePath.MatchString(text(op, "path")) || text(op, "from") != "" || text(op, "path") == "/spec/releaseName" && text(op, "value") == ""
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
	return s.reaches[r.file.name] && admits(s.target, "name", r.GetName())
}

// retarget points the patch at the new kind, once its releases are of it.
func (s selector) retarget(releases []*release) {
	if s.remedy != "" || !slices.ContainsFunc(releases, func(r *release) bool { return s.picks(r) && r.obstacles == nil }) {
		return
	}
	for _, e := range slices.Backward(entries(s.target)) {
		if value := map[string]string{"group": object.HelmRelease.Group, "version": "v2"}[e.key.Value]; value != "" && !admits(s.target, e.key.Value, value) {
			s.file.set(e.value, value)
			e.value.Value = value // another patch may share the target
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
