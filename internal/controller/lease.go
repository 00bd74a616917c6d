package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/install"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// errFluxIsBack ends the work, and is no failure.
var errFluxIsBack = errors.New("leaving the cluster to Flux")

// election is one process's way to the lead.
type election struct {
	api       *watch.API
	options   Options
	leases    coordination.LeaseInterface
	identity  string
	candidate *lease.Candidate
	// standby is called if it has to wait.
	standby func()
}

// term is what a leader works with.
type term struct {
	// api is fenced: its writes wait for mayWrite.
	api       *watch.API
	mayWrite  func(context.Context) error
	leases    coordination.LeaseInterface
	candidate *lease.Candidate
	takenOver bool
}

// lead runs work while this process holds every lease, and Flux is stopped.
func lead(ctx context.Context, api *watch.API, options Options, standby func(), work func(context.Context, term) error) error {
	client, err := coordination.NewForConfig(api.Config)
	if err != nil {
		return err
	}
	identity, unlock := lease.Identity(options.CacheDir)
	defer unlock()
	leading, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	e := election{api: api, options: options, leases: client.Leases(options.Namespace), identity: identity, standby: standby}
	e.candidate = lease.NewCandidate(e.leases, identity, lose)
	defer e.candidate.Release()
	if err := e.win(leading); err != nil {
		return err
	}
	// A standby may have waited for so long that Flux is back.
	flux, err := takeover.Look(leading, api, options.Namespace)
	if err = cmp.Or(err, keepFluxStopped(leading, flux)); err != nil {
		return err
	}
	t := term{leases: e.leases, candidate: e.candidate, mayWrite: e.candidate.Await, takenOver: flux.TakenOver()}
	if t.api, err = watch.Connect(watch.Fenced(api.Config, t.mayWrite)); err != nil {
		return err
	}
	if options.Shard != "" {
		go e.watchLimits(leading, lose)
	}
	go watchFlux(leading, t.api, options.Namespace, lose)
	return cmp.Or(work(leading, t), context.Cause(leading))
}

func (e election) win(ctx context.Context) error {
	names, err := e.awaitFlux(ctx)
	own := cluster.LeaseOf(e.options.Shard)
	for _, name := range append(names, own) {
		if err == nil {
			err = e.candidate.Acquire(ctx, name, func(holder string) {
				slog.Info("standing by, since another reconciler holds the lease", "lease", name, "holder", holder)
				e.standby()
			})
		}
	}
	if err != nil {
		return err
	}
	patch, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: e.options.Annotations()}}) // strings always encode
	if _, err := e.leases.Patch(ctx, own, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("publish the settings: %w", err)
	}
	return nil
}

// awaitFlux returns once no controller of Flux runs, with those of its leases that this process has to hold.
// It takes none before, since that would stop a controller that is only restarting.
func (e election) awaitFlux(ctx context.Context) (leases []string, err error) {
	for said := ""; ; {
		var why string
		if leases, why, err = e.lookAtFlux(ctx); err == nil && why == "" || apierrors.IsForbidden(err) || errors.Is(err, errLaxShard) {
			return leases, err
		} else if err == nil && e.options.Shard == "" {
			err = e.candidate.Announce(ctx, cluster.WaitingLease, e.options.Annotations())
		}
		if err != nil {
			why = err.Error()
		} else {
			e.standby()
		}
		if why != said {
			said = why
			slog.Warn("waiting, since " + why)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(time.Second):
		}
	}
}

