// Package ocitest puts artifacts and cosign signatures into a registry, for tests.
package ocitest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Media types of layers.
const (
	FluxLayer   = "application/vnd.cncf.flux.content.v1.tar+gzip"
	BundleLayer = "application/vnd.dev.sigstore.bundle.v0.3+json"
)

// UserAgent marks the requests of this package.
const UserAgent = "ocitest"

// Must panics on an error that only a broken test can cause.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Archive packs files as a tar.gz.
func Archive(files fs.FS) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	Must(0, archive.AddFS(files))
	Must(0, archive.Close())
	Must(0, zipped.Close())
	return out.Bytes()
}

// Layer is one blob of an artifact.
func Layer(mediaType string, content []byte, annotations map[string]string) mutate.Addendum {
	return mutate.Addendum{Layer: static.NewLayer(content, types.MediaType(mediaType)), Annotations: annotations}
}

// Repository is an address like 127.0.0.1:5000/team/app.
type Repository string

func artifact(layers ...mutate.Addendum) v1.Image {
	return Must(mutate.Append(mutate.MediaType(empty.Image, types.OCIManifestSchema1), layers...))
}

func (r Repository) name() name.Repository { return Must(name.NewRepository(string(r), name.Insecure)) }

// Push stores an artifact under a tag, and returns its digest.
func (r Repository) Push(tag string, layers ...mutate.Addendum) (v1.Hash, error) {
	image := artifact(layers...)
	return Must(image.Digest()), remote.Write(r.name().Tag(tag), image, remote.WithUserAgent(UserAgent))
}

// Resolve returns the digest of a tag.
func (r Repository) Resolve(tag string) (v1.Hash, error) {
	found, err := remote.Get(r.name().Tag(tag), remote.WithUserAgent(UserAgent))
	if err != nil {
		return v1.Hash{}, err
	}
	return found.Digest, nil
}

// Sign stores classic signatures for a digest, in place of any that it had.
func (r Repository) Sign(digest v1.Hash, signatures ...mutate.Addendum) error {
	_, err := r.Push("sha256-"+digest.Hex+".sig", signatures...)
	return err
}

// Attach stores a Sigstore bundle as a referrer of a digest.
func (r Repository) Attach(digest v1.Hash, bundle []byte) error {
	image := mutate.Subject(artifact(Layer(BundleLayer, bundle, nil)), v1.Descriptor{MediaType: types.OCIManifestSchema1, Digest: digest}).(v1.Image)
	return remote.Write(r.name().Digest(Must(image.Digest()).String()), image, remote.WithUserAgent(UserAgent))
}

// Key signs as cosign does.
type Key struct{ *ecdsa.PrivateKey }

// NewKey makes a key of cosign's default type.
func NewKey() Key { return Key{Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))} }

// PEM returns the content of cosign.pub.
func (k Key) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: Must(x509.MarshalPKIXPublicKey(k.Public()))})
}

func (k Key) sign(message []byte) string {
	sum := sha256.Sum256(message)
	return base64.StdEncoding.EncodeToString(Must(ecdsa.SignASN1(rand.Reader, k.PrivateKey, sum[:])))
}

// SignatureKey is the annotation that holds a classic signature.
const SignatureKey = "dev.cosignproject.cosign/signature"

// Classic returns a layer for [Repository.Sign].
func (k Key) Classic(digest v1.Hash) mutate.Addendum {
	payload := fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":""},"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"},"optional":null}`, digest)
	return Layer("application/vnd.dev.cosign.simplesigning.v1+json", payload, map[string]string{SignatureKey: k.sign(payload)})
}

// Statement is what cosign signs in a bundle.
func Statement(digest v1.Hash) []byte {
	return fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{"sha256":%q}}],"predicateType":"https://sigstore.dev/cosign/sign/v1","predicate":{}}`, digest.Hex)
}

// Bundle returns a bundle for [Repository.Attach].
func (k Key) Bundle(digest v1.Hash) []byte {
	const kind = "application/vnd.in-toto+json"
	type object = map[string]any
	statement := Statement(digest)
	signed := k.sign(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(kind), kind, len(statement), statement))
	return Must(json.Marshal(object{
		"mediaType": BundleLayer, "verificationMaterial": object{"publicKey": object{"hint": "key"}},
		"dsseEnvelope": object{"payloadType": kind, "payload": statement, "signatures": []object{{"sig": signed}}},
	}))
}
