package record

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"holdfast/internal/object"
)

// Store holds all records. Changes take effect in memory at once, and last from the next [Store.Save].
type Store struct {
	secrets        corev1.SecretInterface
	shard, cluster string

	mu      sync.RWMutex
	records map[object.ID]*record
	// holders lists the units that have an entry for an object; nearly always one.
	holders map[object.ID][]object.ID
	// strays are the Secrets that belonged to no readable record at the start.
	strays []string
}

// Empty returns a store with no records, which cannot be saved.
func Empty() *Store {
	return &Store{records: map[object.ID]*record{}, holders: map[object.ID][]object.ID{}}
}

type record struct {
	header  Header
	entries map[object.ID]Entry
	dirty   bool

	saving sync.Mutex
	// stored lists the Secrets that hold the record now, and digest is of their content.
	stored []string
	digest string
}

// Units lists the units that have a record.
func (s *Store) Units() []object.ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(s.records), object.ID.Compare)
}

// Header returns a unit's header, and whether it has a record. The header's pointers are shared.
func (s *Store) Header(unit object.ID) (Header, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.records[unit]; r != nil {
		return r.header, true
	}
	return Header{}, false
}

// Entries returns a unit's entries, sorted.
func (s *Store) Entries(unit object.ID) []Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.records[unit].sorted()
}

func (r *record) sorted() []Entry {
	if r == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(r.entries), func(a, b Entry) int { return a.ID.Compare(b.ID) })
}

// All, Declared, Dropped, Owned and Leftover select entries.
func All(Entry) bool { return true }

func Declared(e Entry) bool { return !e.Dropped && !e.Permanent && !e.Leftover }
func Leftover(e Entry) bool { return !e.Dropped && e.Leftover }
func Dropped(e Entry) bool  { return e.Dropped }
func Owned(e Entry) bool    { return !e.Dropped && !e.Contending }

// IDs lists the objects of a unit's selected entries, sorted.
func (s *Store) IDs(unit object.ID, selected func(Entry) bool) (ids []object.ID) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.records[unit]; r != nil {
		for id, entry := range r.entries {
			if selected(entry) {
				ids = append(ids, id)
			}
		}
	}
	slices.SortFunc(ids, object.ID.Compare)
	return ids
}

// Holders lists the units that have an entry for an object.
func (s *Store) Holders(id object.ID) []object.ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.holders[id])
}

// Leaving reports whether an object has been dropped, or its owner has, and so on upwards.
func (s *Store) Leaving(id object.ID) bool {
	for seen := (object.Set{}); !seen[id]; {
		owner, _, owned := s.Owner(id)
		if !owned {
			return len(s.Holders(id)) > 0 && len(s.Declarers(id)) == 0
		}
		seen[id], id = true, owner
	}
	return false
}

// Above lists the units that have an entry for an object, those that have one for them, and so on upwards.
func (s *Store) Above(id object.ID) []object.ID {
	above := s.Holders(id)
	for i := 0; i < len(above); i++ {
		above = append(above, slices.DeleteFunc(s.Holders(above[i]), func(unit object.ID) bool { return slices.Contains(above, unit) })...)
	}
	return above
}

// Entry returns what one unit knows of an object.
func (s *Store) Entry(unit, id object.ID) (Entry, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r := s.records[unit]; r != nil {
		entry, ok := r.entries[id]
		return entry, ok
	}
	return Entry{}, false
}

// Owner returns the unit that applies and heals an object.
func (s *Store) Owner(id object.ID) (object.ID, Entry, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, unit := range s.holders[id] {
		if entry := s.records[unit].entries[id]; !entry.Dropped && !entry.Contending {
			return unit, entry, true
		}
	}
	return object.ID{}, Entry{}, false
}

// Declarers lists the units that declare an object, owner or not.
func (s *Store) Declarers(id object.ID) []object.ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(s.holders[id]), func(unit object.ID) bool { return s.records[unit].entries[id].Dropped })
}

// HoldersOf lists the units whose record is about the given Helm release.
func (s *Store) HoldersOf(storageNamespace, release string) []object.ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var units []object.ID
	for unit, r := range s.records {
		if known := r.header.Release; known != nil && known.StorageNamespace == storageNamespace && known.Name == release {
			units = append(units, unit)
		}
	}
	return units
}

// EditHeader changes a unit's header. Edit gets a copy of the release that it may change.
func (s *Store) EditHeader(unit object.ID, edit func(*Header)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.open(unit)
	if release := r.header.Release; release != nil {
		r.header.Release = new(*release)
	}
	edit(&r.header)
}

// Put stores an entry.
func (s *Store) Put(unit object.ID, entry Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open(unit).entries[entry.ID] = entry
	if !slices.Contains(s.holders[entry.ID], unit) {
		s.holders[entry.ID] = append(s.holders[entry.ID], unit)
	}
}

// Edit changes an entry, if the unit has it.
func (s *Store) Edit(unit, id object.ID, edit func(*Entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.records[unit]; r != nil {
		if entry, ok := r.entries[id]; ok {
			edit(&entry)
			r.entries[id], r.dirty = entry, true
		}
	}
}

// Remove forgets an object.
func (s *Store) Remove(unit, id object.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(unit, id)
}

func (s *Store) remove(unit, id object.ID) {
	if r := s.records[unit]; r != nil {
		delete(r.entries, id)
		r.dirty = true
	}
	if s.holders[id] = slices.DeleteFunc(s.holders[id], func(holder object.ID) bool { return holder == unit }); len(s.holders[id]) == 0 {
		delete(s.holders, id)
	}
}

// open returns a unit's record for a change.
func (s *Store) open(unit object.ID) *record {
	if s.records[unit] == nil {
		s.records[unit] = &record{entries: map[object.ID]Entry{}}
	}
	s.records[unit].dirty = true
	return s.records[unit]
}

// Secrets returns the values to mask in whatever is said about a unit.
func (s *Store) Secrets(unit object.ID) *object.Secrets {
	header, _ := s.Header(unit)
	secrets := &object.Secrets{}
	secrets.Add(header.Secrets...)
	for _, entry := range s.Entries(unit) {
		if entry.ID.Is(object.Secret) {
			if manifest, err := object.FromJSON(entry.Manifest); err == nil {
				secrets.AddObject(manifest)
			}
		}
	}
	return secrets
}
