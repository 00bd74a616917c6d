// Package drifttest checks healing on random objects under random edits, against any server.
//
// Its oracle reads neither a verdict nor managedFields. It remembers who made
// each edit, and expects the healed object to equal a twin that is created
// afresh from the manifest and the controllers' additions.
package drifttest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// Server is an API server, with the code that heals on it.
type Server interface {
	// Apply is a forced server-side apply.
	Apply(body *object.Object, manager string) (*object.Object, error)
	// Update reads the object, edits it and writes it back.
	Update(name *object.Object, manager string, edit func(*object.Object)) (*object.Object, error)
	// Heal restores live, and returns it with the new baseline.
	Heal(applied drift.Applied, live *object.Object, rules drift.Rules) (healed *object.Object, baseline drift.Baseline, wrote bool, err error)
}

// Check applies the seed's object, and twice edits and heals it.
func Check(t *testing.T, server Server, seed uint64) {
	r := &run{T: t, server: server, random: rand.New(rand.NewPCG(seed, 0))}
	r.rules = pick(r, []drift.Rules{
		{Mode: drift.ModeEnabled, Manager: drift.KustomizeManager},
		{Mode: drift.ModeEnabled, Manager: drift.HelmManager},
		{Mode: drift.ModeHands, Manager: drift.HelmManager},
	})
	r.declare(kinds[seed%uint64(len(kinds))], fmt.Sprint("seed-", seed))
	r.live = r.must(server.Apply(r.applied.Manifest, r.rules.Manager))
	r.applied.Baseline = drift.NewBaseline(r.applied.Manifest, r.live, r.rules.Manager, nil)
	for round := range 2 {
		for range 1 + r.random.IntN(8) {
			r.edit()
		}
		r.healAndCompare(round)
	}
}

type run struct {
	*testing.T
	server  Server
	random  *rand.Rand
	rules   drift.Rules
	kind    kind
	slots   []*slot
	applied drift.Applied
	live    *object.Object
	edits   int
}

// A slot is what the generator knows of one field.
type slot struct {
	field
	// item is the nearest list item around the field, or nil.
	item *slot
	// declared and value are YAML, or "" for a field that is absent.
	declared, value string
	// controlled is set if a controller stands behind the value.
	controlled bool
	// handled is set for a list item that a hand has written in.
	handled bool
}

type actor struct {
	manager             string
	controller, applies bool
}

func pick[T any](r *run, from []T) T { return from[r.random.IntN(len(from))] }

func (r *run) must(obj *object.Object, err error) *object.Object {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
	return obj
}

func (s *slot) holds(other *slot) bool { return strings.HasPrefix(other.path, s.path+" ") }

func (r *run) declare(k kind, name string) {
	r.kind, r.applied.Manifest = k, Object(k.skeleton)
	r.applied.Manifest.SetName(name)
	for _, f := range k.fields {
		s := &slot{field: f}
		for _, earlier := range r.slots {
			if earlier.holds(s) {
				s.item = earlier
			}
		}
		if (s.item == nil || s.item.declared != "") && (s.required || r.random.IntN(2) == 0) {
			s.declared = pick(r, s.values)
			s.value = s.declared
			Set(r.applied.Manifest, s.path, s.declared)
		}
		r.slots = append(r.slots, s)
	}
	r.Logf("mode %s: %v", r.rules.Mode, r.applied.Manifest.Object)
}

