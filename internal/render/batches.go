package render

import (
	"path"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"holdfast/internal/object"
)

// batchSize is how many files kustomize gets at once, where they can be built apart.
// It compares each object with every other, so 5,000 at once take minutes.
const batchSize = 40

// linkedKinds are those whose references kustomize rewrites for a new namespace, and the kinds that they refer to.
var linkedKinds = []string{
	"RoleBinding", "ClusterRoleBinding", "ServiceAccount",
	"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "Service",
	"Node", "StorageClass",
}

// treatsObjectsApart reports whether the kustomization renames, generates, selects and sorts nothing.
func (k kustomization) treatsObjectsApart() bool {
	return reflect.DeepEqual(k.Kustomization, types.Kustomization{
		TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources, Namespace: k.Namespace, BuildMetadata: k.BuildMetadata,
		CommonLabels: k.CommonLabels, Labels: k.Labels, CommonAnnotations: k.CommonAnnotations, Images: k.Images, //nolint:staticcheck // still in users' files
	})
}

// batches splits the resources of the named kustomization into lists that give, together, the objects of the whole.
func (b *build) batches(name string, root kustomization) [][]string {
	whole := [][]string{root.Resources}
	if len(root.Resources) <= batchSize || !root.treatsObjectsApart() {
		return whole
	}
	var linked, free []string
	for _, resource := range root.Resources {
		file := resourcePath(name, resource)
		if exists, isDir := b.tree.stat(file); !exists || isDir {
			return whole
		}
		content, err := b.manifests(file)
		switch {
		case err != nil:
			return whole
		case slices.ContainsFunc(content.Manifests, isLinked):
			linked = append(linked, resource)
		default:
			free = append(free, resource)
		}
	}
	return append(slices.Collect(slices.Chunk(free, batchSize)), linked)
}

func resourcePath(kustomization, resource string) string {
	return clean(path.Join(path.Dir(kustomization), resource))
}

// isLinked reports whether the object bears on others, or they on it. One that says it has been renamed does.
func isLinked(manifest object.Manifest) bool {
	annotations := manifest.GetAnnotations()
	return slices.Contains(linkedKinds, manifest.GetKind()) ||
		annotations["internal.config.kubernetes.io/previousNames"] != "" || annotations["internal.config.kubernetes.io/needsHashSuffix"] != ""
}
