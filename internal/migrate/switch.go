package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/cluster"
	"holdfast/internal/install"
	"holdfast/internal/object"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// handoverPatience is how long Holdfast may take to lead once Flux is told to stop. It covers a lease that has to run out.
const handoverPatience = 2 * time.Minute

// TakeOver stops Flux, once a reconciler is seen to be ready in its place. With an image, it installs that first.
func (m Migration) TakeOver(ctx context.Context, report Report, options install.Options) error {
	flux, err := takeover.Look(ctx, m.API, m.Namespace)
	if err != nil {
		return err
	}
	if options.Image != "" {
		options.Flags = append(slices.DeleteFunc(options.Flags, func(flag string) bool { return slices.Contains(report.Flags, flag) }), report.Flags...)
		m.Say("installing %s", options.Image)
		if err := options.Apply(ctx, m.API); err != nil {
			return fmt.Errorf("%w; Flux has not been touched", err)
		}
	}
	if err := m.awaitStandby(ctx, report.lockdown, options.Image != ""); err != nil {
		return fmt.Errorf("%w; Flux has not been touched", err)
	}
	if err := m.stopFlux(ctx, flux); err != nil && (flux.TakenOver() || flux.Wanted() == nil) {
		return err
	} else if err != nil {
		m.Say("%v; going back to Flux", err)
		undoing, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverPatience)
		defer cancel()
		return errors.Join(err, m.Back(undoing, true))
	}
	m.Say("Holdfast leads, and is recording what Flux has applied")
	return install.Await(ctx, func() (string, error) {
		left, err := m.Client.Unrecorded(ctx)
		if len(left) == 0 {
			return "", err
		}
		return "Holdfast has yet to record " + object.Join(left, ", ", 5) + "; holdfast status says why", err
	})
}

// awaitStandby proves that the reconciler starts, reaches the cluster, and is as strict as Flux was.
func (m Migration) awaitStandby(ctx context.Context, lockdown cluster.Settings, installed bool) error {
	return install.Await(ctx, func() (string, error) {
		settings, found, err := m.Client.Standby(ctx)
		flags := settings.Lacks(lockdown)
		switch {
		case err != nil || found && flags == nil:
			return "", err
		case installed:
			return "the reconciler has not shown that it waits for Flux; read its log", nil
		case found:
			return "", fmt.Errorf("the reconciler would let tenants do more than Flux does; start it with %s", strings.Join(flags, " "))
		}
		return "", errors.New("no reconciler is waiting to take over; pass --image to install one, or start holdfast run")
	})
}

func (m Migration) stopFlux(ctx context.Context, flux takeover.State) error {
	ctx, cancel := context.WithTimeout(ctx, handoverPatience)
	defer cancel()
	record := takeover.Record{Replicas: map[string]int32{}}
	if flux.Wanted() != nil {
		for _, controller := range flux.Controllers {
			record.Replicas[controller.Name] = takeover.Replicas(controller)
		}
	}
	if flux.Record != nil {
		maps.Copy(record.Replicas, flux.Record.Replicas)
	}
	if err := flux.Write(ctx, record); err != nil {
		return err
	}
	m.Say("stopping Flux")
	return install.Await(ctx, func() (string, error) {
		// Until it has stopped, kustomize-controller may start the others again.
		flux, err := takeover.Look(ctx, m.API, m.Namespace)
		if err = cmp.Or(err, flux.Silence(ctx)); err != nil || flux.Running() != nil {
			return "Flux has not stopped: " + strings.Join(flux.Running(), ", "), err
		}
		if leading, err := m.Client.Leading(ctx); err != nil || !leading {
			return "Holdfast has not taken the leases", err
		}
		return "", nil
	})
}

// Back stops Holdfast and starts Flux. It can be run again, wherever it was interrupted.
// Unless forced, it refuses while Flux would make a deletion that Holdfast holds.
func (m Migration) Back(ctx context.Context, force bool) error {
	flux, err := takeover.Look(ctx, m.API, m.Namespace)
	if err != nil {
		return err
	}
	if flux.Controllers == nil {
		return fmt.Errorf("there is no controller of Flux in %s to go back to; run flux install first", m.Namespace)
	}
	if held, err := m.Client.Undeleted(ctx); !force && (err != nil || held != nil) {
		return cmp.Or(err, fmt.Errorf("Holdfast has yet to delete %s, which Flux would prune unasked or forget; approve that, declare it again, or pass --force", object.Join(held, ", ", 5))) //nolint:staticcheck // a name
	}
	record := *cmp.Or(flux.Record, &takeover.Record{})
	record.Returning = true
	m.Say("stopping Holdfast")
	if err := flux.Write(ctx, record); err != nil {
		return err
	}
	if err := install.Stop(ctx, m.API, m.Namespace); err != nil {
		return err
	}
	// Flux is about to outdate the records, and a later takeover must not heal from them.
	if err := install.Forget(ctx, m.API, m.Namespace); err != nil {
		return err
	}
	if flux.Wanted() == nil {
		if err := m.withdrawArtifacts(ctx); err != nil {
			return err
		}
	}
	m.Say("starting Flux")
	for _, controller := range flux.Controllers {
		replicas, known := record.Replicas[controller.Name]
		if !known {
			replicas = max(1, takeover.Replicas(controller))
		}
		if err := flux.Scale(ctx, controller.Name, replicas); err != nil {
			return err
		}
	}
	return cmp.Or(flux.Erase(ctx), m.awaitFlux(ctx))
}

func (m Migration) awaitFlux(ctx context.Context) error {
	return install.Await(ctx, func() (string, error) {
		flux, err := takeover.Look(ctx, m.API, m.Namespace)
		for _, controller := range flux.Controllers {
			if controller.Status.ReadyReplicas == 0 && takeover.Replicas(controller) > 0 {
				return fmt.Sprintf("Deployment/%s/%s has no ready pod", m.Namespace, controller.Name), err
			}
		}
		return "", err
	})
}

// withdrawArtifacts takes the artifacts that Holdfast served out of the status, since Flux would spend minutes on their dead addresses.
func (m Migration) withdrawArtifacts(ctx context.Context) (faults error) {
	for _, query := range []watch.Query{
		{Kind: object.GitRepository}, {Kind: object.OCIRepository}, {Kind: object.HelmRepository}, {Kind: object.HelmChart}, {Kind: object.Bucket},
		{Kind: object.ExternalArtifact, Labels: generatorv1.ArtifactGeneratorLabel},
	} {
		_, err := m.API.List(ctx, query, func(live *object.Object) {
			resource, err := m.API.Resource(object.IDOf(live), "")
			if err == nil && object.Map(live.Object, "status", "artifact") != nil {
				_, err = resource.Patch(ctx, live.GetName(), types.MergePatchType, []byte(`{"status":{"artifact":null,"url":null}}`), metav1.PatchOptions{}, "status")
			}
			if !apierrors.IsNotFound(err) {
				faults = errors.Join(faults, err)
			}
		})
		if !errors.Is(err, watch.ErrNotServed) {
			faults = errors.Join(faults, err)
		}
	}
	return faults
}
