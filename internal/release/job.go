package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/plan"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"

	"holdfast/internal/cluster"
	"holdfast/internal/health"
	"holdfast/internal/isolate"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/render"
	"holdfast/internal/watch"
)

// Errors of a [Monitor].
var (
	// ErrSuperseded ends a wait because something newer is wanted. It is no failure.
	ErrSuperseded = errors.New("superseded by a newer change")
	// ErrUnhealthy means that the objects were written, but did not become ready.
	ErrUnhealthy = errors.New("not ready")
)

// Monitor connects a running action to the world around it.
type Monitor interface {
	// Waiting says what the action is waiting for.
	Waiting(message string)
	// Notice says something that is worth knowing but stops nothing.
	Notice(message string)
	// Superseded reports whether the action's inputs are out of date.
	Superseded() bool
	// AwaitHealthy returns nil, or an error that wraps ErrSuperseded or ErrUnhealthy.
	AwaitHealthy(ids []object.ID, timeout time.Duration) error
	// Planned tells of what a revision is about to write, and reports whether another unit has let go of any of it.
	Planned(plan.Plan) (freed bool)
	// Sweep deletes what the release has dropped, as far as that is safe now.
	Sweep(Removal) ([]cluster.Change, error)
}

// Removal says how dropped objects are deleted.
type Removal struct {
	// Whole is set if the unit is meant to lose everything.
	Whole bool
	// Alone is set if no other unit can be about to take the objects over.
	Alone bool
	// Hasty does not wait for finalizers between stages.
	Hasty       bool
	Propagation metav1.DeletionPropagation
}

// Job is one pass over one HelmRelease.
type Job struct {
	API      *watch.API
	Cluster  *cluster.Cluster
	Records  *record.Store
	Renderer *isolate.Pool
	Monitor  Monitor

	Unit object.ID
	Spec *helmv2.HelmRelease
	// User is the identity that the release acts as, or "" for Holdfast's own.
	User string
	Want Want
	// TakenOver is set if the release comes straight from Flux.
	TakenOver bool
	// Chart and Values are set if Want.Inputs is.
	Chart  *render.Chart
	Values map[string]any
	// Commit is the revision of the repository that they come from.
	Commit string
	// Secrets gains the values of the Secrets that the chart renders.
	Secrets *object.Secrets

	target  Target
	storage *storage
	history History
}

// Observe returns what exists. It reads Helm's storage once, and after that knows its own writes.
func (j *Job) Observe(ctx context.Context) (Observed, error) {
	header, _ := j.Records.Header(j.Unit)
	target := j.Want.Target
	if latest := j.Spec.Status.History.Latest(); header.Release != nil {
		target = TargetIn(header.Release)
	} else if latest != nil && j.Spec.Status.StorageNamespace != "" && j.storage == nil {
		// Flux made the release, or the record was lost.
		target = Target{Name: latest.Name, Namespace: latest.Namespace, StorageNamespace: j.Spec.Status.StorageNamespace}
	}
	if err := j.open(ctx, target); err != nil {
		return Observed{}, err
	}
	return j.observed(), nil
}

// Recall is [Job.Observe] for a caller that knows the wanted release's history to be current. No step may follow it.
func (j *Job) Recall(history History) Observed {
	j.target, j.history = j.Want.Target, history
	return j.observed()
}

func (j *Job) observed() Observed {
	header, _ := j.Records.Header(j.Unit)
	healthy := true
	for _, id := range j.awaited(true) {
		healthy = healthy && j.Cluster.Health(id).State == health.Healthy
	}
	return Observed{History: j.history, Record: header.Release, Healthy: healthy, Now: time.Now()}
}

func (j *Job) open(ctx context.Context, target Target) (err error) {
	if j.storage == nil || j.target != target {
		j.target = target
		if j.storage, err = openStorage(watch.As(ctx, j.User), j.API.Core, target); err != nil {
			return err
		}
	}
	j.history = j.storage.history(j.Spec.GetTest().GetFilters())
	for key := range j.storage.damaged {
		j.Monitor.Notice(fmt.Sprintf("the Secret %s is not a Helm revision, and counts as missing", key))
	}
	return nil
}

// Target returns the release that Observe looked at.
func (j *Job) Target() Target { return j.target }

// Written returns the resource versions that the job has given the Secrets of that release.
func (j *Job) Written() []string { return j.storage.written }

