// Package release runs the life cycle of a Helm release.
//
// [Next] is the whole state machine, as a pure function; [Job.Do] carries out
// one of its steps. Helm's SDK renders, orders the hooks and keeps history, and
// its Kubernetes client is ours, so a release's objects are written only by package cluster.
package release

import (
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"holdfast/internal/record"
)

// Action is one thing that can be done about a release.
type Action string

// The actions. The first four change nothing.
const (
	Nothing   Action = "nothing"
	Stand     Action = "stand"    // leave a person's rollback in place
	Yield     Action = "yield"    // someone else's helm command is running
	BackOff   Action = "back off" // the last attempt failed, and the next is not due
	Restore   Action = "restore"  // put a lost revision back into Helm's storage
	Unlock    Action = "unlock"   // mark an interrupted revision as failed
	Adopt     Action = "adopt"    // start a record from a release that exists
	Realign   Action = "realign"  // bring the record and the objects to a stored revision
	Install   Action = "install"
	Upgrade   Action = "upgrade"
	Test      Action = "test"
	Rollback  Action = "rollback"  // remediate a failure
	Uninstall Action = "uninstall" // remediate a failure
	Replace   Action = "replace"   // uninstall, to make way for a fresh install
)

// Step is an action with its reason.
type Step struct {
	Do  Action
	Why string
	// Version is the revision that the action is about.
	Version int
	// After is when to look again, for Yield and BackOff.
	After time.Duration
	// Stalled is Flux's reason for giving up, if it would have.
	Stalled string
}

// Observed is what exists.
type Observed struct {
	History History
	// Record is nil if Holdfast has not met the release.
	Record *record.Release
	// Healthy is set if all of the release's objects are.
	Healthy bool
	Now     time.Time
}

// Next picks the step that brings a release closer to what is wanted.
func Next(want Want, got Observed) Step {
	if step, needed := repair(want, got); needed {
		return step
	}
	if asked := want.Rollback; asked != nil && asked.Made == 0 {
		return Step{Do: Rollback, Version: asked.Version, Why: "that was asked for"}
	} else if asked != nil {
		return Step{Do: Stand, Version: asked.Made, Why: "it was rolled back"}
	}
	if want.Inputs == nil {
		return Step{Do: Nothing, Why: "the chart or the values are not known"}
	}
	latest, exists := got.History.Latest()
	exists = exists && latest.Status != common.StatusUninstalled
	switch {
	case exists && TargetIn(got.Record) != want.Target:
		return Step{Do: Replace, Why: "the release's name or namespace changed"}
	case exists && want.Reinstall:
		return Step{Do: Replace, Why: "asked to reinstall"}
	case exists && want.ReinstallOnRename && got.Record.Wanted.Chart != "" && got.Record.Wanted.Chart != want.Inputs.Chart:
		return Step{Do: Replace, Why: "the chart's name changed"}
	case exists && latest.Status == common.StatusDeployed:
		return fromDeployed(want, got, latest)
	}
	return attempt(want, got, "the release is not deployed")
}

// repair picks the steps that need neither chart nor values, so that they work while Git is down.
func repair(want Want, got Observed) (Step, bool) {
	latest, exists := got.History.Latest()
	switch {
	case exists && latest.unfinished():
		if left := latest.Modified.Add(want.Timeout).Sub(got.Now); !latest.Ours && left > 0 {
			return Step{Do: Yield, After: left, Why: fmt.Sprintf("revision %d is %s under a helm command", latest.Version, latest.Status)}, true
		}
		return Step{Do: Unlock, Version: latest.Version, Why: fmt.Sprintf("revision %d was left %s", latest.Version, latest.Status)}, true
	case exists && latest.Status == common.StatusUninstalled:
		return Step{}, false
	case got.Record == nil && exists:
		return Step{Do: Adopt, Version: got.History.running().Version, Why: "the release exists"}, true
	case got.Record == nil:
		return Step{}, false
	}
	deployed := got.Record.Deployed
	if deployed != nil && latest.Version < deployed.Version && (!exists || latest.Status != common.StatusDeployed) {
		return Step{Do: Restore, Version: deployed.Version, Why: "it was deleted from Helm's storage"}, true
	}
	if latest.Status == common.StatusDeployed && !latest.is(deployed) {
		return Step{Do: Realign, Version: latest.Version, Why: "it is not in the record yet"}, true
	}
	return Step{}, false
}

