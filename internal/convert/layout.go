package convert

import (
	"maps"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isKustomization(name string) bool { return slices.Contains(kustomizationNames, path.Base(name)) }

// layout is what the kustomization files make of the other files.
type layout struct {
	// overlays are the kustomization files by folder.
	overlays map[string]*overlay
	patches  map[string]bool
}

// overlay is one kustomization file. Its paths are from the top of the repository.
type overlay struct {
	file               *file
	node               *yaml.Node
	resources, patches []string
}

// setting is what the overlays above a file do to its objects.
type setting struct {
	namespace string
	renamed   bool
}

func readLayout(t *tree) layout {
	l := layout{overlays: map[string]*overlay{}, patches: map[string]bool{}}
	for name, f := range t.files {
		if !isKustomization(name) || len(f.documents) == 0 {
			continue
		}
		o, dir := &overlay{file: f, node: f.documents[0]}, path.Dir(name)
		for _, resource := range o.list("resources", "bases", "components") {
			o.resources = append(o.resources, path.Join(dir, resource.Value))
		}
		l.overlays[dir] = o
	}
	for _, dir := range slices.Sorted(maps.Keys(l.overlays)) {
		o := l.overlays[dir]
		patches := o.list("patchesStrategicMerge", "patches", "patchesJson6902")
		for _, rule := range o.list("transformers") {
			for _, transformer := range l.transformers(t, dir, rule) {
				patches = append(patches, patchesOf(transformer)...)
			}
		}
		for _, patch := range patches {
			if name := text(patch) + text(patch, "path"); name != "" {
				o.patches, l.patches[path.Join(dir, name)] = append(o.patches, path.Join(dir, name)), true
			}
		}
	}
	return l
}

func (o *overlay) list(keys ...string) (all []*yaml.Node) {
	for _, key := range keys {
		all = append(all, elements(find(o.node, key).value)...)
	}
	return all
}

func (o *overlay) renames() bool { return text(o.node, "namePrefix")+text(o.node, "nameSuffix") != "" }

func (o *overlay) isComponent() bool { return text(o.node, "kind") == "Component" }

// reach calls visit for each file that building a folder reads.
func (l layout) reach(dir string, visit func(name string, s setting)) {
	var descend func(name string, s setting, above []string)
	descend = func(name string, s setting, above []string) {
		o := l.overlays[name]
		if o == nil {
			visit(name, s)
			return
		} else if slices.Contains(above, name) {
			return
		}
		if s.renamed = s.renamed || o.renames(); s.namespace == "" {
			s.namespace = text(o.node, "namespace")
		}
		for _, child := range slices.Concat([]string{o.file.name}, o.patches, o.resources) {
			descend(child, s, append(above, name))
		}
	}
	descend(dir, setting{}, nil)
}

// reads returns the files that building a folder reads.
func (l layout) reads(dir string) map[string]bool {
	files := map[string]bool{}
	l.reach(dir, func(name string, _ setting) { files[name] = true })
	return files
}

// beside returns the files of all builds that read a file.
func (l layout) beside(file string) map[string]bool {
	all := map[string]bool{}
	for _, top := range l.tops() {
		if files := l.reads(top); files[file] {
			maps.Copy(all, files)
		}
	}
	return all
}

// scope returns the files whose objects an overlay transforms. A Component transforms those of whatever includes it.
func (l layout) scope(dir string) map[string]bool {
	all := map[string]bool{}
	for dirs, n := []string{dir}, 0; n < len(dirs); n++ {
		maps.Copy(all, l.reads(dirs[n]))
		for parent, o := range l.overlays {
			if l.overlays[dirs[n]].isComponent() && slices.Contains(o.resources, dirs[n]) && !slices.Contains(dirs, parent) {
				dirs = append(dirs, parent)
			}
		}
	}
	return all
}

// tops lists the overlays that no other includes.
func (l layout) tops() []string {
	tops := maps.Clone(l.overlays)
	for _, o := range l.overlays {
		for _, resource := range o.resources {
			delete(tops, resource)
		}
	}
	return slices.Sorted(maps.Keys(tops))
}

// settings lists the different ways in which overlays use a file. Overlays that are not synced count too, since they share it.
// The folders in built are built by themselves, even if another includes them.
func (l layout) settings(file string, built ...string) (all []setting) {
	for _, top := range append(l.tops(), built...) {
		l.reach(top, func(name string, s setting) {
			if name == file && !slices.Contains(all, s) {
				all = append(all, s)
			}
		})
	}
	return all
}
