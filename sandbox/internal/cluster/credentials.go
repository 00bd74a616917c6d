package cluster

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	caCert           = "ca.crt"
	servingCert      = "serving.crt"
	servingKey       = "serving.key"
	signingKey       = "service-accounts.key"
	tokenFile        = "tokens.csv"
	systemKubeconfig = "system.kubeconfig"
)

// users maps each kubeconfig to its user. All may do anything; they differ so
// that the audit log tells them apart.
var users = map[string]string{
	"kubeconfig":          "admin",
	"holdfast.kubeconfig": "holdfast",
	systemKubeconfig:      "system:sandbox",
}

// credentials returns fresh keys, tokens and kubeconfigs, by file name.
func credentials(server string) (map[string][]byte, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return nil, err
	}
	_, ca := pem.Decode(chain) // The authority follows the server's own certificate.
	signing, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{caCert: ca, servingCert: chain, servingKey: key, signingKey: signing}
	for file, user := range users {
		token := rand.Text()
		files[tokenFile] = fmt.Appendf(files[tokenFile], "%s,%s,%s,system:masters\n", token, user, user)
		files[file], err = clientcmd.Write(api.Config{
			Clusters:       map[string]*api.Cluster{"sandbox": {Server: server, CertificateAuthorityData: ca}},
			AuthInfos:      map[string]*api.AuthInfo{user: {Token: token}},
			Contexts:       map[string]*api.Context{"sandbox": {Cluster: "sandbox", AuthInfo: user}},
			CurrentContext: "sandbox",
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
