package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/drift"
	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// errRefused marks an error after which the object is certainly unchanged.
var errRefused = errors.New("refused")

// put brings one object to a new manifest. Unless this is a dry run, the caller holds t.busy.
func (a actor) put(ctx context.Context, t *tracked, manifest object.Manifest, options Options) (Effect, error) {
	kind := manifest.GroupVersionKind()
	served, err := a.api.Kind(kind.GroupKind(), kind.Version)
	if retired := object.Retired(kind); retired != nil && (errors.Is(err, watch.ErrNotServed) || err == nil && served.Version != kind.Version) {
		return Untouched, fmt.Errorf("%w: %w", errRefused, retired)
	} else if err != nil {
		return Untouched, err
	}
	if served.Version != kind.Version {
		return Untouched, fmt.Errorf("%w: the cluster does not serve %s; use %s", errRefused, manifest.GetAPIVersion(), served.GroupVersion())
	}
	p := &putting{actor: a, t: t, manifest: manifest, options: options}
	if p.entry, _ = a.records.Entry(a.unit, manifest.ID()); p.entry.Manifest != nil {
		if p.previous, err = p.entry.Applied(); err != nil {
			return Untouched, err
		}
	}
	// A new object is most likely missing, so the first attempt reads nothing.
	read := p.entry.Manifest != nil || a.unmanaged(manifest.Object, nil)
	for attempt := 0; ; attempt, read = attempt+1, true {
		if read {
			if p.live, err = a.api.Get(ctx, manifest.ID(), kind.Version); err != nil {
				return Untouched, err
			}
		}
		// An object that exists can also make a create look invalid.
		if effect, err := p.try(ctx); attempt == 2*attempts || !lostRace(err) && (read || !apierrors.IsInvalid(err)) {
			return effect, err
		}
	}
}

func (a actor) unmanaged(manifest, live *object.Object) bool {
	return a.unit.Is(object.Kustomization) && drift.Unmanaged(manifest, live)
}

// putting is one put under way.
type putting struct {
	actor
	t        *tracked
	manifest object.Manifest
	options  Options
	entry    record.Entry
	previous drift.Applied
	live     *object.Object
}

func (p *putting) try(ctx context.Context) (Effect, error) {
	manifest, rules := p.manifest.Object, p.rules(p.manifest.ID())
	for _, holder := range p.records.Holders(p.manifest.ID()) {
		if policy, _ := p.Policy(holder); holder.Kind != p.unit.Kind {
			rules.Former = policy.Rules.Manager
		}
	}
	if p.live != nil && p.entry.Manifest == nil && p.options.MayAdopt != nil {
		if err := p.options.MayAdopt(p.live); err != nil {
			return Untouched, fmt.Errorf("%w: %w", errRefused, err)
		}
	}
	switch {
	case p.unmanaged(manifest, p.live) || pauseOf(p.live) != nil:
		return Untouched, p.skip(ctx, rules)
	case terminating(p.live) && p.options.dryRun:
		return Untouched, nil
	case terminating(p.live):
		return Untouched, fmt.Errorf("it is being deleted, and waits for the finalizers %v; it is applied once they let go", p.live.GetFinalizers())
	}
	r := request{live: p.live, previous: p.previous.Manifest, manager: rules.Manager, lenient: p.options.Lenient, dryRun: p.options.dryRun}
	effect := Changed
	if p.live == nil {
		r.Write, effect = drift.Write{Body: manifest.DeepCopy()}, Created
	} else {
		r.Write = drift.PrepareUpdate(manifest, p.previous, p.live, rules)
	}
	answer, err := r.send(ctx, p.api)
	if p.live != nil && immutable(err) {
		if !p.mayRecreate() {
			return Untouched, fmt.Errorf("%w; revert the change, or annotate the object with %s: enabled to have it deleted and recreated", Brief(err), object.ForceEnabled.Key)
		}
		r.Write, r.live, effect = drift.Write{Body: manifest.DeepCopy()}, nil, Recreated
		answer, err = p.recreate(ctx, r)
	}
	if trial := p.options.trial; trial != nil {
		trial.Live, trial.Answer, trial.Recreated = p.live, answer, effect == Recreated
	}
	if err != nil || p.options.dryRun {
		return Untouched, Brief(err)
	}
	if p.live != nil && answer.GetResourceVersion() == p.live.GetResourceVersion() {
		effect = Untouched
	}
	baseline := drift.NewBaseline(manifest, answer, rules.Manager, r.Kept)
	baseline.Hooked = p.previous.HookedUnder(manifest)
	entry, err := p.store(answer, baseline, false)
	p.wrote(p.t, entry, answer)
	(&exam{actor: p.actor, t: p.t, entry: entry, live: answer}).conclude(nil, false)
	return effect, err
}

