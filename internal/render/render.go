// Package render turns files and a spec into objects: kustomize builds, plain
// folders, charts, values and post-rendering.
//
// A render reads only the fs.FS that it is given, and either succeeds whole or
// returns nothing. Start at [Kustomization] and [LoadChart].
package render

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"holdfast/internal/object"
)

// Result is the outcome of a render.
type Result struct {
	Manifests []object.Manifest
	Notices   []string
	// Reads tells whether other files would give the same result.
	Reads Reads
}

// Kustomization builds the folder that spec names, with the spec's overlay.
func Kustomization(files fs.FS, spec kustomizev1.KustomizationSpec) (Result, error) {
	b := &build{tree: newTree(files), dir: clean(spec.Path)}
	manifests, err := b.run(spec)
	// Kustomize takes a file that it cannot read for one that is absent.
	if b.tree.fault != nil {
		err = b.tree.fault
	}
	if err != nil {
		return Result{}, err
	}
	if err := checkNames(manifests); err != nil {
		return Result{}, err
	}
	if common := spec.CommonMetadata; common != nil {
		for _, manifest := range manifests {
			object.AddMetadata(manifest.Object, common.Labels, common.Annotations)
		}
	}
	return Result{Manifests: manifests, Notices: b.notices, Reads: b.tree.reads}, nil
}

// build is one render of a Kustomization.
type build struct {
	tree    *tree
	dir     string
	notices []string
}

func (b *build) run(spec kustomizev1.KustomizationSpec) ([]object.Manifest, error) {
	if !b.tree.isDir(b.dir) {
		return nil, fmt.Errorf("the source has no folder %s; correct spec.path, or keep the folder in Git with a kustomization.yaml that says resources: []", b.dir)
	}
	root := kustomization{}
	name, found := b.tree.kustomizationFile(b.dir)
	if found {
		var err error
		if root, err = readKustomization(b.tree, name); err != nil {
			return nil, err
		}
	} else {
		var folder scan
		if err := b.scan(b.dir, &folder); err != nil {
			return nil, err
		}
		if !folder.nested && !hasOverlay(spec) {
			return folder.manifests, nil
		}
		name, root.Resources = path.Join(b.dir, "kustomization.yaml"), folder.resources
	}
	if err := root.overlay(spec, func(component string) bool { return b.tree.isDir(path.Join(b.dir, component)) }); err != nil {
		return nil, err
	}
	return kustomize(b.tree, name, root)
}

// scan is what a folder without a kustomization file holds.
type scan struct {
	resources []string
	manifests []object.Manifest
	// nested is set if a subfolder has a kustomization file.
	nested bool
}

func (b *build) scan(dir string, found *scan) error {
	for _, entry := range b.tree.list(dir) {
		name := path.Join(dir, entry.Name())
		relative := "./" + strings.TrimPrefix(name, b.dir+"/")
		switch extension := path.Ext(name); {
		case entry.IsDir():
			if _, ok := b.tree.kustomizationFile(name); ok {
				found.resources, found.nested = append(found.resources, relative), true
			} else if err := b.scan(name, found); err != nil {
				return err
			}
		case extension == ".yaml" || extension == ".yml":
			file, err := b.tree.manifests(name)
			if err != nil {
				return err
			}
			if len(file.Foreign) > 0 {
				b.notices = append(b.notices, fmt.Sprintf("skipped %s, which has neither apiVersion nor kind", name))
			}
			if len(file.Manifests) > 0 {
				found.resources = append(found.resources, relative)
				found.manifests = append(found.manifests, slices.DeleteFunc(file.Manifests, isLocalConfig)...)
			}
		}
	}
	return nil
}

// isLocalConfig reports whether kustomize would leave the object out of its output.
func isLocalConfig(manifest object.Manifest) bool {
	value, set := manifest.GetAnnotations()["config.kubernetes.io/local-config"]
	return set && value != "false"
}

// checkNames refuses objects that have no name or share one.
func checkNames(manifests []object.Manifest) error {
	var faults []error
	first := map[object.ID]object.Origin{}
	for _, manifest := range manifests {
		if manifest.GetName() == "" {
			faults = append(faults, fmt.Errorf("%s: the %s has no metadata.name, or one that is not text; give it one", manifest.Origin, manifest.GetKind()))
		} else if other, repeated := first[manifest.ID()]; repeated {
			faults = append(faults, manifest.Fault(fmt.Errorf("also declared at %s; remove or rename one", other)))
		}
		first[manifest.ID()] = manifest.Origin
	}
	return errors.Join(faults...)
}

// clean turns a user's path into a name in an fs.FS. It cannot lead above the root.
func clean(name string) string {
	if name = strings.TrimPrefix(path.Clean("/"+name), "/"); name == "" {
		return "."
	}
	return name
}
