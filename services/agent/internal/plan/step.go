package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// Step is one step of any kind.
type Step struct {
	Name string
	// Number is its position in the flow, from 1, counting the steps inside others.
	Number int
	Source *agentv1.Step
	// Parts has the templates and expressions among its settings, by their paths there.
	Parts map[problem.Path]*Template
	// Bodies has the steps inside it, as flowtree.Bodies lists them.
	Bodies [][]*Step
	// Gathers names those of them, at any depth, whose outputs make up its own.
	Gathers []string
	Agent   *Agent // may be nil
	Ask     *Ask   // may be nil
	// Reads is what a script reads.
	Reads *Reads

	Calls       []*Call
	Services    []string
	Connections *Template // an object; may be nil
	// Patterns are looked up on the step's connections as it starts. Each of Unmatched must find a tool.
	Patterns, Unmatched []string
	// Pinned has the args of the flow's own tools that the step has.
	Pinned                      map[string]*Template
	HasChildren, NeedsWorkspace bool

	at       problem.Path // of its settings
	outer    *Step        // may be nil
	plan     *agentv1.Plan
	offers   []string
	ownTools map[string]*OwnTool
	toolbox  *Toolbox // nil where it depends on what is discovered
}

// Call is a tool call that the flow's author wrote.
type Call struct {
	Tool      string
	Arguments *Template
	Approval  *commonv1.Approval // may be nil
	Retries   int
}

const defaultRetries = 2

func (c *compiler) body(body flowtree.Body, outer *Step) (steps []*Step) {
	for i, source := range body.Steps {
		at := body.At.Index(i)
		step := c.step(at.Key(flowtree.Kind(source)), source)
		step.outer, c.steps, steps = outer, append(c.steps, step), append(steps, step)
		c.settings(step)
		c.bodies(step, flowtree.Bodies(at, source))
		name := &templatev1.StepName{Field: string(at.Key("name")), Name: step.Name}
		if !c.anyStep {
			name.Schema = ResultSchema(source)
		}
		if !c.delegated {
			c.check.Steps = append(c.check.Steps, name)
		}
	}
	return steps
}

// step builds what a step needs for its model and its tools, from the next of the pinned steps.
func (c *compiler) step(at problem.Path, source *agentv1.Step) *Step {
	stepPlan := c.pinned.GetSteps()[c.built]
	c.built++
	step := &Step{Name: source.GetName(), Number: c.built, Source: source, Parts: map[problem.Path]*Template{}, Reads: newReads(stepPlan.GetReads()), at: at}
	if c.at = at; source.GetAgent() != nil {
		step.offers, step.Agent = stepPlan.GetTools(), c.agent(at, source, stepPlan, c.pinned)
	}
	for at, call := range writtenCalls(at, source) {
		arguments := call.GetArgs()
		if !isSet(arguments) {
			arguments = "{}"
		} else if !exactjson.IsObject(arguments) && !isReference(arguments) {
			c.problems.Add(at.args, "expected an object, or one reference to an object")
		}
		c.checkApproval(at.call, call.GetApproval())
		step.Calls = append(step.Calls, &Call{call.GetName(), c.template(at.args, arguments), call.GetApproval(), int(*cmp.Or(call.Retries, new(int32(defaultRetries))))})
	}
	c.tools(step, stepPlan, c.pinned)
	if connections := ConnectionsOf(source); len(connections) > 0 {
		var object exactjson.Object
		for _, service := range slices.Sorted(maps.Keys(connections)) {
			object.AddText(service, connections[service])
		}
		step.Connections = c.template(at.Key("connections"), object.String())
	}
	return step
}

