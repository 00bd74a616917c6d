package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	generatorv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/compose"
	"holdfast/internal/object"
	"holdfast/internal/source"
	"holdfast/internal/watch"
)

// source returns the files of a source: the checkout's if it is that repository, and otherwise fetched ones.
func (w *Walk) source(id object.ID) (*source.Snapshot, error) {
	if snapshot, started := w.snapshots[id]; snapshot != nil {
		return snapshot, nil
	} else if started {
		return nil, fmt.Errorf("%s is made of itself; remove one link", id)
	}
	w.snapshots[id] = nil
	snapshot, err := w.fetch(id)
	if w.snapshots[id] = snapshot; err != nil {
		delete(w.snapshots, id)
	}
	return snapshot, err
}

func (w *Walk) fetch(id object.ID) (*source.Snapshot, error) {
	keys := w.keyring(id.Namespace)
	var fetch func(context.Context, *source.Fetcher, *source.Snapshot) (*source.Snapshot, error)
	switch id.GroupKind() {
	case object.GitRepository:
		return w.git(id)
	case object.ExternalArtifact:
		return w.artifact(id)
	case object.OCIRepository:
		o, err := load[sourcev1.OCIRepository](w, id)
		if err != nil {
			return nil, err
		}
		fetch = keys.OCI(o).Fetch
	case object.Bucket:
		b, err := load[sourcev1.Bucket](w, id)
		if err != nil {
			return nil, err
		}
		fetch = keys.Bucket(b).Fetch
	case object.HelmRepository:
		h, err := load[sourcev1.HelmRepository](w, id)
		if err != nil {
			return nil, err
		}
		fetch = keys.HelmRepository(h).FetchIndex
	default:
		return nil, fmt.Errorf("%s is no kind of source; correct the reference", id.Kind)
	}
	if keys.Err != nil {
		return nil, keys.Err
	}
	return fetch(w.ctx, w.Fetcher, nil)
}

func (w *Walk) git(id object.ID) (*source.Snapshot, error) {
	found, err := w.find(id)
	if errors.Is(err, errNotYet) && w.own[id] {
		found, err = w.live(id)
	}
	if err != nil {
		return nil, err
	}
	if found == nil && w.Deployed {
		return nil, fmt.Errorf("%s does not exist; create it, or correct the reference", id)
	}
	// The source that bootstrapping makes is often declared nowhere.
	g := &sourcev1.GitRepository{}
	if found != nil {
		if g, err = typed[sourcev1.GitRepository](object.Manifest{Object: found}); err != nil {
			return nil, err
		}
	}
	keys, local := w.keyring(id.Namespace), found == nil || w.own[id] || w.isCheckout(g)
	if local {
		g.Spec.SecretRef, g.Spec.ProxySecretRef = nil, nil
	}
	git := keys.Git(g)
	for _, include := range g.Spec.Include {
		other := object.NewID(object.GitRepository, id.Namespace, include.GitRepositoryRef.Name)
		snapshot, err := w.source(other)
		if err != nil {
			return nil, err
		}
		git.Include = append(git.Include, source.Include{Name: other.String(), Snapshot: snapshot, From: include.GetFromPath(), To: include.GetToPath()})
	}
	switch {
	case local:
		return git.Local(w.Fetcher, "sha1:"+w.Checkout.Head, w.Checkout.files)
	case keys.Err != nil:
		return nil, keys.Err
	case w.Deployed && g.Status.Artifact != nil:
		git = git.Pinned(g.Status.Artifact.Revision)
	}
	return git.Fetch(w.ctx, w.Fetcher, nil)
}

// isCheckout reports whether a push of the checkout, or its merge, would move the source.
func (w *Walk) isCheckout(g *sourcev1.GitRepository) bool {
	repository, branch := source.Git{URL: g.Spec.URL}.Repository(), BranchOf(g.Spec.Reference)
	lines := map[string]bool{}
	for id := range w.own {
		if own, err := load[sourcev1.GitRepository](w, id); err == nil && (source.Git{URL: own.Spec.URL}).Repository() == repository {
			lines[BranchOf(own.Spec.Reference)] = true
		}
	}
	if len(lines) > 0 {
		return branch != "" && lines[branch]
	}
	return slices.Contains(w.Checkout.Repositories, repository) && w.Checkout.Feeds(branch)
}

