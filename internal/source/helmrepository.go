package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

const indexFile = "index.yaml"

// HelmRepository is a repository of charts: an index, or a prefix in a registry.
type HelmRepository struct {
	// OCI holds the URL and the access for either type.
	OCI
}

// HasIndex reports whether the repository is served over plain HTTP(S).
func (h HelmRepository) HasIndex() bool {
	return !strings.HasPrefix(h.URL, sourcev1.OCIRepositoryPrefix)
}

// FetchIndex downloads the index, and returns have if that is still it. It parses no chart's entries.
func (h HelmRepository) FetchIndex(ctx context.Context, f *Fetcher, have *Snapshot) (*Snapshot, error) {
	etag, sum := "", sha256.New()
	if have != nil {
		etag = have.etag
	}
	body, etag, err := h.open(ctx, f, indexFile, etag)
	if errors.Is(err, errNotModified) && have != nil {
		return have, nil
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	snapshot, err := f.build("", nil, func(content *builder) error { return content.add(indexFile, io.TeeReader(limit(body, MaxBytes), sum)) })
	if err != nil {
		return nil, h.explainRead(indexFile, err)
	}
	if snapshot.Revision, snapshot.etag = fmt.Sprintf("sha256:%x", sum.Sum(nil)), etag; have != nil && have.Revision == snapshot.Revision {
		have.etag = etag
		return have, snapshot.pack.Close()
	}
	if _, err = snapshot.index(); err != nil {
		return nil, err
	}
	return snapshot, nil
}

// explainRead explains a download that failed after it had begun.
func (h HelmRepository) explainRead(what string, err error) error {
	origin, _ := parseHTTP(h.URL, &Access{}) // open has parsed it
	return explain(what+" of "+shown(origin), err)
}

// open requests an address, which may be relative to the repository.
func (h HelmRepository) open(ctx context.Context, f *Fetcher, address, etag string) (io.ReadCloser, string, error) {
	origin, err := parseHTTP(h.URL, &h.Access)
	if err != nil {
		return nil, "", err
	}
	transport, err := f.transport(h.Access, origin)
	if err != nil {
		return nil, "", err
	}
	reference, err := url.Parse(address)
	if err != nil {
		return nil, "", fmt.Errorf("the index of %s has a URL that cannot be read", shown(origin))
	}
	target := origin.JoinPath("/").ResolveReference(reference)
	if !reference.IsAbs() {
		target.RawQuery = cmp.Or(target.RawQuery, origin.RawQuery)
	}
	response, err := get(ctx, transport, target, etag)
	if err != nil {
		return nil, "", err
	}
	return response.Body, response.Header.Get("ETag"), nil
}

// FetchChart picks the newest version of a chart in a range, and returns its
// files, or have if that is still it. Without an index, it fetches that first.
func (h HelmRepository) FetchChart(ctx context.Context, f *Fetcher, index *Snapshot, chart, versions string, have *Snapshot) (_ *Snapshot, err error) {
	if !h.HasIndex() {
		h.URL, h.MediaType, h.Ref = strings.TrimSuffix(h.URL, "/")+"/"+chart, ChartLayer, sourcev1.OCIRepositoryRef{SemVer: cmp.Or(versions, "*")}
		if exactVersion.MatchString(versions) {
			h.Ref = sourcev1.OCIRepositoryRef{Tag: strings.ReplaceAll(versions, "+", "_")}
		}
		return h.Fetch(ctx, f, have)
	}
	if index == nil {
		if index, err = h.FetchIndex(ctx, f, nil); err != nil {
			return nil, err
		}
	}
	entry, err := index.findChart(chart, versions)
	if err != nil {
		return nil, err
	}
	revision := entry.Version + "@sha256:" + strings.TrimPrefix(entry.Digest, "sha256:")
	if have != nil && have.Revision == revision {
		return have, nil
	}
	if strings.HasPrefix(entry.URLs[0], sourcev1.OCIRepositoryPrefix) {
		return nil, fmt.Errorf("the index says that chart %s %s is in a registry; name that in a HelmRepository of type oci", chart, entry.Version)
	}
	body, _, err := h.open(ctx, f, entry.URLs[0], "")
	if err != nil {
		return nil, err
	}
	defer body.Close()
	// As in Helm, the index's digest is not checked: too many repositories publish a wrong one.
	snapshot, err := f.build(revision, nil, func(content *builder) error { return content.unpack(body) })
	if err != nil {
		return nil, h.explainRead("chart "+chart+" "+entry.Version, err)
	}
	return snapshot, nil
}
