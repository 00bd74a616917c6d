package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"

	"holdfast/internal/object"
)

// Subject is the key of a commit's first line in a snapshot's metadata.
const Subject = "holdfast.dev/subject"

// Git is one ref of one repository. Only URL is required.
type Git struct {
	// URL starts with https://, http:// or ssh://, or is of the form user@host:path.
	URL string
	Ref sourcev1.GitRepositoryRef
	// AnyRef, if set, replaces Ref. It is a tag, a branch, a full ref or a commit, and "" is the remote's HEAD.
	AnyRef *string

	Access Access
	SSH    SSH
	App    *GitHubApp
	Verify *GitVerification

	Ignore string
	// NoIgnore keeps every file, whatever .sourceignore and the defaults say.
	NoIgnore   bool
	Sparse     []string
	Submodules bool
	Include    []Include

	pin    string
	limits gitLimits
}

// Fetch resolves the ref, and returns have if a fetch would make the same again.
// Otherwise it fetches the one commit, or of a large repository what have lacks of it.
func (g Git) Fetch(ctx context.Context, f *Fetcher, have *Snapshot) (*Snapshot, error) {
	g.limits = cmp.Or(g.limits, gitLimits{download: MaxBytes, unpacked: maxGitUnpacked})
	snapshot, err := g.call(ctx, f, have)
	if errors.Is(err, errIncrement) && ctx.Err() == nil {
		// Have has given its store up, so this one starts from nothing.
		return g.call(ctx, f, have)
	}
	return snapshot, err
}

var errIncrement = errors.New("cannot fetch only the changes")

func (g Git) call(ctx context.Context, f *Fetcher, have *Snapshot) (*Snapshot, error) {
	remote, err := g.remote(ctx, f)
	if err != nil {
		return nil, err
	}
	defer remote.hangUp()
	snapshot, err := g.fetch(ctx, f, remote, have)
	if g.App != nil && errors.Is(err, ErrAccess) {
		f.tokens.drop(*g.App)
	}
	return snapshot, err
}

func (g Git) fetch(ctx context.Context, f *Fetcher, remote *gitRemote, have *Snapshot) (*Snapshot, error) {
	target, err := g.resolve(ctx, remote)
	if err != nil {
		return nil, err
	}
	recipe := g.recipe(target)
	if have != nil && have.recipe == recipe {
		return have, nil
	}
	var store *gitStore
	if have != nil {
		store = have.store.Swap(nil)
	}
	incremental := store != nil
	if !incremental {
		if store, err = newGitStore(f, g.limits.unpacked); err != nil {
			return nil, err
		}
	}
	snapshot, err := g.fill(ctx, f, remote, target, store)
	if err == nil && !g.Submodules && store.worthKeeping() {
		snapshot.store.Store(store)
	} else {
		store.close()
	}
	switch {
	case err != nil && incremental && ctx.Err() == nil:
		return nil, errIncrement
	case err != nil:
		return nil, err
	}
	snapshot.recipe = recipe
	return snapshot, nil
}

// fill completes the store, and makes the snapshot from it.
func (g Git) fill(ctx context.Context, f *Fetcher, remote *gitRemote, target gitTarget, store *gitStore) (*Snapshot, error) {
	if err := remote.download(ctx, target, store); err != nil {
		return nil, err
	}
	commit, err := g.trusted(store, target)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remote, err)
	}
	files, err := g.checkOut(ctx, remote, store, commit)
	if err != nil {
		return nil, err
	}
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	snapshot, err := f.build(target.revision(commit.Hash), map[string]string{Subject: fmt.Sprintf("%.200s", subject)}, files.fill)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remote, err)
	}
	snapshot.Committed = commit.Committer.When
	store.whole, store.firstSize = commit.Hash, cmp.Or(store.firstSize, store.size)
	return snapshot, nil
}

// trusted returns the target's commit, if it has the signatures that are asked for.
func (g Git) trusted(store *gitStore, target gitTarget) (*gitobject.Commit, error) {
	tag, commit, err := store.peel(target.hash)
	if err != nil {
		return nil, err
	}
	if g.pin != "" && commit.Hash != plumbing.NewHash(Hash(g.pin)) {
		return nil, fmt.Errorf("%w: the tag %s has moved since; resume the source", ErrVerification, target.label)
	}
	return commit, g.Verify.check(tag, commit)
}

// recipe digests all that decides what a snapshot holds, and whether it is accepted.
func (g Git) recipe(target gitTarget) string {
	parts := []any{target.label, target.hash.String(), g.pin, g.Verify, g.Ignore, g.NoIgnore, g.Sparse, g.Submodules}
	for _, include := range g.Include {
		parts = append(parts, include.Snapshot.Digest, include.From, include.To)
	}
	text, _ := json.Marshal(parts) // plain values always encode
	return object.Digest(text)
}

// Pinned returns the same source held at an earlier revision of it.
func (g Git) Pinned(revision string) Git {
	g.pin = revision
	return g
}

// Repository identifies the repository, however its URL is spelled.
func (g Git) Repository() string {
	parsed, err := parseGitURL(g.URL)
	if err != nil {
		return ""
	}
	return strings.ToLower(parsed.Hostname() + "/" + strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git"))
}

// Line identifies the repository and the ref: sources on one line move together.
func (g Git) Line() string {
	names, _ := g.candidates()
	return g.Repository() + " " + cmp.Or(g.commit(), strings.Join(names, " "), g.Ref.SemVer)
}
