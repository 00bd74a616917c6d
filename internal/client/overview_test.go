package client

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
)

func TestOnlyRootCausesNeedAPerson(t *testing.T) {
	for want, messages := range map[string]map[string]string{
		"db+2":    {"db": "bad YAML", "api": "waiting for Kustomization/n/db, which is not ready", "root": "not ready after 1m0s: Kustomization/n/api: waiting"},
		"a+0 b+0": {"a": "bad YAML", "b": "ConfigMap/n/x: Kustomization/n/a declares it too"},
		"a+1":     {"a": "waiting for Kustomization/n/b", "b": "waiting for Kustomization/n/a"},
		"c+0":     {"c": "waiting for Kustomization/n/absent, which does not exist"},
	} {
		objects := map[object.ID]*resource{}
		for name, message := range messages {
			r := &resource{}
			r.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Message: message}}
			objects[object.NewID(object.Kustomization, "n", name)] = r
		}
		w := newWorld(objects)
		var got []string
		for _, need := range w.overview(w.units()).Needs {
			got = append(got, fmt.Sprintf("%s+%d", need.ID.Name, need.Affects))
		}
		if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
			t.Errorf("%v:\n%s", messages, diff)
		}
	}
}
