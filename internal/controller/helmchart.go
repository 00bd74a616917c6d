package controller

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/refusal"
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
	return object.SourceID(c.Namespace, c.Spec.SourceRef.Kind, "", c.Spec.SourceRef.Name)
}

// packaged is what a HelmChart remembers.
type packaged struct {
	generation int64
	chart      *render.Chart
	pins       pins
}

func (*packaged) release() {}

const (
	chartBuildReason = "ChartPackageError"
	chartPullReason  = "ChartPullError"
	// contentKey is where an artifact's metadata has the digest of a chart's content, whatever its version.
	contentKey = "holdfast.dev/content"
)

func reconcileHelmChart(p *pass, c *sourcev1.HelmChart) outcome {
	chart, result := buildChart(p, c)
	if result.verdict == waiting {
		if wasReady(c) && p.request == "" && recall[packaged](p).chart == nil {
			// A restart changes nothing about what was built.
			return outcome{verdict: pending}
		}
		return result
	}
	// A chart that cannot be built is not replaced by the last one that could.
	p.publish(func(state *published) { state.chart = chart })
	if chart == nil {
		if from := sourceOfChart(c); wasReady(c) && result.reason == meta.ArtifactFailedReason && p.lastRevision(from) == c.Status.ObservedSourceArtifactRevision {
			return outcome{verdict: unchanged, message: result.message}
		}
		return result
	}
	result.verdict, result.reason = ready, sourcev1.ChartPackageSucceededReason
	result.message = fmt.Sprintf("packaged '%s' chart with version '%s'", chart.Name, chart.Version)
	if c.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind && len(c.Spec.ValuesFiles) == 0 {
		result.reason, result.message = sourcev1.ChartPullSucceededReason, strings.Replace(result.message, "packaged", "pulled", 1)
	}
	if err := p.showChart(c, chart); err != nil {
		return fail(chartBuildReason, err)
	}
	setCondition(c, sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, result.reason, result.message)
	c.Status.ObservedChartName, c.Status.ObservedValuesFiles = chart.Name, c.Spec.ValuesFiles
	return result
}

func (p *pass) showChart(c *sourcev1.HelmChart, chart *render.Chart) error {
	artifact := &source.Snapshot{Revision: chart.Version, Metadata: map[string]string{contentKey: chart.Digest}}
	if pins := recall[packaged](p).pins; pins.Versions != nil {
		artifact.Metadata[pinsKey] = pins.String()
	}
	if known := c.Status.Artifact; known != nil && known.Revision == chart.Version && known.Metadata[contentKey] == chart.Digest && known.Size != nil {
		artifact.Digest, artifact.Size = known.Digest, *known.Size
	} else {
		files, err := chart.Package()
		if err != nil {
			return err
		}
		if artifact.Digest, artifact.Size, err = source.Measure(files); err != nil {
			return err
		}
	}
	p.setArtifact(c, &c.Status.Artifact, chartArtifact(chart, artifact))
	return nil
}

func buildChart(p *pass, c *sourcev1.HelmChart) (*render.Chart, outcome) {
	snapshot, result := chartFiles(p, c)
	if snapshot == nil {
		return nil, result
	}
	memory := recall[packaged](p)
	if memory.chart == nil || memory.generation != c.Generation || !memory.chart.Reads.Same(snapshot) {
		p.work()
		memory.chart = nil
		path, options := c.Spec.Chart, render.ChartOptions{ValuesFiles: c.Spec.ValuesFiles, IgnoreMissingValuesFiles: c.Spec.IgnoreMissingValuesFiles, Fetch: p.fetchDependency}
		if c.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind {
			path, options.Unpacked = ".", true
		}
		chart, err := memory.pins.load(snapshot, path, options, c.Status.Artifact)
		if err == nil {
			chart, err = stamp(chart, c, snapshot.Revision)
		}
		if err != nil {
			return nil, fail(chartBuildReason, err)
		}
		memory.chart, memory.generation = chart, c.Generation
	}
	p.node.memory.forecast = forecastOf(sourceOfChart(c), snapshot, memory.chart.Reads)
	return memory.chart, result
}

// chartFiles returns the snapshot that holds the chart, and when to look for a newer one.
func chartFiles(p *pass, c *sourcev1.HelmChart) (*source.Snapshot, outcome) {
	id := sourceOfChart(c)
	p.subscribe(reads, id)
	repository, isRepository := p.helmRepositories.cache.Get(id)
	inRegistry := isRepository && repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI
	if result, refused := refuse(refusal.HelmChart(c.Spec, repository)); refused {
		return nil, result
	}
	var index *source.Snapshot
	if !inRegistry {
		var result outcome
		if index, result = p.content(id); index == nil {
			return nil, result
		}
		if !isRepository && id.Is(object.HelmRepository) {
			return nil, wait(meta.ProgressingReason, "waiting for "+id.String())
		}
		if c.Status.ObservedSourceArtifactRevision = index.Revision; !isRepository {
			removeConditions(c, sourcev1.SourceVerifiedCondition)
			return index, result
		}
	}
	return pullChart(p, c, repository, index)
}

// pullChart fetches a chart from a Helm repository. Index is nil for one in a registry.
func pullChart(p *pass, c *sourcev1.HelmChart, h *sourcev1.HelmRepository, index *source.Snapshot) (*source.Snapshot, outcome) {
	repository, from := p.openRepository(h)
	from.identity, from.failureReason = identityOf(h.Spec.URL, c.Spec.Chart, c.Spec.Version), chartPullReason
	if verify := c.Spec.Verify; verify != nil {
		spec := sourcev1.OCIRepositoryVerification{Provider: verify.Provider, SecretRef: verify.SecretRef, MatchOIDCIdentity: verify.MatchOIDCIdentity}
		p.demandSignature(&spec, &repository.OCI, &from)
	}
	from.fetch = func(ctx context.Context, have *source.Snapshot, _ string) (*source.Snapshot, error) {
		return repository.FetchChart(ctx, p.fetcher, index, c.Spec.Chart, c.Spec.Version, have)
	}
	if index == nil {
		from.interval = c.Spec.Interval
	}
	return p.fetch(c, from)
}

// stamp marks the version as Flux does. Content that has a version keeps it, so
// that a commit elsewhere in the repository is no new chart.
func stamp(chart *render.Chart, c *sourcev1.HelmChart, revision string) (*render.Chart, error) {
	var build []string
	if c.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision && c.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		build = append(build, fmt.Sprintf("%.12s", source.Hash(revision)))
	}
	if len(c.Spec.ValuesFiles) > 0 {
		build = append(build, strconv.FormatInt(c.Generation, 10))
	}
	if known := c.Status.Artifact; known != nil && known.Metadata[contentKey] == chart.Digest && c.Status.ObservedGeneration == c.Generation {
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
	known := c.Status.Artifact
	if state, _ := p.look(p.id, 0); state.chart != nil || known == nil {
		return
	}
	if c.Spec.Version = cmp.Or(known.Revision, c.Spec.Version); len(c.Spec.ValuesFiles) > 0 {
		c.Spec.Version, _, _ = strings.Cut(c.Spec.Version, "+") // the rest is our own stamp
	}
	if chart, _ := buildChart(p, c); chart != nil && chart.Digest == known.Metadata[contentKey] {
		chart.Version = known.Revision
		p.publish(func(state *published) { state.chart = chart })
		if err := p.showChart(c, chart); err != nil {
			p.notice("cannot serve the chart while suspended: " + err.Error())
		}
	}
}
