package engine

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// dataFor returns only what a template reads, so that a step's cost does not grow with
// the input or with the steps before it.
func (r *run) dataFor(template *plan.Template, stepInputs map[string]string) (input, steps, inputs string) {
	needs := template.Needs
	input, steps = r.input.JSON, r.started.GetSteps()
	if !needs.GetWholeInput() && exactjson.IsObject(input) {
		input = pick(needs.GetInputKeys(), func(key string) string { return cmp.Or(r.input.At(key), &exactjson.Node{}).JSON })
	}
	if steps == "" {
		steps = pick(needs.GetSteps(), func(name string) string { return r.readable[name] })
	}
	return input, steps, pick(needs.GetInputs(), func(name string) string { return stepInputs[name] })
}

func pick(names []string, valueOf func(string) string) string {
	var picked exactjson.Object
	for _, name := range names {
		if value := valueOf(name); value != "" {
			picked.Add(name, value)
		}
	}
	return picked.String()
}

func (r *run) resolveText(template *plan.Template, stepInputs map[string]string) (text string, unresolved []string, err error) {
	request := &templatev1.ResolveRequest{Template: exactjson.Text(template.Value)}
	if template.Needs.GetLiteral() {
		return request.GetTemplate(), nil, nil
	}
	request.Input, request.Steps, request.Inputs = r.dataFor(template, stepInputs)
	response, err := r.engine.templates.Resolve(r.ctx, request)
	return response.GetText(), response.GetUnresolved(), badData(err, template)
}

// resolveValue fails on any reference that has no value.
func (r *run) resolveValue(template *plan.Template, stepInputs map[string]string) (string, error) {
	if template.Needs.GetLiteral() {
		return template.Value, nil
	}
	request := &templatev1.ResolveValueRequest{Value: template.Value}
	request.Input, request.Steps, request.Inputs = r.dataFor(template, stepInputs)
	response, err := r.engine.templates.ResolveValue(r.ctx, request)
	if err != nil {
		return "", badData(err, template)
	}
	if unresolved := response.GetUnresolved(); len(unresolved) > 0 {
		return "", r.unresolvedIn(template, unresolved)
	}
	return response.GetValue(), nil
}

// badData turns a refusal into a failure. The syntax was checked, so only data can be at fault.
func badData(err error, template *plan.Template) error {
	if err == nil {
		return nil
	}
	switch problems := problem.From(err); {
	case problems != nil && !slices.Contains([]string{"template", "value"}, problems[0].GetField()):
		return fail(runstate.LimitExceeded, "%s: %v", template.Field, problems)
	case problems != nil:
		return fail(runstate.ExpressionError, "%s: %s", template.Field, problems[0].GetMessage())
	case problem.Reason(err) == runstate.LimitExceeded || status.Code(err) == codes.ResourceExhausted:
		return fail(runstate.LimitExceeded, "%s: %s", template.Field, status.Convert(err).Message())
	default:
		return err
	}
}

func (r *run) unresolvedIn(template *plan.Template, references []string) *failure {
	advice := "supply one, or add a default with ??"
	if exactjson.IsString(r.input.JSON) {
		advice = "the input is a string, not an object"
	}
	return fail(runstate.UnresolvedReference, "%s: no value for %s; %s", template.Field, inBraces(references), advice)
}

func inBraces(references []string) string { return "{{" + strings.Join(references, "}}, {{") + "}}" }
