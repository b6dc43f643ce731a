package plan

import (
	"maps"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// handled is a step or a flow.
type handled interface {
	GetOnError() *agentv1.Handler
	GetOnLowConfidence() *agentv1.Handler
}

var handlerInput = []string{"run", "flow", "step", "error", "output", "lastStep", "lastOutput", "input"}

// pinHandlers pins none inside a handler, which is why handlers cannot loop.
func (c *compiler) pinHandlers(at problem.Path, of handled, d *Definitions) {
	for key, handler := range map[string]*agentv1.Handler{"onError": of.GetOnError(), "onLowConfidence": of.GetOnLowConfidence()} {
		if handler == nil || c.handling || c.pinned.GetHandlers()[handler.GetFlow()] != nil {
			continue
		}
		flow, err := d.flow(handler.GetFlow())
		if err != nil {
			c.problems.Add(at.Key(key).Key("flow"), "%v", err)
			continue
		}
		for _, name := range exactjson.Items(exactjson.Member(flow.GetInputSchema(), "required")) {
			if !slices.Contains(handlerInput, exactjson.Text(name)) {
				c.problems.Add(at.Key(key), "that flow requires %s, and a handler is given only %s", name, strings.Join(handlerInput, ", "))
			}
		}
		inner := &compiler{handling: true, tree: c.tree, ancestors: []string{flow.GetName()}}
		c.pinned.Handlers[handler.GetFlow()] = inner.pin(flow, d)
		c.adopt(at.Key(key), &agentv1.FlowTool{Target: &agentv1.FlowTool_Flow{Flow: handler.GetFlow()}}, inner.problems, nil)
	}
}

func (c *compiler) handlers() map[string]*Plan {
	plans := map[string]*Plan{}
	for _, name := range slices.Sorted(maps.Keys(c.pinned.GetHandlers())) {
		plans[name] = c.inner("", &agentv1.FlowTool{Target: &agentv1.FlowTool_Flow{Flow: name}}, c.pinned.GetHandlers()[name], &compiler{})
	}
	return plans
}

// Handler returns the flow that a failure starts, or nil: the failed step's, that of a step
// around it, or else the flow's.
func (p *Plan) Handler(failure *runsv1.Failure) *Plan {
	var candidates []handled
	if i := slices.IndexFunc(p.All, func(step *Step) bool { return step.Name == failure.GetStep() }); i >= 0 {
		for step := p.All[i]; step != nil; step = step.outer {
			candidates = append(candidates, step.Source)
		}
	}
	for _, candidate := range append(candidates, p.source) {
		if low := candidate.GetOnLowConfidence(); low != nil && failure.GetReason() == runstate.ConfidenceNotMet {
			return p.handlers[low.GetFlow()]
		} else if candidate.GetOnError() != nil {
			return p.handlers[candidate.GetOnError().GetFlow()]
		}
	}
	return nil
}
