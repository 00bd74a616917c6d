package render

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"holdfast/internal/object"
)

// kustomization is the content of a kustomization file.
type kustomization struct{ types.Kustomization }

func readKustomization(t *tree, name string) (kustomization, error) {
	var k kustomization
	data, err := t.read(name)
	if err != nil {
		return k, err
	}
	if _, err := object.Documents(name, data); err != nil {
		return k, err
	}
	text, _ := object.UTF8(data) // Documents has accepted the encoding
	if err := k.Unmarshal(text); err != nil {
		return k, fmt.Errorf("%s: %w; correct the file", name, err)
	}
	// An emptied file must not read as a wish to delete everything.
	if err := k.CheckEmpty(); err != nil {
		return k, fmt.Errorf("%s is empty; if it is meant to declare nothing, write resources: []", name)
	}
	k.FixKustomization()
	return k, nil
}

var remote = regexp.MustCompile(`(?i)^(git::)?([a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+[:/]|github\.com[:/])`)

// manifestFiles lists the references that kustomize parses as objects.
func (k kustomization) manifestFiles() []string {
	return slices.Concat(k.Resources, k.Generators, k.Transformers, k.Validators)
}

// yamlFiles lists the other references that kustomize parses as YAML.
func (k kustomization) yamlFiles() []string {
	names := slices.Concat(k.Crds, k.Configurations, []string{k.OpenAPI["path"]})
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // repositories still use the old field
		names = append(names, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // likewise
		names = append(names, string(patch))
	}
	for _, replacement := range k.Replacements {
		names = append(names, replacement.Path)
	}
	return names
}

// dataFiles lists the references that generators read.
func (k kustomization) dataFiles() []string {
	var sources []types.KvPairSources
	for _, generator := range k.ConfigMapGenerator {
		sources = append(sources, generator.KvPairSources)
	}
	for _, generator := range k.SecretGenerator {
		sources = append(sources, generator.KvPairSources)
	}
	var names []string
	for _, source := range sources {
		names = append(names, source.EnvSources...)
		for _, file := range source.FileSources {
			names = append(names, file[strings.Index(file, "=")+1:])
		}
	}
	return names
}

// checkReferences refuses what kustomize would fetch by itself, and names a missing resource plainly.
func (k kustomization) checkReferences(t *tree, name string) error {
	for _, reference := range slices.Concat(k.manifestFiles(), k.Components, k.yamlFiles(), k.dataFiles()) {
		if remote.MatchString(reference) {
			return fmt.Errorf("%s: remote references are not supported; copy %s into the repository", name, withoutPassword(reference))
		}
	}
	for _, reference := range slices.Concat(k.Resources, k.Components) {
		if exists, _ := t.stat(clean(path.Join(path.Dir(name), reference))); !exists {
			return fmt.Errorf("%s lists %s, which does not exist; add it, or remove the line", name, reference)
		}
	}
	return nil
}

var userInfo = regexp.MustCompile(`://[^/]*@`)

func withoutPassword(url string) string { return userInfo.ReplaceAllString(url, "://") }

func hasOverlay(spec kustomizev1.KustomizationSpec) bool {
	return spec.TargetNamespace+spec.NamePrefix+spec.NameSuffix != "" ||
		len(spec.Patches)+len(spec.Images)+len(spec.Components)+len(spec.BuildMetadata) > 0
}

// overlay edits the root kustomization in place, as Flux does, and does not wrap it.
func (k *kustomization) overlay(spec kustomizev1.KustomizationSpec, exists func(component string) bool) error {
	for field, value := range map[*string]string{&k.Namespace: spec.TargetNamespace, &k.NamePrefix: spec.NamePrefix, &k.NameSuffix: spec.NameSuffix} {
		if value != "" {
			*field = value
		}
	}
	k.patch(spec.Patches, spec.Images)
	for _, component := range spec.Components {
		if exists(component) {
			k.Components = append(k.Components, component)
		} else if !spec.IgnoreMissingComponents {
			return fmt.Errorf("spec.components lists %s, which is no folder under spec.path; correct it, or set spec.ignoreMissingComponents", component)
		}
	}
	for _, option := range spec.BuildMetadata {
		k.BuildMetadata = append(k.BuildMetadata, string(option))
	}
	return nil
}

func (k *kustomization) patch(patches []fluxkustomize.Patch, images []fluxkustomize.Image) {
	for _, patch := range patches {
		converted := types.Patch{Patch: patch.Patch}
		if t := patch.Target; t != nil {
			converted.Target = &types.Selector{
				ResId:              resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace},
				AnnotationSelector: t.AnnotationSelector, LabelSelector: t.LabelSelector,
			}
		}
		k.Patches = append(k.Patches, converted)
	}
	for _, image := range images {
		converted := types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest}
		if i := slices.IndexFunc(k.Images, func(other types.Image) bool { return other.Name == image.Name }); i >= 0 {
			k.Images[i] = converted
		} else {
			k.Images = append(k.Images, converted)
		}
	}
}
