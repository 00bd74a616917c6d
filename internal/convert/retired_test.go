package convert_test

import (
	"strings"
	"testing"
)

func TestRetiredAPIs(t *testing.T) {
	manifest := func(apiVersion, kind string) string {
		return "kind: " + kind + "\napiVersion: " + apiVersion + "\nmetadata: {name: web, namespace: apps}\n"
	}
	const template = "apiVersion: v1\r\nkind: Service\r\n---\r\n{{- if .Values.old }}\r\napiVersion: \"extensions/v1beta1\"\r\n{{- end }}\r\nkind: Ingress\r\n"
	for name, c := range map[string]struct {
		files repository
		want  string
	}{
		"workload":     {repository{"prod/a.yaml": manifest("extensions/v1beta1", "Deployment")}, "! prod/a.yaml:2: Kubernetes 1.16 removed the Deployment of extensions/v1beta1; move it to apps/v1,"},
		"same API":     {repository{"prod/a.yaml": manifest("extensions/v1beta1", "Ingress")}, "! prod/a.yaml:2: Kubernetes 1.22 removed the Ingress of extensions/v1beta1; move it to networking.k8s.io/v1,"},
		"whole API":    {repository{"prod/a.yaml": manifest("batch/v1", "Job") + "---\n" + manifest("batch/v1beta1", "CronJob")}, "! prod/a.yaml:6: Kubernetes 1.25 removed the CronJob of batch/v1beta1; move it to batch/v1,"},
		"no successor": {repository{"prod/a.yaml": manifest("policy/v1beta1", "PodSecurityPolicy")}, "! prod/a.yaml:2: Kubernetes 1.25 removed the PodSecurityPolicy of policy/v1beta1; move it to Pod Security Admission,"},
		"list":         {repository{"prod/a.yaml": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: rbac.authorization.k8s.io/v1beta1, kind: ClusterRole, metadata: {name: a}}\n"}, "! prod/a.yaml:4: Kubernetes 1.22"},
		"JSON": {repository{
			".flux.yaml": builds, "prod/kustomization.yaml": "resources: [a.json]",
			"prod/a.json": "{\n\"apiVersion\": \"autoscaling/v2beta2\", \"kind\": \"HorizontalPodAutoscaler\", \"metadata\": {\"name\": \"a\"}}",
		}, "! prod/a.json:2: Kubernetes 1.26"},
		"chart":       {repository{"c/Chart.yaml": "name: c", "c/templates/a.yaml": template, "prod/a.yaml": ""}, "c/templates/a.yaml:5: Kubernetes 1.22 removed the Ingress"},
		"newer kind":  {files: repository{"prod/a.yaml": manifest("networking.k8s.io/v1beta1", "ServiceCIDR")}},
		"other paths": {files: repository{"prod/a.yaml": "", "dev/a.yaml": manifest("batch/v1beta1", "CronJob")}},
	} {
		t.Run(name, func(t *testing.T) {
			_, result := c.files.converted(t, "--git-path=prod")
			if got := report(result); !strings.HasPrefix(got, c.want) || strings.Count(got, "\n") != min(len(c.want), 1) || len(result.Edits) > 0 {
				t.Errorf("want no edit and only %q, got %d edits and:\n%s", c.want, len(result.Edits), got)
			}
		})
	}
}
