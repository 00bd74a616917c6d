package release

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/release/common"

	"holdfast/internal/record"
)

// A situation is the arguments of Next, and a given is one change to them.
type (
	situation struct {
		Want
		Observed
	}
	given func(*situation)
)

var (
	inputs    = record.Inputs{Chart: "web", ChartVersion: "1.0.0", Content: "c1", Values: "v1"}
	newInputs = record.Inputs{Chart: "web", ChartVersion: "1.0.0", Content: "c1", Values: "v2"}
)

// next starts from a revision 1 that is deployed, recorded and wanted. It drops the step's prose.
func next(changes ...given) Step {
	s := situation{
		Want{Target: Target{Name: "web"}, Inputs: new(inputs), Timeout: 5 * time.Minute},
		Observed{Now: time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC), Record: &record.Release{
			Name: "web", Applied: 1, Wanted: inputs, Deployed: &record.Deployed{Version: 1, Inputs: inputs},
		}},
	}
	revision(common.StatusDeployed)(&s)
	for _, change := range changes {
		change(&s)
	}
	step := Next(s.Want, s.Observed)
	step.Why = ""
	return step
}

// revision adds one that the helm CLI wrote a minute ago.
func revision(status common.Status) given {
	return func(s *situation) {
		s.History = append(s.History, Revision{Version: len(s.History) + 1, Status: status, Inputs: inputs, Modified: s.Now.Add(-time.Minute)})
	}
}

func ours(s *situation)       { s.History[len(s.History)-1].Ours = true }
func noHistory(s *situation)  { s.History = nil }
func noRecord(s *situation)   { s.Record = nil }
func gitDown(s *situation)    { s.Inputs = nil }
func newValues(s *situation)  { s.Inputs = new(newInputs) }
func force(s *situation)      { s.Force = true }
func rolledBack(s *situation) { s.Record.Deployed.ByHand, s.Record.Wanted = byRollback, newInputs }
func firstTime(s *situation)  { s.History, s.Record.Deployed = nil, nil }
func unhealthy(s *situation)  { s.Record.Failure.Unhealthy = true }

func later(d time.Duration) given { return func(s *situation) { s.Now = s.Now.Add(d) } }
func onUpgrade(strategy Strategy) given {
	return func(s *situation) { s.Upgrade = strategy }
}
func tests(result TestResult) given {
	return func(s *situation) { s.Test, s.History[0].Tests = true, result }
}

// failed adds a revision with new values that has just failed, for the count-th time.
func failed(count int) given {
	return func(s *situation) {
		newValues(s)
		revision(common.StatusFailed)(s)
		s.Record.Failure = &record.Failure{Inputs: newInputs, Count: count, At: s.Now, Version: len(s.History), Install: len(s.History) == 1}
	}
}

func TestNextForEveryStatus(t *testing.T) {
	yield, unlock := Step{Do: Yield, After: 4 * time.Minute}, Step{Do: Unlock, Version: 2}
	for status, want := range map[common.Status]struct{ recorded, unrecorded Step }{
		common.StatusDeployed:        {Step{Do: Realign, Version: 2}, Step{Do: Adopt, Version: 2}},
		common.StatusFailed:          {Step{Do: Upgrade}, Step{Do: Adopt, Version: 1}},
		common.StatusSuperseded:      {Step{Do: Upgrade}, Step{Do: Adopt, Version: 1}},
		common.StatusUninstalled:     {Step{Do: Install}, Step{Do: Install}},
		common.StatusUninstalling:    {yield, yield},
		common.StatusPendingInstall:  {yield, yield},
		common.StatusPendingUpgrade:  {yield, yield},
		common.StatusPendingRollback: {yield, yield},
		common.StatusUnknown:         {yield, yield},
	} {
		t.Run(status.String(), func(t *testing.T) {
			check(t, want.recorded, next(revision(status)))
			check(t, want.unrecorded, next(revision(status), noRecord))
			if want.recorded == yield {
				check(t, unlock, next(revision(status), ours, gitDown))
				check(t, unlock, next(revision(status), later(yield.After)))
			}
		})
	}
}

