package webhook

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	notificationv1 "github.com/fluxcd/notification-controller/api/v1"

	"holdfast/internal/watch"
)

// serve returns a way to call a Receiver that has no resources, and so needs no cluster.
func serve(t *testing.T, spec notificationv1.ReceiverSpec) func(body string, header ...string) int {
	t.Helper()
	hook, err := NewHook(&notificationv1.Receiver{Spec: spec}, map[string][]byte{"token": []byte("key")})
	if err != nil {
		t.Fatal(err)
	}
	server := &Server{Count: func(int) {}}
	server.Open(&watch.API{})
	server.Serve(hook.Path(), hook)
	return func(body string, header ...string) int {
		request, response := httptest.NewRequest(http.MethodPost, hook.Path(), strings.NewReader(body)), httptest.NewRecorder()
		for i := 0; i < len(header); i += 2 {
			request.Header.Set(header[i], header[i+1])
		}
		server.ServeHTTP(response, request)
		return response.Code
	}
}

func TestCallersAreAuthenticated(t *testing.T) {
	// These are the well-known HMACs of this text under the key "key".
	const body, bySHA1 = "The quick brown fox jumps over the lazy dog", "de7c9b85b8b78aa6bc8a7a36f70a90701c9db4d9"
	const bySHA256 = "sha256=f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8"
	for kind, proof := range map[string][2]string{
		"github": {"X-Hub-Signature-256", bySHA256}, "bitbucket": {"X-Hub-Signature", bySHA256}, "generic-hmac": {"X-Signature", "sha1=" + bySHA1},
		"nexus": {"X-Nexus-Webhook-Signature", bySHA1}, "gitlab": {"X-Gitlab-Token", "key"}, "harbor": {"Authorization", "key"},
	} {
		call := serve(t, notificationv1.ReceiverSpec{Type: kind})
		if got := call(body, proof[0], proof[1]); got != http.StatusOK {
			t.Errorf("%s answers %d to an authentic call", kind, got)
		}
		for _, forged := range []string{"", "sha256=", "md5=00", proof[1][:len(proof[1])-2], proof[1] + "00"} {
			if got := call(body, proof[0], forged); got != http.StatusBadRequest {
				t.Errorf("%s answers %d to %q", kind, got, forged)
			}
		}
		if got := call(body+"!", proof[0], proof[1]); proof[1] != "key" && got != http.StatusBadRequest {
			t.Errorf("%s answers %d to another body", kind, got)
		}
	}
	if got := serve(t, notificationv1.ReceiverSpec{Type: "unheard-of"})(body); got != http.StatusBadRequest {
		t.Errorf("an unknown type answers %d", got)
	}
}

func TestSizeAndRateAreCapped(t *testing.T) {
	call := serve(t, notificationv1.ReceiverSpec{Type: "gitlab", Events: []string{"Push Hook"}})
	authentic := []string{"X-Gitlab-Token", "key", "X-Gitlab-Event", "push hook"}
	for range 2 * burst {
		call("", "X-Gitlab-Token", "guess")
	}
	if got := [...]int{call(strings.Repeat("x", largestBody+1), authentic...), call("", authentic[:2]...), call("", authentic...)}; got != [...]int{413, 400, 200} {
		t.Errorf("a large call, another event and a good one give %v", got)
	}
	for i := 0; call("", authentic...) != http.StatusTooManyRequests; i++ {
		if i > 100*burst {
			t.Fatal("there is no limit")
		}
	}
}

func TestIDTokens(t *testing.T) {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	stranger, _ := rsa.GenerateKey(rand.Reader, 2048)
	issuing := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "a", Algorithm: oidc.RS256}}}
	server := httptest.NewServer(issuing)
	defer server.Close()
	issuing.SetIssuer(server.URL)
	call := serve(t, notificationv1.ReceiverSpec{Type: "generic-oidc", OIDCProviders: []notificationv1.OIDCProvider{{
		IssuerURL: server.URL, Variables: []notificationv1.OIDCVariable{{Name: "parts", Expression: "claims.sub.split('/')"}},
		Validations: []notificationv1.OIDCValidation{{Expression: "vars.parts[0] == 'team'", Message: "another team"}},
	}}})
	for i, test := range []struct {
		signer            *rsa.PrivateKey
		audience, subject string
		life              time.Duration
		want              int
	}{
		{key, "notification-controller", "team/a", time.Hour, 200},
		{key, "notification-controller", "other/a", time.Hour, 400},
		{key, "other", "team/a", time.Hour, 400},
		{key, "notification-controller", "team/a", -time.Hour, 400},
		{stranger, "notification-controller", "team/a", time.Hour, 400},
	} {
		claims := fmt.Sprintf(`{"iss":%q,"aud":%q,"sub":%q,"exp":%d}`, server.URL, test.audience, test.subject, time.Now().Add(test.life).Unix())
		if got := call("", "Authorization", "Bearer "+oidctest.SignIDToken(test.signer, "a", oidc.RS256, claims)); got != test.want {
			t.Errorf("case %d gives %d", i, got)
		}
	}
}

// brokenCall is a call whose body breaks off, and the writer of its answer.
type brokenCall struct {
	*httptest.ResponseRecorder
	deadline time.Time
	read     bool
}

func (c *brokenCall) Read([]byte) (int, error) {
	c.read = true
	return 0, io.ErrUnexpectedEOF
}

func (c *brokenCall) SetReadDeadline(deadline time.Time) error {
	c.deadline = deadline
	return nil
}

func TestAStrangersBodyIsNotWaitedFor(t *testing.T) {
	for i, test := range []struct {
		kind, beyondPath, token string
		read                    bool
		want                    int
	}{
		{"generic-oidc", "", "", false, 400},
		{"gitlab", "", "guess", false, 400},
		{"github", "", "", false, 400},
		{"gitlab", "", "key", true, 400},
		{"generic", "/unknown", "", false, 404},
	} {
		hook, _ := NewHook(&notificationv1.Receiver{Spec: notificationv1.ReceiverSpec{Type: test.kind}}, map[string][]byte{"token": []byte("key")})
		server := &Server{Count: func(int) {}}
		server.Open(&watch.API{})
		server.Serve(hook.Path(), hook)
		call := &brokenCall{ResponseRecorder: httptest.NewRecorder()}
		request := httptest.NewRequest(http.MethodPost, hook.Path()+test.beyondPath, call)
		request.Header.Set("X-Gitlab-Token", test.token)
		if server.ServeHTTP(call, request); call.Code != test.want || call.read != test.read || call.deadline.IsZero() {
			t.Errorf("case %d gives %d, reads the body: %t, and has the deadline %s", i, call.Code, call.read, call.deadline)
		}
	}
	if got := serve(t, notificationv1.ReceiverSpec{Type: "github"})(strings.Repeat("x", largestBody+1), "X-Hub-Signature-256", "sha256=00"); got != 413 {
		t.Errorf("a large body with a signature gives %d", got)
	}
}
