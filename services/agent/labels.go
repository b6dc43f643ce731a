package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

type labelsServer struct {
	agentv1.UnimplementedLabelsServiceServer
	*Service
}

func (s *labelsServer) LabelRun(ctx context.Context, request *agentv1.LabelRunRequest) (*runsv1.Run, error) {
	id := request.GetId()
	if run, err := s.fetch(ctx, id, true); err != nil {
		return nil, err
	} else if !runstate.Ended(run.GetState()) {
		return nil, problem.Status(codes.FailedPrecondition, "NOT_ENDED", "run %s has not ended; if it waits for a review, that decision is its label", id)
	}
	answers, err := runstate.Answers(ctx, s.runs, id)
	if err != nil {
		return nil, err
	}
	answer, err := pickAnswer(answers, request)
	if err != nil {
		return nil, err
	}
	label := &runsv1.RunLabelled{Expected: answer.GetAnswer(), By: access.Name(ctx, request.GetBy()), Comment: request.GetComment()}
	if value := request.GetValue(); value != "" && value != "null" {
		if label.Expected, err = s.corrected(ctx, answer, value); err != nil {
			return nil, err
		}
		label.Corrected = exactjson.Identity(label.GetExpected()) != exactjson.Identity(answer.GetAnswer())
	} else if answer.GetAnswer() == "" {
		return nil, problem.At("value", "there is no answer to confirm; give the right one")
	}
	event := &runsv1.Event{Step: answer.GetStep(), Iterations: answer.GetIterations(), Kind: &runsv1.Event_RunLabelled{RunLabelled: label}}
	if _, err := s.journal.AddLabel(ctx, &runsv1.AddLabelRequest{RunId: id, Event: event}); err != nil {
		return nil, err
	}
	return s.fetch(ctx, id, true)
}

func pickAnswer(answers []*agentv1.LabelledAnswer, request *agentv1.LabelRunRequest) (*agentv1.LabelledAnswer, error) {
	if request.GetStep() == "" && len(answers) == 2 {
		return answers[0], nil
	}
	var steps []string
	for _, answer := range answers {
		if answer.GetStep() == request.GetStep() && slices.Equal(answer.GetIterations(), request.GetIterations()) {
			return answer, nil
		}
		steps = append(steps, answer.GetStep())
	}
	if i := slices.Index(steps, request.GetStep()); i >= 0 {
		return nil, problem.At("iterations", "the step has no pass %v; its first is %v", request.GetIterations(), answers[i].GetIterations())
	}
	return nil, problem.At("step", "the run took no agent step %q%s", request.GetStep(), problem.Hint(request.GetStep(), slices.Compact(steps[:len(steps)-1])))
}

// corrected lays a correction over an answer, and checks the result against the schema that the run pinned.
func (s *Service) corrected(ctx context.Context, answer *agentv1.LabelledAnswer, value string) (string, error) {
	output, isFreeText, err := s.schemaOf(ctx, answer)
	if err != nil {
		return "", err
	}
	right := exactjson.Overlay(value, answer.GetAnswer())
	known := (&exactjson.Node{JSON: answer.GetAnswer()}).Keys()
	if output != nil {
		accepted, _, problems := output.Accept(right)
		if problems != nil {
			return "", problems.Under("value")
		}
		right, known = calibration.Complete(accepted, answer.GetAnswer()), append(known, (&exactjson.Node{JSON: output.JSON}).At("properties").Keys()...)
	} else if isFreeText && !exactjson.IsString(value) {
		return "", problem.At("value", "the step answers in free text, so this must be a string")
	}
	for key := range exactjson.Members(value) {
		if known != nil && !slices.Contains(known, key) {
			return "", problem.At(problem.Path("value").Key(key), "the answer has no such field%s", problem.Hint(key, known))
		}
	}
	return right, nil
}

// schemaOf returns nil for free text and for a run's output.
func (s *Service) schemaOf(ctx context.Context, answer *agentv1.LabelledAnswer) (output *plan.Output, isFreeText bool, err error) {
	if answer.GetStep() == "" {
		return nil, false, nil
	}
	stored, err := s.journal.GetPlan(ctx, &runsv1.GetPlanRequest{RunId: answer.GetRun()})
	if err != nil {
		return nil, false, err
	}
	p, err := plan.Load(ctx, s.templates, stored.GetPlan())
	if err != nil {
		return nil, false, err
	}
	agent := p.All[slices.IndexFunc(p.All, func(step *plan.Step) bool { return step.Name == answer.GetStep() })].Agent
	if output = agent.Output; agent.OutputReference != nil {
		err = runstate.Replay(ctx, s.runs, answer.GetRun(), func(event *runsv1.Event) {
			if prompt := event.GetPromptResolved(); prompt != nil && event.GetStep() == answer.GetStep() && slices.Equal(event.GetIterations(), answer.GetIterations()) {
				output, _ = plan.CompileOutput(prompt.GetOutputSchema()) // it compiled when it was recorded
			}
		})
	}
	return output, output == nil, err
}

func (s *labelsServer) ListLabelledAnswers(ctx context.Context, request *agentv1.ListLabelledAnswersRequest) (*agentv1.ListLabelledAnswersResponse, error) {
	var runs []*runsv1.Run
	response, size := &agentv1.ListLabelledAnswersResponse{}, 0
	for _, verdict := range []string{runstate.ReviewConfirmed, runstate.ReviewCorrected} {
		page, err := s.runs.ListRuns(ctx, &runsv1.ListRunsRequest{Flow: request.GetFlow(), PageToken: request.GetPageToken(), Labels: map[string]string{runstate.ReviewLabel: verdict}})
		if err != nil {
			return nil, err
		}
		// A token is the id of a page's oldest run, so the two lists are whole down to the later token.
		runs, response.NextPageToken = append(runs, page.GetRuns()...), max(response.GetNextPageToken(), page.GetNextPageToken())
	}
	slices.SortFunc(runs, func(a, b *runsv1.Run) int { return strings.Compare(b.GetId(), a.GetId()) })
	for _, run := range runs {
		if run.GetFlow() != request.GetFlow() || run.GetId() < response.GetNextPageToken() {
			continue
		}
		answers, err := runstate.Answers(ctx, s.runs, run.GetId())
		if err != nil {
			return nil, err
		}
		for _, answer := range answers {
			if answer.GetExpected() != "" {
				response.Answers, size = append(response.Answers, answer), size+proto.Size(answer)
			}
		}
		if size > limits.Page {
			response.NextPageToken = run.GetId()
			break
		}
	}
	return response, nil
}

func (s *labelsServer) InspectFlow(ctx context.Context, request *agentv1.RunFlowRequest) (*agentv1.InspectFlowResponse, error) {
	if err := mayGive(ctx, request); err != nil {
		return nil, err
	}
	p, err := s.planOf(ctx, request)
	if err != nil {
		return nil, err
	}
	return &agentv1.InspectFlowResponse{Digest: fmt.Sprintf("%.8x", p.Digest), Writes: p.Writes()}, nil
}
