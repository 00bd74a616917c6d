package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast/internal/cluster"
	"holdfast/internal/object"
	"holdfast/internal/record"
	"holdfast/internal/refusal"
	"holdfast/internal/watch"
)

const (
	// remoteWorkers is how many passes work on one other cluster at once. They take none of the shared workers.
	remoteWorkers = 4
	dialPatience  = 10 * time.Second
)

// remoteCluster is what a site needs that a kubeconfig leads to.
type remoteCluster struct {
	name    string
	link    *watch.Link
	workers chan struct{}
	// units counts those that are placed here. The lock of [sites] guards it.
	units int
	// start begins healing, and ready is closed once that runs.
	start func()
	ready chan struct{}
	// followStorage watches Helm's Secrets in a namespace.
	followStorage func(namespace string)
	close         func()
}

// topic changes whenever the cluster stops or starts answering.
func (c *remoteCluster) topic() object.ID { return object.ID{Kind: "cluster", Name: c.name} }

// openRemote prepares a site, and sends no request.
func (r *reconciler) openRemote(ctx context.Context, name string, records *record.Store) *site {
	life, end := context.WithCancel(ctx)
	c := &remoteCluster{name: name, workers: make(chan struct{}, remoteWorkers), ready: make(chan struct{}), units: len(records.Units())}
	c.link = watch.NewLink(func() { r.board.touch(c.topic(), follows) })
	c.close = func() { end(); c.link.Cut() }
	s := &site{records: records, remote: c}
	s.target, _ = watch.Connect(watch.Fenced(c.link.Config(), r.mayWrite)) // it has nothing that could be invalid
	s.cluster = cluster.New(life, s.target, records, observer{r, s})
	c.start = sync.OnceFunc(func() {
		go func() {
			if s.cluster.Run(); !s.cluster.Confined() {
				s.target.FollowKinds(life)
			}
			close(c.ready)
			r.board.touch(c.topic(), follows)
			r.followKinds(life, s.target)
		}()
	})
	storage := watch.NewShared(s.target, func(watch.Query) watch.Handler {
		return watch.Handler{Changed: r.stirStorage, Gone: r.stirStorage, Listed: func(object.Set, string) { r.board.stir(object.ID{}, "") }}
	})
	c.followStorage = func(namespace string) {
		storage.Need(life, watch.Query{Kind: object.Secret, Namespace: namespace, Labels: "owner=helm", MetadataOnly: true})
	}
	return s
}

// errNoKubeconfig marks a cluster that cannot be reached because of what the unit says, and not because it is down.
var errNoKubeconfig = errors.New("spec.kubeConfig")

// connect makes the unit's cluster ready for use, or says why it is not.
func (p *pass) connect(reference *meta.KubeConfigReference) error {
	c := p.remote
	if c == nil {
		return nil
	}
	p.subscribe(follows, c.topic())
	if err := p.useKubeconfig(reference); err != nil {
		return err
	}
	c.start()
	ctx, cancel := p.untilOutdated()
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, dialPatience)
	defer cancel()
	if c.link.Down() {
		p.report("connecting to the cluster of " + c.name)
		if err := p.target.Ping(ctx); err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("cannot reach the cluster of %s: %w; check the cluster and its kubeconfig", c.name, err)
		}
	}
	select {
	case <-c.ready:
	case <-ctx.Done():
		return fmt.Errorf("the cluster of %s has not listed its autoscalers, without which replicas cannot be judged; check the cluster", c.name)
	}
	if p.cluster.Confined() && p.node.memory.failures > 0 {
		// Nothing tells it of new kinds.
		p.target.Rediscover()
	}
	return nil
}

func (p *pass) useKubeconfig(reference *meta.KubeConfigReference) error {
	if err := refusal.KubeConfig(reference).Err(); err != nil || reference.SecretRef == nil {
		return fmt.Errorf("%w: %w", errNoKubeconfig, cmp.Or(err, errors.New("it has no secretRef; set one")))
	}
	id := object.NewID(object.Secret, p.id.Namespace, reference.SecretRef.Name)
	data, err := p.input(id)
	if err != nil {
		return err
	}
	if err = p.link(data, reference.SecretRef.Key); err != nil {
		// To take a kubeconfig away is to end all access, healing included.
		p.remote.link.Cut()
		return fmt.Errorf("%w: %s: %w", errNoKubeconfig, id, err)
	}
	return nil
}

func (p *pass) link(data map[string][]byte, key string) error {
	text := data[key]
	if key == "" {
		if text = data["value"]; text == nil {
			text = data["value.yaml"]
		}
	}
	switch {
	case data == nil:
		return errors.New("it does not exist; create it, or correct the reference")
	case text == nil:
		return fmt.Errorf("it has no key %s; put the kubeconfig there", cmp.Or(key, "value"))
	}
	config, err := watch.ParseKubeconfig(text, &p.secrets)
	if err != nil {
		return err
	}
	switched, err := p.remote.link.Use(object.Digest(text), config)
	if switched {
		p.target.Rediscover()
	}
	return err
}

// connectForTeardown reports whether there is a cluster to clean up. With no kubeconfig there never will be.
func (p *pass) connectForTeardown(reference *meta.KubeConfigReference) (outcome, bool) {
	switch err := p.connect(reference); {
	case errors.Is(err, errNoKubeconfig):
		p.notice("left its objects where they are: " + err.Error())
		return outcome{verdict: ready}, false
	case err != nil:
		return fail(meta.ReconciliationFailedReason, fmt.Errorf("%w, or suspend this object to leave its objects there", err)), false
	}
	return outcome{}, true
}
