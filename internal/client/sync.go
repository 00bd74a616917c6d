package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast/internal/object"
	"holdfast/internal/release"
)

// SyncOptions adjusts a sync.
type SyncOptions struct {
	// Force retries what has failed, and makes a new revision of a release that is the target.
	Force bool
	// Reinstall uninstalls and installs the release that is the target.
	Reinstall bool
	// First, if set, is done once the sync is listening, so that its effects are reported.
	First func() error
	// FetchFirst has the sources fetched even before that.
	FetchFirst bool
	// Fetched, Happened and Working, if set, hear of progress.
	Working  func(Status)
	Fetched  func(Source)
	Happened func(Event)
}

// Unanswered is the detail of a unit that has yet to take up a request.
const Unanswered = "it has not answered yet"

// failureGrace lets units that are still at work finish, or mend the failure, before a sync gives its verdict.
const failureGrace = 2 * time.Second

// Sync has the sources fetched, and every unit in scope applied and checked
// against the live objects. It returns once that is done or has surely failed,
// and with whatever it knows if ctx ends first.
func (c *Client) Sync(ctx context.Context, target string, options SyncOptions) (Status, error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	if _, err := c.reconciler(ctx); err != nil {
		return Status{}, err
	}
	v, err := c.follow(following)
	if err != nil {
		return Status{}, err
	}
	s := &syncing{Client: c, view: v, options: options, token: time.Now().Format(time.RFC3339Nano), asked: map[object.ID]string{}, reported: object.Set{}}
	if s.scope, err = c.resolve(v.world(), target); err != nil {
		return Status{}, err
	}
	if options.Reinstall && !s.scope.Target.Is(object.HelmRelease) {
		return Status{}, errors.New("--reinstall needs a HelmRelease as its target")
	}
	if s.scope.readable = v.namespace; len(s.scope.units(v.world())) == 0 {
		return Status{}, s.scope.errNoUnits()
	}
	if s.log, err = c.openLog(ctx, s.scope); err != nil {
		return Status{}, err
	}
	if options.FetchFirst {
		if err := s.fetch(ctx); err != nil {
			return Status{}, err
		}
	}
	if options.First != nil {
		if err := options.First(); err != nil {
			return Status{}, err
		}
		// The watch may have yet to report what that did.
		for _, unit := range v.world().status(s.scope.units(v.world())).Units {
			if unit.State == Live && unit.ID != s.scope.Target {
				continue
			}
			if live, err := c.api.Get(ctx, unit.ID, ""); err == nil && live != nil {
				v.caches[unit.ID.GroupKind()].Offer(live)
			}
		}
	}
	return s.run(ctx)
}

// syncing is one sync under way.
type syncing struct {
	*Client
	view    *view
	scope   Scope
	options SyncOptions
	token   string
	log     *logReader
	// asked has the UID of each object that has been sent the request.
	asked       map[object.ID]string
	reported    object.Set
	failedSince time.Time
}

func (s *syncing) run(ctx context.Context) (Status, error) {
	liveness := time.Tick(5 * time.Second)
	for {
		w := s.view.world()
		units := s.scope.units(w)
		err := s.ask(ctx, w, units)
		status, done := s.assess(w, units)
		if done && s.catchUp(ctx, w, units) {
			continue
		}
		s.report(ctx, w, units, done)
		if ctx.Err() != nil {
			return status, nil
		}
		if done || err != nil {
			return status, err
		}
		if s.options.Working != nil {
			s.options.Working(status)
		}
		select {
		case <-ctx.Done():
		case <-s.view.changed:
		case <-time.After(failureGrace / 4):
		case <-liveness:
			if _, err := s.reconciler(ctx); errors.Is(err, ErrNoReconciler) {
				return status, err
			}
		}
	}
}

// fetch asks the sources, and waits for their answers.
func (s *syncing) fetch(ctx context.Context) error {
	for {
		w, fetched := s.view.world(), true
		for _, unit := range s.scope.units(w) {
			done, err := s.askSources(ctx, w, unit)
			if fetched = fetched && done; err != nil {
				return err
			}
		}
		if fetched {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the sources have not answered: %w", ctx.Err())
		case <-s.view.changed:
		}
	}
}

func (s *syncing) askSources(ctx context.Context, w world, unit object.ID) (fetched bool, err error) {
	fetched = true
	for _, from := range w.sources(unit) {
		if err := s.request(ctx, from, w.objects[from]); err != nil {
			return false, err
		}
		fetched = fetched && s.answered(from, w.objects[from])
	}
	return fetched, nil
}

// catchUp reads the Flux objects that the units have made and the watches have
// yet to report, and says whether there were any. Watches keep no order between kinds.
func (s *syncing) catchUp(ctx context.Context, w world, units []object.ID) (found bool) {
	for _, unit := range units {
		for _, id := range w.objects[unit].inventory() {
			cache := s.view.caches[id.GroupKind()]
			if !slices.Contains(fluxKinds, id.GroupKind()) || w.objects[id] != nil || s.view.namespace != "" && id.Namespace != s.view.namespace {
				continue
			}
			if live, err := s.api.Get(ctx, id, ""); err == nil && live != nil {
				cache.Offer(live)
				_, known := cache.Get(id)
				found = found || known
			}
		}
	}
	return found
}

// sources lists what has to be fetched before a unit can be at the newest revision.
func (w world) sources(unit object.ID) []object.ID {
	var sources []object.ID
	for _, id := range append(w.ancestors(unit), unit) {
		for _, from := range w.origins(id) {
			if !slices.Contains(sources, from) {
				sources = append(sources, from)
			}
		}
	}
	return sources
}

