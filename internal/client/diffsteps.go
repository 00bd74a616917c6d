package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/cluster"
	"holdfast/internal/delta"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/permit"
	"holdfast/internal/plan"
	"holdfast/internal/preview"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// drop prepares a unit's objects as the reconciler would, and lets go of those that it no longer declares.
func (d *diffing) drop(_ context.Context, f *forecast) error {
	unit := f.render
	if unit.Err != nil {
		return unit.Err
	}
	if f.idle = unit.Remote(); f.idle {
		f.Notes = append(f.Notes, "it renders, but is not compared, since its objects are in another cluster; use --rev")
		return nil
	}
	if err := d.enter(f, unit.Object); err != nil {
		return err
	}
	for _, manifest := range slices.Concat(unit.Objects, unit.CRDs) {
		d.declared[manifest.ID()] = true
		for _, kind := range object.Defines(manifest.Object) {
			d.defined[kind.GroupKind()] = true
		}
	}
	if f.idle {
		return nil
	}
	work, err := d.rehearsal.Plan(f.ID, unit.Objects)
	f.census = plan.Census{Before: len(d.records.IDs(f.ID, record.All)), Declared: len(unit.Objects), Mass: cmp.Or(d.settings.MassDeletion, plan.DefaultMass)}
	d.rehearsal.Drop(f.ID, work.Prune)
	return err
}

// enter reads a unit's spec.
func (d *diffing) enter(f *forecast, spec *object.Object) error {
	if f.ID.Is(object.HelmRelease) {
		var r helmv2.HelmRelease
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec.Object, &r); err != nil {
			return err
		}
		d.rehearsal.Enter(f.ID, d.settings.ReleasePolicy(&r))
		if f.prunes = f.render != nil || !r.Spec.Suspend; f.render == nil {
			return nil
		}
		return d.enterRelease(f, &r)
	}
	var k kustomizev1.Kustomization
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec.Object, &k); err != nil {
		return err
	}
	d.rehearsal.Enter(f.ID, d.settings.KustomizationPolicy(&k))
	if f.prunes, f.options.Force = k.Spec.Prune, k.Spec.Force; f.render != nil {
		err := cluster.Resolve(d.api, f.render.Objects, "")
		if !d.walk.Deployed {
			takeover.Overlay(f.render.Objects, d.System)
		}
		return err
	}
	policy := k.GetDeletionPolicy()
	f.prunes = !k.Spec.Suspend && policy != kustomizev1.DeletionPolicyOrphan && (k.Spec.Prune || policy != kustomizev1.DeletionPolicyMirrorPrune)
	return nil
}

func (d *diffing) enterRelease(f *forecast, r *helmv2.HelmRelease) error {
	target, unit := release.TargetOf(r), f.render
	switch inputs, version := d.deployed(f.ID); {
	case version == 0:
		f.Action, f.options.Lenient = "install", r.GetInstall().DisableOpenAPIValidation
	case d.walk.Deployed && release.Rebuilt(inputs, unit.Inputs):
		f.Action, f.unsure, f.options.Lenient = "upgrade", true, true
	case release.Difference(inputs, unit.Inputs, unit.ByContent) != "":
		f.Action, f.options.Lenient = "upgrade", r.GetUpgrade().DisableOpenAPIValidation
	case d.walk.Deployed:
		f.options.Lenient = true
	case inputs.Content == "" && unit.ByContent:
		f.Action, f.unsure, f.options.Lenient = "upgrade", true, r.GetUpgrade().DisableOpenAPIValidation
	default:
		if f.idle = true; inputs.Content != "" && inputs.Content != unit.Inputs.Content {
			f.Notes = append(f.Notes, preview.StaleChart)
		}
	}
	if r.GetInstall().CreateNamespace {
		d.declared[object.NewID(object.Namespace, "", target.Namespace)] = true
	}
	for _, manifest := range unit.Objects {
		release.Mark(manifest.Object, target.Name, target.Namespace)
	}
	return cluster.Resolve(d.api, unit.Objects, target.Namespace)
}

