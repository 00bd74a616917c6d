package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// PreflightAnnotation, set to "disabled" on a unit, skips the dry run before its writes.
const PreflightAnnotation = "holdfast.dev/preflight"

// prepare sees a rendered revision before it is stored. What it refuses leaves no revision, and has run no hook.
func (r *run) prepare(release *helm.Release) error {
	_, omitted, err := encode(release, largestRecord)
	if err != nil {
		return err
	}
	if omitted != nil {
		r.Monitor.Notice("too large for Helm's storage, and left out of its copy of the chart: " + object.Join(omitted, ", ", 5))
	}
	if err := r.planAndCheck(release, r.crds.Apply); err != nil {
		return err
	}
	created, err := r.createNamespace(r.ctx)
	if err == nil && len(r.crds.Apply) > 0 {
		created, err = true, r.applyCRDs()
	}
	if err == nil && created {
		// Only now can the server judge the objects of the new kinds, or in the new namespace.
		err = r.planAndCheck(release, nil)
	}
	if err == nil {
		r.edit(func(known *record.Release) { known.Wanted, known.Suspended = r.mark.Inputs, false })
	}
	return err
}

func (r *run) planAndCheck(release *helm.Release, first [][]object.Manifest) (err error) {
	if r.planned, err = r.plan(r.ctx, release, false); err == nil && r.Monitor.Planned(r.planned) {
		r.planned, err = r.plan(r.ctx, release, false)
	}
	if err != nil {
		return err
	}
	faults := []error{cluster.Conflicts(r.planned)}
	if r.Spec.Annotations[PreflightAnnotation] != "disabled" {
		faults = append(faults, r.Cluster.Check(r.ctx, r.Unit, plan.Plan{Apply: slices.Concat(first, r.planned.Apply)}, r.options), r.checkHooks(release))
	}
	return errors.Join(faults...)
}

// checkHooks has the server validate the hooks of this action. Any other refusal may be cured by an earlier hook.
func (r *run) checkHooks(release *helm.Release) error {
	var faults []error
	for _, hook := range release.Hooks {
		if r.noHooks || !slices.ContainsFunc(hook.Events, func(event helm.HookEvent) bool { return strings.HasSuffix(string(event), "-"+string(r.mark.Action)) }) {
			continue
		}
		file, err := object.Decode(hook.Path, []byte(hook.Manifest), object.Helm)
		if err != nil || cluster.Resolve(r.API, file.Manifests, release.Namespace) != nil {
			faults = append(faults, err)
			continue
		}
		for _, manifest := range file.Manifests {
			r.Secrets.AddObject(manifest.Object)
			resource, err := r.API.Resource(manifest.ID(), manifest.GroupVersionKind().Version)
			if err == nil {
				_, err = resource.Create(r.ctx, manifest.Object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			}
			if manifest.Origin.Line = 0; cluster.Malformed(err) {
				faults = append(faults, manifest.Fault(cluster.Brief(err)))
			}
		}
	}
	return errors.Join(faults...)
}

// Foresee plans a fresh install, and writes nothing.
func (j *Job) Foresee(ctx context.Context) (planned plan.Plan, err error) {
	spec := RenderSpec(j.Spec, j.Values, true)
	spec.Lookup = Lookup(watch.As(ctx, j.User), j.API, j.Secrets)
	if spec.Capabilities, err = Capabilities(j.API, nil); err != nil {
		return planned, err
	}
	rendered, err := j.Renderer.Release(ctx, j.Chart, spec)
	if err != nil {
		return planned, err
	}
	return j.plan(ctx, &helm.Release{Name: spec.Release.Name, Namespace: spec.Release.Namespace, Manifest: rendered.Manifest}, false)
}

// rehearse renders the install that is to follow an uninstall, and has the server validate it.
func (j *Job) rehearse(ctx context.Context) error {
	planned, err := j.Foresee(ctx)
	if err == nil && j.Spec.Annotations[PreflightAnnotation] != "disabled" {
		err = errors.Join(cluster.Conflicts(planned), j.Cluster.Check(ctx, j.Unit, planned, cluster.Options{Replacing: true}))
	}
	if err != nil {
		return fmt.Errorf("nothing was uninstalled, since the new release would fail: %w", err)
	}
	return nil
}
