// Package preview renders a checkout as the reconciler would, with its code,
// through nested Kustomizations and charts. It writes nothing, and needs no cluster.
//
// It does not check signatures. Start at [Walk].
package preview

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"holdfast/internal/isolate"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/source"
	"holdfast/internal/watch"
)

// Unit is the render of one Kustomization or HelmRelease.
type Unit struct {
	// Manifest is the unit itself.
	object.Manifest
	Objects []object.Manifest
	// A release also has these.
	CRDs, Hooks []object.Manifest
	Inputs      record.Inputs
	ByContent   bool
	// Again renders a release once more, which shows what is random in it.
	Again func() ([]object.Manifest, error)

	// Lacking says which inputs a forgiving walk went without.
	Lacking []string
	Notices []string
	Err     error
}

// Remote reports whether the objects go to another cluster, where they are no units or inputs of this one.
func (u *Unit) Remote() bool { return object.Map(u.Object.Object, "spec", "kubeConfig") != nil }

// Walk renders units, and then the units that they declare.
type Walk struct {
	Checkout Checkout
	Renderer *isolate.Pool
	Fetcher  *source.Fetcher
	// Keys are the person's own SOPS keys. Without any, what is encrypted stays so.
	Keys map[string][]byte
	// API, if set, supplies what the checkout does not declare.
	API *watch.API
	// Adjust, if set, tells a release's render about the revision that is deployed.
	Adjust func(r *helmv2.HelmRelease, chart *render.Chart, spec *render.ReleaseSpec)
	// Skip, if set, names units that are not to be rendered.
	Skip func(object.ID) bool
	// Deployed renders only the roots, from the cluster's own objects and the revisions that its sources are at.
	Deployed bool
	// Forgiving renders without the variables and values that the checkout does not declare.
	Forgiving bool
	// Secrets gains every value that must not be shown.
	Secrets object.Secrets

	ctx       context.Context
	declared  map[object.ID]object.Manifest
	snapshots map[object.ID]*source.Snapshot
	// own holds the GitRepositories that are known to be the checkout.
	own object.Set
	// desperate is set once nothing more will be declared, so that what is missing may be looked for elsewhere.
	desperate bool
}

// errNotYet means that a unit needs something that another may still declare.
var errNotYet = errors.New("not declared yet")

// Own says that a GitRepository is the checkout, whatever its URL.
func (w *Walk) Own(id object.ID) {
	if w.own == nil {
		w.own = object.Set{}
	}
	w.own[id] = true
}

// Run renders the roots and all that they lead to, each unit after the one that declares it.
func (w *Walk) Run(ctx context.Context, roots []object.Manifest) []*Unit {
	w.ctx, w.declared, w.snapshots = ctx, map[object.ID]object.Manifest{}, map[object.ID]*source.Snapshot{}
	var done []*Unit
	open, seen := slices.Clone(roots), object.Set{}
	for w.desperate = w.Deployed; len(open) > 0 && ctx.Err() == nil; {
		unit, i := w.next(open)
		if w.desperate = w.Deployed || unit == nil; unit == nil {
			continue
		}
		open, seen[unit.ID()], done = slices.Delete(open, i, i+1), true, append(done, unit)
		if w.Deployed || unit.Remote() {
			continue
		}
		for _, manifest := range unit.Objects {
			id := manifest.ID()
			if w.declare(manifest, unit); id.IsUnit() && !seen[id] && (w.Skip == nil || !w.Skip(id)) {
				open = append(slices.DeleteFunc(open, func(other object.Manifest) bool { return other.ID() == id }), manifest)
			}
		}
	}
	return done
}

// next renders the first unit that has all it needs. Kustomizations go first, since they declare what releases read.
func (w *Walk) next(open []object.Manifest) (*Unit, int) {
	for _, releases := range []bool{false, true} {
		for i, manifest := range open {
			if manifest.ID().Is(object.HelmRelease) != releases {
				continue
			}
			unit := &Unit{Manifest: manifest}
			if err := w.render(unit); !errors.Is(err, errNotYet) {
				if err != nil {
					unit.Objects, unit.Err = nil, errors.New(w.Secrets.Mask(err.Error()))
				}
				return unit, i
			}
		}
	}
	return nil, 0
}

func (w *Walk) render(unit *Unit) error {
	if unit.ID().Is(object.HelmRelease) {
		r, err := typed[helmv2.HelmRelease](unit.Manifest)
		if err != nil {
			return err
		}
		return w.release(unit, r)
	}
	k, err := typed[kustomizev1.Kustomization](unit.Manifest)
	if err != nil {
		return err
	}
	return w.kustomization(unit, k)
}

