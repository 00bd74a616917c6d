package controller

import (
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/source"
)

// setArtifact fills in a status.artifact, and reports whether it was another before.
func (p *pass) setArtifact(field **meta.Artifact, s *source.Snapshot) bool {
	if known := *field; known != nil && known.Revision == s.Revision && known.Digest == s.Digest {
		return false
	}
	*field = p.artifactOf(p.id, s)
	return true
}

// artifactOf describes the snapshot of the source id.
func (p *pass) artifactOf(id object.ID, s *source.Snapshot) *meta.Artifact {
	path := fmt.Sprintf("%s/%s/%s/%s.tar.gz", strings.ToLower(id.Kind), id.Namespace, id.Name, source.Hash(s.Digest))
	return &meta.Artifact{Revision: s.Revision, Digest: s.Digest, Path: path, Size: new(s.Size), Metadata: s.Metadata, LastUpdateTime: metav1.Now()}
}
