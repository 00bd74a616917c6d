package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/sync/errgroup"
)

const (
	// largestPage bounds one page of a listing, and a bucket's .sourceignore.
	largestPage    = 16 << 20
	objectsAtATime = 16
)

// Bucket is a bucket of a server that speaks S3.
type Bucket struct {
	Endpoint, Name, Region, Prefix string
	Ignore                         string
	Insecure                       bool
	// Without keys, requests are anonymous. No other credentials are ever looked for.
	AccessKey, SecretKey string
	// Access has only the certificates and the proxy.
	Access Access
}

// listing has the objects of a bucket by the name of their file.
type listing map[string]listed

type listed struct{ key, etag string }

// Fetch lists the bucket, and returns have if that is still its revision.
func (b Bucket) Fetch(ctx context.Context, f *Fetcher, have *Snapshot) (*Snapshot, error) {
	client, err := b.open(f)
	if err != nil {
		return nil, err
	}
	rules, err := b.rules(ctx, client)
	if err != nil {
		return nil, b.explain(err)
	}
	objects, err := b.list(ctx, client, rules)
	if err != nil {
		return nil, b.explain(err)
	}
	revision := objects.revision()
	if have != nil && have.Revision == revision {
		return have, nil
	}
	snapshot, err := f.build(revision, nil, func(content *builder) error { return b.download(ctx, client, objects, content) })
	if err != nil {
		return nil, b.explain(err)
	}
	return snapshot, nil
}

func (b Bucket) open(f *Fetcher) (minio.Core, error) {
	origin := &url.URL{Scheme: "https", Host: b.Endpoint}
	if b.Insecure {
		origin.Scheme = "http"
	}
	// The bucket's name may become part of the host's. The client follows no redirect.
	b.Access.Anywhere = true
	transport, err := f.transport(b.Access, origin)
	if err != nil {
		return minio.Core{}, err
	}
	client, err := minio.New(b.Endpoint, &minio.Options{
		Creds: credentials.NewStaticV4(b.AccessKey, b.SecretKey, ""), Secure: !b.Insecure, Region: b.Region, Transport: bucketTransport{transport}, MaxRetries: 2,
	})
	if err != nil {
		return minio.Core{}, fmt.Errorf("%w: write spec.endpoint like s3.example.com:9000, with no scheme and no path", ErrURL)
	}
	return minio.Core{Client: client}, nil
}

// bucketTransport takes objects as they are stored, and bounds the answers that the client decodes in memory.
type bucketTransport struct{ http.RoundTripper }

func (t bucketTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept-Encoding", "identity")
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil && request.URL.RawQuery != "" {
		response.Body = struct {
			io.Reader
			io.Closer
		}{limit(response.Body, largestPage), response.Body}
	}
	return response, err
}

func (b Bucket) list(ctx context.Context, client minio.Core, rules ignoreRules) (listing, error) {
	// As in Flux, nothing is left out of a bucket by default.
	objects, ignored, size := listing{}, sourceignore.NewMatcher(rules.patterns), int64(0)
	options := minio.ListObjectsOptions{Prefix: b.Prefix, Recursive: true, UseV1: s3utils.IsGoogleEndpoint(*client.EndpointURL())}
	for object := range client.ListObjectsIter(ctx, b.Name, options) {
		if object.Err != nil {
			return nil, object.Err
		}
		if strings.HasSuffix(object.Key, "/") || object.Key == sourceignore.IgnoreFile || ignored.Match(strings.Split(object.Key, "/"), false) {
			continue
		}
		name := path.Clean(strings.TrimLeft(object.Key, "/"))
		if other, taken := objects[name]; taken && other.key != object.Key {
			return nil, fmt.Errorf("the keys %q and %q name one file, so one has to go", other.key, object.Key)
		}
		objects[name] = listed{object.Key, object.ETag}
		if size += object.Size; size > MaxBytes || len(objects) > MaxFiles {
			return nil, fmt.Errorf("it is %w of %d MiB or %d files; leave some out with spec.prefix or spec.ignore", errLimit, MaxBytes>>20, MaxFiles)
		}
	}
	// The client ends a listing without a word when time runs out, and half a listing would prune the other half.
	return objects, ctx.Err()
}

// rules reads the .sourceignore at the top of the bucket, whatever the prefix, and then the spec's patterns.
func (b Bucket) rules(ctx context.Context, client minio.Core) (rules ignoreRules, err error) {
	var text []byte
	body, _, _, err := client.GetObject(ctx, b.Name, sourceignore.IgnoreFile, minio.GetObjectOptions{})
	if err == nil {
		defer body.Close()
		text, err = io.ReadAll(limit(body, largestPage))
	} else if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = nil
	}
	rules.add(".", string(text))
	rules.add(".", b.Ignore)
	return rules, err
}

// revision is Flux's: a digest of the keys and their ETags.
func (l listing) revision() string {
	sum := sha256.New()
	for _, object := range slices.SortedFunc(maps.Values(l), func(a, b listed) int { return strings.Compare(a.key, b.key) }) {
		_, _ = fmt.Fprintf(sum, "%s %s\n", object.key, object.etag) // a hash takes every write
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// download overlaps the waits for objects, and stores them one at a time.
func (b Bucket) download(ctx context.Context, client minio.Core, objects listing, content *builder) error {
	var storing sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objectsAtATime)
	for name, object := range objects {
		group.Go(func() error {
			body, err := b.get(ctx, client, object)
			if err != nil {
				return err
			}
			defer body.Close()
			storing.Lock()
			defer storing.Unlock()
			return content.add(name, body)
		})
	}
	return group.Wait()
}

var errChanged = errors.New("it changed while it was being read; it is read again shortly")

// get opens an object only as it was listed, so that the files are those of the revision.
func (b Bucket) get(ctx context.Context, client minio.Core, object listed) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if options.SetMatchETag(object.etag) != nil {
		return nil, errors.New("the listing has no ETags, so a change could not be seen")
	}
	body, info, _, err := client.GetObject(ctx, b.Name, object.key, options)
	if code := minio.ToErrorResponse(err).Code; code == minio.PreconditionFailed || code == minio.NoSuchKey {
		return nil, errChanged
	} else if err == nil && info.ETag != "" && info.ETag != object.etag {
		// Not every server heeds If-Match.
		return nil, errors.Join(errChanged, body.Close())
	}
	return body, err
}

func (b Bucket) explain(err error) error {
	what := fmt.Sprintf("the bucket %s at %s", b.Name, b.Endpoint)
	switch refusal := minio.ToErrorResponse(err); {
	case errors.Is(err, errChanged):
		return fmt.Errorf("%s: %w", what, err)
	case refusal.Code == minio.NoSuchBucket:
		return fmt.Errorf("%s does not exist; create it, or correct spec.bucketName", what)
	case refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden:
		err = ErrAccess
	case refusal.StatusCode != 0:
		// The server's own words may hold a key, or the ID of the request.
		err = fmt.Errorf("it answers %d, %.60s", refusal.StatusCode, refusal.Code)
	}
	return explain(what, err)
}
