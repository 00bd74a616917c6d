package controller

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast/internal/object"
	"holdfast/internal/source"
)

// keyring reads the Secrets that a source names. It keeps the first error, so
// that a kind can read them all and check once.
type keyring struct {
	p         *pass
	namespace string
	err       error
}

// secret returns the content of a Secret, or nil for no reference.
func (k *keyring) secret(reference *meta.LocalObjectReference) map[string][]byte {
	if reference == nil || k.err != nil {
		return nil
	}
	id := object.NewID(object.Secret, k.namespace, reference.Name)
	data, err := k.p.input(id)
	if k.err = err; err == nil && data == nil {
		k.err = fmt.Errorf("%w: %s does not exist; create it, or correct the reference", source.ErrAccess, id)
	}
	for key, value := range data {
		if !slices.Contains([]string{"username", "address", "known_hosts", "githubAppBaseURL", "githubAppInstallationOwner"}, key) {
			k.p.secrets.Add(string(value))
		}
	}
	return data
}

// access reads the credentials, the certificates and the proxy. Certificates may also lie with the credentials.
func (k *keyring) access(credentials, certificates, proxy *meta.LocalObjectReference) source.Access {
	login, tls := k.secret(credentials), k.secret(cmp.Or(certificates, credentials))
	either := func(key, legacy string) []byte {
		if tls[key] != nil {
			return tls[key]
		}
		return tls[legacy]
	}
	access := source.Access{
		Username: line(login["username"]), Password: line(login["password"]), BearerToken: line(login["bearerToken"]),
		CA: either("ca.crt", "caFile"), Cert: either("tls.crt", "certFile"), Key: either("tls.key", "keyFile"),
	}
	if data := k.secret(proxy); data != nil {
		address, err := url.Parse(line(data["address"]))
		if err != nil || address.Host == "" {
			k.err = fmt.Errorf("%w: the Secret %s needs an address like http://proxy.example.com:3128", source.ErrAccess, proxy.Name)
			return access
		}
		if access.Proxy = address; data["username"] != nil {
			address.User = url.UserPassword(line(data["username"]), line(data["password"]))
		}
	}
	return access
}

// line drops the line end that a value gets from echo or an editor.
func line(value []byte) string { return strings.TrimRight(string(value), "\r\n") }

// logins returns the Docker configurations of a Secret, and of an account's pull Secrets.
func (k *keyring) logins(reference *meta.LocalObjectReference, account string) [][]byte {
	references := []*meta.LocalObjectReference{reference}
	for _, name := range k.pullSecrets(account) {
		references = append(references, &meta.LocalObjectReference{Name: name})
	}
	var logins [][]byte
	for _, reference := range references {
		data := k.secret(reference)
		if config := data[corev1.DockerConfigJsonKey]; config != nil {
			logins = append(logins, config)
		} else if auths := data[corev1.DockerConfigKey]; auths != nil {
			logins = append(logins, fmt.Appendf(nil, `{"auths":%s}`, auths))
		}
	}
	return logins
}

// pullSecrets returns the names of an account's pull Secrets.
func (k *keyring) pullSecrets(account string) []string {
	if account == "" || k.err != nil {
		return nil
	}
	// Few clusters need this watch. Its first list runs the pass again, so nothing is missed.
	k.p.followAccounts.Do(func() { k.p.followInputs(k.p.ctx, serviceAccountKind) })
	id := object.NewID(serviceAccountKind, k.namespace, account)
	names, err := k.p.input(id)
	if k.err = err; err == nil && names == nil {
		k.err = fmt.Errorf("%w: %s does not exist; create it, or correct spec.serviceAccountName", source.ErrAccess, id)
	}
	return slices.Sorted(maps.Keys(names))
}

var serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}
