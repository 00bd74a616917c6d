package source

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	bundleMediaType  = "application/vnd.dev.sigstore.bundle"
	classicSignature = "dev.cosignproject.cosign/signature"
	// largestSignature leaves room for a bundle that attests a bill of materials.
	largestSignature = 16 << 20
	mostSignatures   = 100
)

// storedSignature is a Sigstore bundle, or a classic payload whose signature lies in the annotations.
type storedSignature struct {
	isClassic   bool
	content     []byte
	annotations map[string]string
}

// signatures yields what is stored for a digest: under the tag sha256-….sig, and then as referrers.
func (r Registry) signatures(ctx context.Context, digest v1.Hash) iter.Seq2[storedSignature, error] {
	return func(yield func(storedSignature, error) bool) {
		left := mostSignatures
		// visit yields the signatures of one manifest, and reports whether to go on.
		visit := func(reference name.Reference) bool {
			manifest, err := r.Manifest(ctx, reference)
			if err != nil {
				return isMissing(err) || yield(storedSignature{}, err)
			}
			for _, layer := range manifest.Layers {
				found := storedSignature{isClassic: layer.Annotations[classicSignature] != "", annotations: layer.Annotations}
				if !found.isClassic && !strings.HasPrefix(string(layer.MediaType), bundleMediaType) {
					continue
				}
				if left--; left < 0 {
					yield(found, fmt.Errorf("they are %w of %d; delete some", errLimit, mostSignatures))
					return false
				}
				if found.content, err = r.readBlob(ctx, layer.Digest); !isMissing(err) && !yield(found, err) {
					return false
				}
			}
			return true
		}
		if !visit(r.Tag(digest.Algorithm + "-" + digest.Hex + ".sig")) {
			return
		}
		referrers, err := r.referrers(ctx, digest)
		if err != nil {
			yield(storedSignature{}, err)
		}
		// Registries often list a wrong artifact type, so the layers decide.
		for _, referrer := range referrers {
			if !visit(r.Digest(referrer.Digest.String())) {
				return
			}
		}
	}
}

func (r Registry) referrers(ctx context.Context, digest v1.Hash) ([]v1.Descriptor, error) {
	index, err := remote.Referrers(r.Digest(digest.String()), append(r.options, remote.WithContext(ctx))...)
	if err != nil {
		return nil, err
	}
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	return list.Manifests, nil
}

func (r Registry) readBlob(ctx context.Context, digest v1.Hash) ([]byte, error) {
	blob, err := r.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(limit(blob, largestSignature))
}

func isMissing(err error) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && refusal.StatusCode == http.StatusNotFound
}

// asBundle checks that a classic payload names the digest, and writes its signature as a bundle over that payload.
func (s storedSignature) asBundle(digest v1.Hash, keyless, witnessed bool) ([]byte, error) {
	type object = map[string]any
	var payload struct {
		Critical struct {
			Image map[string]string `json:"image"`
		} `json:"critical"`
	}
	if json.Unmarshal(s.content, &payload) != nil || payload.Critical.Image["docker-manifest-digest"] != digest.String() {
		return nil, errors.New("it is the signature of something else")
	}
	material := object{"publicKey": object{}}
	if keyless {
		leaf, _ := pem.Decode([]byte(s.annotations["dev.sigstore.cosign/certificate"]))
		if leaf == nil {
			return nil, errors.New("it has no certificate")
		}
		material = object{"x509CertificateChain": object{"certificates": []object{{"rawBytes": leaf.Bytes}}}}
	}
	// A witness that cannot be read is left out, and the verifier then misses it.
	var stamp struct{ SignedRFC3161Timestamp []byte }
	if witnessed && json.Unmarshal([]byte(s.annotations["dev.sigstore.cosign/rfc3161timestamp"]), &stamp) == nil {
		material["timestampVerificationData"] = object{"rfc3161Timestamps": []object{{"signedTimestamp": stamp.SignedRFC3161Timestamp}}}
	}
	if entry := logEntry(s.annotations["dev.sigstore.cosign/bundle"]); witnessed && entry != nil {
		material["tlogEntries"] = []object{entry}
	}
	sum := sha256.Sum256(s.content)
	return json.Marshal(object{
		"mediaType": bundleMediaType + "+json;version=0.1", "verificationMaterial": material,
		"messageSignature": object{"messageDigest": object{"algorithm": "SHA2_256", "digest": sum[:]}, "signature": s.annotations[classicSignature]},
	})
}

// logEntry turns Rekor's receipt into an entry of a bundle, or into nil.
func logEntry(text string) map[string]any {
	var receipt struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	var body struct{ Kind, APIVersion string }
	if json.Unmarshal([]byte(text), &receipt) != nil || json.Unmarshal(receipt.Payload.Body, &body) != nil {
		return nil
	}
	return map[string]any{
		"logIndex": receipt.Payload.LogIndex, "integratedTime": receipt.Payload.IntegratedTime, "canonicalizedBody": receipt.Payload.Body,
		"logId":            map[string]any{"keyId": unhex(receipt.Payload.LogID)},
		"kindVersion":      map[string]any{"kind": body.Kind, "version": body.APIVersion},
		"inclusionPromise": map[string]any{"signedEntryTimestamp": receipt.SignedEntryTimestamp},
	}
}
