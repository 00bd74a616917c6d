package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// ChartLayer is the media type of a Helm chart in a registry.
const ChartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// OCI is one artifact in a registry.
type OCI struct {
	URL string
	Ref sourcev1.OCIRepositoryRef
	// MediaType selects a layer. Without it, the first one is taken.
	MediaType string
	// Whole keeps every file of the layer, whatever the ignore rules say.
	Whole    bool
	Ignore   string
	Insecure bool
	Access   Access
	// Logins are the contents of pull Secrets.
	Logins [][]byte
	// Verify, if set, is asked about every digest before its content is used.
	Verify func(ctx context.Context, registry Registry, digest v1.Hash) error
}

// Registry is an open connection to one repository of a registry.
type Registry struct {
	name.Repository
	*remote.Puller
	options []remote.Option
}

// Fetch resolves the ref, and returns have if that is still its revision.
func (o OCI) Fetch(ctx context.Context, f *Fetcher, have *Snapshot) (*Snapshot, error) {
	registry, err := o.open(f)
	if err != nil {
		return nil, err
	}
	snapshot, err := o.pull(ctx, f, registry, have)
	if err != nil {
		return nil, o.explain(err)
	}
	return snapshot, nil
}

// explain picks the cause. A registry may have been tried with and without TLS, and then there are two.
func (o OCI) explain(err error) error {
	throttled, isThrottled := errors.AsType[Throttled](err)
	refusal, isRefusal := errors.AsType[*transport.Error](err)
	switch {
	case isThrottled:
		err = throttled
	case isMissing(err):
		return fmt.Errorf("%s has no %s; push it, or correct the reference", o.URL, cmp.Or(o.Ref.Digest, o.Ref.SemVer, o.Ref.Tag, "latest"))
	case isRefusal && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		err = ErrAccess
	case isRefusal:
		// The body may repeat credentials, or differ each time.
		return fmt.Errorf("%s answers %d %s; check the registry", o.URL, refusal.StatusCode, http.StatusText(refusal.StatusCode))
	case errors.Is(err, context.DeadlineExceeded):
		err = context.DeadlineExceeded
	case errors.Is(err, http.ErrSchemeMismatch) && !o.Insecure:
		return fmt.Errorf("%s speaks plain HTTP; give it TLS, or set spec.insecure", o.URL)
	}
	return explain(o.URL, err)
}

// Pinned returns the same source held at an earlier revision of it.
func (o OCI) Pinned(revision string) OCI {
	o.Ref = sourcev1.OCIRepositoryRef{Digest: "sha256:" + Hash(revision)}
	return o
}

func (o OCI) open(f *Fetcher) (Registry, error) {
	origin, options := &url.URL{Scheme: "https"}, []name.Option{name.StrictValidation}
	if o.Insecure {
		origin.Scheme, options = "http", append(options, name.Insecure)
	}
	address, isOCI := strings.CutPrefix(o.URL, sourcev1.OCIRepositoryPrefix)
	repository, err := name.NewRepository(strings.TrimSuffix(address, "/"), options...)
	if !isOCI || err != nil {
		return Registry{}, fmt.Errorf("%w: write it like oci://registry.example.com/team/app, with the tag under spec.ref", ErrURL)
	}
	origin.Host = repository.RegistryStr()
	login, err := o.login(repository)
	if err != nil {
		return Registry{}, err
	}
	// The registry's client does the logging in, since it may have to trade the password for a token.
	access := o.Access
	access.Username, access.Password, access.Anywhere = "", "", false
	guarded, err := f.transport(access, origin)
	if err != nil {
		return Registry{}, err
	}
	settings := []remote.Option{
		remote.WithTransport(guarded), remote.WithAuth(login), remote.WithUserAgent("holdfast"),
		remote.WithRetryStatusCodes(), remote.WithRetryPredicate(func(error) bool { return false }),
	}
	puller, err := remote.NewPuller(settings...)
	return Registry{repository, puller, settings}, err
}

func (o OCI) pull(ctx context.Context, f *Fetcher, registry Registry, have *Snapshot) (*Snapshot, error) {
	tag, digest, err := o.resolve(ctx, registry)
	if err != nil {
		return nil, err
	}
	revision := strings.TrimPrefix(tag+"@"+digest.String(), "@")
	if have != nil && have.Revision == revision {
		return have, nil
	}
	if o.Verify != nil {
		if err := o.Verify(ctx, registry, digest); err != nil {
			return nil, err
		}
	}
	manifest, err := registry.Manifest(ctx, registry.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool { return o.MediaType == "" || string(layer.MediaType) == o.MediaType })
	if i < 0 {
		return nil, fmt.Errorf("%s has no layer of the type %s", revision, cmp.Or(o.MediaType, "tar.gz"))
	}
	layer, err := registry.Blob(ctx, manifest.Layers[i].Digest)
	if err != nil {
		return nil, err
	}
	defer layer.Close()
	return f.build(revision, manifest.Annotations, func(content *builder) error {
		if err := content.unpack(layer); err != nil || o.Whole || manifest.Layers[i].MediaType == ChartLayer && o.Ignore == "" {
			return err
		}
		return content.ignore(o.Ignore, true)
	})
}

func (o OCI) resolve(ctx context.Context, registry Registry) (tag string, digest v1.Hash, err error) {
	switch tag = cmp.Or(o.Ref.Tag, "latest"); {
	case o.Ref.Digest != "":
		if digest, err = v1.NewHash(o.Ref.Digest); err != nil {
			err = fmt.Errorf("%w: spec.ref.digest must be sha256: and 64 hexadecimal digits", ErrURL)
		}
		return "", digest, err
	case o.Ref.SemVer != "":
		tags, err := registry.List(ctx, registry.Repository)
		if err == nil {
			tag, err = newest(tags, o.Ref.SemVer, o.Ref.SemverFilter)
		}
		if err != nil {
			return "", digest, err
		}
	}
	// A HEAD does not count against a registry's pull limit, but not every registry answers it in full.
	head, err := registry.Head(ctx, registry.Tag(tag))
	if err == nil {
		return tag, head.Digest, nil
	} else if errors.As(err, new(Throttled)) {
		return "", digest, err
	}
	whole, err := registry.Get(ctx, registry.Tag(tag))
	if err != nil {
		return "", digest, err
	}
	return tag, whole.Digest, nil
}

// Manifest returns the manifest of an artifact. Of an index it is, as in Flux, the one for linux/amd64.
func (r Registry) Manifest(ctx context.Context, reference name.Reference) (*v1.Manifest, error) {
	descriptor, err := r.Get(ctx, reference)
	if err != nil {
		return nil, err
	}
	// For this retired type the client takes the registry's word for the digest, which would get around a signature.
	if descriptor.MediaType.IsSchema1() {
		return nil, errors.New("the manifest is of Docker's schema 1, whose digest cannot be checked")
	}
	if !descriptor.MediaType.IsIndex() {
		return v1.ParseManifest(bytes.NewReader(descriptor.Manifest))
	}
	list, err := v1.ParseIndexManifest(bytes.NewReader(descriptor.Manifest))
	if err != nil {
		return nil, err
	}
	for _, child := range list.Manifests {
		if child.Platform == nil || child.Platform.Satisfies(v1.Platform{OS: "linux", Architecture: "amd64"}) {
			return r.Manifest(ctx, r.Digest(child.Digest.String()))
		}
	}
	return &v1.Manifest{}, nil
}

// Blob opens a layer. Reading it to its end checks its digest.
func (r Registry) Blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.Layer(ctx, r.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}
