package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// tokenMargin is how long a token must still last for a fetch to start with it.
const tokenMargin = 10 * time.Minute

// GitHubApp logs in as an installation of an app, which is named by its ID or by its owner.
type GitHubApp struct {
	ID, InstallationID, Owner, PrivateKey, BaseURL string
}

type appToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires_at"`
}

// appTokens is keyed by the private key too, so only a Secret that could get a token is given one.
// The zero value is ready.
type appTokens struct {
	mu    sync.Mutex
	byApp map[GitHubApp]appToken
}

func (t *appTokens) get(app GitHubApp) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.byApp, func(_ GitHubApp, token appToken) bool { return time.Until(token.Expires) < tokenMargin })
	return t.byApp[app].Token
}

func (t *appTokens) put(app GitHubApp, token appToken) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byApp == nil {
		t.byApp = map[GitHubApp]appToken{}
	}
	t.byApp[app] = token
}

func (t *appTokens) drop(app GitHubApp) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byApp, app)
}

// Token returns the installation's token. Access is that of the repository.
func (a GitHubApp) Token(ctx context.Context, f *Fetcher, access Access, repository *url.URL) (string, error) {
	if token := f.tokens.get(a); token != "" {
		return token, nil
	}
	api, err := a.api(f, access, repository)
	if err != nil {
		return "", err
	}
	installation := a.InstallationID
	if installation == "" {
		if installation, err = api.installationOf(ctx, a.Owner); err != nil {
			return "", err
		}
	}
	var token appToken
	if err := api.call(ctx, http.MethodPost, &token, "app", "installations", installation, "access_tokens"); err != nil {
		return "", err
	}
	if token.Token == "" {
		return "", fmt.Errorf("%w: %s gave no token; correct githubAppBaseURL", ErrAccess, shown(api.base))
	}
	f.tokens.put(a, token)
	return token.Token, nil
}

// gitHubAPI calls GitHub as the app itself.
type gitHubAPI struct {
	base   *url.URL
	client *http.Client
}

func (a GitHubApp) api(f *Fetcher, access Access, repository *url.URL) (*gitHubAPI, error) {
	if a.ID == "" || (a.InstallationID == "") == (a.Owner == "") {
		return nil, fmt.Errorf("%w: provider github needs a Secret with githubAppID, and with either githubAppInstallationID or githubAppInstallationOwner; correct spec.secretRef or the Secret", ErrAccess)
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(a.PrivateKey))
	if err != nil {
		return nil, fmt.Errorf("%w: githubAppPrivateKey is not an RSA key in PEM; correct the Secret", ErrAccess)
	}
	base, err := parseHTTP(cmp.Or(a.BaseURL, "https://api.github.com"), &Access{})
	if err != nil {
		return nil, fmt.Errorf("%w: githubAppBaseURL is not an https:// URL; correct the Secret", ErrAccess)
	}
	// GitHub allows ten minutes, and its clock may differ from ours.
	now, own := time.Now(), Access{CA: access.CA, Proxy: access.Proxy}
	claims := jwt.RegisteredClaims{Issuer: a.ID, IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute))}
	if own.BearerToken, err = jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key); err != nil {
		return nil, fmt.Errorf("%w: cannot sign with githubAppPrivateKey: %w; correct the Secret", ErrAccess, err)
	}
	if sameHost(base, repository) {
		own.Cert, own.Key = access.Cert, access.Key
	}
	transport, err := f.transport(own, base)
	return &gitHubAPI{base, &http.Client{Transport: transport}}, err
}

var errNotInstalled = fmt.Errorf("%w: the GitHub App has no such installation; install it, or correct the Secret", ErrAccess)

func (api *gitHubAPI) installationOf(ctx context.Context, owner string) (string, error) {
	var found struct{ ID int64 }
	err := api.call(ctx, http.MethodGet, &found, "orgs", owner, "installation")
	if errors.Is(err, errNotInstalled) {
		err = api.call(ctx, http.MethodGet, &found, "users", owner, "installation")
	}
	return strconv.FormatInt(found.ID, 10), err
}

func (api *gitHubAPI) call(ctx context.Context, method string, answer any, path ...string) error {
	address := api.base.JoinPath(path...)
	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return explain(shown(address), err)
	}
	request.Header.Set("Accept", "application/vnd.github+json")
	response, err := api.client.Do(request)
	if err != nil {
		return explain(shown(address), err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated:
		if err = json.NewDecoder(limit(response.Body, 16<<20)).Decode(answer); err == nil {
			return nil
		}
	case http.StatusNotFound:
		return fmt.Errorf("%s: %w", shown(address), errNotInstalled)
	case http.StatusUnauthorized, http.StatusForbidden:
		err = ErrAccess
	default:
		err = fmt.Errorf("it answers %s", response.Status)
	}
	return explain(shown(address), err)
}
