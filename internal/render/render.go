// Package render turns files and a spec into objects: kustomize builds, plain
// folders, charts, values and post-rendering.
//
// A render reads only the fs.FS that it is given, and either succeeds whole or
// returns nothing. Start at [Kustomization] and [LoadChart].
package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/getsops/sops/v3/aes"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"holdfast/internal/object"
)

// Result is the outcome of a render.
type Result struct {
	Manifests []object.Manifest
	Notices   []string
	// Secrets are the values that were decrypted.
	Secrets []string
	// Reads tells whether other files would give the same result.
	Reads Reads
}

// KustomizationSpec is everything besides the files that a Kustomization is rendered from.
type KustomizationSpec struct {
	Spec kustomizev1.KustomizationSpec
	// Variables are those of substituteFrom.
	Variables map[string]string
	// Keys is the content of the decryption Secret.
	Keys map[string][]byte
	// NoRemotes refuses URLs in kustomization files.
	NoRemotes bool
	// KeepCiphertext passes encrypted Secrets through as they are, for whoever has no key.
	KeepCiphertext bool
}

// Kustomization builds the folder that the spec names, with the spec's overlay. With an error, the result has only the reads.
func Kustomization(files fs.FS, in KustomizationSpec) (Result, error) {
	b := &build{tree: newTree(files), dir: clean(in.Spec.Path), mayFetch: !in.NoRemotes}
	manifests, err := b.runAll(in)
	// Kustomize takes a file that it cannot read for one that is absent.
	if err = cmp.Or(b.tree.fault, err); err != nil {
		return Result{Reads: b.tree.reads}, errors.New(b.secrets.Mask(object.ShowRemotes(err.Error())))
	}
	return Result{Manifests: manifests, Notices: b.notices, Secrets: b.decrypted.Values(), Reads: b.tree.reads}, nil
}

// build is one run of kustomize, or one reading of a plain folder.
type build struct {
	tree      *tree
	dir       string
	mayFetch  bool
	variables variables
	decrypter *decrypter
	notices   []string
	// secrets are to be masked in an error. Those that were decrypted are to be masked for good.
	secrets, decrypted object.Secrets
}

func (b *build) runAll(in KustomizationSpec) (manifests []object.Manifest, err error) {
	defer func() { b.secrets.Add(b.decrypted.Values()...) }()
	if b.variables, err = variablesOf(in.Spec.PostBuild, in.Variables); err != nil {
		return nil, err
	}
	if in.Spec.Decryption != nil && !in.KeepCiphertext {
		b.decrypter = &decrypter{Cipher: aes.NewCipher(), secrets: &b.decrypted}
		if b.decrypter.keys, err = readKeys(in.Keys); err != nil {
			return nil, err
		}
	}
	if manifests, err = b.run(in.Spec); err != nil {
		return nil, err
	}
	faults := []error{checkNames(manifests)}
	for _, manifest := range manifests {
		if !in.KeepCiphertext {
			faults = append(faults, b.decrypter.finish(manifest))
		}
		if common := in.Spec.CommonMetadata; common != nil {
			object.AddMetadata(manifest.Object, common.Labels, common.Annotations)
		}
	}
	return manifests, errors.Join(faults...)
}

// manifests reads a file that should hold objects. It may instead hold none at
// all, but not a mixture: skipping a mistyped object would delete it.
func (b *build) manifests(name string) (object.File, error) {
	data, err := b.tree.read(name)
	if err != nil {
		return object.File{}, err
	}
	// A file that only sits beside the manifests may be encrypted for someone else.
	plain, sealed := b.decrypter.manifests(name, data)
	if sealed == nil {
		data = plain
	}
	file, err := object.Decode(name, data, object.Kustomize)
	switch {
	case err != nil || len(file.Manifests) == 0:
		return file, err
	case len(file.Foreign) > 0:
		return file, notAnObject(file.Foreign[0])
	}
	return file, sealed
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
		if b.scan(b.dir, &folder); folder.faults != nil {
			return nil, errors.Join(folder.faults...)
		}
		if !folder.nested && !hasOverlay(spec) && b.variables == nil {
			return folder.manifests, nil
		}
		name, root.Resources = path.Join(b.dir, "kustomization.yaml"), folder.resources
	}
	if err := root.overlay(spec, func(component string) bool { return b.tree.isDir(path.Join(b.dir, component)) }); err != nil {
		return nil, err
	}
	if err := b.mountRemotes(&root, name); err != nil {
		return nil, err
	}
	return b.kustomize(name, root)
}

// scan is what a folder without a kustomization file holds.
type scan struct {
	resources []string
	manifests []object.Manifest
	// nested is set if a subfolder has a kustomization file.
	nested bool
	faults []error
}

func (b *build) scan(dir string, found *scan) {
	for _, entry := range b.tree.list(dir) {
		name := path.Join(dir, entry.Name())
		relative := "./" + strings.TrimPrefix(name, b.dir+"/")
		switch extension := path.Ext(name); {
		case entry.IsDir():
			if _, ok := b.tree.kustomizationFile(name); ok {
				found.resources, found.nested = append(found.resources, relative), true
			} else {
				b.scan(name, found)
			}
		case extension == ".yaml" || extension == ".yml":
			file, err := b.manifests(name)
			if err != nil {
				found.faults = append(found.faults, err)
				continue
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

// SameFolder reports whether two paths of specs mean the same.
func SameFolder(a, b string) bool { return clean(a) == clean(b) }

// clean turns a user's path into a name in an fs.FS. It cannot lead above the root.
func clean(name string) string {
	if name = strings.TrimPrefix(path.Clean("/"+name), "/"); name == "" {
		return "."
	}
	return name
}
