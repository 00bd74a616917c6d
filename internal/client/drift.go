package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/render"
)

// DriftOptions adjusts a look for drift.
type DriftOptions struct {
	// All also lists the differences that are not drift.
	All bool
	// Fix undoes once what can be undone. Without it nothing is written.
	Fix bool
}

// Difference is an object that is not as it was applied.
type Difference struct {
	// Unit is a Kustomization, a HelmRelease, or a Helm release that Holdfast does not manage.
	Unit object.ID `json:"unit"`
	journal.Finding
	Fixed bool `json:"fixed,omitempty"`
}

// Drifted reports whether drift is left in the object.
func (d Difference) Drifted() bool {
	return d.Error != "" || slices.ContainsFunc(d.Fields, func(f drift.Field) bool {
		return f.Action == drift.Report || f.Action == drift.Restore && !d.Fixed
	})
}

// Fixable reports whether a fix would restore something in the object.
func (d Difference) Fixable() bool {
	return d.Pause == nil && slices.ContainsFunc(d.Fields, func(f drift.Field) bool { return f.Action == drift.Restore })
}

// DriftReport is live against last applied.
type DriftReport struct {
	Units       int          `json:"units"`
	Objects     int          `json:"objects"`
	Differences []Difference `json:"differences"`
	// Skipped says which units could not be compared, and why.
	Skipped []string `json:"skipped,omitempty"`
}

// Drift compares live objects with what Holdfast or Helm last applied. It needs no reconciler.
func (c *Client) Drift(ctx context.Context, target string, options DriftOptions) (DriftReport, error) {
	d := &comparing{Client: c, options: options, scalers: cluster.NewScalers(func(object.ID) {}), report: DriftReport{Differences: []Difference{}}}
	var targetErr error
	d.world, d.scope, targetErr = c.look(ctx, target)
	// Whoever uses Helm alone may have no right to Flux's kinds.
	if targetErr != nil && !errors.Is(targetErr, errNoMatch) && !apierrors.IsForbidden(targetErr) {
		return d.report, targetErr
	}
	if err := d.prepare(ctx); err != nil {
		return d.report, err
	}
	var units []object.ID
	if targetErr == nil {
		units = d.scope.units(d.world)
	}
	for _, unit := range units {
		if err := d.compareUnit(ctx, unit); err != nil {
			return d.report, err
		}
	}
	if err := d.compareReleases(ctx, target, units); err != nil {
		return d.report, err
	}
	if d.report.Units+len(d.report.Skipped) == 0 && target != "" {
		return d.report, fmt.Errorf("%w %q; holdfast drift without a target compares everything", errNoMatch, target)
	}
	return d.report, nil
}

// comparing is one look for drift.
type comparing struct {
	*Client
	options  DriftOptions
	world    world
	scope    Scope
	settings cluster.Settings
	// records is nil for someone who may not read them.
	records  *record.Store
	releases []release.Stored
	scalers  *cluster.Scalers
	// scaled holds the namespaces whose autoscalers have been read.
	scaled map[string]bool
	report DriftReport
}

func (d *comparing) prepare(ctx context.Context) (err error) {
	if d.settings, err = d.reconciler(ctx); err != nil && !errors.Is(err, ErrNoReconciler) {
		return err
	}
	if d.records, err = record.Load(ctx, d.api.Core.Secrets(d.System)); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	d.scaled = map[string]bool{}
	if d.releases, err = release.List(ctx, d.api, ""); apierrors.IsForbidden(err) {
		d.releases, err = release.List(ctx, d.api, cmp.Or(d.Namespace, d.Home))
	}
	if apierrors.IsForbidden(err) && len(d.world.objects) > 0 {
		d.skip("Helm releases that Holdfast does not manage: you may not read Helm's Secrets")
		return nil
	}
	return err
}

func (d *comparing) skip(format string, args ...any) {
	d.report.Skipped = append(d.report.Skipped, fmt.Sprintf(format, args...))
}

// subject is a set of objects to compare under one policy.
type subject struct {
	unit    object.ID
	policy  cluster.Policy
	secrets *object.Secrets
	objects []drift.Applied
	// inferred is set if the objects have no baseline, since Helm wrote them.
	inferred bool
}

// storedFor returns the Helm release that a HelmRelease has made.
func (d *comparing) storedFor(unit object.ID) (release.Stored, bool) {
	status := d.world.objects[unit].Status
	i := slices.IndexFunc(d.releases, func(stored release.Stored) bool {
		return d.world.objects[unit].Spec.KubeConfig == nil && len(status.History) > 0 && stored.ID == object.NewID(release.Kind, status.StorageNamespace, status.History[0].Name)
	})
	if i < 0 {
		return release.Stored{}, false
	}
	return d.releases[i], true
}

