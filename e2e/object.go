package e2e

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// A Ref names an object. Kind is spelled in any way that kubectl accepts, and
// Namespace is ignored if that kind has none.
type Ref struct{ Namespace, Kind, Name string }

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// Get reads an object.
func (s *Sandbox) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	objects, err := s.objects(ref)
	if err != nil {
		return nil, err
	}
	return objects.Get(ctx, ref.Name, metav1.GetOptions{})
}

// Await waits until an object is as want says; see [parseExpectation].
func (s *Sandbox) Await(ctx context.Context, ref Ref, want ...string) error {
	return Eventually(func() error { return s.Check(ctx, ref, want...) })
}

// A mismatch says that an object was looked at, and is not as expected.
type mismatch struct{ error }

// Check is like Await, but looks only once.
func (s *Sandbox) Check(ctx context.Context, ref Ref, want ...string) error {
	expect, err := parseExpectation(want)
	if err != nil {
		return hopeless{err}
	}
	object, err := s.Get(ctx, ref)
	if apierrors.IsNotFound(err) {
		object = nil
	} else if err != nil {
		return fmt.Errorf("get %s: %w", ref, err)
	}
	if err := expect(object); err != nil {
		return mismatch{fmt.Errorf("%s: %w", ref, err)}
	}
	return nil
}

// objects returns a client for the kind and namespace of ref.
func (s *Sandbox) objects(ref Ref) (dynamic.ResourceInterface, error) {
	mapping, err := s.mapping(ref.Kind)
	if err != nil {
		// The kind may be newer than what we know of the cluster.
		meta.MaybeResetRESTMapper(s.mapper)
		if mapping, err = s.mapping(ref.Kind); err != nil {
			return nil, fmt.Errorf("the cluster serves no kind %q: %w", ref.Kind, err)
		}
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return s.Dynamic.Resource(mapping.Resource), nil
	}
	return s.Dynamic.Resource(mapping.Resource).Namespace(ref.Namespace), nil
}

func (s *Sandbox) mapping(kind string) (*meta.RESTMapping, error) {
	gvk, err := s.mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if err != nil {
		return nil, err
	}
	return s.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
}
