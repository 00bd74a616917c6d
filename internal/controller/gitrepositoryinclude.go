package controller

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/source"
)

// inclusion is what a GitRepository's spec.include comes to, or else why it cannot be had.
type inclusion struct {
	ids      []object.ID
	parts    []source.Include
	obstacle outcome
}

func (i inclusion) err() error {
	if i.obstacle.verdict == absent {
		return nil
	}
	return errors.New(i.obstacle.message)
}

// matches reports whether a status was written for these very files.
func (i inclusion) matches(artifacts []*meta.Artifact) bool {
	return slices.EqualFunc(i.parts, artifacts, func(part source.Include, artifact *meta.Artifact) bool {
		return artifact != nil && artifact.Digest == part.Snapshot.Digest
	})
}

func includedIDs(g *sourcev1.GitRepository) (ids []object.ID) {
	for _, include := range g.Spec.Include {
		ids = append(ids, object.NewID(object.GitRepository, g.Namespace, include.GitRepositoryRef.Name))
	}
	return ids
}

// includes reads the included repositories, so that a move of one starts another pass.
func (p *pass) includes(g *sourcev1.GitRepository) inclusion {
	if cycle := p.includeCycle(g); cycle != nil {
		return inclusion{obstacle: stall(invalidSpecReason, fmt.Errorf("spec.include goes in a circle: %s; remove one link", order.Describe(cycle)))}
	}
	included := inclusion{ids: includedIDs(g)}
	for i, id := range included.ids {
		snapshot, result := p.content(id)
		if snapshot == nil {
			result.message = "spec.include: " + result.message
			return inclusion{obstacle: result}
		}
		include := g.Spec.Include[i]
		included.parts = append(included.parts, source.Include{Name: id.String(), Snapshot: snapshot, From: include.GetFromPath(), To: include.GetToPath()})
	}
	return included
}

// includeCycle goes by the specs, since the members of a circle would wait for each other's results.
func (p *pass) includeCycle(g *sourcev1.GitRepository) []object.ID {
	return order.Search(p.id, p.id, func(id object.ID) []object.ID {
		if id == p.id {
			return includedIDs(g)
		}
		p.subscribe(reads, id)
		if other, _, _, exists := p.kinds[object.GitRepository].peek(id); exists {
			return includedIDs(other.(*sourcev1.GitRepository))
		}
		return nil
	})
}

// includedArtifacts describes each part as its own repository does. That one's status may trail, so it is not copied.
func (p *pass) includedArtifacts(included inclusion, before []*meta.Artifact) []*meta.Artifact {
	var artifacts []*meta.Artifact
	for i, part := range included.parts {
		artifact := p.describe(included.ids[i], artifactOf(included.ids[i], part.Snapshot))
		if i < len(before) && before[i] != nil && before[i].Path == artifact.Path && before[i].Revision == artifact.Revision {
			artifact.LastUpdateTime = before[i].LastUpdateTime
		}
		artifacts = append(artifacts, artifact)
	}
	return artifacts
}
