package source

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"google.golang.org/protobuf/encoding/protojson"

	"holdfast/internal/source/ocitest"
)

const testIssuer, testSubject = "https://issuer.example.com", "ci@example.com"

// testSigstore is a certificate authority, a log and a timestamp authority.
type testSigstore struct{ *ca.VirtualSigstore }

func newTestSigstore() testSigstore { return testSigstore{ocitest.Must(ca.NewVirtualSigstore())} }

func (s testSigstore) root(withLog, withCT bool) []byte {
	logs := func(all map[string]*root.TransparencyLog, wanted bool) map[string]*root.TransparencyLog {
		for id, log := range all {
			if log.ID = unhex(id); !wanted {
				delete(all, id)
			}
		}
		return all
	}
	trusted := ocitest.Must(root.NewTrustedRoot(root.TrustedRootMediaType01, s.FulcioCertificateAuthorities(),
		logs(s.CTLogs(), withCT), s.TimestampingAuthorities(), logs(s.RekorLogs(), withLog)))
	return ocitest.Must(trusted.MarshalJSON())
}

// logged adds the log's receipt to a classic signature.
func (s testSigstore) logged(layer mutate.Addendum, signer []byte, at time.Time) mutate.Addendum {
	sum := sha256.Sum256(ocitest.Must(io.ReadAll(ocitest.Must(layer.Layer.Compressed()))))
	body := fmt.Appendf(nil, `{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{"data":{"hash":{"algorithm":"sha256","value":"%x"}},"signature":{"content":%q,"publicKey":{"content":%q}}}}`,
		sum, layer.Annotations[ocitest.SignatureKey], base64.StdEncoding.EncodeToString(signer))
	payload := tlog.RekorPayload{Body: base64.StdEncoding.EncodeToString(body), IntegratedTime: at.Unix(), LogIndex: 7, LogID: ocitest.Must(s.RekorLogID())}
	receipt := map[string]any{"SignedEntryTimestamp": ocitest.Must(s.RekorSignPayload(payload)), "Payload": payload}
	layer.Annotations["dev.sigstore.cosign/bundle"] = string(ocitest.Must(json.Marshal(receipt)))
	return layer
}

// classic returns a keyless signature that was logged after a delay, or with a negative one, only stamped.
func (s testSigstore) classic(digest v1.Hash, delay time.Duration) mutate.Addendum {
	leaf, key, err := s.GenerateLeafCert(testSubject, testIssuer)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ocitest.Must(leaf, err).Raw})
	layer := ocitest.Key{PrivateKey: key.(*ecdsa.PrivateKey)}.Classic(digest)
	layer.Annotations["dev.sigstore.cosign/certificate"] = string(cert)
	if delay >= 0 {
		return s.logged(layer, cert, time.Now().Add(delay))
	}
	stamp := ocitest.Must(s.TimestampResponse(ocitest.Must(base64.StdEncoding.DecodeString(layer.Annotations[ocitest.SignatureKey]))))
	layer.Annotations["dev.sigstore.cosign/rfc3161timestamp"] = string(ocitest.Must(json.Marshal(map[string]any{"SignedRFC3161Timestamp": stamp})))
	return layer
}

func (s testSigstore) bundle(digest v1.Hash) []byte {
	type object = map[string]any
	entity := ocitest.Must(s.AttestHashedRekordV2(testSubject, testIssuer, ocitest.Statement(digest)))
	entry := ocitest.Must(protojson.Marshal(ocitest.Must(entity.TlogEntries())[0].TransparencyLogEntry()))
	return ocitest.Must(json.Marshal(object{
		"mediaType": ocitest.BundleLayer, "dsseEnvelope": ocitest.Must(entity.SignatureContent()).EnvelopeContent().RawEnvelope(),
		"verificationMaterial": object{
			"certificate":               object{"rawBytes": ocitest.Must(entity.VerificationContent()).Certificate().Raw},
			"tlogEntries":               []json.RawMessage{entry},
			"timestampVerificationData": object{"rfc3161Timestamps": []object{{"signedTimestamp": ocitest.Must(entity.Timestamps())[0]}}},
		},
	}))
}

