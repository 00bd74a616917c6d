package simulator

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// crashRestarts is how often a crashing container is said to have restarted:
// enough to exhaust a Job's default backoffLimit.
const crashRestarts = 7

// podStatus is the status that a pod's spec earns it. It reads no clock, so
// that a pod which has it needs no further write.
func podStatus(pod *corev1.Pod) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.ObservedGeneration = pod.Generation
	status.StartTime = new(pod.CreationTimestamp)
	status.PodIP = podIP(pod)
	status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	initialized := true
	for _, container := range pod.Spec.InitContainers {
		sidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
		s := containerStatus(pod, container, initialized, !sidecar)
		initialized = succeeded(s) || sidecar && s.Ready
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, container := range pod.Spec.Containers {
		s := containerStatus(pod, container, initialized, pod.Spec.RestartPolicy != corev1.RestartPolicyAlways)
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}
	status.Phase = phase(status)

	ready := all(status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Ready })
	unready := "ContainersNotReady"
	if status.Phase == corev1.PodSucceeded {
		unready = "PodCompleted"
	}
	status.Conditions = []corev1.PodCondition{
		condition(corev1.PodScheduled, true, "", pod.CreationTimestamp),
		condition(corev1.PodInitialized, initialized, "ContainersNotInitialized", pod.CreationTimestamp),
		condition(corev1.ContainersReady, ready, unready, pod.CreationTimestamp),
		condition(corev1.PodReady, ready, unready, pod.CreationTimestamp),
	}
	return status
}

func containerStatus(pod *corev1.Pod, container corev1.Container, mayStart, finishes bool) corev1.ContainerStatus {
	at := pod.CreationTimestamp
	crash := &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", StartedAt: at, FinishedAt: at}
	named := func(word string) bool { return strings.Contains(container.Image, word) }

	s := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
	switch {
	case !mayStart:
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
	case named("broken"):
		s.State.Waiting = &corev1.ContainerStateWaiting{
			Reason:  "ImagePullBackOff",
			Message: fmt.Sprintf("Back-off pulling image %[1]q: ErrImagePull: failed to resolve reference %[1]q: not found", container.Image),
		}
	case named("fail") && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		s.State.Terminated = crash
	case named("fail"):
		s.LastTerminationState.Terminated, s.RestartCount = crash, crashRestarts
		s.State.Waiting = &corev1.ContainerStateWaiting{
			Reason:  "CrashLoopBackOff",
			Message: fmt.Sprintf("back-off 5m0s restarting failed container=%s pod=%s", container.Name, pod.Name),
		}
	case finishes && !named("hang"):
		s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: at, FinishedAt: at}
	default:
		s.State.Running, s.Ready = &corev1.ContainerStateRunning{StartedAt: at}, true
	}
	s.Started = new(s.Ready)
	return s
}

func phase(status corev1.PodStatus) corev1.PodPhase {
	ended := func(s corev1.ContainerStatus) bool { return s.State.Terminated != nil }
	failed := func(s corev1.ContainerStatus) bool { return ended(s) && !succeeded(s) }
	neverRan := func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil && s.RestartCount == 0 }
	switch {
	case all(status.ContainerStatuses, succeeded):
		return corev1.PodSucceeded
	case all(status.ContainerStatuses, ended), slices.ContainsFunc(status.InitContainerStatuses, failed):
		return corev1.PodFailed
	case slices.ContainsFunc(status.ContainerStatuses, neverRan):
		return corev1.PodPending
	}
	return corev1.PodRunning
}

func succeeded(s corev1.ContainerStatus) bool {
	return s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
}

func all(statuses []corev1.ContainerStatus, is func(corev1.ContainerStatus) bool) bool {
	return !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return !is(s) })
}

func condition(kind corev1.PodConditionType, holds bool, whyNot string, since metav1.Time) corev1.PodCondition {
	if holds {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: since}
	}
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: whyNot, LastTransitionTime: since}
}
