package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/cluster"
	"holdfast/internal/delta"
	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/preview"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/render"
)

// Diff says what a sync would do once the walk's checkout is pushed. It changes nothing, and needs no reconciler.
func (c *Client) Diff(ctx context.Context, target string, walk *preview.Walk) (delta.Report, error) {
	return c.newDiffing(walk).run(ctx, target)
}

func (c *Client) newDiffing(walk *preview.Walk) *diffing {
	return &diffing{Client: c, walk: walk, declared: object.Set{}, defined: map[schema.GroupKind]bool{}, owners: map[object.ID]object.ID{}}
}

func (d *diffing) run(ctx context.Context, target string) (delta.Report, error) {
	var err error
	if d.world, d.scope, err = d.look(ctx, target); err != nil {
		return delta.Report{}, err
	}
	if err := d.prepare(ctx); err != nil {
		return delta.Report{}, err
	}
	units, err := d.render(ctx)
	if err != nil {
		return delta.Report{}, err
	}
	// Every unit lets go before any takes, so that a move is neither a conflict nor a deletion.
	for _, unit := range units {
		d.units = append(d.units, &forecast{Unit: delta.Unit{ID: unit.ID(), Origin: unit.Origin}, render: unit})
	}
	for _, step := range []func(context.Context, *forecast) error{d.drop, d.followRemovals, d.try, d.sweep} {
		for i := 0; i < len(d.units); i++ {
			if f := d.units[i]; f.Errors == nil {
				d.fail(f, step(ctx, f))
			}
		}
	}
	return d.report(), ctx.Err()
}

// diffing is one diff under way.
type diffing struct {
	*Client
	walk     *preview.Walk
	world    world
	scope    Scope
	settings cluster.Settings
	records  *record.Store
	// blind is set if the records may not be read, so that the secrets in live objects are not known.
	blind     bool
	rehearsal *cluster.Rehearsal
	units     []*forecast
	// declared and defined hold the objects and the kinds that the checkout brings.
	declared object.Set
	defined  map[schema.GroupKind]bool
	// owners says who has each object now.
	owners map[object.ID]object.ID
	// drift is kept apart from the changes if the walk is of what is deployed.
	drift []Difference
}

// forecast is the diff of one unit.
type forecast struct {
	delta.Unit
	// render is nil for a unit that is removed.
	render *preview.Unit
	// idle is set for a release that gets no new revision, and for a unit of another cluster.
	idle bool
	// unsure is set for one whose deployed chart is unknown, so that only its objects tell.
	unsure  bool
	prunes  bool
	census  plan.Census
	options cluster.Options
}

func (d *diffing) prepare(ctx context.Context) (err error) {
	if d.settings, err = d.reconciler(ctx); err != nil && !errors.Is(err, ErrNoReconciler) {
		return err
	}
	if d.records, err = record.Load(ctx, d.api.Core.Secrets(d.System)); apierrors.IsForbidden(err) {
		d.records, d.blind = record.Empty(), true
	} else if err != nil {
		return err
	}
	d.rehearsal = cluster.Rehearse(d.api, d.records)
	for _, unit := range d.world.units() {
		d.rehearsal.Enter(unit, cluster.Policy{})
		_, recorded := d.records.Header(unit)
		if d.world.objects[unit].Spec.KubeConfig != nil {
			continue
		}
		for _, entry := range d.world.objects[unit].Status.Inventory.Entries {
			id, _ := object.ParseInventory(entry.ID)
			// A release's inventory also lists crds/, which are never pruned.
			if d.owners[id] = unit; !recorded && (!unit.Is(object.HelmRelease) || !id.Is(object.CRD)) {
				d.rehearsal.Recall(unit, entry.ID, entry.Version)
			}
		}
		d.walk.Secrets.Add(d.records.Secrets(unit).Values()...)
	}
	return nil
}

