package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"helm.sh/helm/v4/pkg/kube"
	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/render"
)

// client is Helm's view of Kubernetes. Helm's calls say when to write, wait and
// delete; what to write is the plan that prepare made from the same revision.
type client struct{ *run }

var (
	_ kube.Interface = client{}
	_ kube.Waiter    = client{}
)

// Build parses hooks, and what an uninstall deletes. Validation is the server's, and ownership the record's.
func (c client) Build(reader io.Reader, _ bool) (kube.ResourceList, error) {
	text, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	// Helm builds each hook by itself, and tells one by the document and not by a List's items.
	var head releaseutil.SimpleHead
	source := ""
	if yaml.Unmarshal(text, &head) == nil && head.Metadata != nil && head.Metadata.Annotations[helm.HookAnnotation] != "" {
		source = helm.HookAnnotation
	}
	if uninstalling := c.propagation != ""; source == "" && !uninstalling {
		return nil, nil
	}
	parsed, err := render.ReleaseManifest(string(text))
	var list kube.ResourceList
	for _, manifest := range parsed.Manifests {
		list = append(list, &resource.Info{
			Name: manifest.GetName(), Namespace: manifest.GetNamespace(), Object: manifest.Object, Source: source,
			Mapping: &meta.RESTMapping{GroupVersionKind: manifest.GroupVersionKind(), Scope: meta.RESTScopeRoot},
		})
	}
	return list, err
}

// hooksIn returns the objects of a list that Helm built from a hook, or nil.
func hooksIn(list kube.ResourceList) []object.Manifest {
	var hooks []object.Manifest
	for _, info := range list {
		if info.Source == helm.HookAnnotation {
			hooks = append(hooks, object.Manifest{Object: info.Object.(*object.Object)})
		}
	}
	return hooks
}

func (c client) Create(list kube.ResourceList, _ ...kube.ClientCreateOption) (*kube.Result, error) {
	return &kube.Result{}, c.createHooks(hooksIn(list))
}

func (c client) Update(_, _ kube.ResourceList, _ ...kube.ClientUpdateOption) (*kube.Result, error) {
	return &kube.Result{}, c.writeObjects()
}

func (r *run) writeObjects() error {
	if r.written {
		return nil
	}
	r.written = true
	changes, err := r.write(r.ctx, r.pending.Version, r.planned, r.options)
	r.changes = append(r.changes, changes...)
	return err
}

func (c client) Delete(list kube.ResourceList, _ metav1.DeletionPropagation) (*kube.Result, []error) {
	var err error
	if hooks := hooksIn(list); hooks != nil || len(list) == 0 {
		err = c.deleteHooks(hooks)
	} else {
		err = c.deleteObjects()
	}
	if err != nil {
		return &kube.Result{}, []error{err}
	}
	return &kube.Result{}, nil
}

// deleteObjects deletes whatever the record has, which includes what only an abandoned revision made.
func (r *run) deleteObjects() error {
	r.Cluster.DropAll(r.Unit)
	if r.Want.Reinstall {
		// Whoever asked for that was told what it deletes.
		r.Cluster.Approve(r.Unit, r.Records.IDs(r.Unit, record.All)...)
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.Spec.GetUninstall().GetTimeout(r.Spec.GetTimeout()).Duration)
	defer cancel()
	for {
		var deleted []cluster.Change
		deleted, r.deleteErr = r.Monitor.Sweep(Removal{Whole: true, Alone: r.Spec.DeletionTimestamp == nil, Hasty: r.noWait, Propagation: r.propagation})
		r.changes = append(r.changes, deleted...)
		blockers := r.Cluster.Blockers(r.Unit)
		if r.deleteErr != nil || blockers == nil || r.noWait {
			return r.deleteErr
		}
		r.Monitor.Waiting(fmt.Sprintf("waiting for the deletion of %s, which has the finalizers %v", blockers[0].ID, blockers[0].Finalizers))
		if r.deleteErr = r.Cluster.AwaitGone(ctx, blockers[0].ID); r.deleteErr != nil {
			return r.deleteErr
		}
		r.Cluster.Disown(r.Unit, []object.ID{blockers[0].ID})
	}
}

func (c client) GetWaiter(kube.WaitStrategy) (kube.Waiter, error) { return c, nil }

func (c client) Wait(_ kube.ResourceList, timeout time.Duration) error { return c.wait(false, timeout) }

func (c client) WaitWithJobs(_ kube.ResourceList, timeout time.Duration) error {
	return c.wait(true, timeout)
}

func (r *run) wait(jobs bool, timeout time.Duration) error {
	// An install knows of no objects, and goes from its first hooks straight to the wait.
	if err := r.writeObjects(); err != nil || r.noWait {
		return err
	}
	return r.Monitor.AwaitHealthy(r.awaited(jobs), timeout)
}

func (c client) WaitForDelete(list kube.ResourceList, timeout time.Duration) error {
	var ids []object.ID
	if hooks := hooksIn(list); hooks != nil {
		if err := cluster.Resolve(c.API, hooks, c.target.Namespace); err != nil {
			return err
		}
		for _, hook := range slices.DeleteFunc(hooks, func(hook object.Manifest) bool { return hook.GetName() == "" }) {
			ids = append(ids, hook.ID())
		}
	} else if !c.noWait {
		for _, change := range c.changes {
			ids = append(ids, change.ID)
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	for _, id := range ids {
		if live, err := c.API.Get(ctx, id, ""); err == nil && live == nil {
			continue
		}
		c.Monitor.Waiting("waiting for the deletion of " + id.String())
		if err := c.Cluster.AwaitGone(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (c client) WatchUntilReady(list kube.ResourceList, timeout time.Duration) error {
	for _, hook := range hooksIn(list) {
		if id := hook.ID(); id.Is(object.Job) || id.Is(object.Pod) {
			c.hookRanLast = c.written
			if err := c.awaitHook(id, timeout); err != nil {
				return err
			}
		}
	}
	return nil
}

func (client) IsReachable() error { return nil }

// A hook's output may hold secrets, so it is not copied into our log.

func (client) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

func (client) OutputContainerLogsForPodList(*corev1.PodList, string, func(_, _, _ string) io.Writer) error {
	return nil
}

// Only helm status uses these.

func (client) Get(kube.ResourceList, bool) (map[string][]runtime.Object, error) {
	return nil, errors.ErrUnsupported
}

func (client) BuildTable(io.Reader, bool) (kube.ResourceList, error) {
	return nil, errors.ErrUnsupported
}
