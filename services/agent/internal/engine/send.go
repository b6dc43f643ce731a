package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

func (cs *calls) connectionFor(c *call) string {
	return cs.started.GetConnections()[c.tool.GetService()]
}

func (cs *calls) keyFor(c *call) string {
	// A model that repeats a call whose outcome is unknown is retrying it.
	if earlier := cs.latest[c.identity]; c.key == "" && earlier != nil && earlier.result.GetOutcome() == unknown {
		return earlier.key
	}
	return cmp.Or(c.key, fmt.Sprintf("%s-%s-%d-%d", cs.run.log.RunID, cs.position(), cs.round, c.index))
}

// send records its intent, makes the calls side by side, and records each result as it comes.
func (cs *calls) send(batch []*call) error {
	r, onlyReads := cs.run, true
	if retried := slices.MaxFunc(batch, func(a, b *call) int { return a.retried - b.retried }).retried; retried > 0 {
		r.flush()
		if err := backOff(r.ctx, retried); err != nil {
			return err
		}
	}
	// Side by side, each child could spend all that is left.
	if slices.ContainsFunc(batch, (*call).isChild) && cs.allowanceLeft() != nil {
		r.oneChild.Lock()
		defer r.oneChild.Unlock()
	}
	for _, c := range batch {
		// The ledger knows whether a write that was in flight ever left, and what became of it.
		if onlyReads = onlyReads && c.effect == toolsv1.Effect_EFFECT_READ; c.inFlight && c.attempt > 0 {
			continue
		}
		called := &runsv1.ToolCalled{Index: c.index, Tool: c.name, Connection: cs.connectionFor(c), IdempotencyKey: cs.keyFor(c), Effect: c.effect}
		if called.Arguments = cs.authored(c); c.approval.edited {
			called.Arguments = c.fields
		}
		if c.isWrite() {
			called.Attempt = c.attempt + 1
		}
		cs.record(cs.round, &runsv1.Event{Kind: &runsv1.Event_ToolCalled{ToolCalled: called}})
	}
	if r.flush(); !onlyReads {
		if err := r.commit(); err != nil {
			return err
		}
	}
	results := make(chan *runsv1.ToolReturned, len(batch))
	for _, c := range batch {
		work := cs.workOf(c)
		timed := func() {
			began := time.Now()
			result := work()
			result.Index, result.Tool, result.LatencyMs = c.index, c.name, runstate.Milliseconds(time.Since(began))
			result.Retrying = result.GetRetrying() && c.retried < c.retries && (result.GetOutcome() == failed || !c.isWrite())
			results <- result
		}
		if len(batch) == 1 {
			timed()
		} else {
			go timed()
		}
	}
	for range batch {
		r.flush()
		result := <-results
		if r.ctx.Err() != nil {
			return r.ctx.Err()
		}
		cs.returned(result)
	}
	return nil
}

// workOf returns what makes a call. That reads nothing which the fold changes.
func (cs *calls) workOf(c *call) func() *runsv1.ToolReturned {
	r, tool := cs.run, c.tool
	if r.tape != nil {
		return cs.playCall(c)
	}
	if c.isChild() {
		child := cs.newChildCall(c)
		return func() *runsv1.ToolReturned { return filtered(r.runChild(child), tool) }
	}
	request := &toolsv1.CallToolRequest{
		Tool: tool.Action, Connection: cs.connectionFor(c), Arguments: c.fields, IdempotencyKey: c.key, Attempt: c.attempt, Effect: c.effect, Workspace: cs.started.GetWorkspace(),
	}
	if tool.Action == toolname.Embed {
		return func() *runsv1.ToolReturned { return filtered(r.embed(request.GetArguments()), tool) }
	}
	return func() *runsv1.ToolReturned { return filtered(r.callTool(request), tool) }
}

// filtered applies the outputFilter of a flow's own tool.
func filtered(result *runsv1.ToolReturned, tool *plan.Tool) *runsv1.ToolReturned {
	if tool.Own == nil || tool.Own.Filter == nil || result.GetResult() == "" {
		return result
	}
	var err error
	if result.Result, err = tool.Own.Filter.Apply(result.GetResult()); err != nil && tool.GetEffect() == toolsv1.Effect_EFFECT_READ {
		result.Outcome, result.Error = failed, err.Error()
	} else if err != nil {
		result.Error = "its result is lost: " + err.Error()
	}
	return result
}

func (r *run) callTool(request *toolsv1.CallToolRequest) *runsv1.ToolReturned {
	ctx, span := telemetry.Start(r.ctx, trace.SpanKindInternal, "execute_tool", request.GetTool())
	span.Text("gen_ai.operation.name", "execute_tool").Text("gen_ai.tool.name", request.GetTool()).Text("gen_ai.tool.call.id", request.GetIdempotencyKey())
	response, err := r.engine.tools.CallTool(ctx, request)
	if response.GetOutcome() == succeeded {
		span.End("")
	} else {
		span.End(runstate.ToolError)
	}
	result := &runsv1.ToolReturned{Outcome: response.GetOutcome(), Result: response.GetResult(), Error: response.GetError()}
	result.HttpStatus, result.Retrying = response.GetHttpStatus(), response.GetTransient()
	for _, file := range response.GetFiles() {
		if fileref.IsNative(file.GetMimeType()) {
			result.Attachments = append(result.Attachments, attachmentOf(file))
		}
	}
	if err != nil {
		result.Outcome, result.Error = unknown, "the tools service gave no answer: "+status.Convert(err).Message()
		if status.Code(err) == codes.InvalidArgument || request.GetEffect() == toolsv1.Effect_EFFECT_READ {
			result.Outcome, result.Error = failed, status.Convert(err).Message()
		}
	}
	return result
}
