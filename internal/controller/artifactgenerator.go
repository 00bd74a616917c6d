package controller

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"

	"holdfast/internal/compose"
	"holdfast/internal/object"
	"holdfast/internal/order"
	"holdfast/internal/source"
)

const generatorManager = "source-watcher"

func artifactGeneratorKind() *kind[*generatorv1.ArtifactGenerator] {
	return &kind[*generatorv1.ArtifactGenerator]{
		gvk: generatorv1.GroupVersion.WithKind(generatorv1.ArtifactGeneratorKind), manager: generatorManager, finalizer: generatorv1.Finalizer,
		empty: func() *generatorv1.ArtifactGenerator { return &generatorv1.ArtifactGenerator{} },
		common: func(g *generatorv1.ArtifactGenerator) common {
			return common{g.IsDisabled(), g.GetRequeueAfter(), new(int64), &g.Status.LastHandledReconcileAt, &g.Status}
		},
		inputChanged: func(before, after *generatorv1.ArtifactGenerator) bool {
			return before.IsDisabled() != after.IsDisabled()
		},
		reconcile: reconcileGenerator,
		idle:      holdGenerator,
		teardown:  func(p *pass, _ *generatorv1.ArtifactGenerator) outcome { return outcomeOf(p.dropArtifacts(nil)) },
	}
}

// outputs is what a generator has made. It never changes.
type outputs struct {
	// madeFrom differs whenever the spec or a source does.
	madeFrom  string
	artifacts map[object.ID]output
}

type output struct {
	snapshot *source.Snapshot
	labels   map[string]string
}

// of returns nil for an artifact that was not made.
func (o *outputs) of(id object.ID) *source.Snapshot {
	if o == nil {
		return nil
	}
	return o.artifacts[id].snapshot
}

// ingredient is one source of a generator.
type ingredient struct {
	files            fs.FS
	revision, digest string
	metadata         map[string]string
}

func sourcesOfGenerator(g *generatorv1.ArtifactGenerator) []object.ID {
	var ids []object.ID
	for _, reference := range g.Spec.Sources {
		ids = append(ids, object.SourceID(g.Namespace, reference.Kind, reference.Namespace, reference.Name))
	}
	return ids
}

func reconcileGenerator(p *pass, g *generatorv1.ArtifactGenerator) outcome {
	if err := p.generators.setFinalizer(p, g, true); err != nil {
		return outcomeOf(err)
	}
	made, result := generate(p, g)
	if result.verdict == waiting {
		if wasReady(g) {
			return outcome{verdict: pending}
		}
		return result
	}
	// As with a chart, what cannot be made is not replaced by the last that could.
	if p.publish(func(state *published) { state.outputs = made }); made == nil {
		return result
	}
	g.Status.Inventory = nil
	var errs []error
	for _, id := range slices.SortedFunc(maps.Keys(made.artifacts), object.ID.Compare) {
		if err := p.ensureArtifact(id, artifactFor(g, id, made.artifacts[id].labels)); err != nil {
			errs = append(errs, err)
			continue
		}
		file := artifactOf(id, made.of(id))
		g.Status.Inventory = append(g.Status.Inventory, generatorv1.ExternalArtifactReference{Name: id.Name, Namespace: id.Namespace, Digest: file.digest, Filename: file.name})
	}
	if err := errors.Join(append(errs, p.dropArtifacts(made))...); err != nil {
		return outcomeOf(err)
	}
	return succeed(meta.SucceededReason, "reconciliation succeeded, generated %d artifact(s)", len(made.artifacts))
}

// generate returns the artifacts of the present sources, or else why there are none.
func generate(p *pass, g *generatorv1.ArtifactGenerator) (*outputs, outcome) {
	if circle := p.circleOfGenerators(); circle != nil {
		return nil, stall(generatorv1.ValidationFailedReason, fmt.Errorf("spec.sources goes in a circle: %s; remove one link", order.Describe(circle)))
	}
	if result, denied := p.crossing(sourcesOfGenerator(g)...); denied {
		return nil, result
	}
	ingredients, result := p.gatherIngredients(g)
	if ingredients == nil {
		return nil, result
	}
	files, revisions, parts := map[string]fs.FS{}, map[string]string{}, map[string][]any{}
	for alias, from := range ingredients {
		files[alias], revisions[alias], parts[alias] = from.files, from.revision, []any{from.revision, from.digest, from.metadata}
	}
	g.Status.ObservedSourcesDigest = compose.SourcesDigest(revisions)
	state, _ := p.look(p.id, 0)
	made := &outputs{madeFrom: identityOf(g.Spec, parts), artifacts: map[object.ID]output{}}
	if state.outputs != nil && state.outputs.madeFrom == made.madeFrom {
		return state.outputs, outcome{}
	}
	p.work()
	artifacts, err := compose.Artifacts(g.Spec, files)
	if err != nil {
		return nil, fail(meta.BuildFailedReason, err)
	}
	for _, a := range artifacts {
		snapshot, err := p.fetcher.Store(a.Files)
		if err != nil {
			return nil, fail(meta.BuildFailedReason, fmt.Errorf("artifact %s: %w", a.Name, err))
		}
		snapshot.Revision, snapshot.Metadata = revisionOf(a, snapshot.Digest, ingredients)
		made.artifacts[object.NewID(object.ExternalArtifact, g.Namespace, a.Name)] = output{snapshot, a.Labels}
	}
	return made, outcome{}
}

