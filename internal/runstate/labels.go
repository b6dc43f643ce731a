package runstate

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// ReviewLabel is the key among a run's labels that says where it stands with reviewers. These are its values.
const (
	ReviewLabel = "review"

	ReviewWanted    = "wanted"
	ReviewConfirmed = "confirmed"
	ReviewCorrected = "corrected"
)

// FreeTextSchema is what a person's answer must match in a step without a schema.
const FreeTextSchema = `{"type":"string","minLength":1}`

// Verdict is ReviewConfirmed or ReviewCorrected.
func Verdict(label *runsv1.RunLabelled) string {
	if label.GetCorrected() {
		return ReviewCorrected
	}
	return ReviewConfirmed
}

func markReview(run *runsv1.Run, event *runsv1.Event) {
	mark := ReviewWanted
	if label := event.GetRunLabelled(); label != nil {
		mark = Verdict(label)
	} else if !event.GetStepEnded().GetAudit() || run.GetLabels()[ReviewLabel] != "" {
		return
	}
	labels := map[string]string{} // the old ones are also the first event's
	maps.Copy(labels, run.GetLabels())
	run.Labels, labels[ReviewLabel] = labels, mark
}

// Answers returns what the model answered in each pass of each agent step of a run, in order, and last
// the run's output. Only those that are labelled have an expected answer. Any visitors see each event.
func Answers(ctx context.Context, runs runsv1.RunsServiceClient, id string, visitors ...func(*runsv1.Event)) (answers []*agentv1.LabelledAnswer, err error) {
	var outputs Outputs
	whole, byPlace := &agentv1.LabelledAnswer{Run: id}, map[string]*agentv1.LabelledAnswer{}
	at := func(event *runsv1.Event) *agentv1.LabelledAnswer {
		place := fmt.Sprint(event.GetIterations(), event.GetStep())
		if event.GetStep() == "" {
			return whole
		} else if byPlace[place] == nil {
			byPlace[place] = &agentv1.LabelledAnswer{Run: id, Step: event.GetStep(), Iterations: event.GetIterations(), Input: whole.GetInput()}
			answers = append(answers, byPlace[place])
		}
		return byPlace[place]
	}
	take := func(event *runsv1.Event, answer, confidence string) {
		if a := at(event); a.GetConfidence() == nil { // a review shows the model's answer, and the step's end the person's
			a.Answer, a.Confidence = answer, &agentv1.Confidence{}
			err = cmp.Or(err, apijson.Unmarshal([]byte(confidence), a.GetConfidence()))
		}
	}
	asksModel := map[string]string{} // a step of another kind may pass on an agent's output
	replayErr := Replay(ctx, runs, id, func(event *runsv1.Event) {
		for _, visit := range visitors {
			visit(event)
		}
		outputs.Fold(event)
		place := fmt.Sprint(event.GetIterations(), event.GetStep())
		switch pending, output := event.GetDecisionRequested().GetPending(), event.GetStepEnded().GetOutput(); {
		case event.GetRunStarted() != nil:
			whole.Input = event.GetRunStarted().GetInput()
			if steps := event.GetRunStarted().GetSteps(); steps != "" && event.GetRunStarted().GetFlow() == "" {
				whole.Input = new(exactjson.Object).Add("input", whole.GetInput()).Add("steps", steps).String()
			}
		case event.GetPromptResolved() != nil:
			asksModel[place] = event.GetPromptResolved().GetModel()
		case pending.GetKind() == runsv1.Pending_KIND_REVIEW:
			take(event, pending.GetValue(), pending.GetConfidence())
			at(event).Model = asksModel[place]
		case asksModel[place] != "" && exactjson.Member(output, "confidence") != "":
			answer := Answer(output)
			if IsUnfinished(output) && exactjson.Member(output, "structured") == "" && exactjson.Member(exactjson.Member(output, "confidence"), "fields") == "{}" {
				answer = ""
			}
			take(event, answer, exactjson.Member(output, "confidence"))
			at(event).Model = exactjson.Text(exactjson.Member(output, "model"))
		case event.GetRunEnded().GetState() == runsv1.State_STATE_SUCCEEDED:
			whole.Answer = Answer(outputs.output)
		case event.GetRunLabelled() != nil:
			at(event).Expected = event.GetRunLabelled().GetExpected()
		}
	})
	return append(answers, whole), cmp.Or(replayErr, err)
}
