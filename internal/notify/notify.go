// Package notify tells the world what happened, as log lines and Kubernetes Events.
//
// Telling never blocks, and is never on the path of a sync or a heal.
package notify

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Event is something that happened to a Flux object. Its message is already masked.
type Event struct {
	About   corev1.ObjectReference
	Warning bool
	Reason  string
	Message string

	at time.Time
}

const (
	backlog        = 4096
	longestMessage = 1024
)

// Notifier sends events in the background.
type Notifier struct {
	events typed.EventsGetter
	queue  chan Event
	lull   func(since time.Time)
}

// New returns a notifier that holds its events until it runs. Lull may hold each write back.
func New(events typed.EventsGetter, lull func(since time.Time)) *Notifier {
	return &Notifier{events: events, lull: lull, queue: make(chan Event, backlog)}
}

// Send logs the event and queues it. If the queue is full, the log line is all that remains.
func (n *Notifier) Send(event Event) {
	event.at = time.Now()
	level := slog.LevelInfo
	if event.Warning {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, event.Message,
		"controllerKind", event.About.Kind, "namespace", event.About.Namespace, "name", event.About.Name, "reason", event.Reason)
	select {
	case n.queue <- event:
	default:
	}
}

// Run writes events until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-n.queue:
			n.lull(event.at)
			if _, err := n.events.Events(event.About.Namespace).Create(ctx, event.object(), metav1.CreateOptions{}); err != nil {
				slog.Debug("cannot write an Event", "error", err)
			}
		}
	}
}

func (e Event) object() *corev1.Event {
	kind := corev1.EventTypeNormal
	if e.Warning {
		kind = corev1.EventTypeWarning
	}
	now := metav1.NewTime(e.at)
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: fmt.Sprintf("%.50s-", e.About.Name), Namespace: e.About.Namespace},
		InvolvedObject: e.About, Type: kind, Reason: e.Reason, Message: fmt.Sprintf("%.*s", longestMessage, e.Message),
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: "holdfast"}, ReportingController: "holdfast",
	}
}
