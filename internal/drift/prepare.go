package drift

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"holdfast/internal/object"
)

// Write is how to bring a live object to a manifest with one change of content.
//
// An apply removes only what the same manager applied before. So the fields to
// remove are first made ours, which changes no content, and then one forced
// apply restores and removes together.
type Write struct {
	// ManagedFields, if not nil, replaces the object's before the apply.
	ManagedFields []metav1.ManagedFieldsEntry
	Body          *object.Object
	// Kept lists the paths at which Body has the live value and not the declared one.
	Kept []Path
	// Remove lists the added fields, for an object that has to be patched instead.
	Remove []Path

	// For such an object, restore lists all that a heal may touch, and
	// controlled what an update has to leave to controllers.
	restore, controlled []Path
}

// Recreate returns the write that brings back a missing object as the hooks left it.
func Recreate(applied Applied) Write {
	write := Write{Body: applied.Manifest.DeepCopy()}
	for _, hooked := range applied.Hooked {
		write.keep(hooked.Path, hooked.content())
	}
	return write
}

// Prepare returns the write that undoes what the verdict says to restore, and nothing else.
func Prepare(applied Applied, live *object.Object, rules Rules, verdict Verdict) Write {
	all := ownersOf(live)
	spared := exempt(applied, live, all, rules)
	for _, change := range verdict.Only(Report) {
		spared = append(spared, exemption{change.Path, change.Why})
	}
	write := prepare(applied.Manifest, live, rules, all, spared, verdict)
	for _, change := range verdict.Only(Restore) {
		write.restore = append(write.restore, change.Path)
		for _, hooked := range applied.Hooked {
			if hooked.Path.under(change.Path) {
				write.keep(hooked.Path, hooked.content())
			}
		}
	}
	if slices.ContainsFunc(verdict.Only(Restore), func(c Change) bool { return c.Path.get(write.Body.Object) == nil || c.Edit == Added }) {
		write.ManagedFields = takeOver(live, all, rules, spared, write.Remove, false)
	}
	return write
}

// PrepareUpdate returns the write that moves a live object to a new manifest.
// It also removes what hands and earlier installers added. Previous is the zero
// value for an object that we have not written before.
func PrepareUpdate(manifest *object.Object, previous Applied, live *object.Object, rules Rules) Write {
	all := ownersOf(live)
	applied := Applied{Manifest: manifest, Baseline: InferBaseline(manifest, live, rules)}
	applied.Hooked = previous.HookedUnder(manifest)
	spared := slices.DeleteFunc(exempt(applied, live, all, rules), func(e exemption) bool {
		return len(e.path) == 0 || previous.Manifest != nil && overruled(e, previous.Manifest, manifest, rules)
	})
	rules.Mode = ModeEnabled
	write := prepare(manifest, live, rules, all, spared, Judge(applied, live, rules))
	write.controlled = paths(all.union(rules.isController))
	if rules.Manager != KustomizeManager || !object.ApplyMerge.On(manifest, live) {
		write.ManagedFields = takeOver(live, all, rules, spared, write.Remove, true)
	}
	return write
}

// overruled reports whether Git has changed an exempt field. An exemption
// excuses drift; it does not hold back a new value. An autoscaler's count gives
// way only to zero, which is how one switches an HPA off.
func overruled(e exemption, previous, manifest *object.Object, rules Rules) bool {
	if equal(e.path.get(previous.Object), e.path.get(manifest.Object)) {
		return false
	}
	if e.why == whyAutoscaled {
		return stranded(manifest, rules.Scaler)
	}
	return e.why != whyRouted
}

// HookedUnder returns what hooks did that still stands under a new manifest.
func (a Applied) HookedUnder(manifest *object.Object) []Value {
	return slices.DeleteFunc(slices.Clone(a.Hooked), func(hooked Value) bool {
		return !equal(hooked.Path.get(a.Manifest.Object), hooked.Path.get(manifest.Object))
	})
}

func prepare(manifest, live *object.Object, rules Rules, all owners, spared exemptions, verdict Verdict) Write {
	write := Write{Body: manifest.DeepCopy()}
	ours := all.union(func(o owner) bool { return o.Manager == rules.Manager })
	for _, e := range spared {
		switch declared, owned := e.path.get(manifest.Object), touches(ours, e.path); {
		case isEmptyMap(declared) && !owned && !insideAtom(e.path, manifest, live, all):
			// Sending the live value would make it ours, and it would pass for a default.
			write.keep(e.path, nil)
		case declared != nil || owned || insideAtom(e.path, manifest, live, all):
			// Git's value would undo the exempt change, and no value would reset a field that only we own.
			write.keep(e.path, e.path.get(live.Object))
		}
	}
	for _, change := range verdict.Only(Restore) {
		switch {
		case change.Path.under(replicasPath) && stranded(live, rules.Scaler):
			write.keep(replicasPath, rules.Scaler.Floor)
		case change.Path.get(manifest.Object) == nil:
			write.Remove = append(write.Remove, change.Path)
		}
	}
	return write
}

