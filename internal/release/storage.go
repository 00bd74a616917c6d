package release

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	releaser "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"holdfast/internal/drift"
	"holdfast/internal/record"
)

const (
	contentKey = "release"
	// markAnnotation tells our revisions from the helm CLI's. Unlike a label, the CLI does not inherit it.
	markAnnotation = "holdfast.dev/revision"
)

// mark is what Holdfast notes on the Secret of a revision.
type mark struct {
	Action helmv2.ReleaseAction `json:"action,omitempty"`
	Inputs record.Inputs        `json:"inputs,omitzero"`
	Commit string               `json:"commit,omitempty"`
	Broken bool                 `json:"broken,omitempty"`
}

// storage is Helm's storage driver for one release. It writes the same Secrets
// as Helm's own, but reads them once, and lets us look at a revision before it is stored.
type storage struct {
	ctx     context.Context // Helm's driver interface passes none
	client  typed.SecretInterface
	name    string
	secrets map[string]*corev1.Secret
	// damaged holds the keys of the Secrets that cannot be read. They count as missing.
	damaged map[string]bool
	written []string
	// beforeCreate may change or refuse a new revision, and returns its mark.
	beforeCreate func(*helm.Release) (mark, error)
}

func openStorage(ctx context.Context, client typed.SecretsGetter, target Target) (*storage, error) {
	s := &storage{ctx: ctx, client: client.Secrets(target.StorageNamespace), name: target.Name, secrets: map[string]*corev1.Secret{}, damaged: map[string]bool{}}
	list, err := s.client.List(ctx, metav1.ListOptions{LabelSelector: labels.Set{"owner": "helm", "name": target.Name}.String()})
	if err != nil {
		return nil, fmt.Errorf("read Helm's storage: %w", err)
	}
	for _, secret := range list.Items {
		s.secrets[secret.Name] = &secret
	}
	return s, nil
}

func (s *storage) key(version int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", s.name, version)
}

func markOf(secret *corev1.Secret) *mark {
	var m mark
	if json.Unmarshal([]byte(secret.Annotations[markAnnotation]), &m) != nil {
		return nil
	}
	return &m
}

func (s *storage) read(key string) (*helm.Release, error) {
	secret := s.secrets[key]
	if secret == nil {
		return nil, driver.ErrReleaseNotFound
	}
	stored, err := decode(secret.Data[contentKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s is not a Helm release: %w; delete it", secret.Namespace, key, err)
	}
	stored.Labels = maps.Clone(secret.Labels)
	for _, label := range driver.GetSystemLabels() {
		delete(stored.Labels, label)
	}
	return stored, nil
}

func (s *storage) history(filters []helmv2.Filter) History {
	var history History
	for key, secret := range s.secrets {
		stored, err := s.read(key)
		if err != nil {
			s.damaged[key] = true
			delete(s.secrets, key)
			continue
		}
		modified := secret.CreationTimestamp.Time
		if seconds, err := strconv.ParseInt(secret.Labels["modifiedAt"], 10, 64); err == nil && seconds > modified.Unix() {
			modified = time.Unix(seconds, 0)
		}
		history = append(history, summarize(stored, markOf(secret), modified, filters))
	}
	slices.SortFunc(history, func(a, b Revision) int { return cmp.Compare(a.Version, b.Version) })
	return history
}

func (s *storage) write(key string, release *helm.Release, m mark) error {
	content, _, err := encode(release, corev1.MaxSecretSize)
	if err != nil {
		return err
	}
	m.Broken = m.Broken || release.Info.Status == common.StatusFailed
	marked, _ := json.Marshal(m) // a mark always encodes
	now := strconv.FormatInt(time.Now().Unix(), 10)
	secret := &corev1.Secret{Type: "helm.sh/release.v1", Data: map[string][]byte{contentKey: content}, ObjectMeta: metav1.ObjectMeta{
		Name: key, Annotations: map[string]string{markAnnotation: string(marked)},
		Labels: labels.Merge(release.Labels, labels.Set{
			"owner": "helm", "name": release.Name, "status": release.Info.Status.String(), "version": strconv.Itoa(release.Version),
		}),
	}}
	if s.secrets[key] == nil && !s.damaged[key] {
		secret.Labels["createdAt"] = now
		secret, err = s.client.Create(s.ctx, secret, metav1.CreateOptions{FieldManager: drift.HelmManager})
	} else {
		secret.Labels["modifiedAt"] = now
		secret, err = s.client.Update(s.ctx, secret, metav1.UpdateOptions{FieldManager: drift.HelmManager})
	}
	switch {
	case apierrors.IsNotFound(err) && s.secrets[key] != nil:
		// Someone deleted the pending revision to unlock the release, while it was alive and well.
		delete(s.secrets, key)
		return s.write(key, release, m)
	case err != nil:
		return fmt.Errorf("store revision %d: %w", release.Version, err)
	}
	s.secrets[key], s.written = secret, append(s.written, secret.ResourceVersion)
	return nil
}

// The methods of driver.Driver follow.

func (s *storage) Name() string { return driver.SecretsDriverName }

func (s *storage) Create(key string, release releaser.Releaser) error {
	if s.secrets[key] != nil {
		return driver.ErrReleaseExists
	}
	m, err := s.beforeCreate(release.(*helm.Release))
	if err != nil {
		return err
	}
	return s.write(key, release.(*helm.Release), m)
}

func (s *storage) Update(key string, release releaser.Releaser) error {
	if s.secrets[key] == nil {
		return driver.ErrReleaseNotFound
	}
	m, updated := *cmp.Or(markOf(s.secrets[key]), &mark{}), release.(*helm.Release)
	if updated.Info.Status == common.StatusUninstalling {
		m.Action = helmv2.ReleaseActionUninstall
	}
	return s.write(key, updated, m)
}

func (s *storage) Get(key string) (releaser.Releaser, error) { return s.read(key) }

func (s *storage) Delete(key string) (releaser.Releaser, error) {
	stored, err := s.read(key)
	if err != nil {
		return nil, err
	}
	if err := s.client.Delete(s.ctx, key, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	delete(s.secrets, key)
	return stored, nil
}

func (s *storage) List(keep func(releaser.Releaser) bool) ([]releaser.Releaser, error) {
	all, err := s.Query(nil)
	return slices.DeleteFunc(all, func(release releaser.Releaser) bool { return !keep(release) }), err
}

func (s *storage) Query(selector map[string]string) ([]releaser.Releaser, error) {
	var found []releaser.Releaser
	for key, secret := range s.secrets {
		if labels.SelectorFromSet(selector).Matches(labels.Set(secret.Labels)) {
			stored, err := s.read(key)
			if err != nil {
				return nil, err
			}
			found = append(found, stored)
		}
	}
	if found == nil {
		return nil, driver.ErrReleaseNotFound
	}
	return found, nil
}
