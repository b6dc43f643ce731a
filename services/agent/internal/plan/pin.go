package plan

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
)

// pin replaces a flow's names and patterns by what they stand for now.
func (c *compiler) pin(flow *agentv1.Flow, d *Definitions) *agentv1.Plan {
	if err := CheckName(FlowKind, flow.GetName()); flow.GetName() != "" && err != nil {
		c.problems.Add("name", "%v", err)
	}
	pinned := &agentv1.Plan{Flow: flow, Providers: map[string]*agentv1.Provider{}, Tools: map[string]*toolsv1.Tool{}}
	for i, step := range flow.GetSteps() {
		at, stepPlan := stepPath(i, step), &agentv1.StepPlan{}
		if step.GetAgent() != nil {
			stepPlan = c.pinAgent(at, step.GetAgent(), pinned, d)
		}
		tools := slices.Clone(stepPlan.GetTools())
		for at, call := range writtenCalls(at, step) {
			if tool := d.Catalog.GetTools()[call.GetName()]; tool == nil {
				c.unknownTool(at.Key("name"), call.GetName(), d.Catalog)
			} else {
				c.checkArgumentNames(at.Key("args"), cmp.Or(call.GetArgs(), "{}"), tool.GetParameters())
			}
			tools = append(tools, call.GetName())
		}
		for _, name := range tools {
			pinned.Tools[name] = d.Catalog.GetTools()[name]
		}
		c.checkConnections(at, connectionsOf(step), tools, d.Catalog)
		pinned.Steps = append(pinned.Steps, stepPlan)
	}
	return pinned
}

func (c *compiler) pinAgent(at problem.Path, agent *agentv1.AgentStep, pinned *agentv1.Plan, d *Definitions) *agentv1.StepPlan {
	if strings.TrimSpace(agent.GetPrompt()+agent.GetSystemPrompt()) == "" {
		c.problems.Add(at, "needs a prompt, a systemPrompt or both")
	}
	stepPlan := &agentv1.StepPlan{Role: c.role(at.Key("role"), agent.GetRole(), d), Tools: c.matchTools(at.Key("tools"), agent.GetTools(), d.Catalog)}
	providers, err := d.chooseProviders(agent)
	if err != nil {
		c.problems.AddAll(at, problem.From(err))
	}
	if agent.GetBudget().GetUsd() > 0 || pinned.GetFlow().GetBudget().GetUsd() > 0 {
		providers = c.priced(at.Key("model"), providers, d)
	}
	for _, name := range providers {
		if pinned.Providers[name] = d.Providers[name]; d.Providers[name].GetType() == agentv1.Provider_TYPE_ANTHROPIC {
			c.checkAnthropicKeys(at.Key("tools"), stepPlan.GetTools(), d.Catalog)
		}
	}
	if len(providers) > 0 {
		stepPlan.Provider, stepPlan.Fallbacks = providers[0], providers[1:]
	}
	return stepPlan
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

func (c *compiler) matchTools(at problem.Path, patterns []string, catalog *toolsv1.Catalog) []string {
	var names, all []string
	chosen := map[string]bool{}
	for i, pattern := range patterns {
		matches := []string{pattern}
		if catalog.GetTools()[pattern] == nil {
			if all == nil {
				all = slices.Sorted(maps.Keys(catalog.GetTools()))
			}
			matches = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !glob(pattern, name) })
		}
		if len(matches) == 0 && !c.problems.Full() {
			c.unknownTool(at.Index(i), pattern, catalog)
		}
		for _, name := range matches {
			if !chosen[name] {
				names, chosen[name] = append(names, name), true
			}
		}
	}
	if len(names) > limits.ToolsPerStep {
		c.problems.Add(at, "matches %d tools; the limit for a step is %d", len(names), limits.ToolsPerStep)
	}
	return names
}

func (c *compiler) unknownTool(at problem.Path, name string, catalog *toolsv1.Catalog) {
	c.problems.Add(at, "no tool matches %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(catalog.GetTools()))))
}

// glob matches a name against a pattern in which * stands for any text.
func glob(pattern, name string) bool {
	pieces := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(name, pieces[0])
	if len(pieces) == 1 {
		return ok && rest == ""
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		var found bool
		_, rest, found = strings.Cut(rest, piece)
		ok = ok && found
	}
	return ok && strings.HasSuffix(rest, pieces[len(pieces)-1])
}

// checkArgumentNames finds what no input could put right. Values are checked at the call.
func (c *compiler) checkArgumentNames(at problem.Path, arguments, parameters string) {
	if !exactjson.IsObject(arguments) {
		return
	}
	given, accepted := &exactjson.Node{JSON: arguments}, &exactjson.Node{JSON: parameters}
	for _, name := range exactjson.Items(exactjson.Member(parameters, "required")) {
		if given.At(exactjson.Text(name)) == nil {
			c.problems.Add(at, "the tool requires the argument %s", name)
		}
	}
	for name := range given.Children() {
		if schema.Forbids(accepted, name) {
			c.problems.Add(at.Key(name), "the tool takes no argument %q", name)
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
func (c *compiler) checkConnections(at problem.Path, connections map[string]string, tools []string, catalog *toolsv1.Catalog) {
	served := map[string]bool{"": true}
	for _, connection := range catalog.GetConnections() {
		served[connection.GetService()] = true
	}
	for _, tool := range tools {
		if service := catalog.GetTools()[tool].GetService(); !served[service] {
			served[service] = true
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
