package engine

import (
	"cmp"
	"slices"
	"strconv"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// authoredCalls is tool calls that the flow's author wrote, not a model. Each must succeed.
type authoredCalls struct{ calls }

func newAuthoredCalls(s *step) authoredCalls {
	t := authoredCalls{calls{step: s}}
	for i, tool := range s.toolbox.Written {
		t.add(tool.Name, tool).retries = s.Calls[i].Retries // with no identity, since two that are alike are both meant
	}
	return t
}

func (t *authoredCalls) fold(event *runsv1.Event) {
	for _, intent := range []interface {
		GetIndex() int32
		GetArguments() string
	}{event.GetToolCalled(), event.GetDecisionRequested()} {
		if c := t.open[intent.GetIndex()]; c.arguments == "" && intent.GetArguments() != "" {
			t.setArguments(c, intent.GetArguments())
		}
	}
	t.calls.fold(event)
}

const notSent = "not sent, since another call of the step failed"

// results does the next thing, and returns the calls' results once there is nothing left to do.
func (t *authoredCalls) results() (results []string, done bool, err error) {
	if i := slices.IndexFunc(t.open, func(c *call) bool { return c.settled() && c.result.GetResult() == "" && c.result.GetError() != notSent }); i >= 0 {
		// A write whose outcome is unknown must be decided first, or the failure would hide it.
		for _, c := range t.open {
			if c.result == nil && !c.inFlight && c.decision == nil {
				c.refusal = notSent
			}
		}
		if t.unsettled > 0 {
			return nil, false, t.advance()
		}
		if err := t.checkBudget(); err != nil && t.open[i].isChild() {
			return nil, false, err
		}
		return nil, false, failureOf(t.open[i])
	}
	for i, c := range t.open {
		if results = append(results, c.result.GetResult()); c.arguments != "" {
			continue
		}
		arguments, err := t.resolveValue(t.Calls[i].Arguments, nil)
		if err != nil {
			return nil, false, err
		} else if !exactjson.IsObject(arguments) {
			return nil, false, fail(runstate.ToolError, "%s: args is not an object", c.name)
		}
		t.setArguments(c, arguments)
	}
	if t.unsettled > 0 {
		return nil, false, t.advance()
	}
	return results, true, nil
}

// toolStep is one call, whose result is the step's output.
type toolStep struct{ authoredCalls }

func newToolStep(s *step) *toolStep { return &toolStep{newAuthoredCalls(s)} }

func (t *toolStep) advance() error {
	results, done, err := t.results()
	if done {
		t.end(results[0])
	}
	return err
}

// failureOf keeps the reason of a rejection or of a child run.
func failureOf(c *call) *failure {
	f := fail(cmp.Or(c.result.GetCause().GetReason(), runstate.ToolError), "%s: %s", c.name, describeError(c.result))
	if f.Code = c.result.GetCause().GetCode(); c.result.GetHttpStatus() != 0 {
		f.Code = strconv.Itoa(int(c.result.GetHttpStatus()))
	}
	return f
}

func describeError(result *runsv1.ToolReturned) string {
	if result.GetPartial() {
		return result.GetError() + " (it may have made changes before it failed, so it is not run again)"
	}
	switch result.GetOutcome() {
	case unknown:
		return result.GetError() + " (the call may have taken effect)"
	case succeeded:
		return "the call was accepted and must not be repeated, but " + result.GetError()
	default:
		return result.GetError()
	}
}
