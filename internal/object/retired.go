package object

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Retired says what to write instead of an API version that Flux has dropped, or returns nil.
func Retired(kind schema.GroupVersionKind) error {
	current := "v1"
	switch {
	case kind.Group == "helm.fluxcd.io" || kind.Group == "flux.weave.works":
		return fmt.Errorf("%s is the API of Flux v1's Helm Operator; convert the object to %s/v2 with holdfast migrate v1", kind.GroupVersion(), HelmRelease.Group)
	case !strings.HasSuffix(kind.Group, ".toolkit.fluxcd.io"):
		return nil
	case kind.GroupKind() == HelmRelease:
		current = "v2"
	case kind.Kind == "Alert" || kind.Kind == "Provider":
		current = "v1beta3"
	}
	if kind.Version == current {
		return nil
	}
	return fmt.Errorf("%s is not a current API version of Flux; use %s/%s", kind.GroupVersion(), kind.Group, current)
}
