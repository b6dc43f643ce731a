package engine

import (
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// toolStep is one call, whose result is the step's output.
type toolStep struct{ calls }

func newToolStep(s *step) *toolStep {
	t := &toolStep{calls{step: s}}
	t.add(s.Tools[0], "", "")
	return t
}

func (t *toolStep) fold(event *runsv1.Event) {
	if called := event.GetToolCalled(); called != nil {
		t.open[0].arguments = called.GetArguments()
	}
	t.calls.fold(event)
}

func (t *toolStep) advance() (err error) {
	switch c := t.open[0]; {
	case c.arguments == "":
		if c.arguments, err = t.run.resolveValue(t.Arguments, "args"); err == nil && !exactjson.IsObject(c.arguments) {
			return fail(runstate.ToolError, "%s: args is not an object", c.tool)
		}
		return err
	case !c.settled():
		return t.calls.advance()
	case c.result.GetResult() != "":
		t.run.endStep(c.result.GetResult(), nil)
		return nil
	default:
		return fail(runstate.ToolError, "%s: %s", c.tool, describeError(c.result))
	}
}

func describeError(result *runsv1.ToolReturned) string {
	switch result.GetOutcome() {
	case unknown:
		return result.GetError() + " (the call may have taken effect)"
	case succeeded:
		return "the call was accepted and must not be repeated, but " + result.GetError()
	default:
		return result.GetError()
	}
}
