// Package refusal is the list of what Flux's specs can ask for and Holdfast does not do.
//
// The reconciler stalls an object by this list, since ignoring a field would not
// be safe, and holdfast check reads the same list with no reconciler. It looks at
// specs only. There is one function for each kind that has such fields.
package refusal

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/notification-controller/api/v1beta3"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// Fields names the refused fields and values that an object uses. It is nil if there are none.
type Fields []string

func (f Fields) String() string {
	return "not supported by Holdfast: " + strings.Join(slices.Sorted(slices.Values(f)), ", ")
}

// Err is why nothing is done for the object, or nil.
func (f Fields) Err() error {
	if len(f) == 0 {
		return nil
	}
	return fmt.Errorf("%s; remove it from the spec, and nothing is done until then", f)
}

func (f Fields) with(field string, isUsed bool) Fields {
	if isUsed {
		return append(f, field)
	}
	return f
}

// provider refuses all but the generic provider and the given ones.
func provider(name string, served ...string) Fields {
	return Fields(nil).with("spec.provider: "+name, name != "" && name != "generic" && !slices.Contains(served, name))
}

// GitRepository lists what is refused in a GitRepository.
func GitRepository(spec sourcev1.GitRepositorySpec) Fields {
	f := provider(spec.Provider, sourcev1.GitProviderGitHub).with("spec.serviceAccountName", spec.ServiceAccountName != "")
	if spec.Reference != nil {
		f = append(f, Commit(spec.Reference.Commit)...)
	}
	return f
}

var fullHash = regexp.MustCompile(`^[0-9a-fA-F]{40}$`)

// Commit refuses a spec.ref.commit that is cut short.
func Commit(commit string) (f Fields) {
	return f.with("spec.ref.commit without all 40 digits", commit != "" && !fullHash.MatchString(commit))
}

// OCIRepository lists what is refused in an OCIRepository.
func OCIRepository(spec sourcev1.OCIRepositorySpec) Fields {
	return append(provider(spec.Provider), verification(spec.Verify)...)
}

// HelmRepository lists what is refused in a HelmRepository.
func HelmRepository(spec sourcev1.HelmRepositorySpec) Fields {
	return provider(spec.Provider).with("spec.accessFrom", spec.AccessFrom != nil)
}

// HelmChart lists what is refused in a HelmChart itself. Repository is its
// source, or nil if that is of another kind or is not known.
func HelmChart(spec sourcev1.HelmChartSpec, repository *sourcev1.HelmRepository) Fields {
	verify := spec.Verify
	switch {
	case verify == nil:
		return nil
	// A repository that is not known may turn out to be a registry.
	case spec.SourceRef.Kind != sourcev1.HelmRepositoryKind, repository != nil && repository.Spec.Type != sourcev1.HelmRepositoryTypeOCI:
		return Fields{"spec.verify for a chart that is not in a HelmRepository of type oci"}
	}
	return verification(&sourcev1.OCIRepositoryVerification{Provider: verify.Provider, SecretRef: verify.SecretRef, MatchOIDCIdentity: verify.MatchOIDCIdentity})
}

func verification(spec *sourcev1.OCIRepositoryVerification) (f Fields) {
	if spec == nil {
		return nil
	}
	keyless := spec.SecretRef == nil
	return f.with("spec.verify.provider: "+spec.Provider, cmp.Or(spec.Provider, "cosign") != "cosign").
		with("spec.verify with neither secretRef nor an OCIRepository's trustedRootSecretRef", keyless && spec.TrustedRootSecretRef == nil).
		with("spec.verify.matchOIDCIdentity together with secretRef", !keyless && len(spec.MatchOIDCIdentity) > 0)
}

// Bucket lists what is refused in a Bucket.
func Bucket(spec sourcev1.BucketSpec) Fields {
	return provider(spec.Provider, sourcev1.BucketProviderAmazon).
		with("spec.provider: aws without spec.secretRef", spec.Provider == sourcev1.BucketProviderAmazon && spec.SecretRef == nil).
		with("spec.serviceAccountName", spec.ServiceAccountName != "").
		with("spec.sts", spec.STS != nil)
}

// ImageRepository lists what is refused in an ImageRepository.
func ImageRepository(spec reflectorv1.ImageRepositorySpec) Fields { return provider(spec.Provider) }

// Kustomization lists what is refused in a Kustomization.
func Kustomization(spec kustomizev1.KustomizationSpec) Fields {
	return KubeConfig(spec.KubeConfig).
		with("spec.decryption.serviceAccountName", spec.Decryption != nil && spec.Decryption.ServiceAccountName != "")
}

// HelmRelease lists what is refused in a HelmRelease. Its chart template is judged as the [HelmChart] that it stands for.
func HelmRelease(spec helmv2.HelmReleaseSpec) Fields { return KubeConfig(spec.KubeConfig) }

// KubeConfig refuses a cluster that is reached by cloud identity.
func KubeConfig(reference *meta.KubeConfigReference) (f Fields) {
	return f.with("spec.kubeConfig.configMapRef", reference != nil && reference.ConfigMapRef != nil)
}

// DecryptionKey refuses an entry of a decryption Secret, by its name, if it is for a key service.
func DecryptionKey(name string) (f Fields) {
	isLocal := strings.HasSuffix(name, ".agekey") || strings.HasSuffix(name, ".asc")
	return f.with("the key service of "+name+" in the decryption Secret", strings.HasPrefix(name, "sops.") && !isLocal)
}

// Providers are the types of Provider that Holdfast sends to.
var Providers = []string{
	"generic", "generic-hmac", "slack", "msteams", "discord", "googlechat", "telegram", "matrix",
	"pagerduty", "opsgenie", "alertmanager", "grafana", "github", "gitlab", "gitea", "bitbucket",
}

// Provider lists what is refused in a Provider.
func Provider(spec v1beta3.ProviderSpec) (f Fields) {
	return f.with("spec.type: "+spec.Type, !slices.Contains(Providers, spec.Type)).with("spec.serviceAccountName", spec.ServiceAccountName != "")
}
