package render

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"holdfast/internal/object"
)

// role is the way in which a kustomization file uses another file.
type role int

const (
	asData role = iota
	asSecretData
	asYAML
	asManifests
)

// reference is a place in a kustomization file that names a file or a folder.
type reference struct {
	text *string
	role role
	// keyed is set if the text may start with a key and =.
	keyed bool
}

func (r reference) split() (key, target string) {
	if i := strings.Index(*r.text, "="); r.keyed && i >= 0 {
		return (*r.text)[:i+1], (*r.text)[i+1:]
	}
	return "", *r.text
}

func (k *kustomization) references() []reference {
	var all []reference
	add := func(use role, keyed bool, lists ...[]string) {
		for _, list := range lists {
			for i := range list {
				all = append(all, reference{&list[i], use, keyed})
			}
		}
	}
	add(asManifests, false, k.Resources, k.Components, k.Generators, k.Transformers, k.Validators)
	add(asYAML, false, k.Crds, k.Configurations)
	for _, patches := range [][]types.Patch{k.Patches, k.PatchesJson6902} { //nolint:staticcheck // repositories still use the old field
		for i := range patches {
			all = append(all, reference{text: &patches[i].Path, role: asYAML})
		}
	}
	merges := k.PatchesStrategicMerge //nolint:staticcheck // likewise
	for i := range merges {
		all = append(all, reference{text: (*string)(&merges[i]), role: asYAML})
	}
	for i := range k.Replacements {
		all = append(all, reference{text: &k.Replacements[i].Path, role: asYAML})
	}
	for _, generator := range k.ConfigMapGenerator {
		add(asData, false, generator.EnvSources)
		add(asData, true, generator.FileSources)
	}
	for _, generator := range k.SecretGenerator {
		add(asSecretData, false, generator.EnvSources)
		add(asSecretData, true, generator.FileSources)
	}
	return all
}

// checkResources names a missing resource more plainly than kustomize would.
func (k *kustomization) checkResources(t *tree, name string) error {
	if remoteReference.MatchString(k.OpenAPI["path"]) {
		return fmt.Errorf("%s: openapi.path must be a file of the source; copy the schema into it", name)
	}
	for _, inline := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		if file, err := object.Decode(name, []byte(inline), object.Kustomize); err == nil && refuseURLs(file.Manifests) != nil {
			return refuseURLs(file.Manifests)
		}
	}
	for _, resource := range slices.Concat(k.Resources, k.Components) {
		if exists, _ := t.stat(resourcePath(name, resource)); !exists {
			return fmt.Errorf("%s lists %s, which does not exist; add it, or remove the line", name, resource)
		}
	}
	return nil
}
