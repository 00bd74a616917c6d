package render

import (
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"holdfast/internal/object"
)

// Reader returns the content of a Secret or a ConfigMap, or nil if there is none.
type Reader func(object.ID) (map[string][]byte, error)

// Inputs lists the Secrets and ConfigMaps that a Kustomization reads.
func Inputs(k *kustomizev1.Kustomization) []object.ID {
	var ids []object.ID
	if postBuild := k.Spec.PostBuild; postBuild != nil {
		for _, from := range postBuild.SubstituteFrom {
			ids = append(ids, object.ID{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name})
		}
	}
	if decryption := k.Spec.Decryption; decryption != nil && decryption.SecretRef != nil {
		ids = append(ids, object.NewID(object.Secret, k.Namespace, decryption.SecretRef.Name))
	}
	return ids
}

// ReadSpec completes a Kustomization's spec with its variables and keys. What came from a Secret is added to secrets.
func ReadSpec(k *kustomizev1.Kustomization, read Reader, secrets *object.Secrets) (KustomizationSpec, error) {
	spec := KustomizationSpec{Spec: k.Spec, Variables: map[string]string{}}
	for i, id := range Inputs(k) {
		holdsKeys := k.Spec.PostBuild == nil || i == len(k.Spec.PostBuild.SubstituteFrom)
		switch data, err := read(id); {
		case err != nil:
			return spec, err
		case data == nil && holdsKeys:
			return spec, fmt.Errorf("spec.decryption names %s, which does not exist; create it", id)
		case data == nil && !k.Spec.PostBuild.SubstituteFrom[i].Optional:
			return spec, fmt.Errorf("substituteFrom names %s, which does not exist; create it, or mark it optional", id)
		case holdsKeys:
			spec.Keys = data
		default:
			for name, value := range data {
				if spec.Variables[name] = string(value); id.Is(object.Secret) {
					secrets.Add(string(value))
				}
			}
		}
	}
	return spec, nil
}

// ReadValues merges a HelmRelease's valuesFrom and values. What came from a Secret is added to secrets.
func ReadValues(r *helmv2.HelmRelease, read Reader, secrets *object.Secrets) (map[string]any, error) {
	var sources []ValuesSource
	for _, reference := range r.Spec.ValuesFrom {
		id := object.ID{Kind: reference.Kind, Namespace: r.Namespace, Name: reference.Name}
		data, err := read(id)
		text, found := data[reference.GetValuesKey()]
		switch {
		case err != nil:
			return nil, err
		case found:
			sources = append(sources, ValuesSource{ValuesReference: reference, Text: text})
		case reference.Optional:
		case data == nil:
			return nil, fmt.Errorf("valuesFrom names %s, which does not exist; create it, or mark it optional", id)
		default:
			return nil, fmt.Errorf("%s has no key %s; add it, or correct valuesKey", id, reference.GetValuesKey())
		}
	}
	var inline []byte
	if r.Spec.Values != nil {
		inline = r.Spec.Values.Raw
	}
	return Values(sources, inline, secrets)
}
