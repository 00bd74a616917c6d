package watch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"holdfast/internal/object"
)

// ParseKubeconfig reads a kubeconfig that someone else wrote. It may not have
// this process run a program or read a file. Its credentials go to secrets.
func ParseKubeconfig(text []byte, secrets *object.Secrets) (*rest.Config, error) {
	file, err := clientcmd.Load(text)
	if err != nil {
		// The parser would quote it.
		return nil, errors.New("it is not a kubeconfig; correct it")
	}
	used := map[string]bool{}
	note := func(field string, isUsed bool) {
		if isUsed {
			used[field] = true
		}
	}
	for _, user := range file.AuthInfos {
		secrets.Add(user.Token, user.Password, string(user.ClientKeyData))
		note("exec", user.Exec != nil)
		note("auth-provider", user.AuthProvider != nil)
		note("tokenFile", user.TokenFile != "")
		note("client-certificate", user.ClientCertificate != "")
		note("client-key", user.ClientKey != "")
	}
	for _, cluster := range file.Clusters {
		note("certificate-authority", cluster.CertificateAuthority != "")
		note("insecure-skip-tls-verify", cluster.InsecureSkipTLSVerify)
		for _, address := range []string{cluster.Server, cluster.ProxyURL} {
			if object.WithoutPassword(address) != address {
				secrets.Add(address)
			}
		}
	}
	if len(used) > 0 {
		return nil, fmt.Errorf("it uses %s, but may not run a program, name a file or skip TLS; put a token or a certificate, and certificate-authority-data, into it",
			strings.Join(slices.Sorted(maps.Keys(used)), ", "))
	}
	if file.Contexts[file.CurrentContext] == nil {
		return nil, errors.New("it has no current-context, or one that it does not define; set one")
	}
	return clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}
