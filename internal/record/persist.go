package record

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"holdfast/internal/object"
	"holdfast/internal/watch"
)

// Load reads the records of every shard, for the objects in this cluster.
func Load(ctx context.Context, secrets typed.SecretInterface) (*Store, error) {
	home, _, err := LoadAll(ctx, secrets)
	return home, err
}

// LoadAll is [Load], and also returns the records for each other cluster.
func LoadAll(ctx context.Context, secrets typed.SecretInterface) (home *Store, remote map[string]*Store, err error) {
	return readSelected(ctx, secrets, "", Label)
}

// Open reads the records of one shard, for its leader.
func Open(ctx context.Context, secrets typed.SecretInterface, shard string) (home *Store, remote map[string]*Store, err error) {
	if shard == "" {
		return readSelected(ctx, secrets, shard, Label+",!"+shardLabel)
	}
	return readSelected(ctx, secrets, shard, Label+","+shardLabel+"="+shard)
}

// Beside returns an empty store for another cluster's objects, which is saved where this one is.
func (s *Store) Beside(cluster string) *Store {
	other := Empty()
	other.secrets, other.shard, other.cluster = s.secrets, s.shard, cluster
	return other
}

// readSelected takes a damaged record for a lost one, which its unit rebuilds.
func readSelected(ctx context.Context, secrets typed.SecretInterface, shard, selector string) (*Store, map[string]*Store, error) {
	list, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, nil, fmt.Errorf("read the applied records: %w", err)
	}
	all := map[string]*corev1.Secret{}
	for i := range list.Items {
		all[list.Items[i].Name] = &list.Items[i]
	}
	home, remote := Empty(), map[string]*Store{}
	home.secrets, home.shard = secrets, shard
	for _, head := range list.Items {
		if head.Labels[Label] != "head" {
			continue
		}
		doc, digest, err := parse(&head, all)
		if errors.Is(err, errNewerFormat) {
			return nil, nil, fmt.Errorf("the record of %s: %w", head.Annotations[unitAnnotation], err)
		} else if err != nil {
			slog.Warn("a damaged record will be rebuilt", "unit", head.Annotations[unitAnnotation], "error", err)
			continue
		}
		store := home
		if doc.Cluster != "" {
			store = cmp.Or(remote[doc.Cluster], home.Beside(doc.Cluster))
			remote[doc.Cluster] = store
		}
		r := store.open(doc.Unit)
		for _, entry := range doc.Entries {
			store.Put(doc.Unit, entry)
		}
		r.header, r.digest, r.dirty = doc.Header, digest, false
		for name := range all {
			if strings.HasPrefix(name, head.Name) {
				r.stored = append(r.stored, name)
				delete(all, name)
			}
		}
	}
	home.strays = slices.Collect(maps.Keys(all))
	return home, remote, nil
}

// Tidy deletes the Secrets that no record needs: what is left of a damaged one,
// or of a first save that was cut short. Only the leader may call it, before its first save.
func (s *Store) Tidy(ctx context.Context) error {
	return s.keepOnly(ctx, &record{stored: s.strays}, nil)
}

// lockSaving returns a unit's record with its saving lock held, or nil if there is none.
func (s *Store) lockSaving(unit object.ID) *record {
	s.mu.RLock()
	r := s.records[unit]
	s.mu.RUnlock()
	if r != nil {
		r.saving.Lock()
	}
	return r
}

// Save writes a unit's record if it has changed.
func (s *Store) Save(ctx context.Context, unit object.ID) error {
	r := s.lockSaving(unit)
	if r == nil {
		return nil
	}
	defer r.saving.Unlock()
	s.mu.Lock()
	if !r.dirty || s.records[unit] != r {
		s.mu.Unlock()
		return nil
	}
	doc := document{Unit: unit, Cluster: s.cluster, Header: r.header, Entries: r.sorted()}
	r.dirty = false
	s.mu.Unlock()
	if err := s.write(watch.As(ctx, ""), r, doc); err != nil {
		s.mu.Lock()
		r.dirty = true
		s.mu.Unlock()
		return fmt.Errorf("save the applied record: %w", err)
	}
	return nil
}

func (s *Store) write(ctx context.Context, r *record, doc document) error {
	text, err := json.Marshal(doc)
	if err != nil || object.Digest(text) == r.digest {
		return err
	}
	secrets, err := s.encode(doc.Unit, text)
	if err != nil {
		return err
	}
	// From here on the stored content is in doubt until the last write is answered.
	r.digest = ""
	var names []string
	for _, secret := range secrets {
		exists := slices.Contains(r.stored, secret.Name)
		if !exists {
			r.stored = append(r.stored, secret.Name)
		}
		if err := s.upsert(ctx, secret, exists); err != nil {
			return err
		}
		names = append(names, secret.Name)
	}
	r.digest = object.Digest(text)
	return s.keepOnly(ctx, r, names)
}

func (s *Store) upsert(ctx context.Context, secret *corev1.Secret, exists bool) (err error) {
	if exists {
		if _, err = s.secrets.Update(ctx, secret, metav1.UpdateOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if _, err = s.secrets.Create(ctx, secret, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		_, err = s.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}

func (s *Store) keepOnly(ctx context.Context, r *record, names []string) error {
	for _, name := range r.stored {
		if slices.Contains(names, name) {
			continue
		}
		if err := s.secrets.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	r.stored = names
	return nil
}

// Delete removes a unit's record, from memory and from the cluster.
func (s *Store) Delete(ctx context.Context, unit object.ID) error {
	r := s.lockSaving(unit)
	if r == nil {
		return nil
	}
	defer r.saving.Unlock()
	if err := s.keepOnly(watch.As(ctx, ""), r, nil); err != nil {
		return fmt.Errorf("delete the applied record: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range r.entries {
		s.remove(unit, id)
	}
	delete(s.records, unit)
	return nil
}

// Lost notes that a Secret has been deleted. If a record needs it, Lost returns
// the unit, whose next save writes the record again.
func (s *Store) Lost(secretName string) (object.ID, bool) {
	for _, unit := range s.Units() {
		if !strings.HasPrefix(secretName, s.headName(unit)) {
			continue
		}
		r := s.lockSaving(unit)
		if r == nil {
			break
		}
		defer r.saving.Unlock()
		if !slices.Contains(r.stored, secretName) {
			break
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		r.digest, r.dirty = "", true
		return unit, true
	}
	return object.ID{}, false
}
