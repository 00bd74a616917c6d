package release

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

// What a person did with the helm CLI.
const (
	byRollback = "rollback"
	byUpgrade  = "upgrade"
)

// TestResult is the outcome of a revision's tests.
type TestResult int

// The results. A chart without tests has passed.
const (
	Untested TestResult = iota
	Passed
	Failed
)

// Revision sums up one revision in Helm's storage.
type Revision struct {
	Version int
	Status  common.Status
	// Ours is set if Holdfast wrote the revision last.
	Ours bool
	// Broken is set if it ever failed. Helm may since have called it superseded.
	Broken bool
	Inputs record.Inputs
	// Commit is the revision of the repository that it was made from, if that is known.
	Commit string
	// RollbackOf is the revision that this one is a copy of, or 0.
	RollbackOf int
	Modified   time.Time
	Tests      TestResult
	// Snapshot is the revision as Flux shows it in status.history.
	Snapshot *helmv2.Snapshot
}

// History lists revisions, oldest first.
type History []Revision

// Latest returns the newest revision.
func (h History) Latest() (Revision, bool) {
	if len(h) == 0 {
		return Revision{}, false
	}
	return h[len(h)-1], true
}

func (h History) find(version int) (Revision, bool) {
	return h.last(func(r Revision) bool { return r.Version == version })
}

func (h History) last(match func(Revision) bool) (Revision, bool) {
	for _, revision := range slices.Backward(h) {
		if match(revision) {
			return revision, true
		}
	}
	return Revision{}, false
}

// running returns the deployed revision, or else the newest.
func (h History) running() Revision {
	if deployed, found := h.last(func(r Revision) bool { return r.Status == common.StatusDeployed }); found {
		return deployed
	}
	return h[len(h)-1]
}

func (h History) lastGood(before int, ignoreTests bool) (Revision, bool) {
	return h.last(func(r Revision) bool { return r.Version < before && r.worked() && (ignoreTests || r.Tests != Failed) })
}

// Earlier returns the revision that a person means by a number or a commit. With
// neither, it is the last one that worked and was made of something else than the newest.
func (h History) Earlier(wish string) (Revision, error) {
	latest, _ := h.Latest()
	before := cmp.Or(latest.RollbackOf, latest.Version)
	target, found := h.last(func(r Revision) bool {
		if wish == "" {
			return r.Version < before && r.worked() && r.Tests != Failed && (!latest.worked() || Difference(r.Inputs, latest.Inputs, true) != "")
		}
		return strconv.Itoa(r.Version) == wish || len(wish) >= 7 && strings.HasPrefix(source.Hash(r.Commit), wish)
	})
	if !found {
		return target, fmt.Errorf("Helm's history has no %s; helm history lists what it has", cmp.Or(wish, "earlier revision that worked")) //nolint:staticcheck // a name
	}
	return target, nil
}

// Deployed reports whether the revision is the one that runs.
func (r Revision) Deployed() bool { return r.Status == common.StatusDeployed }

// IsInstall reports whether an install made the revision, perhaps at a later attempt.
func (r Revision) IsInstall() bool {
	return r.Version == 1 || r.Snapshot != nil && r.Snapshot.Action == helmv2.ReleaseActionInstall
}

func (r Revision) worked() bool {
	return !r.Broken && (r.Status == common.StatusDeployed || r.Status == common.StatusSuperseded)
}

func (r Revision) unfinished() bool {
	settled := []common.Status{common.StatusDeployed, common.StatusFailed, common.StatusSuperseded, common.StatusUninstalled}
	return !slices.Contains(settled, r.Status)
}

// is reports whether the record's copy is of this revision. Numbers start again after an uninstall.
func (r Revision) is(deployed *record.Deployed) bool {
	return deployed != nil && deployed.Version == r.Version &&
		deployed.Inputs.ChartVersion == r.Inputs.ChartVersion && (deployed.Inputs.Values == r.Inputs.Values || deployed.Inputs.Content != "" && r.Version > 1)
}

// Snapshots returns status.history: newest first, back to the previous good revision, and five at most.
func (h History) Snapshots() helmv2.Snapshots {
	var snapshots helmv2.Snapshots
	for _, revision := range slices.Backward(h) {
		snapshots = append(snapshots, revision.Snapshot)
		if len(snapshots) == 5 || len(snapshots) > 1 && revision.worked() {
			break
		}
	}
	return snapshots
}

