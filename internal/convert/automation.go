package convert

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

const (
	imageAPI   = "image.toolkit.fluxcd.io/v1"
	imagesFile = "images.yaml"
	markerKey  = `"$imagepolicy"`
)

// convertAutomation turns annotations into policies and markers. Those that it cannot turn stay, and so are reported again.
func (c *conversion) convertAutomation() {
	patches := slices.DeleteFunc(slices.Clone(c.items), func(i *item) bool { return !c.layout.patches[i.file.name] || !c.synced(i.file.name) })
	applied := map[*item]bool{}
	for _, i := range c.items {
		if !c.synced(i.file.name) || c.layout.patches[i.file.name] {
			continue
		}
		w := workload{i}
		for _, patch := range patches {
			if patch.GetKind() == i.GetKind() && patch.GetName() == i.GetName() &&
				(patch.GetNamespace() == i.GetNamespace() || patch.GetNamespace() == "" || i.GetNamespace() == "" || c.layout.settings(i.file.name) != nil) {
				w, applied[patch] = append(w, patch), true
			}
		}
		c.automate(w)
	}
	for _, i := range patches {
		if automated, ok := policiesOf(i)["automated"]; ok && !applied[i] {
			c.note(automated.at(), "the object that this patches was not found, so its images get no policy; add one and a marker by hand")
		}
	}
}

func (c *conversion) automate(w workload) {
	policies := policiesOf(w...)
	delete(policies, "ignore")
	names := slices.Sorted(maps.Keys(policies))
	if !slices.ContainsFunc(names, func(name string) bool {
		return name == "automated" || name == "locked" || strings.HasPrefix(name, "tag")
	}) {
		return
	}
	title, automated := w[0].GetKind()+" "+w[0].GetName(), cmp.Or(policies["automated"], policies[names[0]])
	switch {
	case len(w) > 2:
		c.note(automated.at(), "several patches change %s, so its images get no policy; pass one cluster's --git-path, or add policies and markers by hand", title)
	case policies["locked"].text() == "true":
		c.note(policies["locked"].at(), "%s is locked, so its images get no policy; to have them updated, remove the lock and run this again", title)
	case policies["automated"].text() != "true":
		c.note(automated.at(), "%s is not automated, so its images get no policy; to have them updated, set fluxcd.io/automated: \"true\" and run this again", title)
	case w.ignored():
		c.note(automated.at(), "%s is ignored, so its images get no policy; to have them updated, let it be applied and run this again", title)
	case c.fluxd.on("git-readonly") || c.fluxd.on("registry-disable-scanning"):
		c.note(automated.at(), "fluxd's flags kept it from updating images, so %s gets no policy; to have one, remove --git-readonly and --registry-disable-scanning", title)
	case w[0].isOldRelease() && !w[0].converted:
		// It is left whole, and is listed already.
	case slices.ContainsFunc(w, func(i *item) bool { return !i.editable("metadata", "annotations") }):
		c.note(automated.at(), "the images of %s get no policy: %s", title, whyNotEditable)
	default:
		c.automateContainers(w, policies)
	}
}

// ignored goes by the last layer that says either, in the old words or the new.
func (w workload) ignored() bool {
	for _, i := range slices.Backward(w) {
		if object.ReconcileDisabled.On(i.Object) {
			return true
		} else if ignore, ok := policiesOf(i)["ignore"]; ok || reconcileEnabled.On(i.Object) {
			return ignore.text() == "true"
		}
	}
	return false
}

func (c *conversion) automateContainers(w workload, policies map[string]annotation) {
	containers := w.containers(policies)
	complete := len(containers) > 0
	if !complete {
		c.note(policies["automated"].at(), "no image was found in %s %s; add a policy and a marker by hand", w[0].GetKind(), w[0].GetName())
	}
	for name, filter := range policies {
		if name, isFilter := strings.CutPrefix(name, "tag."); isFilter && !imagePathKey.MatchString(filter.key.Value) && containers[name].repository.of == nil {
			c.note(filter.at(), "no image is called %s here, so this filter gives no policy; correct or remove it", name)
			complete = false
		}
	}
	for _, name := range slices.Sorted(maps.Keys(containers)) {
		complete = c.automateContainer(w, name, containers[name], policies) && complete
	}
	if complete {
		for _, i := range w {
			dropAnnotations(i)
		}
	}
}

