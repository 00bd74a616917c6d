package render

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"holdfast/internal/object"
)

// Kustomize keeps its schema in a global. Builds share the built-in one; a
// build that brings its own runs alone, and puts the built-in one back.
var (
	schemaLock   sync.RWMutex
	loadSchema   = sync.OnceFunc(func() { openapi.Schema() })
	errOwnSchema = errors.New("the build has a schema of its own")
)

// kustomize builds root as if it were the content of the named file.
func (b *build) kustomize(name string, root kustomization) (all []object.Manifest, err error) {
	batches, place := b.batches(name, root), map[string]int{}
	for i, resource := range root.Resources {
		place[object.ShowRemotes(resourcePath(name, resource))] = i
	}
	for _, root.Resources = range batches {
		built, err := b.kustomizeAtOnce(name, root)
		if all = append(all, built...); err != nil {
			return nil, err
		}
	}
	if len(batches) > 1 {
		slices.SortStableFunc(all, func(x, y object.Manifest) int { return place[x.Origin.File] - place[y.Origin.File] })
	}
	return all, nil
}

func (b *build) kustomizeAtOnce(name string, root kustomization) ([]object.Manifest, error) {
	keepOrigins := slices.Contains(root.BuildMetadata, types.OriginAnnotations)
	if !keepOrigins {
		root.BuildMetadata = append(root.BuildMetadata, types.OriginAnnotations)
	}
	files := newKustomizeFS(b, name, root)
	resources, err := files.buildShared()
	if files.ownSchema {
		resources, err = files.buildAlone()
	}
	if err != nil {
		return nil, errors.New(b.secrets.Mask(err.Error()))
	}
	manifests := make([]object.Manifest, len(resources))
	for i, built := range resources {
		if manifests[i], err = files.manifest(built, keepOrigins); err != nil {
			return nil, err
		}
	}
	return manifests, nil
}

func (k *kustomizeFS) buildShared() ([]*resource.Resource, error) {
	loadSchema()
	schemaLock.RLock()
	defer schemaLock.RUnlock()
	return k.run()
}

func (k *kustomizeFS) buildAlone() ([]*resource.Resource, error) {
	schemaLock.Lock()
	defer schemaLock.Unlock()
	openapi.ResetOpenAPI()
	defer openapi.Schema()
	defer openapi.ResetOpenAPI()
	k.alone = true
	return k.run()
}

func (k *kustomizeFS) run() (resources []*resource.Resource, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize crashed on %s: %v", k.rootName, cause)
		}
	}()
	options := &krusty.Options{LoadRestrictions: types.LoadRestrictionsNone, PluginConfig: types.DisabledPluginConfig()}
	built, err := krusty.MakeKustomizer(options).Run(k, path.Join("/", path.Dir(k.rootName)))
	if err != nil {
		return nil, fmt.Errorf("kustomize cannot build %s: %w", k.rootName, err)
	}
	return built.Resources(), nil
}

const originAnnotation = "config.kubernetes.io/origin"

// manifest converts a built resource, and traces it to its file and line.
func (k *kustomizeFS) manifest(built *resource.Resource, keepOrigin bool) (object.Manifest, error) {
	var manifest object.Manifest
	if origin, err := built.GetOrigin(); err == nil && origin != nil {
		manifest.Origin.File = clean(path.Join(path.Dir(k.rootName), origin.Path+origin.ConfiguredIn))
	}
	longest := 0
	for _, declared := range k.declared[manifest.Origin.File] {
		// Prefixes and suffixes may have been added since.
		if declared.id.Kind == built.GetKind() && strings.Contains(built.GetName(), declared.id.Name) && len(declared.id.Name) > longest {
			manifest.Origin.Line, longest = declared.line, len(declared.id.Name)
		}
	}
	manifest.Origin.File = object.ShowRemotes(manifest.Origin.File)
	var data []byte
	err := k.substitute(built)
	if err == nil {
		data, err = built.MarshalJSON()
	}
	if err == nil {
		manifest.Object, err = object.FromJSON(data)
	}
	if err != nil {
		return manifest, fmt.Errorf("%s: %s %s: %s", manifest.Origin, built.GetKind(), built.GetName(), k.secrets.Mask(err.Error()))
	}
	if !keepOrigin {
		dropOrigins(manifest.Object.Object)
	}
	return manifest, nil
}

// dropOrigins removes the annotation at any depth, since a replacement may have copied it.
func dropOrigins(content any) {
	switch content := content.(type) {
	case map[string]any:
		if annotations := object.Map(content, "annotations"); annotations[originAnnotation] != nil {
			if delete(annotations, originAnnotation); len(annotations) == 0 {
				delete(content, "annotations")
			}
		}
		for _, child := range content {
			dropOrigins(child)
		}
	case []any:
		for _, child := range content {
			dropOrigins(child)
		}
	}
}
