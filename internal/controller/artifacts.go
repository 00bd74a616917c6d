package controller

import (
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/source"
)

// setArtifact fills in a status.artifact, and reports whether it was another before.
func (p *pass) setArtifact(field **meta.Artifact, s *source.Snapshot) bool {
	if known := *field; known != nil && known.Revision == s.Revision && known.Digest == s.Digest {
		return false
	}
	path := fmt.Sprintf("%s/%s/%s/%s.tar.gz", strings.ToLower(p.id.Kind), p.id.Namespace, p.id.Name, source.Hash(s.Digest))
	*field = &meta.Artifact{Revision: s.Revision, Digest: s.Digest, Path: path, Size: new(s.Size), Metadata: s.Metadata, LastUpdateTime: metav1.Now()}
	return true
}
