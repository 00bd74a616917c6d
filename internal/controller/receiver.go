package controller

import (
	"errors"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/webhook"
)

func receiverKind() *kind[*notificationv1.Receiver] {
	return &kind[*notificationv1.Receiver]{
		gvk: notificationv1.GroupVersion.WithKind(notificationv1.ReceiverKind), manager: "notification-controller",
		empty: func() *notificationv1.Receiver { return &notificationv1.Receiver{} },
		common: func(r *notificationv1.Receiver) common {
			return common{r.Spec.Suspend, r.GetInterval(), &r.Status.ObservedGeneration, &r.Status.LastHandledReconcileAt, &r.Status}
		},
		reconcile: reconcileReceiver,
		idle:      func(p *pass, r *notificationv1.Receiver) { p.serveHook(r, nil) },
	}
}

// hooked is what a Receiver remembers.
type hooked struct {
	path string
	stop func()
}

func (h *hooked) release() {
	if h.stop != nil {
		h.stop()
	}
}

// serveHook answers at the path that the status has. The new hook is there before the old one goes.
func (p *pass) serveHook(r *notificationv1.Receiver, hook *webhook.Hook) {
	memory, path := recall[hooked](p), r.Status.WebhookPath
	// A path that only the status gives may be a copy of someone else's, which must stay as it is.
	if hook == nil && path != memory.path {
		if secret, _ := p.hookSecret(r); path != r.GetWebhookPath(string(secret["token"])) {
			memory.release()
			return
		}
	}
	former := *memory
	if *memory = (hooked{path, p.hooks.Serve(path, hook)}); former.path != path {
		former.release()
	}
}

func (p *pass) hookSecret(r *notificationv1.Receiver) (map[string][]byte, error) {
	keys := p.keyring(r.Namespace)
	secret := keys.Secret(r.Spec.SecretRef)
	return secret, keys.Err
}

func reconcileReceiver(p *pass, r *notificationv1.Receiver) outcome {
	hook, result := p.hookOf(r)
	if hook != nil {
		r.Status.WebhookPath = hook.Path()
		result = succeed(meta.SucceededReason, "Receiver initialized for path: %s", hook.Path())
	}
	p.serveHook(r, hook)
	return result
}

func (p *pass) hookOf(r *notificationv1.Receiver) (*webhook.Hook, outcome) {
	if p.options.WebhookListen == "" {
		return nil, stall(invalidSpecReason, errors.New("this reconciler serves no webhooks; start it with --webhook-listen"))
	}
	secret, err := p.hookSecret(r)
	if err != nil {
		return nil, fail(notificationv1.TokenNotFoundReason, err)
	}
	hook, err := webhook.NewHook(r.DeepCopy(), secret)
	if err != nil {
		return nil, stall(invalidSpecReason, err)
	}
	if result, denied := p.crossing(hook.Targets()...); denied {
		return nil, result
	}
	return hook, outcome{}
}

// expectHooks has the paths of the last leader answer "not ready", and not "unknown", until their Receivers have had a pass.
func (r *reconciler) expectHooks() {
	cache := r.kinds[notificationv1.GroupVersion.WithKind(notificationv1.ReceiverKind).GroupKind()].(*kind[*notificationv1.Receiver]).cache
	for _, id := range cache.IDs() {
		if receiver, exists := cache.Get(id); exists && receiver.Status.WebhookPath != "" && r.serves(receiver) {
			r.hooks.Serve(receiver.Status.WebhookPath, nil)
		}
	}
}
