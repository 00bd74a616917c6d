package e2e

import (
	"fmt"
	"slices"
	"strings"
)

// bootstrap applies the GitRepository "repo" for $REPO, and the Kustomization
// "root" for a path in it. It does not wait for them.
func (s *script) bootstrap(args []string) error {
	path, ok := optional(args, "./")
	if !ok {
		return errUsage
	}
	return s.sandbox.Bootstrap(s.ctx, s.namespace, s.Getenv("REPO"), path)
}

// fetch has a GitRepository checked now, and waits until it has been.
func (s *script) fetch(args []string) error {
	namespace, args := s.cutNamespace(args)
	name, ok := optional(args, "repo")
	if !ok {
		return errUsage
	}
	return s.sandbox.Reconcile(s.ctx, Ref{namespace, "gitrepositories", name})
}

// await waits until an object is as described; see [parseExpectation].
func (s *script) await(args []string) error {
	ref, want, err := s.cutRef(args)
	if err != nil {
		return err
	}
	return s.sandbox.Await(s.ctx, ref, want...)
}

// check is await with no waiting. "! check" demands the opposite.
func (s *script) check(args []string) error {
	ref, want, err := s.cutRef(args)
	if err != nil {
		return err
	}
	return s.sandbox.Check(s.ctx, ref, want...)
}

// capture sets a variable to a field of an object. The field must be there, or
// comparing with it later would prove nothing.
func (s *script) capture(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	ref, rest, err := s.cutRef(args[1:])
	if err != nil || len(rest) != 1 {
		return errUsage
	}
	read, err := parsePath(rest[0])
	if err != nil {
		return err
	}
	object, err := s.sandbox.Get(s.ctx, ref)
	if err != nil {
		return err
	}
	value, err := read(object)
	if err != nil {
		return err
	}
	if value == "" {
		return fmt.Errorf("%s has no %s; await it first", ref, rest[0])
	}
	s.Setenv(args[0], value)
	s.Logf("[%s=%s]", args[0], value)
	return nil
}

// revisions waits until a release has exactly these revisions, oldest first.
func (s *script) revisions(args []string) error {
	namespace, args := s.cutNamespace(args)
	if len(args) == 0 {
		return errUsage
	}
	release, want := args[0], args[1:]
	return Eventually(func() error {
		got, err := s.sandbox.Revisions(s.ctx, namespace, release)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the revisions of %s are %v, want %v", release, got, want)
		}
		return err
	})
}

// cutNamespace takes a leading "-n NAMESPACE" off args. The default is $NS.
func (s *script) cutNamespace(args []string) (namespace string, rest []string) {
	if len(args) >= 2 && args[0] == "-n" {
		return args[1], args[2:]
	}
	return s.namespace, args
}

// cutRef takes a leading "[-n NAMESPACE] KIND/NAME" off args.
func (s *script) cutRef(args []string) (Ref, []string, error) {
	namespace, args := s.cutNamespace(args)
	if len(args) == 0 {
		return Ref{}, nil, errUsage
	}
	kind, name, _ := strings.Cut(args[0], "/")
	if kind == "" || name == "" {
		return Ref{}, nil, errUsage
	}
	return Ref{namespace, kind, name}, args[1:], nil
}
