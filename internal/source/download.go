package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// errNotModified answers a request that named the version which the server still has.
var errNotModified = errors.New("not modified")

// get returns a successful answer, whose body the caller closes.
func get(ctx context.Context, transport http.RoundTripper, address *url.URL, etag string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, explain(shown(address), err)
	}
	switch response.StatusCode {
	case http.StatusOK:
		if response.ContentLength <= MaxBytes {
			return response, nil
		}
		err = fmt.Errorf("%s is %w of %d MiB; make it smaller", shown(address), errLimit, MaxBytes>>20)
	case http.StatusNotModified:
		err = errNotModified
	case http.StatusUnauthorized, http.StatusForbidden:
		err = explain(shown(address), ErrAccess)
	default:
		err = fmt.Errorf("%s answers %s; check the URL and the server", shown(address), response.Status)
	}
	return nil, errors.Join(err, response.Body.Close())
}

// shown leaves out the parts of a URL that can hold a secret.
func shown(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}

// explain names what could not be fetched, and adds the remedy.
func explain(what string, err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the rest repeats the URL, query and all
	}
	switch {
	case errors.Is(err, ErrVerification), errors.Is(err, ErrURL), errors.Is(err, errLimit), errors.As(err, new(Throttled)):
		return fmt.Errorf("%s: %w", what, err)
	case errors.Is(err, ErrAccess):
		return fmt.Errorf("%s: %w; check the URL and the credentials", what, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer within spec.timeout; check the server, or allow more time", what)
	}
	return fmt.Errorf("cannot fetch %s: %w; check the URL and the server", what, err)
}

var errLimit = errors.New("over the limit")

// limited fails once more than a number of bytes have been read.
type limited struct {
	io.Reader
	most, read int64
}

func limit(reader io.Reader, most int64) io.Reader { return &limited{Reader: reader, most: most} }

func (l *limited) Read(buffer []byte) (int, error) {
	n, err := l.Reader.Read(buffer)
	if l.read += int64(n); l.read > l.most {
		return 0, fmt.Errorf("the download is %w of %d MiB; make it smaller", errLimit, l.most>>20)
	}
	return n, err
}
