// Package alert sends events to the Providers that Alerts name.
//
// Choosing and wording are pure functions. Sending has a queue for each Provider, so a dead endpoint delays nothing
// but its own events. Start at [Dispatcher].
package alert

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"holdfast/internal/object"
)

// The severities.
const (
	Info  = "info"
	Error = "error"
)

// Keys of an event's metadata.
const (
	Revision       = "revision"
	OriginRevision = "originRevision"
	// CommitStatus marks an event that only says that a revision is applied, and that only commit statuses and generic providers get.
	CommitStatus = "commit_status"
)

const annotationPrefix = "event.toolkit.fluxcd.io/"

// Event is what a generic provider gets, as JSON. Its text is already masked.
type Event struct {
	InvolvedObject      corev1.ObjectReference `json:"involvedObject"`
	Severity            string                 `json:"severity"`
	Timestamp           metav1.Time            `json:"timestamp"`
	Message             string                 `json:"message"`
	Reason              string                 `json:"reason"`
	Metadata            map[string]string      `json:"metadata,omitempty"`
	ReportingController string                 `json:"reportingController"`
	ReportingInstance   string                 `json:"reportingInstance,omitempty"`

	// Labels and Annotations are those of the involved object.
	Labels      map[string]string `json:"-"`
	Annotations map[string]string `json:"-"`
	// Well is set if the event says that the object's trouble is over.
	Well bool `json:"-"`
	// Lasts, if set, reports whether the object still exists and still fails in this way. It must not block.
	Lasts func() bool `json:"-"`
}

// Received converts an event as one of Flux's controllers posts it, with a prefix on each key of its metadata.
func (e Event) Received() Event {
	own := map[string]string{}
	for key, value := range e.Metadata {
		if name, ours := strings.CutPrefix(key, e.InvolvedObject.GroupVersionKind().Group+"/"); ours && name != "token" {
			own[name] = value
		}
	}
	e.Annotations, e.Metadata, e.Well = e.Metadata, own, e.Severity == Info && e.Reason != "Progressing"
	return e
}

// wants reports whether an Alert is about the event. An expression that is not valid is an error, and matches nothing.
func wants(a *v1beta3.Alert, e Event) (wanted bool, err error) {
	about := e.InvolvedObject
	if a.Spec.Suspend || e.Severity != Error && (e.Severity != Info || a.Spec.EventSeverity == Error) ||
		!slices.ContainsFunc(a.Spec.EventSources, func(from notificationv1.CrossNamespaceObjectReference) bool {
			return from.Kind == about.Kind && cmp.Or(from.Namespace, a.Namespace) == about.Namespace && (from.Name == "*" || from.Name == about.Name) &&
				labels.SelectorFromSet(from.MatchLabels).Matches(labels.Set(e.Labels))
		}) {
		return false, nil
	}
	matches := func(expression string) bool {
		matched, invalid := regexp.MatchString(expression, e.Message)
		err = cmp.Or(err, invalid)
		return matched
	}
	wanted = (len(a.Spec.InclusionList) == 0 || slices.ContainsFunc(a.Spec.InclusionList, matches)) && !slices.ContainsFunc(a.Spec.ExclusionList, matches)
	return wanted, err
}

// as returns the event with all the metadata that an Alert gives it. Later sources win.
func (e Event) as(a *v1beta3.Alert) Event {
	all := map[string]string{}
	for key, value := range e.Annotations {
		if name, ours := strings.CutPrefix(key, annotationPrefix); ours {
			all[name] = value
		}
	}
	if maps.Copy(all, a.Spec.EventMetadata); a.Spec.Summary != "" {
		all["summary"] = a.Spec.Summary
	}
	maps.Copy(all, e.Metadata)
	e.Metadata = all
	return e
}

// subject is the involved object as Flux words it.
func (e Event) subject() string {
	return fmt.Sprintf("%s/%s.%s", strings.ToLower(e.InvolvedObject.Kind), e.InvolvedObject.Name, e.InvolvedObject.Namespace)
}

var humps = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// description is the reason in plain words.
func (e Event) description() string {
	return strings.ToLower(humps.ReplaceAllString(e.Reason, "$1 $2"))
}

// facts gives the metadata as lines.
func (e Event) facts() string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(e.Metadata)) {
		lines = append(lines, key+": "+clip(e.Metadata[key], 300))
	}
	return strings.Join(lines, "\n")
}

// clip cuts a text to so many bytes, which is within any limit on characters too.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-len("…")], "") + "…"
}

const foldFor = 5 * time.Minute

// folder drops what has just been said. The zero value is ready.
type folder struct {
	said    map[string]saying
	sweptAt time.Time
}

// saying is what has been said about one subject since it last turned well or ill.
type saying struct {
	ill   bool
	texts map[string]time.Time
}

// fresh reports whether an event is news. A failure that comes back after a recovery is.
func (f *folder) fresh(subject string, e Event, now time.Time) bool {
	if now.Sub(f.sweptAt) > foldFor {
		f.sweptAt = now
		maps.DeleteFunc(f.said, func(_ string, s saying) bool {
			maps.DeleteFunc(s.texts, func(_ string, at time.Time) bool { return now.Sub(at) >= foldFor })
			return len(s.texts) == 0
		})
	}
	s := f.said[subject]
	if ill := e.Severity == Error; s.texts == nil || ill && !s.ill || e.Well && s.ill {
		s = saying{ill, map[string]time.Time{}}
	}
	text := object.Digest(fmt.Append(nil, e.Message, "\x00", e.Metadata))
	if at, said := s.texts[text]; said && now.Sub(at) < foldFor {
		return false
	}
	if f.said == nil {
		f.said = map[string]saying{}
	}
	s.texts[text], f.said[subject] = now, s
	return true
}
