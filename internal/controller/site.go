package controller

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/watch"
)

// site is one cluster that units write to, with all that is known about it. Object IDs mean nothing beyond their site.
type site struct {
	target  *watch.API
	records *record.Store
	cluster *cluster.Cluster
	// remote is nil for the cluster that holds the Flux objects.
	remote *remoteCluster
	// succession is held while a HelmRelease that is being deleted looks for an heir, and passes its record on.
	succession sync.Mutex
}

// sites knows where each unit writes. Units that name the same kubeconfig share a site.
type sites struct {
	home *site
	open func(name string, records *record.Store) *site

	mu     sync.Mutex
	remote map[string]*site
	placed map[object.ID]*site
}

// of returns the site that has a unit's record and policy.
func (s *sites) of(unit object.ID) *site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.placed[unit], s.home)
}

func (s *sites) all() []*site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(slices.Collect(maps.Values(s.remote)), s.home)
}

// restore places the units of the records that were loaded.
func (s *sites) restore(remote map[string]*record.Store) {
	s.remote, s.placed = map[string]*site{}, map[object.ID]*site{}
	for name, records := range remote {
		s.remote[name] = s.open(name, records)
	}
	for _, at := range s.all() {
		for _, unit := range at.records.Units() {
			s.placed[unit] = at
		}
	}
}

// place puts a unit on the named site, unless it is on another. It returns where the unit is.
func (s *sites) place(unit object.ID, name string) (at *site, asWanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at = s.placed[unit]; at != nil {
		return at, at == s.home && name == "" || at == s.remote[name]
	}
	if at = s.home; name != "" {
		if s.remote[name] == nil {
			s.remote[name] = s.open(name, s.home.records.Beside(name))
		}
		at = s.remote[name]
		at.remote.units++
	}
	s.placed[unit] = at
	return at, true
}

// leave takes a unit off its site, which ends with its last unit.
func (s *sites) leave(unit object.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.placed[unit]
	if at == nil {
		return
	}
	delete(s.placed, unit)
	if at.cluster.DropPolicy(unit); at.remote != nil {
		if at.remote.units--; at.remote.units == 0 {
			at.remote.close()
			delete(s.remote, at.remote.name)
		}
	}
}

// enter brings the pass to the site that the unit's spec names, with the policy of that spec in force.
// What the unit has on another site stays there, as in Flux.
func (k *kind[T]) enter(p *pass, obj T) error {
	policy, known := p.cluster.Policy(p.id)
	if !known || policy.Generation != obj.GetGeneration() {
		if !k.updatePolicy(p.id) {
			if err := p.vacate(); err != nil {
				return err
			}
			p.notice("its kubeConfig has changed; what it had in the former cluster stays there")
			k.updatePolicy(p.id)
		}
		p.site = p.sites.of(p.id)
		policy, known = p.cluster.Policy(p.id)
	}
	if !known || policy.Generation != obj.GetGeneration() {
		return errors.New("the spec has just changed")
	}
	if err := p.awaitFormerShard(); err != nil {
		return err
	}
	p.user = policy.User
	return p.noteInheritance(obj)
}

// vacate forgets a unit that is served elsewhere from now on.
func (p *pass) vacate() error {
	if err := p.cluster.Forget(p.ctx, p.id); err != nil {
		return err
	}
	p.forget()
	p.sites.leave(p.id)
	p.site = p.sites.home
	return nil
}
