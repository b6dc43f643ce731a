// Package httpcall makes a tool's HTTP request and says truthfully how it ended. A write
// is sent at most once, and nothing that it returns holds the connection's credentials.
package httpcall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/services/tools/internal/action"
)

// Caller makes calls.
type Caller struct{ pooled, once *http.Client }

// NewCaller returns a caller with connection pools of its own.
func NewCaller(newTransport func() *http.Transport) *Caller {
	once := atMostOnce{newTransport(), newTransport()}
	once.recent.IdleConnTimeout, once.fresh.DisableKeepAlives = 250*time.Millisecond, true
	return &Caller{
		pooled: &http.Client{Transport: newTransport(), CheckRedirect: followRedirect},
		once:   &http.Client{Transport: once, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

// atMostOnce keeps Go from silently resending a request when a reused connection breaks, which
// it does if the request has an Idempotency-Key and no body, or one that it can rewind. It reuses
// only a connection that was just in use, since a server may be closing an older one, and that
// would leave the outcome unknown.
type atMostOnce struct{ recent, fresh *http.Transport }

func (t atMostOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.ContentLength <= 0 {
		return t.fresh.RoundTrip(request)
	}
	single := *request
	single.GetBody = nil
	return t.recent.RoundTrip(&single)
}

// followRedirect does not let a 301 or 302 turn a POST into a GET, whose 200 would pass for success.
func followRedirect(next *http.Request, via []*http.Request) error {
	if next.Method != via[0].Method && next.Response.StatusCode != http.StatusSeeOther {
		return http.ErrUseLastResponse
	}
	return outbound.SameOrigin(next, via)
}

// Close closes idle connections.
func (c *Caller) Close() { c.pooled.CloseIdleConnections() }

// ErrNoConnection reports a request that never left.
var ErrNoConnection = errors.New("could not connect")

// Send signs a request and sends it. An error is an action.UncertainError unless nothing left.
func (c *Caller) Send(account *Account, request *http.Request, call *action.Call) (*http.Response, error) {
	client := c.pooled
	if call.Effect == toolsv1.Effect_EFFECT_WRITE {
		client = c.once
	}
	return c.send(client, account, request, call)
}

func (c *Caller) send(client *http.Client, account *Account, request *http.Request, call *action.Call) (*http.Response, error) {
	for renewed := false; ; renewed = true {
		signed := request.Clone(request.Context())
		token, err := account.sign(signed, c.pooled)
		if err != nil {
			return nil, err
		}
		for name, value := range map[string]string{"Accept": "application/json, */*;q=0.5", "User-Agent": "agentstep", "Idempotency-Key": call.IdempotencyKey} {
			if value != "" && signed.Header.Get(name) == "" {
				signed.Header.Set(name, value)
			}
		}
		telemetry.AddHeaders(signed)
		var connected atomic.Bool
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
		response, err := client.Do(signed.WithContext(httptrace.WithClientTrace(signed.Context(), trace)))
		switch {
		case err != nil && !connected.Load():
			return nil, fmt.Errorf("%w: %w", ErrNoConnection, account.Hide(err))
		case err != nil:
			return nil, action.UncertainError{Err: account.Hide(err)}
		case response.StatusCode != http.StatusUnauthorized || token == nil || renewed || response.Request.Response != nil:
			return response, nil
		}
		// The token was revoked early, and the call was refused, so it is safe to send again.
		_ = response.Body.Close()
		if account.token.CompareAndSwap(token, nil); request.GetBody != nil {
			request = request.Clone(request.Context())
			request.Body, _ = request.GetBody()
		}
	}
}

// Hide returns an error without the account's credentials or the request's URL.
func (a *Account) Hide(err error) error {
	for _, plain := range []error{context.DeadlineExceeded, outbound.ErrNotPublic} {
		if errors.Is(err, plain) {
			return plain
		}
	}
	return errors.New(a.Redactor().Error(err))
}

// Do makes the call that a route describes.
func (c *Caller) Do(ctx context.Context, account *Account, route *Route, call *action.Call) (string, error) {
	if account.baseURL == "" {
		return "", errors.New("the connection has no baseUrl")
	}
	request, err := route.newRequest(ctx, account, call.Arguments)
	if err != nil {
		return "", account.Hide(err)
	}
	return c.Exchange(account, request, call)
}

// Exchange is Send, with the response read as a tool's result.
func (c *Caller) Exchange(account *Account, request *http.Request, call *action.Call) (string, error) {
	response, err := c.Send(account, request, call)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return interpret(response, account)
}

// StatusError is a response that is not a success.
type StatusError struct {
	Code    int
	message string
}

func (e StatusError) Error() string { return e.message }

func interpret(response *http.Response, account *Account) (string, error) {
	result, err := readResult(response, account)
	code := response.StatusCode
	if code < http.StatusMultipleChoices && err != nil {
		return "", action.LostError{Err: account.Hide(err)}
	} else if code < http.StatusMultipleChoices {
		return result, nil
	}
	cause := StatusError{code, strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))}
	if code < http.StatusBadRequest {
		cause.message += ", a redirect that is not followed"
	} else if err == nil && result != "null" {
		cause.message += ": " + exactjson.Text(result)
	}
	if !Refused(response) {
		return "", action.UncertainError{Err: cause}
	}
	return "", cause
}

// Refused reports whether a response shows that its request changed nothing. A 302 or 303
// may be how a server says that it did the work.
func Refused(response *http.Response) bool {
	code, redirected := response.StatusCode, response.Request.Response != nil
	return code >= http.StatusMultipleChoices && code < http.StatusInternalServerError && !redirected && code != http.StatusFound && code != http.StatusSeeOther
}
