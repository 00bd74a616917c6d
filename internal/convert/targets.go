package convert

import (
	"fmt"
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
	generatorFile = ".flux.yaml"
	// orderDirective starts the keys that fluxd wrote into a patch file, and that kustomize would pass on as fields.
	orderDirective = "$setElementOrder/"
)

// target is a folder that fluxd synced.
type target struct {
	dir string
	// built is set if kustomize made its objects, and shell if some other command did.
	built, shell bool
	// patch is the file that fluxd laid over what was built, or "".
	patch string
	at    object.Origin
	// reads has the files that a build reads.
	reads map[string]bool
}

func cleanPath(name string) string { return path.Clean(strings.Trim(strings.TrimSpace(name), "/")) }

// findTargets works out what each --git-path stood for. It finds none if neither a path nor a URL is known.
func (c *conversion) findTargets() error {
	if c.Into != "" && (!fs.ValidPath(path.Clean(c.Into)) || path.Clean(c.Into) == ".") {
		return fmt.Errorf("--into %s is no folder within the repository; name one from its top, like clusters/prod", c.Into)
	}
	if c.fluxd["git-url"].value+c.fluxd["git-path"].value == "" {
		c.surveyGenerators()
		return nil
	}
	for _, dir := range c.fluxd.paths() {
		if path.Base(dir) == generatorFile {
			dir = path.Dir(dir)
		}
		if !c.isDir(dir) {
			return fmt.Errorf("%s: --git-path names %s, which is no folder here; run this on the top of that repository, or pass --git-path with folders", c.fluxd["git-path"].at, dir)
		}
		c.targets = append(c.targets, c.targetsOf(dir)...)
	}
	all := slices.Clone(c.targets)
	c.targets = slices.DeleteFunc(c.targets, func(t target) bool {
		return t.plain() && slices.ContainsFunc(all, func(other target) bool { return other.plain() && other.dir != t.dir && within(t.dir, other.dir) })
	})
	return nil
}

func (t target) plain() bool { return !t.built && !t.shell }

var kustomizeCommand = regexp.MustCompile(`^(?:kustomize build|kubectl kustomize)` + kustomizeFlags + `(?: ([\w.][\w./-]*))?` + kustomizeFlags + `$`)

const kustomizeFlags = `(?: --(?:load[_-]restrictor|reorder)[= ]\w+)*`

// targetsOf reads the .flux.yaml that governs a folder. Its commands ran in that folder, wherever the file is.
func (c *conversion) targetsOf(dir string) (targets []target) {
	above := dir
	for above != "." && c.files[path.Join(above, generatorFile)] == nil {
		above = path.Dir(above)
	}
	f := c.files[path.Join(above, generatorFile)]
	if f == nil || !c.fluxd.on("manifest-generation") {
		return []target{{dir: dir, reads: c.layout.reads(dir)}}
	}
	generators, patch := c.readGenerators(f)
	for _, generator := range generators {
		t := target{dir: dir, shell: true, at: f.at(generator), reads: c.layout.reads(dir)}
		if built, ok := c.builtBy(f, generator); ok && c.layout.overlays[path.Join(dir, built)] == nil {
			c.obstacle(t.at, "%s has no kustomization file, so no Kustomization was made for it; pass the --git-path that this command ran in", path.Join(dir, built))
		} else if ok {
			t = target{dir: path.Join(dir, built), built: true, at: t.at, reads: c.layout.reads(path.Join(dir, built))}
			if name := path.Join(dir, patch); patch != "" && c.files[name] != nil && len(c.files[name].items) > 0 {
				t.patch, t.reads[name], c.layout.patches[name] = name, true, true
			}
		}
		targets = append(targets, t)
	}
	switch {
	case len(targets) == 0:
		return []target{{dir: dir}}
	case len(targets) > 1 && slices.ContainsFunc(targets, func(t target) bool { return t.patch != "" }):
		c.obstacle(targets[0].at, "one patch file serves several generators, so no Kustomization was made for %s; list them in one kustomization file, and run this again", dir)
		return []target{{dir: dir, shell: true}}
	}
	return targets
}

// readGenerators returns the commands of a .flux.yaml and its patch file, and reports its updaters.
func (c *conversion) readGenerators(f *file) (generators []*yaml.Node, patch string) {
	if len(f.documents) == 0 {
		return nil, ""
	}
	document := f.documents[0]
	if updaters := find(document, "commandUpdated", "updaters"); len(elements(updaters.value)) > 0 {
		c.note(f.at(updaters.key), "updaters are no longer run; an image is updated where its line has a marker, so mark the lines that these commands wrote")
	}
	generators = slices.Concat(elements(find(document, "commandUpdated", "generators").value), elements(find(document, "patchUpdated", "generators").value))
	return generators, text(document, "patchUpdated", "patchFile")
}