// automateContainer reports whether the image has a marker afterwards.
func (c *conversion) automateContainer(w workload, name string, found container, policies map[string]annotation) bool {
	place, part := found.updated()
	f, node := place.of.file, place.of.find(place.path...).value
	if strings.Contains(f.bare(node.Line), markerKey) {
		return true
	}
	image, tag := found.image()
	filter := cmp.Or(policies["tag."+name], policies["tag_all"])
	at := cmp.Or(filter, policies["automated"]).at()
	versions, isSemver := strings.CutPrefix(filter.text(), "semver:")
	constraint, err := semver.NewConstraint(versions)
	var obstacle string
	switch {
	case !isSemver:
		obstacle = "its tags were ordered by build time, which no policy can do; use a semver: filter and run this again, or put a timestamp in the tags and write an ImagePolicy that extracts it"
	case err != nil:
		obstacle = "the filter is no range of versions; correct it, and run this again"
	case strings.Contains(found.repository.text()+tag, "@"):
		obstacle = "it is pinned by digest; write an ImagePolicy with digestReflectionPolicy, and a marker"
	case found.registry.of != nil && part == "":
		obstacle = "no marker writes a name and a tag without the registry; give the tag a value of its own, and run this again"
	case node.Kind != yaml.ScalarNode || node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 || !place.of.editable(place.path...):
		obstacle = "its line cannot take a marker; write it out as one plain line, and run this again"
	case place.of == w[0] && (policies["automated"].of != w[0] || filter.of != w[0]):
		obstacle = "a marker in the base would update every overlay; set the image in the patch, and run this again"
	case c.overridden(image):
		obstacle = "a kustomization file sets it under images; add a policy, and a marker at that newTag"
	}
	if obstacle != "" {
		c.note(at, "%s is no longer updated: %s", image, obstacle)
		return false
	}
	if version, err := semver.NewVersion(tag); err != nil || !constraint.Check(version) {
		c.note(at, "the present tag of %s is not in this range, and will be replaced; see that the range is right", image)
	}
	if secrets := append(w[0].podSpec(), "imagePullSecrets"); w[0].find(secrets...).key != nil {
		c.note(w[0].at(secrets...), "scans do not use a pod's credentials; copy the Secret to %s, and name it as the ImageRepository's secretRef", c.Namespace)
	}
	policy := c.declarePolicy(slug(w.field("metadata", "namespace").text(), w[0].GetName(), strings.TrimPrefix(name, "chart-image")), image, versions)
	f.mark(node, fmt.Sprintf(`# {%s: "%s:%s%s"}`, markerKey, c.Namespace, policy, part))
	return true
}

func (c *conversion) overridden(image string) bool {
	for _, o := range c.layout.overlays {
		if c.synced(o.file.name) && slices.ContainsFunc(o.list("images"), func(node *yaml.Node) bool { return text(node, "name") == image }) {
			return true
		}
	}
	return false
}

// mark ends a scalar's line with a marker. A comment that was there moves above it.
func (f *file) mark(scalar *yaml.Node, marker string) {
	c := f.change(scalar.Line)
	content, comment := cutComment(c.text, f.knownComments())
	if c.text = content + " " + marker; comment != "" {
		c.above = append(c.above, content[:len(content)-len(strings.TrimLeft(content, " "))]+comment)
	}
}

// dropAnnotations removes those of image automation.
func dropAnnotations(i *item) {
	all := i.find("metadata", "annotations")
	spent := slices.DeleteFunc(entries(all.value), func(e entry) bool {
		prefix, name, _ := strings.Cut(e.key.Value, "/")
		own := (prefix == "fluxcd.io" || prefix == "flux.weave.works") && (name == "automated" || strings.HasPrefix(name, "tag") || strings.HasPrefix(name, "locked"))
		return !own && prefix != "filter.fluxcd.io" && !imagePathKey.MatchString(e.key.Value) || i.file.aliased[e.value]
	})
	if len(spent) > 0 && len(spent) == len(entries(all.value)) {
		spent = []entry{all}
	}
	for _, e := range spent {
		i.file.replace(e)
	}
}

// declarePolicy adds a policy with whatever it needs beside it, and returns its name.
func (c *conversion) declarePolicy(name, image, versions string) string {
	f := c.open(path.Join(c.home(), imagesFile))
	// claim reports whether a name was free, and takes it. A policy's must be free in every cluster, since an
	// automation writes to each marker that names one of its policies.
	claim := func(kind, name string) bool {
		return !slices.ContainsFunc(c.items, func(i *item) bool {
			return i.GetKind() == kind && i.GetName() == name &&
				(kind == "ImagePolicy" || i.GetNamespace() == c.Namespace && (c.synced(i.file.name) || i.file == f))
		}) && c.first(kind+" "+name)
	}
	interval := c.fluxd.text("automation-interval", c.fluxd.text("registry-poll-interval", "5m"))
	if claim("ImageUpdateAutomation", c.Namespace) {
		f.add(c.updateAutomation(interval))
	}
	repository, known := c.repositories[image]
	if !known {
		repository = unique(slug(image), func(name string) bool { return !claim("ImageRepository", name) })
		c.repositories[image] = repository
		f.add(newObject(imageAPI, "ImageRepository", c.Namespace, repository).set("spec.interval", interval).set("spec.image", image))
	}
	name = unique(name, func(name string) bool { return !claim("ImagePolicy", name) })
	f.add(newObject(imageAPI, "ImagePolicy", c.Namespace, name).set("spec.imageRepositoryRef.name", repository).set("spec.policy.semver.range", versions))
	return name
}

func (c *conversion) updateAutomation(interval string) *outline {
	o := newObject(imageAPI, "ImageUpdateAutomation", c.Namespace, c.Namespace)
	spec := o.in("spec").set("interval", interval).set("sourceRef.kind", "GitRepository").set("sourceRef.name", c.Namespace)
	spec.set("git.commit.author.name", c.fluxd.text("git-user", "Holdfast")).set("git.commit.author.email", c.fluxd.text("git-email", "holdfast@example.com"))
	if skip := c.fluxd["git-ci-skip-message"].value; skip != "" || c.fluxd.on("git-ci-skip") {
		spec.set("git.commit.messageTemplate", "Update images "+strings.TrimSpace(cmp.Or(skip, "[ci skip]")))
	}
	spec.set("update.strategy", "Setters")
	if len(c.targets) == 1 && c.targets[0].plain() && c.targets[0].dir != "." {
		spec.set("update.path", "./"+c.targets[0].dir)
	}
	return o
}
