package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/notification-controller/api/v1beta3"
	"sigs.k8s.io/yaml"

	"holdfast/internal/health"
	"holdfast/internal/object"
	"holdfast/internal/refusal"
	"holdfast/internal/source"
)

// Directory is what a dispatcher needs of the cluster.
type Directory interface {
	Alerts() []*v1beta3.Alert
	// Provider returns nil for one that does not exist, and so does Read for a Secret.
	Provider(object.ID) *v1beta3.Provider
	Read(context.Context, object.ID) (map[string][]byte, error)
	// Warn tells of trouble with an Alert.
	Warn(alert *v1beta3.Alert, reason, message string)
	// Count is told of each delivery: sent, failed or dropped.
	Count(result string)
}

const (
	backlog = 4096
	// queueLength is how many events wait for one Provider.
	queueLength = 2048
	// remindEvery is well within Alertmanager's default resolve_timeout of five minutes.
	remindEvery = time.Minute
)

// Dispatcher routes events to Providers.
type Dispatcher struct {
	directory        Directory
	fetcher          *source.Fetcher
	noCrossNamespace bool
	events           chan Event
	// shown has the commit status that was last set under each name.
	shown sync.Map

	mu     sync.Mutex
	folder folder
	// queues has the deliveries that wait, for each Provider whose sender runs.
	queues map[object.ID][]delivery
}

type delivery struct {
	alert *v1beta3.Alert
	event Event
}

// NewDispatcher returns one that holds its events until it runs. The fetcher logs GitHub Apps in.
func NewDispatcher(directory Directory, fetcher *source.Fetcher, noCrossNamespace bool) *Dispatcher {
	return &Dispatcher{directory: directory, fetcher: fetcher, noCrossNamespace: noCrossNamespace, events: make(chan Event, backlog), queues: map[object.ID][]delivery{}}
}

// Offer never blocks.
func (d *Dispatcher) Offer(e Event) {
	select {
	case d.events <- e:
	default:
		d.directory.Count("dropped")
	}
}

// Run routes until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	lasting, reminders, days := map[string]Event{}, time.Tick(remindEvery), time.Tick(24*time.Hour)
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-d.events:
			if e.Lasts != nil {
				lasting[e.subject()+" "+e.Reason] = e
			}
			for _, a := range d.directory.Alerts() {
				d.route(ctx, a, e)
			}
		case <-reminders:
			for key, e := range lasting {
				if e.Lasts() {
					d.remind(ctx, e)
				} else if time.Since(e.Timestamp.Time) > remindEvery { // a newer one may be ahead of the status
					delete(lasting, key)
				}
			}
		case <-days:
			d.shown.Clear()
		}
	}
}

// remind repeats a failure to each Alertmanager, which takes silence for its end.
func (d *Dispatcher) remind(ctx context.Context, e Event) {
	for _, a := range d.directory.Alerts() {
		if p := d.directory.Provider(providerOf(a)); p == nil || p.Spec.Type != v1beta3.AlertManagerProvider {
			continue
		}
		if job, wanted := d.address(a, e); wanted && !d.waits(job) {
			d.enqueue(ctx, job)
		}
	}
}

// waits reports whether the same failure is in the queue already, as it is while the service is down.
func (d *Dispatcher) waits(job delivery) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.queues[providerOf(job.alert)], func(old delivery) bool {
		return old.alert.UID == job.alert.UID && old.event.InvolvedObject == job.event.InvolvedObject && old.event.Reason == job.event.Reason
	})
}

func (d *Dispatcher) route(ctx context.Context, a *v1beta3.Alert, e Event) {
	job, wanted := d.address(a, e)
	// What the service has no use for must not push anything out of its queue.
	if p := d.directory.Provider(providerOf(a)); wanted && p != nil {
		wanted = services[p.Spec.Type].takes(job.event)
	}
	// A recovery that is not sent still makes the next failure news.
	if fresh := (wanted || e.Well) && d.fresh(string(a.UID)+e.subject(), e); fresh && wanted {
		d.enqueue(ctx, job)
	}
}

// address returns the event as an Alert would send it, if it would.
func (d *Dispatcher) address(a *v1beta3.Alert, e Event) (job delivery, wanted bool) {
	if d.noCrossNamespace && a.Namespace != e.InvolvedObject.Namespace {
		return job, false
	}
	wanted, err := wants(a, e)
	if err != nil {
		d.warn(a, "InvalidConfig", fmt.Sprintf("inclusionList or exclusionList: %v; correct the expression", err))
	}
	if !wanted {
		return job, false
	}
	return delivery{a, e.as(a)}, true
}

func (d *Dispatcher) enqueue(ctx context.Context, job delivery) {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := providerOf(job.alert)
	queue, running := d.queues[id]
	if len(queue) == queueLength {
		// The oldest goes, but an error only if all are.
		i := max(0, slices.IndexFunc(queue, func(old delivery) bool { return old.event.Severity != Error }))
		queue = slices.Delete(queue, i, i+1)
		d.directory.Count("dropped")
	}
	if d.queues[id] = append(queue, job); !running {
		go d.serve(ctx, id)
	}
}

func providerOf(a *v1beta3.Alert) object.ID {
	return object.NewID(object.Provider, a.Namespace, a.Spec.ProviderRef.Name)
}

func (d *Dispatcher) fresh(subject string, e Event) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.folder.fresh(subject, e, time.Now())
}

func (d *Dispatcher) warn(a *v1beta3.Alert, reason, message string) {
	if d.fresh(string(a.UID), Event{Message: message}) {
		d.directory.Warn(a, reason, message)
	}
}

