package alert

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/notification-controller/api/v1beta3"
)

// provider is a Provider with what its Secret adds.
type provider struct {
	kind, channel, username string
	address                 *url.URL
	token, password         string
	headers                 map[string]string
	// statusID names the commit status.
	statusID string
}

// request is one call to a service.
type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// judge, if set, finds a failure that the service reports with a status of success. It returns a status for that, or 0.
	judge func(body []byte) (status int, why string)
}

// fields is a JSON object in a service's own shape.
type fields = map[string]any

func post[T any](address *url.URL, payload T) request {
	body, _ := json.Marshal(payload) // text and numbers always encode
	return request{method: http.MethodPost, url: address, header: http.Header{"Content-Type": {"application/json"}}, body: body}
}

// with sets a header, unless its value is "".
func (r request) with(name, prefix, value string) request {
	if value != "" {
		r.header.Set(name, prefix+value)
	}
	return r
}

func (r request) bearer(token string) request { return r.with("Authorization", "Bearer ", token) }

func (r request) basic(user, password string) request {
	if user == "" || password == "" {
		return r
	}
	return r.with("Authorization", "Basic ", base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// service is one type of Provider.
type service struct {
	word func(provider, Event) ([]request, error)
	// needs lists what it cannot do without, besides an address.
	needs []string
	// address is the one to use if the Provider has none.
	address string
	// commits is set if it shows commit statuses, and raw if it gets every event as it is.
	commits, raw bool
}

var services = map[string]service{
	v1beta3.GenericProvider:      {word: generic, raw: true},
	v1beta3.GenericHMACProvider:  {word: generic, raw: true, needs: []string{"token"}},
	v1beta3.SlackProvider:        {word: slack},
	v1beta3.MSTeamsProvider:      {word: teams},
	v1beta3.DiscordProvider:      {word: discord},
	v1beta3.GoogleChatProvider:   {word: googleChat},
	v1beta3.TelegramProvider:     {word: telegram, needs: []string{"token", "channel"}, address: "https://api.telegram.org"},
	v1beta3.Matrix:               {word: matrix, needs: []string{"token", "channel"}},
	v1beta3.PagerDutyProvider:    {word: pagerDuty, needs: []string{"channel"}},
	v1beta3.OpsgenieProvider:     {word: opsgenie, needs: []string{"token"}},
	v1beta3.AlertManagerProvider: {word: alertmanager},
	v1beta3.GrafanaProvider:      {word: grafana},
	v1beta3.GitHubProvider:       {word: gitHub, commits: true, needs: []string{"token"}},
	v1beta3.GitLabProvider:       {word: gitLab, commits: true, needs: []string{"token"}},
	v1beta3.GiteaProvider:        {word: gitea, commits: true, needs: []string{"token"}},
	v1beta3.BitbucketProvider:    {word: bitbucket, commits: true, needs: []string{"token"}},
}

var releaseSuccesses = []string{helmv2.InstallSucceededReason, helmv2.UpgradeSucceededReason, helmv2.TestSucceededReason}

// takes reports whether the service has any use for the event.
func (s service) takes(e Event) bool {
	update := e.Metadata[CommitStatus] != ""
	if s.commits {
		return e.commit() != "" && (update || e.Severity == Error || e.Well || slices.Contains(releaseSuccesses, e.Reason))
	}
	return s.raw || !update
}

func (s service) requests(p provider, e Event) ([]request, error) {
	for _, need := range s.needs {
		if need == "token" && p.token == "" {
			return nil, errors.New("it has no token; put one into the Secret of spec.secretRef")
		} else if need == "channel" && p.channel == "" {
			return nil, errors.New("it has no spec.channel; set one")
		}
	}
	return s.word(p, e)
}

// at returns the address with another path, and no query.
func at(address *url.URL, parts ...string) *url.URL {
	moved := &url.URL{Scheme: address.Scheme, Host: address.Host}
	return below(moved, parts...)
}

// below adds to the path of an address. Each part is one segment, whatever it holds.
func below(address *url.URL, parts ...string) *url.URL {
	deeper := *address
	deeper.Path, deeper.RawPath = strings.TrimSuffix(address.Path, "/"), strings.TrimSuffix(address.EscapedPath(), "/")
	for _, part := range parts {
		deeper.Path, deeper.RawPath = deeper.Path+"/"+part, deeper.RawPath+"/"+url.PathEscape(part)
	}
	return &deeper
}

func generic(p provider, e Event) ([]request, error) {
	r := post(p.address, e).with("Gotk-Component", "", e.ReportingController)
	for name, value := range p.headers {
		r.header.Set(name, value)
	}
	if p.kind == v1beta3.GenericHMACProvider {
		signer := hmac.New(sha256.New, []byte(p.token))
		signer.Write(r.body)
		r.header.Set("X-Signature", "sha256="+hex.EncodeToString(signer.Sum(nil)))
	}
	return []request{r}, nil
}