// followRemovals adds the units that a unit would delete, with all that they have.
func (d *diffing) followRemovals(ctx context.Context, f *forecast) error {
	units := slices.DeleteFunc(d.records.IDs(f.ID, record.Dropped), func(id object.ID) bool { return !id.IsUnit() || d.declared[id] || !f.prunes })
	doomed, err := d.rehearsal.Assess(ctx, f.ID, units)
	for _, item := range doomed {
		live, err := d.api.Get(ctx, item.ID, "")
		if err != nil {
			return err
		}
		if live == nil || slices.ContainsFunc(d.units, func(other *forecast) bool { return other.ID == item.ID }) {
			continue
		}
		removed := &forecast{Unit: delta.Unit{ID: item.ID, Action: preview.Removal(item.ID)}, census: plan.Census{Whole: true}}
		if err := d.enter(removed, live); err != nil {
			return err
		}
		d.rehearsal.Drop(item.ID, d.records.IDs(item.ID, record.All))
		d.units = append(d.units, removed)
	}
	return err
}

// try has the server judge each write.
func (d *diffing) try(ctx context.Context, f *forecast) error {
	if f.render == nil || f.idle {
		return nil
	}
	work, err := d.rehearsal.Plan(f.ID, f.render.Objects)
	if err != nil {
		return err
	}
	trials, err := d.rehearsal.Try(ctx, f.ID, work, f.options)
	randoms := f.render.Randoms()
	for _, trial := range trials {
		change, differs, err := d.judge(ctx, f, trial, preview.RandomIn(randoms, trial.ID()))
		if err != nil {
			d.fail(f, trial.Fault(err))
		} else if differs && (!d.walk.Deployed || d.sift(f, trial, &change)) {
			f.Changes = append(f.Changes, change)
		}
	}
	for _, crd := range f.render.CRDs {
		if live, err := d.api.Get(ctx, crd.ID(), ""); live == nil && err == nil && !skipsCRDs(f) && f.Action != "" {
			f.Changes = append(f.Changes, delta.Change{Object: crd.ID(), Origin: crd.Origin, Effect: delta.Add, Unchecked: "it is in crds/"})
		}
	}
	return err
}

func skipsCRDs(f *forecast) bool {
	action := object.Map(f.render.Object.Object, "spec", f.Action)
	return action["crds"] == string(helmv2.Skip) || action["crds"] == nil && action["skipCRDs"] == true
}

// judge turns the server's answer into a change.
func (d *diffing) judge(ctx context.Context, f *forecast, trial cluster.Trial, random []string) (change delta.Change, differs bool, err error) {
	id, before, after := trial.ID(), trial.Live, trial.Answer
	unchecked := d.whyUnchecked(trial)
	if trial.Skipped && trial.Live != nil && object.PauseOf(trial.Live.GetAnnotations(), time.Now()) != nil {
		f.Notes = append(f.Notes, id.String()+" is paused, so its change waits for holdfast resume")
	}
	if unchecked == "" && (trial.Err != nil || trial.Skipped) {
		return change, false, trial.Err
	}
	if unchecked != "" {
		if before, err = d.api.Get(ctx, id, ""); err != nil && !apierrors.IsForbidden(err) {
			return change, false, err
		}
		exists := before != nil || err != nil && d.owners[id] != object.ID{}
		entry, _ := d.records.Entry(f.ID, id)
		if exists && (preview.Encrypted(trial.Manifest) || before == nil) {
			f.Notes = append(f.Notes, fmt.Sprintf("%s is not compared, since %s", id, unchecked))
			return change, false, nil
		}
		if after = trial.Object; exists && entry.Manifest != nil {
			before, _ = object.FromJSON(entry.Manifest) // the record was read whole
		} else if exists {
			after = delta.Overlay(before, trial.Object)
		}
	}
	if after == nil {
		after = trial.Object
	}
	if trial.Recreated {
		after = delta.Overlay(before, trial.Object)
	}
	change, differs = delta.Between(before, after, random, &d.walk.Secrets)
	change.Origin, change.Unchecked = trial.Origin, unchecked
	if trial.Recreated {
		change.Effect = delta.Recreate
	}
	if owner := d.owners[id]; owner != f.ID && before != nil {
		change.From = owner
	}
	change.Fields = slices.DeleteFunc(change.Fields, func(field delta.Field) bool {
		return strings.HasPrefix(field.Path, ".metadata.labels[") && strings.Contains(field.Path, ".toolkit.fluxcd.io/name")
	})
	return change, differs, nil
}