// skip records the manifest of an object that may not be written now.
func (p *putting) skip(ctx context.Context, rules drift.Rules) error {
	if trial := p.options.trial; trial != nil {
		trial.Skipped, trial.Live = true, p.live
	}
	if p.options.dryRun {
		return nil
	}
	for _, holder := range p.records.Holders(p.manifest.ID()) {
		// An object that changes hands needs the new labels, or it would never be pruned.
		if former, _ := p.records.Entry(holder, p.manifest.ID()); former.Dropped && p.live != nil && deletable(holder, former, p.manifest.Object, p.live) {
			var err error
			if p.live, err = p.label(ctx, p.live); err != nil {
				return err
			}
		}
	}
	paused := pauseOf(p.live) != nil
	entry, err := p.store(p.live, drift.InferBaseline(p.manifest.Object, p.live, rules), paused)
	if paused {
		p.lookAgain(entry.ID)
	}
	p.setHealth(p.t, entry.ID, health.Status{State: health.Healthy})
	return err
}

func (p *putting) store(live *object.Object, baseline drift.Baseline, deferred bool) (record.Entry, error) {
	entry, err := entryFor(p.manifest, live, baseline)
	if err != nil {
		return entry, err
	}
	entry.Permanent, entry.Deferred = p.entry.Permanent, deferred
	entry.Adopted = p.entry.Adopted || p.entry.Manifest == nil && p.live != nil
	entry.Finished = p.entry.Finished && entry.UID == p.entry.UID
	p.keep(entry)
	return entry, nil
}

// keep records an object as the unit's, and relieves a unit that was holding it for the handover.
func (a actor) keep(entry record.Entry) {
	a.records.Put(a.unit, entry)
	a.follow(a.unit, entry)
	for _, holder := range a.records.Holders(entry.ID) {
		if former, _ := a.records.Entry(holder, entry.ID); former.Dropped {
			a.release(holder, entry.ID)
			a.SaveSoon(holder)
		}
	}
}

func entryFor(manifest object.Manifest, live *object.Object, baseline drift.Baseline) (record.Entry, error) {
	text, err := object.ToJSON(manifest.Object)
	entry := record.Entry{ID: manifest.ID(), Version: manifest.GroupVersionKind().Version, Origin: manifest.Origin, Manifest: text, Baseline: baseline}
	if live != nil {
		entry.UID = live.GetUID()
	}
	return entry, err
}

func immutable(err error) bool {
	if !apierrors.IsInvalid(err) {
		return false
	}
	for _, phrase := range []string{"immutable", "may not change once set", "cannot change roleRef", "updates to statefulset spec", "pod updates may not change"} {
		if strings.Contains(err.Error(), phrase) {
			return true
		}
	}
	return false
}

func (p *putting) mayRecreate() bool {
	return object.ForceEnabled.On(p.manifest.Object, p.live) || p.options.Replacing || p.options.Force && !plan.HoldsData(p.manifest.ID())
}

// recreate deletes the live object and writes it anew, if the new one would be accepted.
func (p *putting) recreate(ctx context.Context, r request) (*object.Object, error) {
	resource, err := p.api.Resource(p.manifest.ID(), p.manifest.GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	// The server validates a create before it notices that the name is taken.
	_, err = resource.Create(ctx, r.Body, metav1.CreateOptions{FieldManager: r.manager, DryRun: []string{metav1.DryRunAll}})
	if err != nil && !onlyTheOldOneIsInTheWay(err) {
		return nil, err
	}
	if p.options.dryRun {
		return nil, nil
	}
	if err := p.remove(ctx, p.manifest.ID(), p.live.GroupVersionKind().Version, string(p.live.GetUID()), metav1.DeletePropagationBackground); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := p.AwaitGone(waiting, p.manifest.ID()); err != nil {
		return nil, err
	}
	return r.send(ctx, p.api)
}

func onlyTheOldOneIsInTheWay(err error) bool {
	return apierrors.IsAlreadyExists(err) || strings.Contains(err.Error(), "already allocated") || strings.Contains(err.Error(), "exceeded quota")
}

// Brief cuts from the server's complaint the whole structures that it prints,
// which bury the cause and can hold secrets in forms that masking cannot know.
func Brief(err error) error {
	var status *apierrors.StatusError
	if !errors.As(err, &status) {
		return err
	}
	shorter := &apierrors.StatusError{ErrStatus: status.ErrStatus}
	message := &shorter.ErrStatus.Message
	if _, cause, found := strings.Cut(*message, "): "); found && strings.HasPrefix(*message, "failed to create typed patch object") {
		*message, _, _ = strings.Cut(cause, ", got &")
		return fmt.Errorf("%w: %w", errRefused, shorter)
	}
	if details := status.ErrStatus.Details; apierrors.IsInvalid(err) && details != nil && len(details.Causes) > 0 {
		var causes []string
		for _, cause := range details.Causes {
			text := cause.Message
			if end := strings.LastIndex(text, "}: "); strings.HasPrefix(text, "Invalid value: ") && end >= 0 {
				text = text[end+len("}: "):]
			}
			text, _, _ = strings.Cut(text, "\n@@ ")
			causes = append(causes, strings.TrimPrefix(cause.Field+": "+text, ": "))
		}
		*message = strings.Join(causes, ", ")
	}
	return shorter
}
