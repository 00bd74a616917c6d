// Package health says whether a live object is healthy, on its way or failed, and why.
//
// It follows kstatus unless a unit brings CEL expressions for the kind, and it
// never talks to a cluster. Start at [Checks.Of].
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"holdfast/internal/object"
)

// State is one of three verdicts. The zero value is Progressing.
type State int

// The states.
const (
	Progressing State = iota
	Healthy
	Failed
)

// Status is a state with its reason.
type Status struct {
	State  State
	Reason string
}

// Of judges a live object, or nil for a missing one.
func (c Checks) Of(live *object.Object) Status {
	if live == nil {
		return Status{Progressing, "not found"}
	}
	id := object.IDOf(live)
	for _, kind := range []string{id.Kind, ""} {
		if check, ok := c[object.ID{Group: id.Group, Kind: kind}.GroupKind()]; ok {
			return check.judge(live)
		}
	}
	if id.Is(object.Job) {
		return Completion(live)
	}
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return Status{Progressing, err.Error()}
	case result.Status == status.CurrentStatus:
		return Status{State: Healthy}
	case result.Status == status.FailedStatus:
		return Status{Failed, result.Message}
	}
	return Status{Progressing, cmp.Or(condition(live, "ReplicaFailure"), result.Message)}
}

// Completion judges a Job or a Pod by whether it has run to its end. Any other object is healthy.
func Completion(live *object.Object) Status {
	switch id, phase := object.IDOf(live), object.Text(live.Object, "status", "phase"); {
	case id.Is(object.Job) && condition(live, "Failed") != "":
		return Status{Failed, condition(live, "Failed")}
	case id.Is(object.Job) && condition(live, "Complete") == "":
		return Status{Progressing, "not complete"}
	case id.Is(object.Pod) && phase == "Failed":
		return Status{Failed, cmp.Or(PodProblem(live), "the pod failed")}
	case id.Is(object.Pod) && phase != "Succeeded":
		return Status{Progressing, cmp.Or(PodProblem(live), "not complete")}
	}
	return Status{State: Healthy}
}

// HasVerdict reports whether a controller has said anything about the object.
func HasVerdict(live *object.Object) bool {
	status := object.Map(live.Object, "status")
	return status["observedGeneration"] != nil || status["conditions"] != nil
}

// Finished reports whether live is a Job or a Pod that has ended, well or badly.
func Finished(live *object.Object) bool {
	id := object.IDOf(live)
	return (id.Is(object.Job) || id.Is(object.Pod)) && Completion(live).State != Progressing
}

// condition returns the message of a condition that is true, or "".
func condition(live *object.Object, kind string) string {
	for _, c := range object.Maps(live.Object, "status", "conditions") {
		if c["type"] == kind && c["status"] == "True" {
			return cmp.Or(object.Text(c, "message"), kind)
		}
	}
	return ""
}

// NeverStarted reports whether the reason for a workload's wait is that its pod cannot be made, placed or started.
func NeverStarted(reason string) bool {
	signs := []string{"cannot pull ", "cannot be scheduled: ", "CreateContainerConfigError: ", "InvalidImageName: ", "Error creating: "}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(reason, sign) })
}

// PodProblem says what keeps a pod from running, or returns "".
func PodProblem(pod *object.Object) string {
	for _, field := range []string{"initContainerStatuses", "containerStatuses"} {
		for _, container := range object.Maps(pod.Object, "status", field) {
			switch reason := object.Text(container, "state", "waiting", "reason"); reason {
			case "ErrImagePull", "ImagePullBackOff":
				return "cannot pull " + object.Text(container, "image")
			case "CrashLoopBackOff":
				return fmt.Sprintf("container %s keeps crashing", container["name"])
			case "", "ContainerCreating", "PodInitializing":
			default:
				return reason + ": " + object.Text(container, "state", "waiting", "message")
			}
			if code, _, _ := unstructured.NestedInt64(container, "state", "terminated", "exitCode"); code != 0 {
				return fmt.Sprintf("container %s exited with code %d", container["name"], code)
			}
		}
	}
	for _, c := range object.Maps(pod.Object, "status", "conditions") {
		if c["type"] == "PodScheduled" && c["status"] == "False" {
			return "cannot be scheduled: " + object.Text(c, "message")
		}
	}
	return ""
}
