package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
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
	index int32
	name  string
	tool  *plan.Tool // nil if there is none of that name
	// arguments are as they were written, and fields are those with what the author has pinned.
	arguments, fields string
	effect            toolsv1.Effect
	// refusal says why the call may not be sent at all.
	refusal string
	// continues is set where the call only reads on in an earlier result.
	continues *remainder
	// identity is the same for calls that would change the same thing in the same way.
	identity string

	approval approval
	key      string
	attempt  int32 // of a write
	// retries is how often a fault that may pass is tried again.
	attempts, retries, retried int
	inFlight, repeated         bool
	result                     *runsv1.ToolReturned

	// Of a child that has waited.
	childRun string
	decision *runsv1.RunResumed
	usage    *runsv1.Usage
	cost     *runsv1.Cost
}

func (c *call) isWrite() bool { return c.effect == toolsv1.Effect_EFFECT_WRITE }
func (c *call) isChild() bool { return c.tool.Child() != nil }

// undecided reports a call whose outcome only someone outside can tell.
func (c *call) undecided() bool {
	return (c.isWrite() || c.isChild()) && c.result.GetOutcome() == unknown
}

func (c *call) settled() bool { return c.result != nil && !c.undecided() }

// calls is the tool calls of a step's current round, and what the step remembers of earlier ones.
type calls struct {
	*step
	round int32
	open  []*call
	// latest holds the last call of each identity that changed something, or may have.
	latest    map[string]*call
	unsettled int
	abandoned *call
}

func (cs *calls) begin(round int32) { cs.round, cs.open = round, nil }

// begun reports whether any call of the round has been sent.
func (cs *calls) begun() bool {
	return slices.ContainsFunc(cs.open, func(c *call) bool { return c.attempts > 0 })
}

func (cs *calls) add(name string, tool *plan.Tool) *call {
	c := &call{index: int32(len(cs.open)), name: name, tool: tool} //nolint:gosec // a reply's size is bounded
	cs.open = append(cs.open, c)
	cs.unsettled++
	return c
}

func (cs *calls) setArguments(c *call, arguments string) {
	if c.arguments = arguments; c.tool.Own != nil {
		var err error
		if arguments, err = c.tool.Own.Fill(arguments, cs.pinnedFor(c)); err != nil {
			c.refusal = problem.Shorten(err.Error(), 2000)
		}
	}
	c.setFields(arguments)
}

func (c *call) setFields(fields string) {
	c.fields, c.effect = fields, toolname.EffectOf(c.tool.Action, c.tool.Tool, fields)
}

func (cs *calls) pinnedFor(c *call) string { return exactjson.Member(cs.started.GetPinned(), c.name) }

// authored returns the arguments of a call that no model's reply holds.
func (cs *calls) authored(c *call) string {
	if cs.round > 0 {
		return ""
	}
	return c.arguments
}

func (cs *calls) fold(event *runsv1.Event) {
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_ToolCalled:
		c := cs.open[kind.ToolCalled.GetIndex()]
		if c.attempts++; c.isChild() && c.attempts == 1 {
			c.usage, c.cost = &runsv1.Usage{}, &runsv1.Cost{}
		}
		c.key, c.attempt, c.inFlight = kind.ToolCalled.GetIdempotencyKey(), kind.ToolCalled.GetAttempt(), true
	case *runsv1.Event_ToolReturned:
		c, result := cs.open[kind.ToolReturned.GetIndex()], kind.ToolReturned
		if result.GetRetrying() {
			c.retried, c.inFlight = c.retried+1, false
			return
		} else if c.repeated = result.GetRepeated(); c.repeated {
			result = cs.latest[c.identity].result
		} else if result.GetChildRun() != "" {
			c.childRun, c.decision = result.GetChildRun(), nil
			runstate.Charge(c.usage, c.cost, event)
		}
		cs.conclude(c, result)
	case *runsv1.Event_DecisionRequested:
		cs.open[kind.DecisionRequested.GetIndex()].approval.requested = kind.DecisionRequested.GetPending()
	case *runsv1.Event_RunResumed:
		cs.decide(kind.RunResumed)
	}
}

func (cs *calls) decide(resumed *runsv1.RunResumed) {
	own, inner, ofChild := strings.Cut(resumed.GetPendingId(), "/")
	c := cs.open[slices.IndexFunc(cs.open, func(c *call) bool { return cs.pendingID(c) == own || c.approval.requested.GetId() == own })]
	switch {
	case ofChild:
		c.result, c.decision = nil, proto.CloneOf(resumed)
		c.decision.PendingId = inner
	case c.approval.requested.GetId() == own:
		cs.decideApproval(c, resumed)
	case resumed.GetDecision() == runsv1.Decision_DECISION_ANSWER:
		cs.conclude(c, &runsv1.ToolReturned{Outcome: succeeded, Result: resumed.GetValue()})
	case resumed.GetDecision() == runsv1.Decision_DECISION_RETRY:
		c.result = nil
	default:
		cs.abandoned = c
	}
}

