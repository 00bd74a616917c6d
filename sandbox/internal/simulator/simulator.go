// Package simulator plays the parts of a cluster that need real machines: the
// scheduler, one node, a load balancer and a storage provisioner.
//
// No container runs. Pods turn ready at once, or succeed at once if their
// restart policy lets them finish. A word in an image's name changes that:
//
//	broken  the image cannot be pulled
//	fail    the container exits with 1
//	hang    the container never finishes
//
// Start at [Start].
package simulator

import (
	"context"
	"fmt"
	"log"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const workers = 4

type simulator struct {
	client kubernetes.Interface
}

// Start registers the node, then simulates in the background until ctx ends.
func Start(ctx context.Context, client kubernetes.Interface) error {
	s := simulator{client}
	if err := s.registerNode(ctx); err != nil {
		return fmt.Errorf("register the simulated node: %w", err)
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	core := factory.Core().V1()
	if err := follow(ctx, core.Pods().Informer(), s.advancePod); err != nil {
		return err
	}
	if err := follow(ctx, core.Services().Informer(), s.exposeService); err != nil {
		return err
	}
	if err := follow(ctx, core.PersistentVolumeClaims().Informer(), s.provisionClaim); err != nil {
		return err
	}
	if err := follow(ctx, core.PersistentVolumes().Informer(), s.reclaimVolume); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	return nil
}

// follow calls step whenever an object changes, and again if step fails.
func follow[T any](ctx context.Context, informer cache.SharedIndexInformer, step func(context.Context, T) error) error {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 5*time.Second))
	context.AfterFunc(ctx, queue.ShutDown)

	handle := func(key string) {
		defer queue.Done(key)
		object, exists, err := informer.GetStore().GetByKey(key)
		if exists {
			err = step(ctx, object.(T))
		}
		if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
			queue.Forget(key)
			return
		}
		if !apierrors.IsConflict(err) {
			log.Printf("simulate %T %s: %v", object, key, err)
		}
		queue.AddRateLimited(key)
	}
	for range workers {
		go func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				handle(key)
			}
		}()
	}

	enqueue := func(object any) {
		if key, err := cache.MetaNamespaceKeyFunc(object); err == nil {
			queue.Add(key)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
	})
	return err
}