func (e election) lookAtFlux(ctx context.Context) (leases []string, whyWait string, err error) {
	flux, err := takeover.Look(ctx, e.api, e.options.Namespace)
	if err == nil && flux.TakenOver() {
		err = flux.Silence(ctx)
	}
	list, listErr := e.leases.List(ctx, metav1.ListOptions{})
	if err = cmp.Or(err, listErr); err != nil {
		return nil, "", err
	}
	holders := map[string]string{}
	var main map[string]string
	for _, item := range list.Items {
		if holders[item.Name] = lease.Holder(item); item.Name == cluster.LeaseName {
			main = item.Annotations
		}
	}
	if e.options.Shard != "" && main[cluster.SettingsAnnotation] == "" {
		whyWait = "the reconciler without --shard has never led, so its limits on tenants are not known"
	} else if err := e.checkLimits(main); err != nil {
		return nil, "", err
	}
	if flux.Wanted() != nil && !flux.TakenOver() && holders[cluster.LeaseName] == "" {
		// Flux is outdating them, and nothing must be healed from them afterwards.
		err = install.ForgetRecords(ctx, e.api, e.options.Namespace)
	}
	for _, component := range takeover.Components {
		name := takeover.LeaseOf(component)
		holder, exists := holders[name]
		if exists && e.options.Shard == "" {
			leases = append(leases, name)
		}
		if !slices.Contains([]string{"", e.identity, holders[cluster.LeaseName]}, holder) {
			whyWait = fmt.Sprintf("%s holds the lease %s; holdfast migrate takes the cluster over from Flux", holder, name)
		}
	}
	if running := flux.Running(); flux.Returning() {
		whyWait = "the cluster is on its way back to Flux; finish that with holdfast migrate --back"
	} else if running != nil {
		whyWait = fmt.Sprintf("Flux runs this cluster with %s; holdfast migrate takes it over", strings.Join(running, ", "))
	} else if flux.FluxElsewhere != nil {
		whyWait = fmt.Sprintf("Flux runs this cluster with %s; Holdfast has to be in that namespace to take over", flux.FluxElsewhere[0])
	}
	return leases, whyWait, err
}

var errLaxShard = errors.New("a tenant could choose this shard to escape its limits")

// checkLimits holds a shard to the limits on tenants that the main lease shows.
func (e election) checkLimits(main map[string]string) error {
	if flags := e.options.Lacks(cluster.SettingsIn(main)); flags != nil && e.options.Shard != "" {
		return fmt.Errorf("%w; start it with %s", errLaxShard, strings.Join(flags, " "))
	}
	return nil
}

func (e election) watchLimits(ctx context.Context, stop func(error)) {
	e.api.FollowOne(ctx, object.ID{Group: coordinationv1.GroupName, Kind: "Lease", Namespace: e.options.Namespace, Name: cluster.LeaseName}, func(main *object.Object) {
		if main != nil && e.checkLimits(main.GetAnnotations()) != nil {
			stop(e.checkLimits(main.GetAnnotations()))
		}
	}, nil)
}

// keepFluxStopped scales Flux down again if it has been taken over. Otherwise a Flux that has been started has the say.
func keepFluxStopped(ctx context.Context, flux takeover.State) error {
	if flux.TakenOver() {
		return flux.Silence(ctx)
	}
	if flux.Returning() || flux.Wanted() != nil {
		return errFluxIsBack
	}
	return nil
}

// watchFlux calls stop once the cluster is Flux's again.
func watchFlux(ctx context.Context, api *watch.API, namespace string, stop func(error)) {
	changed := make(chan struct{}, 1)
	poke := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	handler := watch.Handler{Changed: func(*object.Object) { poke() }, Gone: func(*object.Object) { poke() }}
	go api.Follow(ctx, watch.Query{Kind: object.Deployment, Namespace: namespace, MetadataOnly: true}, handler)
	go api.Follow(ctx, watch.Query{Kind: object.ConfigMap, Namespace: namespace, Name: takeover.RecordName, MetadataOnly: true}, handler)
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		flux, err := takeover.Look(ctx, api, namespace)
		if err == nil {
			err = keepFluxStopped(ctx, flux)
		}
		if errors.Is(err, errFluxIsBack) {
			stop(err)
		} else if err != nil && ctx.Err() == nil {
			slog.Warn("cannot make sure that Flux is stopped", "error", err)
			time.AfterFunc(5*time.Second, poke)
		}
	}
}
