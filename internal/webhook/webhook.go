// Package webhook answers the calls of Git hosts and registries to Receivers.
//
// A call is authenticated before its body is parsed, and can do nothing but ask for a reconcile. Start at [Server].
package webhook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/watch"
)

const (
	largestBody = 3 << 20
	// patience is how long a body may take to arrive.
	patience = 20 * time.Second
	// One Receiver takes so many calls at once, and so many authentic ones in a burst and then in a second.
	mostAtOnce, burst, perSecond = 8, 50, 10
)

// Hook is a Receiver that is ready to be called.
type Hook struct {
	receiver *notificationv1.Receiver
	secret   map[string][]byte
	targets  []target
	issuers  []*issuer
	slots    chan struct{}
	limiter  *rate.Limiter
}

// target is one entry of spec.resources.
type target struct {
	query   watch.Query
	filters []*health.Expression
}

// NewHook checks a Receiver. Secret is the content of its Secret, or nil if it names none.
func NewHook(r *notificationv1.Receiver, secret map[string][]byte) (h *Hook, err error) {
	h = &Hook{receiver: r, secret: secret, slots: make(chan struct{}, mostAtOnce), limiter: rate.NewLimiter(perSecond, burst)}
	if len(secret["token"]) == 0 && r.Spec.Type != notificationv1.GenericOIDCReceiver {
		return nil, errors.New("its Secret has no token; put a long random one there")
	}
	for i, resource := range r.Spec.Resources {
		t, err := targetOf(r, resource)
		if err != nil {
			return nil, fmt.Errorf("spec.resources[%d]: %w", i, err)
		}
		h.targets = append(h.targets, t)
	}
	h.issuers, err = issuersOf(r.Spec, secret)
	return h, err
}

var groups = map[string]string{
	object.Kustomization.Kind: object.Kustomization.Group, object.HelmRelease.Kind: object.HelmRelease.Group, object.ArtifactGenerator.Kind: object.ArtifactGenerator.Group,
	"ImageRepository": "image.toolkit.fluxcd.io", "ImagePolicy": "image.toolkit.fluxcd.io", "ImageUpdateAutomation": "image.toolkit.fluxcd.io",
}

func targetOf(r *notificationv1.Receiver, resource notificationv1.ReceiverResource) (t target, err error) {
	group := cmp.Or(schema.FromAPIVersionAndKind(resource.APIVersion, "").Group, groups[resource.Kind], object.GitRepository.Group)
	t.query = watch.Query{Kind: schema.GroupKind{Group: group, Kind: resource.Kind}, Namespace: cmp.Or(resource.Namespace, r.Namespace), Name: resource.Name, MetadataOnly: true}
	if resource.Name == "*" {
		if resource.MatchLabels == nil {
			return t, errors.New("the name * needs matchLabels; add them, or {} for all")
		}
		t.query.Name, t.query.Labels = "", labels.Set(resource.MatchLabels).String()
	}
	for _, text := range []string{r.Spec.ResourceFilter, resource.Filter} {
		if text == "" {
			continue
		}
		filter, err := health.Compile(text)
		if err != nil {
			return t, fmt.Errorf("its filter, or spec.resourceFilter: %w", err)
		}
		t.filters = append(t.filters, filter)
	}
	return t, nil
}

// Targets lists what the Receiver names. A name is "" where labels select.
func (h *Hook) Targets() (ids []object.ID) {
	for _, t := range h.targets {
		ids = append(ids, object.NewID(t.query.Kind, t.query.Namespace, t.query.Name))
	}
	return ids
}

// Path is where the Receiver is called.
func (h *Hook) Path() string { return h.receiver.GetWebhookPath(string(h.secret["token"])) }

// Server has the hooks of one reconciler. It answers 503 until it is given a cluster.
type Server struct {
	// Count is told the status of each answer.
	Count func(status int)

	api atomic.Pointer[watch.API]
	// byPath is keyed by a hash, so that the time of a look-up says nothing of a path. A nil *Hook is one that is not ready.
	byPath sync.Map
}

// Open lets calls through.
func (s *Server) Open(api *watch.API) { s.api.Store(api) }

// Serve answers at a path until the returned function is called. Without a hook, it says that the Receiver is not ready.
func (s *Server) Serve(path string, h *Hook) (stop func()) {
	key := sha256.Sum256([]byte(path))
	s.byPath.Store(key, h)
	return func() { s.byPath.CompareAndDelete(key, h) }
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// This comes first, since net/http reads on in the body of a call that is refused.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // only a test's writer lacks one
	status := s.answer(w, r)
	if s.Count(status); status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) int {
	found, known := s.byPath.Load(sha256.Sum256([]byte(r.URL.Path)))
	h, _ := found.(*Hook)
	switch api := s.api.Load(); {
	case api == nil || known && h == nil:
		return http.StatusServiceUnavailable
	case !known:
		return http.StatusNotFound
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	default:
		return http.StatusTooManyRequests
	}
	status, err := h.call(w, r, s.api.Load())
	if err != nil {
		slog.Warn("a webhook has failed", "controllerKind", notificationv1.ReceiverKind, "namespace", h.receiver.Namespace, "name", h.receiver.Name, "error", err)
	}
	return status
}

func (h *Hook) call(w http.ResponseWriter, r *http.Request, api *watch.API) (int, error) {
	// A caller that hangs up has still asked.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 2*patience)
	defer cancel()
	// The body is read as late as can be, so that a stranger's slow one holds no slot. Anyone knows the path of a generic-oidc.
	var unread error
	body := sync.OnceValue(func() (all []byte) {
		all, unread = io.ReadAll(http.MaxBytesReader(w, r.Body, largestBody))
		return all
	})
	claims, err := h.authenticate(ctx, r.Header, body)
	if err == nil {
		body()
	}
	if err = cmp.Or(unread, err); errors.As(err, new(*http.MaxBytesError)) {
		return http.StatusRequestEntityTooLarge, err
	} else if err != nil {
		return http.StatusBadRequest, err
	}
	// Only authentic calls count, so that nobody else can use the allowance up.
	if !h.limiter.Allow() {
		return http.StatusTooManyRequests, nil
	}
	payload, err := h.read(r.Header, body())
	if err != nil {
		return http.StatusBadRequest, err
	}
	for _, t := range h.targets {
		err = errors.Join(err, t.request(ctx, api, map[string]any{"req": payload, "claims": claims}))
	}
	if err != nil {
		return http.StatusInternalServerError, err
	}
	return http.StatusOK, nil
}

// request asks each object that the filters let through to reconcile.
func (t target) request(ctx context.Context, api *watch.API, variables map[string]any) error {
	var found []*object.Object
	if _, err := api.List(ctx, t.query, func(obj *object.Object) { found = append(found, obj) }); err != nil {
		return err
	}
	if found == nil && t.query.Name != "" {
		return fmt.Errorf("%s does not exist; correct spec.resources", object.NewID(t.query.Kind, t.query.Namespace, t.query.Name))
	}
	var faults []error
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, time.Now().Format(time.RFC3339Nano))
	for _, obj := range found {
		variables["res"] = obj.Object
		if slices.ContainsFunc(t.filters, func(filter *health.Expression) bool {
			holds, err := filter.Holds(variables)
			faults = append(faults, err)
			return !holds
		}) {
			continue
		}
		resource, err := api.Resource(object.IDOf(obj), "")
		if err == nil {
			_, err = resource.Patch(ctx, obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "notification-controller"})
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}
