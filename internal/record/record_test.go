package record

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"holdfast/internal/object"
)

var (
	web      = object.NewID(object.HelmRelease, "shop", "web")
	apps     = object.NewID(object.Kustomization, "shop", "apps")
	settings = object.NewID(object.ConfigMap, "shop", "settings")

	errCrash = errors.New("crashed")
)

// secrets is one namespace's Secrets. If crashAt is set, that write and all later ones fail.
type secrets struct {
	typed.SecretInterface
	stored          map[string]corev1.Secret
	writes, crashAt int
}

func newSecrets() *secrets { return &secrets{stored: map[string]corev1.Secret{}} }

func (s *secrets) List(context.Context, metav1.ListOptions) (*corev1.SecretList, error) {
	return &corev1.SecretList{Items: slices.Collect(maps.Values(s.stored))}, nil
}

func (s *secrets) Create(_ context.Context, secret *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	return secret, s.write(secret.Name, false, secret)
}

func (s *secrets) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	return secret, s.write(secret.Name, true, secret)
}

func (s *secrets) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	return s.write(name, true, nil)
}

func (s *secrets) write(name string, mustExist bool, secret *corev1.Secret) error {
	s.writes++
	switch _, exists := s.stored[name]; {
	case s.crashAt > 0 && s.writes >= s.crashAt:
		return errCrash
	case exists && !mustExist:
		return apierrors.NewAlreadyExists(corev1.Resource("secrets"), name)
	case !exists && mustExist:
		return apierrors.NewNotFound(corev1.Resource("secrets"), name)
	case secret == nil:
		delete(s.stored, name)
	case len(secret.Data[dataKey]) > corev1.MaxSecretSize:
		return apierrors.NewRequestEntityTooLargeError(name)
	default:
		s.stored[name] = *secret
	}
	return nil
}

