package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// briefing gathers what an agent step tells its model first. Nothing here is recorded until
// all of it is ready, so after a crash it is simply gathered again.
type briefing struct {
	*step
	inputs      map[string]string // JSON by name
	texts       []spanned         // of the text documents
	attachments []*runsv1.Attachment
	files       map[string]string // as in PromptResolved
	warnings    []string
	bytes       int // of those
}

func (a *agentStep) brief() error {
	if err := a.checkBudget(); err != nil {
		return err
	}
	results, done, err := a.fetches.results()
	if !done {
		return err
	}
	b := briefing{step: a.step, inputs: map[string]string{}, files: map[string]string{}}
	for _, input := range a.Agent.Inputs {
		var result string
		if input.Value == nil && input.File == nil {
			result, results = results[0], results[1:]
		}
		if b.inputs[input.Name], err = b.input(input, result); err != nil {
			return err
		}
	}
	prompt, err := b.prompt()
	if err == nil {
		a.record(0, &runsv1.Event{Kind: &runsv1.Event_PromptResolved{PromptResolved: prompt}})
	}
	return err
}

func (b *briefing) input(input *plan.Input, value string) (_ string, err error) {
	switch {
	case input.Value != nil:
		value, err = b.resolveValue(input.Value, nil)
	case input.File != nil:
		value, err = b.fileInput(input)
	}
	if err != nil || input.Filter == nil {
		return value, err
	}
	if value, err = input.Filter.Apply(value); err != nil {
		return "", fail(runstate.InputError, "the input %q: %v", input.Name, err)
	} else if value == "null" || value == "[]" {
		b.warnings = append(b.warnings, fmt.Sprintf("the outputFilter of the input %q picked nothing", input.Name))
	}
	return value, nil
}

func (b *briefing) prompt() (*runsv1.PromptResolved, error) {
	resolved := &runsv1.PromptResolved{Tools: b.toolbox.Offered, Files: b.files, SearchesPdfs: b.Agent.Scoring.SearchesPDFs()}
	var texts [2]spanned
	for i, template := range []*plan.Template{b.Agent.SystemPrompt, b.Agent.Prompt} {
		text, missing, err := b.resolveText(template, b.inputs)
		if err != nil {
			return nil, err
		} else if len(missing) > 0 && !b.Agent.KeepMissing {
			return nil, b.unresolvedIn(template, missing)
		}
		texts[i], resolved.Unresolved = text, append(resolved.Unresolved, missing...)
	}
	output, err := b.output()
	if err != nil {
		return nil, err
	} else if b.Agent.OutputReference != nil {
		resolved.OutputSchema = output.JSON
	}
	for _, document := range b.Agent.Documents {
		if err := b.document(document); err != nil {
			return nil, err
		}
	}
	system := systemPrompt(b.step, output, texts[0])
	user, err := b.userPrompt(texts[1])
	if err != nil {
		return nil, err
	}
	resolved.SystemPrompt, resolved.SystemPromptData, resolved.Attachments = system.text, system.spans, b.attachments
	resolved.Prompt, resolved.PromptData = user.text, user.spans
	if resolved.GetPrompt() == noPromptNote && strings.TrimSpace(texts[0].text) == "" && b.Agent.Role == nil && b.attachments == nil {
		return nil, fail(runstate.InputError, "the prompt is empty, and the step has nothing else to tell the model")
	}
	named := slices.Concat(fileref.Find(texts[0].text), fileref.Find(resolved.GetPrompt()))
	if i := slices.IndexFunc(named, func(id string) bool { return !slices.Contains(slices.Collect(maps.Values(b.files)), id) }); i >= 0 && len(b.toolbox.Offered) == 0 {
		b.warnings = append(b.warnings, fmt.Sprintf("the prompt names the file %s, but the model was not given its content; attach it under documents", named[i]))
	}
	if b.run.plan.Name == "" && b.run.input.JSON != "{}" && !b.run.plan.ReadsInput() {
		b.warnings = append(b.warnings, "nothing in the step refers to the request's input, so the model was not given it")
	}
	resolved.Warnings = b.warnings
	return resolved, b.route(resolved)
}

func (b *briefing) output() (*plan.Output, error) {
	if b.Agent.OutputReference == nil {
		return b.Agent.Output, nil
	}
	value, err := b.resolveValue(b.Agent.OutputReference, b.inputs)
	if err != nil {
		return nil, err
	}
	output, problems := plan.CompileOutput(value)
	if problems != nil {
		return nil, fail(runstate.InputError, "%v", problems.Under("outputSchema"))
	}
	return output, nil
}

// userPrompt puts the text documents before the author's prompt, and after it the inputs
// that nothing mentions, and likewise what an agent was delegated.
func (b *briefing) userPrompt(authored spanned) (spanned, error) {
	if strings.TrimSpace(authored.text) == "" {
		authored = spanned{text: noPromptNote}
	}
	paragraphs, heading, room := slices.Clone(b.texts), inputDataHeading, limits.Value
	if b.Source.GetAgent().GetThread() {
		if conversation, _ := b.run.conversation(); conversation != "" {
			paragraphs = append(paragraphs, dataOf("conversation", conversation))
		}
	}
	paragraphs = append(paragraphs, authored)
	var unmentioned [][2]string
	for _, input := range b.Agent.Inputs {
		if !b.Agent.Mentions(input.Name) {
			unmentioned = append(unmentioned, [2]string{input.Name, b.inputs[input.Name]})
		}
	}
	for _, key := range b.run.started.GetTaskKeys() {
		if !b.Agent.Reads(key) {
			unmentioned = append(unmentioned, [2]string{key, exactjson.Member(b.run.input.JSON, key)})
		}
	}
	for _, entry := range unmentioned {
		if entry[1] == "null" || entry[1] == `""` {
			continue
		}
		text, fits := exactjson.ForReading(entry[1], room)
		if room -= len(text); !fits {
			return spanned{}, fail(runstate.LimitExceeded, "the inputs are larger than the limit of %d MiB together", limits.Value>>20)
		}
		paragraphs, heading = append(paragraphs, dataOf(entry[0], text).after(heading+"### "+entry[0]+"\n")), ""
	}
	return joinParagraphs(paragraphs), nil
}

// route puts the providers that read every attachment natively ahead of those that need
// a text layer, and leaves out the rest.
func (b *briefing) route(resolved *runsv1.PromptResolved) error {
	var able [model.AsText + 1][]*plan.Route
	var reasons []string
	for _, route := range b.Agent.Routes {
		if reading, err := route.Reads(b.attachments); err != nil {
			reasons = append(reasons, fmt.Sprintf("provider %q: %v", route.ProviderName, err))
		} else {
			able[reading] = append(able[reading], route)
		}
	}
	routes := slices.Concat(able[:]...)
	if len(routes) == 0 {
		return fail(runstate.DocumentError, "%s", strings.Join(reasons, "; "))
	}
	resolved.Provider, resolved.Model = routes[0].ProviderName, routes[0].Provider.GetModel()
	for _, route := range routes[1:] {
		resolved.Fallbacks = append(resolved.Fallbacks, route.ProviderName)
	}
	return nil
}