// builtBy returns the folder that a generator gives to kustomize, or reports that it does something else.
func (c *conversion) builtBy(f *file, generator *yaml.Node) (string, bool) {
	match := kustomizeCommand.FindStringSubmatch(strings.Join(strings.Fields(text(generator, "command")), " "))
	if match == nil {
		c.obstacle(f.at(generator), "Holdfast runs no shell commands, so no Kustomization was made for this generator; commit what it prints, or make it a plain kustomize build, and run this again")
		return "", false
	}
	return match[1], true
}

// surveyGenerators reports on each .flux.yaml when the folders that it served are not known.
func (c *conversion) surveyGenerators() {
	names := slices.Sorted(maps.Keys(c.files))
	for _, name := range names {
		if path.Base(name) != generatorFile {
			continue
		}
		generators, patch := c.readGenerators(c.files[name])
		for _, generator := range generators {
			if _, ok := c.builtBy(c.files[name], generator); ok {
				c.note(c.files[name].at(generator), "this build and its patch file become a Kustomization once its folder is known; run this again with --git-url and --git-path")
			}
		}
		for _, other := range names {
			if patch != "" && within(other, path.Dir(name)) && path.Base(other) == path.Base(patch) {
				c.layout.patches[other] = true
			}
		}
	}
}

// synced reports whether fluxd read a file. If its paths are not known, any may have been.
func (c *conversion) synced(name string) bool {
	return c.targets == nil || slices.ContainsFunc(c.targets, func(t target) bool { return t.reads[name] || !t.built && within(name, t.dir) })
}

// inPlainTarget reports whether fluxd applied a file as it is written.
func (c *conversion) inPlainTarget(name string) bool {
	return slices.ContainsFunc(c.targets, func(t target) bool { return t.plain() && within(name, t.dir) })
}

// settings lists the ways in which a file is used, by the targets and by all overlays.
func (c *conversion) settings(name string) []setting {
	var built []string
	for _, t := range c.targets {
		if t.built {
			built = append(built, t.dir)
		}
	}
	all := c.layout.settings(name, built...)
	if all == nil || c.inPlainTarget(name) {
		all = append(all, setting{})
	}
	return all
}

// patchedHome is the folder of the overlays that apply patch files.
func (c *conversion) patchedHome() string { return c.home() + "-patched" }

// buildFolder returns the folder that yields a target's objects, with its patch file laid over them.
func (c *conversion) buildFolder(t target) (string, bool) {
	o := c.layout.overlays[t.dir]
	if t.patch == "" || slices.Contains(o.patches, t.patch) {
		return t.dir, true
	}
	// An overlay of its own applies the patch last, as fluxd did. Kustomize allows none inside its base.
	if dir := path.Join(c.patchedHome(), slug(t.dir)); !within(dir, t.dir) {
		if c.layout.overlays[dir] == nil {
			up := strings.Repeat("../", strings.Count(dir, "/")+1)
			wrapper := new(outline).set("apiVersion", "kustomize.config.k8s.io/v1beta1").set("kind", "Kustomization")
			c.open(path.Join(dir, kustomizationNames[0])).add(wrapper.set("resources.-", up+t.dir).set("patches.-.path", up+t.patch))
		}
		return dir, true
	}
	patches := find(o.node, "patches")
	if o.renames() || text(o.node, "namespace") != "" || len(o.list("images", "replicas")) > 0 || o.node.Style != 0 || !within(t.patch, t.dir) ||
		patches.key != nil && (len(elements(patches.value)) == 0 || patches.value.Style != 0) {
		c.obstacle(t.at, "%s cannot be applied last, so no Kustomization was made; list it under patches in %s, see that the build has its changes, and run this again", t.patch, o.file.name)
		return "", false
	}
	added := "- path: " + quote(strings.TrimPrefix(t.patch, t.dir+"/"))
	if patches.key == nil {
		o.file.added = append(o.file.added, "patches:", "  "+added)
	} else {
		last := o.file.change(o.file.last(patches))
		last.below = append(last.below, indent(patches.value.Column-1, []string{added})...)
	}
	return t.dir, true
}
