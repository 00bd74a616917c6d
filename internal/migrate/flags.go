package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
)

// idleFlags are those of Flux's controllers that have no bearing on what is applied, or by whom.
var idleFlags = []string{
	"log-", "events-addr", "metrics-addr", "health-addr", "storage-", "enable-leader-election", "leader-election-", "concurrent",
	"requeue-dependency", "kube-api-", "min-retry-delay", "max-retry-delay", "graceful-shutdown-timeout", "http-retry", "interval-jitter-percentage",
	"helm-cache-", "artifact-retention-", "artifact-digest-algo", "oom-watch-", "token-cache-", "receiver-addr", "receiverAddr", "rate-limit-interval", "watch-configs-label-selector",
	"gc-interval",
}

// idleGates are the feature gates of which the same holds, or that Holdfast always has on.
var idleGates = []string{
	"OOMWatch", "CacheSecretsAndConfigMaps", "DisableStatusPollerCache", "DisableFailFastBehavior", "ExternalArtifact",
	"CancelHealthCheckOnNewRevision", "ObjectLevelWorkloadIdentity", "GroupChangeLog", "GitShallowClone", "GitSparseCheckout", "GitForcePushBranch", "GitAllBranchReferences",
}

// readFlags returns the limits on tenants that Flux's controllers are set to, and what else they are set to that Holdfast does not do.
func readFlags(controllers []appsv1.Deployment) (lockdown cluster.Settings, unsupported []string) {
	var appliers []cluster.Settings
	for _, controller := range controllers {
		if controller.Labels["app.kubernetes.io/managed-by"] == "flux-operator" {
			unsupported = append(unsupported, fmt.Sprintf("Deployment/%s belongs to the Flux Operator, which would start it again; stop the operator first", controller.Name))
		}
		var own cluster.Settings
		for _, arg := range joinValues(controller.Spec.Template.Spec.Containers[0].Args) {
			if !readFlag(arg, &lockdown) || !readFlag(arg, &own) {
				unsupported = append(unsupported, fmt.Sprintf("Deployment/%s has %s, which Holdfast does not follow; remove the flag", controller.Name, arg))
			}
		}
		if controller.Name == drift.KustomizeManager || controller.Name == drift.HelmManager {
			appliers = append(appliers, own)
		}
	}
	for _, own := range appliers {
		own.NoRemoteBases = true // it is about Kustomizations alone
		for _, flag := range own.Lacks(lockdown) {
			unsupported = append(unsupported, fmt.Sprintf("only some controllers have %s, which Holdfast follows for all kinds; give it to kustomize-controller and helm-controller alike", flag))
		}
	}
	return lockdown, unsupported
}

// joinValues makes --name=value of a flag whose value is the next argument.
func joinValues(args []string) (joined []string) {
	for _, arg := range args {
		if last := len(joined) - 1; last >= 0 && !strings.HasPrefix(arg, "-") {
			joined[last] += "=" + arg
		} else {
			joined = append(joined, arg)
		}
	}
	return joined
}

func readFlag(arg string, lockdown *cluster.Settings) (followed bool) {
	name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	on, _ := strconv.ParseBool(cmp.Or(value, "true"))
	switch name {
	case "default-service-account":
		followed = lockdown.DefaultAccount == "" || lockdown.DefaultAccount == value
		lockdown.DefaultAccount = cmp.Or(lockdown.DefaultAccount, value)
		return followed
	case "no-cross-namespace-refs":
		lockdown.NoCrossNamespace = lockdown.NoCrossNamespace || on
	case "no-remote-bases":
		lockdown.NoRemoteBases = lockdown.NoRemoteBases || on
	case "watch-all-namespaces":
		return on
	case "feature-gates":
		return !slices.ContainsFunc(strings.Split(value, ","), func(gate string) bool {
			name, _, _ := strings.Cut(gate, "=")
			return !slices.Contains(idleGates, name) && gate != "StrictPostBuildSubstitutions=true"
		})
	default:
		return slices.ContainsFunc(idleFlags, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	return true
}
