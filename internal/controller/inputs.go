package controller

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
	"holdfast/internal/source"
)

// inputs holds the Secrets and ConfigMaps that passes have read in one epoch.
// A change of any of them starts another, so a poll need not read them again.
type inputs struct {
	epoch int
	data  map[object.ID]map[string][]byte
}

// input subscribes to a Secret or a ConfigMap and returns its content, or nil if there is none.
func (p *pass) input(id object.ID) (map[string][]byte, error) {
	if id.Is(object.ServiceAccount) {
		// Few clusters need this watch. Its first list runs the pass again, so nothing is missed.
		p.followAccounts.Do(func() { p.followInputs(p.ctx, object.ServiceAccount) })
	}
	p.subscribe(reads, id)
	known := &p.node.memory.inputs
	if known.epoch != p.epoch {
		*known = inputs{p.epoch, map[object.ID]map[string][]byte{}}
	}
	if data, read := known.data[id]; read {
		return data, nil
	}
	data, err := p.readData(id)
	if err == nil {
		known.data[id] = data
	}
	return data, err
}

func (p *pass) readData(id object.ID) (map[string][]byte, error) { return p.readLive(p.ctx, id) }

// readLive reads a Secret or a ConfigMap live, and returns nil if there is none.
// Of a ServiceAccount, the keys are the names of its pull Secrets.
func (r *reconciler) readLive(ctx context.Context, id object.ID) (map[string][]byte, error) {
	data := map[string][]byte{}
	var err error
	if id.Is(object.Secret) {
		secret, getErr := r.api.Core.Secrets(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
		if err = getErr; err == nil && secret.Data != nil {
			data = secret.Data
		}
	} else if id.Is(object.ServiceAccount) {
		account, getErr := r.api.Core.ServiceAccounts(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
		if err = getErr; err == nil {
			for _, pull := range account.ImagePullSecrets {
				data[pull.Name] = nil
			}
		}
	} else {
		configMap, getErr := r.api.Core.ConfigMaps(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
		if err = getErr; err == nil {
			for key, text := range configMap.Data {
				data[key] = []byte(text)
			}
		}
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", id, err)
	}
	return data, nil
}

func (p *pass) keyring(namespace string) *source.Keyring {
	return &source.Keyring{Read: p.input, Namespace: namespace, Secrets: &p.secrets}
}
