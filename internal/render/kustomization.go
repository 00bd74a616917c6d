package render

import (
	"cmp"
	"fmt"
	"slices"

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
	if spec.BuildMetadata != nil {
		k.BuildMetadata = nil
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
			// As in Flux, what the spec leaves out stays as the file has it.
			known := &k.Images[i]
			if known.NewName = cmp.Or(image.NewName, known.NewName); image.NewTag+image.Digest != "" {
				known.NewTag, known.Digest = image.NewTag, image.Digest
			}
		} else {
			k.Images = append(k.Images, converted)
		}
	}
}
