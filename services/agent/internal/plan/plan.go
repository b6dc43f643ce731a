// Package plan checks a flow against the definitions and makes it ready to run. A Plan
// never changes, holds no secret, and can be rebuilt from the bytes that a run stores.
package plan

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// Plan is a flow, ready to run.
type Plan struct {
	// Pinned is what a run stores, and Digest its hash.
	Pinned, Digest []byte
	// Name is empty for a single agent step.
	Name string
	// Version is 0 for a flow that is not stored.
	Version int32
	// Roles names each role that the steps use, with its version.
	Roles       []string
	Budget      *agentv1.Budget // may be nil
	InputSchema *schema.Schema  // may be nil
	Steps       []*Step
	Output      *Template   // may be nil
	Workspace   *Template   // a JSON string; may be nil
	Embedder    *model.Task // may be nil
	// Delegated says that it is one agent of another run's flow.
	Delegated bool
	// Warnings is what is allowed but probably not meant, at paths inside the flow.
	Warnings problem.List

	description string
	effect      toolsv1.Effect
	// templates has those of its agents too.
	templates []*Template
}

// ReadsInput reports whether any template does.
func (p *Plan) ReadsInput() bool {
	return slices.ContainsFunc(p.templates, func(t *Template) bool { return t.Needs.GetWholeInput() || len(t.Needs.GetInputKeys()) > 0 })
}

// Reads returns a template that reads all that the plan's do.
func (p *Plan) Reads() *Template {
	needs := &templatev1.Needs{}
	for _, t := range p.templates {
		proto.Merge(needs, t.Needs)
	}
	needs.InputKeys, needs.Steps = slices.Compact(slices.Sorted(slices.Values(needs.GetInputKeys()))), slices.Compact(slices.Sorted(slices.Values(needs.GetSteps())))
	return &Template{Needs: needs}
}

// Passes returns the keys of the input that go anywhere but into a prompt's text, and
// whether the input does so as a whole.
func (p *Plan) Passes() (keys []string, whole bool) {
	for _, t := range p.templates {
		if !t.isPrompt {
			keys, whole = append(keys, t.Needs.GetInputKeys()...), whole || t.Needs.GetWholeInput()
		}
	}
	return keys, whole
}

// Step is one step: an agent's, or else its one Call.
type Step struct {
	Name        string
	Calls       []*Call
	Services    []string
	Connections *Template // an object; may be nil
	Agent       *Agent

	// Patterns are looked up on the step's connections as it starts. Each of Unmatched must find a tool.
	Patterns, Unmatched []string
	// Pinned has the args of the flow's own tools that the step has.
	Pinned                      map[string]*Template
	HasChildren, NeedsWorkspace bool

	plan     *agentv1.Plan
	offers   []string
	ownTools map[string]*OwnTool
	toolbox  *Toolbox // nil where it depends on what is discovered
}

// Call is a tool call that the flow's author wrote.
type Call struct {
	Tool      string
	Arguments *Template
}

// Template is a JSON value with references, and the data that it reads.
type Template struct {
	// Field is where it stands in its step.
	Field problem.Path
	Value string
	Needs *templatev1.Needs

	check    *templatev1.Template
	isPrompt bool
}