// insideAtom reports whether path lies inside a declared value that an apply replaces whole.
func insideAtom(path Path, manifest, live *object.Object, all owners) bool {
	return slices.ContainsFunc(paths(all.union(everyone).Leaves()), func(leaf Path) bool {
		return len(leaf) < len(path) && path.within(leaf, live.Object) && leaf.get(manifest.Object) != nil
	})
}

func (w *Write) keep(path Path, content any) {
	if equal(path.get(w.Body.Object), content) || orphaned(path, w.Body) {
		return
	}
	path.set(w.Body.Object, content)
	w.Kept = append(w.Kept, path)
}

// orphaned reports whether path lies in a list item that obj lacks. A part of
// an item that Git has dropped must not bring the item back.
func orphaned(path Path, obj *object.Object) bool {
	for i, step := range path[:len(path)-1] {
		if step.Key != nil && path[:i+1].get(obj.Object) == nil {
			return true
		}
	}
	return false
}

// Shed makes the write also remove those of the fields that are live, undeclared
// and nobody else's, and reports whether there were any. They are spelled as in
// a server's complaint. Such a field is a default that another field called for,
// as rollingUpdate is under a Deployment's strategy, and no apply removes it.
func (w *Write) Shed(fields []string, live *object.Object, manager string) bool {
	all, rules := ownersOf(live), Rules{Manager: manager}
	others := all.union(func(o owner) bool { return !rules.isInstaller(o) && !o.anonymous() })
	shed := &fieldpath.Set{}
	for _, field := range fields {
		path := parsePath(field, live, all.union(everyone))
		if len(path) > 0 && path.get(live.Object) != nil && path.get(w.Body.Object) == nil && !touches(others, path) {
			shed.Insert(fieldpath.Path(path))
			w.Remove = append(w.Remove, path)
		}
	}
	if shed.Empty() {
		return false
	}
	ours := applier(manager, live)
	w.ManagedFields = nil
	for _, o := range all {
		switch {
		case o.appliesAs(manager):
			ours = o
		case o.Subresource == "status":
			w.ManagedFields = append(w.ManagedFields, o.ManagedFieldsEntry)
		default:
			w.ManagedFields = append(w.ManagedFields, o.owning(o.fields.RecursiveDifference(shed)))
		}
	}
	w.ManagedFields = append(w.ManagedFields, ours.owning(ours.fields.Union(shed)))
	return true
}

// parsePath reads a path like spec.ports[0].nodePort. It returns nil for one inside an atomic list.
func parsePath(field string, live *object.Object, owned *fieldpath.Set) (path Path) {
	for _, step := range Fields(strings.FieldsFunc(field, func(r rune) bool { return strings.ContainsRune(".[]", r) })...) {
		if list, isList := path.get(live.Object).([]any); isList {
			i, items := index(list, step), itemSteps(list, below(owned, path))
			if i < 0 || items == nil {
				return nil
			}
			step = items[i]
		}
		path = path.with(step)
	}
	return path
}

// applier returns an entry for the manager's applies that owns nothing yet.
func applier(manager string, live *object.Object) owner {
	return owner{fields: &fieldpath.Set{}, ManagedFieldsEntry: metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1",
	}}
}

// takeOver returns managedFields in which the hands' fields, and those to
// remove, are ours. With installers it also takes what we or the helm CLI wrote
// without server-side apply. It returns nil if there is nothing to take.
func takeOver(live *object.Object, all owners, rules Rules, spared exemptions, remove []Path, installers bool) []metav1.ManagedFieldsEntry {
	ours := applier(rules.Manager, live)
	taken := &fieldpath.Set{}
	for _, path := range remove {
		taken.Insert(fieldpath.Path(path))
	}
	var entries []metav1.ManagedFieldsEntry
	for _, o := range all {
		installer := o.Manager == rules.Manager || o.Manager == rules.Former && rules.Former != "" || o.Manager == HelmCLI && rules.Manager == HelmManager
		switch {
		case o.appliesAs(rules.Manager):
			ours = o
		case o.Subresource == "status" || !rules.Hands.Has(o.Manager) && (!installers || !installer):
			entries = append(entries, o.ManagedFieldsEntry)
		default:
			left := &fieldpath.Set{}
			for _, path := range paths(o.fields) {
				if spared.why(path, live) != "" || path.under(Fields("status")) || holdsSpared(path, o.fields, spared, live) {
					left.Insert(fieldpath.Path(path))
				}
			}
			taken = taken.Union(o.fields.Difference(left))
			if !left.Empty() {
				entries = append(entries, o.owning(left))
			}
		}
	}
	if taken.Empty() {
		return nil
	}
	return append(entries, ours.owning(ours.fields.Union(taken)))
}

// holdsSpared reports whether path is a container of something spared, which has to keep its owner too.
func holdsSpared(path Path, fields *fieldpath.Set, spared exemptions, live *object.Object) bool {
	return slices.ContainsFunc(paths(below(fields, path)), func(rest Path) bool { return spared.why(path.with(rest...), live) != "" })
}

func (o owner) owning(fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	raw, _ := fields.ToJSON() // a set of paths always encodes
	entry := o.ManagedFieldsEntry
	entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return entry
}