// ask sends the request to each source, and to each unit whose sources have answered.
func (s *syncing) ask(ctx context.Context, w world, units []object.ID) error {
	for _, unit := range units {
		fetched, err := s.askSources(ctx, w, unit)
		if err == nil && fetched {
			err = s.request(ctx, unit, w.objects[unit])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *syncing) request(ctx context.Context, id object.ID, r *resource) error {
	if s.asked[id] == string(r.UID) || r.resting(id) {
		return nil
	}
	values := map[string]string{meta.ReconcileRequestAnnotation: s.token}
	if _, again := s.asked[id]; id.Is(object.HelmRelease) && !again {
		for annotation, wanted := range map[string]bool{
			helmv2.ResetRequestAnnotation: s.options.Force,
			meta.ForceRequestAnnotation:   s.options.Force && id == s.scope.Target,
			release.ReinstallAnnotation:   s.options.Reinstall && id == s.scope.Target,
		} {
			if wanted {
				values[annotation] = s.token
			}
		}
	}
	answer, err := s.patch(ctx, id, annotations(values))
	if err == nil {
		s.asked[id] = string(answer.GetUID())
		s.view.caches[id.GroupKind()].Offer(answer)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// resting reports whether the object would ignore a request.
func (r *resource) resting(id object.ID) bool {
	return r.Spec.Suspend || r.DeletionTimestamp != nil || id.Is(object.ExternalArtifact) || id.IsUnit() && object.PauseOf(r.Annotations, time.Now()) != nil
}

// answered reports whether our request, or a later one of someone else's, has been carried out.
func (s *syncing) answered(id object.ID, r *resource) bool {
	// The world may be older than our own patch.
	newest, exists := s.view.caches[id.GroupKind()].Get(id)
	request := r.Annotations[meta.ReconcileRequestAnnotation]
	return r.resting(id) || exists && s.asked[id] == string(r.UID) &&
		request == newest.Annotations[meta.ReconcileRequestAnnotation] && request == r.Status.LastHandledReconcileAt
}

// assess returns the status as far as it is known to be fresh, and whether it is final.
func (s *syncing) assess(w world, units []object.ID) (Status, bool) {
	var unfinished, working, failed bool
	status := w.status(append(w.brokenAbove(units), units...))
	status.State = Live
	for i := range status.Units {
		unit := &status.Units[i]
		fresh := !slices.Contains(units, unit.ID) || s.answered(unit.ID, w.objects[unit.ID])
		for _, from := range w.sources(unit.ID) {
			fresh = fresh && s.answered(from, w.objects[from])
		}
		if holding := w.heldBelow(unit.ID); unit.State == Progressing && holding != (object.ID{}) {
			unit.State, unit.Detail = Held, "waiting for "+holding.String()+", which is held"
		}
		if !fresh && unit.State != Waiting && unit.State != Progressing {
			unit.State, unit.Detail = Progressing, Unanswered
		}
		unfinished = unfinished || unit.State == Waiting || unit.State == Progressing
		working = working || unit.State == Progressing
		failed = failed || unit.State == Failed
		status.State = graver(status.State, unit.State)
	}
	if !failed {
		s.failedSince = time.Time{}
	} else if s.failedSince.IsZero() {
		s.failedSince = time.Now()
	}
	return status, !unfinished || failed && (!working || time.Since(s.failedSince) > failureGrace)
}

// heldBelow returns the unit below this one whose teardown waits for approval, if there is one.
func (w world) heldBelow(id object.ID) object.ID {
	for _, child := range w.children[id] {
		if r := w.objects[child]; r.DeletionTimestamp != nil {
			if state, _ := r.state(); state == Held || w.heldBelow(child) != (object.ID{}) {
				return child
			}
		}
	}
	return object.ID{}
}

// brokenAbove lists the units above the scope that cannot pass the newest revision down to it.
func (w world) brokenAbove(units []object.ID) []object.ID {
	var broken []object.ID
	seen := object.Set{}
	for _, unit := range units {
		seen[unit] = true
	}
	for _, unit := range units {
		for _, id := range slices.Backward(w.ancestors(unit)) {
			if seen[id] {
				continue
			}
			seen[id] = true
			// Its own drift, and the health of its other objects, say nothing about ours.
			r := w.objects[id]
			_, from := w.source(id)
			applied := r.Status.LastAppliedRevision
			if r.condition(meta.HealthyCondition).Status != "" && r.condition(meta.HealthyCondition).Message == r.condition(meta.ReadyCondition).Message {
				applied = r.Status.LastAttemptedRevision
			}
			if from == nil || !id.Is(object.Kustomization) {
				continue
			}
			if state, _ := w.chainState(id); state != Live || applied != from.Status.Artifact.Revision {
				broken = append(broken, id)
			}
		}
	}
	return broken
}

// report tells of each source once it has answered, and of what the units have done.
func (s *syncing) report(ctx context.Context, w world, units []object.ID, done bool) {
	news := done
	for _, id := range units {
		if !s.reported[id] && s.answered(id, w.objects[id]) {
			s.reported[id], news = true, true
		}
	}
	for _, from := range w.status(units).Sources {
		if r := w.objects[from.ID]; !s.reported[from.ID] && s.answered(from.ID, r) && !r.resting(from.ID) && s.options.Fetched != nil {
			s.reported[from.ID] = true
			s.options.Fetched(from)
		}
	}
	if !news || s.options.Happened == nil || !done && time.Since(s.log.readAt) < time.Second {
		return
	}
	events, err := s.log.next(ctx, units)
	if err != nil && ctx.Err() == nil {
		events = append(events, Event{Unit: units[0]})
		events[len(events)-1].Message = fmt.Sprintf("cannot tell what changed: %v", err)
	}
	for _, event := range events {
		s.options.Happened(event)
	}
}
