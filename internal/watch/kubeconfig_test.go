package watch

import (
	"fmt"
	"strings"
	"testing"

	"holdfast/internal/object"
)

func TestAKubeconfigMayNotReachIntoThisMachine(t *testing.T) {
	const shape = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
		clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1', %s}}], users: [{name: a, user: {token: hunter2}}, {name: unused, user: {%s}}]}`
	for _, test := range []struct{ cluster, user, want string }{
		{"", "", ""},
		{"", "exec: {command: sh, apiVersion: client.authentication.k8s.io/v1}", "uses exec,"},
		{"", "auth-provider: {name: oidc}", "uses auth-provider,"},
		{"", "tokenFile: token", "uses tokenFile,"},
		{"", "client-certificate: a, client-key: b", "uses client-certificate, client-key,"},
		{"certificate-authority: ca", "", "uses certificate-authority,"},
		{"insecure-skip-tls-verify: true", "", "uses insecure-skip-tls-verify,"},
		{"", "token: [hunter2]", "not a kubeconfig"},
	} {
		var secrets object.Secrets
		config, err := ParseKubeconfig(fmt.Appendf(nil, strings.ReplaceAll(shape, "\t", " "), test.cluster, test.user), &secrets)
		switch {
		case test.want == "" && (err != nil || config.BearerToken != "hunter2" || !secrets.Has("hunter2")):
			t.Errorf("a plain kubeconfig gives %v and the error %v", config, err)
		case test.want != "" && (err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s%s gives the error %v, want %q", test.cluster, test.user, err, test.want)
		}
	}
}
