package controller

import (
	"cmp"
	"errors"
	"maps"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/cluster"
	"holdfast/internal/lease"
	"holdfast/internal/object"
	"holdfast/internal/record"
)

// Every shard watches all Flux objects, and serves those that have its key. Of another shard's unit it shows the
// status to its own. Another shard's source it fetches for itself while a unit of its own reads that, and writes nothing.

const shardLabel = "sharding.fluxcd.io/key"

func (r *reconciler) serves(obj metav1.Object) bool {
	if _, is := obj.(*notificationv1.Receiver); is {
		// One address has to answer for all of them.
		return r.options.Shard == ""
	}
	return obj.GetLabels()[shardLabel] == r.options.Shard
}

// mirror is the pass of another shard's unit.
func (k *kind[T]) mirror(p *pass, obj T) {
	if err := p.vacate(); err != nil {
		p.soon(time.Second)
	}
	state := published{settled: p.epoch, rendered: p.epoch, verdict: ready, claims: claims{epoch: p.epoch, known: true}}
	if state.Suspended = k.common(obj).suspended; !wasReady(obj) {
		state.verdict, state.message = failed, cmp.Or(readyOf(obj).Message, "its shard has not acted on it yet")
	}
	if z, ok := any(obj).(*kustomizev1.Kustomization); ok {
		state.Source, state.appliedElsewhere = sourceOfKustomization(z), z.Status.LastAppliedRevision
	}
	p.publish(func(shown *published) { *shown = state })
}

// trails reports whether another shard's Kustomization has yet to apply the revision that our own, of the same source, has.
func (p *pass) trails(dependency published) bool {
	own, _ := p.look(p.id, 0)
	if dependency.appliedElsewhere == "" || dependency.Source != own.Source {
		return false
	}
	from, _ := p.look(own.Source, reads)
	return from.snapshot != nil && from.snapshot.Revision != dependency.appliedElsewhere
}

// hibernate ends the pass of another shard's source, and returns true, if nothing here reads it.
func (p *pass) hibernate() bool {
	p.board.mu.Lock()
	dormant := !p.board.isInput(p.id)
	p.node.dormant = dormant
	p.board.mu.Unlock()
	if dormant {
		p.forget()
		p.publish(func(state *published) { *state = published{settled: p.epoch, rendered: p.epoch} })
	}
	return dormant
}

// movedElsewhere reports whether another shard's source has been asked to fetch, or has found something new.
func movedElsewhere(before, after metav1.Object) bool {
	revision := func(obj metav1.Object) string {
		if from, ok := obj.(sourcev1.Source); ok && from.GetArtifact() != nil {
			return from.GetArtifact().Revision
		}
		return ""
	}
	return revision(before) != revision(after) || !maps.Equal(before.GetAnnotations(), after.GetAnnotations())
}

type foreignRecord struct {
	secret object.ID
	shard  string
}

func (r *reconciler) noteRecord(secret *object.Object, exists bool) {
	unit, shard := record.HeadOf(secret)
	switch found := (foreignRecord{object.IDOf(secret), shard}); {
	case unit == "" || shard == r.options.Shard || !found.secret.Is(object.Secret) || found.secret.Namespace != r.options.Namespace:
	case exists:
		r.foreignRecords.Store(unit, found)
	default:
		r.foreignRecords.CompareAndDelete(unit, found)
	}
}

// awaitFormerShard fails while another shard may still be at work on the unit. That one deletes its record when it is done.
func (p *pass) awaitFormerShard() error {
	stored, found := p.foreignRecords.Load(p.id.String())
	if !found {
		return nil
	}
	former := stored.(foreignRecord)
	held, err := p.leases.Get(p.ctx, cluster.LeaseOf(former.shard), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) || lease.Holder(*held) != "" {
		return cmp.Or(err, errors.New("its former shard has not let go"))
	}
	if err = p.api.Delete(p.ctx, former.secret, ""); err == nil {
		p.foreignRecords.CompareAndDelete(p.id.String(), former)
	}
	return err
}

// lags reports whether this shard has failed to fetch what the source's own shard has.
func (p *pass) lags(from metav1.Object, state published) bool {
	artifact := from.(sourcev1.Source).GetArtifact()
	return !p.serves(from) && state.verdict == failed && artifact != nil && artifact.Revision != state.snapshot.Revision
}