// render walks down from the topmost units that the checkout feeds.
func (d *diffing) render(ctx context.Context) ([]*preview.Unit, error) {
	sources := d.world.fedBy(d.walk.Checkout)
	for _, id := range sources {
		d.walk.Own(id)
	}
	var roots []object.Manifest
	for _, id := range d.world.units() {
		_, _, above := d.world.feeder(d.world.parents[id], sources)
		if _, _, fed := d.world.feeder(id, sources); (!fed || above) && !d.walk.Deployed || d.walk.Deployed && d.world.objects[id].resting(id) {
			continue
		}
		live, err := d.api.Get(ctx, id, "")
		if err != nil {
			return nil, err
		} else if live != nil {
			roots = append(roots, object.Manifest{Object: live})
		}
	}
	if roots == nil && !d.walk.Deployed {
		return nil, fmt.Errorf("no unit that you may read follows a branch of the checkout at %s; run this in the repository, pass --path, or use --rev", d.walk.Checkout.Root)
	}
	d.walk.API, d.walk.Adjust = d.api, d.adjust
	inScope := d.scope.units(d.world)
	d.walk.Skip = func(id object.ID) bool {
		return id.Is(object.HelmRelease) && d.scope.Target != (object.ID{}) && d.world.objects[id] != nil && !slices.Contains(inScope, id)
	}
	units, again := d.walk.Run(ctx, roots), false
	if d.walk.Deployed {
		return units, nil
	}
	// A root that declares itself may be changing its own spec.
	for _, unit := range units {
		for _, manifest := range unit.Objects {
			if i := slices.IndexFunc(roots, func(root object.Manifest) bool { return root.ID() == manifest.ID() }); i >= 0 && !drift.Matches(manifest.Object, roots[i].Object) {
				roots[i], again = manifest, true
			}
		}
	}
	if again {
		units = d.walk.Run(ctx, roots)
	}
	return units, nil
}

// deployed returns what a release's running revision is made of, and its number, which is 0 if there is none.
func (d *diffing) deployed(unit object.ID) (record.Inputs, int) {
	if header, _ := d.records.Header(unit); header.Release != nil && header.Release.Deployed != nil {
		return header.Release.Deployed.Inputs, header.Release.Applied
	}
	if r := d.world.objects[unit]; r != nil && len(r.Status.History) > 0 {
		latest := r.Status.History[0]
		return record.Inputs{
			Chart: latest.ChartName, ChartVersion: latest.ChartVersion, Values: latest.ConfigDigest,
			PostRenderers: r.Status.ObservedPostRenderersDigest, CommonMetadata: r.Status.ObservedCommonMetadataDigest,
		}, latest.Version
	}
	return record.Inputs{}, 0
}

func (d *diffing) adjust(r *helmv2.HelmRelease, chart *render.Chart, spec *render.ReleaseSpec) {
	inputs, version := d.deployed(object.NewID(object.HelmRelease, r.Namespace, r.Name))
	if version == 0 {
		return
	}
	*spec = release.RenderSpec(r, spec.Values, false)
	if spec.Release.Revision = version + 1; inputs.Content == chart.Digest || inputs.Content == "" && strings.HasPrefix(inputs.ChartVersion, chart.Version+"+") {
		chart.Version = inputs.ChartVersion
	}
}

func (d *diffing) fail(f *forecast, err error) {
	if err != nil {
		f.Errors = append(f.Errors, d.walk.Secrets.Mask(err.Error()))
	}
}

func (d *diffing) report() (report delta.Report) {
	report.Units = []delta.Unit{}
	shown := object.Set{}
	for _, id := range d.scope.units(d.world) {
		shown[id] = true
	}
	for _, f := range d.units {
		if !shown[f.ID] && (d.scope.Target != object.ID{} || cmp.Or(d.Namespace, f.ID.Namespace) != f.ID.Namespace) {
			continue
		}
		if f.render != nil && d.scope.Owner == (object.ID{}) {
			for _, manifest := range f.render.Objects {
				shown[manifest.ID()] = true
			}
		}
		f.Changes = slices.DeleteFunc(f.Changes, func(change delta.Change) bool { return !d.scope.covers(change.Object) })
		if d.blind && d.world.readsSecrets(f.ID) {
			f.HideBefore()
		}
		report.Include(f.Unit)
	}
	return report
}
