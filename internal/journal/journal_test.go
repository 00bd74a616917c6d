package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

var apps = object.NewID(object.Kustomization, "shop", "apps")

// The fixture is what clusters hold, so it never changes. It sets every field of the format.
func TestFormat1OpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format1.json")
	var want bytes.Buffer
	if err := errors.Join(err, json.Compact(&want, text)); err != nil {
		t.Fatal(err)
	}
	journal, err := Read(map[string]string{"journal.json": string(text)})
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := store(t, journal)
	check(t, &corev1.ConfigMap{Data: map[string]string{"journal.json": want.String()}, ObjectMeta: metav1.ObjectMeta{
		Name: "holdfast.kustomization.apps", Namespace: "shop", Labels: map[string]string{"holdfast.dev/journal": "true"},
	}}, stored)
}

func TestTheOldestEntriesMakeRoom(t *testing.T) {
	fields := make([]drift.Field, mostFields+1)
	journal := Journal{Unit: apps, Findings: slices.Repeat([]Finding{{Fields: fields}}, mostFindings+1)}
	journal.add(slices.Repeat([]Entry{{Fields: fields}}, mostEntries+5))
	_, got := store(t, journal)
	check(t, []int64{6, mostEntries + 5}, []int64{got.Entries[0].Sequence, got.Last()})
	check(t, []int{mostFields, mostFindings, mostFields}, []int{len(got.Entries[0].Fields), len(got.Findings), len(got.Findings[0].Fields)})

	journal.add(slices.Repeat([]Entry{{Message: strings.Repeat("x", 10<<10)}}, 100))
	stored, got := store(t, journal)
	if size := len(stored.Data[dataKey]); size > mostBytes || size < mostBytes*3/4 {
		t.Errorf("the journal has %d bytes, want a little under %d", size, mostBytes)
	}
	check(t, journal.Last(), got.Last())
}

func TestLongNamesStayValidAndDistinct(t *testing.T) {
	long := strings.Repeat("x", 252)
	a, b := Name(object.NewID(object.HelmRelease, "shop", long+"a")), Name(object.NewID(object.HelmRelease, "shop", long+"b"))
	if problems := validation.IsDNS1123Subdomain(a); a == b || problems != nil {
		t.Errorf("got %s and %s: %v", a, b, problems)
	}
}

// configMaps holds one ConfigMap at most, and refuses as many writes as outage says.
type configMaps struct {
	typed.ConfigMapInterface
	stored *corev1.ConfigMap
	outage int
}

func (c *configMaps) ConfigMaps(string) typed.ConfigMapInterface { return c }

func (c *configMaps) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	if c.stored == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
	}
	return c.stored, nil
}

func (c *configMaps) Create(ctx context.Context, next *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	if c.stored != nil {
		return nil, apierrors.NewAlreadyExists(corev1.Resource("configmaps"), next.Name)
	}
	return c.Update(ctx, next, metav1.UpdateOptions{})
}

func (c *configMaps) Update(_ context.Context, next *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	if c.outage--; c.outage >= 0 {
		return nil, errors.New("unavailable")
	}
	c.stored = next
	return next, nil
}

func TestWriter(t *testing.T) {
	existing := func(label, text string) *corev1.ConfigMap {
		return &corev1.ConfigMap{Data: map[string]string{dataKey: text}, ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{Label: label}}}
	}
	const old = `"entries": [{"sequence": 7, "message": "old"}]}`
	for _, test := range []struct {
		name    string
		cluster configMaps
		want    []string
	}{
		{"starts a journal", configMaps{}, []string{"1 a", "2 b"}},
		{"goes on counting", configMaps{stored: existing("true", `{"format": 1, `+old)}, []string{"7 old", "8 a", "9 b"}},
		{"keeps the order through an outage", configMaps{outage: 1}, []string{"1 a", "2 b"}},
		{"replaces a damaged journal", configMaps{stored: existing("true", "{")}, []string{"1 a", "2 b"}},
		{"leaves a newer format", configMaps{stored: existing("true", `{"format": 2, `+old)}, []string{"7 old", "newer: true"}},
		{"leaves someone else's ConfigMap", configMaps{stored: existing("", "{"+old)}, []string{"7 old"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			// The bubble's clock stands still, so the writer's timers never fire.
			synctest.Test(t, func(t *testing.T) {
				writer := NewWriter(&test.cluster, func(time.Time) {})
				for _, message := range []string{"a", "b"} {
					writer.Add(apps, Entry{Message: message})
					writer.FlushAll(t.Context())
				}
				journal, err := Read(test.cluster.stored.Data)
				var got []string
				for _, entry := range journal.Entries {
					got = append(got, fmt.Sprint(entry.Sequence, " ", entry.Message))
				}
				if err != nil {
					got = append(got, fmt.Sprint("newer: ", strings.Contains(err.Error(), "newer Holdfast")))
				}
				check(t, test.want, got)
			})
		})
	}
}

// store encodes a journal, and reads it back.
func store(t *testing.T, journal Journal) (*corev1.ConfigMap, Journal) {
	t.Helper()
	stored, err := journal.configMap()
	if err == nil {
		journal, err = Read(stored.Data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return stored, journal
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
