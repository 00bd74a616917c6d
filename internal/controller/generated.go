package controller

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast/internal/object"
)

// artifactFor returns the ExternalArtifact that stands for one output of a generator.
func artifactFor(g *generatorv1.ArtifactGenerator, id object.ID, captures map[string]string) *sourcev1.ExternalArtifact {
	shared := cmp.Or(g.Spec.CommonMetadata, &generatorv1.CommonMetadata{})
	marks := labels.Set{"app.kubernetes.io/managed-by": generatorManager, generatorv1.ArtifactGeneratorLabel: string(g.UID)}
	return &sourcev1.ExternalArtifact{
		TypeMeta: metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.ExternalArtifactKind},
		ObjectMeta: metav1.ObjectMeta{
			Name: id.Name, Namespace: id.Namespace, Labels: labels.Merge(labels.Merge(shared.Labels, captures), marks), Annotations: shared.Annotations,
		},
		Spec: sourcev1.ExternalArtifactSpec{SourceRef: &meta.NamespacedObjectKindReference{
			APIVersion: generatorv1.GroupVersion.String(), Kind: generatorv1.ArtifactGeneratorKind, Name: g.Name, Namespace: g.Namespace,
		}},
	}
}

// writtenKey is an annotation with the digest of what was last applied, so that a label which is no longer wanted is noticed.
const writtenKey = "holdfast.dev/metadata"

// ensureArtifact writes an ExternalArtifact unless it is already as wanted. Its own pass writes its status.
func (p *pass) ensureArtifact(id object.ID, wanted *sourcev1.ExternalArtifact) error {
	wanted.Annotations = labels.Merge(wanted.Annotations, labels.Set{writtenKey: identityOf(wanted.Labels, wanted.Annotations)})
	p.subscribe(follows, statusTopic(id))
	if have, exists := p.externalArtifacts.cache.Get(id); exists {
		owner, isGenerated := generatorOf(have)
		if _, alive := p.generators.cache.Get(owner); !isGenerated || alive && owner != p.id {
			return fmt.Errorf("%s already exists, and another controller or generator writes it; rename the artifact, or delete that one", id)
		}
		if reflect.DeepEqual(have.Spec, wanted.Spec) && hasMetadataOf(have, wanted) {
			return nil
		}
	}
	return p.writeOwned(wanted, generatorManager)
}

// dropArtifacts deletes the generator's ExternalArtifacts but for those to keep.
// It goes by the objects and not by the inventory, so a crash orphans none.
func (p *pass) dropArtifacts(keep *outputs) error {
	var errs []error
	for _, id := range p.externalArtifacts.cache.IDs() {
		e, exists := p.externalArtifacts.cache.Get(id)
		if !exists || keep.of(id) != nil || e.Labels[generatorv1.ArtifactGeneratorLabel] == "" || e.DeletionTimestamp != nil {
			continue
		}
		if owner, isGenerated := generatorOf(e); !isGenerated || owner != p.id {
			continue
		}
		errs = append(errs, p.deleteOwned(id, e.UID))
	}
	return errors.Join(errs...)
}
