package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const maxTags = 1_000_000

// Image is a repository of container images, of which only tags and digests are read.
type Image struct {
	// Name has all that the spec may leave out, as in index.docker.io/library/alpine.
	Name, Host string
	oci        OCI
}

// Image returns the repository that an ImageRepository names.
func (k *Keyring) Image(r *reflectorv1.ImageRepository) Image {
	spec := r.Spec
	repository, err := name.NewRepository(spec.Image)
	if err != nil || strings.Contains(spec.Image, "://") {
		k.Err = fmt.Errorf("%w: write spec.image like registry.example.com/team/app, with no scheme, tag or digest", ErrURL)
		return Image{}
	}
	return Image{repository.Name(), repository.RegistryStr(), OCI{
		URL: sourcev1.OCIRepositoryPrefix + repository.Name(), Insecure: spec.Insecure,
		Access: k.Access(spec.SecretRef, spec.CertSecretRef, spec.ProxySecretRef), Logins: k.logins(spec.SecretRef, spec.ServiceAccountName),
	}}
}

// Tags returns every tag, or else an error and none.
func (i Image) Tags(ctx context.Context, f *Fetcher) ([]string, error) {
	registry, err := i.oci.open(f)
	if err != nil {
		return nil, err
	}
	tags, err := registry.allTags(ctx)
	if isMissing(err) {
		return nil, fmt.Errorf("there is no image %s; push it, or correct spec.image", i.Name)
	} else if err != nil {
		return nil, i.oci.explain(err)
	}
	return tags, nil
}

// allTags asks for no size of page: some registries refuse one, and some cut the list off at it.
func (r Registry) allTags(ctx context.Context) (tags []string, err error) {
	puller, err := remote.NewPuller(append(r.options, remote.WithPageSize(0))...)
	if err != nil {
		return nil, err
	}
	pages, err := puller.Lister(ctx, r.Repository)
	if err != nil {
		return nil, err
	}
	for seen := map[string]bool{}; pages.HasNext(); {
		page, err := nextPage(ctx, pages)
		if err != nil {
			return nil, err
		}
		if tags = append(tags, page.Tags...); len(tags) > maxTags {
			return nil, fmt.Errorf("the list is %w of %d tags; delete some", errLimit, maxTags)
		}
		if seen[page.Next] {
			return nil, errors.New("its pages of tags go round in a circle")
		}
		seen[page.Next] = true
	}
	return tags, nil
}

// nextPage sits out a pause that ends in time. Starting over, a long list might never get past a rate limit.
func nextPage(ctx context.Context, pages *remote.Lister) (*remote.Tags, error) {
	for before := *pages; ; *pages = before {
		page, err := pages.Next(ctx)
		throttled, isThrottled := errors.AsType[Throttled](err)
		if deadline, ends := ctx.Deadline(); !isThrottled || ends && deadline.Before(throttled.Until) {
			return page, err
		}
		select {
		case <-time.After(time.Until(throttled.Until)):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// Digest returns what a tag points to now.
func (i Image) Digest(ctx context.Context, f *Fetcher, tag string) (string, error) {
	i.oci.Ref.Tag = tag
	registry, err := i.oci.open(f)
	if err != nil {
		return "", err
	}
	_, digest, err := i.oci.resolve(ctx, registry)
	if err != nil {
		return "", i.oci.explain(err)
	}
	return digest.String(), nil
}
