package engine

import (
	"slices"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// authoredCalls is tool calls that the flow's author wrote, not a model. Each must succeed.
type authoredCalls struct{ calls }

func newAuthoredCalls(s *step) authoredCalls {
	t := authoredCalls{calls{step: s}}
	for _, tool := range s.toolbox.Written {
		t.add(tool.Name, tool) // with no identity, since two that are alike are both meant
	}
	return t
}

func (t *authoredCalls) fold(event *runsv1.Event) {
	if called := event.GetToolCalled(); called != nil {
		t.setArguments(t.open[called.GetIndex()], called.GetArguments())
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
		return nil, false, fail(runstate.ToolError, "%s: %s", t.open[i].name, describeError(t.open[i].result))
	}
	for i, c := range t.open {
		if results = append(results, c.result.GetResult()); c.arguments != "" {
			continue
		}
		arguments, err := t.run.resolveValue(t.Calls[i].Arguments, nil)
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
		t.run.endStep(results[0], nil)
	}
	return err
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
