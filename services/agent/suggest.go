package agent

import (
	"context"
	"maps"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

func (s *agentServer) SuggestReferences(ctx context.Context, request *agentv1.SuggestReferencesRequest) (_ *templatev1.SuggestResponse, err error) {
	flow := request.GetFlow()
	if flow == nil {
		if flow, err = opened[*agentv1.Flow](s.registry.Find(ctx, plan.FlowKind, request.GetName())); err != nil {
			return nil, err
		}
	}
	input, outputs, err := s.examples(ctx, flow.GetName())
	if err != nil {
		return nil, err
	}
	suggest := &templatev1.SuggestRequest{Text: request.GetText(), InputSchema: flow.GetInputSchema(), Input: input}
	var names []string
	for _, step := range flowtree.Top(flow).All() {
		if step.GetName() == request.GetStep() {
			for _, own := range step.GetAgent().GetInputs() {
				suggest.Inputs = append(suggest.Inputs, &templatev1.StepName{Name: own.GetName()})
			}
			return s.templates.Suggest(ctx, suggest)
		}
		names = append(names, step.GetName())
		suggest.Steps = append(suggest.Steps, &templatev1.StepName{Name: step.GetName(), Schema: plan.ResultSchema(step), Example: outputs[step.GetName()]})
	}
	if request.GetStep() != "" {
		return nil, problem.At("step", "the flow has no step %q%s", request.GetStep(), problem.Hint(request.GetStep(), names))
	}
	return s.templates.Suggest(ctx, suggest)
}

// examples returns the input and the steps' outputs of a flow's latest run. Its latest
// success, if it has one, takes precedence, since a failed step's output is incomplete.
func (s *Service) examples(ctx context.Context, flow string) (input string, outputs map[string]string, err error) {
	outputs = map[string]string{}
	for _, state := range []runsv1.State{runsv1.State_STATE_UNSPECIFIED, runsv1.State_STATE_SUCCEEDED} {
		page, err := s.runs.ListRuns(ctx, &runsv1.ListRunsRequest{Flow: flow, State: state, PageSize: 1})
		if err != nil || len(page.GetRuns()) == 0 {
			return input, outputs, err
		}
		run, err := s.runs.GetRun(ctx, &runsv1.GetRunRequest{Id: page.GetRuns()[0].GetId()})
		if err != nil {
			return "", nil, err
		}
		first, err := s.runs.ListEvents(ctx, &runsv1.ListEventsRequest{Id: run.GetId(), PageSize: 1})
		if err != nil {
			return "", nil, err
		}
		input = first.GetEvents()[0].GetRunStarted().GetInput()
		if maps.Insert(outputs, exactjson.Members(run.GetSteps())); run.GetState() == runsv1.State_STATE_SUCCEEDED {
			break
		}
	}
	return input, outputs, nil
}