func load(t *testing.T, s *secrets) *Store {
	t.Helper()
	store, err := Load(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func save(t *testing.T, store *Store, unit object.ID, entries ...Entry) {
	t.Helper()
	for _, entry := range entries {
		store.Put(unit, entry)
	}
	if err := store.Save(t.Context(), unit); err != nil {
		t.Fatal(err)
	}
}

// large returns an entry whose noise compresses to the given number of chunks.
func large(seed byte, chunks int) Entry {
	noise := make([]byte, (chunks-1)*chunkSize+1000)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(noise)
	return Entry{ID: settings, Manifest: []byte(`{"data":"` + base64.StdEncoding.EncodeToString(noise) + `"}`)}
}

// holds reports whether a restart would find just this entry in web's record.
func holds(t *testing.T, s *secrets, want Entry) bool {
	t.Helper()
	got := load(t, s).Entries(web)
	return len(got) == 1 && got[0].ID == want.ID && slices.Equal(got[0].Manifest, want.Manifest)
}

func TestARecordGrowsAndShrinks(t *testing.T) {
	s := newSecrets()
	for _, chunks := range []int{1, 3, 2, 1} {
		entry := large(1, chunks)
		save(t, load(t, s), web, entry)
		if !holds(t, s, entry) || len(s.stored) != chunks {
			t.Fatalf("%d chunks: the record is not whole, or its %d Secrets are the wrong number", chunks, len(s.stored))
		}
	}
	save(t, load(t, s), web, large(1, 2))
	save(t, load(t, s), apps, Entry{ID: web})
	if err := load(t, s).Delete(t.Context(), web); err != nil {
		t.Fatal(err)
	}
	check(t, []string{Empty().headName(apps)}, slices.Collect(maps.Keys(s.stored)))
}

func TestACrashLeavesTheOldRecordOrTheNew(t *testing.T) {
	before, old, next := newSecrets(), large(1, 2), large(2, 3)
	save(t, load(t, before), web, old)
	// The writes are two chunks, the head, and the deletion of the old chunk.
	for i, want := range []Entry{old, old, old, next} {
		s := &secrets{stored: maps.Clone(before.stored), crashAt: i + 1}
		store := load(t, s)
		store.Put(web, next)
		if err := store.Save(t.Context(), web); !errors.Is(err, errCrash) || !holds(t, s, want) {
			t.Fatalf("a crash at write %d left the wrong record, with the error %v", i+1, err)
		}
		s.crashAt = 0
		if save(t, store, web); !holds(t, s, next) {
			t.Fatalf("write %d was not tried again", i+1)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := newSecrets()
	save(t, load(t, s), web, Entry{ID: settings})
	s.stored[Empty().headName(web)].Annotations[formatAnnotation] = "2"
	if _, err := Load(t.Context(), s); !errors.Is(err, errNewerFormat) || !strings.Contains(err.Error(), web.String()) {
		t.Errorf("got %v", err)
	}
}

func TestADamagedRecordCountsAsLost(t *testing.T) {
	for name, damage := range map[string]func(head corev1.Secret){
		"cut short":       func(head corev1.Secret) { head.Data[dataKey] = head.Data[dataKey][:500] },
		"a flipped bit":   func(head corev1.Secret) { head.Data[dataKey][500] ^= 1 },
		"emptied":         func(head corev1.Secret) { clear(head.Data) },
		"a missing chunk": func(head corev1.Secret) { head.Annotations[chunksAnnotation] = "gone" },
	} {
		t.Run(name, func(t *testing.T) {
			s, entry := newSecrets(), large(1, 1)
			save(t, load(t, s), apps, Entry{ID: web})
			save(t, load(t, s), web, entry)
			damage(s.stored[Empty().headName(web)])
			store := load(t, s)
			check(t, []object.ID{apps}, store.Units())
			save(t, store, web, entry)
			check(t, true, holds(t, s, entry))
		})
	}
}

func TestADeletedSecretIsWrittenAgain(t *testing.T) {
	s, entry := newSecrets(), large(1, 2)
	store := load(t, s)
	save(t, store, web, entry)
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		delete(s.stored, name)
		unit, _ := store.Lost(name)
		save(t, store, unit)
		check(t, true, holds(t, s, entry))
	}
	if _, needed := store.Lost(Empty().headName(web) + ".stale"); needed {
		t.Error("a chunk of an older record is needed")
	}
}

// The fixture is what clusters hold, so it never changes. Its two Secrets
// unpack to format1.json, which sets every field of the format.
func TestFormat1OpensWhole(t *testing.T) {
	s := newSecrets()
	if err := json.Unmarshal(read(t, "testdata/format1-secrets.json"), &s.stored); err != nil {
		t.Fatal(err)
	}
	store := load(t, s)
	header, _ := store.Header(web)
	text, err := json.Marshal(document{Unit: web, Header: header, Entries: store.Entries(web)})
	var want, got any
	if err := errors.Join(err, json.Unmarshal(text, &got), json.Unmarshal(read(t, "testdata/format1.json"), &want)); err != nil {
		t.Fatal(err)
	}
	check(t, want, got)
	check(t, "*** ***", store.Secrets(web).Mask("hunter2 swordfish"))

	save(t, store, web, store.Entries(web)...)
	check(t, 0, s.writes)
	save(t, store, web, Entry{ID: apps})
	check(t, []string{"holdfast.record.9ed016571dd52ac57bed"}, slices.Collect(maps.Keys(s.stored)))
}

func TestOwnershipPassesOn(t *testing.T) {
	store := load(t, newSecrets())
	expect := func(owner object.ID, declarers ...object.ID) {
		t.Helper()
		got, _, _ := store.Owner(settings)
		check(t, owner, got)
		check(t, declarers, store.Declarers(settings))
	}
	store.Put(apps, Entry{ID: settings, Contending: true})
	store.Put(web, Entry{ID: settings})
	expect(web, apps, web)
	store.Edit(web, settings, func(entry *Entry) { entry.Dropped = true })
	expect(object.ID{}, apps)
	store.Put(apps, Entry{ID: settings})
	expect(apps, apps)
	store.Remove(web, settings)
	store.Remove(apps, settings)
	expect(object.ID{})
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
