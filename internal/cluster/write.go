package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// createOnly is a resource version that no object has. An apply that carries
// it creates a missing object, and conflicts with one that exists.
const createOnly = "1"

// attempts bounds how often a write starts again after losing a race.
const attempts = 3

// request is one write to one object.
type request struct {
	drift.Write
	// live is nil if the object is taken to be missing, and previous if we never wrote it.
	live, previous *object.Object
	manager        string
	// lenient lets the server drop fields that it does not know.
	lenient bool
	dryRun  bool
}

// send carries out the write, and returns the server's answer.
func (r request) send(ctx context.Context, api *watch.API) (*object.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestBudget)
	defer cancel()
	resource, err := api.Resource(object.IDOf(r.Body), r.Body.GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	answer, err := r.write(ctx, resource)
	if apierrors.IsInvalid(err) && !immutable(err) && r.live != nil && r.Shed(invalidFields(err), r.live, r.manager) {
		return r.write(ctx, resource)
	}
	return answer, err
}

func invalidFields(err error) (fields []string) {
	var status *apierrors.StatusError
	if errors.As(err, &status) && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// write makes one attempt, and leaves in r.live what its takeover made of the object.
func (r *request) write(ctx context.Context, resource dynamic.ResourceInterface) (*object.Object, error) {
	if r.ManagedFields != nil {
		// A dry run cannot take fields over first, so it shows the server the whole outcome.
		if r.dryRun {
			return r.replace(ctx, resource)
		}
		taken, err := r.takeOver(ctx, resource)
		if err != nil {
			return nil, err
		}
		r.live = taken
	}
	answer, err := r.apply(ctx, resource)
	if apierrors.IsInvalid(err) && drift.DropNulls(r.Body, err.Error()) {
		answer, err = r.apply(ctx, resource)
	}
	if err != nil && r.onlyApplyRefuses(err) {
		return r.replace(ctx, resource)
	}
	return answer, err
}

func (r request) onlyApplyRefuses(err error) bool {
	text := err.Error()
	return strings.Contains(text, "failed to create typed patch object") &&
		(strings.Contains(text, "duplicate entries for key") || r.lenient)
}

func (r request) takeOver(ctx context.Context, resource dynamic.ResourceInterface) (*object.Object, error) {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {ResourceVersion: r.live.GetResourceVersion(), ManagedFields: r.ManagedFields},
	})
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, r.live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: r.manager})
}

func (r request) apply(ctx context.Context, resource dynamic.ResourceInterface) (*object.Object, error) {
	switch {
	case r.live == nil:
		r.Body.SetResourceVersion(createOnly)
	case len(r.Kept) > 0:
		// The values that were copied from the live object must still be current.
		r.Body.SetResourceVersion(r.live.GetResourceVersion())
	}
	defer r.Body.SetResourceVersion("")
	return resource.Apply(ctx, r.Body.GetName(), r.Body, metav1.ApplyOptions{FieldManager: r.manager, Force: true, DryRun: r.dryRunOption()})
}

// replace writes an object the way that Helm 3 does, without server-side apply.
func (r request) replace(ctx context.Context, resource dynamic.ResourceInterface) (*object.Object, error) {
	validation := metav1.FieldValidationStrict
	if r.lenient {
		validation = metav1.FieldValidationIgnore
	}
	if r.live == nil {
		return resource.Create(ctx, r.Body, metav1.CreateOptions{FieldManager: r.manager, FieldValidation: validation, DryRun: r.dryRunOption()})
	}
	return resource.Update(ctx, r.Merged(r.previous, r.live), metav1.UpdateOptions{FieldManager: r.manager, FieldValidation: validation, DryRun: r.dryRunOption()})
}

func (r request) dryRunOption() []string {
	if r.dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// Healed is the outcome of [Heal].
type Healed struct {
	// Restored is what the write undid, and Kept what the server kept in spite
	// of it. Both are empty if the object turned out to need nothing.
	Restored, Kept drift.Verdict
	Live           *object.Object
	Baseline       drift.Baseline
}

// Heal undoes what the rules say to restore in one object, which is nil if it is missing.
func Heal(ctx context.Context, api *watch.API, applied drift.Applied, live *object.Object, rules drift.Rules) (Healed, error) {
	for attempt := 1; ; attempt++ {
		verdict := drift.Judge(applied, live, rules)
		healed := Healed{Restored: verdict.Only(drift.Restore), Live: live, Baseline: applied.Baseline}
		if len(healed.Restored) == 0 || untouchable(live) {
			return Healed{Live: live, Baseline: applied.Baseline}, nil
		}
		write := drift.Recreate(applied)
		if live != nil {
			write = drift.Prepare(applied, live, rules, verdict)
		}
		// The server took this manifest before, so whatever it takes now is right.
		answer, err := request{Write: write, live: live, manager: rules.Manager, lenient: true}.send(ctx, api)
		if err == nil {
			healed.Live, healed.Baseline = answer, drift.NewBaseline(applied.Manifest, answer, rules.Manager, write.Kept)
			healed.Baseline.Hooked = applied.Hooked
			healed.Restored, healed.Kept = healed.Restored.Outcome(answer)
			if live != nil {
				healed.Baseline.Inherited, healed.Baseline.TakenOver = applied.Inherited, applied.TakenOver
				applied.Baseline = healed.Baseline
				healed.Baseline.Inherited = applied.StillInherited(answer, rules)
			}
			return healed, nil
		}
		if !lostRace(err) || attempt == attempts {
			return healed, err
		}
		if live, err = api.Get(ctx, object.IDOf(applied.Manifest), applied.Manifest.GroupVersionKind().Version); err != nil {
			return healed, err
		}
	}
}

func terminating(live *object.Object) bool { return live != nil && live.GetDeletionTimestamp() != nil }

func untouchable(live *object.Object) bool { return terminating(live) || pauseOf(live) != nil }