func fromDeployed(want Want, got Observed, latest Revision) Step {
	deployed := got.Record.Deployed
	why := want.differsFrom(deployed.Inputs, want.ByContent)
	standing := want.differsFrom(got.Record.Wanted, want.ByContent) == "" && !want.Requested && !got.Record.Suspended
	switch {
	case want.Force:
		return Step{Do: Upgrade, Why: "forced"}
	case deployed.ByHand == byUpgrade:
		return attempt(want, got, "it was upgraded by hand")
	case deployed.ByHand == byRollback && why != "" && standing:
		return Step{Do: Stand, Version: latest.Version, Why: "it was rolled back by hand"}
	case why != "":
		return attempt(want, got, why)
	case got.Record.Applied != latest.Version:
		return Step{Do: Realign, Version: latest.Version, Why: "a later revision was deleted from Helm's storage"}
	case !want.Test, latest.Tests == Passed, latest.Tests == Failed && want.strategy(latest.IsInstall()).IgnoreTests:
		return Step{Do: Nothing, Why: "up to date"}
	}
	if failure := want.failure(got); failure != nil {
		if step, waiting := afterFailure(want, got, *failure); waiting {
			return step
		}
	}
	return Step{Do: Test, Version: latest.Version, Why: "not tested yet"}
}

// attempt installs or upgrades, unless the same inputs have just failed.
func attempt(want Want, got Observed, why string) Step {
	if failure := want.failure(got); failure != nil {
		if step, waiting := afterFailure(want, got, *failure); waiting {
			return step
		}
		why = "trying again after a failure"
	}
	// A first install that never finished is repeated, so that its hooks run.
	latest, _ := got.History.Latest()
	worked := slices.ContainsFunc(got.History, Revision.worked) || got.Record != nil && got.Record.Deployed != nil
	if latest.Version == 0 || latest.Status == common.StatusUninstalled || !worked && latest.Status == common.StatusFailed {
		return Step{Do: Install, Why: why}
	}
	return Step{Do: Upgrade, Why: why}
}

// afterFailure remediates, or waits for the next attempt. It returns false once that is due.
func afterFailure(want Want, got Observed, failure record.Failure) (Step, bool) {
	strategy := want.strategy(failure.Install)
	latest, _ := got.History.Latest()
	leftInPlace := latest.Version == failure.Version && latest.Status != common.StatusUninstalled
	exhausted := strategy.RetryInterval == 0 && strategy.Retries >= 0 && failure.Count > strategy.Retries
	step := Step{Do: BackOff, Why: failure.Message}
	if exhausted {
		step.Stalled = "RetriesExceeded"
	}
	if leftInPlace && strategy.RetryInterval == 0 && (!exhausted || strategy.RemediateLast) {
		if strategy.Uninstall {
			return Step{Do: Uninstall, Why: "it failed"}, true
		}
		if target, found := got.History.lastGood(failure.Version, strategy.IgnoreTests); found {
			return Step{Do: Rollback, Version: target.Version, Why: fmt.Sprintf("revision %d failed", failure.Version)}, true
		}
		step.Stalled, step.Why, exhausted = "MissingRollbackTarget", step.Why+"; there is no earlier good revision to roll back to", true
	}
	recovered := failure.Unhealthy && leftInPlace && got.Healthy
	step.After = failure.At.Add(retryDelay(strategy, failure, exhausted)).Sub(got.Now)
	return step, step.After > 0 && !recovered
}

const longestRetryDelay = 30 * time.Minute

func retryDelay(strategy Strategy, failure record.Failure, exhausted bool) time.Duration {
	first, doublings := time.Second, failure.Count-1
	switch {
	case strategy.RetryInterval > 0:
		return strategy.RetryInterval
	case exhausted && (failure.Unhealthy || failure.Tests):
		// Such an attempt runs hooks and disturbs workloads, and no dry run can vouch for it.
		first, doublings = 5*time.Minute, max(0, doublings-strategy.Retries)
	case exhausted:
		first, doublings = 10*time.Second, max(0, doublings-strategy.Retries)
	}
	return min(first<<min(doublings, 12), longestRetryDelay)
}
