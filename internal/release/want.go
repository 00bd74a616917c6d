package release

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/render"
)

// Target says which Helm release a HelmRelease stands for.
type Target struct{ Name, Namespace, StorageNamespace string }

// TargetOf returns the release that the spec names. A long name is shortened as Flux does.
func TargetOf(spec *helmv2.HelmRelease) Target {
	name := spec.GetReleaseName()
	if len(name) > 53 {
		name = fmt.Sprintf("%s-%.6x", name[:40], sha256.Sum256([]byte(name)))
	}
	return Target{Name: name, Namespace: spec.GetReleaseNamespace(), StorageNamespace: spec.GetStorageNamespace()}
}

// TargetIn returns the release that a record is about.
func TargetIn(r *record.Release) Target {
	return Target{Name: r.Name, Namespace: r.Namespace, StorageNamespace: r.StorageNamespace}
}

// Want is what Git and people ask for.
type Want struct {
	Target     Target
	Generation int64
	// Inputs is nil while the chart or the values cannot be had.
	Inputs *record.Inputs
	// ByContent releases a changed chart even under the same version.
	ByContent         bool
	ReinstallOnRename bool
	Test              bool
	Timeout           time.Duration
	Install, Upgrade  Strategy

	// Rollback is a person's request that stands, or nil.
	Rollback *record.Rollback

	Requested, Force, Reinstall bool
}

// Strategy says what follows a failed install or upgrade.
type Strategy struct {
	// Retries is negative for no limit.
	Retries       int
	RemediateLast bool
	// Uninstall remediates by uninstalling, and otherwise by rolling back.
	Uninstall   bool
	IgnoreTests bool
	// RetryInterval, if set, replaces remediation with plain retries.
	RetryInterval time.Duration
}

// WantOf reads the spec. The caller adds the inputs and the requests.
func WantOf(spec *helmv2.HelmRelease) Want {
	strategy := func(remediation helmv2.Remediation, retry helmv2.Retry) Strategy {
		s := Strategy{
			Retries: remediation.GetRetries(), RemediateLast: remediation.MustRemediateLastFailure(),
			Uninstall:   remediation.GetStrategy() == helmv2.UninstallRemediationStrategy,
			IgnoreTests: remediation.MustIgnoreTestFailures(spec.GetTest().IgnoreFailures),
		}
		if retry != nil {
			s.RetryInterval = max(retry.GetRetryInterval(), time.Second)
		}
		return s
	}
	install, upgrade := spec.GetInstall(), spec.GetUpgrade()
	return Want{
		Target: TargetOf(spec), Generation: spec.Generation, Test: spec.GetTest().Enable, Timeout: spec.GetTimeout().Duration,
		ReinstallOnRename: upgrade.GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall,
		Install:           strategy(install.GetRemediation(), install.GetRetry(false)),
		Upgrade:           strategy(upgrade.GetRemediation(), upgrade.GetRetry(false)),
	}
}

// InputsOf sums up what a revision would be made of.
func InputsOf(spec *helmv2.HelmRelease, chart *render.Chart, values map[string]any) record.Inputs {
	inputs := record.Inputs{Chart: chart.Name, ChartVersion: chart.Version, Content: chart.Digest, Values: render.ValuesDigest(values)}
	if spec.Spec.PostRenderers != nil {
		inputs.PostRenderers = digestJSON(spec.Spec.PostRenderers)
	}
	if spec.Spec.CommonMetadata != nil {
		inputs.CommonMetadata = digestJSON(spec.Spec.CommonMetadata)
	}
	return inputs
}

// digestJSON hashes as Flux does, with the newline that its encoder adds.
func digestJSON[T any](value T) string {
	text, _ := json.Marshal(value) // API types and decoded releases always encode
	return object.Digest(append(text, '\n'))
}

// Difference says why a revision made of have is not one made of want, or
// returns "". Equal content is never a difference, and other content under the
// same version is one only with byContent.
func Difference(have, want record.Inputs, byContent bool) string {
	sameContent := have.Content == want.Content
	switch {
	case have.Chart != want.Chart, !sameContent && have.ChartVersion != want.ChartVersion, !sameContent && byContent && have.Content != "":
		return "the chart changed"
	case have.Values != want.Values:
		return "the values changed"
	case have.PostRenderers != want.PostRenderers:
		return "the post-renderers changed"
	case have.CommonMetadata != want.CommonMetadata:
		return "the common metadata changed"
	}
	return ""
}

// Rebuilt reports whether someone else's revision differs from the wanted inputs only in the build metadata of its chart's version.
func Rebuilt(have, want record.Inputs) bool {
	base := func(version string) string { return strings.Split(version, "+")[0] }
	rebuilt := have.Content == "" && have.ChartVersion != want.ChartVersion && base(have.ChartVersion) == base(want.ChartVersion)
	have.ChartVersion = want.ChartVersion
	return rebuilt && Difference(have, want, false) == ""
}

func (w Want) differsFrom(have record.Inputs, byContent bool) string {
	return Difference(have, *w.Inputs, byContent)
}

func (w Want) strategy(install bool) Strategy {
	if install {
		return w.Install
	}
	return w.Upgrade
}

// failure returns the recorded failure if it is about what is wanted now. Any
// edit of the chart counts as a possible fix, whatever its version says.
func (w Want) failure(got Observed) *record.Failure {
	if got.Record == nil || got.Record.Failure == nil || w.Force {
		return nil
	}
	if failure := got.Record.Failure; failure.Generation == w.Generation && w.differsFrom(failure.Inputs, true) == "" {
		return failure
	}
	return nil
}