// revisionOf gives an artifact the revision of its content, or that of the source which it names.
func revisionOf(a compose.Artifact, digest string, ingredients map[string]ingredient) (revision string, metadata map[string]string) {
	revision, metadata = "latest@"+digest, map[string]string{}
	if from, named := ingredients[strings.TrimPrefix(a.Revision, "@")]; named {
		if revision = from.revision; from.metadata[source.Subject] != "" {
			metadata[source.Subject] = from.metadata[source.Subject]
		}
	}
	if from, named := ingredients[strings.TrimPrefix(a.OriginRevision, "@")]; named {
		metadata[originKey] = cmp.Or(from.metadata[originKey], from.revision)
	}
	return revision, metadata
}

// originKey is where an artifact's metadata has the revision that it was made from.
const originKey = generatorv1.ArtifactOriginRevisionAnnotation

// circleOfGenerators returns a path along which the generator would use its own artifact, or nil.
func (p *pass) circleOfGenerators() []object.ID {
	p.subscribe(follows, anyOf(object.ArtifactGenerator), anyOf(object.ExternalArtifact))
	return order.Search(p.id, p.id, func(id object.ID) []object.ID {
		if g, exists := p.generators.cache.Get(id); exists {
			return sourcesOfGenerator(g)
		}
		if e, exists := p.externalArtifacts.cache.Get(id); exists {
			if generator, isGenerated := generatorOf(e); isGenerated {
				return []object.ID{generator}
			}
		}
		return nil
	})
}

// gatherIngredients returns every source by its alias, or else why one is lacking.
func (p *pass) gatherIngredients(g *generatorv1.ArtifactGenerator) (map[string]ingredient, outcome) {
	ids := sourcesOfGenerator(g)
	madeOf := slices.Clone(ids)
	p.subscribe(reads, ids...)
	for i, id := range ids {
		madeOf[i] = p.pollerOf(id)
	}
	// A new commit outdates the generator at once, before a HelmChart has been rebuilt from it.
	p.subscribe(reads, madeOf...)
	p.publish(func(state *published) { state.Inputs, state.madeOf = slices.Concat(ids, madeOf), madeOf })
	ingredients, known := map[string]ingredient{}, map[string]string{}
	var lacking outcome
	for i, id := range ids {
		from, result := p.ingredient(id)
		if from.files == nil {
			if from.revision = p.lastRevision(id); lacking.verdict == absent || result.verdict == waiting {
				lacking = result
			}
		}
		ingredients[g.Spec.Sources[i].Alias], known[g.Spec.Sources[i].Alias] = from, from.revision
	}
	switch {
	case lacking.verdict == absent:
		return ingredients, lacking
	case lacking.verdict == waiting:
	case wasReady(g) && compose.SourcesDigest(known) == g.Status.ObservedSourcesDigest:
		// A restart while a source is down changes nothing about what was made.
		lacking.verdict = unchanged
	default:
		lacking.reason = generatorv1.SourceFetchFailedReason
	}
	return nil, lacking
}

// pollerOf returns the source of a HelmChart, unless that is a registry, and any other source itself.
func (p *pass) pollerOf(id object.ID) object.ID {
	chart, isChart := p.helmCharts.cache.Get(id)
	if !isChart {
		return id
	}
	from := sourceOfChart(chart)
	p.subscribe(reads, from)
	if h, exists := p.helmRepositories.cache.Get(from); exists && h.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
		return id
	}
	return from
}

// ingredient returns the files of a source's artifact, or else why there are none.
func (p *pass) ingredient(id object.ID) (ingredient, outcome) {
	if _, isChart := p.helmCharts.cache.Get(id); !isChart {
		snapshot, result := p.content(id)
		if snapshot == nil {
			return ingredient{}, result
		}
		return ingredient{snapshot, snapshot.Revision, snapshot.Digest, snapshot.Metadata}, result
	}
	state, settled := p.look(id, reads)
	if !settled {
		return ingredient{}, wait(meta.ProgressingReason, "waiting for "+id.String())
	} else if state.chart == nil {
		p.subscribe(follows, id)
		return ingredient{}, fail(meta.ArtifactFailedReason, fmt.Errorf("%s: %s", id, cmp.Or(state.message, "it is suspended, and its chart is gone; resume it")))
	}
	files, err := state.chart.Package()
	if err != nil {
		return ingredient{}, fail(meta.ArtifactFailedReason, fmt.Errorf("%s: %w", id, err))
	}
	return ingredient{files: files, revision: state.chart.Version, digest: state.chart.Digest}, outcome{}
}

// holdGenerator gives a disabled generator its artifacts back after a restart, where the sources still give the same.
func holdGenerator(p *pass, g *generatorv1.ArtifactGenerator) {
	defer p.publish(func(state *published) { state.Inputs, state.madeOf = nil, nil })
	if state, _ := p.look(p.id, 0); state.outputs != nil || len(g.Status.Inventory) == 0 {
		return
	}
	made, _ := generate(p, g)
	if made == nil {
		return
	}
	made.madeFrom = ""
	maps.DeleteFunc(made.artifacts, func(id object.ID, kept output) bool {
		e, exists := p.externalArtifacts.cache.Get(id)
		if !exists || e.Status.Artifact == nil || e.Status.Artifact.Digest != kept.snapshot.Digest {
			return true
		}
		kept.snapshot.Revision, kept.snapshot.Metadata = e.Status.Artifact.Revision, e.Status.Artifact.Metadata
		return false
	})
	p.publish(func(state *published) { state.outputs = made })
}
