package controller

import (
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/plan"
	"holdfast/internal/record"
	"holdfast/internal/release"
	"holdfast/internal/source"
)

// noteInheritance marks a unit that comes straight from Flux, before any pass can write about it. One that has a
// journal has been Holdfast's before, and has only lost its record.
func (p *pass) noteInheritance(unit metav1.Object) error {
	header, recorded := p.records.Header(p.id)
	if !recorded && p.takenOver && !p.journals.Has(p.id) {
		switch unit := unit.(type) {
		case *kustomizev1.Kustomization:
			if unit.Status.LastAppliedRevision != "" {
				header.Inheriting = &record.Inheriting{Revision: unit.Status.LastAppliedRevision, Generation: unit.Status.ObservedGeneration}
			}
		case *helmv2.HelmRelease:
			if len(unit.Status.History) > 0 {
				header.Inheriting = &record.Inheriting{Generation: unit.Status.ObservedGeneration}
			}
		}
	}
	if header.Inheriting == nil {
		return nil
	}
	return p.setInheriting(header.Inheriting)
}

func (p *pass) setInheriting(inheriting *record.Inheriting) error {
	p.records.EditHeader(p.id, func(header *record.Header) { header.Inheriting = inheriting })
	return p.records.Save(p.ctx, p.id)
}

// recallInventory starts a record from the status, if Flux wrote that or the record was lost.
// A tenant may write its own status, so an entry counts only if the unit's account could have written the object.
func (z kustomizing) recallInventory() error {
	status := z.k.Status
	if header, recorded := z.records.Header(z.id); recorded && header.Inheriting == nil || status.Inventory == nil {
		return nil
	}
	access, entries := z.cluster.Access(z.ctx, z.id, "patch"), map[string]string{}
	for _, entry := range status.Inventory.Entries {
		if id, err := object.ParseInventory(entry.ID); err != nil {
			continue
		} else if allowed, err := access.To(id); err != nil {
			return err
		} else if allowed {
			entries[entry.ID] = entry.Version
		}
	}
	for inventory, version := range entries {
		z.cluster.Recall(z.id, inventory, version)
	}
	return nil
}

// inherit records the revision that Flux last applied as if Holdfast had, and writes nothing.
func (z kustomizing) inherit(from object.ID, snapshot *source.Snapshot) (err error) {
	header, _ := z.records.Header(z.id)
	if header.Inheriting == nil {
		return nil
	}
	if header.Inheriting.Generation != z.k.Generation {
		// Flux has not applied this spec, and would write it in full too.
		return z.setInheriting(nil)
	}
	// A generated artifact is named after its archive, which the two engines pack differently.
	revision := header.Inheriting.Revision
	overtaken := snapshot.Revision != revision && (!from.Is(object.ExternalArtifact) || !strings.HasPrefix(revision, "latest@"))
	if overtaken {
		snapshot, err = z.fetchEarlier(from, revision)
	}
	var work plan.Plan
	if err == nil {
		work, err = z.plan(snapshot)
	}
	switch {
	case err == nil:
		if err := z.cluster.Inherit(z.ctx, z.id, work); err != nil {
			return err
		}
		z.tell("Adopted", journal.Entry{Kind: journal.Commit, Revision: snapshot.Revision, Message: "took " + describeCommit(snapshot) + " over from Flux, and changed nothing"})
	case overtaken && z.ctx.Err() == nil && !z.isOutdated():
		z.notice(fmt.Sprintf("cannot render %s, which Flux last applied, so the newest revision is applied in full: %v", revision, err))
	default:
		return err
	}
	return z.setInheriting(nil)
}

// showLeftovers names what Flux applied and the same revision does not give here.
func (z kustomizing) showLeftovers() {
	if left := z.records.IDs(z.id, record.Leftover); left != nil && conditionOf(z.k, journal.OutdatedCondition).Status == "" {
		showIf(z.k, journal.OutdatedCondition, meta.ProgressingReason,
			fmt.Sprintf("Flux applied %s, which Holdfast does not render; holdfast sync prunes that", object.Join(left, ", ", 5)))
	}
}

// inherit ends the takeover of a release once it is recorded and its inputs are known. If its chart differs from Flux's
// only in the digest or the commit after the +, and gives the same objects, it is taken for the same chart.
func (g *releasing) inherit() error {
	header, _ := g.records.Header(g.id)
	if header.Inheriting == nil || header.Release == nil || g.inputs == nil {
		return nil
	}
	if deployed := header.Release.Deployed; deployed != nil && release.Rebuilt(deployed.Inputs, g.inputs.Inputs) {
		work, err := g.job.Foresee(g.ctx)
		if err != nil {
			return err
		}
		if len(work.Touched()) == 0 {
			same := *deployed
			same.Inputs.Content = g.inputs.Content
			g.records.EditHeader(g.id, func(header *record.Header) { header.Release.Deployed = &same })
		}
	}
	return g.setInheriting(nil)
}
