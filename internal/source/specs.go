package source

import (
	"cmp"
	"fmt"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// These turn Flux's specs into what fetches them. A fault is left in the keyring.

// Git returns the repository without its includes, and without the keys that it is to trust.
func (k *Keyring) Git(g *sourcev1.GitRepository) Git {
	spec, data := g.Spec, k.Secret(g.Spec.SecretRef)
	git := Git{
		URL: spec.URL, Ref: *cmp.Or(spec.Reference, &sourcev1.GitRepositoryRef{}), Ignore: *cmp.Or(spec.Ignore, new("")),
		Sparse: spec.SparseCheckout, Submodules: spec.RecurseSubmodules, Access: k.Access(spec.SecretRef, nil, spec.ProxySecretRef),
		SSH: SSH{Identity: data["identity"], KnownHosts: data["known_hosts"], Passphrase: line(data["password"])},
	}
	if data["identity"] != nil && data["username"] == nil {
		git.Access.Password = "" // it is the passphrase
	}
	if g.GetProvider() == sourcev1.GitProviderGitHub {
		git.App = GitHubAppIn(data)
	} else if data["githubAppID"] != nil {
		k.Err = fmt.Errorf("%w: the Secret %s is for a GitHub App; set spec.provider to github", ErrAccess, spec.SecretRef.Name)
	}
	return git
}

// GitHubAppIn returns the App that a Secret describes.
func GitHubAppIn(data map[string][]byte) *GitHubApp {
	return &GitHubApp{
		ID: line(data["githubAppID"]), InstallationID: line(data["githubAppInstallationID"]), Owner: line(data["githubAppInstallationOwner"]),
		PrivateKey: string(data["githubAppPrivateKey"]), BaseURL: line(data["githubAppBaseURL"]),
	}
}

// OCI returns the artifact, without the check of its signature.
func (k *Keyring) OCI(o *sourcev1.OCIRepository) OCI {
	spec := o.Spec
	return OCI{
		URL: spec.URL, Ref: *cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{}), Ignore: *cmp.Or(spec.Ignore, new("")), Insecure: spec.Insecure,
		MediaType: o.GetLayerMediaType(), Whole: o.GetLayerOperation() == sourcev1.OCILayerCopy,
		Access: k.Access(spec.SecretRef, spec.CertSecretRef, spec.ProxySecretRef), Logins: k.logins(spec.SecretRef, spec.ServiceAccountName),
	}
}

// HelmRepository returns the repository, of either type.
func (k *Keyring) HelmRepository(h *sourcev1.HelmRepository) HelmRepository {
	spec := h.Spec
	repository := HelmRepository{OCI{URL: spec.URL, Insecure: spec.Insecure, Access: k.Access(spec.SecretRef, spec.CertSecretRef, nil), Logins: k.logins(spec.SecretRef, "")}}
	repository.Access.Anywhere = spec.PassCredentials
	if isOCI := spec.Type == sourcev1.HelmRepositoryTypeOCI; isOCI == repository.HasIndex() {
		k.Err = fmt.Errorf("%w: an oci:// URL and type: oci go together; correct one of them", ErrURL)
	}
	return repository
}

// Serves reports whether a chart's dependency means this HelmRepository, by its URL or by an alias.
func Serves(h *sourcev1.HelmRepository, address string) bool {
	return strings.TrimSuffix(h.Spec.URL, "/") == strings.TrimSuffix(address, "/") || address == "@"+h.Name || address == "alias:"+h.Name
}

// Bucket returns the bucket.
func (k *Keyring) Bucket(b *sourcev1.Bucket) Bucket {
	spec, login := b.Spec, k.Secret(b.Spec.SecretRef)
	bucket := Bucket{
		Endpoint: spec.Endpoint, Name: spec.BucketName, Region: spec.Region, Prefix: spec.Prefix, Ignore: *cmp.Or(spec.Ignore, new("")), Insecure: spec.Insecure,
		AccessKey: line(login["accesskey"]), SecretKey: line(login["secretkey"]), Access: k.Access(nil, spec.CertSecretRef, spec.ProxySecretRef),
	}
	if login != nil && (bucket.AccessKey == "" || bucket.SecretKey == "") {
		k.Err = fmt.Errorf("%w: the Secret %s needs the keys accesskey and secretkey; add them", ErrAccess, spec.SecretRef.Name)
	}
	return bucket
}
