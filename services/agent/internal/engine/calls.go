package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// mostAtOnce bounds the calls of one round that are in flight together.
const mostAtOnce = 32

const (
	succeeded = toolsv1.Outcome_OUTCOME_SUCCEEDED
	failed    = toolsv1.Outcome_OUTCOME_FAILED
	unknown   = toolsv1.Outcome_OUTCOME_UNKNOWN
)

// call is one tool call, known by its position.
type call struct {
	index           int32
	tool, arguments string
	// refusal says why the call may not be sent at all.
	refusal  string
	settings *toolsv1.Tool
	// identity is the same for calls that would change the same thing in the same way.
	identity string

	key      string
	attempts int
	inFlight bool
	result   *runsv1.ToolReturned
}

func (c *call) isWrite() bool { return c.settings.GetEffect() == toolsv1.Effect_EFFECT_WRITE }

// undecided reports a write whose outcome only someone outside can tell.
func (c *call) undecided() bool { return c.isWrite() && c.result.GetOutcome() == unknown }

func (c *call) settled() bool { return c.result != nil && !c.undecided() }

// calls is the tool calls of a step's current round, and what the step remembers of earlier ones.
type calls struct {
	*step
	round int32
	open  []*call
	// latest holds the last call of each identity that succeeded or may have.
	latest    map[string]*call
	unsettled int
	abandoned *call
}

func (cs *calls) begin(round int32) { cs.round, cs.open = round, nil }

// begun reports whether any call of the round has been sent.
func (cs *calls) begun() bool {
	return slices.ContainsFunc(cs.open, func(c *call) bool { return c.attempts > 0 })
}

func (cs *calls) add(tool, arguments, refusal string) {
	c := &call{index: int32(len(cs.open)), tool: tool, arguments: arguments, refusal: refusal} //nolint:gosec // a reply's size is bounded
	if refusal == "" {
		c.settings = cs.run.plan.Tools[tool]
		if c.settings.GetEffect() != toolsv1.Effect_EFFECT_READ && !c.settings.GetRepeatable() {
			c.identity = tool + " " + exactjson.Identity(arguments)
		}
	}
	cs.open = append(cs.open, c)
	cs.unsettled++
}

func (cs *calls) fold(event *runsv1.Event) {
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_ToolCalled:
		c := cs.open[kind.ToolCalled.GetIndex()]
		c.key, c.inFlight = kind.ToolCalled.GetIdempotencyKey(), true
		c.attempts++
	case *runsv1.Event_ToolReturned:
		c, result := cs.open[kind.ToolReturned.GetIndex()], kind.ToolReturned
		if result.GetRepeated() {
			result = cs.latest[c.identity].result
		}
		cs.conclude(c, result)
	case *runsv1.Event_RunResumed:
		c := cs.open[slices.IndexFunc(cs.open, func(c *call) bool { return cs.pendingID(c) == kind.RunResumed.GetPendingId() })]
		switch kind.RunResumed.GetDecision() {
		case runsv1.Decision_DECISION_ANSWER:
			cs.conclude(c, &runsv1.ToolReturned{Outcome: succeeded, Result: kind.RunResumed.GetValue()})
		case runsv1.Decision_DECISION_RETRY:
			c.result = nil
		default:
			cs.abandoned = c
		}
	}
}

func (cs *calls) conclude(c *call, result *runsv1.ToolReturned) {
	c.result, c.inFlight = result, false
	if !c.settled() {
		return
	}
	cs.unsettled--
	if c.identity != "" && result.GetOutcome() != failed {
		if cs.latest == nil {
			cs.latest = map[string]*call{}
		}
		// Only a write's result is ever given again, so the others need not be kept.
		kept := &call{key: c.key, result: &runsv1.ToolReturned{Outcome: result.GetOutcome()}}
		if c.isWrite() {
			kept.result = result
		}
		cs.latest[c.identity] = kept
	}
}

func (cs *calls) pendingID(c *call) string {
	return fmt.Sprintf("call-%d-%d-%d-%d", cs.index+1, cs.round, c.index, c.attempts)
}