// Feeds reports whether the checkout is of a branch, or is to be merged into it.
func (c Checkout) Feeds(branch string) bool {
	return branch != "" && (branch == c.Branch || branch == "main" || branch == "master")
}

// BranchOf returns the branch that a source follows, or "" if it is pinned to something else.
func BranchOf(ref *sourcev1.GitRepositoryRef) string {
	ref = cmp.Or(ref, &sourcev1.GitRepositoryRef{})
	if branch, isBranch := strings.CutPrefix(ref.Name, "refs/heads/"); isBranch && ref.Commit == "" {
		return branch
	} else if ref.Commit+ref.Name+ref.Tag+ref.SemVer != "" {
		return ""
	}
	return cmp.Or(ref.Branch, "master")
}

// artifact makes an ExternalArtifact with the generator that declares it.
func (w *Walk) artifact(id object.ID) (*source.Snapshot, error) {
	generators, err := w.all(object.ArtifactGenerator, id.Namespace)
	for i := 0; err == nil && w.snapshots[id] == nil && i < len(generators); i++ {
		err = w.generate(generators[i], id.Name)
	}
	switch {
	case err != nil || w.snapshots[id] != nil:
		return w.snapshots[id], err
	case !w.desperate:
		return nil, errNotYet
	}
	e, err := load[sourcev1.ExternalArtifact](w, id)
	if err != nil || e.Status.Artifact == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s is made by another controller, and has no artifact here", id))
	}
	return w.Fetcher.Download(w.ctx, *e.Status.Artifact)
}

// generate runs a generator, if it may make the artifact of the given name.
func (w *Walk) generate(id object.ID, name string) error {
	g, err := load[generatorv1.ArtifactGenerator](w, id)
	if err != nil || g.Spec.PathPattern == "" && !slices.ContainsFunc(g.Spec.OutputArtifacts, func(a generatorv1.OutputArtifact) bool { return a.Name == name }) {
		return err
	}
	sources := map[string]fs.FS{}
	for _, from := range g.Spec.Sources {
		if sources[from.Alias], err = w.ingredient(object.SourceID(id.Namespace, from.Kind, from.Namespace, from.Name)); err != nil {
			return err
		}
	}
	artifacts, err := compose.Artifacts(g.Spec, sources)
	for i := 0; err == nil && i < len(artifacts); i++ {
		var snapshot *source.Snapshot
		if snapshot, err = w.Fetcher.Store(artifacts[i].Files); err == nil {
			snapshot.Revision = "latest@" + snapshot.Digest
			w.snapshots[object.NewID(object.ExternalArtifact, id.Namespace, artifacts[i].Name)] = snapshot
		}
	}
	return err
}

func (w *Walk) ingredient(id object.ID) (fs.FS, error) {
	if !id.Is(object.HelmChart) {
		return w.source(id)
	}
	chart, _, err := w.chartOf(id)
	if err != nil {
		return nil, err
	}
	return chart.Package()
}

// all lists the objects of a kind in a namespace: those that are declared, and in the end the cluster's too.
func (w *Walk) all(kind schema.GroupKind, namespace string) ([]object.ID, error) {
	found := object.Set{}
	for id := range maps.Keys(w.declared) {
		if id.Is(kind) && id.Namespace == namespace {
			found[id] = true
		}
	}
	if w.API == nil || !w.desperate {
		return found.Sorted(), nil
	}
	_, err := w.API.List(w.ctx, watch.Query{Kind: kind, Namespace: namespace, MetadataOnly: true}, func(obj *object.Object) { found[object.IDOf(obj)] = true })
	if errors.Is(err, watch.ErrNotServed) {
		err = nil
	}
	return found.Sorted(), err
}
