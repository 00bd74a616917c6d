package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/image"
	"holdfast/internal/journal"
	"holdfast/internal/object"
	"holdfast/internal/source"
)

var errOvertaken = errors.New("a policy has just changed")

// update is one run of an automation.
func (p *pass) update(a *automationv1.ImageUpdateAutomation, repository *sourcev1.GitRepository, policies automationv1.ObservedPolicies, last *automated) outcome {
	commit := a.Spec.GitSpec.Commit
	message := image.Message{Template: commit.MessageTemplate, Data: image.TemplateData{
		AutomationObject: types.NamespacedName{Namespace: a.Namespace, Name: a.Name}, Values: commit.MessageTemplateValues,
	}}
	if err := message.Check(); errors.Is(err, image.ErrRemovedField) {
		return stall(automationv1.RemovedTemplateFieldReason, err)
	} else if err != nil {
		return stall(invalidSpecReason, err)
	}
	git, push, obstacle := p.pushOf(a, repository)
	if obstacle.verdict != absent {
		return obstacle
	}
	ctx, leave := p.imaging.pushes.enter(p, git.Repository(), remote{timeout: repository.Spec.Timeout}.patience())
	defer leave()
	push.Done, push.Edit = last.done, func(draft *source.Draft) (edit source.Edit, err error) {
		if now, _ := p.choices(a); !maps.Equal(now, policies) {
			return edit, errOvertaken
		}
		update := image.Update{Namespace: a.Namespace, Policies: policies}
		err = draft.Each(ctx, image.MayHaveMarkers, update.File)
		if edit.Files, message.Data.Changed, last.skipped = update.Files, update.Changed, update.Skipped; err != nil || edit.Files == nil {
			return edit, err
		}
		if edit.Message, err = p.imaging.renderer.Message(ctx, message); err != nil {
			return edit, fmt.Errorf("cannot make the commit message: %w", err)
		}
		return edit, nil
	}
	pushed, err := git.Push(ctx, p.imaging.fetcher, push)
	if errors.Is(err, errOvertaken) {
		// The change has asked for another pass.
		return outcome{verdict: pending}
	} else if err != nil {
		return p.imagingFailed(automationv1.GitOperationFailedReason, err)
	}
	if last.done = pushed.Done; pushed.Commit != "" {
		p.checkSoon(git.Repository())
	}
	for _, skipped := range last.skipped {
		p.notice(skipped)
	}
	p.showRun(a, policies, image.Route{Branch: push.Branch, Also: push.Also}, pushed)
	return outcome{verdict: ready}
}

// pushOf reads where and as whom an automation pushes.
func (p *pass) pushOf(a *automationv1.ImageUpdateAutomation, repository *sourcev1.GitRepository) (git source.Git, push source.Push, obstacle outcome) {
	spec, theirs, ours := a.Spec.GitSpec, p.keyring(repository.Namespace), p.keyring(a.Namespace)
	git = theirs.Git(repository)
	followed, where := image.BranchOf(git.Ref), *cmp.Or(spec.Push, &automationv1.PushSpec{})
	if spec.Checkout != nil {
		git.Ref = spec.Checkout.Reference
	}
	route, err := image.RouteOf(git.Ref, where)
	if err != nil {
		return git, push, stall(automationv1.InvalidSourceConfigReason, err)
	}
	push = source.Push{
		Branch: route.Branch, Also: route.Also, Options: where.Options, Path: cmp.Or(a.Spec.Update, &automationv1.UpdateStrategy{}).Path,
		Name: cmp.Or(spec.Commit.Author.Name, "Holdfast"), Email: spec.Commit.Author.Email, Sign: ours.Signer(spec.Commit.SigningKey),
	}
	if verify := repository.Spec.Verification; verify != nil && verify.VerifyHEAD() && !verify.VerifyTag() && push.Sign != nil && followed != "" && (followed == route.Branch || followed == route.Also) {
		// A signed commit on top of one that the source rejects would get that one deployed.
		err = readGitKeys(p, repository, &git)
	}
	if err = cmp.Or(theirs.Err, ours.Err, err); err != nil {
		return git, push, p.imagingFailed(automationv1.SourceManagerFailedReason, err)
	}
	return git, push, outcome{}
}

// showRun leaves the status alone after a run that nobody asked for and that met nothing new.
func (p *pass) showRun(a *automationv1.ImageUpdateAutomation, policies automationv1.ObservedPolicies, route image.Route, pushed source.Pushed) {
	status, now := &a.Status, new(metav1.Now())
	if pushed.Commit != "" || p.request != "" || !wasReady(a) || status.ObservedSourceRevision != pushed.Revision || !maps.Equal(status.ObservedPolicies, policies) {
		status.LastAutomationRunTime, status.ObservedSourceRevision, status.ObservedPolicies = now, pushed.Revision, policies
	}
	if pushed.Commit != "" {
		status.LastPushCommit, status.LastPushTime = pushed.Commit, now
		p.tell(meta.SucceededReason, journal.Entry{Message: fmt.Sprintf("pushed commit '%.7s' to %s\n%.1000s", pushed.Commit, route, pushed.Message)})
	}
}

// checkSoon has every source of a repository look for a new commit. Those of other shards are asked as a person would ask.
func (p *pass) checkSoon(repository string) {
	now, sources := time.Now(), p.imaging.sources
	for _, id := range sources.cache.IDs() {
		g, exists := sources.cache.Get(id)
		if !exists || g.Spec.Suspend || (source.Git{URL: g.Spec.URL}).Repository() != repository {
			continue
		}
		if p.serves(g) {
			p.board.mu.Lock()
			p.board.askForCheck(id, now)
			p.board.mu.Unlock()
		} else if err := p.requestCheck(id, now); err != nil {
			p.notice(fmt.Sprintf("a source in another shard finds the commit only at its interval: %v", err))
		}
	}
}

func (p *pass) requestCheck(id object.ID, now time.Time) error {
	resource, err := p.api.Resource(id, "")
	if err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, now.Format(time.RFC3339Nano))
		_, err = resource.Patch(p.ctx, id.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: automationManager})
	}
	return err
}