func (d *comparing) compareUnit(ctx context.Context, unit object.ID) error {
	policy, err := d.policy(ctx, unit)
	if err != nil {
		return err
	}
	if policy.Cluster != "" {
		// Only the reconciler reaches that cluster.
		published, err := d.showPublished(ctx, unit)
		if d.options.Fix || !published {
			d.skip("%s: its objects are in another cluster; holdfast sync checks and restores them", unit)
		}
		return err
	}
	s := subject{unit: unit, policy: policy}
	stored, isRelease := d.storedFor(unit)
	if d.records == nil {
		if published, err := d.showPublished(ctx, unit); published || err != nil {
			return err
		}
	} else if header, recorded := d.records.Header(unit); recorded && (!isRelease || stored.Deployed() && header.Release != nil && header.Release.Applied == stored.Version) {
		return d.compareRecorded(ctx, s)
	}
	if isRelease {
		return d.compareStored(ctx, s, stored)
	}
	d.skip("%s: Holdfast has applied nothing for it", unit)
	return nil
}

func (d *comparing) policy(ctx context.Context, unit object.ID) (cluster.Policy, error) {
	live, err := d.api.Get(ctx, unit, "")
	if err != nil || live == nil {
		return cluster.Policy{}, cmp.Or(err, fmt.Errorf("%s has just been deleted", unit))
	}
	if unit.Is(object.HelmRelease) {
		var typed helmv2.HelmRelease
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &typed)
		return d.settings.ReleasePolicy(&typed), err
	}
	var typed kustomizev1.Kustomization
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &typed)
	return d.settings.KustomizationPolicy(&typed), err
}

// showPublished uses the reconciler's own findings, which are masked, for someone who may not read the records.
func (d *comparing) showPublished(ctx context.Context, unit object.ID) (bool, error) {
	journals, err := d.journals(ctx, Scope{readable: unit.Namespace})
	published, exists := journals[unit]
	if !exists {
		return false, err
	}
	d.report.Units, d.report.Objects = d.report.Units+1, d.report.Objects+len(d.world.objects[unit].members())
	for _, finding := range published.Findings {
		if d.scope.covers(finding.Object) {
			d.report.Differences = append(d.report.Differences, Difference{Unit: unit, Finding: finding})
		}
	}
	return true, nil
}

func (d *comparing) compareRecorded(ctx context.Context, s subject) error {
	s.secrets = d.records.Secrets(s.unit)
	for _, entry := range d.records.Entries(s.unit) {
		if entry.Manifest == nil || entry.Dropped || entry.Writing {
			continue
		}
		applied, err := entry.Applied()
		if err != nil {
			return err
		}
		applied.Inherited = nil
		s.objects = append(s.objects, applied)
	}
	return d.compare(ctx, s)
}

// compareReleases covers the Helm releases that no HelmRelease stands for.
func (d *comparing) compareReleases(ctx context.Context, target string, units []object.ID) error {
	claimed := object.Set{}
	for _, unit := range d.world.units() {
		stored, _ := d.storedFor(unit)
		claimed[stored.ID] = true
	}
	for _, stored := range d.releases {
		chosen := target == "" && (d.Namespace == "" || stored.ID.Namespace == d.Namespace) || len(units) == 0 && d.names(target, stored.ID)
		if claimed[stored.ID] || !chosen || stored.Status == "uninstalled" {
			continue
		}
		rules := drift.Rules{Mode: drift.ModeHands, Manager: drift.HelmCLI, Hands: d.settings.Hands}
		if err := d.compareStored(ctx, subject{unit: stored.ID, policy: cluster.Policy{Rules: rules}}, stored); err != nil {
			return err
		}
	}
	return nil
}

func (d *comparing) compareStored(ctx context.Context, s subject, stored release.Stored) error {
	if !stored.Deployed() {
		d.skip("%s: its newest revision, %d, is %s", s.unit, stored.Version, stored.Status)
		return nil
	}
	s.secrets, s.inferred = &object.Secrets{}, true
	if s.unit.IsUnit() {
		d.addValuesSecrets(ctx, s)
	}
	manifests, err := stored.Objects(ctx, d.api, s.secrets)
	if err != nil {
		d.skip("%s: %s", s.unit, s.secrets.Mask(err.Error()))
		return nil
	}
	for _, manifest := range manifests {
		s.objects = append(s.objects, drift.Applied{Manifest: manifest.Object})
	}
	return d.compare(ctx, s)
}

