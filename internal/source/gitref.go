package source

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"

	"holdfast/internal/refusal"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// gitTarget is what a ref leads to.
type gitTarget struct {
	// label is what a revision has before its @.
	label string
	// hash is that of a commit, or of an annotated tag.
	hash plumbing.Hash
}

func (t gitTarget) revision(commit plumbing.Hash) string {
	return strings.TrimPrefix(t.label+"@sha1:"+commit.String(), "@")
}

// resolve asks the server what the ref is now. A commit needs no asking.
func (g Git) resolve(ctx context.Context, remote *gitRemote) (gitTarget, error) {
	if g.pin != "" {
		g = g.atPin()
	}
	if commit := g.commit(); commit != "" {
		if refused := refusal.Commit(commit); refused != nil {
			return gitTarget{}, fmt.Errorf("%s; write it out", refused)
		}
		return gitTarget{g.Ref.Branch, plumbing.NewHash(commit)}, nil
	}
	refs, err := remote.list(ctx)
	if err != nil {
		return gitTarget{}, err
	}
	target, err := g.pick(refs)
	if err != nil {
		return gitTarget{}, fmt.Errorf("%s %w", remote, err)
	}
	return target, nil
}

// atPin names the pinned commit, or its tag if that has to be verified.
func (g Git) atPin() Git {
	label, _, labelled := strings.Cut(g.pin, "@sha1:")
	switch {
	case !labelled || !g.Verify.needsTag():
		g.AnyRef, g.Ref.Commit = nil, Hash(g.pin)
	case g.Ref.Name == "":
		g.Ref.Tag = label
	}
	return g
}

func (g Git) commit() string {
	if g.AnyRef == nil {
		return g.Ref.Commit
	}
	if plumbing.IsHash(*g.AnyRef) {
		return *g.AnyRef
	}
	return ""
}

// candidates lists the full names that the ref may have, best first, and none for a range.
// A tag wins over a range, as in Flux's code, though its documentation has it the other way.
func (g Git) candidates() (names []string, label string) {
	switch ref := g.Ref; {
	case g.AnyRef != nil && *g.AnyRef == "":
		return []string{"HEAD"}, "HEAD"
	case g.AnyRef != nil:
		name := *g.AnyRef
		return []string{name, "refs/" + name, tagPrefix + name, branchPrefix + name}, name
	case ref.Name != "":
		return []string{strings.TrimSuffix(ref.Name, "^{}")}, ref.Name
	case ref.Tag != "":
		return []string{tagPrefix + ref.Tag}, ref.Tag
	case ref.SemVer != "":
		return nil, ""
	}
	branch := cmp.Or(g.Ref.Branch, "master")
	return []string{branchPrefix + branch}, branch
}

// pick finds the ref among a server's. Its error goes on from the repository's name.
func (g Git) pick(refs map[string]plumbing.Hash) (gitTarget, error) {
	names, label := g.candidates()
	if names == nil {
		tag, err := newest(versionTags(refs), g.Ref.SemVer, "")
		if err != nil {
			return gitTarget{}, fmt.Errorf("has no tag for spec.ref.semver: %w", err)
		}
		return gitTarget{tag, refs[tagPrefix+tag]}, nil
	}
	for _, name := range names {
		if hash, found := refs[name]; found {
			return gitTarget{label, hash}, nil
		}
	}
	if g.AnyRef != nil {
		return gitTarget{}, fmt.Errorf("has no branch or tag %s; push it, correct the ref, or give all 40 digits of a commit", label)
	}
	return gitTarget{}, fmt.Errorf("has no %s; push it, or correct spec.ref", names[0])
}

// versionTags lists the tags that are whole versions. As in Flux, v1 and 2024 are not.
func versionTags(refs map[string]plumbing.Hash) (tags []string) {
	for name := range refs {
		if tag, isTag := strings.CutPrefix(name, tagPrefix); isTag {
			if _, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v")); err == nil {
				tags = append(tags, tag)
			}
		}
	}
	return tags
}