// settings builds the templates of the kinds that have their own.
func (c *compiler) settings(step *Step) {
	switch kind := step.Source.GetKind().(type) {
	case *agentv1.Step_Agent:
		c.scoring(step, kind.Agent)
	case *agentv1.Step_Transform:
		step.Parts["mapper"] = c.mapper(step.at.Key("mapper"), kind.Transform.GetMapper())
	case *agentv1.Step_Script:
		c.value(step, "args", kind.Script.GetArgs())
	case *agentv1.Step_Switch:
		for i, one := range kind.Switch.GetCases() {
			key := problem.Path("cases").Index(i).Key("when")
			step.Parts[key] = c.condition(step.at.Join(key), one.GetWhen())
		}
	case *agentv1.Step_For:
		step.Parts["in"] = c.mapper(step.at.Key("in"), kind.For.GetIn())
		if kind.For.GetInitial() != "" {
			step.Parts["initial"] = c.mapper(step.at.Key("initial"), kind.For.GetInitial())
		}
	case *agentv1.Step_Return:
		c.value(step, "", kind.Return)
	case *agentv1.Step_Raise:
		c.text(step, "message", kind.Raise.GetMessage())
	case *agentv1.Step_Wait:
		if _, isDuration := kind.Wait.GetTime().(*agentv1.WaitStep_Duration); isDuration {
			step.Parts["duration"] = c.timely(step.at.Key("duration"), kind.Wait.GetDuration(), After)
		} else {
			step.Parts["until"] = c.timely(step.at.Key("until"), kind.Wait.GetUntil(), ParseTime)
		}
	case *agentv1.Step_Approval:
		c.approval(step, kind.Approval)
	case *agentv1.Step_Ask:
		c.ask(step, kind.Ask)
	}
}

func (c *compiler) value(step *Step, key problem.Path, value string) {
	if value != "" {
		step.Parts[key] = c.template(step.at.Join(key), value)
	}
}

func (c *compiler) text(step *Step, key problem.Path, text string) {
	if text != "" {
		c.value(step, key, exactjson.Quote(text))
	}
}

// Names returns what a for step calls its item and its position, or a try step its failure.
func (s *Step) Names() (value, index string) {
	if loop := s.Source.GetFor(); loop != nil {
		return cmp.Or(loop.GetEach(), "item"), loop.GetIndex()
	}
	return cmp.Or(s.Source.GetTry().GetAs(), "error"), ""
}

// Accumulator returns what a for step calls the value that it carries, or "" if it carries none.
func (s *Step) Accumulator() string {
	if loop := s.Source.GetFor(); loop.GetInitial() != "" {
		return cmp.Or(loop.GetAccumulator(), "accumulator")
	}
	return ""
}

func (c *compiler) bindAccumulator(step *Step) {
	value, index := step.Names()
	switch name, at := step.Accumulator(), step.at.Key("accumulator"); {
	case name == "" && step.Source.GetFor().GetAccumulator() != "":
		c.problems.Add(at, "it needs initial, the value to start from")
	case name == "":
	case name == value || name == index:
		c.problems.Add(at, "the item or its position is named %q too", name)
	case step.Width() > 1:
		c.problems.Add(step.at.Key("concurrency"), "with initial, each item needs the result of the one before, so they run one at a time")
	default:
		c.bind(at, name, "")
	}
}

// Width is how many items or branches a step may have under way at once.
func (s *Step) Width() int {
	return max(1, int(s.Source.GetFor().GetConcurrency()), len(s.Source.GetParallel().GetBranches()))
}

// bodies builds the steps inside a step, each seeing only what is certain to be there or absent.
func (c *compiler) bodies(step *Step, bodies []flowtree.Body) {
	outside, first, inside := c.sight, c.position(), len(c.steps)
	defer func() { c.sight = outside }()
	if c.width = max(1, c.width) * step.Width(); c.width > limits.Width {
		c.problems.Add(step.at, "with the steps around it, this could run %d things at once; the limit is %d", c.width, limits.Width)
		c.width = 1
	}
	value, index := step.Names()
	if step.Source.GetFor() != nil {
		if c.bind(step.at.Key("each"), value, ""); index == value {
			c.problems.Add(step.at.Key("index"), "the item is named %q too", index)
		} else if index != "" {
			c.bind(step.at.Key("index"), index, `{"type":"integer"}`)
		}
		c.bindAccumulator(step)
	}
	for i, body := range bodies {
		if step.Source.GetTry() != nil && i > 0 {
			c.bind(step.at.Key("as"), value, failureSchema)
		} else if i > 0 {
			c.apart = append(slices.Clip(outside.apart), &templatev1.Hidden{From: first, To: c.position(), Reason: fmt.Sprintf("is in another branch of %q", step.Name)})
		}
		step.Bodies = append(step.Bodies, c.body(body, step))
	}
	for _, inner := range c.steps[inside:] {
		step.Gathers = append(step.Gathers, inner.Name)
	}
	if step.Source.GetFor() != nil {
		c.looped = append(c.looped, &templatev1.Hidden{From: first, To: c.position(), Reason: fmt.Sprintf("is inside the loop %q; read it from that step's list", step.Name)})
	}
}
