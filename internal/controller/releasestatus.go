package controller

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/record"
	"holdfast/internal/release"
)

// A HelmRelease's status is also what Flux reads when it takes the release back.

var (
	successReasons = map[release.Action]string{
		release.Install: helmv2.InstallSucceededReason, release.Upgrade: helmv2.UpgradeSucceededReason, release.Test: helmv2.TestSucceededReason,
		release.Rollback: helmv2.RollbackSucceededReason, release.Uninstall: helmv2.UninstallSucceededReason, release.Replace: helmv2.UninstallSucceededReason,
		release.Restore: "RevisionRestored", release.Unlock: "ReleaseUnlocked", release.Adopt: "ReleaseAdopted", release.Realign: "ReleaseRealigned",
	}
	failureReasons = map[release.Action]string{
		release.Install: helmv2.InstallFailedReason, release.Upgrade: helmv2.UpgradeFailedReason, release.Test: helmv2.TestFailedReason,
		release.Rollback: helmv2.RollbackFailedReason, release.Uninstall: helmv2.UninstallFailedReason, release.Replace: helmv2.UninstallFailedReason,
		release.Restore: meta.ReconciliationFailedReason, release.Unlock: meta.ReconciliationFailedReason,
		release.Adopt: meta.ReconciliationFailedReason, release.Realign: meta.ReconciliationFailedReason,
	}
	pastTense = map[release.Action]string{
		release.Install: "installed revision %d", release.Upgrade: "upgraded to revision %d", release.Test: "revision %d passed its tests",
		release.Rollback: "rolled back to revision %d", release.Restore: "put revision %d back", release.Unlock: "marked revision %d as failed",
		release.Adopt: "adopted revision %d", release.Realign: "now following revision %d",
	}
)

// showAction notes one step in the status, the journal and an Event.
func (g *releasing) showAction(step release.Step, done release.Done, err error, took time.Duration) {
	entry := journal.Entry{Kind: journal.Release, Message: "uninstalled"}
	if format := pastTense[step.Do]; format != "" {
		entry.Message = fmt.Sprintf(format, cmp.Or(step.Version, done.Version))
	}
	entry.Message += ", since " + step.Why
	status, reason := metav1.ConditionTrue, successReasons[step.Do]
	if err != nil {
		status, reason, entry.Message = metav1.ConditionFalse, failureReasons[step.Do], g.mask(fmt.Sprintf("%s failed: %v", step.Do, err))
	}
	switch step.Do {
	case release.Install, release.Upgrade:
		if err == nil && done.Version == 0 {
			return
		}
		entry.Revision = g.job.Commit
		s := &g.r.Status
		s.LastAttemptedReleaseAction, s.LastAttemptedGeneration = helmv2.ReleaseAction(step.Do), g.r.Generation
		s.LastAttemptedRevision, s.LastAttemptedConfigDigest = g.inputs.ChartVersion, g.inputs.Values
		if done.Version != 0 {
			s.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: took}
			removeConditions(g.r, helmv2.RemediatedCondition, helmv2.TestSuccessCondition, journal.OutdatedCondition)
		}
		setCondition(g.r, helmv2.ReleasedCondition, status, reason, entry.Message)
	case release.Test:
		setCondition(g.r, helmv2.TestSuccessCondition, status, reason, entry.Message)
	case release.Rollback, release.Uninstall:
		setCondition(g.r, helmv2.RemediatedCondition, status, reason, entry.Message)
	}
	switch {
	case errors.Is(err, release.ErrSuperseded):
		entry.Message = fmt.Sprintf("stopped waiting for revision %d, since something newer has come", cmp.Or(done.Version, step.Version))
		g.tellChanges(meta.HealthCheckCanceledReason, entry, done.Changes)
	case err == nil:
		g.tellChanges(reason, entry, done.Changes)
	case done.Version != 0:
		entry.Message = fmt.Sprintf("revision %d failed", done.Version)
		g.tellChanges(reason, entry, done.Changes)
	}
}

func (g *releasing) showHistory(history release.History) {
	status := &g.r.Status
	status.History, status.StorageNamespace = history.Snapshots(), ""
	if latest, exists := history.Latest(); exists {
		status.StorageNamespace = g.job.Target().StorageNamespace
		if g.r.GetTest().Enable && latest.Tests == release.Passed && !latest.Snapshot.HasBeenTested() {
			latest.Snapshot.SetTestHooks(map[string]*helmv2.TestHookStatus{})
		}
	}
}

