package simulator

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodStatus(t *testing.T) {
	const always, never, onFailure = corev1.RestartPolicyAlways, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure
	tests := []struct {
		name        string
		policy      corev1.RestartPolicy
		init, image string
		phase       corev1.PodPhase
		waiting     string
	}{
		{"a server runs", always, "setup", "app", corev1.PodRunning, ""},
		{"a task succeeds", never, "setup", "app", corev1.PodSucceeded, ""},
		{"a task hangs", never, "setup", "hang", corev1.PodRunning, ""},
		{"a task fails", never, "setup", "fail", corev1.PodFailed, ""},
		{"a restarted task crashes", onFailure, "setup", "fail", corev1.PodRunning, "CrashLoopBackOff"},
		{"a broken image is never pulled", always, "setup", "broken", corev1.PodPending, "ImagePullBackOff"},
		{"a hanging init container holds the pod", always, "hang", "app", corev1.PodPending, "PodInitializing"},
		{"a failed init container fails a task", never, "fail", "app", corev1.PodFailed, "PodInitializing"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{
				RestartPolicy:  test.policy,
				InitContainers: []corev1.Container{{Image: test.init}},
				Containers:     []corev1.Container{{Image: test.image}},
			}}
			pod.Status = podStatus(pod)

			waiting := ""
			if state := pod.Status.ContainerStatuses[0].State.Waiting; state != nil {
				waiting = state.Reason
			}
			if pod.Status.Phase != test.phase || waiting != test.waiting {
				t.Errorf("got %s %q, want %s %q", pod.Status.Phase, waiting, test.phase, test.waiting)
			}
			if !reflect.DeepEqual(podStatus(pod), pod.Status) {
				t.Error("the status is not stable, so the pod would be written for ever")
			}
		})
	}
}