func TestCosign(t *testing.T) {
	probe := newTestRegistry(t)
	digest, other := probe.push("latest"), probe.push("other")
	key, stranger, ours, theirs := ocitest.NewKey(), ocitest.NewKey(), newTestSigstore(), newTestSigstore()
	keys := map[string][]byte{"a.pub": ocitest.NewKey().PEM(), "b.pub": key.PEM(), "c.pub": ocitest.NewKey().PEM()}
	byKey, trusted := Cosign{Keys: keys}, ours.root(true, false)
	as := func(issuer, subject string) Cosign {
		return Cosign{Root: trusted, Identities: []sourcev1.OIDCIdentityMatch{{Issuer: ".*", Subject: "^nobody$"}, {Issuer: issuer, Subject: subject}}}
	}
	keyless := as(`^https://issuer\.example\.com$`, "^ci@")
	borrowed := ours.classic(digest, 0)
	borrowed.Annotations[ocitest.SignatureKey] = stranger.Classic(digest).Annotations[ocitest.SignatureKey]
	const good, bad = "latest", "!is trusted"
	for name, c := range map[string]struct {
		trust  Cosign
		stored []any
		want   string
	}{
		"unsigned":                  {byKey, nil, "!has no signature"},
		"classic":                   {byKey, []any{stranger.Classic(digest), key.Classic(digest)}, good},
		"bundle":                    {byKey, []any{stranger.Classic(digest), []byte("{}"), key.Bundle(digest)}, good},
		"another key":               {byKey, []any{stranger.Classic(digest), stranger.Bundle(digest)}, bad},
		"another digest":            {byKey, []any{key.Classic(other), key.Bundle(other)}, "!something else"},
		"keyless for a key":         {Cosign{Keys: keys, Root: trusted}, []any{ours.classic(digest, 0), ours.bundle(digest)}, bad},
		"broken key":                {Cosign{Keys: map[string][]byte{"x.pub": nil}}, []any{key.Classic(digest)}, "!x.pub is not"},
		"key in the log":            {Cosign{Keys: keys, Root: trusted}, []any{ours.logged(key.Classic(digest), key.PEM(), time.Now())}, good},
		"key not in the log":        {Cosign{Keys: keys, Root: trusted}, []any{key.Classic(digest), key.Bundle(digest)}, bad},
		"nobody trusted":            {Cosign{}, []any{key.Classic(digest)}, "!need a trusted_root.json"},
		"broken root":               {Cosign{Keys: keys, Root: []byte("{")}, []any{key.Classic(digest)}, "!not a Sigstore trusted root"},
		"keyless classic":           {keyless, []any{ours.classic(digest, 0)}, good},
		"keyless bundle":            {keyless, []any{ours.bundle(digest)}, good},
		"any identity":              {Cosign{Root: trusted}, []any{ours.bundle(digest)}, good},
		"another subject":           {as(".*", "^dev@"), []any{ours.classic(digest, 0), ours.bundle(digest)}, bad},
		"another issuer":            {as("other", "^ci@"), []any{ours.classic(digest, 0), ours.bundle(digest)}, bad},
		"broken pattern":            {as("(", ".*"), []any{ours.bundle(digest)}, "!matchOIDCIdentity[1]"},
		"another root":              {Cosign{Root: trusted}, []any{theirs.classic(digest, 0), theirs.bundle(digest)}, bad},
		"keyless of another digest": {keyless, []any{ours.classic(other, 0), ours.bundle(other)}, bad},
		"a key for keyless":         {Cosign{Root: trusted}, []any{key.Classic(digest), key.Bundle(digest)}, bad},
		"borrowed certificate":      {keyless, []any{borrowed}, bad},
		"logged after expiry":       {keyless, []any{ours.classic(digest, 30*time.Minute)}, bad},
		"stamped but not logged":    {keyless, []any{ours.classic(digest, -1)}, bad},
		"stamped, root has no log":  {Cosign{Root: ours.root(false, false)}, []any{ours.classic(digest, -1)}, good},
		"certificate not in CT log": {Cosign{Root: ours.root(true, true)}, []any{ours.bundle(digest)}, "!signed certificate timestamp"},
	} {
		for _, hasReferrers := range []bool{true, false} {
			t.Run(fmt.Sprint(name, "/referrers=", hasReferrers), func(t *testing.T) {
				r := newTestRegistry(t, registry.WithReferrersSupport(hasReferrers))
				r.push("latest")
				var layers []mutate.Addendum
				for _, stored := range c.stored {
					if bundle, isBundle := stored.([]byte); isBundle {
						ocitest.Must(0, r.Attach(digest, bundle))
					} else {
						layers = append(layers, stored.(mutate.Addendum))
						ocitest.Must(0, r.Sign(digest, layers...))
					}
				}
				o := r.source()
				o.Verify = c.trust.Verify
				got, err := pullOCI(t, o)
				if wantPulled(t, pulled(got, err), c.want); err != nil && !errors.Is(err, ErrVerification) {
					t.Errorf("%v is not a failed verification", err)
				}
			})
		}
	}
}

func TestCosignDoesNotFailOpen(t *testing.T) {
	r, key := newTestRegistry(t), ocitest.NewKey()
	digest := r.push("latest")
	ocitest.Must(0, r.Sign(digest, key.Classic(digest)))
	for status, want := range map[int]string{500: "!answers 500", 403: "!access denied", 404: "!has no signature", 429: "!fewer requests"} {
		o := r.behind(func(w http.ResponseWriter, q *http.Request) {
			if strings.HasSuffix(q.URL.Path, ".sig") {
				w.WriteHeader(status)
				return
			}
			r.ServeHTTP(w, q)
		})
		o.Verify = Cosign{Keys: map[string][]byte{"cosign.pub": key.PEM()}}.Verify
		wantPulled(t, pulled(pullOCI(t, o)), want)
	}
}

func TestCosignPullsWhatItVerified(t *testing.T) {
	r, key := newTestRegistry(t), ocitest.NewKey()
	digest := r.push("latest")
	ocitest.Must(0, r.Sign(digest, key.Classic(digest)))
	o := r.behind(func(w http.ResponseWriter, q *http.Request) {
		if strings.HasSuffix(q.URL.Path, ".sig") {
			ocitest.Must(r.Push("latest", ocitest.Layer(ocitest.FluxLayer, archiveOfNames("unsigned"), nil)))
		}
		r.ServeHTTP(w, q)
	})
	o.Verify = Cosign{Keys: map[string][]byte{"cosign.pub": key.PEM()}}.Verify
	wantPulled(t, pulled(pullOCI(t, o)), "latest")
	wantPulled(t, pulled(pullOCI(t, o)), "!has no signature")
}