// advance settles what it can without sending, else sends what may be sent, else makes
// the run wait for a decision.
func (cs *calls) advance() error {
	if c := cs.abandoned; c != nil {
		return fail(runstate.ToolError, "%s: %s; its outcome was unknown, and the decision was to fail", c.tool, c.result.GetError())
	}
	var send, undecided []*call
	var known []*runsv1.ToolReturned
	ahead := map[string]bool{}
	for _, c := range cs.open {
		if c.settled() {
			continue
		}
		result := &runsv1.ToolReturned{Index: c.index, Tool: c.tool}
		switch earlier := cs.latest[c.identity]; {
		case c.undecided():
			undecided = append(undecided, c)
		case c.refusal != "":
			result.Outcome, result.Error = failed, c.refusal
		case c.isWrite() && c.inFlight:
			result.Outcome, result.Error = unknown, "the process that was sending the call stopped"
		case c.isWrite() && earlier != nil:
			result.Outcome, result.Repeated = succeeded, true
		case c.isWrite() && ahead[c.identity]: // it gets its twin's result, once there is one
		case len(send) < mostAtOnce:
			send = append(send, c)
		}
		if result.GetOutcome() != toolsv1.Outcome_OUTCOME_UNSPECIFIED {
			known = append(known, result)
		}
		ahead[c.identity] = c.identity != ""
	}
	switch {
	case known != nil:
		for _, result := range known {
			cs.returned(result)
		}
		return nil
	case send != nil:
		return cs.send(send)
	default:
		cs.wait(undecided)
		return nil
	}
}

func (cs *calls) returned(result *runsv1.ToolReturned) {
	cs.record(cs.round, &runsv1.Event{Kind: &runsv1.Event_ToolReturned{ToolReturned: result}})
}

func (cs *calls) wait(undecided []*call) {
	waiting := &runsv1.RunWaiting{}
	for _, c := range undecided {
		waiting.Pending = append(waiting.Pending, &runsv1.Pending{
			Id: cs.pendingID(c), Kind: runsv1.Pending_KIND_UNKNOWN_OUTCOME, Step: cs.Name,
			Message: fmt.Sprintf("%s may or may not have taken effect: %s", c.tool, c.result.GetError()),
			Tool:    c.tool, Connection: cs.connectionFor(c), Arguments: c.arguments, IdempotencyKey: c.key,
		})
	}
	cs.record(cs.round, &runsv1.Event{Kind: &runsv1.Event_RunWaiting{RunWaiting: waiting}})
}

func (cs *calls) connectionFor(c *call) string { return cs.connections[c.settings.GetService()] }

func (cs *calls) keyFor(c *call) string {
	// A model that repeats a call whose outcome is unknown is retrying it.
	if earlier := cs.latest[c.identity]; c.key == "" && earlier != nil && earlier.result.GetOutcome() == unknown {
		return earlier.key
	}
	return cmp.Or(c.key, fmt.Sprintf("%s-%d-%d-%d", cs.run.log.RunID, cs.index+1, cs.round, c.index))
}

func (cs *calls) send(batch []*call) error {
	r, onlyReads := cs.run, true
	// A write gets one try, so it is not begun while the tools service is away.
	if slices.ContainsFunc(batch, (*call).isWrite) {
		r.flush()
		if _, err := r.engine.tools.MapConnections(r.ctx, &toolsv1.MapConnectionsRequest{}); err != nil {
			return err
		}
	}
	for _, c := range batch {
		called := &runsv1.ToolCalled{Index: c.index, Tool: c.tool, Connection: cs.connectionFor(c), IdempotencyKey: cs.keyFor(c)}
		if cs.round == 0 {
			called.Arguments = c.arguments
		}
		cs.record(cs.round, &runsv1.Event{Kind: &runsv1.Event_ToolCalled{ToolCalled: called}})
		onlyReads = onlyReads && c.settings.GetEffect() == toolsv1.Effect_EFFECT_READ
	}
	if r.flush(); !onlyReads {
		if err := r.commit(); err != nil {
			return err
		}
	}
	results := make(chan *runsv1.ToolReturned, len(batch))
	for _, c := range batch {
		request := &toolsv1.CallToolRequest{
			Tool: c.tool, Connection: cs.connectionFor(c), Arguments: c.arguments, IdempotencyKey: c.key, Effect: c.settings.GetEffect(),
		}
		if len(batch) == 1 {
			results <- r.callTool(c.index, request)
		} else {
			go func() { results <- r.callTool(c.index, request) }()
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

func (r *run) callTool(index int32, request *toolsv1.CallToolRequest) *runsv1.ToolReturned {
	tools := r.engine.tools
	if request.GetEffect() == toolsv1.Effect_EFFECT_WRITE {
		tools = r.engine.toolsOnce
	}
	began := time.Now()
	response, err := tools.CallTool(r.ctx, request)
	result := &runsv1.ToolReturned{
		Index: index, Tool: request.GetTool(), LatencyMs: runstate.Milliseconds(time.Since(began)),
		Outcome: response.GetOutcome(), Result: response.GetResult(), Error: response.GetError(),
	}
	if err != nil {
		result.Outcome, result.Error = unknown, "the tools service gave no answer: "+status.Convert(err).Message()
		if status.Code(err) == codes.InvalidArgument || request.GetEffect() == toolsv1.Effect_EFFECT_READ {
			result.Outcome, result.Error = failed, status.Convert(err).Message()
		}
	}
	return result
}