// edit has someone add, change or remove one field.
func (r *run) edit() {
	r.edits++
	// Each apply has a manager of its own, since a second one would withdraw the first.
	who := pick(r, []actor{
		{"kubectl-edit", false, false}, {"node-fetch", false, false}, {fmt.Sprint("kubectl-apply-", r.edits), false, true},
		{"operator", true, false}, {fmt.Sprint("injector-", r.edits), true, true},
	})
	open := slices.DeleteFunc(slices.Clone(r.slots), func(s *slot) bool {
		onlyReported := who.controller && r.rules.Mode == drift.ModeHands && s.declared != ""
		return onlyReported || s.item != nil && s.item.value == "" || s.isItem() && s.value != "" && (s.required || who.applies)
	})
	if len(open) == 0 {
		return
	}
	s := pick(r, open)
	// Most of the trouble is where one edit meets another.
	edited := slices.DeleteFunc(open, func(s *slot) bool { return s.value == s.declared && (s.item == nil || s.item.declared != "") })
	if len(edited) > 0 && r.random.IntN(2) == 0 {
		s = pick(r, edited)
	}
	for item := s.item; item != nil; item = item.item {
		item.controlled = item.controlled || who.controller && who.applies
		item.handled = item.handled || !who.controller
	}

	body := &object.Object{}
	body.SetGroupVersionKind(r.live.GroupVersionKind())
	body.SetName(r.live.GetName())
	if who.applies && !who.controller && r.random.IntN(2) == 0 {
		r.Logf("%s starts from the whole manifest", who.manager)
		body = r.applied.Manifest.DeepCopy()
		for _, s := range r.slots {
			if s.declared != "" {
				s.value = s.declared
			}
		}
	}
	written := r.choose(s, who)
	write := func(obj *object.Object) {
		for _, s := range written {
			Set(obj, s.path, s.value)
		}
	}
	for _, s := range written {
		r.Logf("%s sets %s to %q", who.manager, s.path, s.value)
	}
	if who.applies {
		write(body)
		r.live = r.must(r.server.Apply(body, who.manager))
	} else {
		r.live = r.must(r.server.Update(body, who.manager, write))
	}
}

// choose gives a slot its next value, and returns the slots to write.
func (r *run) choose(s *slot, who actor) []*slot {
	written := []*slot{s}
	if s.value != "" && !s.required && !who.applies && (s.isItem() || r.random.IntN(3) == 0) {
		for _, gone := range r.slots {
			if gone == s || s.holds(gone) {
				gone.value, gone.controlled, gone.handled = "", false, false
			}
		}
		return written
	}
	for _, part := range r.slots {
		if part.item == s && part.required {
			written = append(written, part)
		}
	}
	for _, s := range written {
		value := pick(r, s.values[min(1, len(s.values)-1):])
		if value != s.value {
			s.value, s.controlled = value, who.controller
		}
		// An apply of the value that is there shares it, and an update says nothing.
		s.controlled = s.controlled || who.controller && who.applies
		s.handled = s.handled || !who.controller
	}
	return written
}

// expect moves the slots to where a heal must leave them, and returns that as
// a manifest. Shared is set if a hand's edit may remain in a controller's list item.
func (r *run) expect() (twin *object.Object, shared bool) {
	twin = Object(r.kind.skeleton)
	for _, s := range r.slots {
		inAddedItem := s.item != nil && s.item.declared == ""
		switch {
		case s.declared != "":
			s.value = s.declared
		case s.item != nil && s.item.value == "", !s.controlled && (s.isItem() || !inAddedItem):
			s.value, s.controlled, s.handled = "", false, false
		case s.isItem():
			shared = shared || s.handled
		}
		if s.value != "" {
			Set(twin, s.path, s.value)
		}
	}
	return twin, shared
}

func (r *run) healAndCompare(round int) {
	twin, shared := r.expect()
	twin.SetName(fmt.Sprint(r.live.GetName(), "-twin-", round))
	want := r.must(r.server.Apply(twin, r.rules.Manager))

	r.Logf("heal: %s", drift.Judge(r.applied, r.live, r.rules).Drift())
	healed, baseline, _, err := r.server.Heal(r.applied, r.live, r.rules)
	if diff := Diff(want, r.must(healed, err)); diff != "" {
		r.Fatalf("after one heal:%s", diff)
	}
	if changes := healed.GetGeneration() - r.live.GetGeneration(); changes > 1 {
		r.Fatalf("the heal changed the content %d times", changes)
	}
	r.live, r.applied.Baseline = healed, baseline
	left := drift.Judge(r.applied, r.live, r.rules).Drift()
	if len(left) > 0 && !shared {
		r.Fatalf("drift is left: %s", left)
	}
	if _, _, wrote, err := r.server.Heal(r.applied, r.live, r.rules); wrote || err != nil {
		r.Fatalf("a second heal wrote, for %s: %v", left, err)
	}
}
