package render

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"holdfast/internal/refusal"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	pgparmor "github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/getsops/sops/v3/keyservice"
	"google.golang.org/grpc"
)

// sopsKeys is a SOPS key service that knows one Secret's keys. SOPS's own would
// also try the environment, the home folder and the cloud's metadata service.
type sopsKeys struct {
	keyservice.KeyServiceClient
	age []age.Identity
	pgp openpgp.EntityList
}

func readKeys(secret map[string][]byte) (*sopsKeys, error) {
	keys := &sopsKeys{}
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		var err error
		switch content := bytes.NewReader(secret[name]); {
		case strings.HasSuffix(name, ".agekey"):
			var identities []age.Identity
			identities, err = age.ParseIdentities(content)
			keys.age = append(keys.age, identities...)
		case strings.HasSuffix(name, ".asc"):
			var entities openpgp.EntityList
			entities, err = openpgp.ReadArmoredKeyRing(content)
			keys.pgp = append(keys.pgp, entities...)
		case refusal.DecryptionKey(name) != nil:
			return nil, fmt.Errorf("%s; use an age or a PGP key", refusal.DecryptionKey(name))
		}
		// The parser's complaint may quote the key.
		if err != nil {
			return nil, fmt.Errorf("%s in the decryption Secret is not a private key; export it again", name)
		}
	}
	return keys, nil
}

// Decrypt returns a file's data key.
func (k *sopsKeys) Decrypt(_ context.Context, request *keyservice.DecryptRequest, _ ...grpc.CallOption) (*keyservice.DecryptResponse, error) {
	plain, err := k.open(request.GetKey(), bytes.NewReader(request.GetCiphertext()))
	if err != nil {
		return nil, err
	}
	dataKey, err := io.ReadAll(plain)
	return &keyservice.DecryptResponse{Plaintext: dataKey}, err
}

func (k *sopsKeys) open(key *keyservice.Key, sealed io.Reader) (io.Reader, error) {
	switch {
	case key.GetAgeKey() != nil:
		return age.Decrypt(agearmor.NewReader(sealed), k.age...)
	case key.GetPgpKey() != nil:
		block, err := pgparmor.Decode(sealed)
		if err != nil {
			return nil, err
		}
		message, err := openpgp.ReadMessage(block.Body, k.pgp, nil, nil)
		if err != nil {
			return nil, err
		}
		return message.UnverifiedBody, nil
	}
	return nil, errors.ErrUnsupported
}
