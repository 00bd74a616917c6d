package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/cluster"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// CheckResult is how one check ended.
type CheckResult string

// The results of a check.
const (
	CheckOK CheckResult = "ok"
	// CheckLimited marks what the person's rights rule out. It is no fault of the cluster.
	CheckLimited CheckResult = "limited"
	CheckFailed  CheckResult = "failed"
	// CheckUnknown marks a question that needs an answer and got none.
	CheckUnknown CheckResult = "unknown"
)

// Check is one line of a [CheckReport].
type Check struct {
	// Topic is access, crds, reconciler or fields.
	Topic   string      `json:"topic"`
	Result  CheckResult `json:"result"`
	Message string      `json:"message"`
	// Remedy is set unless the result is ok.
	Remedy string `json:"remedy,omitempty"`
}

// CheckReport says whether a person, a cluster and its Flux objects are fit for Holdfast.
type CheckReport struct {
	User string `json:"user,omitempty"`
	// Namespace is what was looked at, or "" for the whole cluster.
	Namespace string  `json:"namespace,omitempty"`
	Checks    []Check `json:"checks"`
}

// Check looks at access, CRDs, the reconciler and the fields in use. It changes nothing, and needs no reconciler.
func (c *Client) Check(ctx context.Context) (CheckReport, error) {
	served, err := c.api.Served()
	if err != nil {
		return CheckReport{}, err
	}
	namespace, access, err := c.checkAccess(ctx)
	if err != nil {
		return CheckReport{}, err
	}
	reconciler, err := c.checkReconciler(ctx)
	if err != nil {
		return CheckReport{}, err
	}
	checks := slices.Concat(access, checkCRDs(served), []Check{reconciler}, c.checkFields(ctx, namespace))
	return CheckReport{User: c.whoAmI(ctx), Namespace: namespace, Checks: checks}, nil
}

// neededVersion returns the version in which Holdfast reads and writes a Flux kind.
func neededVersion(kind schema.GroupKind) string {
	if kind == object.Receiver {
		return notificationv1.GroupVersion.Version
	}
	versions := []schema.GroupVersion{sourcev1.GroupVersion, kustomizev1.GroupVersion, helmv2.GroupVersion, generatorv1.GroupVersion, v1beta3.GroupVersion, reflectorv1.GroupVersion}
	return versions[slices.IndexFunc(versions, func(v schema.GroupVersion) bool { return v.Group == kind.Group })].Version
}

const installsCRDs = "holdfast run installs the CRDs that are missing"

// checkCRDs goes by discovery, which everybody may read.
func checkCRDs(served *watch.Served) (checks []Check) {
	// A cluster can do without these, but not with an older version of them.
	optional := slices.Concat(scanKinds, []schema.GroupKind{object.ImageUpdateAutomation, object.Alert, object.Provider, object.Receiver})
	optional = slices.DeleteFunc(optional, func(kind schema.GroupKind) bool { return len(served.Kinds[kind]) == 0 })
	kinds := slices.Concat(fluxKinds, optional)
	for _, kind := range kinds {
		needed, have := neededVersion(kind), served.Kinds[kind]
		if len(have) == 0 {
			checks = append(checks, Check{"crds", CheckFailed, "the cluster has no " + kind.Kind, installsCRDs})
		} else if !slices.ContainsFunc(have, func(k watch.Kind) bool { return k.Version == needed }) {
			checks = append(checks, Check{"crds", CheckFailed, fmt.Sprintf("%s is served as %s and not as %s", kind.Kind, have[0].Version, needed), "upgrade Flux's CRDs to those of Flux 2.9"})
		}
	}
	if checks == nil {
		return []Check{{"crds", CheckOK, fmt.Sprintf("all %d kinds are served in the versions that Holdfast needs", len(kinds)), ""}}
	}
	return checks
}

func (c *Client) checkReconciler(ctx context.Context) (Check, error) {
	held, err := c.lease(ctx, cluster.LeaseName)
	switch {
	case apierrors.IsForbidden(err):
		return Check{"reconciler", CheckLimited, "you may not see whether one is running", "ask for get on leases in " + c.System}, nil
	case err != nil:
		return Check{}, fmt.Errorf("read the reconciler's lease: %w", err)
	case lease.Holder(held) != "":
		return Check{"reconciler", CheckOK, fmt.Sprintf("%s holds the lease in %s", lease.Holder(held), c.System), ""}, nil
	}
	for _, component := range takeover.Components {
		name := takeover.LeaseOf(component)
		// These only sharpen the remedy, so one that cannot be read counts as free.
		if held, _ := c.lease(ctx, name); lease.Holder(held) != "" {
			return Check{"reconciler", CheckFailed, fmt.Sprintf("Flux runs this cluster: %s holds the lease %s", lease.Holder(held), name),
				"holdfast migrate --dry-run says what a takeover would meet"}, nil
		}
	}
	return Check{"reconciler", CheckFailed, "none is running in " + c.System, "start one with holdfast run or holdfast install, or name its namespace with --system-namespace"}, nil
}

func placeOf(namespace string) string { return "in " + cmp.Or(namespace, "all namespaces") }
