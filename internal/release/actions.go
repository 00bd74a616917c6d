package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/render"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/record"
)

// ReinstallAnnotation asks for an uninstall and a fresh install. Like Flux's
// forceAt, it counts once, and only while it equals requestedAt.
const ReinstallAnnotation = "holdfast.dev/reinstallAt"

// release installs or upgrades. An error with no version means that nothing was stored and no hook ran.
func (j *Job) release(ctx context.Context, do Action) (Done, error) {
	if err := j.open(ctx, j.Want.Target); err != nil {
		return Done{}, err
	}
	if latest, _ := j.history.Latest(); do == Install && latest.worked() {
		// The new name is that of a release that exists, which is adopted instead.
		j.Records.EditHeader(j.Unit, func(header *record.Header) { header.Release = nil })
		return Done{}, nil
	}
	r := &run{Job: j, ctx: ctx, mark: mark{Action: helmv2.ReleaseAction(do), Inputs: *j.Want.Inputs, Commit: j.Commit}}
	err := r.render(do)
	// A template that looks up the chart's own kinds needs them before it renders.
	if err != nil && r.pending == nil && len(r.crds.Apply) > 0 && strings.Contains(err.Error(), "error calling lookup") {
		if err = r.applyCRDs(); err == nil {
			err = r.render(do)
		}
	}
	if !r.stored() {
		return Done{Changes: r.changes, Blockers: r.planned.Conflicts}, err
	}
	version := r.pending.Version
	if err = r.finish(err); err != nil && !errors.Is(err, ErrSuperseded) && ctx.Err() == nil {
		j.fail(version, do == Install, false, err)
		if do == Upgrade && j.Spec.GetUpgrade().CleanupOnFail {
			r.cleanUp()
		}
	}
	return Done{Version: version, Changes: r.changes}, errors.Join(err, j.Records.Save(ctx, j.Unit), j.trim(ctx))
}

// render renders the revision, and has Helm store it and run its hooks. Helm
// is handed an empty chart, and finds the render in its place from then on.
func (r *run) render(do Action) error {
	spec, err := r.releaseSpec(do)
	if err != nil {
		return err
	}
	loaded, err := r.Chart.Prepared(spec)
	if err != nil {
		return err
	}
	crds, err := r.crdsOf(loaded)
	if err != nil {
		return err
	}
	if r.crds, err = r.planCRDs(r.ctx, crds, r.crdPolicy(do)); err != nil {
		return err
	}
	if spec.Capabilities, err = Capabilities(r.API, slices.Concat(r.crds.Apply...)); err != nil {
		return err
	}
	rendered, err := r.Renderer.Release(r.ctx, r.Chart, spec)
	if err != nil {
		return err
	}
	config := r.configuration(func(release *helm.Release) error {
		release.Chart, release.Config = loaded, spec.Values
		release.Manifest, release.Hooks, release.Info.Notes = rendered.Manifest, rendered.Hooks, rendered.Notes
		return r.prepare(release)
	})
	empty := &chart.Chart{Metadata: &chart.Metadata{APIVersion: chart.APIVersionV2, Name: r.Chart.Name, Version: r.Chart.Version}}
	if do == Install {
		return r.install(config, empty)
	}
	return r.upgrade(config, empty)
}

func (r *run) releaseSpec(do Action) (render.ReleaseSpec, error) {
	spec := RenderSpec(r.Spec, r.Values, do == Install)
	spec.Lookup = Lookup(r.ctx, r.API, r.Secrets)
	if latest, _ := r.history.Latest(); do == Upgrade {
		spec.Release.Revision = latest.Version + 1
	}
	if do != Upgrade || !r.Spec.GetUpgrade().PreserveValues {
		return spec, nil
	}
	// This is what helm upgrade --reuse-values does.
	running, err := r.storage.read(r.storage.key(r.history.running().Version))
	if err == nil {
		spec.Defaults, err = commonutil.CoalesceValues(running.Chart, running.Config)
		spec.Values = commonutil.CoalesceTables(runtime.DeepCopyJSON(r.Values), running.Config)
	}
	return spec, err
}

func (r *run) install(config *action.Configuration, empty *chart.Chart) error {
	spec, install := r.Spec.GetInstall(), action.NewInstall(config)
	install.ReleaseName, install.Namespace = r.target.Name, r.target.Namespace
	install.Timeout = spec.GetTimeout(r.Spec.GetTimeout()).Duration
	install.DisableHooks, install.Replace, install.WaitForJobs = spec.DisableHooks, true, !spec.DisableWaitForJobs
	// This only picks the method that the helm CLI will use, and its rollback needs the client-side one.
	install.ServerSideApply = spec.ServerSideApply != nil && *spec.ServerSideApply
	r.noHooks = spec.DisableHooks
	r.configure(spec.DisableWait, spec.DisableOpenAPIValidation, spec.DisableTakeOwnership)
	_, err := install.Run(empty, nil)
	return err
}

func (r *run) upgrade(config *action.Configuration, empty *chart.Chart) error {
	spec, upgrade := r.Spec.GetUpgrade(), action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Timeout = r.target.Namespace, spec.GetTimeout(r.Spec.GetTimeout()).Duration
	upgrade.DisableHooks, upgrade.ResetValues, upgrade.WaitForJobs = spec.DisableHooks, true, !spec.DisableWaitForJobs
	upgrade.ServerSideApply = fmt.Sprint(spec.ServerSideApply == helmv2.ServerSideApplyEnabled)
	r.noHooks = spec.DisableHooks
	r.configure(spec.DisableWait, spec.DisableOpenAPIValidation, spec.DisableTakeOwnership)
	_, err := upgrade.Run(r.target.Name, empty, nil)
	return err
}

