package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/drift"
	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// The reconciler holds a Lease of this name, and publishes its [Settings] in this annotation of it.
const (
	LeaseName          = "holdfast"
	SettingsAnnotation = "holdfast.dev/settings"
)

// Settings are the choices that hold for every unit.
type Settings struct {
	Hands drift.Hands `json:"hands,omitempty"`
	// HelmDrift is the mode of a release that sets none.
	HelmDrift drift.Mode `json:"helmDrift,omitempty"`
	// MassDeletion is as in [plan.Census].
	MassDeletion int `json:"massDeletion,omitempty"`
	// Unguarded holds no deletion for approval, as Flux holds none.
	Unguarded bool `json:"unguarded,omitempty"`
}

// Policy is how one unit wants its objects treated.
type Policy struct {
	Rules  drift.Rules
	Checks health.Checks
	// User is the identity that the unit acts as, or "" for Holdfast's own.
	User string
	// Account is the name of that user's ServiceAccount.
	Account string
	// Unguarded is set if none of the unit's deletions needs approval.
	Unguarded bool
	// Halted says why nothing may be healed now, or is "".
	Halted string
	// Err is set if the spec cannot be followed.
	Err error
	// resuming is set from the end of a halt until the unit has caught up with Git.
	resuming *time.Timer
	// judging differs whenever the same object could get another verdict or health.
	judging string
}

// KustomizationPolicy reads the policy from a Kustomization.
func (s Settings) KustomizationPolicy(k *kustomizev1.Kustomization) Policy {
	var ignore []helmv2.IgnoreRule
	for _, rule := range k.Spec.Ignore {
		ignore = append(ignore, helmv2.IgnoreRule(rule))
	}
	rules := drift.Rules{Mode: drift.ModeEnabled, Manager: drift.KustomizeManager, Hands: s.Hands}
	return s.newPolicy(k, rules, "spec.ignore", ignore, k.Spec.HealthCheckExprs).actingAs(k, k.Spec.ServiceAccountName, k.Spec.Suspend)
}

// ReleasePolicy reads the policy from a HelmRelease.
func (s Settings) ReleasePolicy(r *helmv2.HelmRelease) Policy {
	detection := r.GetDriftDetection()
	rules := drift.Rules{Mode: cmp.Or(drift.Mode(detection.Mode), s.HelmDrift, drift.ModeHands), Manager: drift.HelmManager, Hands: s.Hands}
	return s.newPolicy(r, rules, "spec.driftDetection.ignore", detection.Ignore, r.Spec.HealthCheckExprs).actingAs(r, r.Spec.ServiceAccountName, r.Spec.Suspend)
}

func (s Settings) newPolicy(unit metav1.Object, rules drift.Rules, field string, ignore []helmv2.IgnoreRule, checks []kustomize.CustomHealthCheck) Policy {
	judging, _ := json.Marshal([]any{rules.Mode, ignore, checks}) // API types always encode
	policy := Policy{Rules: rules, judging: string(judging)}
	policy.Unguarded = s.Unguarded || unit.GetAnnotations()[object.AllowDeletion.Key] == object.AllowDeletion.Value
	policy.Checks, policy.Err = health.NewChecks(checks)
	for i, spec := range ignore {
		rule, err := drift.NewIgnoreRule(spec.Paths, spec.Target)
		if err != nil {
			// Healing without the rule would undo what it was meant to protect.
			policy.Err, policy.Halted = fmt.Errorf("%s[%d]: %w", field, i, err), "an ignore rule is invalid"
			continue
		}
		policy.Rules.Ignore = append(policy.Rules.Ignore, rule)
	}
	if pause := object.PauseOf(unit.GetAnnotations(), time.Now()); pause != nil {
		policy.Halted = "the unit is " + pause.String()
	}
	return policy
}

func (p Policy) actingAs(unit metav1.Object, serviceAccount string, suspended bool) Policy {
	if serviceAccount != "" {
		p.Account = serviceAccount
		p.User = fmt.Sprintf("system:serviceaccount:%s:%s", unit.GetNamespace(), serviceAccount)
	}
	if suspended {
		p.Halted = "the unit is suspended"
	}
	return p
}

// SetPolicy takes effect at once, and judges again whatever it may bear on.
func (c *Cluster) SetPolicy(unit object.ID, policy Policy) {
	c.mu.Lock()
	before, known := c.policies[unit]
	if policy.resuming = before.resuming; before.Halted != "" && policy.Halted == "" {
		// The edit that the halt protected may be in Git by now, and must not be undone on the way there.
		policy.resuming = time.AfterFunc(resumePatience, func() { c.CaughtUp(unit) })
	}
	c.policies[unit] = policy
	c.mu.Unlock()
	switch {
	case known && (before.judging != policy.judging || before.User != policy.User):
		for _, entry := range c.records.Entries(unit) {
			c.lookAgain(entry.ID)
		}
	case !known || before.Halted != policy.Halted:
		c.Revisit(unit)
	}
}

const resumePatience = 10 * time.Second

// CaughtUp lets a unit heal again after a halt.
func (c *Cluster) CaughtUp(unit object.ID) {
	c.mu.Lock()
	policy := c.policies[unit]
	timer := policy.resuming
	if timer != nil {
		policy.resuming = nil
		c.policies[unit] = policy
	}
	c.mu.Unlock()
	if timer != nil {
		timer.Stop()
		c.Revisit(unit)
	}
}

// DropPolicy stops the healing of a unit that is gone.
func (c *Cluster) DropPolicy(unit object.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.policies, unit)
}

// Policy returns the policy of a unit that exists.
func (c *Cluster) Policy(unit object.ID) (Policy, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	policy, ok := c.policies[unit]
	return policy, ok
}

// Revisit judges again those objects of a unit whose heal was withheld.
func (c *Cluster) Revisit(unit object.ID) {
	c.lookAgainAt(unit, func(t *tracked) bool { return t.withheld })
}

func (c *Cluster) lookAgainAt(unit object.ID, match func(*tracked) bool) {
	for _, entry := range c.records.Entries(unit) {
		c.mu.Lock()
		t := c.objects[entry.ID]
		matches := t != nil && match(t)
		c.mu.Unlock()
		if matches {
			c.lookAgain(entry.ID)
		}
	}
}

// actor is a unit at work.
type actor struct {
	*Cluster
	unit   object.ID
	policy Policy
}

// actFor returns the unit's actor, and a context whose requests carry its identity.
func (c *Cluster) actFor(ctx context.Context, unit object.ID) (context.Context, actor) {
	policy, known := c.Policy(unit)
	if !known {
		// Without a policy there is no identity, and Holdfast's own must not stand in.
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		ctx = cancelled
	}
	return watch.As(ctx, policy.User), actor{c, unit, policy}
}

func (a actor) rules(id object.ID) drift.Rules {
	rules := a.policy.Rules
	rules.Scaler = a.scalers.Of(id)
	return rules
}

// FluxLeases are held by the reconciler too, where they exist. The field managers have the same
// names, so two engines at work at once would not notice each other.
var FluxLeases = []string{"source-controller-leader-election", "kustomize-controller-leader-election", "helm-controller-leader-election"}