// showRecord derives the inventory, the failure counts and the answers to requests.
func (g *releasing) showRecord() {
	status := &g.r.Status
	status.Inventory = &helmv2.ResourceInventory{Entries: []helmv2.ResourceRef{}}
	for _, entry := range g.records.Entries(g.id) {
		if !entry.Contending {
			status.Inventory.Entries = append(status.Inventory.Entries, helmv2.ResourceRef{ID: entry.ID.Inventory(), Version: entry.Version})
		}
	}
	status.ClearFailures()
	if header, _ := g.records.Header(g.id); header.Release != nil && header.Release.Failure != nil {
		failure := header.Release.Failure
		if status.Failures = int64(failure.Count); failure.Install {
			status.InstallFailures = status.Failures
		} else {
			status.UpgradeFailures = status.Failures
		}
	}
	status.LastHandledForceAt = cmp.Or(g.r.Annotations[meta.ForceRequestAnnotation], status.LastHandledForceAt)
	status.LastHandledResetAt = cmp.Or(g.r.Annotations[helmv2.ResetRequestAnnotation], status.LastHandledResetAt)
}

// showReleased is the outcome for a release that is deployed and will be left as it is.
func (g *releasing) showReleased(step release.Step, got release.Observed) outcome {
	latest, _ := got.History.Latest()
	deployed, status := got.Record.Deployed.Inputs, &g.r.Status
	action := release.Upgrade
	if latest.IsInstall() {
		action = release.Install
	}
	result := succeed(successReasons[action], "Helm %s succeeded for release %s with chart %s", action, latest.Snapshot.FullReleaseName(), latest.Snapshot.VersionedChartName())
	setCondition(g.r, helmv2.ReleasedCondition, metav1.ConditionTrue, result.reason, result.message)
	removeConditions(g.r, helmv2.RemediatedCondition)
	status.ObservedPostRenderersDigest, status.ObservedCommonMetadataDigest = deployed.PostRenderers, deployed.CommonMetadata
	status.LastAttemptedRevision, status.LastAttemptedConfigDigest, status.LastAttemptedGeneration = deployed.ChartVersion, deployed.Values, g.r.Generation
	switch {
	case !g.r.GetTest().Enable:
		removeConditions(g.r, helmv2.TestSuccessCondition)
	case latest.Tests == release.Passed:
		result = succeed(helmv2.TestSucceededReason, "Helm test succeeded for release %s with chart %s", latest.Snapshot.FullReleaseName(), latest.Snapshot.VersionedChartName())
		setCondition(g.r, helmv2.TestSuccessCondition, metav1.ConditionTrue, result.reason, result.message)
	}
	reason, why := outdated(step, deployed, g.inputs.Inputs)
	if asked := g.job.Want.Rollback; asked != nil {
		commit, _ := g.commitOf(g.inputs)
		why = describeRollback(g.r, *asked, commit)
	}
	if why != "" {
		setCondition(g.r, journal.OutdatedCondition, metav1.ConditionTrue, reason, why)
		result.message += "; " + why
	} else {
		removeConditions(g.r, journal.OutdatedCondition)
	}
	return result
}

func outdated(step release.Step, deployed, wanted record.Inputs) (reason, why string) {
	switch {
	case step.Do == release.Stand:
		return journal.RolledBackReason, fmt.Sprintf("rolled back by hand as revision %d, which stands until the chart or the values change, or holdfast sync", step.Version)
	case deployed.Content != "" && deployed.Content != wanted.Content:
		return "ChartVersionUnchanged", fmt.Sprintf("the chart has changed but is still version %s, so the change waits for the next upgrade; raise the version, or set reconcileStrategy: Revision", wanted.ChartVersion)
	}
	return "", ""
}

// backOff is the outcome between two attempts.
func (g *releasing) backOff(step release.Step, got release.Observed) outcome {
	g.cluster.Revisit(g.id)
	action := release.Upgrade
	if failure := got.Record.Failure; failure.Tests {
		action = release.Test
	} else if failure.Install {
		action = release.Install
	}
	result := fail(failureReasons[action], fmt.Errorf("%s failed: %s", action, step.Why))
	if remedy := conditionOf(g.r, helmv2.RemediatedCondition); remedy.Message != "" {
		result.message += "; then " + remedy.Message
	}
	if result.after = step.After; step.Stalled != "" {
		result.verdict = stalled
		setCondition(g.r, meta.StalledCondition, metav1.ConditionTrue, step.Stalled, g.mask(result.message))
	}
	return result
}
