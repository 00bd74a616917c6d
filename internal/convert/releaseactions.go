package convert

import (
	"cmp"
	"fmt"
)

// The Helm Operator's defaults.
const (
	oldTimeout    = "300s"
	oldMaxHistory = 10
	oldMaxRetries = 5
)

func seconds(n *int64) string {
	if n == nil || *n <= 0 {
		return ""
	}
	return fmt.Sprintf("%ds", *n)
}

// planActions has installs, upgrades, rollbacks and tests behave as they did. It never asks for an uninstall.
func (r *release) planActions() {
	old := r.old
	if r.spec.set("timeout", seconds(old.Timeout)); old.MaxHistory == nil {
		r.spec.number("maxHistory", oldMaxHistory)
	}
	wait := *cmp.Or(old.Wait, new(old.Rollback.Enable || old.Test.Enable))
	for _, action := range []string{"install", "upgrade"} {
		settings := r.spec.in(action).flag("disableWait", !wait).flag("disableWaitForJobs", wait).flag("disableOpenAPIValidation", old.DisableOpenAPIValidation)
		if old.SkipCRDs {
			settings.set("crds", "Skip")
		}
	}
	r.spec.flag("upgrade.force", old.ForceUpgrade).flag("upgrade.preserveValues", old.ResetValues != nil && !*old.ResetValues)
	// The default would uninstall a release whose chart has another name than the stored one.
	r.spec.set("upgrade.chartNameChangeStrategy", "InPlaceUpdate")
	r.planRollback()
	if old.Test != (oldTest{}) {
		r.spec.in("test.enable").value = fmt.Sprint(old.Test.Enable)
		r.spec.flag("test.ignoreFailures", old.Test.IgnoreFailures).set("test.timeout", r.ownTimeout(old.Test.Timeout))
	}
	if old.Test.Cleanup != nil {
		r.note(r.atField("test.cleanup"), "cleanup was for Helm 2; give the chart's tests a helm.sh/hook-delete-policy")
	}
}

func (r *release) planRollback() {
	old := r.old.Rollback
	if old == (oldRollback{}) {
		return
	}
	if old.Enable && old.Retry {
		// Zero stood for no limit.
		r.spec.number("upgrade.remediation.retries", cmp.Or(*cmp.Or(old.MaxRetries, new(int64(oldMaxRetries))), -1))
	} else if old.Retry || old.MaxRetries != nil {
		r.note(r.atField("rollback"), "retries had no effect without both enable and retry, and are left out; set upgrade.remediation.retries to have them")
	}
	r.spec.flag("upgrade.remediation.remediateLastFailure", old.Enable)
	r.spec.in("rollback").flag("disableWait", !old.Wait).flag("disableWaitForJobs", old.Wait).
		flag("force", old.Force).flag("disableHooks", old.DisableHooks).set("timeout", r.ownTimeout(old.Timeout))
	if old.Recreate {
		r.note(r.atField("rollback.recreate"), "Helm no longer restarts pods on a rollback; put a checksum of their configuration in the pod template")
	}
}

// ownTimeout is that of a test or a rollback, which did not inherit the release's.
func (r *release) ownTimeout(timeout *int64) string {
	if seconds(r.old.Timeout) == "" {
		return seconds(timeout)
	}
	return cmp.Or(seconds(timeout), oldTimeout)
}
