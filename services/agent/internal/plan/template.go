package plan

import (
	"cmp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/problem"
)

// Template is a JSON value with references, or a mapper, and the data that it reads.
type Template struct {
	// Field is where it stands in its step.
	Field    problem.Path
	Value    string
	IsMapper bool
	Needs    *templatev1.Needs
	Reads    *Reads

	check    *templatev1.Template
	isPrompt bool
}

// Reads is the parts of a run's data that something needs.
type Reads struct {
	Input []*commonv1.Read
	// Names lists the steps and variables that Steps has reads of.
	Names    []string
	Steps    map[string][]*commonv1.Read
	AllSteps bool
	// Sparse says that they are a template's, for which lists may be pruned too.
	Sparse bool
}

func newReads(given []*commonv1.Read) *Reads {
	reads := &Reads{}
	for _, read := range given {
		switch keys := read.GetKeys(); {
		case keys[0] == "input":
			reads.Input = append(reads.Input, &commonv1.Read{Keys: keys[1:], PickedBy: read.GetPickedBy()})
		case len(keys) == 1:
			reads.AllSteps = true
		default:
			if reads.Steps == nil {
				reads.Steps = map[string][]*commonv1.Read{}
			}
			if reads.Steps[keys[1]] == nil {
				reads.Names = append(reads.Names, keys[1])
			}
			reads.Steps[keys[1]] = append(reads.Steps[keys[1]], &commonv1.Read{Keys: keys[2:], PickedBy: read.GetPickedBy()})
		}
	}
	return reads
}

// sight is what the steps around a template add to its view, and take away.
type sight struct {
	variables []*templatev1.StepName
	apart     []*templatev1.Hidden
	width     int
}

// position is the number of steps that have been built to their end.
func (c *compiler) position() int32 { return int32(len(c.check.GetSteps())) } //nolint:gosec // at most 1,000

// bind names a value for the templates that follow. It hides an outer one of that name.
func (c *compiler) bind(at problem.Path, name, schema string) {
	for _, step := range flowtree.Top(c.pinned.GetFlow()).All() {
		if step.GetName() == name {
			c.problems.Add(at, "a step is named %q too, so {{%s}} would be ambiguous here", name, name)
		}
	}
	others := slices.DeleteFunc(slices.Clone(c.variables), func(other *templatev1.StepName) bool { return other.GetName() == name })
	c.variables = append(others, &templatev1.StepName{Field: string(at), Name: name, Schema: schema}) //nolint:gocritic // a copy
}

// template queues a value for the check, as one that may read the steps compiled so far.
func (c *compiler) template(at problem.Path, value string, inputs ...*templatev1.StepName) *Template {
	field, _ := at.Within(c.at)
	template := &Template{Field: cmp.Or(field, at), Value: value, check: &templatev1.Template{
		Field: string(at), Value: value, AllowUnknown: c.anyStep, Inputs: inputs,
		StepsBefore: c.position(), Hidden: slices.Concat(c.looped, c.apart), Variables: c.variables,
	}}
	c.templates, c.check.Templates = append(c.templates, template), append(c.check.Templates, template.check)
	return template
}

// mapper also takes an expression in the braces of a template.
func (c *compiler) mapper(at problem.Path, value string) *Template {
	if text := strings.TrimSpace(exactjson.Text(value)); isReference(value) && strings.HasSuffix(text, "}}") && strings.Count(text, "{{") == 1 {
		value = exactjson.Quote(text[2 : len(text)-2])
	}
	template := c.template(at, value)
	template.IsMapper, template.check.Mapper = true, true
	return template
}

// condition gives true or false.
func (c *compiler) condition(at problem.Path, expression string) *Template {
	template := c.mapper(at, exactjson.Quote(expression))
	template.Value = `{"CONDITIONAL()":{"condition":` + template.Value + `,"on_pass":true,"on_fail":false}}`
	return template
}

func quoteAll(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = exactjson.Quote(text)
	}
	return exactjson.Array(quoted)
}

// callsFlows reports whether a step names a stored flow.
func callsFlows(step *agentv1.Step) bool {
	return step.GetFlow() != nil || step.GetOnError() != nil || step.GetOnLowConfidence() != nil
}

// MayNameFlows reports whether a change to another flow could break this one.
func MayNameFlows(flow *agentv1.Flow) bool {
	for _, step := range flowtree.Top(flow).All() {
		if callsFlows(step) {
			return true
		}
	}
	return len(flow.GetTools()) > 0 || flow.GetOnError() != nil || flow.GetOnLowConfidence() != nil
}
