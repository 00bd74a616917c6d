package release

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Hook objects are not part of a release: they are never recorded, healed or pruned.

func (r *run) createHooks(hooks []object.Manifest) error {
	for _, hook := range hooks {
		r.Secrets.AddObject(hook.Object)
	}
	if err := cluster.Resolve(r.API, hooks, r.target.Namespace); err != nil {
		return err
	}
	for _, hook := range hooks {
		r.addCommonMetadata(hook.Object)
		object.AddMetadata(hook.Object, r.Unit.OwnerLabels(), nil)
		resource, err := r.API.Resource(hook.ID(), hook.GroupVersionKind().Version)
		if err != nil {
			return hook.Fault(err)
		}
		created, err := resource.Create(r.ctx, hook.Object, metav1.CreateOptions{FieldManager: drift.HelmManager})
		if apierrors.IsAlreadyExists(err) {
			// Its delete policy has left it from an earlier run.
			created, err = resource.Apply(r.ctx, hook.GetName(), hook.Object, metav1.ApplyOptions{FieldManager: drift.HelmManager, Force: true})
		}
		if err != nil {
			return hook.Fault(err)
		}
		hook.SetName(created.GetName())
	}
	return nil
}

func (r *run) deleteHooks(hooks []object.Manifest) error {
	if err := cluster.Resolve(r.API, hooks, r.target.Namespace); err != nil {
		return err
	}
	for _, hook := range hooks {
		// A chart must not delete another unit's object by calling it a hook.
		if owner, _, owned := r.Records.Owner(hook.ID()); owned && owner != r.Unit {
			return hook.Fault(fmt.Errorf("it is a hook here, but %s declares it; rename one of the two", owner))
		}
		resource, err := r.API.Resource(hook.ID(), hook.GroupVersionKind().Version)
		if err == nil && hook.GetName() != "" {
			err = resource.Delete(r.ctx, hook.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		}
		if err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, watch.ErrNotServed) {
			return hook.Fault(err)
		}
	}
	return nil
}

// awaitHook waits for a Job or a Pod to end. A hook that is running is never
// interrupted, but one that cannot even start gives way to a newer change.
func (r *run) awaitHook(id object.ID, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	var status atomic.Pointer[health.Status]
	status.Store(&health.Status{Reason: "not started"})
	ended := make(chan error, 1)
	go func() {
		ended <- r.Cluster.Await(ctx, id, func(live *object.Object) bool {
			// A Job that is gone has been cleaned up after its end.
			now := health.Status{State: health.Healthy}
			if live != nil {
				now = health.Completion(live)
			}
			status.Store(&now)
			return now.State != health.Progressing
		})
	}()
	describe := func() string {
		return "hook " + r.Cluster.Describe(r.ctx, []cluster.Unready{{ID: id, Status: *status.Load()}})
	}
	r.Monitor.Waiting("waiting for hook " + id.String())
	for ticks := time.Tick(time.Second); ; {
		select {
		case err := <-ended:
			switch {
			case errors.Is(err, context.DeadlineExceeded):
				return fmt.Errorf("timed out after %s: %s", timeout, describe())
			case err == nil && status.Load().State == health.Failed:
				return errors.New(describe())
			}
			return err
		case <-ticks:
			description := describe()
			if health.NeverStarted(description) && r.Monitor.Superseded() {
				return ErrSuperseded
			}
			r.Monitor.Waiting("waiting for " + description)
		}
	}
}
