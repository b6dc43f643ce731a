package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// childName is what the run of a flow tool or an agent tool is called.
func childName(flow *agentv1.Flow, tool *agentv1.FlowTool) string {
	if tool.GetAgent() != "" {
		parent, _, _ := strings.Cut(flow.GetName(), "/")
		return parent + "/" + tool.GetAgent()
	}
	name, _, _ := strings.Cut(tool.GetFlow(), "@")
	return name
}

// pinChild pins the flow or the agent that one of the flow's tools runs.
func (t stepPinner) pinChild(at problem.Path, name string, tool *agentv1.FlowTool) {
	if t.pinned.GetChildren()[name] != nil && (!t.capped || t.cappedChildren[name]) {
		return
	}
	parent := t.pinned.GetFlow()
	line := append(slices.Clone(t.ancestors), childName(parent, tool))
	child := &compiler{ancestors: line, capped: t.capped, handling: t.handling, tree: t.tree, used: t.used}
	var flow *agentv1.Flow
	var err error
	switch *t.tree++; {
	case slices.Contains(t.ancestors, line[len(line)-1]):
		err = fmt.Errorf("this leads in a circle: %s", strings.Join(line, " → "))
	case len(line) > limits.ChildDepth+1:
		err = fmt.Errorf("children are nested deeper than the limit of %d: %s", limits.ChildDepth, strings.Join(line, " → "))
	case *t.tree > limits.ChildPlans:
		err = fmt.Errorf("the flow leads to more than the limit of %d flows and agents", limits.ChildPlans)
	case tool.GetAgent() == "":
		flow, err = t.d.flow(tool.GetFlow())
	case parent.GetAgents()[tool.GetAgent()] == nil:
		err = fmt.Errorf("the flow has no agent %q%s", tool.GetAgent(), problem.Hint(tool.GetAgent(), slices.Collect(maps.Keys(parent.GetAgents()))))
	default:
		t.used[problem.Path("agents").Key(tool.GetAgent())], child.delegated = true, true
		flow = &agentv1.Flow{Name: line[len(line)-1], Version: parent.GetVersion(), Tools: parent.GetTools(), Agents: parent.GetAgents(), Steps: []*agentv1.Step{
			{Name: tool.GetAgent(), Kind: &agentv1.Step_Agent{Agent: parent.GetAgents()[tool.GetAgent()]}},
		}}
	}
	if err != nil {
		t.problems.Add(at, "%v", err)
		return
	}
	t.pinned.Children[name], t.cappedChildren[name] = child.pin(flow, t.d), t.capped
	t.adopt(at, tool, child.problems, child.warnings)
}

// adopt takes in what was found in a child, at its place in this flow.
func (c *compiler) adopt(at problem.Path, tool *agentv1.FlowTool, problems, warnings problem.List) {
	if tool.GetAgent() == "" {
		if problems != nil {
			c.problems.Add(at, "the flow %q cannot run: %v", tool.GetFlow(), problems)
		}
		return
	}
	agent := problem.Path("agents").Key(tool.GetAgent())
	c.problems.AddAll("", problems.Moved("steps[0].agent", agent))
	c.warnings.AddAll("", warnings.Moved("steps[0].agent", agent))
}

// child builds the plan of a flow tool or an agent tool. An agent sees what the step under way does.
func (c *compiler) child(at problem.Path, name string, tool *agentv1.FlowTool) *Plan {
	pinned := c.pinned.GetChildren()[name]
	if pinned == nil {
		return nil // pinChild has said why
	}
	child := &compiler{delegated: pinned.GetDelegated()}
	if child.delegated {
		pinned.OuterSteps, child.check.Steps = slices.Clone(c.pinned.GetOuterSteps()), slices.Clone(c.check.GetSteps())
		for _, step := range slices.Concat(c.check.GetSteps(), c.variables) {
			pinned.OuterSteps = append(pinned.OuterSteps, step.GetName())
		}
		child.sight, child.looped = c.sight, c.looped
	}
	p := c.inner(at, tool, pinned, child)
	if child.delegated && p != nil {
		c.delegatedTemplates = append(c.delegatedTemplates, p.templates...)
	}
	return p
}

func (c *compiler) inner(at problem.Path, tool *agentv1.FlowTool, pinned *agentv1.Plan, with *compiler) *Plan {
	with.anyStep, with.checker = c.anyStep, c.checker
	p, err := with.build(pinned)
	if problems := problem.From(err); err != nil && problems == nil {
		c.fault = err
	} else {
		c.adopt(at, tool, problems, with.warnings)
	}
	return p
}

// effectOf is the riskiest that a run of the plan can have.
func effectOf(pinned *agentv1.Plan) toolsv1.Effect {
	effect := toolsv1.Effect_EFFECT_READ
	for _, tool := range pinned.GetTools() {
		effect = max(effect, tool.GetEffect())
	}
	for _, child := range pinned.GetChildren() {
		effect = max(effect, effectOf(child))
	}
	if slices.ContainsFunc(pinned.GetSteps(), func(step *agentv1.StepPlan) bool { return len(step.GetPatterns()) > 0 }) {
		return toolsv1.Effect_EFFECT_WRITE
	}
	return effect
}
