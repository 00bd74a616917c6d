package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

const helmAPI = "helm.toolkit.fluxcd.io/v2"

// release is the plan for one HelmRelease, or for a patch of one. Nothing is edited until the plan has no obstacle.
type release struct {
	*item
	old   oldSpec
	patch bool
	// namespace is the one that it ends up in, or "" if overlays put it in several.
	namespace string
	// homeless is set if neither it nor an overlay names a namespace.
	homeless bool

	spec, source     *outline
	obstacles, notes []Note
	// topics has notes that are given for the first release that they concern.
	topics map[string]Note
}

func (r *release) refuse(at object.Origin, format string, args ...any) {
	r.obstacles = append(r.obstacles, noteAt(at, "%s is left as it is: %s", strings.TrimSpace("HelmRelease "+r.GetName()), fmt.Sprintf(format, args...)))
}

func (r *release) note(at object.Origin, format string, args ...any) {
	r.notes = append(r.notes, noteAt(at, format, args...))
}

func (c *conversion) convertReleases() {
	var releases []*release
	for _, i := range c.items {
		if i.isOldRelease() && c.synced(i.file.name) {
			releases = append(releases, c.planRelease(i))
		} else if i.isOldRelease() {
			c.note(i.at(), "HelmRelease %s is outside --git-path, and is left as it is; convert it with the paths of the cluster that it belongs to", i.GetName())
		}
	}
	selectors := append(c.readSelectors(), c.reportDormant()...)
	holdTogether(releases, selectors)
	for _, r := range releases {
		if c.obstacles = append(c.obstacles, r.obstacles...); r.obstacles != nil {
			continue
		}
		c.notes = append(c.notes, r.notes...)
		for topic, note := range r.topics {
			if c.first(topic) {
				c.notes = append(c.notes, note)
			}
		}
		r.rewrite()
	}
	for _, s := range slices.Backward(selectors) {
		s.retarget(releases)
	}
}

func (c *conversion) planRelease(i *item) *release {
	r := &release{item: i, patch: c.layout.patches[i.file.name], spec: &outline{}, topics: map[string]Note{}}
	switch {
	case i.GetAPIVersion() != oldHelmGroup+"/v1":
		r.refuse(r.at("apiVersion"), "%s is older than the Helm Operator 1.0, and stood for Helm 2; %s, move to %s/v1, and run this again", i.GetAPIVersion(), leaveHelm2, oldHelmGroup)
	case i.GetKind() != "HelmRelease":
		r.refuse(r.at("kind"), "%s has no kind %s; write HelmRelease", oldHelmGroup, i.GetKind())
	case !i.editable("spec") || !i.editable("metadata") || slices.ContainsFunc(r.replaced(), r.lends):
		r.refuse(r.at(), whyNotEditable)
	case i.GetName() == "":
		r.refuse(r.at("metadata"), "it has no name; give it one")
	case !r.readSpec():
	case r.patch:
		c.planPatch(r)
	default:
		c.place(r)
		c.checkHelmVersion(r)
		r.spec.set("interval", c.operator.text("charts-sync-interval", "3m"))
		r.planName()
		c.planChart(r)
		r.planValues()
		r.planActions()
	}
	return r
}

// place finds the namespace that a release ends up in.
func (c *conversion) place(r *release) {
	var namespaces []string
	for _, s := range c.settings(r.file.name) {
		if s.renamed {
			r.refuse(r.at("metadata", "name"), "an overlay's namePrefix or nameSuffix would part it from its source and its release; convert it by hand")
		}
		r.homeless = r.homeless || s.namespace+r.GetNamespace() == ""
		namespaces = append(namespaces, cmp.Or(s.namespace, r.GetNamespace(), c.defaultNamespace()))
	}
	for _, top := range c.layout.tops() {
		if o := c.layout.overlays[top]; !c.synced(o.file.name) && !within(top, c.patchedHome()) && c.layout.reads(top)[r.file.name] {
			r.topics["shared "+top] = noteAt(o.file.at(o.node), "this overlay is outside --git-path, and shares releases that are converted; stop Flux v1 in its cluster too before you push, and convert it next")
		}
	}
	if len(slices.Compact(namespaces)) == 1 {
		r.namespace = namespaces[0]
	} else if r.homeless {
		r.refuse(r.at("metadata"), "only some overlays give it a namespace; name one here")
	}
}

func (c *conversion) defaultNamespace() string {
	return c.fluxd.text("k8s-default-namespace", "default")
}

const leaveHelm2 = "move the release to Helm 3 with helm 2to3 convert"

// checkHelmVersion keeps a release in Tiller's storage from being installed a second time.
func (c *conversion) checkHelmVersion(r *release) {
	version := r.old.HelmVersion
	if version == "" && c.operator != nil {
		if version = "v3"; c.operator.helm2() {
			version = "v2"
		}
	}
	switch version {
	case "v3":
	case "":
		r.topics["helm 2"] = noteAt(r.at("spec"), "this and any other release without helmVersion is taken to be Helm 3's; one that helm list -A does not show would be installed anew, so first %s", leaveHelm2)
	default:
		r.refuse(r.at("spec", "helmVersion"), "it is in Helm 2's storage, and would be installed anew; %s, set helmVersion: v3, and run this again", leaveHelm2)
	}
	if r.find("metadata", "annotations", oldHelmGroup+"/migrate").key != nil {
		r.note(r.at("metadata", "annotations", oldHelmGroup+"/migrate"), "nothing acts on this annotation now; unless helm list -A shows the release, first %s", leaveHelm2)
	}
}

