package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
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
	// CheckedAnnotation says since when every Git repository has been checked. It is written with each renewal, and so costs no request.
	CheckedAnnotation = "holdfast.dev/git-checked"
	// WaitingLease has them too, and is renewed by a reconciler that waits for Flux to stop.
	WaitingLease = "holdfast.waiting"
)

// LeaseOf returns the name of a shard's lease, which is also that of its Service.
func LeaseOf(shard string) string { return strings.TrimSuffix(LeaseName+"-"+shard, "-") }

// Settings are the choices that hold for every unit.
type Settings struct {
	Hands drift.Hands `json:"hands,omitempty"`
	// HelmDrift is the mode of a release that sets none.
	HelmDrift drift.Mode `json:"helmDrift,omitempty"`
	// MassDeletion is as in [plan.Census].
	MassDeletion int `json:"massDeletion,omitempty"`
	// Unguarded holds no deletion for approval, as Flux holds none.
	Unguarded bool `json:"unguarded,omitempty"`
	// DefaultAccount is the ServiceAccount of a unit that names none.
	DefaultAccount string `json:"defaultServiceAccount,omitempty"`
	// NoCrossNamespace refuses sources in other namespaces, and NoRemoteBases URLs in kustomization files.
	NoCrossNamespace bool `json:"noCrossNamespaceRefs,omitempty"`
	NoRemoteBases    bool `json:"noRemoteBases,omitempty"`
}

// Annotations returns the settings as a lease shows them.
func (s Settings) Annotations() map[string]string {
	text, _ := json.Marshal(s) // strings always encode
	return map[string]string{SettingsAnnotation: string(text)}
}

// Lacks returns the flags of holdfast run that would limit tenants as much as wanted does.
func (s Settings) Lacks(wanted Settings) (flags []string) {
	if wanted.DefaultAccount != "" && s.DefaultAccount != wanted.DefaultAccount {
		flags = append(flags, "--default-service-account="+wanted.DefaultAccount)
	}
	if wanted.NoCrossNamespace && !s.NoCrossNamespace {
		flags = append(flags, "--no-cross-namespace-refs")
	}
	if wanted.NoRemoteBases && !s.NoRemoteBases {
		flags = append(flags, "--no-remote-bases")
	}
	return flags
}

// SettingsIn is the inverse of [Settings.Annotations]. Without any, it gives the defaults.
func SettingsIn(annotations map[string]string) (settings Settings) {
	_ = json.Unmarshal([]byte(annotations[SettingsAnnotation]), &settings) // as said
	return settings
}

// Policy is how one unit wants its objects treated.
type Policy struct {
	Rules  drift.Rules
	Checks health.Checks
	// Generation is that of the spec.
	Generation int64
	// Cluster names the kubeconfig through which the unit writes, or is "".
	Cluster string
	// User is the identity that the unit acts as, or "" for Holdfast's own.
	User string
	// Account is the name of that user's ServiceAccount.
	Account string
	// Unguarded is set if none of the unit's deletions needs approval.
	Unguarded bool
	// Deleting is set once the unit has a deletion timestamp.
	Deleting bool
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
	return s.newPolicy(k, rules, "spec.ignore", ignore, k.Spec.HealthCheckExprs).
		actingAs(k, k.Spec.KubeConfig, cmp.Or(k.Spec.ServiceAccountName, s.DefaultAccount), k.Spec.Suspend)
}

// ReleasePolicy reads the policy from a HelmRelease.
func (s Settings) ReleasePolicy(r *helmv2.HelmRelease) Policy {
	detection := r.GetDriftDetection()
	rules := drift.Rules{Mode: cmp.Or(drift.Mode(detection.Mode), s.HelmDrift, drift.ModeHands), Manager: drift.HelmManager, Hands: s.Hands}
	return s.newPolicy(r, rules, "spec.driftDetection.ignore", detection.Ignore, r.Spec.HealthCheckExprs).
		actingAs(r, r.Spec.KubeConfig, cmp.Or(r.Spec.ServiceAccountName, s.DefaultAccount), r.Spec.Suspend)
}

func (s Settings) newPolicy(unit metav1.Object, rules drift.Rules, field string, ignore []helmv2.IgnoreRule, checks []kustomize.CustomHealthCheck) Policy {
	judging, _ := json.Marshal([]any{rules.Mode, ignore, checks}) // API types always encode
	policy := Policy{Rules: rules, Deleting: unit.GetDeletionTimestamp() != nil, judging: string(judging)}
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

func (p Policy) actingAs(unit metav1.Object, kubeConfig *meta.KubeConfigReference, serviceAccount string, suspended bool) Policy {
	if p.Generation = unit.GetGeneration(); kubeConfig != nil {
		secret := cmp.Or(kubeConfig.SecretRef, &meta.SecretKeyReference{})
		p.Cluster = strings.TrimSuffix(object.NewID(object.Secret, unit.GetNamespace(), secret.Name).String()+":"+secret.Key, ":")
	}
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
	rules.Scaler = a.scalerOf(id)
	return rules
}
