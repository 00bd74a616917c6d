package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Errors that callers tell apart.
var (
	ErrURL          = errors.New("invalid URL")
	ErrAccess       = errors.New("access denied")
	ErrVerification = errors.New("verification failed")
)

// Fetcher is what all fetches share.
type Fetcher struct {
	// CacheDir holds the content of snapshots.
	CacheDir string
	hosts    hosts
	tokens   appTokens
}

// Access says how to reach a source's host.
type Access struct {
	Username, Password, BearerToken string
	// CA adds to the system's roots. All three are PEM.
	CA, Cert, Key []byte
	Proxy         *url.URL
	// Anywhere also sends the credentials to other hosts that the source points to.
	Anywhere bool
}

// transport returns a round tripper that shows its credentials only to origin, and heeds each host's back-off.
func (f *Fetcher) transport(access Access, origin *url.URL) (http.RoundTripper, error) {
	t := &guardedTransport{access: access, origin: origin, hosts: &f.hosts}
	var err error
	if t.own, err = access.Transport(); err != nil {
		return nil, err
	}
	access.Cert, access.Key = nil, nil
	t.foreign, err = access.Transport()
	return t, err
}

// Transport returns a round tripper with the certificates and the proxy, and no credentials.
func (a Access) Transport() (http.RoundTripper, error) {
	if a.CA == nil && a.Cert == nil && a.Key == nil && a.Proxy == nil {
		return http.DefaultTransport, nil
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	// It serves one fetch, and nobody closes it.
	base.IdleConnTimeout, base.TLSClientConfig = 5*time.Second, &tls.Config{}
	if a.Proxy != nil {
		base.Proxy = http.ProxyURL(a.Proxy)
	}
	if a.CA != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(a.CA) {
			return nil, fmt.Errorf("%w: ca.crt holds no PEM certificate; correct the Secret", ErrAccess)
		}
		base.TLSClientConfig.RootCAs = roots
	}
	if a.Cert != nil || a.Key != nil {
		pair, err := tls.X509KeyPair(a.Cert, a.Key)
		if err != nil {
			return nil, fmt.Errorf("%w: tls.crt and tls.key are not a PEM certificate and its key; correct the Secret", ErrAccess)
		}
		base.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	return base, nil
}

type guardedTransport struct {
	access       Access
	origin       *url.URL
	own, foreign http.RoundTripper
	hosts        *hosts
}

func (t *guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.origin.Scheme == "https" && request.URL.Scheme != "https" && sameHost(request.URL, t.origin) {
		return nil, fmt.Errorf("will not talk to %s without TLS", request.URL.Host)
	}
	if err := t.hosts.admit(request.URL.Host); err != nil {
		return nil, err
	}
	next := t.foreign
	if t.isTrusted(request) {
		next, request = t.own, t.access.authorize(request)
	} else if request.Referer() != "" {
		// After a redirect it holds the earlier URL, whose query may be a token.
		request = request.Clone(request.Context())
		request.Header.Del("Referer")
	}
	response, err := next.RoundTrip(request)
	if err == nil {
		if err = t.hosts.note(request.URL.Host, response); err != nil {
			return nil, errors.Join(err, response.Body.Close())
		}
	}
	return response, err
}

// isTrusted reports whether a request may carry the credentials. Even with
// Anywhere, they follow no redirect to a further host, and do not lose TLS.
func (t *guardedTransport) isTrusted(request *http.Request) bool {
	first := request
	for first.Response != nil && first.Response.Request != nil {
		first = first.Response.Request
	}
	return sameHost(request.URL, t.origin) ||
		t.access.Anywhere && sameHost(request.URL, first.URL) && (request.URL.Scheme == "https" || t.origin.Scheme != "https")
}

func (a Access) authorize(request *http.Request) *http.Request {
	request = request.Clone(request.Context())
	if a.BearerToken != "" {
		request.Header.Set("Authorization", "Bearer "+a.BearerToken)
	} else if a.Username+a.Password != "" {
		request.SetBasicAuth(a.Username, a.Password)
	}
	return request
}

// sameHost compares names and ports. A scheme's own port may be left out.
func sameHost(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if port := u.Port(); port != map[string]string{"http": "80", "https": "443"}[u.Scheme] {
			return port
		}
		return ""
	}
	return strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// parseHTTP parses a URL, and moves its user and password into access unless that has its own.
func parseHTTP(text string, access *Access) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("%w: it must start with https:// or http:// and name a host", ErrURL)
	}
	if parsed.User != nil && access.Username+access.Password == "" {
		access.Username = parsed.User.Username()
		access.Password, _ = parsed.User.Password()
	}
	parsed.User = nil
	return parsed, nil
}
