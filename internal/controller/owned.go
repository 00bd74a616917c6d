package controller

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// These helpers write the Flux objects that the reconciler makes by itself, and that no record holds.

// hasMetadataOf reports whether an object has all the labels and annotations of wanted.
func hasMetadataOf(have, wanted metav1.Object) bool {
	covers := func(have, want labels.Set) bool { return labels.Equals(labels.Merge(have, want), have) }
	return covers(have.GetLabels(), wanted.GetLabels()) && covers(have.GetAnnotations(), wanted.GetAnnotations())
}

// applyOwned writes a typed object, less its status.
func applyOwned(ctx context.Context, api *watch.API, typed runtime.Object, manager string) (*object.Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	obj := &object.Object{Object: content}
	id := object.IDOf(obj)
	resource, err := api.Resource(id, obj.GroupVersionKind().Version)
	if err == nil {
		obj, err = resource.Apply(ctx, id.Name, obj, metav1.ApplyOptions{FieldManager: manager, Force: true})
	}
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", id, err)
	}
	return obj, nil
}

// writeOwned applies an object, and shows it to all passes at once.
func (p *pass) writeOwned(typed runtime.Object, manager string) error {
	answer, err := applyOwned(p.ctx, p.api, typed, manager)
	if err == nil {
		observer{p.reconciler}.Wrote(answer)
	}
	return err
}

func (p *pass) deleteOwned(id object.ID, uid types.UID) error {
	resource, err := p.api.Resource(id, "")
	if err == nil {
		err = resource.Delete(p.ctx, id.Name, *metav1.NewPreconditionDeleteOptions(string(uid)))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", id, err)
	}
	return nil
}