// addValuesSecrets learns what to mask for a release that Flux made.
func (d *comparing) addValuesSecrets(ctx context.Context, s subject) {
	for _, reference := range d.world.objects[s.unit].Spec.ValuesFrom {
		if reference.Kind != object.Secret.Kind {
			continue
		}
		// What this person may not read, the release's objects do not show them either.
		if secret, err := d.api.Core.Secrets(s.unit.Namespace).Get(ctx, reference.Name, metav1.GetOptions{}); err == nil {
			_, _ = render.Values([]render.ValuesSource{{ValuesReference: reference, Text: secret.Data[reference.GetValuesKey()]}}, nil, s.secrets)
		}
	}
}

func (d *comparing) compare(ctx context.Context, s subject) error {
	s.objects = slices.DeleteFunc(s.objects, func(applied drift.Applied) bool { return !d.scope.covers(object.IDOf(applied.Manifest)) })
	for _, applied := range s.objects {
		if namespace := applied.Manifest.GetNamespace(); namespace != "" && !d.scaled[namespace] {
			if err := d.scalers.List(ctx, d.api, namespace); err != nil {
				return fmt.Errorf("find the autoscalers, without which replicas cannot be judged: %w", err)
			}
			d.scaled[namespace] = true
		}
	}
	d.report.Units, d.report.Objects = d.report.Units+1, d.report.Objects+len(s.objects)
	for _, stage := range plan.Stages(s.objects, func(applied drift.Applied) object.ID { return object.IDOf(applied.Manifest) }) {
		differences := make([]Difference, len(stage))
		var group errgroup.Group
		group.SetLimit(16)
		for i, applied := range stage {
			group.Go(func() error {
				differences[i] = d.compareObject(ctx, s, applied)
				return ctx.Err()
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		d.report.Differences = append(d.report.Differences, slices.DeleteFunc(differences, func(found Difference) bool {
			return len(found.Fields) == 0 && found.Error == ""
		})...)
	}
	return nil
}

func (d *comparing) compareObject(ctx context.Context, s subject, applied drift.Applied) Difference {
	id, rules := object.IDOf(applied.Manifest), s.policy.Rules
	found := Difference{Unit: s.unit, Finding: journal.Finding{Object: id}}
	live, err := d.api.Get(ctx, id, applied.Manifest.GroupVersionKind().Version)
	if err != nil {
		found.Error = err.Error()
		return found
	}
	if live == nil && cluster.RunsToEnd(applied.Manifest) {
		return found
	}
	if rules.Scaler = d.scalers.Of(id); rules.Mode == drift.ModeDisabled {
		rules.Mode = drift.ModeWarn
	}
	if s.inferred {
		applied.Baseline = drift.InferBaseline(applied.Manifest, live, rules)
	}
	if live != nil && !id.IsUnit() {
		found.Pause = object.PauseOf(live.GetAnnotations(), time.Now())
	}
	verdict := drift.Judge(applied, live, rules)
	if !d.options.All {
		verdict = verdict.Drift()
	}
	secrets := &object.Secrets{}
	secrets.Add(s.secrets.Values()...)
	secrets.AddObject(live)
	for i, change := range verdict {
		if change.Action == drift.Restore && s.policy.Halted != "" {
			verdict[i].Action, verdict[i].Why = drift.Report, s.policy.Halted
		}
	}
	if d.options.Fix && len(verdict.Only(drift.Restore)) > 0 {
		healed, err := cluster.Heal(ctx, d.api, applied, live, rules)
		if found.Fixed = err == nil && len(healed.Restored) > 0; found.Fixed {
			err = d.awaitKinds(ctx, applied.Manifest)
		}
		if err != nil {
			found.Error = secrets.Mask(err.Error())
		}
		if len(healed.Kept) > 0 {
			verdict = slices.Concat(healed.Restored, healed.Kept, verdict.Only(drift.Report, drift.Tolerate))
		}
	}
	found.Fields = verdict.Show(id, secrets)
	return found
}

// awaitKinds waits until what a restored CRD defines is served, so that its objects can follow.
func (d *comparing) awaitKinds(ctx context.Context, manifest *object.Object) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, kind := range object.Defines(manifest) {
		if err := d.api.AwaitKind(ctx, kind); err != nil {
			return err
		}
	}
	return nil
}
