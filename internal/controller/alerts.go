package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync/atomic"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/alert"
	"holdfast/internal/drift"
	"holdfast/internal/journal"
	"holdfast/internal/notify"
	"holdfast/internal/object"
	"holdfast/internal/refusal"
	"holdfast/internal/watch"
)

// alerting connects the dispatcher to the cluster. Alerts and Providers have no status, so what is wrong with one is an Event.
type alerting struct {
	*reconciler
	alerts     *watch.Cache[*v1beta3.Alert]
	providers  *watch.Cache[*v1beta3.Provider]
	dispatcher *alert.Dispatcher
	// listed is a copy of the cache that is replaced whole, since every event reads it.
	listed atomic.Pointer[[]*v1beta3.Alert]
}

func newAlerting(r *reconciler) *alerting {
	a := &alerting{reconciler: r}
	a.listed.Store(new([]*v1beta3.Alert))
	a.alerts = watch.NewCache(watch.Query{Kind: object.Alert, Version: v1beta3.GroupVersion.Version}, func() *v1beta3.Alert { return &v1beta3.Alert{} }, a.alertChanged)
	a.providers = watch.NewCache(watch.Query{Kind: object.Provider, Version: v1beta3.GroupVersion.Version}, func() *v1beta3.Provider { return &v1beta3.Provider{} }, a.providerChanged)
	a.dispatcher = alert.NewDispatcher(a, r.fetcher, r.options.NoCrossNamespace)
	return a
}

// follow starts the watches and the sending.
func (a *alerting) follow(ctx context.Context) []<-chan struct{} {
	go a.alerts.Follow(ctx, a.api, nil)
	go a.providers.Follow(ctx, a.api, nil)
	go a.dispatcher.Run(ctx)
	return []<-chan struct{}{a.alerts.Listed(), a.providers.Listed()}
}

func (a *alerting) alertChanged(_ object.ID, before, after *v1beta3.Alert) {
	all := slices.DeleteFunc(slices.Clone(a.Alerts()), func(known *v1beta3.Alert) bool { return known == before })
	if after != nil {
		all = append(all, after)
		if a.options.NoCrossNamespace && a.serves(after) && slices.ContainsFunc(after.Spec.EventSources, func(from notificationv1.CrossNamespaceObjectReference) bool {
			return cmp.Or(from.Namespace, after.Namespace) != after.Namespace
		}) {
			a.Warn(after, accessDeniedReason, "it hears nothing of other namespaces, since --no-cross-namespace-refs is set")
		}
	}
	a.listed.Store(&all)
}

func (a *alerting) providerChanged(_ object.ID, _, after *v1beta3.Provider) {
	if after != nil && a.serves(after) && refusal.Provider(after.Spec) != nil {
		a.warn(after, object.Provider.Kind, unsupportedReason, refusal.Provider(after.Spec).Err().Error())
	}
}

func (a *alerting) warn(obj metav1.Object, kind, reason, message string) {
	about := corev1.ObjectReference{APIVersion: v1beta3.GroupVersion.String(), Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID()}
	a.notifier.Send(notify.Event{About: about, Warning: true, Reason: reason, Message: message})
}

// The methods of alert.Directory follow.

func (a *alerting) Alerts() []*v1beta3.Alert { return *a.listed.Load() }

func (a *alerting) Provider(id object.ID) *v1beta3.Provider {
	provider, _ := a.providers.Get(id)
	return provider
}

func (a *alerting) Read(ctx context.Context, id object.ID) (map[string][]byte, error) {
	return a.readLive(ctx, id)
}

func (a *alerting) Warn(about *v1beta3.Alert, reason, message string) {
	a.warn(about, object.Alert.Kind, reason, message)
}

func (a *alerting) Count(result string) { a.metrics.alerts.WithLabelValues(result).Inc() }

// reporters are the controllers that would report on a group in Flux. People's routes match their names.
var reporters = map[string]string{
	object.Kustomization.Group: drift.KustomizeManager, object.HelmRelease.Group: drift.HelmManager,
	object.GitRepository.Group: sourceManager, object.ArtifactGenerator.Group: generatorManager, object.Alert.Group: "notification-controller",
	object.ImagePolicy.Group: reflectorManager,
}

// announce tells of an event in the log, in a Kubernetes Event and to the Alerts that want it.
func (r *reconciler) announce(event notify.Event, metadata map[string]string) {
	r.notifier.Send(event)
	r.alerting.offer(event, metadata)
}

