package controller

import (
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/release"
)

func tearDownHelmRelease(p *pass, r *helmv2.HelmRelease) outcome {
	if result, connected := p.connectForTeardown(r.Spec.KubeConfig); !connected {
		return result
	}
	g := newReleasing(p, r)
	if result, inherited := g.handOver(); inherited {
		return result
	}
	if _, taken := g.rival(); taken {
		return outcome{verdict: ready}
	}
	if result, blocked := p.awaitDependents(); blocked {
		return result
	}
	// A release of the same name that this object never made is not its to remove.
	if header, _ := p.records.Header(p.id); header.Release != nil || len(r.Status.History) > 0 && r.Status.StorageNamespace != "" {
		if result, done := g.uninstall(); !done {
			return result
		}
	}
	p.cluster.DropAll(p.id)
	result, _ := p.finishTeardown(r, release.Removal{Whole: true, Hasty: r.GetUninstall().DisableWait})
	return result
}

func (g *releasing) uninstall() (outcome, bool) {
	// An heir may be on its way.
	if awaited, _ := g.neighbours(g.backlogSince()); awaited != "" {
		return wait(meta.ProgressingReason, awaited), false
	}
	got, err := g.observe()
	if step := release.Next(g.job.Want, got); err == nil && step.Do == release.Yield {
		result, _ := g.take(step, got)
		return result, false
	} else if err == nil && step.Do == release.Adopt {
		_, err = g.job.Do(g.ctx, step)
	}
	if err == nil {
		g.report("uninstalling")
		var done release.Done
		step := release.Step{Do: release.Replace, Why: "the HelmRelease was deleted"}
		done, err = g.job.Do(g.ctx, step)
		g.showAction(step, done, err, 0)
	}
	if err != nil {
		return fail(helmv2.UninstallFailedReason, fmt.Errorf("uninstall failed: %w", err)), false
	}
	g.r.Status.History = nil
	return outcome{}, true
}