// planName spells out where the release is kept, since both defaults have changed.
func (r *release) planName() {
	name, target := r.old.ReleaseName, r.old.TargetNamespace
	switch {
	case name != "":
	case r.namespace == "":
		r.refuse(r.at("spec"), "overlays put it in several namespaces, each with another release name; set releaseName here, patch it in each overlay to what helm list shows, and run this again")
	case target == "" || target == r.namespace:
		r.spec.set("releaseName", r.namespace+"-"+r.GetName())
	default:
		r.spec.set("releaseName", r.namespace+"-"+target+"-"+r.GetName())
	}
	r.spec.set("storageNamespace", target)
}

// planPatch converts the fields that mean the same whatever they are laid over.
func (c *conversion) planPatch(r *release) {
	if !slices.ContainsFunc(c.items, func(i *item) bool {
		return i.GetKind() == r.GetKind() && i.GetName() == r.GetName() && !c.layout.patches[i.file.name]
	}) {
		r.refuse(r.at(), "it is a patch, and no HelmRelease of this name is in the repository; convert it by hand, with the one that it patches")
	}
	for _, e := range r.replaced() {
		switch key := e.key.Value; {
		case key == "chart" && r.old.Chart == (oldChart{Version: r.old.Chart.Version}):
			r.spec.set("chart.spec.version", r.old.Chart.Version)
		case key == "timeout":
			r.spec.set("timeout", seconds(r.old.Timeout))
		case key != "helmVersion" || r.old.HelmVersion != "v3" || len(entries(r.find("spec").value)) == 1:
			r.refuse(r.file.at(e.key), "a patch of spec.%s has no meaning by itself; give the overlay a whole HelmRelease, or convert both by hand", key)
		}
	}
	if text(r.node, "$patch") == "replace" {
		r.refuse(r.at("$patch"), "this patch would take away the release's name and source; give the overlay a whole HelmRelease, or convert both by hand")
	}
	if r.old.TargetNamespace != "" {
		r.refuse(r.at("spec", "targetNamespace"), "a patch of spec.targetNamespace moves the release's name and storage; give the overlay a whole HelmRelease, or convert both by hand")
	}
}

// replaced lists the entries of the spec that do not stay as they are written.
func (r *release) replaced() []entry {
	return slices.DeleteFunc(entries(r.find("spec").value), func(e entry) bool {
		return e.key.Value == "values" || slices.Contains([]string{"releaseName", "targetNamespace", "maxHistory"}, e.key.Value) && text(e.value) != ""
	})
}

// lends reports whether an entry has an anchor that is used.
func (r *release) lends(e entry) bool {
	return holds(e.value, func(node *yaml.Node) bool { return r.file.aliased[node] })
}

// successors has the key that takes the place of each that is renamed.
var successors = map[string]string{"valueFileSecrets": "valuesFrom", "forceUpgrade": "upgrade", "skipCRDs": "install"}

func (r *release) rewrite() {
	r.converted = true
	r.file.set(r.find("apiVersion").value, helmAPI)
	if old := r.find("metadata", "namespace"); r.homeless && old.key != nil {
		r.file.replace(old, "namespace: "+quote(r.namespace))
	} else if r.homeless {
		r.file.insert(r.find("metadata"), "namespace: "+quote(r.namespace))
	}
	for _, e := range r.replaced() {
		r.file.replace(e, r.spec.take(cmp.Or(successors[e.key.Value], e.key.Value))...)
	}
	if r.source != nil {
		r.file.insert(r.find("spec"), r.spec.lines()...)
		r.file.add(r.source)
	}
	r.file.spellBooleans(bareBooleans(r.find("spec", "values").value))
}

var oldBooleans = map[string]string{"y": "true", "yes": "true", "on": "true", "n": "false", "no": "false", "off": "false"}

// bareBooleans lists each value like yes or off. Flux v1 read it as a boolean, and kustomize reads it as text.
func bareBooleans(root *yaml.Node) (found []*yaml.Node) {
	keys := map[*yaml.Node]bool{}
	walk(root, func(node *yaml.Node) {
		for _, e := range entries(node) {
			keys[e.key] = true
		}
		// Only yes, Yes and YES count.
		if word := node.Value; node.Kind == yaml.ScalarNode && node.Style == 0 && !keys[node] && oldBooleans[strings.ToLower(word)] != "" &&
			(word == strings.ToUpper(word) || word[1:] == strings.ToLower(word[1:])) {
			found = append(found, node)
		}
	})
	return found
}

func (f *file) spellBooleans(found []*yaml.Node) {
	for _, node := range slices.Backward(found) {
		f.set(node, oldBooleans[strings.ToLower(node.Value)])
	}
}
