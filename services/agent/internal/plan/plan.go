// Package plan checks a flow against the definitions and makes it ready to run. A Plan
// never changes, holds no secret, and can be rebuilt from the bytes that a run stores.
package plan

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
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
	// Steps are the flow's own, and All has those inside them too.
	Steps, All []*Step
	Webhook    *Webhook // may be nil
	// Converses says that a step reads or adds to the run's conversation.
	Converses bool
	Output    *Template   // may be nil
	Workspace *Template   // a JSON string; may be nil
	Embedder  *model.Task // may be nil
	// Delegated says that it is one agent of another run's flow.
	Delegated bool
	// Warnings is what is allowed but probably not meant, at paths inside the flow.
	Warnings problem.List

	source   *agentv1.Flow
	effect   toolsv1.Effect
	handlers map[string]*Plan
	// templates has those of its agents too.
	templates []*Template
}

// ReadsInput reports whether any template does.
func (p *Plan) ReadsInput() bool {
	return slices.ContainsFunc(p.templates, func(t *Template) bool { return t.Needs.GetWholeInput() || len(t.Needs.GetInputKeys()) > 0 })
}

// Reads returns all that the plan's templates read.
func (p *Plan) Reads() *Reads {
	var all []*commonv1.Read
	for _, t := range p.templates {
		all = append(all, t.Needs.GetReads()...)
	}
	return newReads(all)
}

// Passes returns the keys of the input that go anywhere but into a prompt's text, and
// whether the input does so as a whole.
func (p *Plan) Passes() (keys []string, whole bool) {
	for _, t := range p.templates {
		if !t.isPrompt {
			keys, whole = append(keys, t.Needs.GetInputKeys()...), whole || t.Needs.GetWholeInput()
		}
	}
	return keys, whole || slices.ContainsFunc(p.All, func(s *Step) bool { return s.Reads.Input != nil })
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
	if err := checkSize(flow); err != nil {
		return nil, err
	}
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
	pinned             *agentv1.Plan

	// While pinning.
	handling       bool                  // at or below a handler
	ancestors      []string              // the names of the runs down to this one
	capped         bool                  // by a budget in dollars further up
	tree           *int                  // counts the children below the first flow
	used           map[problem.Path]bool // the flow's tools and agents that some step has
	cappedChildren map[string]bool

	// While building.
	sight
	looped                        []*templatev1.Hidden
	built                         int // counts the pinned steps
	steps                         []*Step
	checker                       checker
	check                         templatev1.CheckRequest
	at                            problem.Path // of the step under way
	templates, delegatedTemplates []*Template
	ownTools                      map[string]*OwnTool
	fault                         error // not the flow's
}

func (c *compiler) build(pinned *agentv1.Plan) (*Plan, error) {
	c.pinned = pinned
	flow := pinned.GetFlow()
	p := &Plan{
		Name: flow.GetName(), Version: flow.GetVersion(), Budget: c.budget("", flow.GetBudget()), Delegated: c.delegated,
		source: flow, effect: effectOf(pinned), Converses: anyStep(pinned, converses), handlers: c.handlers(),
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
	c.triggers(p)
	p.Steps = c.body(flowtree.Top(flow), nil)
	p.All = c.steps
	for _, step := range p.All {
		if step.Agent != nil && step.Agent.Role != nil && !slices.Contains(p.Roles, step.Agent.RoleName()) {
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
		template.Needs, template.Reads, template.check = checked.GetNeeds()[i], newReads(checked.GetNeeds()[i].GetReads()), nil
		template.Reads.Sparse = true
	}
	for _, step := range p.All {
		if step.Ask != nil {
			step.Ask.order()
		}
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
