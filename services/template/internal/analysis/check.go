// Package analysis reads templates and mappers without running them: it finds the references that
// cannot resolve, and completes the one that is being typed.
package analysis

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

// Check finds the bad names, the bad syntax and the references that cannot resolve.
func Check(request *templatev1.CheckRequest) *templatev1.CheckResponse {
	c := checker{input: newShape(request.GetInputSchema(), ""), steps: newNames(request.GetSteps()), otherNames: request.GetOtherNames()}
	c.awkward = language.Awkward(slices.Concat(c.steps.inOrder, c.otherNames))
	c.checkNames("step", request.GetSteps(), c.steps, c.steps)
	response := &templatev1.CheckResponse{}
	for _, template := range request.GetTemplates() {
		response.Needs = append(response.Needs, c.checkTemplate(template))
	}
	response.Problems, response.Warnings = c.problems, c.warnings
	return response
}

type checker struct {
	input               shape
	steps               *names
	otherNames, awkward []string
	problems, warnings  problem.List
}

func (c *checker) checkNames(noun string, given []*templatev1.StepName, own, steps *names) {
	for i, entry := range given {
		name, at := entry.GetName(), problem.Path(entry.GetField())
		head := name[:max(0, strings.IndexAny(name, ".["))]
		switch {
		case own.position[name] != i:
			c.problems.Add(at, "two %ss are named %q", noun, name)
		case own != steps && steps.has(name):
			c.problems.Add(at, "a step is named %q too, so {{%s}} would be ambiguous", name, name)
		case slices.Contains(expression.Reserved, name) || expression.IsLiteral(name):
			c.problems.Add(at, "a %s cannot be named %q, since {{%s}} means something else", noun, name, name)
		case name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl):
			c.problems.Add(at, "the name %q starts or ends with a space, or holds a control character", name)
		case head != "" && (own.has(head) || steps.has(head) || slices.Contains(expression.Reserved, head)):
			c.problems.Add(at, "the name %q is ambiguous: {{%s}} also reads inside %q", name, name, head)
		}
	}
}

func (c *checker) checkTemplate(template *templatev1.Template) *templatev1.Needs {
	w := newWalker(c.input, c.steps, template)
	c.checkNames("step input", template.GetInputs(), w.inputs, c.steps)
	for _, variable := range template.GetVariables() {
		if err := expression.CheckBindable(variable.GetName()); err != nil {
			c.problems.Add(problem.Path(variable.GetField()), "%v", err)
		}
	}
	if template.GetAllowUnknown() {
		w.elsewhere = c.otherNames
	}
	if !template.GetMapper() && !strings.Contains(template.GetValue(), "{{") {
		return &templatev1.Needs{Literal: true}
	}
	awkward := language.Awkward(slices.Concat(c.awkward, w.inputs.inOrder))
	if template.GetMapper() {
		c.checkMapper(w, template, awkward)
	} else {
		c.checkStrings(w, template, awkward)
	}
	return w.allNeeds()
}

func (c *checker) checkStrings(w *walker, template *templatev1.Template, awkward []string) {
	root := &exactjson.Node{JSON: template.GetValue()}
	for location, node := range root.Strings() {
		in := source{template, "template", exactjson.Text(node.JSON), func() problem.Path { return problem.PathIn(root, location) }}
		parsed, err := language.Parse(in.text, awkward)
		if fault, ok := errors.AsType[*expression.Error](err); ok {
			in.add(&c.problems, fault.Offset, fault.Error)
		} else {
			w.template, w.report = parsed, c.reporter(in)
			w.parts(parsed.Parts)
		}
	}
}

// source is one string of a template or a mapper.
type source struct {
	of         *templatev1.Template
	noun, text string
	path       func() problem.Path
}

func (s source) add(to *problem.List, offset int, message func() string) {
	if to.Full() {
		return
	}
	before := len(*to)
	to.Add(problem.Path(s.of.GetField()).Join(s.path()), "%s", language.Locate(s.noun, s.text, offset, message()))
	for _, added := range (*to)[before:] {
		line, column := language.Position(s.text, offset)
		added.Line, added.Column = new(int32(line)), new(int32(column)) //nolint:gosec // a request's size is bounded
	}
}

func (c *checker) reporter(in source) reporter {
	return func(n *expression.Node, certain bool, message func() string) {
		switch {
		case in.of.GetAllowUnknown():
		case certain:
			in.add(&c.problems, n.Start, message)
		default:
			in.add(&c.warnings, n.Start, message)
		}
	}
}
