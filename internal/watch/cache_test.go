package watch

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast/internal/object"
)

func TestADeletionOutlastsLateAnswersAndIsThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache(Query{}, func() *corev1.ConfigMap { return &corev1.ConfigMap{} }, func(object.ID, *corev1.ConfigMap, *corev1.ConfigMap) {})
		obj, err := object.FromJSON([]byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","resourceVersion":"5"}}`))
		if err != nil {
			t.Fatal(err)
		}
		cache.Offer(obj)
		cache.remove(object.IDOf(obj), "6")
		time.Sleep(time.Minute)
		if cache.Offer(obj); len(cache.IDs()) > 0 {
			t.Error("a late answer has brought it back")
		}
		time.Sleep(latestAnswer)
		if synctest.Wait(); len(cache.removed) > 0 {
			t.Error("it is remembered for good")
		}
	})
}