func (r *run) configure(disableWait, lenient, disableTakeOwnership bool) {
	r.noWait, r.options = disableWait, cluster.Options{Upgrade: true, Lenient: lenient}
	if disableTakeOwnership {
		r.options.MayAdopt = r.mayAdopt
	}
}

func (r *run) applyCRDs() error {
	r.edit(func(*record.Release) {})
	changes, err := r.Cluster.Apply(r.ctx, r.Unit, r.crds, cluster.Options{Permanent: true, Lenient: true})
	r.changes = append(r.changes, changes...)
	return errors.Join(err, r.Records.Save(r.ctx, r.Unit))
}

// finish notes a revision that Helm has stored, if it ended well.
func (r *run) finish(err error) error {
	if err != nil {
		return err
	}
	key := r.storage.key(r.pending.Version)
	// Helm only logs its failure to store the outcome of an install.
	if r.storage.secrets[key].Labels["status"] != common.StatusDeployed.String() {
		if err := r.storage.Update(key, r.pending); err != nil {
			return fmt.Errorf("%w: %w", ErrSuperseded, err)
		}
	}
	if r.hookRanLast {
		if err := r.Cluster.AcceptHooks(r.ctx, r.Unit); err != nil {
			r.Monitor.Notice("cannot tell what the hooks changed: " + err.Error())
		}
	}
	r.remember(r.pending.Version, r.mark.Inputs, "")
	return nil
}

// cleanUp deletes what the failed action created.
func (r *run) cleanUp() {
	var created []object.ID
	for _, change := range r.changes {
		if entry, _ := r.Records.Entry(r.Unit, change.ID); change.Effect == cluster.Created && !entry.Permanent {
			created = append(created, change.ID)
		}
	}
	r.Cluster.Drop(r.Unit, created)
	deleted, err := r.Monitor.Sweep(Removal{Whole: true, Alone: true, Hasty: true})
	if r.changes = append(r.changes, deleted...); err != nil {
		r.Monitor.Notice(err.Error())
	}
}

func (j *Job) rollback(ctx context.Context, version int) (Done, error) {
	spec := j.Spec.GetRollback()
	original, _ := j.history.find(version)
	r := &run{Job: j, ctx: ctx, mark: mark{Action: helmv2.ReleaseActionRollback, Inputs: original.Inputs, Commit: original.Commit}}
	r.configure(spec.DisableWait, true, false)
	config := r.configuration(func(release *helm.Release) (err error) {
		r.planned, err = j.plan(ctx, release, true)
		return err
	})
	rollback := action.NewRollback(config)
	rollback.Version, rollback.Timeout = version, spec.GetTimeout(j.Spec.GetTimeout()).Duration
	rollback.DisableHooks, rollback.WaitForJobs = spec.DisableHooks, !spec.DisableWaitForJobs
	rollback.ServerSideApply = fmt.Sprint(spec.ServerSideApply == helmv2.ServerSideApplyEnabled)
	err := rollback.Run(j.target.Name)
	if !r.stored() {
		return Done{}, err
	}
	if err = r.finish(err); err != nil && spec.CleanupOnFail && !errors.Is(err, ErrSuperseded) {
		r.cleanUp()
	}
	return Done{Version: r.pending.Version, Changes: r.changes}, errors.Join(err, j.Records.Save(ctx, j.Unit), j.trim(ctx))
}

func (j *Job) test(ctx context.Context, version int) error {
	r := &run{Job: j, ctx: ctx}
	config := r.configuration(nil)
	spec, test := j.Spec.GetTest(), action.NewReleaseTesting(config)
	test.Namespace, test.Timeout = j.target.Namespace, spec.GetTimeout(j.Spec.GetTimeout()).Duration
	for _, filter := range spec.GetFilters() {
		list := action.IncludeNameFilter
		if filter.Exclude {
			list = action.ExcludeNameFilter
		}
		test.Filters[list] = append(test.Filters[list], filter.Name)
	}
	_, cleanUp, err := test.Run(j.target.Name)
	err = cmp.Or(err, cleanUp())
	revision, _ := j.history.find(version)
	if err != nil && !errors.Is(err, ErrSuperseded) && ctx.Err() == nil {
		j.fail(version, revision.IsInstall(), true, err)
	}
	return errors.Join(err, j.Records.Save(ctx, j.Unit))
}

// uninstall removes the release. For good, it also ends the record's knowledge of it.
func (j *Job) uninstall(ctx context.Context, forGood bool) ([]cluster.Change, error) {
	spec := j.Spec.GetUninstall()
	r := &run{Job: j, ctx: ctx, noWait: spec.DisableWait, propagation: propagations[spec.GetDeletionPropagation()]}
	// Saved first, or a crash would be taken for a lost revision and undone.
	j.edit(func(known *record.Release) { known.Deployed = nil })
	if err := j.Records.Save(ctx, j.Unit); err != nil {
		return nil, err
	}
	if latest, exists := j.history.Latest(); exists && (latest.Status != common.StatusUninstalled || !spec.KeepHistory) {
		uninstall := action.NewUninstall(r.configuration(nil))
		uninstall.Timeout = spec.GetTimeout(j.Spec.GetTimeout()).Duration
		uninstall.DisableHooks, uninstall.KeepHistory = spec.DisableHooks, spec.KeepHistory
		if _, err := uninstall.Run(j.target.Name); err != nil {
			return r.changes, cmp.Or(r.deleteErr, err)
		}
	}
	if err := r.deleteObjects(); err != nil {
		return r.changes, err
	}
	if forGood {
		j.Records.EditHeader(j.Unit, func(header *record.Header) { header.Release = nil })
	}
	return r.changes, nil
}

var propagations = map[string]metav1.DeletionPropagation{
	"background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
}
