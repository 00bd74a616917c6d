package source

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"github.com/hiddeco/sshsig"
)

// Signer returns the armoured signature of a commit.
type Signer func(payload io.Reader) (string, error)

// Signer reads a signing key. It returns nil for no key.
func (k *Keyring) Signer(key *automationv1.SigningKey) (signer Signer) {
	if key == nil {
		return nil
	}
	data := k.Secret(&key.SecretRef)
	if k.Err != nil {
		return nil
	}
	read := pgpSigner
	if key.Type == automationv1.SigningKeyTypeSSH {
		read = sshSigner
	}
	signer, err := read(data)
	if err != nil {
		k.Err = fmt.Errorf("the signing key in the Secret %s: %w", key.SecretRef.Name, err)
	}
	return signer
}

func sshSigner(data map[string][]byte) (Signer, error) {
	key, err := SSH{Identity: data["identity"], Passphrase: line(data["password"])}.signer()
	if err != nil {
		return nil, err
	}
	return func(payload io.Reader) (string, error) {
		signature, err := sshsig.Sign(payload, key, sshsig.HashSHA512, "git")
		if err != nil {
			return "", err
		}
		return string(sshsig.Armor(signature)), nil
	}, nil
}

func pgpSigner(data map[string][]byte) (Signer, error) {
	keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(data["git.asc"]))
	if err != nil || len(keys) != 1 || keys[0].PrivateKey == nil {
		return nil, fmt.Errorf("%w: git.asc is not one private PGP key; fill it from gpg --export-secret-keys --armor", ErrAccess)
	}
	if keys[0].DecryptPrivateKeys([]byte(line(data["passphrase"]))) != nil {
		return nil, fmt.Errorf("%w: passphrase does not unlock git.asc; correct it", ErrAccess)
	}
	return func(payload io.Reader) (string, error) {
		var signature strings.Builder
		err := openpgp.ArmoredDetachSign(&signature, keys[0], payload, nil)
		return signature.String(), err
	}, nil
}
