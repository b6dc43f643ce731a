// Package plan checks a flow against the definitions and makes it ready to run. A Plan
// never changes, holds no secret, and can be rebuilt from the bytes that a run stores.
package plan

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
)

// Plan is a flow, ready to run.
type Plan struct {
	// Pinned is what a run stores, and Digest its hash.
	Pinned, Digest []byte
	// Name is empty for a single agent step.
	Name        string
	InputSchema *schema.Schema // may be nil
	Steps       []*Step
	Output      *Template // may be nil
	Tools       map[string]*toolsv1.Tool
	// Warnings is what is allowed but probably not meant, at paths inside the flow.
	Warnings problem.List
}

// Step is one step: an agent's, or else a call of its one tool.
type Step struct {
	Name        string
	Tools       []string
	Services    []string
	Connections *Template // an object; may be nil
	Agent       *Agent
	Arguments   *Template // of a tool step
}

// Template is a JSON value with references, and the data that it reads.
type Template struct {
	Value string
	Needs *templatev1.Needs
}

// Encode encodes a definition, the same way each time.
func Encode(message proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

// Compile checks a flow. Its problems are a problem.List, at paths inside the flow.
func Compile(ctx context.Context, templates templatev1.TemplateServiceClient, flow *agentv1.Flow, d *Definitions) (*Plan, error) {
	// A single step's references are to whatever its caller sends.
	c := compiler{anyStep: flow.GetName() == ""}
	return c.build(ctx, templates, c.pin(flow, d))
}

// Load rebuilds the plan that a run stored.
func Load(ctx context.Context, templates templatev1.TemplateServiceClient, stored []byte) (*Plan, error) {
	pinned := &agentv1.Plan{}
	if err := proto.Unmarshal(stored, pinned); err != nil {
		return nil, err
	}
	return (&compiler{anyStep: true}).build(ctx, templates, pinned)
}

type compiler struct {
	anyStep            bool
	problems, warnings problem.List
	check              templatev1.CheckRequest
	templates          []*Template
}

func (c *compiler) build(ctx context.Context, templates templatev1.TemplateServiceClient, pinned *agentv1.Plan) (*Plan, error) {
	flow := pinned.GetFlow()
	p := &Plan{Name: flow.GetName(), Tools: pinned.GetTools()}
	if flow.GetInputSchema() != "" {
		var problems problem.List
		p.InputSchema, problems = schema.Compile(flow.GetInputSchema())
		c.problems.AddAll("inputSchema", problems)
	}
	for i := range flow.GetSteps() {
		p.Steps = append(p.Steps, c.step(i, pinned))
	}
	if flow.GetOutput() != "" && flow.GetOutput() != "null" {
		p.Output = c.template("output", flow.GetOutput(), c.anyStep)
	}
	checked, err := templates.Check(ctx, &c.check)
	if err != nil {
		return nil, err
	}
	c.problems.AddAll("", checked.GetProblems())
	c.warnings.AddAll("", checked.GetWarnings())
	if c.problems != nil {
		return nil, c.problems
	}
	for i, template := range c.templates {
		template.Needs = checked.GetNeeds()[i]
	}
	if p.Pinned, err = Encode(pinned); err != nil {
		return nil, err
	}
	if len(p.Pinned) > limits.Plan {
		return nil, problem.At("", "with its tools, the flow is larger than the limit of %d MiB", limits.Plan>>20)
	}
	digest := sha256.Sum256(p.Pinned)
	p.Digest, p.Warnings = digest[:], c.warnings
	return p, nil
}

func (c *compiler) step(i int, pinned *agentv1.Plan) *Step {
	source := pinned.GetFlow().GetSteps()[i]
	at, step := stepPath(i, source), &Step{Name: source.GetName(), Tools: pinned.GetSteps()[i].GetTools()}
	for _, tool := range step.Tools {
		if service := pinned.GetTools()[tool].GetService(); !slices.Contains(step.Services, service) {
			step.Services = append(step.Services, service)
		}
	}
	if connections := connectionsOf(source); len(connections) > 0 {
		var object exactjson.Object
		for _, service := range slices.Sorted(maps.Keys(connections)) {
			object.AddText(service, connections[service])
		}
		step.Connections = c.template(at.Key("connections"), object.String(), c.anyStep)
	}
	name := &templatev1.StepName{Field: string(problem.Path("steps").Index(i).Key("name")), Name: step.Name}
	if source.GetAgent() != nil {
		step.Agent = c.agent(at, source, pinned.GetSteps()[i], pinned)
		name.Keys = step.Agent.outputKeys()
	} else {
		arguments := source.GetTool().GetArgs()
		if arguments == "" || arguments == "null" {
			arguments = "{}"
		} else if !exactjson.IsObject(arguments) && !strings.HasPrefix(arguments, `"{{`) {
			c.problems.Add(at.Key("args"), "expected an object, or one reference to an object")
		}
		step.Arguments = c.template(at.Key("args"), arguments, c.anyStep)
	}
	c.check.Steps = append(c.check.Steps, name)
	return step
}

// template queues a value for the check, as one that may read the steps compiled so far.
func (c *compiler) template(at problem.Path, value string, allowUnknown bool) *Template {
	c.check.Templates = append(c.check.Templates, &templatev1.Template{
		Field: string(at), Value: value, AllowUnknown: allowUnknown,
		StepsBefore: int32(len(c.check.GetSteps())), //nolint:gosec // at most 1,000
	})
	template := &Template{Value: value}
	c.templates = append(c.templates, template)
	return template
}
