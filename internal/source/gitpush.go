package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"
)

const (
	pushTries = 5
	// reviewPrefix is where Gerrit takes commits for review. It stores no ref there, and takes no other in the same push.
	reviewPrefix = "refs/for/"
)

// Push is a change to make to a repository.
type Push struct {
	// Branch is the full name of the branch to extend. If it does not exist, or is "", the commit follows the source's ref.
	Branch string
	// Also is a further ref to move to the commit.
	Also    string
	Options map[string]string

	Name, Email string
	Sign        Signer

	// Path is the part of the repository that Edit sees. After a lost race, Edit is called again on the newer commit.
	Path string
	Edit func(*Draft) (Edit, error)
	// Done is that of an earlier [Pushed] with the same edit. If nothing has moved since, nothing is downloaded.
	Done string
}

// Edit is the new content of files, by the names that [Draft.Each] gave. With none, there is no commit.
type Edit struct {
	Files   map[string][]byte
	Message string
}

// Pushed is how a push ended.
type Pushed struct {
	// Revision is that of the source's ref.
	Revision string
	// Commit is "" if there was nothing to change.
	Commit, Message string
	// Done is the commit that needs no further edit.
	Done string
}

var errRace = errors.New("others keep pushing first; it is tried again later")

// Push adds one commit. It only ever moves a ref forward, and only from the commit that it has seen there.
// If g.Verify is set, it builds on no commit that lacks the signature.
func (g Git) Push(ctx context.Context, f *Fetcher, push Push) (pushed Pushed, err error) {
	g.limits = cmp.Or(g.limits, gitLimits{download: MaxBytes, unpacked: maxGitUnpacked})
	remote, err := g.remote(ctx, f)
	if err != nil {
		return pushed, err
	}
	for range pushTries {
		if pushed, err = g.tryPush(ctx, remote, push); !errors.Is(err, errRace) {
			break
		}
	}
	if g.App != nil && errors.Is(err, ErrAccess) {
		f.tokens.drop(*g.App)
	}
	return pushed, err
}

func (g Git) tryPush(ctx context.Context, remote *gitRemote, push Push) (Pushed, error) {
	defer remote.hangUp()
	refs, err := remote.list(ctx)
	if err != nil {
		return Pushed{}, err
	}
	base, err := g.resolve(ctx, remote)
	if err != nil {
		return Pushed{}, err
	}
	pushed := Pushed{Revision: base.revision(cmp.Or(remote.advertised.Peeled[tagPrefix+base.label], base.hash))}
	base.hash = cmp.Or(refs[push.Branch], base.hash)
	if pushed.Done = base.hash.String(); pushed.Done == push.Done {
		return pushed, nil
	}
	store, err := newGitStore(remote.fetcher, g.limits.unpacked)
	if err != nil {
		return Pushed{}, err
	}
	defer store.close()
	if err := remote.download(ctx, base, store); err != nil {
		return Pushed{}, err
	}
	draft := &Draft{store: store, dir: rooted(push.Path), added: memory.NewStorage()}
	if draft.parent, err = g.trusted(store, base); err != nil {
		return Pushed{}, fmt.Errorf("%s: %w", remote, err)
	}
	edit, err := push.Edit(draft)
	if err != nil || len(edit.Files) == 0 {
		return pushed, err
	}
	commit, pack, err := draft.commit(edit, push)
	if err == nil {
		err = remote.checkForward(ctx, push.Also, refs[push.Also], draft)
	}
	if err == nil {
		err = remote.deliver(ctx, push, refs, commit, pack)
	}
	if err != nil {
		return Pushed{}, err
	}
	if pushed.Commit, pushed.Message = commit.String(), edit.Message; push.Branch != "" {
		pushed.Done = pushed.Commit
	}
	if names, _ := g.candidates(); g.commit() == "" && slices.Contains(names, push.Branch) {
		pushed.Revision = base.revision(commit)
	}
	return pushed, nil
}

// checkForward fails unless a ref's tip is in the draft's history. A server leaves that check to the client.
func (r *gitRemote) checkForward(ctx context.Context, ref string, tip plumbing.Hash, draft *Draft) error {
	if tip.IsZero() || tip == draft.parent.Hash {
		return nil
	}
	if _, err := r.list(ctx); err != nil {
		return err
	}
	if err := r.pack(ctx, []plumbing.Hash{draft.parent.Hash}, false, draft.store); err != nil {
		return r.explain(ctx, err)
	}
	seen := map[plumbing.Hash]bool{}
	for queue := slices.Clone(draft.parent.ParentHashes); len(queue) > 0; queue = queue[1:] {
		if queue[0] == tip {
			return nil
		}
		if commit := (&gitobject.Commit{}); !seen[queue[0]] && draft.store.decode(queue[0], commit) == nil {
			seen[queue[0]], queue = true, append(queue, commit.ParentHashes...)
		}
	}
	return fmt.Errorf("%s of %s has commits that the push would drop; merge them into the branch of spec.git.push, or delete that branch", ref, r)
}

