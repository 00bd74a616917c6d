package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

func init() {
	// Azure DevOps serves only clients that offer multi_ack. go-git hides it because it
	// cannot negotiate that way, but a fetch of one round does not negotiate. It also hides
	// thin-pack, without which a shallow fetch gets every file again.
	transport.UnsupportedCapabilities = nil
}

const (
	// maxGitRefs bounds the list of refs, which is held in memory.
	maxGitRefs = 128 << 20
	// maxGitUnpacked is above MaxBytes, since it also counts ignored files and history.
	maxGitUnpacked = 4 << 30
)

type gitLimits struct{ download, unpacked int64 }

// gitSession is one conversation with git-upload-pack: the refs, and then at most one pack.
type gitSession interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// gitRemote is a repository and the way to it. Its errors name it.
type gitRemote struct {
	fetcher *Fetcher
	address *url.URL
	// origin is the source's own URL, whose host alone is shown access and ssh.
	origin *url.URL
	access Access
	ssh    SSH
	most   int64

	session    gitSession
	advertised *packp.AdvRefs
}

func (g Git) remote(ctx context.Context, f *Fetcher) (*gitRemote, error) {
	address, err := parseGitURL(g.URL)
	if err != nil {
		return nil, err
	}
	r := &gitRemote{fetcher: f, address: address, origin: address, access: g.Access, ssh: g.SSH, most: g.limits.download}
	if g.App == nil {
		return r, nil
	}
	if address.Scheme == "ssh" {
		return nil, fmt.Errorf("%w: a GitHub App needs an https:// URL", ErrURL)
	}
	r.access.Username, r.access.BearerToken = "x-access-token", ""
	r.access.Password, err = g.App.Token(ctx, f, g.Access, address)
	return r, err
}

var scpLike = regexp.MustCompile(`^(?:([^@/:]+)@)?([^@/:]+):([^@]+)$`)

// parseGitURL also takes user@host:path, whose path it leaves relative.
func parseGitURL(text string) (*url.URL, error) {
	if match := scpLike.FindStringSubmatch(text); match != nil && !strings.Contains(text, "://") {
		return &url.URL{Scheme: "ssh", User: url.User(match[1]), Host: match[2], Path: match[3]}, nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"https", "http", "ssh"}, parsed.Scheme) {
		return nil, fmt.Errorf("%w: it must be like https://host/path or ssh://user@host/path", ErrURL)
	}
	return parsed, nil
}

// submodule returns the remote at a URL from .gitmodules.
func (r *gitRemote) submodule(text string) (sub *gitRemote, err error) {
	sub = new(*r)
	sub.session, sub.advertised = nil, nil
	if strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../") {
		sub.address = &url.URL{Scheme: r.address.Scheme, User: r.address.User, Host: r.address.Host, Path: path.Join(r.address.Path, text)}
	} else {
		sub.address, err = parseGitURL(text)
	}
	return sub, err
}

func (r *gitRemote) String() string { return shown(r.address) }

func (r *gitRemote) dial(ctx context.Context) (gitSession, error) {
	if r.address.Scheme == "ssh" {
		if !strings.EqualFold(r.address.Hostname(), r.origin.Hostname()) || r.origin.Scheme == "ssh" && sshAddress(r.address) != sshAddress(r.origin) {
			return nil, fmt.Errorf("%w: the SSH key is only for %s, so fetch this with a GitRepository of its own and spec.include", ErrAccess, r.origin.Host)
		}
		return r.dialSSH(ctx, transport.UploadPackServiceName)
	}
	client, endpoint, err := r.overHTTP()
	if err != nil {
		return nil, err
	}
	return client.NewUploadPackSession(endpoint, nil)
}

func (r *gitRemote) overHTTP() (transport.Transport, *transport.Endpoint, error) {
	access, origin := r.access, r.origin
	if origin.Scheme == "ssh" || !sameHost(r.address, origin) {
		access, origin = Access{CA: access.CA, Proxy: access.Proxy}, r.address
	}
	origin, err := parseHTTP(origin.String(), &access)
	if err != nil {
		return nil, nil, err
	}
	guarded, err := r.fetcher.transport(access, origin)
	if err != nil {
		return nil, nil, err
	}
	endpoint, err := transport.NewEndpoint(strings.TrimSuffix(shown(r.address), "/"))
	return githttp.NewClient(&http.Client{Transport: boundedAnswers{guarded, r.most}}), endpoint, err
}

