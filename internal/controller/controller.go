// Package controller is the reconciler: one shared loop, and a thin file for each Flux kind.
//
// Nothing polls but the sources. A pass over an object names what it reads, and
// runs again when one of those things changes. Start at [Run].
package controller

import (
	"context"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/cluster"
	"holdfast/internal/isolate"
	"holdfast/internal/journal"
	"holdfast/internal/notify"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/source"
	"holdfast/internal/watch"
	"holdfast/internal/webhook"
)

// reconciler holds everything that passes share.
type reconciler struct {
	// followAccounts starts the watch of ServiceAccounts, once a source names one.
	followAccounts sync.Once
	// followNamespaces starts that of Namespaces, once a teardown has to wait.
	followNamespaces sync.Once

	options Options
	term
	sites    *sites
	fetcher  *source.Fetcher
	renderer *isolate.Pool
	journals *journal.Writer
	notifier *notify.Notifier
	metrics  *metrics
	board    *board
	shelf    *shelf
	pace     *pace
	// foreignRecords maps a unit's name to the [foreignRecord] that another shard has of it.
	foreignRecords sync.Map
	alerting       *alerting
	imaging        *imaging
	hooks          *webhook.Server
	// policing keeps an older spec's policy from overwriting a newer one's.
	policing sync.Mutex

	kinds             map[schema.GroupKind]anyKind
	helmRepositories  *kind[*sourcev1.HelmRepository]
	helmCharts        *kind[*sourcev1.HelmChart]
	externalArtifacts *kind[*sourcev1.ExternalArtifact]
	generators        *kind[*generatorv1.ArtifactGenerator]
	kustomizations    *kind[*kustomizev1.Kustomization]
	helmReleases      *kind[*helmv2.HelmRelease]
}

func newReconciler(ctx context.Context, t term, home *record.Store, remote map[string]*record.Store, metrics *metrics, shelf *shelf, hooks *webhook.Server, options Options) *reconciler {
	pace := newPace()
	r := &reconciler{
		options: options, term: t, metrics: metrics, shelf: shelf, fetcher: &source.Fetcher{CacheDir: options.CacheDir},
		renderer: isolate.NewPool(options.Limits), journals: journal.NewWriter(t.api.Core, pace.lull), notifier: notify.New(t.api.Core, pace.lull),
		pace: pace, hooks: hooks, kinds: map[schema.GroupKind]anyKind{},
	}
	r.board = newBoard(home, func(p *pass) { r.kinds[p.id.GroupKind()].run(p.begin(ctx, r)) })
	r.sites = &sites{home: &site{target: t.api, records: home}, open: func(name string, records *record.Store) *site { return r.openRemote(ctx, name, records) }}
	r.sites.home.cluster = cluster.New(ctx, t.api, home, observer{r, r.sites.home})
	r.sites.restore(remote)
	r.alerting = newAlerting(r)
	register(r, receiverKind())
	r.imaging = newImaging(r, register(r, gitRepositoryKind()))
	register(r, ociRepositoryKind())
	register(r, bucketKind())
	r.externalArtifacts = register(r, externalArtifactKind())
	r.generators = register(r, artifactGeneratorKind())
	r.helmRepositories = register(r, helmRepositoryKind())
	r.helmCharts = register(r, helmChartKind())
	r.kustomizations = register(r, kustomizationKind())
	r.helmReleases = register(r, helmReleaseKind())
	return r
}

// start begins healing, and then reconciling. It returns once both run.
func (r *reconciler) start(ctx context.Context) {
	go r.notifier.Run(ctx)
	r.api.FollowKinds(ctx)
	go r.followKinds(ctx, r.api)
	listed := r.alerting.follow(ctx)
	for _, kind := range r.kinds {
		listed = append(listed, kind.follow(ctx))
	}
	await := func() {
		for _, complete := range listed {
			select {
			case <-complete:
			case <-ctx.Done():
			}
		}
	}
	await()
	r.sites.home.cluster.Run()
	listed = []<-chan struct{}{r.followInputs(ctx, object.Secret), r.followInputs(ctx, object.ConfigMap)}
	await()
	// A record may have outlived its unit.
	for _, at := range r.sites.all() {
		for _, unit := range at.records.Units() {
			r.board.wake(unit)
		}
	}
	r.expectHooks()
	r.board.open()
	context.AfterFunc(ctx, r.board.close)
}

// anyOf changes whenever an object of a Flux kind is made, changed or deleted.
func anyOf(kind schema.GroupKind) object.ID { return object.NewID(kind, "", "*") }

// kindsTopic changes whenever the cluster gains or loses a kind.
var kindsTopic = object.ID{Kind: "kinds"}

func (r *reconciler) followKinds(ctx context.Context, api *watch.API) {
	for changed := api.KindsChanged(); ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			changed = api.KindsChanged()
			r.board.touch(kindsTopic, follows)
		}
	}
}

// followInputs watches the metadata of every Secret or ConfigMap, since any of
// them may hold values, variables, credentials or a Helm revision.
func (r *reconciler) followInputs(ctx context.Context, kind schema.GroupKind) <-chan struct{} {
	listed := make(chan struct{})
	firstList := sync.OnceFunc(func() { close(listed) })
	changed := func(obj *object.Object, exists bool) {
		r.board.touch(object.IDOf(obj), reads)
		if labels := obj.GetLabels(); labels["owner"] == "helm" {
			r.stirStorage(obj)
		} else if labels[journal.Label] != "" {
			r.journals.Saw(object.IDOf(obj), exists)
		}
		r.noteRecord(obj, exists)
	}
	go r.api.Follow(ctx, watch.Query{Kind: kind, MetadataOnly: true}, watch.Handler{
		Changed: func(obj *object.Object) { changed(obj, true) },
		Gone: func(obj *object.Object) {
			changed(obj, false)
			if obj.GetNamespace() == r.options.Namespace && obj.GetLabels()[record.Label] != "" {
				go r.recordLost(obj.GetName())
			}
		},
		// What was deleted while the watch was down has no event.
		Listed: func(object.Set, string) {
			r.board.touchKind(kind, reads)
			r.board.stir(object.ID{}, "")
			firstList()
		},
	})
	return listed
}

func (r *reconciler) stirStorage(secret *object.Object) {
	r.board.stir(object.NewID(release.Kind, secret.GetNamespace(), secret.GetLabels()["name"]), secret.GetResourceVersion())
}

func (r *reconciler) recordLost(secretName string) {
	for _, at := range r.sites.all() {
		if unit, needed := at.records.Lost(secretName); needed {
			at.cluster.SaveSoon(unit)
		}
	}
}