// deliver moves the push's refs from where they were seen to the commit.
func (r *gitRemote) deliver(ctx context.Context, push Push, seen map[string]plumbing.Hash, commit plumbing.Hash, pack []byte) error {
	rounds := [][]string{{push.Branch, push.Also}}
	if strings.HasPrefix(push.Also, reviewPrefix) {
		// Once the branch has the commit, a review that failed would not be asked for again.
		rounds = [][]string{{push.Also}, {push.Branch}}
	}
	for _, refs := range rounds {
		var commands []*packp.Command
		for _, ref := range refs {
			if ref != "" {
				commands = append(commands, &packp.Command{Name: plumbing.ReferenceName(ref), Old: seen[ref], New: commit})
			}
		}
		if commands == nil {
			continue
		}
		if err := r.send(ctx, commands, push.Options, pack); err != nil {
			if err = r.whyNotSent(ctx, commands, plainCause(err)); err != nil {
				return err
			}
		}
	}
	return nil
}

// whyNotSent tells a lost race from a refusal by where the refs are now, since servers word them as they like.
// It returns nil if only the answer was lost.
func (r *gitRemote) whyNotSent(ctx context.Context, commands []*packp.Command, cause error) error {
	r.hangUp()
	now, err := r.list(ctx)
	arrived := err == nil
	for _, command := range commands {
		tip := now[command.Name.String()]
		if arrived = arrived && tip == command.New; err == nil && tip != command.Old && tip != command.New {
			return fmt.Errorf("%s of %s: %w", command.Name, r, errRace)
		}
	}
	switch _, isThrottled := errors.AsType[Throttled](cause); {
	case arrived:
		return nil
	case errors.Is(cause, transport.ErrAuthenticationRequired), errors.Is(cause, transport.ErrAuthorizationFailed):
		return fmt.Errorf("cannot push to %s: %w; give the GitRepository credentials that may write", r, ErrAccess)
	case isThrottled, ctx.Err() != nil:
		return r.explain(ctx, cause)
	}
	return fmt.Errorf("cannot push to %s: %w; check that the credentials may write, and the rules of the branch", r, cause)
}

// pushSession is one conversation with git-receive-pack.
type pushSession interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	ReceivePack(context.Context, *packp.ReferenceUpdateRequest) (*packp.ReportStatus, error)
	Close() error
}

func (r *gitRemote) dialToPush(ctx context.Context) (pushSession, error) {
	if r.address.Scheme == "ssh" {
		return r.dialSSH(ctx, transport.ReceivePackServiceName)
	}
	client, endpoint, err := r.overHTTP()
	if err != nil {
		return nil, err
	}
	return client.NewReceivePackSession(endpoint, nil)
}

func (r *gitRemote) send(ctx context.Context, commands []*packp.Command, options map[string]string, pack []byte) error {
	session, err := r.dialToPush(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	offered, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return err
	}
	for _, command := range commands {
		// The server compares them again, under its lock.
		if offered.References[command.Name.String()] != command.Old {
			return fmt.Errorf("%s is not where it was", command.Name)
		}
	}
	request := packp.NewReferenceUpdateRequestFromCapabilities(offered.Capabilities)
	request.Commands, request.Packfile = commands, io.NopCloser(bytes.NewReader(pack))
	// Neither capability takes a value, so Set cannot fail.
	if len(commands) > 1 {
		if !offered.Capabilities.Supports(capability.Atomic) {
			return errors.New("the server cannot move two refs at once; set only one of branch and refspec in spec.git.push")
		}
		_ = request.Capabilities.Set(capability.Atomic)
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if !offered.Capabilities.Supports(capability.PushOptions) {
			return errors.New("the server takes no spec.git.push.options")
		}
		_ = request.Capabilities.Set(capability.PushOptions)
		request.Options = append(request.Options, &packp.Option{Key: key, Value: options[key]})
	}
	report, err := session.ReceivePack(ctx, request)
	if err == nil && (report == nil || len(report.CommandStatuses) < len(commands)) {
		return errors.New("the server does not say whether it took the commit")
	}
	return err
}
