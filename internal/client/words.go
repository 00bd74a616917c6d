package client

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/object"
)

// The command line and the web page say these things in the same words.

// Verdict sums a status up in one sentence.
func (s Status) Verdict() string {
	live, objects := 0, 0
	for _, unit := range s.Units {
		if objects += unit.Objects; unit.State == Live {
			live++
		}
	}
	subject := "What was last applied"
	if revisions := distinctRevisions(s.Sources); len(revisions) > 0 {
		subject = object.Join(revisions, ", ", 3)
	}
	if asked := fmt.Sprintf("%.7s", s.Commit); !strings.HasPrefix(subject, asked) {
		subject = asked
	}
	if s.State == Live {
		return fmt.Sprintf("%s is live: %s, %s, no drift.", subject, Count(live, "unit"), Count(objects, "object"))
	}
	return fmt.Sprintf("%s is NOT live everywhere: %d of %s.", subject, live, Count(len(s.Units), "unit"))
}

func distinctRevisions(sources []Source) []string {
	var revisions []string
	seen := map[string]bool{}
	// The versions of charts are no news beside a commit.
	git := slices.ContainsFunc(sources, func(from Source) bool { return IsCommit(from.Revision) })
	for _, from := range sources {
		if text := from.Describe(); from.Revision != "" && !seen[text] && IsCommit(from.Revision) == git {
			seen[text], revisions = true, append(revisions, text)
		}
	}
	return revisions
}

// Describe gives a source's revision, with the subject of a commit.
func (s Source) Describe() string {
	if s.Subject == "" {
		return Short(s.Revision)
	}
	return fmt.Sprintf("%s %q", Short(s.Revision), s.Subject)
}

// Count gives a number with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Name is a target that names the object.
func Name(id object.ID) string {
	kind := map[string]string{object.Kustomization.Kind: "ks", object.HelmRelease.Kind: "hr"}[id.Kind]
	return path.Join(cmp.Or(kind, strings.ToLower(id.Kind)), id.Namespace, id.Name)
}

// NextStep says what to do about a unit that has failed.
func (u Unit) NextStep() string {
	switch u.Reason {
	case meta.ArtifactFailedReason, "SourceNotReady", meta.ReconciliationSucceededReason, helmv2.InstallSucceededReason, helmv2.UpgradeSucceededReason:
		return "mend the source or the reference to it, and run: holdfast sync " + Name(u.ID)
	case meta.HealthCheckFailedReason:
		return "fix and push, or go back with: holdfast rollback " + Name(u.ID)
	}
	return "fix and push; check first with: holdfast diff " + Name(u.ID)
}
