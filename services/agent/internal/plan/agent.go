package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/jsonfilter"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

const (
	defaultMaxRounds        = 10
	defaultTimeoutMs        = 60_000
	defaultResultBytes      = 64 << 10
	defaultTotalResultBytes = 512 << 10
)

// Agent is an agent step with its defaults filled in.
type Agent struct {
	ID string
	// Routes has the step's task for each provider that may take it, in order.
	Routes               []*Route
	Role                 *agentv1.Role // may be nil
	SystemPrompt, Prompt *Template     // each a JSON string
	Inputs               []*Input
	// Documents are objects with the keys of agentv1.Document.
	Documents []*Template
	// Output is nil for a free-text step, and where OutputReference gives the schema.
	Output          *Output
	OutputReference *Template
	Budget          *agentv1.Budget // may be nil
	// Scoring is nil for a step that is only a part of another.
	Scoring *Scoring

	MaxRounds                     int32
	ResultBytes, TotalResultBytes int
	ContinueAtLimit, KeepMissing  bool

	patterns []string
}

// Route is a step's task on one provider, but for its tools.
type Route struct {
	*model.Task
	// Warnings go in the output of every step that this provider answers.
	Warnings []string
}

// Input is a step input. It has a Value, a File, or else the next of its step's Calls.
type Input struct {
	Name        string
	Value, File *Template
	Filter      *jsonfilter.Filter // may be nil
}

// Mentions reports whether the prompts, the documents or the schema take in the content of a step input.
func (a *Agent) Mentions(input string) bool {
	return a.any(func(needs *templatev1.Needs) bool { return slices.Contains(needs.GetShownInputs(), input) })
}

// Reads reports whether they read a key of the run's input.
func (a *Agent) Reads(key string) bool {
	return a.any(func(needs *templatev1.Needs) bool {
		return needs.GetWholeInput() || slices.Contains(needs.GetInputKeys(), key)
	})
}

func (a *Agent) any(test func(*templatev1.Needs) bool) bool {
	return slices.ContainsFunc(append([]*Template{a.SystemPrompt, a.Prompt, a.OutputReference}, a.Documents...), func(t *Template) bool { return t != nil && test(t.Needs) })
}

// RoleName is the role and its version, or "".
func (a *Agent) RoleName() string {
	if a.Role == nil {
		return ""
	}
	return fmt.Sprintf("%s@%d", a.Role.GetName(), a.Role.GetVersion())
}

func (c *compiler) agent(at problem.Path, step *agentv1.Step, stepPlan *agentv1.StepPlan, pinned *agentv1.Plan) *Agent {
	source := step.GetAgent()
	encoded, err := Encode(step)
	if err != nil {
		c.problems.Add(at, "%v", err)
	}
	hash := sha256.Sum256(append(encoded, stepPlan.GetRole().GetInstructions()...))
	a := &Agent{
		ID:               "agent_" + hex.EncodeToString(hash[:8]),
		Role:             stepPlan.GetRole(),
		patterns:         source.GetTools(),
		Budget:           c.budget(at, source.GetBudget()),
		MaxRounds:        cmp.Or(source.GetMaxIterations(), defaultMaxRounds),
		ResultBytes:      int(cmp.Or(source.GetMaxResultBytes(), defaultResultBytes)),
		TotalResultBytes: int(cmp.Or(source.GetMaxTotalResultBytes(), defaultTotalResultBytes)),
		ContinueAtLimit:  source.GetOnLimit() == agentv1.AgentStep_ON_LIMIT_CONTINUE,
		KeepMissing:      source.GetOnMissing() == agentv1.AgentStep_ON_MISSING_KEEP,
	}
	for _, provider := range append([]string{stepPlan.GetProvider()}, stepPlan.GetFallbacks()...) {
		a.Routes = append(a.Routes, newRoute(step, provider, pinned))
	}
	var inputs []*templatev1.StepName
	for i, input := range source.GetInputs() {
		at := at.Key("inputs").Index(i)
		a.Inputs = append(a.Inputs, c.input(at, input))
		inputs = append(inputs, &templatev1.StepName{Field: string(at.Key("name")), Name: input.GetName()})
	}
	a.SystemPrompt = c.prompt(at.Key("systemPrompt"), source.GetSystemPrompt(), inputs, a.KeepMissing)
	a.Prompt = c.prompt(at.Key("prompt"), source.GetPrompt(), inputs, a.KeepMissing)
	for i, document := range source.GetDocuments() {
		value, _ := apijson.MarshalSparse(document) // it has only strings
		at := at.Key("documents").Index(i)
		c.checkSource(at, document.GetFile()+document.GetUrl(), document.GetContent() != "")
		a.Documents = append(a.Documents, c.template(at, value, inputs...))
	}
	switch value := source.GetOutputSchema(); {
	case isReference(value):
		a.OutputReference = c.template(at.Key("outputSchema"), value, inputs...)
	case isSet(value):
		var problems problem.List
		a.Output, problems = CompileOutput(value)
		c.problems.AddAll(at.Key("outputSchema"), problems)
	}
	return a
}

