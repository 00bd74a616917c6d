package release

import (
	"cmp"
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"holdfast/internal/cluster"
	"holdfast/internal/drift"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/render"
)

func (j *Job) crdPolicy(action Action) helmv2.CRDsPolicy {
	install := j.Spec.GetInstall()
	switch {
	case action == Upgrade:
		return cmp.Or(j.Spec.GetUpgrade().CRDs, helmv2.Create)
	case install.SkipCRDs:
		return cmp.Or(install.CRDs, helmv2.Skip)
	}
	return cmp.Or(install.CRDs, helmv2.Create)
}

// crdsOf reads whatever the crds/ folders of a chart and its enabled subcharts hold.
func (j *Job) crdsOf(loaded *chart.Chart) ([]object.Manifest, error) {
	manifests, err := render.CRDs(loaded)
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		j.addCommonMetadata(manifest.Object)
	}
	return manifests, cluster.Resolve(j.API, manifests, j.target.Namespace)
}

// planCRDs plans the writes that the policy allows, and warns of stale definitions that it does not.
func (j *Job) planCRDs(ctx context.Context, manifests []object.Manifest, policy helmv2.CRDsPolicy) (plan.Plan, error) {
	var allowed []object.Manifest
	for _, manifest := range manifests {
		live, err := j.API.Get(ctx, manifest.ID(), manifest.GroupVersionKind().Version)
		if err != nil && policy != helmv2.Skip {
			return plan.Plan{}, manifest.Fault(err)
		}
		owner, _, owned := j.Records.Owner(manifest.ID())
		switch mayWrite := !owned || owner == j.Unit; {
		case mayWrite && (policy == helmv2.CreateReplace || policy == helmv2.Create && live == nil):
			allowed = append(allowed, manifest)
		case live == nil || drift.Matches(manifest.Object, live):
		case mayWrite:
			j.Monitor.Notice(manifest.Fault(fmt.Errorf("it differs from the cluster's, and the policy %s leaves it; set crds: CreateReplace to update it", policy)).Error())
		default:
			j.Monitor.Notice(manifest.Fault(fmt.Errorf("it differs from the cluster's, which belongs to %s", owner)).Error())
		}
	}
	p, err := j.planPermanent(allowed)
	if err != nil {
		return p, err
	}
	return p, j.vet(ctx, &p)
}

func (j *Job) planPermanent(manifests []object.Manifest) (plan.Plan, error) {
	p, err := j.Cluster.Plan(j.Unit, manifests)
	return plan.Plan{Apply: p.Apply}, err
}

// adoptCRDs records those of an existing release's CRDs that are live as its chart has them.
func (j *Job) adoptCRDs(ctx context.Context, stored *chart.Chart) error {
	manifests, err := j.crdsOf(stored)
	if err != nil || j.crdPolicy(Install) == helmv2.Skip {
		return err
	}
	var same []object.Manifest
	for _, manifest := range manifests {
		// One that the release may not read is not its own.
		if live, err := j.API.Get(ctx, manifest.ID(), ""); err == nil && live != nil && drift.Matches(manifest.Object, live) {
			same = append(same, manifest)
		}
	}
	p, err := j.planPermanent(same)
	if err == nil {
		// Nor is one that it may not write.
		_, err = j.Cluster.Vet(ctx, j.Unit, &p)
	}
	if err != nil {
		return err
	}
	return j.Cluster.Adopt(ctx, j.Unit, p, cluster.Options{Permanent: true, TakenOver: j.TakenOver})
}
