package controller

import (
	"fmt"
	"strconv"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/render"
	"holdfast/internal/source"
)

func helmChartKind() *kind[*sourcev1.HelmChart] {
	return &kind[*sourcev1.HelmChart]{
		gvk: sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind), manager: sourceManager,
		empty: func() *sourcev1.HelmChart { return &sourcev1.HelmChart{} },
		common: func(c *sourcev1.HelmChart) common {
			return common{c.Spec.Suspend, c.Spec.Interval.Duration, &c.Status.ObservedGeneration, &c.Status.LastHandledReconcileAt, &c.Status}
		},
		reconcile: reconcileHelmChart,
		idle:      holdHelmChart,
	}
}

func sourceOfChart(c *sourcev1.HelmChart) object.ID {
	return object.NewID(object.SourceKind(c.Spec.SourceRef.Kind), c.Namespace, c.Spec.SourceRef.Name)
}

// packaged is what a HelmChart remembers.
type packaged struct {
	generation int64
	chart      *render.Chart
}

func (*packaged) release() {}

func reconcileHelmChart(p *pass, c *sourcev1.HelmChart) outcome {
	chart, result := buildChart(p, c)
	if result.verdict == waiting {
		return result
	}
	// A chart that cannot be built is not replaced by the last one that could.
	p.publish(func(state *published) { state.chart = chart })
	if chart == nil {
		if wasReady(c) && result.reason != chartBuildReason && p.lastRevision(sourceOfChart(c)) == c.Status.ObservedSourceArtifactRevision {
			return outcome{verdict: unchanged, message: result.message}
		}
		return result
	}
	result = succeed(sourcev1.ChartPackageSucceededReason, "packaged '%s' chart with version '%s'", chart.Name, chart.Version)
	setArtifact(p.id, &c.Status.Artifact, chart.Version, chart.Digest, chart.Size(), nil)
	setCondition(c, sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, result.reason, result.message)
	c.Status.ObservedChartName, c.Status.ObservedValuesFiles = chart.Name, c.Spec.ValuesFiles
	return result
}

const chartBuildReason = "ChartPackageError"

func buildChart(p *pass, c *sourcev1.HelmChart) (*render.Chart, outcome) {
	if result, refused := refuse(map[string]bool{"spec.verify": c.Spec.Verify != nil}); refused {
		return nil, result
	}
	snapshot, result := p.content(sourceOfChart(c))
	if snapshot == nil {
		return nil, result
	}
	memory := recall[packaged](p)
	if memory.chart == nil || memory.generation != c.Generation || !memory.chart.Reads.Same(snapshot) {
		p.work()
		memory.chart = nil
		chart, err := render.LoadChart(snapshot, c.Spec.Chart, render.ChartOptions{
			ValuesFiles: c.Spec.ValuesFiles, IgnoreMissingValuesFiles: c.Spec.IgnoreMissingValuesFiles,
		})
		if err == nil {
			chart, err = stamp(chart, c, snapshot.Revision)
		}
		if err != nil {
			return nil, fail(chartBuildReason, err)
		}
		memory.chart, memory.generation = chart, c.Generation
	}
	c.Status.ObservedSourceArtifactRevision = snapshot.Revision
	return memory.chart, outcome{}
}

// stamp marks the version as Flux does. Content that has a version keeps it, so
// that a commit elsewhere in the repository is no new chart.
func stamp(chart *render.Chart, c *sourcev1.HelmChart, revision string) (*render.Chart, error) {
	var build []string
	if c.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision {
		build = append(build, fmt.Sprintf("%.12s", source.Hash(revision)))
	}
	if len(c.Spec.ValuesFiles) > 0 {
		build = append(build, strconv.FormatInt(c.Generation, 10))
	}
	if known := c.Status.Artifact; known != nil && known.Digest == chart.Digest && c.Status.ObservedGeneration == c.Generation {
		chart.Version = known.Revision
		return chart, nil
	}
	if build == nil {
		return chart, nil
	}
	return chart.WithBuild(build...)
}

// holdHelmChart gives a suspended HelmChart its content back after a restart, if the source still has it.
func holdHelmChart(p *pass, c *sourcev1.HelmChart) {
	if state, _ := p.look(p.id, 0); state.chart != nil || c.Status.Artifact == nil {
		return
	}
	if chart, _ := buildChart(p, c); chart != nil && chart.Digest == c.Status.Artifact.Digest {
		chart.Version = c.Status.Artifact.Revision
		p.publish(func(state *published) { state.chart = chart })
	}
}
