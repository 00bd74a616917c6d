package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/source"
)

const downloadTimeout = 5 * time.Minute

func externalArtifactKind() *kind[*sourcev1.ExternalArtifact] {
	return &kind[*sourcev1.ExternalArtifact]{
		gvk: sourcev1.GroupVersion.WithKind(sourcev1.ExternalArtifactKind), manager: generatorManager, finalizer: noFinalizer,
		empty: func() *sourcev1.ExternalArtifact { return &sourcev1.ExternalArtifact{} },
		common: func(e *sourcev1.ExternalArtifact) common {
			fields := common{longestRetry: e.GetRequeueAfter(), observedGeneration: new(int64), handledRequest: new(string)}
			// The status of any other belongs to a third party.
			if _, isGenerated := generatorOf(e); isGenerated {
				fields.status = &e.Status
			}
			return fields
		},
		inputChanged: func(before, after *sourcev1.ExternalArtifact) bool {
			_, isGenerated := generatorOf(after)
			return !isGenerated && !reflect.DeepEqual(before.Status.Artifact, after.Status.Artifact)
		},
		reconcile: func(p *pass, e *sourcev1.ExternalArtifact) outcome {
			if generator, isGenerated := generatorOf(e); isGenerated {
				return receiveArtifact(p, e, generator)
			}
			return downloadArtifact(p, e)
		},
	}
}

func generatorOf(e *sourcev1.ExternalArtifact) (object.ID, bool) {
	reference := cmp.Or(e.Spec.SourceRef, &meta.NamespacedObjectKindReference{})
	return object.GeneratorOf(e.Namespace, reference.APIVersion, reference.Kind, reference.Namespace, reference.Name)
}

// downloadArtifact fetches what a third party has published. Its failures show in Events and in its consumers.
func downloadArtifact(p *pass, e *sourcev1.ExternalArtifact) outcome {
	p.publish(func(state *published) { state.Inputs, state.madeOf = nil, nil })
	p.shelf.remove(p.id)
	from := remote{timeout: &metav1.Duration{Duration: downloadTimeout}, failureReason: meta.ArtifactFailedReason}
	if offered := e.Status.Artifact; offered == nil {
		from.err = errors.New("it has no status.artifact yet; check the controller that writes it")
	} else {
		from.identity = identityOf(offered.Digest, offered.Revision, offered.Metadata)
	}
	from.fetch = func(ctx context.Context, have *source.Snapshot, _ string) (*source.Snapshot, error) {
		if have != nil {
			return have, nil
		}
		snapshot, err := p.fetcher.Download(ctx, *e.Status.Artifact)
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("the download is over the limit of %s; check the server of status.artifact.url", downloadTimeout)
		}
		return snapshot, err
	}
	snapshot, result := p.fetch(e, from)
	if result.silent = true; snapshot != nil {
		result.verdict = ready
	} else if result.verdict != waiting && e.Status.Artifact != nil {
		p.notice(result.message)
	}
	return result
}

// receiveArtifact takes the snapshot from its generator. While there is none, the status keeps the last one, as in Flux.
func receiveArtifact(p *pass, e *sourcev1.ExternalArtifact, generator object.ID) outcome {
	p.node.memory.identity = ""
	p.subscribe(follows, statusTopic(p.id))
	p.publish(func(state *published) { state.Inputs, state.madeOf = []object.ID{generator}, []object.ID{generator} })
	state, settled := p.look(generator, reads)
	if !settled {
		return outcome{verdict: pending}
	}
	snapshot := state.outputs.of(p.id)
	p.publish(func(state *published) { state.snapshot = snapshot })
	if snapshot == nil {
		result := whyNoArtifact(generator, state)
		result.silent = true
		return result
	}
	p.setArtifact(e, &e.Status.Artifact, artifactOf(p.id, snapshot))
	return succeed(meta.SucceededReason, "Artifact is ready")
}

// whyNoArtifact stalls if the last artifact is known to be out of date, and fails if it is only out of reach.
func whyNoArtifact(generator object.ID, state published) outcome {
	switch {
	case state.verdict == absent:
		return fail(meta.ArtifactFailedReason, fmt.Errorf("%s does not exist; create it again, or delete this artifact", generator))
	case state.Suspended:
		return fail(meta.ArtifactFailedReason, fmt.Errorf("%s is disabled, and its sources no longer give this artifact; enable it", generator))
	case state.verdict == unchanged:
		return fail(meta.ArtifactFailedReason, fmt.Errorf("%s: %s", generator, state.message))
	case state.verdict == ready:
		return stall(meta.ArtifactFailedReason, fmt.Errorf("%s does not make it; add it to spec.artifacts", generator))
	}
	return stall(meta.ArtifactFailedReason, fmt.Errorf("%s: %s", generator, state.message))
}

// mayBeGenerated reports whether a generator is still at work that could make a missing ExternalArtifact.
func (p *pass) mayBeGenerated(id object.ID) bool {
	// Generators do not wait for each other in this way, since two could do so for ever.
	if !id.Is(object.ExternalArtifact) || p.id.Is(object.ArtifactGenerator) {
		return false
	}
	p.subscribe(reads, anyOf(object.ArtifactGenerator))
	for _, generator := range p.generators.cache.IDs() {
		if generator.Namespace != id.Namespace {
			continue
		}
		if _, settled := p.look(generator, 0); !settled {
			return true
		}
	}
	// One may have finished just now.
	_, exists := p.externalArtifacts.cache.Get(id)
	return exists
}
