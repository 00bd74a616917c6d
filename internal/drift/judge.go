package drift

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"holdfast/internal/object"
)

// The field managers keep Flux's names, so that either engine can follow the other.
const (
	KustomizeManager = "kustomize-controller"
	HelmManager      = "helm-controller"
	// HelmCLI is the manager of what the helm command writes.
	HelmCLI = "helm"
)

// Judge compares a live object, or nil for a missing one, with its last write.
func Judge(applied Applied, live *object.Object, rules Rules) Verdict {
	if rules.Mode == ModeDisabled || switchedOff(applied.Manifest, live, rules) {
		return nil
	}
	if live == nil {
		return Verdict{decide(Change{Edit: Deleted}, applied, rules)}
	}
	t := trial{applied: applied, live: live, rules: rules, owners: ownersOf(live), fields: parseFields(applied.Fields)}
	t.exempt = exempt(applied, live, t.owners, rules)
	claimed := t.compareDeclared()
	t.findAdded(claimed)
	t.findUnownedZero()
	return t.verdict
}

// switchedOff reports whether a per-object switch or an ignore rule takes the object out of judgement.
func switchedOff(manifest, live *object.Object, rules Rules) bool {
	if slices.ContainsFunc(rules.Ignore, func(rule IgnoreRule) bool { return rule.coversWhole(manifest) }) {
		return true
	}
	if rules.Manager == KustomizeManager {
		return Unmanaged(manifest, live)
	}
	return object.HelmDriftDisabled.On(manifest, live)
}

// Unmanaged reports whether Flux's switches keep a Kustomization from writing the object. Live may be nil.
func Unmanaged(manifest, live *object.Object) bool {
	return object.ReconcileDisabled.On(manifest, live) || object.ApplyIgnore.On(manifest, live) ||
		live != nil && object.ApplyIfNotPresent.On(manifest)
}

// trial is one judgement under way.
type trial struct {
	applied Applied
	live    *object.Object
	rules   Rules
	owners  owners
	fields  *fieldpath.Set
	exempt  exemptions
	verdict Verdict
}

// compareDeclared finds changed and removed fields, and returns the paths whose values it compared.
func (t *trial) compareDeclared() []Path {
	expected := t.applied.Manifest.DeepCopy().Object
	dropped := &fieldpath.Set{}
	for _, answer := range t.applied.Answers {
		answer.Path.set(expected, answer.content())
		if answer.JSON == nil && !isEmptyMap(answer.Path.get(t.applied.Manifest.Object)) {
			dropped.Insert(fieldpath.Path(answer.Path))
		}
	}
	var claimed []Path
	declared := paths(t.fields)
	for _, path := range declared {
		want, got := path.get(expected), path.get(t.live.Object)
		leaf := below(t.fields, path).Empty() && !isEmptyMap(want)
		if want == nil && !has(dropped, path) || path.under(Fields("status")) {
			continue
		}
		if leaf {
			claimed = append(claimed, path)
		}
		switch {
		case got == nil && want != nil:
			t.add(Change{Path: path, Edit: Removed, Applied: want}, t.owners.author(path, t.rules.Manager))
		case leaf && !equal(want, got) && !t.equalButExempt(path, expected):
			t.add(Change{Path: path, Edit: Changed, Applied: want, Live: got}, t.owners.author(path, t.rules.Manager))
		}
	}
	for _, path := range orders(declared) {
		// The server records no author for a new order.
		if want := path.get(expected); !path.inOrder(want, t.live.Object) {
			t.add(Change{Path: path, Edit: Changed, Applied: want, Live: path.get(t.live.Object)}, owner{})
		}
	}
	return claimed
}

// equalButExempt reports whether an atomic value differs only at exempt paths inside it.
func (t *trial) equalButExempt(path Path, expected map[string]any) bool {
	for _, e := range t.exempt {
		if len(e.path) > len(path) && e.path.within(path, t.live.Object) {
			e.path.set(expected, e.path.get(t.live.Object))
		}
	}
	return equal(path.get(expected), path.get(t.live.Object))
}

