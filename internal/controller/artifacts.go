package controller

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

// The names under which a source's newest artifact is served too.
const (
	latestArchive = "latest.tar.gz"
	latestIndex   = "index.yaml"
)

// artifact is a file that other controllers can download. It is made anew for each of them.
type artifact struct {
	revision, digest string
	size             int64
	metadata         map[string]string
	// name is the file's own, and latest is that of whichever is the newest.
	name, latest string
	write        func(io.Writer) error
}

// artifactOf returns a snapshot as an archive, or a Helm repository's as its index.
func artifactOf(id object.ID, s *source.Snapshot) artifact {
	a := artifact{
		revision: s.Revision, digest: s.Digest, size: s.Size, metadata: s.Metadata, name: source.Hash(s.Digest) + ".tar.gz", latest: latestArchive,
		write: func(out io.Writer) error { return source.WriteArtifact(out, s) },
	}
	if !id.Is(object.HelmRepository) {
		return a
	}
	if info, err := fs.Stat(s, latestIndex); err == nil {
		a.size = info.Size()
	}
	a.digest, a.name, a.latest = s.Revision, "index-"+source.Hash(s.Revision)+".yaml", latestIndex
	a.write = func(out io.Writer) error {
		index, err := s.Open(latestIndex)
		if err != nil {
			return err
		}
		_, err = io.Copy(out, index)
		return errors.Join(err, index.Close())
	}
	return a
}

// chartArtifact returns a chart as an archive. Measured has all but the files.
func chartArtifact(chart *render.Chart, measured *source.Snapshot) artifact {
	a := artifactOf(object.ID{}, measured)
	a.write = func(out io.Writer) error {
		files, err := chart.Package()
		if err != nil {
			return err
		}
		return source.WriteArtifact(out, files)
	}
	return a
}

// folderOf is where the artifacts of an object are served.
func folderOf(id object.ID) string {
	return path.Join(strings.ToLower(id.Kind), id.Namespace, id.Name)
}

// setArtifact serves an artifact, shows it in the status, and reports whether it was another before.
func (p *pass) setArtifact(obj conditioned, field **meta.Artifact, a artifact) bool {
	p.shelf.put(p.id, a)
	known := *field
	*field = p.describe(p.id, a)
	switch latest := p.shelf.url(path.Join(folderOf(p.id), a.latest)); typed := obj.(type) {
	case *sourcev1.Bucket:
		typed.Status.URL = latest
	case *sourcev1.HelmChart:
		typed.Status.URL = latest
	case *sourcev1.HelmRepository:
		typed.Status.URL = latest
	case *sourcev1.OCIRepository:
		typed.Status.URL = latest
	}
	if known == nil || known.Revision != a.revision || known.Digest != a.digest {
		return true
	}
	(*field).LastUpdateTime = known.LastUpdateTime
	return false
}

func (p *pass) describe(id object.ID, a artifact) *meta.Artifact {
	name := path.Join(folderOf(id), a.name)
	return &meta.Artifact{
		Revision: a.revision, Digest: a.digest, Path: name, URL: p.shelf.url(name), Size: new(a.size), Metadata: a.metadata, LastUpdateTime: metav1.Now(),
	}
}
