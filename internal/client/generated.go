package client

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/compose"
	"holdfast/internal/object"
)

// generatorOf returns the generator of an ExternalArtifact, unless a third party writes that.
func (r *resource) generatorOf() (object.ID, bool) {
	reference := r.Spec.SourceRef
	return object.GeneratorOf(r.Namespace, reference.APIVersion, reference.Kind, reference.Namespace, reference.Name)
}

func (r *resource) idOf(from generatorv1.SourceReference) object.ID {
	return object.SourceID(r.Namespace, from.Kind, from.Namespace, from.Name)
}

// linkState reads the status of an object in a chain, and notices one that trails the next.
func (w world) linkState(id object.ID) (State, string) {
	switch r := w.objects[id]; {
	case id.Is(object.ArtifactGenerator):
		return w.generatorState(r)
	case id.Is(object.ExternalArtifact):
		return w.artifactState(r)
	default:
		return r.state()
	}
}

func (w world) generatorState(r *resource) (State, string) {
	if strings.EqualFold(r.Annotations[generatorv1.ReconcileAnnotation], generatorv1.DisabledValue) {
		return Paused, "disabled"
	}
	state, detail := r.state()
	revisions := map[string]string{}
	for _, reference := range r.Spec.Sources {
		from := w.objects[r.idOf(reference)]
		if from == nil {
			return state, detail
		}
		revisions[reference.Alias] = from.Status.Artifact.Revision
	}
	// Only a build notes what it was of.
	built := state == Live || r.condition(meta.ReadyCondition).Reason == meta.BuildFailedReason
	if built && compose.SourcesDigest(revisions) != r.Status.ObservedSourcesDigest {
		return Progressing, "it has yet to build from the newest revision"
	}
	return state, detail
}

func (w world) artifactState(r *resource) (State, string) {
	generator, isGenerated := r.generatorOf()
	if ready := r.condition(meta.ReadyCondition); !isGenerated && ready.Status == metav1.ConditionFalse {
		return Failed, ready.Message
	}
	if from := w.objects[generator]; isGenerated && from != nil && slices.ContainsFunc(from.Status.Inventory.Artifacts, func(made generatorv1.ExternalArtifactReference) bool {
		return made.Name == r.Name && made.Digest != r.Status.Artifact.Digest
	}) {
		return Progressing, "it has yet to show the newest build"
	}
	return Live, ""
}

// showOrigin replaces the revision of a generated artifact by the commit that it is made of, where that is known.
func (w world) showOrigin(unit *Unit) {
	id, artifact := w.source(unit.ID)
	if artifact == nil || !id.Is(object.ExternalArtifact) {
		return
	}
	if _, isGenerated := artifact.generatorOf(); !isGenerated {
		return
	}
	var revisions []string
	for _, origin := range w.origins(unit.ID) {
		revisions = append(revisions, w.objects[origin].Status.Artifact.Revision)
	}
	state, _ := w.chainState(unit.ID)
	named := artifact.Status.Artifact.Metadata[generatorv1.ArtifactOriginRevisionAnnotation]
	switch {
	case state != Live || unit.Revision != artifact.Status.Artifact.Revision || revisions == nil:
		unit.Revision = cmp.Or(w.objects[unit.ID].Status.LastAppliedOriginRevision, unit.Revision)
	case slices.Contains(revisions, unit.Revision):
	case slices.Contains(revisions, named):
		unit.Revision = named
	default:
		unit.Revision = revisions[0]
	}
}
