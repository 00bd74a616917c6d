package render

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keyservice"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	sopsjson "github.com/getsops/sops/v3/stores/json"
	sopsyaml "github.com/getsops/sops/v3/stores/yaml"
	"go.yaml.in/yaml/v3"

	"holdfast/internal/object"
)

const ciphertext = "ENC[AES256_GCM,"

var decryptDisabled = object.Switch{Key: "kustomize.toolkit.fluxcd.io/decrypt", Value: "disabled"}

// decrypter opens SOPS files as they are read, so that kustomize only ever
// merges plain text. A nil decrypter leaves them as they are.
type decrypter struct {
	aes.Cipher
	keys *sopsKeys
	// secrets gains every value that was encrypted.
	secrets *object.Secrets
}

// Decrypt implements sops.Cipher.
func (d *decrypter) Decrypt(sealed string, key []byte, additional string) (any, error) {
	plain, err := d.Cipher.Decrypt(sealed, key, additional)
	if text, isBytes := plain.([]byte); isBytes {
		d.secrets.Add(string(text))
	} else if err == nil {
		d.secrets.Add(fmt.Sprint(plain))
	}
	return plain, err
}

// open decrypts one document. As in Flux its MAC is not checked, so that what is not encrypted may be edited.
func (d *decrypter) open(name string, data []byte, in sops.EncryptedFileLoader, out sops.PlainFileEmitter) ([]byte, error) {
	tree, err := in.LoadEncryptedFile(data)
	if err != nil {
		return nil, fmt.Errorf("%s: its SOPS metadata cannot be read; encrypt it again", name)
	}
	key, err := tree.Metadata.GetDataKeyWithKeyServices([]keyservice.KeyServiceClient{d.keys}, sops.DefaultDecryptionOrder)
	if err != nil {
		var recipients []string
		for _, key := range slices.Concat(tree.Metadata.KeyGroups...) {
			recipients = append(recipients, key.TypeToIdentifier()+" "+key.ToString())
		}
		return nil, fmt.Errorf("%s is encrypted for %s; put one of those age or PGP keys into the decryption Secret", name, object.Join(recipients, ", ", 5))
	}
	if _, err := tree.Decrypt(key, d); err != nil {
		return nil, fmt.Errorf("%s has a value that cannot be decrypted, or that was added without sops; edit the file with sops", name)
	}
	return out.EmitPlainFile(tree.Branches)
}

// manifests decrypts the documents of a YAML or JSON file, each of which may be encrypted or not.
func (d *decrypter) manifests(name string, data []byte) ([]byte, error) {
	text, err := object.UTF8(data)
	if d == nil || err != nil || !bytes.Contains(text, []byte(ciphertext)) {
		return data, nil //nolint:nilerr // the parser reports a wrong encoding
	}
	documents, err := object.Documents(name, text)
	if err != nil {
		return nil, err
	}
	var plain []byte
	for _, document := range documents {
		var content map[string]any
		isSealed := document.Decode(&content) == nil && isEncrypted(content) && !decryptDisabled.On(&object.Object{Object: content})
		text, err := yaml.Marshal(document)
		if store := sopsyaml.NewStore(&config.YAMLStoreConfig{}); err == nil && isSealed {
			text, err = d.open(object.Origin{File: name, Line: document.Line}.String(), text, store, store)
		}
		if err != nil {
			return nil, err
		}
		plain = append(append(plain, text...), "\n---\n"...)
	}
	return plain, nil
}

func isEncrypted(content map[string]any) bool { return object.Map(content, "sops")["mac"] != nil }

var sopsMark = regexp.MustCompile(`(?m)^(sops_mac=|mac += |\s+mac: |.*"mac": ?")ENC\[`)

// data decrypts a whole file that is to become a value of a Secret, if it is a SOPS file.
func (d *decrypter) data(name string, data []byte) ([]byte, error) {
	mark := sopsMark.FindSubmatch(data)
	if d == nil || mark == nil {
		return data, nil
	}
	var store sops.Store
	switch kind := string(mark[1]); {
	case kind == "sops_mac=":
		store, data = dotenv.NewStore(&config.DotenvStoreConfig{}), bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	case strings.HasSuffix(kind, "= "):
		store = ini.NewStore(&config.INIStoreConfig{})
	case strings.HasSuffix(kind, "mac: "):
		store = sopsyaml.NewStore(&config.YAMLStoreConfig{})
	case path.Ext(name) == ".json" || !isBinary(data):
		store = sopsjson.NewStore(&config.JSONStoreConfig{Indent: -1})
	default:
		store = sopsjson.NewBinaryStore(&config.JSONBinaryStoreConfig{})
	}
	return d.open(name, data, store, store)
}

// isBinary reports whether a JSON file has the shape in which SOPS stores a file of no known format.
func isBinary(data []byte) bool {
	content, err := object.FromJSON(data)
	return err == nil && len(content.Object) == 2 && object.Text(content.Object, "data") != ""
}

// finish decrypts the values of a built Secret that are SOPS files, and refuses ciphertext that is left.
func (d *decrypter) finish(manifest object.Manifest) error {
	if !manifest.ID().Is(object.Secret) || decryptDisabled.On(manifest.Object) {
		return nil
	}
	left := isEncrypted(manifest.Object.Object)
	for _, field := range []string{"data", "stringData"} {
		values := object.Map(manifest.Object.Object, field)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, _ := values[key].(string)
			value, encode := []byte(text), func(plain []byte) string { return string(plain) }
			if decoded, err := base64.StdEncoding.DecodeString(text); field == "data" && err == nil {
				value, encode = decoded, base64.StdEncoding.EncodeToString
			}
			plain, err := d.data(key, value)
			if err != nil {
				return manifest.Fault(err)
			}
			if left = left || bytes.HasPrefix(plain, []byte(ciphertext)); !bytes.Equal(plain, value) {
				values[key] = encode(plain)
			}
		}
	}
	switch {
	case left && d == nil:
		return manifest.Fault(errors.New("it is encrypted with SOPS; set spec.decryption"))
	case left:
		return manifest.Fault(errors.New("it holds SOPS ciphertext without the metadata to decrypt it; encrypt the whole file with sops"))
	}
	return nil
}
