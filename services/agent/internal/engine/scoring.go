package engine

import (
	"errors"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/services/agent/internal/confidence"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// observed is what a transcript keeps for scoring its answer.
type observed struct {
	results []observedResult
	trouble confidence.Trouble
}

type observedResult struct {
	round, index    int32
	tool, arguments string
	// result is the whole, and "" where there is none. shown is what the model was told.
	result, shown string
	attachments   []model.Attachment
}

func (t *transcript) observe(c *call, told model.Result, attachments []model.Attachment) {
	seen := observedResult{t.round, c.index, c.name, c.arguments, c.result.GetResult(), told.Text, attachments}
	if told.Failed {
		t.trouble.FailedCalls++
	}
	if told.Failed || c.continues != nil || c.repeated {
		seen.result = ""
	}
	t.results = append(t.results, seen)
}

// score gathers the signals of an answer. Those that cost a call are steps, so after a crash all
// this is simply done again.
func (a *agentStep) score(answer string) (_ *agentv1.Confidence, summary string, err error) {
	scoring, outputSchema := a.Agent.Scoring, ""
	if a.output != nil {
		outputSchema = a.output.JSON
	}
	assessment := confidence.New(answer, outputSchema, scoring.GetDerived())
	if assessment.Read(a.sources()); scoring.Uses(agentv1.Signal_SIGNAL_GROUNDING) {
		assessment.Ground()
	}
	if err := a.runChecks(assessment, answer); err != nil {
		return nil, "", err
	}
	if a.trouble.Repairs, a.trouble.Forced = a.repairs, a.toldLastRound; scoring.Uses(agentv1.Signal_SIGNAL_PROCESS) {
		assessment.Process(a.trouble)
	}
	if scoring.Uses(agentv1.Signal_SIGNAL_LOGPROBS) {
		assessment.Logprobs(model.Text(a.reply), a.reply.GetTokenLengths(), a.reply.GetLogprobs())
	}
	if scoring.Stated != nil {
		err = a.examine(assessment, scoring.Stated, calibration.Stated, assessment.Stated(outputSchema))
	}
	if scoring.Agreement != nil && err == nil {
		err = a.examine(assessment, scoring.Agreement, calibration.Agreement, assessment.Agreement(outputSchema))
	}
	provider := a.routes[0].ProviderName
	scored, summary := assessment.Result(scoring.Fits[provider])
	scored.Version = scoring.Versions[provider]
	return scored, summary, err
}

// sources returns the step's data, and whether the model had more that cannot be searched.
func (a *agentStep) sources() (sources []*confidence.Source, unreadable bool) {
	sources = append(sources, confidence.NewPrompt("prompt", a.prompt.GetPrompt(), a.prompt.GetPromptData()),
		confidence.NewPrompt("systemPrompt", a.prompt.GetSystemPrompt(), a.prompt.GetSystemPromptData()))
	for _, seen := range slices.Backward(a.results) {
		where := &agentv1.Evidence{Source: "toolResult", Name: seen.tool, Round: &seen.round, Index: &seen.index}
		sources = append(sources, confidence.NewSource(where, exactjson.Text(seen.result)))
	}
	for _, attachment := range a.attachments() {
		var text *toolsv1.FileText
		if a.prompt.GetSearchesPdfs() && attachment.GetFile() != "" && attachment.GetMimeType() == fileref.PDF {
			text, _ = a.run.engine.files.GetFileText(a.run.ctx, &toolsv1.GetFileTextRequest{Id: attachment.GetFile()}) // a scan has none
		}
		where := &agentv1.Evidence{Source: "document", Name: attachment.GetName(), File: new(attachment.GetFile())}
		sources, unreadable = append(sources, confidence.NewSource(where, text.GetText())), unreadable || text == nil
	}
	return sources, unreadable
}

// attachments returns the prompt's, and then those of tool results.
func (t *transcript) attachments() []*runsv1.Attachment {
	all := slices.Clone(t.prompt.GetAttachments())
	for _, seen := range t.results {
		for _, attachment := range seen.attachments {
			all = append(all, attachment.Attachment)
		}
	}
	return all
}

// runChecks counts a check that cannot be evaluated as one that fails.
func (a *agentStep) runChecks(assessment *confidence.Assessment, answer string) error {
	variable := plan.Structured
	if a.output == nil {
		variable = plan.Content
	}
	for i, condition := range a.Agent.Scoring.Conditions {
		holds, err := a.with([]string{variable, answer}).resolveValue(condition, nil)
		check, complaint := a.Agent.Scoring.GetChecks()[i], ""
		if failed, ok := errors.AsType[*failure](err); ok {
			complaint = "the check " + check + " cannot be evaluated: " + failed.GetMessage()
		} else if err != nil {
			return err
		} else if holds != "true" {
			complaint = "the check " + check + " fails"
		}
		var reads [][]string
		for _, read := range condition.Reads.Steps[variable] {
			reads = append(reads, read.GetKeys())
		}
		assessment.Check(reads, complaint)
	}
	return nil
}