func summarize(stored *helm.Release, mark *mark, modified time.Time, filters []helmv2.Filter) Revision {
	metadata := stored.Chart.Metadata
	revision := Revision{
		Version: stored.Version, Status: stored.Info.Status, Modified: modified, RollbackOf: stored.Info.RollbackRevision,
		Inputs: record.Inputs{Chart: metadata.Name, ChartVersion: metadata.Version, Values: render.ValuesDigest(stored.Config)},
	}
	// Helm 3 says so only in words.
	if number, isRollback := strings.CutPrefix(stored.Info.Description, "Rollback to "); isRollback && revision.RollbackOf == 0 {
		revision.RollbackOf, _ = strconv.Atoi(number)
	}
	revision.Snapshot = &helmv2.Snapshot{
		APIVersion: helmv2.CurrentSnapshotAPIVersion, Digest: fluxDigest(stored), ConfigDigest: revision.Inputs.Values,
		Name: stored.Name, Namespace: stored.Namespace, Version: stored.Version, Status: stored.Info.Status.String(),
		ChartName: metadata.Name, ChartVersion: metadata.Version, AppVersion: metadata.AppVersion,
		FirstDeployed: metav1.NewTime(stored.Info.FirstDeployed), LastDeployed: metav1.NewTime(stored.Info.LastDeployed),
		Deleted: metav1.NewTime(stored.Info.Deleted),
	}
	if mark != nil {
		revision.Ours, revision.Broken, revision.Snapshot.Action = mark.Action != "", mark.Broken, mark.Action
		if revision.Commit = mark.Commit; mark.Inputs != (record.Inputs{}) {
			revision.Inputs = mark.Inputs
		}
	}
	var hooks map[string]*helmv2.TestHookStatus
	if revision.Tests, hooks = testResult(stored, filters); revision.Tests != Untested && len(hooks) > 0 {
		revision.Snapshot.SetTestHooks(hooks)
	}
	return revision
}

func isTest(hook *helm.Hook) bool { return slices.Contains(hook.Events, helm.HookTest) }

func testResult(stored *helm.Release, filters []helmv2.Filter) (TestResult, map[string]*helmv2.TestHookStatus) {
	result, hooks := Passed, map[string]*helmv2.TestHookStatus{}
	onlyNamed := slices.ContainsFunc(filters, func(filter helmv2.Filter) bool { return !filter.Exclude })
	for _, hook := range stored.Hooks {
		excluded := slices.Contains(filters, helmv2.Filter{Name: hook.Name, Exclude: true})
		if !isTest(hook) || excluded || onlyNamed && !slices.Contains(filters, helmv2.Filter{Name: hook.Name}) {
			continue
		}
		run := hook.LastRun
		hooks[hook.Name] = &helmv2.TestHookStatus{LastStarted: metav1.NewTime(run.StartedAt), LastCompleted: metav1.NewTime(run.CompletedAt), Phase: run.Phase.String()}
		if run.Phase == helm.HookPhaseFailed {
			result = Failed
		} else if run.Phase != helm.HookPhaseSucceeded && result == Passed {
			result = Untested
		}
	}
	return result, hooks
}

// fluxDigest hashes a revision as Flux does, which would otherwise upgrade a release that it takes back.
func fluxDigest(stored *helm.Release) string {
	observation := struct {
		Name          string         `json:"name"`
		Version       int            `json:"version"`
		Info          helm.Info      `json:"info"`
		ChartMetadata chart.Metadata `json:"chartMetadata"`
		Config        map[string]any `json:"config"`
		Manifest      string         `json:"manifest"`
		Hooks         []helm.Hook    `json:"hooks"`
		Namespace     string         `json:"namespace"`
	}{Name: stored.Name, Version: stored.Version, Info: *stored.Info, ChartMetadata: *stored.Chart.Metadata, Manifest: stored.Manifest, Namespace: stored.Namespace}
	if len(stored.Config) > 0 {
		observation.Config = stored.Config
	}
	for _, hook := range stored.Hooks {
		if !isTest(hook) {
			observation.Hooks = append(observation.Hooks, *hook)
		}
	}
	return digestJSON(observation)
}