func TestNext(t *testing.T) {
	const exceeded = "RetriesExceeded"
	for _, test := range []struct {
		name      string
		got, want Step
	}{
		{"up to date", next(), Step{Do: Nothing}},
		{"new", next(noHistory, noRecord), Step{Do: Install}},
		{"new while Git is down", next(noHistory, noRecord, gitDown), Step{Do: Nothing}},
		{"new values", next(newValues), Step{Do: Upgrade}},
		{"forced", next(force), Step{Do: Upgrade}},
		{"moved", next(func(s *situation) { s.Target.Namespace = "other" }), Step{Do: Replace}},
		{"asked to reinstall", next(func(s *situation) { s.Reinstall = true }), Step{Do: Replace}},
		{"another chart", next(func(s *situation) { s.Inputs.Chart, s.ReinstallOnRename = "other", true }), Step{Do: Replace}},
		{"another chart, in place", next(func(s *situation) { s.Inputs.Chart = "other" }), Step{Do: Upgrade}},
		{"storage deleted while Git is down", next(noHistory, gitDown), Step{Do: Restore, Version: 1}},
		{"a later revision deleted", next(func(s *situation) { s.Record.Applied = 2 }), Step{Do: Realign, Version: 1}},
		{"installed anew by hand", next(func(s *situation) { s.History[0].Inputs = newInputs }), Step{Do: Realign, Version: 1}},

		{"upgraded by hand", next(func(s *situation) { s.Record.Deployed.ByHand = byUpgrade }), Step{Do: Upgrade}},
		{"a rollback stands", next(newValues, rolledBack), Step{Do: Stand, Version: 1}},
		{"a rollback until Git changes", next(rolledBack, func(s *situation) { s.Inputs.Values = "v3" }), Step{Do: Upgrade}},
		{"a rollback until a request", next(newValues, rolledBack, func(s *situation) { s.Requested = true }), Step{Do: Upgrade}},
		{"a rollback until a resume", next(newValues, rolledBack, func(s *situation) { s.Record.Suspended = true }), Step{Do: Upgrade}},
		{"a rollback that Git followed", next(rolledBack), Step{Do: Nothing}},

		{"untested", next(tests(Untested)), Step{Do: Test, Version: 1}},
		{"tests passed", next(tests(Passed)), Step{Do: Nothing}},
		{"failed tests ignored", next(tests(Failed), func(s *situation) { s.Install.IgnoreTests = true }), Step{Do: Nothing}},

		{"no retries", next(failed(1)), Step{Do: BackOff, After: 10 * time.Second, Stalled: exceeded}},
		{"the delay doubles", next(failed(3)), Step{Do: BackOff, After: 40 * time.Second, Stalled: exceeded}},
		{"the delay has a cap", next(failed(1000)), Step{Do: BackOff, After: 30 * time.Minute, Stalled: exceeded}},
		{"the delay is over", next(failed(1), later(10*time.Second)), Step{Do: Upgrade}},
		{"unhealthy waits longer", next(failed(1), unhealthy), Step{Do: BackOff, After: 5 * time.Minute, Stalled: exceeded}},
		{"healthy after all", next(failed(1), unhealthy, func(s *situation) { s.Healthy = true }), Step{Do: Upgrade}},
		{"a chart edit may be the fix", next(failed(1), func(s *situation) { s.Inputs.Content = "c2" }), Step{Do: Upgrade}},
		{"a spec edit may be the fix", next(failed(1), func(s *situation) { s.Generation++ }), Step{Do: Upgrade}},
		{"force ends the delay", next(failed(1), force), Step{Do: Upgrade}},
		{"a failed install is repeated", next(firstTime, failed(1), later(time.Hour)), Step{Do: Install}},

		{"retries left", next(failed(1), onUpgrade(Strategy{Retries: 1})), Step{Do: Rollback, Version: 1}},
		{"endless retries", next(failed(99), onUpgrade(Strategy{Retries: -1, Uninstall: true})), Step{Do: Uninstall}},
		{"the last failure remediated", next(failed(1), onUpgrade(Strategy{RemediateLast: true})), Step{Do: Rollback, Version: 1}},
		{"remediated only once", next(failed(1), revision(common.StatusUninstalled), onUpgrade(Strategy{Retries: 1})), Step{Do: BackOff, After: time.Second}},
		{"plain retries", next(failed(9), onUpgrade(Strategy{RemediateLast: true, RetryInterval: time.Minute})), Step{Do: BackOff, After: time.Minute}},
		{
			"no rollback to failed tests", next(tests(Failed), failed(1), onUpgrade(Strategy{Retries: 1})),
			Step{Do: BackOff, After: 10 * time.Second, Stalled: "MissingRollbackTarget"},
		},
	} {
		t.Run(test.name, func(t *testing.T) { check(t, test.want, test.got) })
	}
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
