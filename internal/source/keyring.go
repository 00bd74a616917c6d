package source

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"

	"holdfast/internal/object"
)

// Keyring reads the Secrets that a source names. It keeps the first error, so
// that a kind can read them all and check once.
type Keyring struct {
	// Read returns the content of a Secret, or the pull Secrets of a ServiceAccount as keys, or nil if there is none.
	Read      func(object.ID) (map[string][]byte, error)
	Namespace string
	// Secrets gains the values that are read.
	Secrets *object.Secrets
	Err     error
}

// Secret returns the content of a Secret, or nil for no reference.
func (k *Keyring) Secret(reference *meta.LocalObjectReference) map[string][]byte {
	if reference == nil || k.Err != nil {
		return nil
	}
	id := object.NewID(object.Secret, k.Namespace, reference.Name)
	data, err := k.Read(id)
	if k.Err = err; err == nil && data == nil {
		k.Err = fmt.Errorf("%w: %s does not exist; create it, or correct the reference", ErrAccess, id)
	}
	for key, value := range data {
		if !slices.Contains([]string{"username", "address", "known_hosts", "githubAppBaseURL", "githubAppInstallationOwner"}, key) {
			k.Secrets.Add(string(value))
		}
	}
	return data
}

// Access reads the credentials, the certificates and the proxy. Certificates may also lie with the credentials.
func (k *Keyring) Access(credentials, certificates, proxy *meta.LocalObjectReference) Access {
	login, tls := k.Secret(credentials), k.Secret(cmp.Or(certificates, credentials))
	either := func(key, legacy string) []byte {
		if tls[key] != nil {
			return tls[key]
		}
		return tls[legacy]
	}
	access := Access{
		Username: line(login["username"]), Password: line(login["password"]), BearerToken: line(login["bearerToken"]),
		CA: either("ca.crt", "caFile"), Cert: either("tls.crt", "certFile"), Key: either("tls.key", "keyFile"),
	}
	if data := k.Secret(proxy); data != nil {
		address, err := url.Parse(line(data["address"]))
		if err != nil || address.Host == "" {
			k.Err = fmt.Errorf("%w: the Secret %s needs an address like http://proxy.example.com:3128", ErrAccess, proxy.Name)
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
func (k *Keyring) logins(reference *meta.LocalObjectReference, account string) [][]byte {
	references := []*meta.LocalObjectReference{reference}
	for _, name := range k.pullSecrets(account) {
		references = append(references, &meta.LocalObjectReference{Name: name})
	}
	var logins [][]byte
	for _, reference := range references {
		data := k.Secret(reference)
		if config := data[corev1.DockerConfigJsonKey]; config != nil {
			logins = append(logins, config)
		} else if auths := data[corev1.DockerConfigKey]; auths != nil {
			logins = append(logins, fmt.Appendf(nil, `{"auths":%s}`, auths))
		}
	}
	return logins
}

// pullSecrets returns the names of an account's pull Secrets.
func (k *Keyring) pullSecrets(account string) []string {
	if account == "" || k.Err != nil {
		return nil
	}
	id := object.NewID(object.ServiceAccount, k.Namespace, account)
	names, err := k.Read(id)
	if k.Err = err; err == nil && names == nil {
		k.Err = fmt.Errorf("%w: %s does not exist; create it, or correct spec.serviceAccountName", ErrAccess, id)
	}
	return slices.Sorted(maps.Keys(names))
}
