package engine

import (
	"errors"
	"fmt"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/confidence"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// examination is a model call that scores a step's answer. It is an agent step with no tools, whose
// journal holds only its question: the rest of its prompt is in the journal of the step that it examines.
type examination struct {
	confidence.Question
	signal string
	of     *agentStep
}

func (e *examination) name() string {
	if e == nil {
		return ""
	}
	return e.signal
}

// examine gets one signal. A call that fails leaves the answer without a score, unless it was over a budget.
func (a *agentStep) examine(assessment *confidence.Assessment, examiner *plan.Step, signal string, question confidence.Question) error {
	turn := int32(0)
	if signal == calibration.Agreement {
		turn = 1
	}
	inner := a.with(nil, turn)
	// Watchers would take its text for the step's answer.
	inner.examination, inner.crowded = &examination{question, signal, a}, true
	_, err := inner.runStep(examiner)
	failed, isFailure := errors.AsType[*failure](err)
	if err != nil && !isFailure {
		return err
	}
	output, err := a.chargeFor(turn)
	switch {
	case err != nil:
		return err
	case failed == nil:
		question.Hear(output.GetStructured())
	case failed.GetReason() == runstate.BudgetExceeded:
		return fail(runstate.BudgetExceeded, "the answer could not be scored: %s", failed.GetMessage())
	default:
		assessment.Lacks(signal, failed.GetReason()+": "+failed.GetMessage())
	}
	return nil
}

// chargeFor adds what an examination has used, if it has ended, to the step's totals, once.
func (a *agentStep) chargeFor(turn int32) (*agentv1.AgentOutput, error) {
	output := &agentv1.AgentOutput{}
	ended, _ := a.run.recall(a.with(nil, turn).placeOf(a.Name))
	if ended == nil || ended.output.JSON == "" {
		return output, nil
	}
	err := apijson.Unmarshal([]byte(ended.output.JSON), output)
	if !a.charged[turn] {
		a.charged[turn] = true
		runstate.Add(a.usage, a.cost, output.GetUsage(), output.GetCost())
	}
	return output, err
}

// briefExaminer takes the place of brief.
func (a *agentStep) briefExaminer() error {
	e := a.examination
	output, problems := plan.CompileOutput(e.Schema)
	if problems != nil {
		return fail(runstate.LimitExceeded, "%v", problems)
	}
	prompt := &runsv1.PromptResolved{SystemPrompt: e.Instructions, Prompt: e.Ask, OutputSchema: output.JSON, Attachments: e.of.attachments()}
	b := briefing{step: a.step, attachments: prompt.GetAttachments()}
	err := b.route(prompt)
	if err == nil {
		a.record(0, &runsv1.Event{Kind: &runsv1.Event_PromptResolved{PromptResolved: prompt}})
	}
	return err
}

// material is all that the examined step's model was told, but for what the loop itself says.
func (e *examination) material() string {
	of := e.of
	var paragraphs []string
	if own := strings.TrimSpace(strings.TrimPrefix(of.prompt.GetSystemPrompt(), builtInPrompt(of.step, of.output))); own != "" {
		paragraphs = append(paragraphs, own)
	}
	paragraphs = append(paragraphs, of.prompt.GetPrompt())
	for _, seen := range of.results {
		paragraphs = append(paragraphs, fmt.Sprintf("<tool_result tool=%q arguments=%q>\n%s\n</tool_result>", seen.tool, seen.arguments, seen.shown))
	}
	return "## The task\n\n" + strings.Join(paragraphs, "\n\n")
}