func (a *alerting) offer(event notify.Event, metadata map[string]string) {
	kind := event.About.GroupVersionKind().GroupKind()
	if len(a.Alerts()) == 0 || a.kinds[kind] == nil {
		return
	}
	maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
	host, _ := os.Hostname() // only for people to read
	e := alert.Event{
		InvolvedObject: event.About, Severity: alert.Info, Timestamp: metav1.Now(), Message: event.Message, Reason: event.Reason,
		Metadata: metadata, ReportingController: reporters[kind.Group], ReportingInstance: host, Well: event.Reason == recoveredReason,
	}
	if kind == object.ImageUpdateAutomation {
		e.ReportingController = automationManager
	}
	if event.Warning {
		e.Severity, e.Lasts = alert.Error, func() bool { return a.stillFails(event.About, event.Reason) }
	}
	if obj, _, _, exists := a.kinds[kind].peek(object.NewID(kind, event.About.Namespace, event.About.Name)); exists {
		e.Labels, e.Annotations = obj.GetLabels(), obj.GetAnnotations()
	}
	a.dispatcher.Offer(e)
}

func (a *alerting) stillFails(about corev1.ObjectReference, reason string) bool {
	kind := about.GroupVersionKind().GroupKind()
	obj, now, suspended, exists := a.kinds[kind].peek(object.NewID(kind, about.Namespace, about.Name))
	if !exists || suspended || now.UID != about.UID {
		return false
	}
	// It is Unknown during a retry.
	ready := readyOf(obj.(conditioned))
	return ready.Status == metav1.ConditionUnknown || ready.Status == metav1.ConditionFalse && ready.Reason == reason
}

// ServeHTTP takes the events of controllers that Holdfast does not replace, as notification-controller would.
func (a *alerting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var e alert.Event
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&e)
	kind := e.InvolvedObject.GroupVersionKind().GroupKind()
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(a.kinds)), func(own schema.GroupKind) bool { return own.Kind == kind.Kind }) {
		http.Error(w, "this is no event, or one about a kind that Holdfast speaks for itself", http.StatusBadRequest)
		return
	}
	if live, _ := a.api.Get(r.Context(), object.NewID(kind, e.InvolvedObject.Namespace, e.InvolvedObject.Name), ""); live != nil {
		e.Labels = live.GetLabels()
	}
	a.dispatcher.Offer(e.Received())
	w.WriteHeader(http.StatusAccepted)
}

const recoveredReason = "Recovered"

// troubled reports whether an object's status is of a failure or of drift.
func troubled(obj conditioned) bool {
	return readyOf(obj).Status == metav1.ConditionFalse && conditionOf(obj, meta.ReconcilingCondition).Reason != meta.ProgressingReason ||
		conditionOf(obj, journal.DriftedCondition).Status == metav1.ConditionTrue
}

// tellOutcome announces a recovery, and that a Kustomization's commit is applied. Before is the object as the pass found it.
func (p *pass) tellOutcome(before, after conditioned) {
	m := &p.node.memory
	if m.troubled = m.troubled || troubled(before) || troubled(after); !wasReady(after) || p.shadow {
		return
	}
	recovered := m.troubled && !troubled(after)
	if recovered {
		m.troubled = false
		p.announce(notify.Event{About: p.about, Reason: recoveredReason, Message: "it is ready again, with no drift"}, p.metadata(after))
	}
	if k, ok := after.(*kustomizev1.Kustomization); ok && (!wasReady(before) || before.(*kustomizev1.Kustomization).Status.LastAppliedRevision != k.Status.LastAppliedRevision) {
		metadata := p.metadata(after)
		metadata[alert.CommitStatus] = "update"
		p.alerting.offer(notify.Event{About: p.about, Reason: readyOf(k).Reason, Message: readyOf(k).Message}, metadata)
	}
}

// metadata is what Flux adds to the events about an object.
func (p *pass) metadata(obj conditioned) map[string]string {
	switch obj := obj.(type) {
	case *kustomizev1.Kustomization:
		return map[string]string{alert.Revision: obj.Status.LastAttemptedRevision, alert.OriginRevision: p.origin}
	case *helmv2.HelmRelease:
		latest := cmp.Or(obj.Status.History.Latest(), &helmv2.Snapshot{})
		return map[string]string{alert.Revision: obj.Status.LastAttemptedRevision, "app-version": latest.AppVersion, "oci-digest": latest.OCIDigest}
	case sourcev1.Source:
		return map[string]string{alert.Revision: cmp.Or(obj.GetArtifact(), &meta.Artifact{}).Revision}
	}
	return nil
}
