package engine

import (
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

func pick(names []string, values map[string]string) string {
	var picked exactjson.Object
	for _, name := range names {
		if value := values[name]; value != "" {
			picked.Add(name, value)
		}
	}
	return picked.String()
}

func (sc *scope) resolveText(template *plan.Template, stepInputs map[string]string) (text spanned, unresolved []string, err error) {
	if template.Needs.GetLiteral() {
		return spanned{text: exactjson.Text(template.Value)}, nil, nil
	}
	d := sc.dataFor(template.Reads)
	response, err := sc.run.engine.templates.Resolve(sc.run.ctx, &templatev1.ResolveRequest{
		Template: exactjson.Text(template.Value), Input: d.input, Steps: d.steps, Absent: d.absent, Inputs: pick(template.Needs.GetInputs(), stepInputs),
		WithSpans: true,
	})
	return spanned{response.GetText(), response.GetInserted().GetSpans()}, response.GetUnresolved(), badData(err, template)
}

// resolveValue fails on any reference that has no value.
func (sc *scope) resolveValue(template *plan.Template, stepInputs map[string]string) (string, error) {
	if template.Needs.GetLiteral() {
		return template.Value, nil
	}
	var response interface {
		GetValue() string
		GetUnresolved() []string
	}
	var err error
	if d, templates := sc.dataFor(template.Reads), sc.run.engine.templates; template.IsMapper {
		response, err = templates.Evaluate(sc.run.ctx, &templatev1.EvaluateRequest{Mapper: template.Value, Input: d.input, Steps: d.steps, Absent: d.absent})
	} else {
		response, err = templates.ResolveValue(sc.run.ctx, &templatev1.ResolveValueRequest{
			Value: template.Value, Input: d.input, Steps: d.steps, Absent: d.absent, Inputs: pick(template.Needs.GetInputs(), stepInputs),
		})
	}
	if err != nil {
		return "", badData(err, template)
	}
	if unresolved := response.GetUnresolved(); len(unresolved) > 0 {
		return "", sc.unresolvedIn(template, unresolved)
	}
	return response.GetValue(), nil
}

// badData turns a refusal into a failure. The syntax was checked, so only data can be at fault.
func badData(err error, template *plan.Template) error {
	if err == nil {
		return nil
	}
	switch problems := problem.From(err); {
	case problems != nil && !slices.Contains([]string{"template", "value", "mapper"}, problems[0].GetField()):
		return fail(runstate.LimitExceeded, "%s: %v", template.Field, problems)
	case problems != nil:
		return fail(runstate.ExpressionError, "%s: %s", template.Field, problems[0].GetMessage())
	case problem.Reason(err) == runstate.LimitExceeded || status.Code(err) == codes.ResourceExhausted:
		return fail(runstate.LimitExceeded, "%s: %s", template.Field, status.Convert(err).Message())
	default:
		return err
	}
}

func (sc *scope) unresolvedIn(template *plan.Template, references []string) *failure {
	advice := "supply one, or add a default with ??"
	if exactjson.IsString(sc.run.input.JSON) {
		advice = "the input is a string, not an object"
	}
	return fail(runstate.UnresolvedReference, "%s: no value for %s; %s", template.Field, inBraces(references), advice)
}

func inBraces(references []string) string { return "{{" + strings.Join(references, "}}, {{") + "}}" }
