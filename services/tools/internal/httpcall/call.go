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
	"github.com/agentstep/agentstep/internal/jsonfilter"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
)

// Caller makes calls.
type Caller struct{ pooled, once *http.Client }

// NewCaller returns a caller with connection pools of its own.
func NewCaller() *Caller {
	// On a reused connection that breaks, Go silently resends any request that has an
	// Idempotency-Key. A new connection for each write rules that out, and also spares
	// it the unknown outcome of an idle connection that the server has just closed.
	fresh := outbound.NewTransport()
	fresh.DisableKeepAlives = true
	return &Caller{
		pooled: &http.Client{Transport: outbound.NewTransport(), CheckRedirect: followRedirect},
		once:   &http.Client{Transport: fresh, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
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

// Call is one call of one tool on one account, with arguments that are already validated.
type Call struct {
	Route          *Route
	Filter         *jsonfilter.Filter
	Account        *Account
	Effect         toolsv1.Effect
	Timeout        time.Duration
	Arguments      string
	IdempotencyKey string
}

// Failed is the response for a call that certainly changed nothing.
func Failed(format string, args ...any) *toolsv1.CallToolResponse {
	return &toolsv1.CallToolResponse{Outcome: toolsv1.Outcome_OUTCOME_FAILED, Error: problem.Shorten(fmt.Sprintf(format, args...), 2000)}
}

// uncertain is the response for a call that went wrong after it may have been acted on.
func (call Call) uncertain(cause string) *toolsv1.CallToolResponse {
	response := Failed("%s", cause)
	if call.Effect != toolsv1.Effect_EFFECT_READ {
		response.Outcome = toolsv1.Outcome_OUTCOME_UNKNOWN
	}
	return response
}

// Do makes the call.
func (c *Caller) Do(ctx context.Context, call Call) *toolsv1.CallToolResponse {
	ctx, cancel := context.WithTimeout(ctx, call.Timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := newRequest(ctx, call.Route, call.Account, call.Arguments)
	if err != nil {
		return Failed("%s", call.explain(err))
	}
	if call.IdempotencyKey != "" {
		request.Header.Set("Idempotency-Key", call.IdempotencyKey)
	}
	client := c.pooled
	if call.Effect == toolsv1.Effect_EFFECT_WRITE {
		client = c.once
	}
	response, err := client.Do(request)
	if err != nil && !connected.Load() {
		return Failed("could not connect: %s", call.explain(err))
	} else if err != nil {
		return call.uncertain(call.explain(err))
	}
	defer response.Body.Close()
	return call.interpret(response)
}

func (call Call) explain(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("no answer within %v", call.Timeout)
	}
	return call.Account.redactor.Error(err)
}

func (call Call) interpret(response *http.Response) *toolsv1.CallToolResponse {
	result, err := readResult(response, call.Account.redactor)
	code := response.StatusCode
	if code >= http.StatusMultipleChoices {
		cause := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
		if code < http.StatusBadRequest {
			cause += ", a redirect that is not followed"
		} else if err == nil && result != "null" {
			cause += ": " + exactjson.Text(result)
		}
		// A 302 or 303 may be how a server says that it did the work.
		redirected := response.Request.Response != nil
		if code >= http.StatusInternalServerError || redirected || code == http.StatusFound || code == http.StatusSeeOther {
			return call.uncertain(cause)
		}
		return Failed("%s", cause)
	}
	if err == nil && call.Filter != nil {
		result, err = call.Filter.Apply(result)
	}
	if err != nil && call.Effect == toolsv1.Effect_EFFECT_READ {
		return Failed("%s", call.explain(err))
	} else if err != nil {
		return &toolsv1.CallToolResponse{Outcome: toolsv1.Outcome_OUTCOME_SUCCEEDED, Error: problem.Shorten("its result is lost: "+call.explain(err), 2000)}
	}
	return &toolsv1.CallToolResponse{Outcome: toolsv1.Outcome_OUTCOME_SUCCEEDED, Result: result}
}
