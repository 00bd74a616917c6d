package webhook

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"slices"
	"strings"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
)

var errUnauthentic = errors.New("the signature or the token is wrong")

// authenticate parses nothing of the body, and asks for it only to check a signature. For an ID token it returns the claims.
func (h *Hook) authenticate(ctx context.Context, header http.Header, body func() []byte) (map[string]any, error) {
	token, authentic := h.secret["token"], false
	switch h.receiver.Spec.Type {
	case notificationv1.GenericReceiver, notificationv1.DockerHubReceiver, notificationv1.QuayReceiver, notificationv1.ACRReceiver, notificationv1.CDEventsReceiver:
		// These callers cannot sign, so the path is the secret.
		authentic = true
	case notificationv1.GitHubReceiver, notificationv1.BitbucketReceiver:
		authentic = signed(cmp.Or(header.Get("X-Hub-Signature-256"), header.Get("X-Hub-Signature")), token, body)
	case notificationv1.GenericHMACReceiver:
		authentic = signed(header.Get("X-Signature"), token, body)
	case notificationv1.NexusReceiver:
		authentic = signed("sha1="+header.Get("X-Nexus-Webhook-Signature"), token, body)
	case notificationv1.GitLabReceiver:
		authentic = same(header.Get("X-Gitlab-Token"), token)
	case notificationv1.HarborReceiver:
		authentic = same(header.Get("Authorization"), token)
	case notificationv1.GCRReceiver, notificationv1.GenericOIDCReceiver:
		return h.identify(ctx, strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
	}
	if !authentic {
		return nil, errUnauthentic
	}
	return nil, nil
}

var hashes = map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

func signed(signature string, key []byte, body func() []byte) bool {
	name, encoded, _ := strings.Cut(signature, "=")
	given, err := hex.DecodeString(encoded)
	if err != nil || hashes[name] == nil {
		return false
	}
	signer := hmac.New(hashes[name], key)
	signer.Write(body())
	return hmac.Equal(given, signer.Sum(nil))
}

// same compares hashes, so that not even the length shows.
func same(given string, token []byte) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256(token)
	return hmac.Equal(a[:], b[:])
}

var eventHeaders = map[string]string{
	notificationv1.GitHubReceiver: "X-GitHub-Event", notificationv1.BitbucketReceiver: "X-Event-Key",
	notificationv1.GitLabReceiver: "X-Gitlab-Event", notificationv1.CDEventsReceiver: "Ce-Type",
}

// read checks that the event is a wanted one, and returns the payload as a filter sees it.
func (h *Hook) read(header http.Header, body []byte) (map[string]any, error) {
	spec, payload := h.receiver.Spec, map[string]any{}
	if name := eventHeaders[spec.Type]; name != "" && len(spec.Events) > 0 && !slices.ContainsFunc(spec.Events, func(event string) bool { return strings.EqualFold(event, header.Get(name)) }) {
		return nil, fmt.Errorf("the event %.50q is not in spec.events", header.Get(name))
	}
	if spec.Type == notificationv1.GCRReceiver {
		var envelope struct{ Message struct{ Data []byte } }
		if json.Unmarshal(body, &envelope) != nil {
			return nil, errors.New("the body is no Pub/Sub message")
		}
		body = envelope.Message.Data
	}
	filtered := slices.ContainsFunc(h.targets, func(t target) bool { return t.filters != nil })
	if filtered && strings.Contains(header.Get("Content-Type"), "json") && json.Unmarshal(body, &payload) != nil {
		return nil, errors.New("the body is no JSON object")
	}
	return payload, nil
}
