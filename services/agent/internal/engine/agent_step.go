package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/answer"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

const mostRepairs = 2

// agentStep is the model loop. What it knows is its transcript.
type agentStep struct {
	transcript
	gate

	// The conversation with one provider, which the transcript can always rebuild.
	conversation model.Conversation
	talkingTo    *standing
	told         int      // how many of the messages it has
	omitted      []string // what it lacks of the documents
}

func newAgentStep(s *step) *agentStep {
	a := &agentStep{transcript: newTranscript(s), gate: gate{review: request{step: s}}}
	s.own = func() allowance {
		var before allowance
		if s.examination != nil {
			before = s.examination.of.own()
		}
		return allowance{"step", a.Agent.Budget, before.tokens + a.usage.GetTotalTokens(), before.usd + a.cost.GetUsd(), before.unmetered || a.unmetered}
	}
	return a
}

func (a *agentStep) advance() error {
	var err error
	switch {
	case a.prompt == nil && a.examination != nil:
		return a.briefExaminer()
	case a.prompt == nil:
		return a.brief()
	case a.reply == nil && a.nextIsLast() && (a.hasTools() || a.round > 0) && !a.toldLastRound:
		a.instruct(runsv1.ModelInstructed_PURPOSE_LAST_ROUND, lastRoundNote)
	case a.reply == nil:
		err = a.askModel()
	case a.reply.GetStop() != runsv1.ModelReplied_STOP_COMPLETE:
		err = a.stoppedEarly()
	case a.unsettled > 0 && a.roundsAreUp():
		err = a.atLimit(fail(runstate.RoundLimit, "the model still asked for a tool in round %d, the last", a.round))
	case len(a.open) > limits.CallsPerRound:
		err = fail(runstate.LimitExceeded, "the model asked for %d tool calls at once; the limit is %d", len(a.open), limits.CallsPerRound)
	case a.unsettled > 0 && !a.begun() && a.checkBudget() != nil:
		err = a.checkBudget() // no model would read the results
	case a.unsettled > 0:
		err = a.calls.advance()
	default:
		err = a.judgeAnswer()
	}
	if failed, ok := errors.AsType[*failure](err); ok {
		if failed.output, err = a.result(false, a.kept); err == nil {
			return failed
		}
	}
	return err
}

func (a *agentStep) instruct(purpose runsv1.ModelInstructed_Purpose, text string) {
	a.record(a.round+1, &runsv1.Event{Kind: &runsv1.Event_ModelInstructed{ModelInstructed: &runsv1.ModelInstructed{Purpose: purpose, Text: text}}})
}

func (a *agentStep) stoppedEarly() error {
	switch a.reply.GetStop() {
	case runsv1.ModelReplied_STOP_REFUSED:
		return fail(runstate.Refused, "the model refused: %s", cmp.Or(a.reply.GetRefusal(), a.reply.GetProviderStop()))
	case runsv1.ModelReplied_STOP_CONTEXT_OVERFLOW:
		return fail(runstate.ContextOverflow, "the conversation no longer fits the model's context")
	default:
		return fail(runstate.Truncated, "the reply was cut off at the limit of output tokens; raise maxTokens")
	}
}

func (a *agentStep) judgeAnswer() error {
	text := a.content()
	switch {
	case text == "" && a.roundsAreUp():
		return a.atLimit(fail(runstate.RoundLimit, "the model gave no answer by round %d, the last", a.round))
	case text == "":
		a.instruct(runsv1.ModelInstructed_PURPOSE_EMPTY_ANSWER, emptyAnswerNote)
		return nil
	case a.output == nil:
		return a.finish(true, "")
	}
	structured, err := answer.Object(text)
	// Small models echo the schema, which passes one that requires nothing.
	if err == nil && structured == a.output.JSON {
		err = errors.New("that is the schema itself, not an object of values")
	}
	if err == nil {
		accepted, warnings, problems := a.output.Accept(structured)
		if err = problems.Err(); err == nil {
			return a.finish(true, accepted, warnings...)
		}
	}
	mismatch := fail(runstate.SchemaMismatch, "the answer does not match the output schema: %v", err)
	switch {
	case a.repairs == mostRepairs:
		return mismatch
	case a.roundsAreUp():
		return a.atLimit(mismatch)
	default:
		a.instruct(runsv1.ModelInstructed_PURPOSE_REPAIR, repairNote(err))
		return nil
	}
}

func (a *agentStep) atLimit(cause *failure) error {
	if a.Agent.ContinueAtLimit {
		return a.finish(false, "", "the rounds ran out: "+cause.GetMessage())
	}
	return cause
}

func (a *agentStep) finish(final bool, structured string, warnings ...string) error {
	if final && a.toldLastRound {
		warnings = append(warnings, fmt.Sprintf("the answer was forced in round %d, the last", a.round))
	}
	structured, err := a.passGate(final, structured)
	if err != nil {
		return err
	}
	output, err := a.result(final, structured, append(warnings, a.overspent()...)...)
	if err == nil {
		if a.Source.GetAgent().GetThread() {
			a.ending.Said = a.said()
		}
		a.end(output)
	}
	return err
}

func (a *agentStep) content() string { return answer.WithoutReasoning(model.Text(a.reply)) }

func (a *agentStep) result(final bool, structured string, warnings ...string) (string, error) {
	route := a.routes[0]
	output := &agentv1.AgentOutput{
		Content: a.said(), Structured: structured, Final: final, Confidence: a.scores(),
		Iterations: a.round, ToolsCalled: a.toolsCalled, Usage: a.usage, Cost: a.cost,
		LatencyMs: runstate.Milliseconds(time.Since(a.began)),
		Model:     cmp.Or(a.answeredBy, route.Provider.GetModel()), Provider: route.ProviderName, AgentId: a.Agent.ID,
		Warnings: slices.Concat(route.Warnings, a.warnings, warnings),
	}
	if a.Agent.Role != nil {
		output.Role = new(a.Agent.RoleName())
	}
	if scores := output.GetConfidence(); scores != nil {
		a.ending.Confidence = scores.Score
	}
	encoded, err := apijson.Marshal(output)
	return string(encoded), err
}
