package migrate

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"holdfast/internal/cluster"
)

func TestFluxFlagsAreFollowedOrNamed(t *testing.T) {
	for _, test := range []struct{ args, flags, unsupported string }{
		{"--log-level=info --watch-all-namespaces --concurrent 10 --feature-gates=OOMWatch=true", "", ""},
		{"--default-service-account tenant --no-remote-bases=true --no-cross-namespace-refs", "--default-service-account=tenant --no-cross-namespace-refs --no-remote-bases", ""},
		{"--no-remote-bases=false", "", ""},
		{"--default-service-account=a --default-service-account=b", "--default-service-account=a", "--default-service-account=b"},
		{"--watch-all-namespaces=false", "", "--watch-all-namespaces=false"},
		{"--feature-gates=OOMWatch=true,UseHelm3Defaults=true", "", "UseHelm3Defaults"},
		{"--sops-age-secret=keys", "", "--sops-age-secret=keys"},
	} {
		var controller appsv1.Deployment
		controller.Spec.Template.Spec.Containers = []corev1.Container{{Args: strings.Fields(test.args)}}
		lockdown, unsupported := readFlags([]appsv1.Deployment{controller})
		flags, said := strings.Join(cluster.Settings{}.Lacks(lockdown), " "), strings.Join(unsupported, "\n")
		if flags != test.flags || !strings.Contains(said, test.unsupported) || (said == "") != (test.unsupported == "") {
			t.Errorf("%s gives the flags %q, and %q as unsupported", test.args, flags, said)
		}
	}
}