// Encode encodes a definition, the same way each time.
func Encode(message proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

// Compile checks a flow. Its problems are a problem.List, at paths inside the flow.
// A flow with no name is a single step, whose references are to whatever its caller sends:
// outerSteps has the names of that.
func Compile(ctx context.Context, templates templatev1.TemplateServiceClient, flow *agentv1.Flow, d *Definitions, outerSteps ...string) (*Plan, error) {
	c := compiler{anyStep: flow.GetName() == "", checker: newChecker(ctx, templates)}
	pinned := c.pin(flow, d)
	if len(outerSteps) > 0 {
		// Runs share a stored plan only if it names no more than it needs.
		text, err := Encode(flow)
		if err != nil {
			return nil, err
		}
		pinned.OuterSteps = slices.DeleteFunc(slices.Clone(outerSteps[:min(len(outerSteps), 1000)]), func(name string) bool { return !bytes.Contains(text, []byte(name)) })
	}
	return c.build(pinned)
}

// Load rebuilds the plan that a run stored.
func Load(ctx context.Context, templates templatev1.TemplateServiceClient, stored []byte) (*Plan, error) {
	pinned := &agentv1.Plan{}
	if err := proto.Unmarshal(stored, pinned); err != nil {
		return nil, err
	}
	return (&compiler{anyStep: true, checker: newChecker(ctx, templates), delegated: pinned.GetDelegated()}).build(pinned)
}

type checker func(*templatev1.CheckRequest) (*templatev1.CheckResponse, error)

func newChecker(ctx context.Context, templates templatev1.TemplateServiceClient) checker {
	return func(request *templatev1.CheckRequest) (*templatev1.CheckResponse, error) {
		return templates.Check(ctx, request)
	}
}

// compiler pins one flow, or builds one that is pinned. Each child has its own.
type compiler struct {
	anyStep, delegated bool
	problems, warnings problem.List

	// While pinning.
	ancestors      []string              // the names of the runs down to this one
	capped         bool                  // by a budget in dollars further up
	tree           *int                  // counts the children below the first flow
	used           map[problem.Path]bool // the flow's tools and agents that some step has
	cappedChildren map[string]bool

	// While building.
	checker                       checker
	check                         templatev1.CheckRequest
	at                            problem.Path // of the step under way
	templates, delegatedTemplates []*Template
	ownTools                      map[string]*OwnTool
	fault                         error // not the flow's
}

func (c *compiler) build(pinned *agentv1.Plan) (*Plan, error) {
	flow := pinned.GetFlow()
	p := &Plan{
		Name: flow.GetName(), Version: flow.GetVersion(), Budget: c.budget("", flow.GetBudget()), Delegated: c.delegated,
		description: flow.GetDescription(), effect: effectOf(pinned),
	}
	if name := pinned.GetEmbedder(); name != "" {
		p.Embedder = &model.Task{ProviderName: name, Provider: pinned.GetProviders()[name], Timeout: defaultTimeoutMs * time.Millisecond}
	}
	if c.ownTools = map[string]*OwnTool{}; flow.GetWorkspace() != "" {
		p.Workspace = c.template("workspace", exactjson.Quote(flow.GetWorkspace()))
	}
	c.check.InputSchema, c.check.OtherNames = flow.GetInputSchema(), pinned.GetOuterSteps()
	if flow.GetInputSchema() != "" {
		var problems problem.List
		p.InputSchema, problems = schema.Compile(flow.GetInputSchema())
		c.problems.AddAll("inputSchema", problems)
	}
	for i := range flow.GetSteps() {
		step := c.step(i, pinned)
		if p.Steps = append(p.Steps, step); step.Agent != nil && step.Agent.Role != nil && !slices.Contains(p.Roles, step.Agent.RoleName()) {
			p.Roles = append(p.Roles, step.Agent.RoleName())
		}
	}
	if c.at = ""; isSet(flow.GetOutput()) {
		p.Output = c.template("output", flow.GetOutput())
	}
	checked, err := c.checker(&c.check)
	if err := cmp.Or(c.fault, err); err != nil {
		return nil, err
	}
	c.problems.AddAll("", checked.GetProblems())
	c.warnings.AddAll("", checked.GetWarnings())
	if c.problems != nil {
		return nil, c.problems
	}
	for i, template := range c.templates {
		template.Needs, template.check = checked.GetNeeds()[i], nil
	}
	if p.Pinned, err = Encode(pinned); err != nil {
		return nil, err
	}
	if len(p.Pinned) > limits.Plan {
		return nil, problem.At("", "with its tools, the flow is larger than the limit of %d MiB", limits.Plan>>20)
	}
	digest := sha256.Sum256(p.Pinned)
	p.Digest, p.Warnings, p.templates = digest[:], c.warnings, slices.Concat(c.templates, c.delegatedTemplates)
	return p, nil
}

func (c *compiler) step(i int, pinned *agentv1.Plan) *Step {
	source := pinned.GetFlow().GetSteps()[i]
	at, step := stepPath(i, source), &Step{Name: source.GetName()}
	if c.at = at; source.GetAgent() != nil {
		step.offers, step.Agent = pinned.GetSteps()[i].GetTools(), c.agent(at, source, pinned.GetSteps()[i], pinned)
	}
	for at, call := range writtenCalls(at, source) {
		arguments := call.GetArgs()
		if !isSet(arguments) {
			arguments = "{}"
		} else if !exactjson.IsObject(arguments) && !isReference(arguments) {
			c.problems.Add(at.Key("args"), "expected an object, or one reference to an object")
		}
		step.Calls = append(step.Calls, &Call{call.GetName(), c.template(at.Key("args"), arguments)})
	}
	c.tools(step, pinned.GetSteps()[i], pinned)
	if connections := connectionsOf(source); len(connections) > 0 {
		var object exactjson.Object
		for _, service := range slices.Sorted(maps.Keys(connections)) {
			object.AddText(service, connections[service])
		}
		step.Connections = c.template(at.Key("connections"), object.String())
	}
	name := &templatev1.StepName{Field: string(problem.Path("steps").Index(i).Key("name")), Name: step.Name}
	if !c.anyStep {
		name.Schema = ResultSchema(source)
	}
	if !c.delegated {
		c.check.Steps = append(c.check.Steps, name)
	}
	return step
}

// template queues a value for the check, as one that may read the steps compiled so far.
func (c *compiler) template(at problem.Path, value string, inputs ...*templatev1.StepName) *Template {
	field, _ := at.Within(c.at)
	template := &Template{Field: cmp.Or(field, at), Value: value, check: &templatev1.Template{
		Field: string(at), Value: value, AllowUnknown: c.anyStep, Inputs: inputs,
		StepsBefore: int32(len(c.check.GetSteps())), //nolint:gosec // at most 1,000
	}}
	c.templates, c.check.Templates = append(c.templates, template), append(c.check.Templates, template.check)
	return template
}
