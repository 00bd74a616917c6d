package controller

import (
	"fmt"
	"strings"
	"time"

	"holdfast/internal/object"
)

const accessDeniedReason = "AccessDenied"

// crossing stalls an object that names a source in another namespace, where that is switched off.
func (p *pass) crossing(sources ...object.ID) (outcome, bool) {
	for _, id := range sources {
		if p.options.NoCrossNamespace && id.Namespace != p.id.Namespace {
			return stall(accessDeniedReason, fmt.Errorf("%s is in another namespace, and --no-cross-namespace-refs is set; name one in %s", id, p.id.Namespace)), true
		}
	}
	return outcome{}, false
}

// stranger reports whether another Flux object's affairs are not for this unit's readers to see:
// the unit acts as an account, and the object is neither in its namespace nor one that it applies.
func (p *pass) stranger(id object.ID) bool {
	owner, _, _ := p.sites.home.records.Owner(id)
	return p.user != "" && id.Namespace != p.id.Namespace && owner != p.id
}

// nameOf names another unit, unless that is a stranger.
func (p *pass) nameOf(id object.ID) string {
	if p.stranger(id) {
		return "a unit in another namespace"
	}
	return id.String()
}

// quote returns another object's message, unless that is a stranger's, or about
// this one: two units that quoted each other would never come to rest.
func (p *pass) quote(from object.ID, message string) string {
	switch {
	case message != "" && p.stranger(from):
		return "see its own status"
	case strings.Contains(message, p.id.String()+":") || strings.Contains(message, p.id.String()+","):
		return "it waits for this one in turn"
	}
	return message
}

// mayRead asks whether the unit's account may read a Flux object. No event tells of a new right, so a refusal is looked at again.
func (p *pass) mayRead(id object.ID) bool {
	allowed, _ := p.api.Allowed(p.asUnit(), "get", id)
	if !allowed {
		p.soon(time.Minute)
	}
	return allowed
}
