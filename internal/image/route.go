package image

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"
)

const branchPrefix = "refs/heads/"

// Route says where a commit goes, in full names of refs. One of the two may be "".
type Route struct {
	// Branch is the one that the commit extends, and Also is the target of a refspec.
	Branch, Also string
}

// BranchOf returns the full name of the branch that a ref follows, or "" if it follows none.
func BranchOf(ref sourcev1.GitRepositoryRef) string {
	switch {
	case ref.Commit == "" && strings.HasPrefix(ref.Name, branchPrefix):
		return ref.Name
	case ref.Commit+ref.Name+ref.Tag+ref.SemVer != "":
		return ""
	}
	return branchPrefix + cmp.Or(ref.Branch, "master")
}

// RouteOf reads spec.git.push. A refspec without a branch leaves the branch that is checked out alone.
func RouteOf(checkout sourcev1.GitRepositoryRef, push automationv1.PushSpec) (Route, error) {
	route := Route{Branch: BranchOf(checkout)}
	if push.Branch != "" {
		route.Branch = branchPrefix + push.Branch
	}
	if push.Refspec != "" {
		from, to, hasTarget := strings.Cut(push.Refspec, ":")
		if !hasTarget || to == "HEAD" || from != "HEAD" && fullName(from) != route.Branch {
			return Route{}, fmt.Errorf("spec.git.push.refspec %q does not lead from the new commit to a ref; write it like HEAD:refs/heads/NAME", push.Refspec)
		}
		switch to = fullName(to); {
		case push.Branch == "" && strings.HasPrefix(to, branchPrefix), to == route.Branch:
			route.Branch = to
		case push.Branch == "":
			route = Route{Also: to}
		default:
			route.Also = to
		}
	}
	if route == (Route{}) {
		return route, errors.New("what is checked out is not a branch; name one in spec.git.push.branch")
	}
	for _, name := range []string{route.Branch, route.Also} {
		if name != "" && plumbing.ReferenceName(name).Validate() != nil {
			return Route{}, fmt.Errorf("%q cannot be the name of a ref; correct spec.git", name)
		}
	}
	return route, nil
}

func fullName(ref string) string {
	if strings.HasPrefix(ref, "refs/") {
		return ref
	}
	return branchPrefix + ref
}

func (r Route) String() string {
	branch := strings.TrimPrefix(r.Branch, branchPrefix)
	if r.Branch != "" && r.Also != "" {
		return branch + " and " + r.Also
	}
	return branch + r.Also
}
