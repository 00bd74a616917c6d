package controller

import (
	"cmp"
	"fmt"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"holdfast/internal/source"
)

// demandSignature makes a pull depend on spec.verify, if there is one.
func (p *pass) demandSignature(spec *sourcev1.OCIRepositoryVerification, oci *source.OCI, from *remote) {
	if spec == nil {
		return
	}
	trust, err := p.readTrust(spec)
	oci.Verify = trust.Verify
	from.identity, from.verified, from.err = identityOf(from.identity, trust), true, cmp.Or(from.err, err)
}

func (p *pass) readTrust(spec *sourcev1.OCIRepositoryVerification) (source.Cosign, error) {
	keys := p.keyring(p.id.Namespace)
	trust := source.Cosign{Keys: map[string][]byte{}, Root: keys.Secret(spec.TrustedRootSecretRef)["trusted_root.json"], Identities: spec.MatchOIDCIdentity}
	for name, key := range keys.Secret(spec.SecretRef) {
		if strings.HasSuffix(name, ".pub") {
			trust.Keys[name] = key
		}
	}
	switch {
	case keys.Err != nil:
		return trust, fmt.Errorf("%w: %w", source.ErrVerification, keys.Err)
	case spec.SecretRef != nil && len(trust.Keys) == 0:
		return trust, fmt.Errorf("%w: the Secret %s has no key whose name ends in .pub; add cosign.pub", source.ErrVerification, spec.SecretRef.Name)
	case spec.TrustedRootSecretRef != nil && len(trust.Root) == 0:
		return trust, fmt.Errorf("%w: the Secret %s has no trusted_root.json; add it", source.ErrVerification, spec.TrustedRootSecretRef.Name)
	}
	return trust, nil
}
