package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"

	"holdfast/internal/object"
)

// Cosign says whose signature an artifact needs. Verifying talks to no host but the registry.
type Cosign struct {
	// Keys are PEM public keys by name, of which any one will do. Without them, signatures are keyless.
	Keys map[string][]byte
	// Root is a trusted_root.json. Signatures must be witnessed by the logs that it names.
	Root []byte
	// Identities are the keyless signers, of which any one will do. Without them, it is anyone whom Root certifies.
	Identities []sourcev1.OIDCIdentityMatch
}

// signer is one party whose signature is enough.
type signer struct {
	verifier *verify.Verifier
	policy   []verify.PolicyOption
}

// Verify succeeds only if a trusted party has signed this very digest. It fits [OCI.Verify].
func (c Cosign) Verify(ctx context.Context, registry Registry, digest v1.Hash) error {
	signers, err := c.signers()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrVerification, err)
	}
	var unread error
	var causes []string
	for found, err := range registry.signatures(ctx, digest) {
		if err != nil {
			unread = cmp.Or(unread, err)
			continue
		}
		if err = c.check(signers, found, digest); err == nil {
			return nil
		}
		causes = append(causes, strings.Join(strings.Fields(err.Error()), " "))
	}
	switch slices.Sort(causes); {
	case unread != nil:
		// The one that could not be read may be the good one.
		return fmt.Errorf("read the signatures of %s: %w", digest, unread)
	case causes == nil:
		return fmt.Errorf("%w: %s has no signature; sign it with cosign", ErrVerification, digest)
	}
	return fmt.Errorf("%w: no signature of %s is trusted (%s); sign it, or correct spec.verify", ErrVerification, digest, object.Join(slices.Compact(causes), "; ", 3))
}

func (c Cosign) check(signers []signer, found storedSignature, digest v1.Hash) error {
	text, subject := found.content, verify.WithArtifactDigest(digest.Algorithm, unhex(digest.Hex))
	if found.isClassic {
		var err error
		if text, err = found.asBundle(digest, len(c.Keys) == 0, c.Root != nil); err != nil {
			return err
		}
	}
	var entity bundle.Bundle
	err := entity.UnmarshalJSON(text)
	if err != nil {
		// The cause is spelled differently from run to run.
		return errors.New("it is not a valid Sigstore bundle")
	}
	err = errors.New("nobody is trusted")
	for _, signer := range signers {
		if found.isClassic {
			subject = verify.WithArtifact(bytes.NewReader(found.content))
		}
		if _, err = signer.verifier.Verify(&entity, verify.NewPolicy(subject, signer.policy...)); err == nil {
			break
		}
	}
	return err
}

// unhex decodes what is known to be hexadecimal. Anything else gives bytes that match nothing.
func unhex(text string) []byte {
	data, _ := hex.DecodeString(text)
	return data
}

func (c Cosign) signers() ([]signer, error) {
	var trusted root.TrustedMaterial = &root.BaseTrustedMaterial{}
	if c.Root != nil {
		var err error
		if trusted, err = root.NewTrustedRootFromJSON(c.Root); err != nil {
			return nil, errors.New("trusted_root.json is not a Sigstore trusted root; make it with cosign trusted-root create")
		}
	}
	if len(c.Keys) == 0 {
		keyless, err := keylessSigner(trusted, c.Identities)
		return []signer{keyless}, err
	}
	var signers []signer
	for _, name := range slices.Sorted(maps.Keys(c.Keys)) {
		keyed, err := keySigner(trusted, c.Keys[name])
		if err != nil {
			return nil, fmt.Errorf("%s is not a PEM public key; correct the Secret", name)
		}
		signers = append(signers, keyed)
	}
	return signers, nil
}

// witnesses returns what a root demands of a signature, or nil if it names no log and no timestamp authority.
func witnesses(trusted root.TrustedMaterial) []verify.VerifierOption {
	switch {
	case len(trusted.RekorLogs()) > 0:
		return []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	case len(trusted.TimestampingAuthorities()) > 0:
		return []verify.VerifierOption{verify.WithSignedTimestamps(1)}
	}
	return nil
}

func keySigner(trusted root.TrustedMaterial, text []byte) (signer, error) {
	key, err := cryptoutils.UnmarshalPEMToPublicKey(text)
	if err != nil {
		return signer{}, err
	}
	checker, err := signature.LoadVerifier(key, crypto.SHA256)
	if err != nil {
		return signer{}, err
	}
	// A bundle's hint at its key is not signed, so it is not heeded.
	material := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(checker, time.Time{}, time.Time{}), nil
	})
	options := witnesses(trusted)
	if options == nil {
		options = append(options, verify.WithNoObserverTimestamps())
	}
	verifier, err := verify.NewVerifier(root.TrustedMaterialCollection{material, trusted}, options...)
	return signer{verifier, []verify.PolicyOption{verify.WithKey()}}, err
}

func keylessSigner(trusted root.TrustedMaterial, identities []sourcev1.OIDCIdentityMatch) (signer, error) {
	options := witnesses(trusted)
	if options == nil || len(trusted.FulcioCertificateAuthorities()) == 0 {
		return signer{}, errors.New("keyless signatures need a trusted_root.json with a certificate authority, and a log or a timestamp authority; add them")
	}
	if len(trusted.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	if len(identities) == 0 {
		identities = []sourcev1.OIDCIdentityMatch{{}}
	}
	var policy []verify.PolicyOption
	for i, match := range identities {
		identity, err := verify.NewShortCertificateIdentity("", cmp.Or(match.Issuer, ".*"), "", cmp.Or(match.Subject, ".*"))
		if err != nil {
			return signer{}, fmt.Errorf("matchOIDCIdentity[%d]: %w; correct the pattern", i, err)
		}
		policy = append(policy, verify.WithCertificateIdentity(identity))
	}
	verifier, err := verify.NewVerifier(trusted, options...)
	return signer{verifier, policy}, err
}