// serve sends one Provider's events in order, and ends when there are none.
func (d *Dispatcher) serve(ctx context.Context, id object.ID) {
	for {
		d.mu.Lock()
		queue := d.queues[id]
		if len(queue) == 0 || ctx.Err() != nil {
			delete(d.queues, id)
			d.mu.Unlock()
			return
		}
		d.queues[id] = queue[1:]
		d.mu.Unlock()
		var secrets object.Secrets
		if err := d.deliver(ctx, id, queue[0], &secrets); err != nil && ctx.Err() == nil {
			d.directory.Count("failed")
			d.warn(queue[0].alert, "NotificationDispatchFailed", secrets.Mask(fmt.Sprintf("%s: %v", id, err)))
		}
	}
}

func (d *Dispatcher) deliver(ctx context.Context, id object.ID, job delivery, secrets *object.Secrets) error {
	spec := d.directory.Provider(id)
	if spec == nil {
		return errors.New("it does not exist; create it, or correct spec.providerRef")
	}
	if err := refusal.Provider(spec.Spec).Err(); err != nil && !spec.Spec.Suspend {
		return err
	}
	s := services[spec.Spec.Type]
	// The Provider may have appeared, or changed its type, while the event waited.
	if spec.Spec.Suspend || !s.takes(job.event) {
		return nil
	}
	keys := &source.Keyring{Namespace: id.Namespace, Secrets: secrets, Read: func(id object.ID) (map[string][]byte, error) { return d.directory.Read(ctx, id) }}
	p, client, err := d.connect(ctx, spec, keys)
	if err == nil && s.commits {
		p.statusID, err = statusID(spec, job)
	}
	if err != nil {
		return err
	}
	requests, err := s.requests(p, job.event)
	if err == nil && s.commits {
		return d.show(ctx, client, id.String()+" "+p.statusID, requests[0])
	}
	for i := 0; err == nil && i < len(requests); i++ {
		if err = requests[i].send(ctx, client); err == nil {
			d.directory.Count("sent")
		}
	}
	return err
}

// show sets a commit status, unless it is set already. GitHub takes 1,000 for a commit and a name,
// so the repeats of a long failure would leave no room for its recovery.
func (d *Dispatcher) show(ctx context.Context, client *http.Client, name string, r request) error {
	status := r.url.String() + string(r.body)
	if before, _ := d.shown.Swap(name, status); before == status {
		return nil
	}
	if err := r.send(ctx, client); err != nil {
		d.shown.Delete(name)
		return err
	}
	d.directory.Count("sent")
	return nil
}

// connect reads a Provider's Secrets.
func (d *Dispatcher) connect(ctx context.Context, from *v1beta3.Provider, keys *source.Keyring) (p provider, client *http.Client, err error) {
	spec, s := from.Spec, services[from.Spec.Type]
	data, access := keys.Secret(spec.SecretRef), keys.Access(spec.SecretRef, spec.CertSecretRef, spec.ProxySecretRef)
	text := func(key string) string { return strings.TrimSpace(string(data[key])) }
	p = provider{kind: spec.Type, channel: spec.Channel, username: cmp.Or(access.Username, spec.Username), token: text("token"), password: access.Password}
	if keys.Err != nil {
		return p, nil, keys.Err
	}
	if p.address, err = url.Parse(cmp.Or(text("address"), spec.Address, s.address)); err != nil || p.address.Host == "" {
		return p, nil, errors.New("it has no address, or one that is no URL; set spec.address, or address in its Secret")
	}
	if proxy := cmp.Or(text("proxy"), spec.Proxy); proxy != "" && access.Proxy == nil {
		if access.Proxy, err = url.Parse(proxy); err != nil {
			return p, nil, errors.New("its proxy is no URL; correct it")
		}
	}
	if yaml.Unmarshal(data["headers"], &p.headers) != nil {
		return p, nil, errors.New("headers in its Secret is not a YAML map of texts; correct it")
	}
	if s.commits {
		p.token = cmp.Or(p.token, p.password)
	}
	timeout := from.GetTimeout()
	if app := source.GitHubAppIn(data); spec.Type == v1beta3.GitHubProvider && p.token == "" && app.ID != "" {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		host, _ := p.repository()
		if p.token, err = app.Token(ctx, d.fetcher, access, host); err != nil {
			return p, nil, err
		}
	}
	transport, err := access.Transport()
	// A redirect would take the token, or the secret path, to another host.
	return p, &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, err
}

// statusID is as in Flux, so that a status which a branch requires keeps its name.
func statusID(p *v1beta3.Provider, job delivery) (string, error) {
	if about := job.event.InvolvedObject; p.Spec.CommitStatusExpr == "" {
		return strings.ToLower(fmt.Sprintf("%s/%s/%s", about.Kind, about.Name, strings.Split(string(p.UID), "-")[0])), nil
	}
	var variables map[string]any
	text, _ := json.Marshal(fields{"event": job.event, "alert": job.alert, "provider": p}) // API types always encode
	_ = json.Unmarshal(text, &variables)                                                   // and decode
	expression, err := health.Compile(p.Spec.CommitStatusExpr)
	var result any
	if err == nil {
		result, err = expression.Value(variables)
	}
	if id, isText := result.(string); isText {
		return id, nil
	}
	return "", fmt.Errorf("spec.commitStatusExpr: %w", cmp.Or(err, errors.New("it gives no text; correct it")))
}
