package reference

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

var reserved = []string{"input", "inputs", "steps"}

// Check finds, without data, the bad step names and the references that cannot resolve.
func Check(request *templatev1.CheckRequest) *templatev1.CheckResponse {
	c := checker{steps: request.GetSteps(), position: map[string]int{}}
	c.checkNames(request.GetSteps())
	response := &templatev1.CheckResponse{}
	for _, template := range request.GetTemplates() {
		response.Needs = append(response.Needs, c.checkTemplate(template))
	}
	response.Problems, response.Warnings = c.problems, c.warnings
	return response
}

type checker struct {
	steps              []*templatev1.StepName
	names              []string
	position           map[string]int
	problems, warnings problem.List
}

func (c *checker) checkNames(steps []*templatev1.StepName) {
	for i, step := range steps {
		name, at := step.GetName(), problem.Path(step.GetField())
		if _, taken := c.position[name]; taken {
			c.problems.Add(at, "two steps are named %q", name)
		} else {
			c.position[name] = i
		}
		if slices.Contains(reserved, name) || bareLiteral.MatchString(name+"}}") {
			c.problems.Add(at, "a step cannot be named %q, since {{%s}} means something else", name, name)
		}
		if name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) {
			c.problems.Add(at, "the step name %q starts or ends with a space, or holds a control character", name)
		}
		c.names = append(c.names, name)
	}
	for _, step := range steps {
		name := step.GetName()
		if end := strings.IndexAny(name, ".["); end > 0 {
			if _, clash := c.position[name[:end]]; clash {
				c.problems.Add(problem.Path(step.GetField()), "the step name %q is ambiguous: {{%s}} also reads inside the step %q", name, name, name[:end])
			}
		}
	}
}

func (c *checker) checkTemplate(template *templatev1.Template) *templatev1.Needs {
	needs := &templatev1.Needs{Literal: !strings.Contains(template.GetValue(), "{{")}
	earlier := c.names[:min(int(template.GetStepsBefore()), len(c.names))]
	root := &exactjson.Node{JSON: template.GetValue()}
	for location, node := range root.Strings() {
		at := problem.Path(template.GetField()).Join(problem.PathIn(root, location))
		parsed, err := Parse(exactjson.Text(node.JSON))
		if err != nil {
			c.problems.Add(at, "%v", err)
			continue
		}
		for _, reference := range parsed.References {
			found := &c.problems
			if len(reference.Choices) > 1 {
				found = &c.warnings
			}
			for _, choice := range reference.Choices {
				switch {
				case choice.Literal != "":
				case !choice.InSteps && len(choice.Path) == 0:
					needs.WholeInput = true
				case !choice.InSteps:
					needs.InputKeys = append(needs.InputKeys, choice.Path[0])
				case len(choice.Path) == 0:
					needs.Steps = append(needs.Steps, earlier...)
				default:
					needs.Steps = append(needs.Steps, choice.Path[0])
					if !template.GetAllowUnknown() && !found.Full() {
						c.checkStep(found, at, reference, choice.Path, earlier)
					}
				}
			}
		}
	}
	slices.Sort(needs.Steps)
	slices.Sort(needs.InputKeys)
	needs.Steps, needs.InputKeys = slices.Compact(needs.Steps), slices.Compact(needs.InputKeys)
	return needs
}

func (c *checker) checkStep(found *problem.List, at problem.Path, reference Reference, path, earlier []string) {
	name := path[0]
	if position, known := c.position[name]; known {
		if keys := c.steps[position].GetKeys(); position >= len(earlier) {
			found.Add(at, "the reference %q reads the step %q, which has not ended by then", reference.Expression(), name)
		} else if len(keys) > 0 && len(path) > 1 && !slices.Contains(keys, path[1]) {
			c.warnings.Add(at, "the reference %q will have no value: the step %q gives no %q%s", reference.Expression(), name, path[1], problem.Hint(path[1], keys))
		}
		return
	}
	hint := problem.Hint(name, slices.Concat(earlier, []string{"input"}))
	for _, step := range earlier {
		if strings.HasPrefix(step, name+".") {
			hint = fmt.Sprintf("; write steps[%q] for a name with a dot", step)
		}
	}
	found.Add(at, "unknown reference %q%s", reference.Expression(), hint)
}
