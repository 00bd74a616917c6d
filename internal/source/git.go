package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"
)

// Subject is the key of a commit's first line in a snapshot's metadata.
const Subject = "holdfast.dev/subject"

// Git is one ref of one repository.
type Git struct {
	URL    string
	Ref    sourcev1.GitRepositoryRef
	Ignore string
}

// Fetch resolves the ref, and returns have if that is still its revision.
// Otherwise it fetches the one commit into storage that it then throws away.
func (g Git) Fetch(ctx context.Context, f *Fetcher, have *Snapshot) (*Snapshot, error) {
	if parsed, err := url.Parse(g.URL); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("%w: spec.url must start with https:// or http:// and name a host", ErrURL)
	}
	storage := memory.NewStorage()
	remote := git.NewRemote(storage, &config.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{g.URL}})
	if have != nil {
		hash, err := g.resolve(ctx, remote)
		if err != nil {
			return nil, g.explain(err)
		}
		if g.revision(hash) == have.Revision {
			return have, nil
		}
	}
	commit, err := g.download(ctx, remote, storage)
	if err != nil {
		return nil, g.explain(err)
	}
	return g.snapshot(f, commit)
}

// Pinned returns the same source held at an earlier revision of it.
func (g Git) Pinned(revision string) Git {
	g.Ref = sourcev1.GitRepositoryRef{Commit: Hash(revision)}
	return g
}

// Repository identifies the repository, however its URL is spelled.
func (g Git) Repository() string {
	parsed, err := url.Parse(g.URL)
	if err != nil {
		return ""
	}
	return strings.ToLower(parsed.Hostname() + strings.TrimSuffix(strings.TrimSuffix(parsed.Path, "/"), ".git"))
}

// Line identifies the repository and the ref: sources on one line move together.
func (g Git) Line() string {
	return g.Repository() + " " + cmp.Or(g.Ref.Commit, g.refName().String())
}

func (g Git) refName() plumbing.ReferenceName {
	switch {
	case g.Ref.Name != "":
		return plumbing.ReferenceName(g.Ref.Name)
	case g.Ref.Tag != "":
		return plumbing.NewTagReferenceName(g.Ref.Tag)
	}
	return plumbing.NewBranchReferenceName(cmp.Or(g.Ref.Branch, "master"))
}

func (g Git) revision(hash plumbing.Hash) string {
	name := cmp.Or(g.Ref.Name, g.Ref.Tag, g.Ref.Branch, "master")
	if g.Ref.Commit != "" {
		name = g.Ref.Branch
	}
	return strings.TrimPrefix(name+"@sha1:"+hash.String(), "@")
}

func (g Git) resolve(ctx context.Context, remote *git.Remote) (plumbing.Hash, error) {
	if g.Ref.Commit != "" {
		return plumbing.NewHash(g.Ref.Commit), nil
	}
	refs, err := remote.ListContext(ctx, &git.ListOptions{PeelingOption: git.AppendPeeled})
	if err != nil {
		return plumbing.ZeroHash, err
	}
	// An annotated tag is listed twice; the second name leads to the commit.
	for _, name := range []plumbing.ReferenceName{g.refName() + "^{}", g.refName()} {
		if i := slices.IndexFunc(refs, func(ref *plumbing.Reference) bool { return ref.Name() == name }); i >= 0 {
			return refs[i].Hash(), nil
		}
	}
	return plumbing.ZeroHash, git.NoMatchingRefSpecError{}
}

const fetched = plumbing.ReferenceName("refs/holdfast/fetched")

func (g Git) download(ctx context.Context, remote *git.Remote, storage *memory.Storage) (*gitobject.Commit, error) {
	fetch := func(depth int, specs ...config.RefSpec) error {
		return remote.FetchContext(ctx, &git.FetchOptions{RefSpecs: specs, Depth: depth, Tags: git.NoTags})
	}
	if g.Ref.Commit != "" {
		if !plumbing.IsHash(g.Ref.Commit) {
			return nil, errors.New("spec.ref.commit must be all 40 digits of a commit")
		}
		// Not every server hands out a commit by its hash.
		if fetch(1, config.RefSpec("+"+g.Ref.Commit+":"+fetched.String())) != nil {
			if err := fetch(0, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
				return nil, err
			}
		}
		return gitobject.GetCommit(storage, plumbing.NewHash(g.Ref.Commit))
	}
	if err := fetch(1, config.RefSpec("+"+g.refName()+":"+fetched)); err != nil {
		return nil, err
	}
	ref, err := storage.Reference(fetched)
	if err != nil {
		return nil, err
	}
	if tag, err := gitobject.GetTag(storage, ref.Hash()); err == nil {
		return tag.Commit()
	}
	return gitobject.GetCommit(storage, ref.Hash())
}

func (g Git) snapshot(f *Fetcher, commit *gitobject.Commit) (*Snapshot, error) {
	files, err := commit.Files()
	if err != nil {
		return nil, err
	}
	var regular []*gitobject.File
	var rules ignoreRules
	err = files.ForEach(func(file *gitobject.File) error {
		if file.Mode != filemode.Symlink {
			regular = append(regular, file)
		}
		if len(regular) > MaxFiles {
			return fmt.Errorf("the commit has more than %d files; split the repository", MaxFiles)
		}
		if path.Base(file.Name) != sourceignore.IgnoreFile {
			return nil
		}
		text, err := file.Contents()
		rules.add(path.Dir(file.Name), text)
		return err
	})
	if err != nil {
		return nil, err
	}
	rules.add(".", g.Ignore)
	ignored := rules.matcher(true)
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	return f.build(g.revision(commit.Hash), map[string]string{Subject: fmt.Sprintf("%.200s", subject)}, func(content *builder) error {
		for _, file := range slices.DeleteFunc(regular, func(file *gitobject.File) bool { return ignored(file.Name) }) {
			reader, err := file.Reader()
			if err == nil {
				err = errors.Join(content.add(file.Name, reader), reader.Close())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// explain names the repository, without its password, and adds the remedy.
func (g Git) explain(err error) error {
	parsed, _ := url.Parse(g.URL) // Fetch has parsed it before
	credentials := parsed.User.String()
	parsed.User = nil
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return fmt.Errorf("%s: %w; check the URL and the credentials", parsed, ErrAccess)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("%s: no such repository; correct spec.url", parsed)
	case errors.Is(err, git.NoMatchingRefSpecError{}), errors.Is(err, transport.ErrEmptyRemoteRepository):
		return fmt.Errorf("%s has no %s; push it, or correct spec.ref", parsed, g.refName())
	case errors.Is(err, plumbing.ErrObjectNotFound):
		return fmt.Errorf("%s has no commit %s; push it, or correct spec.ref", parsed, g.Ref.Commit)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer within spec.timeout; check the server, or allow more time", parsed)
	}
	cause := err.Error()
	if credentials != "" {
		cause = strings.ReplaceAll(cause, credentials+"@", "")
	}
	return fmt.Errorf("cannot fetch %s: %s; check spec.url and the server", parsed, strings.TrimSpace(cause))
}
