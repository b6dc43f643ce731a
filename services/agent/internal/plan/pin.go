package plan

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// pin replaces a flow's names and patterns by what they stand for now.
func (c *compiler) pin(flow *agentv1.Flow, d *Definitions) *agentv1.Plan {
	if err := CheckName(FlowKind, flow.GetName()); flow.GetName() != "" && !c.delegated && err != nil {
		c.problems.Add("name", "%v", err)
	}
	if c.tree == nil {
		c.tree, c.ancestors = new(0), []string{flow.GetName()}
	}
	if c.cappedChildren = map[string]bool{}; !c.delegated {
		c.used = map[problem.Path]bool{}
		defer c.checkOwnTools(flow, d)
	}
	pinned := &agentv1.Plan{
		Flow: flow, Delegated: c.delegated,
		Providers: map[string]*agentv1.Provider{}, Tools: map[string]*toolsv1.Tool{}, Children: map[string]*agentv1.Plan{},
	}
	for i, step := range flow.GetSteps() {
		at := stepPath(i, step)
		t := stepPinner{c, d, pinned, &agentv1.StepPlan{}, c.capped || flow.GetBudget().GetUsd() > 0 || step.GetAgent().GetBudget().GetUsd() > 0}
		if step.GetAgent() != nil {
			t.agent(at, step.GetAgent())
		}
		for at, call := range writtenCalls(at, step) {
			t.call(at, call)
		}
		c.checkConnections(at, connectionsOf(step), t.stepPlan.GetServices(), d.Catalog)
		pinned.Steps = append(pinned.Steps, t.stepPlan)
	}
	return pinned
}

func (t stepPinner) agent(at problem.Path, agent *agentv1.AgentStep) {
	if strings.TrimSpace(agent.GetPrompt()+agent.GetSystemPrompt()) == "" {
		t.problems.Add(at, "needs a prompt, a systemPrompt or both")
	}
	t.stepPlan.Role = t.role(at.Key("role"), agent.GetRole(), t.d)
	t.offer(at.Key("tools"), agent)
	providers, err := t.d.chooseProviders(agent)
	if err != nil {
		t.problems.AddAll(at, problem.From(err))
	}
	if t.capped {
		providers = t.priced(at.Key("model"), providers, t.d)
	}
	for _, name := range providers {
		if t.pinned.Providers[name] = t.d.Providers[name]; t.d.Providers[name].GetType() == agentv1.Provider_TYPE_ANTHROPIC {
			t.checkAnthropicKeys(at.Key("tools"), t.stepPlan.GetTools(), t.d.Catalog)
		}
	}
	if len(providers) > 0 {
		t.stepPlan.Provider, t.stepPlan.Fallbacks = providers[0], providers[1:]
	}
}

// writtenCalls yields the tool calls that a step makes without a model, and where they stand.
func writtenCalls(at problem.Path, step *agentv1.Step) iter.Seq2[problem.Path, *agentv1.ToolStep] {
	return func(yield func(problem.Path, *agentv1.ToolStep) bool) {
		if step.GetTool() != nil {
			yield(at, step.GetTool())
		}
		for i, input := range step.GetAgent().GetInputs() {
			if input.GetTool() != nil && !yield(at.Key("inputs").Index(i).Key("tool"), input.GetTool()) {
				return
			}
		}
	}
}

var anthropicKey = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

// checkAnthropicKeys only warns, since other servers of that format take any name.
func (c *compiler) checkAnthropicKeys(at problem.Path, tools []string, catalog *toolsv1.Catalog) {
	for _, tool := range tools {
		for key := range exactjson.Members(exactjson.Member(catalog.GetTools()[tool].GetParameters(), "properties")) {
			if !anthropicKey.MatchString(key) {
				c.warnings.Add(at, "Anthropic refuses the parameter name %q of %s; rename it, and place it in the tool's path as {name}", key, tool)
			}
		}
	}
}

// checkConnections only warns: a run looks its connections up when the step starts.
func (c *compiler) checkConnections(at problem.Path, connections map[string]string, services []string, catalog *toolsv1.Catalog) {
	served := map[string]bool{}
	for _, connection := range catalog.GetConnections() {
		served[connection.GetService()] = true
	}
	for _, service := range services {
		if !served[service] {
			c.warnings.Add(at, "the service %q has no connection, so the step will fail with CONNECTION_NOT_FOUND", service)
		}
	}
	for _, service := range slices.Sorted(maps.Keys(connections)) {
		name := connections[service]
		if !strings.Contains(name, "{{") && catalog.GetConnections()[name].GetService() != service {
			c.warnings.Add(at.Key("connections").Key(service),
				"the service %q has no connection %q, so the step will fail with CONNECTION_NOT_FOUND", service, name)
		}
	}
}

func connectionsOf(step *agentv1.Step) map[string]string {
	if agent := step.GetAgent(); agent != nil {
		return agent.GetConnections()
	}
	return step.GetTool().GetConnections()
}

// stepPath is where a step's settings stand in its flow.
func stepPath(i int, step *agentv1.Step) problem.Path {
	if step.GetAgent() != nil {
		return problem.Path("steps").Index(i).Key("agent")
	}
	return problem.Path("steps").Index(i).Key("tool")
}
