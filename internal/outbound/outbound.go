// Package outbound is what calls to providers and to tools share on the HTTP level.
package outbound

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

const (
	dialTimeout   = 30 * time.Second
	mostRedirects = 5
)

// NewTransport returns a transport that keeps enough idle connections for many runs on
// one host, where the standard one keeps two.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     50 * time.Second,
		// Each run that waits for a model holds these. They serve headers: large bodies bypass them.
		WriteBufferSize: 1 << 10,
		ReadBufferSize:  2 << 10,
	}
}

// SameOrigin is a redirect policy under which credentials never reach another host.
func SameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; len(via) > mostRedirects || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// ErrTooLarge reports a response past the limit.
var ErrTooLarge = fmt.Errorf("the response is larger than the limit of %d MiB", limits.Value>>20)

// ReadBody reads a whole response of at most limits.Value bytes.
func ReadBody(response *http.Response) ([]byte, error) {
	if response.ContentLength > limits.Value {
		return nil, ErrTooLarge
	}
	if response.ContentLength >= 0 {
		body := make([]byte, response.ContentLength)
		_, err := io.ReadFull(response.Body, body)
		return body, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limits.Value+1))
	if len(body) > limits.Value {
		return nil, ErrTooLarge
	}
	return body, err
}

// Anonymously is a redirect policy that goes to another origin, but takes no header there.
// Go would keep all but a few, and add the last URL as the Referer.
func Anonymously(next *http.Request, via []*http.Request) error {
	if len(via) > mostRedirects {
		return errors.New("it redirects too often")
	}
	if SameOrigin(next, via) != nil {
		next.Header = http.Header{"User-Agent": {"agentstep"}} //nolint:gosec // this drops them all
	}
	next.Header.Del("Referer")
	return nil
}

// CheckURL checks a URL. Its error leaves the URL out, as it may hold a password.
func CheckURL(text string) error {
	if parsed, err := url.Parse(text); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return errors.New("not a URL that starts with http:// or https://")
	}
	return nil
}

// ParseBaseURL is CheckURL for a URL that paths are appended to.
func ParseBaseURL(text string) (*url.URL, error) {
	if err := CheckURL(text); err != nil {
		return nil, err
	}
	if strings.ContainsAny(text, "?#") {
		return nil, errors.New("a base URL has no query or fragment")
	}
	return url.Parse(text)
}

// CheckHeaders returns the problems of configured headers, without their values.
func CheckHeaders(headers map[string]string) (problems problem.List) {
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) {
			problems.Add(problem.Path("headers").Key(name), "not a valid header name")
		} else if !httpguts.ValidHeaderFieldValue(value) {
			problems.Add(problem.Path("headers").Key(name), "the value holds a line break or another control character")
		}
	}
	return problems
}