// whyUnchecked says why the server's refusal says nothing about the real write, or returns "".
func (d *diffing) whyUnchecked(trial cluster.Trial) string {
	id, err := trial.ID(), trial.Err
	switch {
	case preview.Encrypted(trial.Manifest):
		return "it is encrypted; pass --sops-key"
	case err == nil:
		return ""
	case d.defined[id.GroupKind()] && (errors.Is(err, watch.ErrNotServed) || d.redefines(id)):
		return "its CRD comes with it"
	case apierrors.IsNotFound(err) && d.declared[object.NewID(object.Namespace, "", id.Namespace)]:
		return "its namespace comes with it"
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return "you may not write it"
	case trial.Certain() || apierrors.IsNotFound(err) || errors.Is(err, watch.ErrNotServed):
		return ""
	}
	return d.walk.Secrets.Mask(err.Error())
}

// redefines reports whether the checkout changes the CRD of an object.
func (d *diffing) redefines(id object.ID) bool {
	return slices.ContainsFunc(d.units, func(f *forecast) bool {
		return f.Action != "" && f.render != nil && f.render.CRDs != nil || slices.ContainsFunc(d.records.Entries(f.ID), func(entry record.Entry) bool {
			return entry.Writing && entry.ID.Is(object.CRD) && strings.HasSuffix(entry.ID.Name, "."+id.Group)
		})
	})
}

// sweep lists the deletions, and what stands between the unit and its changes.
func (d *diffing) sweep(ctx context.Context, f *forecast) error {
	if f.prunes && !f.idle {
		doomed, err := d.rehearsal.Assess(ctx, f.ID, slices.DeleteFunc(d.records.IDs(f.ID, record.Dropped), func(id object.ID) bool { return d.declared[id] }))
		if f.Changes = append(f.Changes, preview.Deletions(plan.Holds(doomed, f.census))...); err != nil {
			f.Notes = append(f.Notes, d.walk.Secrets.Mask(err.Error()))
		}
	}
	if f.unsure && !slices.ContainsFunc(f.Changes, func(change delta.Change) bool { return change.Effect != delta.Update || change.Fields != nil }) {
		f.Action, f.Changes = "", nil
	}
	if f.render == nil || !f.Different() {
		return nil
	}
	f.Notes = append(f.Notes, f.render.Notices...)
	var hooks []object.ID
	for _, hook := range f.render.Hooks {
		if f.Action != "" && strings.Contains(hook.GetAnnotations()["helm.sh/hook"], "-"+f.Action) && object.Map(f.render.Object.Object, "spec", f.Action)["disableHooks"] != true {
			hooks = append(hooks, hook.ID())
		}
	}
	if hooks != nil {
		f.Notes = append(f.Notes, "runs the hooks "+object.Join(hooks, ", ", 5))
	}
	if r := d.world.objects[f.ID]; r != nil && r.resting(f.ID) {
		f.Notes = append(f.Notes, "it is paused, so this waits for holdfast resume")
	}
	if r := d.world.objects[f.ID]; r != nil && r.condition(journal.OutdatedCondition).Reason == journal.RolledBackReason {
		f.Notes = append(f.Notes, "it is rolled back, so this waits for a change of its inputs, or for holdfast resume")
	}
	refusal, err := permit.Decide(f.render.GetAnnotations(), "-", "", time.Now())
	if refusal.Reason != "" {
		f.Notes = append(f.Notes, "this would be held: "+refusal.Reason)
	}
	return err
}
