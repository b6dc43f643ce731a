package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/answer"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

const (
	mostRepairs  = 2
	mostRetries  = 2
	firstBackoff = 500 * time.Millisecond
)

// agentStep is the model loop. What it knows is its transcript.
type agentStep struct {
	transcript
	conversation model.Conversation
}

func newAgentStep(s *step) *agentStep { return &agentStep{transcript: newTranscript(s)} }

func (a *agentStep) advance() error {
	var err error
	switch {
	case a.prompt == nil:
		return a.resolvePrompt()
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
	case a.unsettled > 0:
		err = a.calls.advance()
	default:
		err = a.judgeAnswer()
	}
	if failed, ok := errors.AsType[*failure](err); ok {
		if failed.output, err = a.output(false, ""); err == nil {
			return failed
		}
	}
	return err
}

func (a *agentStep) resolvePrompt() error {
	system, missingInSystem, err := a.run.resolveText(a.Agent.SystemPrompt, "systemPrompt")
	if err != nil {
		return err
	}
	prompt, missingInPrompt, err := a.run.resolveText(a.Agent.Prompt, "prompt")
	switch {
	case err != nil:
		return err
	case !a.Agent.KeepMissing && len(missingInSystem) > 0:
		return a.run.unresolvedIn("systemPrompt", missingInSystem)
	case !a.Agent.KeepMissing && len(missingInPrompt) > 0:
		return a.run.unresolvedIn("prompt", missingInPrompt)
	case strings.TrimSpace(prompt) == "":
		prompt = noPromptNote
	}
	a.record(0, &runsv1.Event{Kind: &runsv1.Event_PromptResolved{PromptResolved: &runsv1.PromptResolved{
		SystemPrompt: systemPrompt(a.Agent, system), Prompt: prompt, Unresolved: slices.Concat(missingInSystem, missingInPrompt),
		Provider: a.Agent.Task.ProviderName, Model: a.Agent.Task.Provider.GetModel(), Tools: a.Tools,
	}}})
	return nil
}

func (a *agentStep) instruct(purpose runsv1.ModelInstructed_Purpose, text string) {
	a.record(a.round+1, &runsv1.Event{Kind: &runsv1.Event_ModelInstructed{ModelInstructed: &runsv1.ModelInstructed{Purpose: purpose, Text: text}}})
}

// options constrains a call by the schema wherever the provider allows. One that cannot
// do so beside tools gets a call without them, once an unconstrained answer has missed.
func (a *agentStep) options() model.Options {
	options := model.Options{NoTools: a.hasTools() && a.nextIsLast()}
	if a.Agent.Format == nil || a.schemaRefused {
		return options
	}
	besideTools := a.Agent.Task.Provider.GetCapabilities().GetStructuredOutput() == agentv1.Capabilities_STRUCTURED_OUTPUT_WITH_TOOLS
	if a.hasTools() && !besideTools && a.repairs > 0 {
		options.NoTools = true
	}
	if besideTools || options.NoTools || !a.hasTools() {
		options.Format = a.Agent.Format
	}
	return options
}

func (a *agentStep) askModel() error {
	if a.conversation == nil {
		a.conversation = a.run.engine.Providers.NewConversation(a.Agent.Task, a.prompt.GetSystemPrompt())
	}
	for _, message := range a.takeMessages() {
		a.conversation.Add(message)
	}
	a.run.flush()
	options := a.options()
	reply, err := a.conversation.Ask(a.run.ctx, options)
	if err == nil {
		a.makeCallIDsUnique(reply)
		a.record(a.round+1, &runsv1.Event{Kind: &runsv1.Event_ModelReplied{ModelReplied: reply}})
		return nil
	}
	cause, ok := errors.AsType[*model.Error](err)
	if !ok {
		return err
	}
	attempt := &runsv1.ModelFailed{Message: cause.Message, Usage: cause.Usage, Cost: cause.Cost, SchemaRefused: cause.AboutSchema && options.Format != nil}
	attempt.Retrying = attempt.GetSchemaRefused() || cause.Retryable && a.failedAttempts < mostRetries
	a.record(a.round+1, &runsv1.Event{Kind: &runsv1.Event_ModelFailed{ModelFailed: attempt}})
	switch {
	case !attempt.GetRetrying():
		return fail(cause.Reason, "provider %q: %s", a.Agent.Task.ProviderName, cause.Message)
	case attempt.GetSchemaRefused() || cause.RetryAfter > 0:
		return nil
	default:
		a.run.flush()
		backoff := firstBackoff << (a.failedAttempts - 1)
		return model.Sleep(a.run.ctx, backoff-rand.N(backoff/4)) //nolint:gosec // jitter
	}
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
	case a.Agent.Schema == nil:
		return a.finish(true, "")
	}
	structured, err := answer.Object(text)
	// Small models echo the schema, which passes one that requires nothing.
	if err == nil && structured == a.Agent.Schema.JSON {
		err = errors.New("that is the schema itself, not an object of values")
	}
	if err == nil {
		accepted, warnings, problems := a.Agent.Schema.Accept(structured)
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
	output, err := a.output(final, structured, warnings...)
	if err == nil {
		a.run.endStep(output, nil)
	}
	return err
}

func (a *agentStep) content() string { return answer.WithoutReasoning(model.Text(a.reply)) }

func (a *agentStep) output(final bool, structured string, warnings ...string) (string, error) {
	encoded, err := apijson.Marshal(&agentv1.AgentOutput{
		Content: a.content(), Structured: structured, Final: final,
		Iterations: a.round, ToolsCalled: a.toolsCalled, Usage: a.usage, Cost: a.cost,
		LatencyMs: runstate.Milliseconds(time.Since(a.began)),
		Model:     cmp.Or(a.answeredBy, a.Agent.Task.Provider.GetModel()), Provider: a.Agent.Task.ProviderName, AgentId: a.Agent.ID,
		Warnings: slices.Concat(a.Agent.Warnings, a.warnings, warnings),
	})
	return string(encoded), err
}
