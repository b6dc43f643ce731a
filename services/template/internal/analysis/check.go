// Package analysis reads templates without running them: it finds the references that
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
	c := checker{input: newShape(request.GetInputSchema(), ""), steps: newNames(request.GetSteps())}
	c.awkward = language.Awkward(slices.Concat(c.steps.inOrder, request.GetOtherNames()))
	c.checkNames("step", request.GetSteps(), c.steps, c.steps)
	response := &templatev1.CheckResponse{}
	for _, template := range request.GetTemplates() {
		response.Needs = append(response.Needs, c.checkTemplate(template))
	}
	response.Problems, response.Warnings = c.problems, c.warnings
	return response
}

type checker struct {
	input              shape
	steps              *names
	awkward            []string
	problems, warnings problem.List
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
		case slices.Contains(language.Reserved, name) || expression.IsLiteral(name):
			c.problems.Add(at, "a %s cannot be named %q, since {{%s}} means something else", noun, name, name)
		case name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl):
			c.problems.Add(at, "the name %q starts or ends with a space, or holds a control character", name)
		case head != "" && (own.has(head) || steps.has(head) || slices.Contains(language.Reserved, head)):
			c.problems.Add(at, "the name %q is ambiguous: {{%s}} also reads inside %q", name, name, head)
		}
	}
}

func (c *checker) checkTemplate(template *templatev1.Template) *templatev1.Needs {
	needs := &templatev1.Needs{Literal: !strings.Contains(template.GetValue(), "{{")}
	w := walker{
		input: c.input, steps: c.steps, inputs: newNames(template.GetInputs()), needs: needs,
		stepsBefore: min(int(template.GetStepsBefore()), len(c.steps.inOrder)),
	}
	c.checkNames("step input", template.GetInputs(), w.inputs, c.steps)
	if needs.GetLiteral() {
		return needs
	}
	awkward := language.Awkward(slices.Concat(c.awkward, w.inputs.inOrder))
	root := &exactjson.Node{JSON: template.GetValue()}
	for location, node := range root.Strings() {
		text := exactjson.Text(node.JSON)
		add := func(to *problem.List, offset int, message func() string) {
			if !to.Full() {
				to.Add(problem.Path(template.GetField()).Join(problem.PathIn(root, location)), "%s", language.Locate(text, offset, message()))
				added := (*to)[len(*to)-1]
				line, column := language.Position(text, offset)
				added.Line, added.Column = new(int32(line)), new(int32(column)) //nolint:gosec // a request's size is bounded
			}
		}
		w.report = func(n *expression.Node, certain bool, message func() string) {
			if certain && !template.GetAllowUnknown() {
				add(&c.problems, n.Start, message)
			} else if !template.GetAllowUnknown() {
				add(&c.warnings, n.Start, message)
			}
		}
		var err error
		w.template, err = language.Parse(text, awkward)
		if fault, ok := errors.AsType[*expression.Error](err); ok {
			add(&c.problems, fault.Offset, fault.Error)
		} else {
			w.parts(w.template.Parts)
		}
	}
	needs.Steps, needs.InputKeys, needs.Inputs = compact(needs.GetSteps()), compact(needs.GetInputKeys()), compact(needs.GetInputs())
	needs.ShownInputs = compact(needs.GetShownInputs())
	return needs
}
