package model

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/telemetry"
)

// poster sends a body once. It returns the response whatever its status.
type poster func(context.Context, body) (*http.Response, error)

// body is a request in two parts, so that the history is sent without being copied.
type body struct {
	history []byte
	closing string
	// path replaces the wire's own, if it is set.
	path string
}

// attach is SDK middleware that gives a request its body.
func (b body) attach(request *http.Request, next func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	request.Header.Set("Content-Type", "application/json")
	request.ContentLength = int64(len(b.history) + len(b.closing))
	// io.MultiReader would allocate 32 KB for each request.
	request.GetBody = func() (io.ReadCloser, error) {
		return io.NopCloser(&net.Buffers{b.history, []byte(b.closing)}), nil
	}
	request.Body, _ = request.GetBody()
	return next(request)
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

// call is one attempt, as a span by OpenTelemetry's GenAI conventions.
func (p *Providers) call(ctx context.Context, task *Task, w wire, request body, onText func(string)) (*runsv1.ModelReplied, error) {
	operation, vendor := cmp.Or(request.path, "chat"), "openai"
	if task.Provider.GetType() == agentv1.Provider_TYPE_ANTHROPIC {
		vendor = "anthropic"
	}
	ctx, span := telemetry.Start(ctx, trace.SpanKindClient, operation, task.Provider.GetModel())
	span.Text("gen_ai.operation.name", operation).Text("gen_ai.provider.name", vendor).Text("gen_ai.request.model", task.Provider.GetModel()).Text("gen_ai.agent.name", task.Step)
	reply, err := p.exchange(ctx, task, w, request, onText)
	reason := ""
	if failure, reported := errors.AsType[*Error](err); reported {
		reason = failure.Reason
	} else if err != nil {
		reason = runstate.Cancelled
	} else {
		span.Text("gen_ai.response.model", reply.GetModel())
		span.Count("gen_ai.usage.input_tokens", reply.GetUsage().GetPromptTokens()).Count("gen_ai.usage.output_tokens", reply.GetUsage().GetCompletionTokens())
	}
	span.End(reason)
	return reply, err
}

func (p *Providers) exchange(ctx context.Context, task *Task, w wire, request body, onText func(string)) (*runsv1.ModelReplied, error) {
	c, release, err := p.take(ctx, task, w)
	if err != nil {
		return nil, err
	}
	defer release()
	began := time.Now()
	attempt, cancel := context.WithTimeout(ctx, task.Timeout)
	defer cancel()
	response, err := c.post(attempt, request)
	var used *runsv1.Usage
	if err == nil {
		defer response.Body.Close()
		var reply *runsv1.ModelReplied
		d := w.newDecoder()
		if reply, err = readReply(response, d, onText); err == nil {
			task.complete(reply, time.Since(began))
			p.with(ctx, task.ProviderName, func(shared *provider) { shared.record(nil, began) })
			// Reading to the end keeps the connection, but a server need not close its stream.
			defer time.AfterFunc(drainFor, cancel).Stop()
			_, _ = io.Copy(io.Discard, response.Body)
			return reply, nil
		}
		soFar, _ := d.reply()
		used = soFar.GetUsage()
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
	p.with(ctx, task.ProviderName, func(shared *provider) { shared.record(failure, time.Now()) })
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
