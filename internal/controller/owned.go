package controller

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/object"
)

// These helpers write the Flux objects that the reconciler makes by itself, and that no record holds.

// hasMetadataOf reports whether an object has all the labels and annotations of wanted.
func hasMetadataOf(have, wanted metav1.Object) bool {
	covers := func(have, want labels.Set) bool { return labels.Equals(labels.Merge(have, want), have) }
	return covers(have.GetLabels(), wanted.GetLabels()) && covers(have.GetAnnotations(), wanted.GetAnnotations())
}

// writeOwned applies an object, and shows it to all passes at once.
func (p *pass) writeOwned(typed runtime.Object, manager string) error {
	if p.shadow {
		return nil
	}
	answer, err := p.api.Apply(p.ctx, typed, manager)
	if err == nil {
		p.kinds[object.IDOf(answer).GroupKind()].offer(answer)
	}
	return err
}

func (p *pass) deleteOwned(id object.ID, uid types.UID) error {
	if p.shadow {
		return nil
	}
	return p.api.Delete(p.ctx, id, uid)
}