// Done is the outcome of a step.
type Done struct {
	// Version is the revision that the step made, or 0.
	Version int
	Changes []cluster.Change
	// Blockers are the objects that the step needs and other units own.
	Blockers []plan.Item
}

// Do carries out a step, and saves the record.
func (j *Job) Do(ctx context.Context, step Step) (done Done, err error) {
	ctx = watch.As(ctx, j.User)
	switch step.Do {
	case Restore:
		err = j.restore(ctx)
	case Unlock:
		err = j.unlock(step.Version)
	case Adopt:
		err = j.adopt(ctx, step.Version)
	case Realign:
		done.Changes, err = j.realign(ctx, step.Version)
	case Install, Upgrade:
		done, err = j.release(ctx, step.Do)
	case Test:
		err = j.test(ctx, step.Version)
	case Rollback:
		done, err = j.rollback(ctx, step.Version)
	case Uninstall, Replace:
		if step.Do == Replace && j.Want.Inputs != nil {
			err = j.rehearse(ctx)
		}
		if err == nil {
			done.Changes, err = j.uninstall(ctx, step.Do == Replace)
		}
	default:
		err = fmt.Errorf("there is nothing to do for the step %q", step.Do)
	}
	return done, cmp.Or(err, j.Records.Save(ctx, j.Unit))
}

// edit changes the record's release, which it starts if need be.
func (j *Job) edit(change func(*record.Release)) {
	j.Records.EditHeader(j.Unit, func(header *record.Header) {
		if header.Release == nil || TargetIn(header.Release) != j.target {
			header.Release = &record.Release{Name: j.target.Name, Namespace: j.target.Namespace, StorageNamespace: j.target.StorageNamespace}
		}
		change(header.Release)
	})
}

// remember copies a deployed revision into the record.
func (j *Job) remember(version int, inputs record.Inputs, byHand string) {
	stored := string(j.storage.secrets[j.storage.key(version)].Data[contentKey])
	j.edit(func(r *record.Release) {
		r.Applied, r.Deployed = version, &record.Deployed{Version: version, Inputs: inputs, ByHand: byHand, Stored: stored}
	})
}

// fail counts a failed attempt.
func (j *Job) fail(version int, install, tests bool, cause error) {
	j.edit(func(r *record.Release) {
		failure := record.Failure{
			Inputs: *j.Want.Inputs, Generation: j.Want.Generation, Install: install, Count: 1, At: time.Now(),
			Version: version, Unhealthy: errors.Is(cause, ErrUnhealthy), Tests: tests, Message: j.Secrets.Mask(cause.Error()),
		}
		if earlier := j.Want.failure(Observed{Record: r}); earlier != nil {
			failure.Count += earlier.Count
		}
		r.Failure = &failure
	})
}

func (j *Job) unlock(version int) error {
	stored, err := j.storage.read(j.storage.key(version))
	if err != nil {
		return err
	}
	stored.SetStatus(common.StatusFailed, fmt.Sprintf("Interrupted while %s", stored.Info.Status))
	return j.storage.Update(j.storage.key(version), stored)
}

func (j *Job) restore(ctx context.Context) error {
	header, _ := j.Records.Header(j.Unit)
	deployed := header.Release.Deployed
	stored, err := decode([]byte(deployed.Stored))
	if err != nil {
		return fmt.Errorf("the record's copy of revision %d: %w", deployed.Version, err)
	}
	if _, err := j.createNamespace(ctx); err != nil {
		return err
	}
	return j.storage.write(j.storage.key(deployed.Version), stored, mark{Inputs: deployed.Inputs})
}

// trim deletes the oldest revisions beyond maxHistory, but never the last one that worked.
func (j *Job) trim(ctx context.Context) error {
	if err := j.open(ctx, j.target); err != nil {
		return err
	}
	most := j.Spec.GetMaxHistory()
	latest, _ := j.history.Latest()
	good, _ := j.history.last(Revision.worked)
	for i, excess := 0, len(j.history)-most; most > 0 && excess > 0 && i < len(j.history); i++ {
		if version := j.history[i].Version; version != good.Version && version != latest.Version {
			if _, err := j.storage.Delete(j.storage.key(version)); err != nil {
				return fmt.Errorf("delete revision %d: %w", version, err)
			}
			excess--
		}
	}
	return nil
}
