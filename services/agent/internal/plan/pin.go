package plan

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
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
	c.pinned = &agentv1.Plan{
		Flow: flow, Delegated: c.delegated,
		Providers: map[string]*agentv1.Provider{}, Tools: map[string]*toolsv1.Tool{}, Children: map[string]*agentv1.Plan{}, Handlers: map[string]*agentv1.Plan{},
	}
	for at, step := range flowtree.Top(flow).All() {
		if c.pinStep(at.Key(flowtree.Kind(step)), step, d); asks(step) {
			c.pinAsk(at.Key("ask"), step, d)
		}
		c.pinHandlers(at, step, d)
		c.checkIgnored(at, step.GetIgnore())
	}
	c.pinHandlers("", flow, d)
	c.checkIgnored("", flow.GetIgnore())
	c.checkTriggers(d)
	return c.pinned
}

func checkSize(flow *agentv1.Flow) error {
	count := 0
	for at := range flowtree.Top(flow).All() {
		if count++; count > limits.Steps {
			return problem.At("steps", "with those inside others, there are more than the limit of %d steps", limits.Steps)
		} else if strings.Count(string(at), ".steps[")+strings.Count(string(at), ".default[")+strings.Count(string(at), ".catch[") > limits.StepDepth {
			return problem.At(at, "steps are nested deeper than the limit of %d", limits.StepDepth)
		}
	}
	return nil
}

func (c *compiler) pinStep(at problem.Path, step *agentv1.Step, d *Definitions) {
	t := stepPinner{c, d, &agentv1.StepPlan{}, c.capped || c.pinned.GetFlow().GetBudget().GetUsd() > 0 || step.GetAgent().GetBudget().GetUsd() > 0}
	if step.GetAgent() != nil {
		t.agent(at, step.GetAgent())
		t.pinScoring(at, step)
	}
	if script := step.GetScript(); script != nil {
		checked, err := d.CheckScript(&toolsv1.CheckScriptRequest{Language: script.GetLanguage(), Code: script.GetCode()})
		if t.stepPlan.Reads = checked.GetReads(); err != nil || checked.GetError() != "" {
			c.problems.Add(at.Key("code"), "%s", cmp.Or(checked.GetError(), "cannot be checked: "+status.Convert(err).Message()))
		}
	}
	for at, call := range writtenCalls(at, step) {
		t.call(at.call, call)
	}
	c.checkConnections(at, ConnectionsOf(step), t.stepPlan.GetServices(), d.Catalog)
	c.pinned.Steps = append(c.pinned.Steps, t.stepPlan)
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

// callPath is where a call and its arguments stand.
type callPath struct{ call, args problem.Path }

// writtenCalls yields the tool calls that a step makes without a model, and where they stand.
func writtenCalls(at problem.Path, step *agentv1.Step) iter.Seq2[callPath, *agentv1.ToolStep] {
	return func(yield func(callPath, *agentv1.ToolStep) bool) {
		switch kind := step.GetKind().(type) {
		case *agentv1.Step_Tool:
			yield(callPath{at, at.Key("args")}, kind.Tool)
		case *agentv1.Step_Flow:
			yield(callPath{at, at.Key("input")}, &agentv1.ToolStep{Name: flowCall + kind.Flow.GetName(), Args: kind.Flow.GetInput(), Approval: kind.Flow.GetApproval()})
		case *agentv1.Step_Notify:
			message, _ := apijson.MarshalSparse(&agentv1.NotifyStep{Message: kind.Notify.GetMessage(), Recipient: kind.Notify.GetRecipient(), Data: kind.Notify.GetData()})
			yield(callPath{at, at}, &agentv1.ToolStep{Name: toolname.Notify, Args: message})
		}
		for i, input := range step.GetAgent().GetInputs() {
			if at := at.Key("inputs").Index(i).Key("tool"); input.GetTool() != nil && !yield(callPath{at, at.Key("args")}, input.GetTool()) {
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

// ConnectionsOf returns the connections that a step names, by service.
func ConnectionsOf(step *agentv1.Step) map[string]string {
	switch {
	case step.GetAgent() != nil:
		return step.GetAgent().GetConnections()
	case step.GetFlow() != nil:
		return step.GetFlow().GetConnections()
	case step.GetNotify().GetConnection() != "":
		return map[string]string{toolname.Notify: step.GetNotify().GetConnection()}
	default:
		return step.GetTool().GetConnections()
	}
}