func (cs *calls) conclude(c *call, result *runsv1.ToolReturned) {
	c.result, c.inFlight = result, false
	if !c.settled() {
		return
	}
	cs.unsettled--
	if c.identity != "" && (result.GetOutcome() != failed || result.GetPartial() || c.approval.refused != nil) {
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

// pendingID changes with each attempt, unless a child's own id does that.
func (cs *calls) pendingID(c *call) string {
	id := fmt.Sprintf("call-%s-%d-%d", cs.position(), cs.round, c.index)
	if c.isChild() {
		return id
	}
	return fmt.Sprint(id, "-", c.attempts)
}

// advance settles what it can without sending, else sends what may be sent, else makes
// the run wait for a decision.
func (cs *calls) advance() error {
	if c := cs.abandoned; c != nil {
		return fail(runstate.ToolError, "%s: %s; its outcome was unknown, and the decision was to fail", c.name, c.result.GetError())
	}
	var send, unasked, undecided []*call
	var known []*runsv1.ToolReturned
	ahead, children := map[string]bool{}, 0
	for _, c := range cs.open {
		if c.settled() {
			continue
		}
		result := &runsv1.ToolReturned{Index: c.index, Tool: c.name, Error: c.refusal}
		switch earlier := cs.latest[c.identity]; {
		case c.undecided():
			undecided = append(undecided, c)
		case c.refusal != "":
		case c.continues != nil:
			result.Outcome, result.Result = succeeded, `"(more of an earlier result)"`
		case c.isWrite() && c.inFlight && c.attempt == 0 && !c.isChild(): // it was sent with no claim in the ledger
			result.Outcome, result.Error = unknown, "the process that was sending the call stopped"
		case c.isWrite() && earlier != nil:
			result.Outcome, result.Repeated = earlier.result.GetOutcome(), true
		case c.isWrite() && ahead[c.identity]: // it gets its twin's result, once there is one
		case c.approval.refused != nil:
			result.Error, result.Cause = "not sent: "+c.approval.refused.GetMessage(), c.approval.refused
		case c.lacksApproval() && c.approval.requested == nil:
			unasked = append(unasked, c)
		case c.lacksApproval():
			undecided = append(undecided, c)
		case len(send) == mostAtOnce:
		case !c.isChild():
			send = append(send, c)
		case children > 0 && cs.allowanceLeft() != nil: // side by side, each could spend all that is left
		default:
			if c.attempts == 0 {
				result.Error = cs.childRefusal(c, children)
			}
			if result.GetError() == "" {
				send, children = append(send, c), children+1
			}
		}
		if result.GetError() != "" {
			result.Outcome = cmp.Or(result.GetOutcome(), failed)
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
	case unasked != nil:
		for _, c := range unasked {
			cs.requestApproval(c)
		}
		return nil
	case send != nil:
		return cs.send(send)
	default:
		return cs.wait(undecided)
	}
}

func (cs *calls) returned(result *runsv1.ToolReturned) {
	cs.record(cs.round, &runsv1.Event{Kind: &runsv1.Event_ToolReturned{ToolReturned: result}})
}

func (cs *calls) wait(undecided []*call) (all waiting) {
	for _, c := range undecided {
		switch {
		case c.lacksApproval():
			all = append(all, c.approval.requested)
		case !c.isChild():
			all = append(all, &runsv1.Pending{
				Id: cs.pendingID(c), Kind: runsv1.Pending_KIND_UNKNOWN_OUTCOME, Step: cs.Name, Iterations: cs.iterations,
				Message: fmt.Sprintf("%s may or may not have taken effect: %s", c.name, c.result.GetError()),
				Tool:    c.name, Connection: cs.connectionFor(c), Arguments: c.fields, IdempotencyKey: c.key,
			})
		}
		for _, inner := range c.result.GetPending() {
			pending := proto.CloneOf(inner)
			pending.Id, pending.Step, pending.Iterations, pending.Run = cs.pendingID(c)+"/"+inner.GetId(), cs.Name, cs.iterations, cmp.Or(inner.GetRun(), c.childRun)
			all = append(all, pending)
		}
	}
	return all
}