// findAdded finds the fields that are live but not declared.
func (t *trial) findAdded(claimed []Path) {
	owned := t.owners.union(everyone)
	controlled := t.owners.union(t.rules.isController)
	installed := t.owners.union(t.rules.isInstaller)
	for _, o := range t.owners {
		fields := o.fields
		switch {
		case o.appliesAs(t.rules.Manager):
			// What is ours but not declared was taken from a hand by a heal that did not finish.
			fields, o = fields.Difference(t.fields).Difference(setOf(t.applied.Filler)), owner{}
		case t.rules.Hands.Has(o.Manager):
			fields = fields.Difference(controlled)
		case !t.rules.isController(o):
			continue
		}
		for _, path := range paths(fields) {
			got := path.get(t.live.Object)
			container := !below(owned, path).Empty() || !below(t.fields, path).Empty()
			newItem := path[len(path)-1].Key != nil && !touches(t.fields, path)
			if got == nil || container && !newItem || isEmptyMap(got) && has(t.fields, path) ||
				path.under(Fields("status")) || slices.ContainsFunc(claimed, path.under) {
				continue
			}
			// A map that is declared empty is filled by defaults while it is ours. It leaves us only if it is atomic.
			if declared := path.get(t.applied.Manifest.Object); !isEmptyMap(declared) {
				t.add(Change{Path: path, Edit: Added, Live: got}, o)
			} else if !has(installed, path) {
				t.add(Change{Path: path, Edit: Changed, Applied: declared, Live: got}, o)
			}
		}
	}
}

func (r Rules) isInstaller(o owner) bool { return o.Manager == r.Manager || o.Manager == HelmCLI }

func (r Rules) isController(o owner) bool {
	return !r.isInstaller(o) && !o.anonymous() && !r.Hands.Has(o.Manager)
}

var scalableKinds = []string{"Deployment", "StatefulSet", "ReplicaSet"}

// findUnownedZero finds a workload that was scaled to zero although it declares
// no count. The server records no author for that.
func (t *trial) findUnownedZero() {
	id := object.IDOf(t.live)
	scalable := id.Group == "apps" && slices.Contains(scalableKinds, id.Kind) || t.rules.Scaler.Autoscaled
	if scalable && scaledToZero(t.live) && replicasPath.get(t.applied.Manifest.Object) == nil {
		t.add(Change{Path: replicasPath, Edit: Changed, Applied: max(t.rules.Scaler.Floor, 1), Live: int64(0)},
			t.owners.author(replicasPath, t.rules.Manager))
	}
}

// add decides on a change, unless an earlier one already covers it.
func (t *trial) add(change Change, author owner) {
	change.By, change.At = author.Manager, author.time()
	switch why := t.exempt.why(change.Path, t.live, t.applied.Manifest); {
	case why != "" && why != whyForeign:
		change.Action, change.Why = Tolerate, why
	case change.Edit == Added && change.By != "" && !t.rules.Hands.Has(change.By):
		change.Action, change.Why = Tolerate, "a controller added it"
	case change.Edit == Added && t.rules.Manager == KustomizeManager && object.ApplyMerge.On(t.applied.Manifest, t.live):
		change.Action, change.Why = Tolerate, "the object has ssa: Merge"
	case why == whyForeign:
		change.Action, change.Why = Report, why
	default:
		change = decide(change, t.applied, t.rules)
	}
	covered := func(c Change) bool {
		return change.Path.under(c.Path) && (c.Action != Tolerate || change.Action == Tolerate)
	}
	if !slices.ContainsFunc(t.verdict, covered) {
		t.verdict = append(t.verdict, change)
	}
}

// decide applies the mode to a change that is drift.
func decide(change Change, applied Applied, rules Rules) Change {
	inherited := slices.ContainsFunc(applied.Inherited, change.within)
	change.Action = Report
	switch {
	case rules.Mode == ModeWarn:
		change.Why = "drift detection is set to warn"
	case rules.Mode == ModeHands && change.By != "" && !rules.Hands.Has(change.By):
		change.Why = "a controller changed it"
	case inherited && (rules.Mode == ModeHands || applied.TakenOver):
		change.Why = "it was so before Holdfast took over; holdfast sync restores it"
	default:
		change.Action = Restore
	}
	return change
}