// boundedAnswers limits each answer, since go-git reads whatever it is sent.
type boundedAnswers struct {
	next http.RoundTripper
	most int64
}

func (b boundedAnswers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := limit(response.Body, b.most)
	if response.StatusCode != http.StatusOK {
		body = io.LimitReader(body, 4<<10)
	} else if request.Method == http.MethodGet {
		body = limit(body, maxGitRefs)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return response, nil
}

func (r *gitRemote) hangUp() {
	if r.session != nil {
		_ = r.session.Close() // all that was wanted has been read
	}
	r.session, r.advertised = nil, nil
}

// list returns the server's refs, and leaves the session open for a download.
func (r *gitRemote) list(ctx context.Context) (map[string]plumbing.Hash, error) {
	if r.session == nil {
		session, err := r.dial(ctx)
		if err != nil {
			return nil, r.explain(ctx, err)
		}
		r.session = session
		r.advertised, err = session.AdvertisedReferencesContext(ctx)
		if errors.Is(err, transport.ErrEmptyRemoteRepository) || errors.Is(err, packp.ErrEmptyAdvRefs) {
			r.advertised = packp.NewAdvRefs()
		} else if err != nil {
			r.hangUp()
			return nil, r.explain(ctx, err)
		}
		if head := r.advertised.Head; head != nil {
			r.advertised.References["HEAD"] = *head
		}
	}
	return r.advertised.References, nil
}

// download stores the target and its files. Not every server hands out a commit by
// its hash, so the second try is for the history of its branch, or of everything.
func (r *gitRemote) download(ctx context.Context, target gitTarget, store *gitStore) error {
	refs, err := r.list(ctx)
	if err != nil {
		return err
	}
	err = r.pack(ctx, []plumbing.Hash{target.hash}, true, store)
	advertised := slices.Contains(slices.Collect(maps.Values(refs)), target.hash)
	if err != nil && !advertised && ctx.Err() == nil && !errors.Is(err, errLimit) {
		if refs, err = r.list(ctx); err != nil {
			return err
		}
		err = r.pack(ctx, tips(refs, target.label), false, store)
	}
	if err != nil {
		return r.explain(ctx, err)
	}
	if _, found := store.objects[target.hash]; !found {
		return fmt.Errorf("%s has no commit %s; push it, or correct the reference to it", r, target.hash)
	}
	return nil
}

// tips returns the tip of a branch, or those of all branches and tags if there is no such branch.
func tips(refs map[string]plumbing.Hash, branch string) (hashes []plumbing.Hash) {
	if hash, found := refs[branchPrefix+branch]; found {
		return []plumbing.Hash{hash}
	}
	for name, hash := range refs {
		if strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix) {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// pack fetches objects, which ends the session.
func (r *gitRemote) pack(ctx context.Context, wants []plumbing.Hash, shallow bool, store *gitStore) error {
	defer r.hangUp()
	if len(wants) == 0 {
		return nil
	}
	offered := r.advertised.Capabilities
	request := packp.NewUploadPackRequestFromCapabilities(offered)
	request.Wants = wants
	if store.whole.IsZero() || !shallow || !offered.Supports(capability.Shallow) {
		request.Capabilities.Delete(capability.ThinPack)
	} else {
		request.Haves, request.Shallows = []plumbing.Hash{store.whole}, []plumbing.Hash{store.whole}
	}
	// Neither capability takes a value, so Set cannot fail.
	if offered.Supports(capability.NoProgress) {
		_ = request.Capabilities.Set(capability.NoProgress)
	}
	if shallow && offered.Supports(capability.Shallow) {
		_ = request.Capabilities.Set(capability.Shallow)
		request.Depth = packp.DepthCommits(1)
	}
	response, err := r.session.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer response.Close()
	var stream io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) || request.Capabilities.Supports(capability.Sideband) {
		stream = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	return store.unpack(ctx, stream)
}

// explain names the repository, without its password, and adds the remedy.
func (r *gitRemote) explain(ctx context.Context, err error) error {
	switch err = plainCause(err); {
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		err = ErrAccess
	case errors.Is(err, ErrAccess):
		return fmt.Errorf("%s: %w", r, err)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("%s: no such repository; correct spec.url", r)
	}
	return explain(r.String(), err)
}

// plainCause takes go-git's wrapping off an error, and the body off an answer.
func plainCause(err error) error {
	if wrapped, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = wrapped.Err
	}
	if answer, answered := errors.AsType[*githttp.Err](err); answered {
		return fmt.Errorf("it answers %s", answer.Response.Status)
	}
	return err
}
