package health

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/go-cmp/cmp"

	"holdfast/internal/object"
)

const (
	deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {generation: 2}\nspec: {replicas: 1}\n"
	job        = "apiVersion: batch/v1\nkind: Job\n"
	pod        = "apiVersion: v1\nkind: Pod\n"
	database   = "apiVersion: example.com/v2\nkind: Database\nmetadata: {generation: 2}\n"
)

func live(t *testing.T, text string) *object.Object {
	t.Helper()
	file, err := object.Decode("live.yaml", []byte(text), object.Kustomize)
	if err != nil {
		t.Fatal(err)
	}
	if len(file.Manifests) == 0 {
		return nil
	}
	return file.Manifests[0].Object
}

func expressions(kind, inProgress, failed, current string) kustomize.CustomHealthCheck {
	return kustomize.CustomHealthCheck{APIVersion: "example.com/v1", Kind: kind, HealthCheckExpressions: kustomize.HealthCheckExpressions{
		InProgress: inProgress, Failed: failed, Current: current,
	}}
}

func TestOf(t *testing.T) {
	checks, err := NewChecks([]kustomize.CustomHealthCheck{
		expressions("Database", "has(status.busy)", "has(status.error)", "status.up"), expressions("", "", "", "kind == 'Queue'"),
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name, live string
		want       Status
	}{
		{"missing", "", Status{Progressing, "not found"}},
		{"no status to wait for", "apiVersion: v1\nkind: ConfigMap", Status{State: Healthy}},
		{"rolled out", deployment + `status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
			conditions: [{type: Available, status: "True"}]}`, Status{State: Healthy}},
		{"over quota", deployment + `status: {conditions: [{type: ReplicaFailure, status: "True", message: no quota}]}`, Status{Progressing, "no quota"}},
		{"past its deadline", deployment + `status: {conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}`, Status{Failed, "Progress deadline exceeded"}},
		{"a Job that runs", job + `status: {startTime: "2030-01-02T00:00:00Z", conditions: [{type: Failed, status: "False"}]}`, Status{Progressing, "not complete"}},
		{"a Job that is complete", job + `status: {conditions: [{type: Complete, status: "True"}]}`, Status{State: Healthy}},
		{"a Job that failed", job + `status: {conditions: [{type: Failed, status: "True", message: gave up}]}`, Status{Failed, "gave up"}},
		{"current, in any version", database + "status: {up: true}", Status{Healthy, "the current expression holds"}},
		{"not current", database + "status: {up: false}", Status{Progressing, "the current expression does not hold"}},
		{"failed before current", database + "status: {up: true, error: x}", Status{Failed, "the failed expression holds"}},
		{"in progress before failed", database + "status: {busy: true, error: x}", Status{Progressing, "the inProgress expression holds"}},
		{"a stale status", database + "status: {up: true, observedGeneration: 1}", Status{Progressing, "its controller has not seen the change yet"}},
		{"a missing field", database + "status: {}", Status{Progressing, "the current expression: no such key: up"}},
		{"no truth value", database + "status: {up: very}", Status{Progressing, "the current expression: the expression gives string, not true or false"}},
		{"a check for the whole group", "apiVersion: example.com/v1\nkind: Queue", Status{Healthy, "the current expression holds"}},
	} {
		if diff := cmp.Diff(test.want, checks.Of(live(t, test.live))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.name, diff)
		}
	}
}

func TestCompletionOfPods(t *testing.T) {
	for status, want := range map[string]Status{
		"phase: Succeeded": {State: Healthy},
		"phase: Failed":    {Failed, "the pod failed"},
		"phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 3}}}]":      {Failed, "container a exited with code 3"},
		"containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]":                   {Progressing, "not complete"},
		"containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]":           {Progressing, "container a keeps crashing"},
		"containerStatuses: [{state: {waiting: {reason: ConfigError, message: no Secret}}}]":     {Progressing, "ConfigError: no Secret"},
		"initContainerStatuses: [{image: web, state: {waiting: {reason: ImagePullBackOff}}}]":    {Progressing, "cannot pull web"},
		"phase: Pending, conditions: [{type: PodScheduled, status: 'False', message: no nodes}]": {Progressing, "cannot be scheduled: no nodes"},
	} {
		obj := live(t, pod+"status: {"+status+"}")
		if diff := cmp.Diff(want, Completion(obj)) + cmp.Diff(want.State != Progressing, Finished(obj)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", status, diff)
		}
	}
	if Finished(live(t, deployment)) {
		t.Error("a Deployment has finished")
	}
}

func TestABadExpressionIsNamed(t *testing.T) {
	_, err := NewChecks([]kustomize.CustomHealthCheck{expressions("A", "", "", "true"), expressions("B", "", "status.(", "true")})
	if want := "spec.healthCheckExprs[1].failed: not a CEL expression"; !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestACostlyExpressionIsStopped(t *testing.T) {
	for name, text := range map[string]string{
		"loops":        "list.all(a, list.all(b, list.all(c, list.all(d, list.all(e, list.all(f, list.all(g, true)))))))",
		"growing text": "['x']" + strings.Repeat(".map(a, a + a)", 24) + " != []",
	} {
		expression, err := Compile(text)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := expression.Holds(map[string]any{"list": make([]int64, 7)}); !strings.Contains(fmt.Sprint(err), "cost limit") {
			t.Errorf("%s: got %v, want the cost limit", name, err)
		}
	}
}