func newRoute(step *agentv1.Step, name string, pinned *agentv1.Plan) *Route {
	source, provider := step.GetAgent(), pinned.GetProviders()[name]
	route := &Route{Task: &model.Task{
		Step: step.GetName(), ProviderName: name, Provider: provider,
		Temperature:  source.Temperature,
		MaxTokens:    source.GetMaxTokens(),
		Timeout:      time.Duration(cmp.Or(source.GetTimeoutMs(), defaultTimeoutMs)) * time.Millisecond,
		StableSystem: !strings.Contains(source.GetSystemPrompt(), "{{"),
		Logprobs:     wantsLogprobs(source, provider),
	}}
	// Anthropic's scale ends at 1.
	tooHot := provider.GetType() == agentv1.Provider_TYPE_ANTHROPIC && source.GetTemperature() > 1
	if source.Temperature != nil && (tooHot || !provider.GetCapabilities().GetTemperature()) {
		route.Temperature = nil
		route.Warnings = append(route.Warnings, fmt.Sprintf("temperature %v was left out, since %s rejects it", source.GetTemperature(), provider.GetModel()))
	}
	if provider.GetType() == agentv1.Provider_TYPE_SCRIPTED {
		route.Warnings = append(route.Warnings, "the replies came from a script, not from a model")
	}
	return route
}

func (c *compiler) prompt(at problem.Path, text string, inputs []*templatev1.StepName, keepMissing bool) *Template {
	template := c.template(at, exactjson.Quote(text), inputs...)
	template.isPrompt, template.check.AllowUnknown = true, c.anyStep || keepMissing
	return template
}

func (c *compiler) input(at problem.Path, source *agentv1.StepInput) *Input {
	input := &Input{Name: source.GetName(), Filter: c.filter(at, source.GetOutputFilter())}
	switch source.GetSource().(type) {
	case *agentv1.StepInput_Value:
		input.Value = c.template(at.Key("value"), source.GetValue())
	case *agentv1.StepInput_File:
		c.checkSource(at.Key("file"), source.GetFile(), false)
		input.File = c.template(at.Key("file"), exactjson.Quote(source.GetFile()))
	}
	if len(source.GetTool().GetConnections()) > 0 {
		c.problems.Add(at.Key("tool").Key("connections"), "an input uses its step's connections; name them there")
	}
	return input
}

func (c *compiler) checkSource(at problem.Path, source string, isContent bool) {
	if !isContent && !strings.Contains(source, "{{") && !fileref.IsID(source) && !fileref.IsURL(source) {
		c.problems.Add(at, "%.100q is not a URL or the id of a stored file; only a flow file can name a file by its path", source)
	}
}

func (c *compiler) budget(at problem.Path, budget *agentv1.Budget) *agentv1.Budget {
	if budget != nil && budget.Usd == nil && budget.Tokens == nil {
		c.problems.Add(at.Key("budget"), "needs usd, tokens or both")
	}
	return budget
}
