package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	notificationv1 "github.com/fluxcd/notification-controller/api/v1"

	"holdfast/internal/health"
)

// issuer is someone whose ID tokens a Receiver takes, on conditions.
type issuer struct {
	url, audience string
	variables     []rule
	validations   []rule

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
}

// rule is a variable with its name, or a validation with its message.
type rule struct {
	label      string
	expression *health.Expression
}

const google = "https://accounts.google.com"

func issuersOf(spec notificationv1.ReceiverSpec, secret map[string][]byte) (issuers []*issuer, err error) {
	providers := spec.OIDCProviders
	if spec.Type == notificationv1.GCRReceiver {
		email, audience := string(secret["email"]), string(secret["audience"])
		if email == "" || audience == "" {
			return nil, errors.New("its Secret needs the email of the pushing account, and the audience; add both")
		}
		providers = []notificationv1.OIDCProvider{{IssuerURL: google, Audience: audience, Validations: []notificationv1.OIDCValidation{
			{Expression: fmt.Sprintf("claims.email_verified == true && claims.email == %q", email), Message: "the token is of another account"},
		}}}
	}
	compile := func(label, text string) rule {
		expression, invalid := health.Compile(text)
		err = cmp.Or(err, invalid)
		return rule{label, expression}
	}
	for i, provider := range providers {
		from := &issuer{url: provider.IssuerURL, audience: provider.GetAudience()}
		for _, variable := range provider.Variables {
			from.variables = append(from.variables, compile(variable.Name, variable.Expression))
		}
		for _, validation := range provider.Validations {
			from.validations = append(from.validations, compile(validation.Message, validation.Expression))
		}
		if issuers = append(issuers, from); err != nil {
			return nil, fmt.Errorf("spec.oidcProviders[%d]: %w", i, err)
		}
	}
	return issuers, nil
}

// identify returns the claims of a token that one of the issuers has signed.
func (h *Hook) identify(ctx context.Context, token string) (claims map[string]any, err error) {
	if err = errUnauthentic; strings.Count(token, ".") != 2 {
		return nil, err
	}
	for _, from := range h.issuers {
		if claims, err = from.verify(ctx, token); err == nil {
			return claims, from.validate(claims)
		}
	}
	return nil, err
}

func (i *issuer) verify(ctx context.Context, token string) (claims map[string]any, err error) {
	verifier, err := i.discover(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the keys of %s: %.200w", i.url, err)
	}
	verified, err := verifier.Verify(ctx, token)
	if err != nil {
		return nil, fmt.Errorf("%w: %.200w", errUnauthentic, err)
	}
	return claims, verified.Claims(&claims)
}

func (i *issuer) discover(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.verifier == nil {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: 10 * time.Second}), i.url)
		if err != nil {
			return nil, err
		}
		i.verifier = provider.Verifier(&oidc.Config{ClientID: i.audience})
	}
	return i.verifier, nil
}

func (i *issuer) validate(claims map[string]any) (err error) {
	vars := map[string]any{}
	known := map[string]any{"claims": claims, "vars": vars}
	for _, variable := range i.variables {
		if vars[variable.label], err = variable.expression.Value(known); err != nil {
			return fmt.Errorf("the variable %s: %w", variable.label, err)
		}
	}
	for _, validation := range i.validations {
		if holds, _ := validation.expression.Holds(known); !holds {
			return errors.New(validation.label)
		}
	}
	return nil
}
