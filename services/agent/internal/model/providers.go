package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/redact"
	"github.com/agentstep/agentstep/internal/runstate"
)

// credentialLife is how long a replaced key may still be used by another agent process.
const credentialLife = time.Second

// Providers holds what all runs share for each provider: its current credential, and
// how long it has asked to be left alone.
type Providers struct {
	vault toolsv1.VaultServiceClient
	http  *http.Client

	mu     sync.Mutex
	byName map[string]*provider
}

type provider struct {
	client    *client
	fetched   time.Time
	notBefore time.Time
}

// client is an SDK client on one credential.
type client struct {
	credential *toolsv1.ProviderCredential
	post       poster
	redactor   *redact.Redactor
}

// endpoint is what an SDK client is made from. None may read the environment, where it
// would find one vendor's key and send it to another's address.
type endpoint struct {
	*toolsv1.ProviderCredential
	http *http.Client
}

// poster sends a body once. It returns the response whatever its status.
type poster func(context.Context, body) (*http.Response, error)

// body is a request in two parts, so that the history is sent without being copied.
type body struct {
	history []byte
	closing string
}

// attach is SDK middleware that gives a request its body.
func (b body) attach(request *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	request.Header.Set("Content-Type", "application/json")
	request.ContentLength = int64(len(b.history) + len(b.closing))
	request.GetBody = func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(b.history), strings.NewReader(b.closing))), nil
	}
	request.Body, _ = request.GetBody()
	return next(request)
}

// NewProviders fetches credentials from the vault as they are needed.
func NewProviders(vault toolsv1.VaultServiceClient) *Providers {
	return &Providers{
		vault:  vault,
		http:   &http.Client{Transport: outbound.NewTransport(), CheckRedirect: outbound.SameOrigin},
		byName: map[string]*provider{},
	}
}

// Close closes idle connections.
func (p *Providers) Close() { p.http.CloseIdleConnections() }

// Expire makes the next call to each provider fetch its credential again.
func (p *Providers) Expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.byName {
		known.fetched = time.Time{}
	}
}

// with runs use on a provider's shared state, under the lock.
func (p *Providers) with(name string, use func(*provider)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byName[name] == nil {
		p.byName[name] = &provider{}
	}
	use(p.byName[name])
}

// ready waits as long as the provider has asked, and returns its client.
func (p *Providers) ready(ctx context.Context, task *Task, w wire) (*client, error) {
	var known provider
	for {
		p.with(task.ProviderName, func(shared *provider) { known = *shared })
		wait := time.Until(known.notBefore)
		if wait <= 0 {
			break
		}
		if err := Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
	wanted := task.Provider.GetType().String()
	if time.Since(known.fetched) < credentialLife && known.client.credential.GetType() == wanted {
		return known.client, nil
	}
	credential, err := p.vault.GetProviderCredential(ctx, &toolsv1.GetProviderCredentialRequest{Provider: task.ProviderName})
	if status.Code(err) == codes.NotFound || err == nil && credential.GetType() != wanted {
		return nil, &Error{Reason: runstate.ProviderError, Message: "it was removed or changed its type after this run began"}
	} else if err != nil {
		return nil, err
	}
	if known.client == nil || !proto.Equal(known.client.credential, credential) {
		known.client = &client{
			credential: credential,
			post:       w.connect(endpoint{credential, p.http}),
			redactor:   redact.New(credential.GetBaseUrl(), credential.GetHeaders(), map[string]string{"key": credential.GetApiKey()}),
		}
	}
	p.with(task.ProviderName, func(shared *provider) { shared.client, shared.fetched = known.client, time.Now() })
	return known.client, nil
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

const drainFor = 100 * time.Millisecond

// complete adds to a reply what the provider does not say.
func (t *Task) complete(reply *runsv1.ModelReplied, took time.Duration) {
	reply.Provider, reply.Model = t.ProviderName, cmp.Or(reply.GetModel(), t.Provider.GetModel())
	reply.LatencyMs, reply.Cost = runstate.Milliseconds(took), costOf(reply.GetUsage(), t.Provider.GetPrice())
	// llama.cpp's Responses API says "completed" at the token limit too.
	if reply.GetProviderStop() == "completed" && t.MaxTokens > 0 && reply.GetUsage().GetCompletionTokens() == max(t.MaxTokens, responsesLeastTokens) {
		reply.Stop = runsv1.ModelReplied_STOP_TRUNCATED
	}
	for _, part := range reply.GetParts() {
		if call := part.GetToolCall(); call != nil {
			call.Tool = t.Tools.catalogName(call.GetTool())
		}
	}
}

func (p *Providers) call(ctx context.Context, task *Task, w wire, request body) (*runsv1.ModelReplied, error) {
	c, err := p.ready(ctx, task, w)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	attempt, cancel := context.WithTimeout(ctx, task.Timeout)
	defer cancel()
	response, err := c.post(attempt, request)
	var used *runsv1.Usage
	if err == nil {
		defer response.Body.Close()
		var reply *runsv1.ModelReplied
		d := w.newDecoder()
		if reply, err = readReply(response, d); err == nil {
			task.complete(reply, time.Since(began))
			// Reading to the end keeps the connection, but a server need not close its stream.
			defer time.AfterFunc(drainFor, cancel).Stop()
			_, _ = io.Copy(io.Discard, response.Body)
			return reply, nil
		}
		partial, _ := d.reply()
		used = partial.GetUsage()
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	failure, reported := errors.AsType[*Error](err)
	if attempt.Err() != nil {
		failure = &Error{Reason: runstate.Timeout, Message: "no reply within " + task.Timeout.String(), Retryable: true}
	} else if !reported {
		failure = &Error{Reason: runstate.ProviderError, Message: c.redactor.Error(err), Retryable: !errors.Is(err, outbound.ErrTooLarge)}
	}
	failure.Message = problem.Shorten(c.redactor.Text(failure.Message), 2000)
	// A provider may bill for a reply that never arrived whole, and more than it has reported.
	if used != nil || attempt.Err() != nil || response != nil && !reported {
		failure.Usage, failure.Cost = used, &runsv1.Cost{Usd: costOf(used, task.Provider.GetPrice()).GetUsd()}
	}
	if until := time.Now().Add(failure.RetryAfter); failure.Retryable && failure.RetryAfter > 0 {
		p.with(task.ProviderName, func(shared *provider) {
			if until.After(shared.notBefore) {
				shared.notBefore = until
			}
		})
	}
	return nil, failure
}

// anyStatus undoes an SDK's turning of a bad status into an error. Its error types do
// not fit what compatible servers send, and print the URL.
func anyStatus(response *http.Response, err error) (*http.Response, error) {
	if response != nil && response.StatusCode >= http.StatusBadRequest {
		return response, nil
	}
	return response, err
}
