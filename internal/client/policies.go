package client

import (
	"cmp"
	"maps"
	"slices"

	"holdfast/internal/object"
)

// Policy is the status of an ImagePolicy. It has no bearing on a verdict, which is about what Git says.
type Policy struct {
	ID    object.ID `json:"id"`
	State State     `json:"state"`
	// Latest is the image that it has picked, with its tag and perhaps its digest.
	Latest string `json:"latest,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// policiesIn lists those of one namespace, or with "" of all.
func (w world) policiesIn(namespace string) (policies []Policy) {
	for _, id := range slices.SortedFunc(maps.Keys(w.images), object.ID.Compare) {
		if !id.Is(object.ImagePolicy) || namespace != "" && id.Namespace != namespace {
			continue
		}
		r, policy := w.images[id], Policy{ID: id}
		if r.Status.LatestRef != nil {
			policy.Latest = r.Status.LatestRef.String()
		}
		policy.State, policy.Detail = r.state()
		// It goes by the last complete scan, however old that is.
		from := object.NewID(object.ImageRepository, cmp.Or(r.Spec.ImageRepositoryRef.Namespace, id.Namespace), r.Spec.ImageRepositoryRef.Name)
		if repository := w.images[from]; policy.State == Live && repository != nil {
			if policy.State, policy.Detail = repository.state(); policy.State != Live {
				policy.Detail = from.String() + ": " + policy.Detail
			}
		}
		policies = append(policies, policy)
	}
	return policies
}