func (w *Walk) kustomization(unit *Unit, k *kustomizev1.Kustomization) error {
	files, err := w.source(object.SourceID(k.Namespace, k.Spec.SourceRef.Kind, k.Spec.SourceRef.Namespace, k.Spec.SourceRef.Name))
	if err != nil {
		return err
	}
	keys := w.Keys
	if decryption := k.Spec.Decryption; decryption != nil {
		if keys == nil && decryption.SecretRef != nil {
			// Few people may read the cluster's key, and they need not.
			keys, _ = w.readLive(object.NewID(object.Secret, k.Namespace, decryption.SecretRef.Name))
		}
		decryption.SecretRef = nil
	}
	var lacking []string
	for i := 0; k.Spec.PostBuild != nil && i < len(k.Spec.PostBuild.SubstituteFrom); i++ {
		from := &k.Spec.PostBuild.SubstituteFrom[i]
		lacking = append(lacking, w.forgive(object.ID{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name}, &from.Optional)...)
	}
	spec, err := render.ReadSpec(k, w.read, &w.Secrets)
	if err != nil {
		return err
	}
	if lacking != nil {
		// An unknown variable is then the same on both sides of a comparison.
		spec.Spec.PostBuild = nil
	}
	spec.Keys, spec.KeepCiphertext = keys, keys == nil && k.Spec.Decryption != nil
	result, err := w.Renderer.Kustomization(w.ctx, new(source.Remotes).Mount(w.ctx, w.Fetcher, files), spec)
	w.Secrets.Add(result.Secrets...)
	unit.Objects, unit.Notices = result.Manifests, result.Notices
	unit.Lacking = lacking
	for _, manifest := range unit.Objects {
		if retired := object.Retired(manifest.GroupVersionKind()); retired != nil {
			err = errors.Join(err, manifest.Fault(retired))
		}
	}
	if k.Name == "" {
		w.recogniseRoot(unit.Objects, k.Spec.Path)
	}
	return err
}

// Folder returns a unit that renders one folder of the checkout, as the root of a walk.
func (w *Walk) Folder(path string) object.Manifest {
	w.Own(object.NewID(object.GitRepository, "", ""))
	return object.Manifest{Origin: object.Origin{File: path}, Object: &object.Object{Object: map[string]any{
		"apiVersion": kustomizev1.GroupVersion.String(), "kind": kustomizev1.KustomizationKind,
		"spec": map[string]any{"path": path, "sourceRef": map[string]any{"kind": object.GitRepository.Kind}, "decryption": map[string]any{"provider": "sops"}},
	}}}
}

// Alone renders one folder and follows nothing. Like kustomize build, it sees every file, wherever it is.
func (w *Walk) Alone(ctx context.Context, path string) *Unit {
	unit := &Unit{Manifest: w.Folder(path)}
	spec := render.KustomizationSpec{Keys: w.Keys, KeepCiphertext: w.Keys == nil}
	spec.Spec.Path, spec.Spec.Decryption = filepath.ToSlash(filepath.Join(w.Checkout.Root, path)), &kustomizev1.Decryption{}
	result, err := w.Renderer.Kustomization(ctx, new(source.Remotes).Mount(ctx, w.Fetcher, os.DirFS("/")), spec)
	// The render names files from the top of the disk.
	root := strings.TrimPrefix(filepath.ToSlash(w.Checkout.Root), "/") + "/"
	for i, manifest := range result.Manifests {
		result.Manifests[i].Origin.File = strings.TrimPrefix(manifest.Origin.File, root)
	}
	for _, notice := range result.Notices {
		unit.Notices = append(unit.Notices, strings.ReplaceAll(notice, root, ""))
	}
	if unit.Objects = result.Manifests; err != nil {
		unit.Err = errors.New(strings.ReplaceAll(err.Error(), root, ""))
	}
	return unit
}

// recogniseRoot learns which source is the checkout from a Kustomization that declares its own folder.
func (w *Walk) recogniseRoot(manifests []object.Manifest, path string) {
	for _, manifest := range manifests {
		if k, err := typed[kustomizev1.Kustomization](manifest); err == nil && manifest.ID().Is(object.Kustomization) && render.SameFolder(k.Spec.Path, path) {
			w.Own(object.SourceID(k.Namespace, k.Spec.SourceRef.Kind, k.Spec.SourceRef.Namespace, k.Spec.SourceRef.Name))
		}
	}
}

func missing(id object.ID) error {
	return fmt.Errorf("%s is declared nowhere in this checkout; add it, or start from the folder that has it", id)
}
