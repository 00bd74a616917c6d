package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"holdfast/e2e"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// patience bounds any one wait.
const patience = 15 * time.Minute

// run is the measuring of one engine.
type run struct {
	ctx     context.Context
	sandbox *e2e.Sandbox
	api     *watch.API
	repo    *e2e.Repo
	dir     string
	start   starter
	engine  []*e2e.Process
	results results

	mu sync.Mutex
	// seen has the newest state of what is followed, and changed is closed at each change.
	seen    map[object.ID]*object.Object
	changed chan struct{}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (r *run) prepare() (err error) {
	config := rest.CopyConfig(r.sandbox.Config)
	config.Timeout = 0
	if r.api, err = watch.Connect(config); err != nil {
		return err
	}
	r.seen, r.changed = map[object.ID]*object.Object{}, make(chan struct{})
	if err := errors.Join(r.command("kubectl", "create", "namespace", namespace), r.command("kubectl", "create", "namespace", "flux-system")); err != nil || r.start == nil {
		return err
	}
	if err := r.start(r); err != nil {
		return err
	}
	r.api.FollowKinds(r.ctx)
	for _, kind := range []schema.GroupKind{object.GitRepository, object.Kustomization, object.HelmRelease} {
		if err := e2e.Eventually(func() error { r.api.Rediscover(); _, err := r.api.Kind(kind, ""); return err }); err != nil {
			return err
		}
		go r.api.Follow(r.ctx, watch.Query{Kind: kind, Namespace: namespace}, watch.Handler{Changed: r.saw})
	}
	return nil
}

func (r *run) saw(obj *object.Object) {
	if obj == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen[object.IDOf(obj)] = obj
	close(r.changed)
	r.changed = make(chan struct{})
}

// await returns once each of the objects, which must be followed, has met the condition.
func (r *run) await(ids []object.ID, met func(*object.Object) bool) error {
	timeout := time.After(patience)
	for {
		r.mu.Lock()
		for len(ids) > 0 && r.seen[ids[0]] != nil && met(r.seen[ids[0]]) {
			ids = ids[1:]
		}
		changed := r.changed
		if r.mu.Unlock(); len(ids) == 0 {
			return nil
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
			return r.ctx.Err()
		case <-timeout:
			return fmt.Errorf("%s never got there", ids[0])
		}
	}
}

// followConfig follows one ConfigMap, and returns once it has been seen.
func (r *run) followConfig(name string) (object.ID, error) {
	id := object.NewID(object.ConfigMap, namespace, name)
	go r.api.FollowOne(r.ctx, id, r.saw, func(error) {})
	return id, r.await([]object.ID{id}, func(*object.Object) bool { return true })
}

func isReady(obj *object.Object) bool {
	return slices.ContainsFunc(object.Maps(obj.Object, "status", "conditions"), func(c map[string]any) bool { return c["type"] == "Ready" && c["status"] == "True" })
}

func isAt(commit string) func(*object.Object) bool {
	return func(obj *object.Object) bool {
		return isReady(obj) && strings.HasSuffix(cmp.Or(object.Text(obj.Object, "status", "lastAppliedRevision"), object.Text(obj.Object, "status", "artifact", "revision")), commit)
	}
}

func inParallel(n int, work func(int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

// apply writes manifests into the fleet's namespace.
func (r *run) apply(texts ...string) ([]object.ID, error) {
	ids := make([]object.ID, len(texts))
	return ids, inParallel(len(texts), func(i int) error {
		file, err := object.Decode("", []byte(texts[i]), object.Helm)
		if err != nil {
			return err
		}
		manifest := file.Manifests[0]
		manifest.SetNamespace(namespace)
		ids[i] = manifest.ID()
		resource, err := r.api.Resource(ids[i], "")
		if err == nil {
			_, err = resource.Apply(r.ctx, ids[i].Name, manifest.Object, metav1.ApplyOptions{FieldManager: "flux", Force: true})
		}
		return err
	})
}

func (r *run) patch(id object.ID, manager, patch string) (*object.Object, error) {
	resource, err := r.api.Resource(id, "")
	if err != nil {
		return nil, err
	}
	return resource.Patch(r.ctx, id.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
}

// ask requests a reconcile, as a webhook or the flux CLI would.
func (r *run) ask(ids ...object.ID) (answered func(*object.Object) bool, err error) {
	token := time.Now().Format(time.RFC3339Nano)
	return func(obj *object.Object) bool {
			return isReady(obj) && object.Text(obj.Object, "status", "lastHandledReconcileAt") == token
		}, inParallel(len(ids), func(i int) error {
			_, err := r.patch(ids[i], "flux", fmt.Sprintf(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, token))
			return err
		})
}

// step runs work, waits for the engine to fall silent, and returns how long the work took and all the engine's requests.
func (r *run) step(name string, work func() error) (took time.Duration, requests []e2e.Request, err error) {
	mark, err := r.sandbox.Mark()
	if err != nil {
		return 0, nil, err
	}
	engine, server, started := usageOf(r.engine...), usageOf(r.sandbox.Process), time.Now()
	if err := work(); err != nil {
		return 0, nil, fmt.Errorf("%s: %w", name, err)
	}
	took = time.Since(started)
	used := fmt.Sprintf("processor time: engine %s, control plane %s", usageOf(r.engine...).cpu-engine.cpu, usageOf(r.sandbox.Process).cpu-server.cpu)
	for before := -1; err == nil && len(requests) != before; {
		before = len(requests)
		time.Sleep(1200 * time.Millisecond)
		requests, err = r.sandbox.Requests(mark, e2e.Filter{User: "holdfast"})
	}
	log.Printf("%s: %s: %s, %d requests", r.results.engine, name, took.Round(time.Millisecond), len(requests))
	if *verbose {
		counts := map[string]int{}
		for _, request := range requests {
			counts[strings.TrimSuffix(request.Verb+":"+request.ObjectRef.Resource+"/"+request.ObjectRef.Subresource, "/")]++
		}
		log.Printf("  %s; %v", used, counts)
	}
	return took, requests, err
}

// note runs a step, and keeps its time and its requests.
func (r *run) note(name string, work func() error) error {
	took, requests, err := r.step(name, work)
	r.results.addTime(name, took)
	r.results.add(name+", requests", "", float64(len(requests)))
	return err
}
