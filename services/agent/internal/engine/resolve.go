package engine

import (
	"strings"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// dataFor returns only what a template reads, so that a step's cost does not grow with
// the input or with the steps before it.
func (r *run) dataFor(template *plan.Template) (input, steps string) {
	input = r.input.JSON
	if !template.Needs.GetWholeInput() && exactjson.IsObject(input) {
		var members exactjson.Object
		for _, key := range template.Needs.GetInputKeys() {
			if member := r.input.At(key); member != nil {
				members.Add(key, member.JSON)
			}
		}
		input = members.String()
	}
	if r.plan.Name == "" {
		return input, r.started.GetSteps()
	}
	var outputs exactjson.Object
	for _, name := range template.Needs.GetSteps() {
		if output := r.readable[name]; output != "" {
			outputs.Add(name, output)
		}
	}
	return input, outputs.String()
}

func (r *run) resolveText(template *plan.Template, field string) (text string, unresolved []string, err error) {
	request := &templatev1.ResolveRequest{Template: exactjson.Text(template.Value)}
	if template.Needs.GetLiteral() {
		return request.GetTemplate(), nil, nil
	}
	request.Input, request.Steps = r.dataFor(template)
	response, err := r.engine.templates.Resolve(r.ctx, request)
	return response.GetText(), response.GetUnresolved(), pastLimit(err, field)
}

// resolveValue fails on any reference that has no value.
func (r *run) resolveValue(template *plan.Template, field string) (string, error) {
	if template.Needs.GetLiteral() {
		return template.Value, nil
	}
	request := &templatev1.ResolveValueRequest{Value: template.Value}
	request.Input, request.Steps = r.dataFor(template)
	response, err := r.engine.templates.ResolveValue(r.ctx, request)
	if err != nil {
		return "", pastLimit(err, field)
	}
	if unresolved := response.GetUnresolved(); len(unresolved) > 0 {
		return "", r.unresolvedIn(field, unresolved)
	}
	return response.GetValue(), nil
}

// pastLimit turns a refusal into a failure. The syntax was checked, so only data can be at fault.
func pastLimit(err error, field string) error {
	if problems := problem.From(err); problems != nil {
		return fail(runstate.LimitExceeded, "%s: %s", field, problems[0].GetMessage())
	}
	return err
}

func (r *run) unresolvedIn(field string, references []string) *failure {
	advice := "supply one, or add a default with ??"
	if exactjson.IsString(r.input.JSON) {
		advice = "the input is a string, not an object"
	}
	return fail(runstate.UnresolvedReference, "%s: no value for %s; %s", field, inBraces(references), advice)
}

func inBraces(references []string) string { return "{{" + strings.Join(references, "}}, {{") + "}}" }
