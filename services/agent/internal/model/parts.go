package model

import (
	"cmp"
	"strings"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

func textPart(text string) *runsv1.Part {
	return &runsv1.Part{Content: &runsv1.Part_Text{Text: text}}
}

func callPart(id, name, arguments string) *runsv1.Part {
	call := &runsv1.ToolCall{Id: id, Tool: name}
	clean, err := exactjson.Clean(cmp.Or(strings.TrimSpace(arguments), "null"))
	switch {
	case err == nil && clean == "null":
		call.Arguments = "{}"
	case err == nil && exactjson.IsObject(clean):
		call.Arguments = clean
	default:
		call.MalformedArguments = arguments
	}
	return &runsv1.Part{Content: &runsv1.Part_ToolCall{ToolCall: call}}
}

// wireArguments keeps the history acceptable where the model's arguments were malformed.
func wireArguments(call *runsv1.ToolCall) string { return cmp.Or(call.GetArguments(), "{}") }

// visible is the text of a part, answer or not.
func visible(part *runsv1.Part) string { return part.GetText() + part.GetCommentary() }

// Text is the part of a reply that may be the answer.
func Text(reply *runsv1.ModelReplied) string {
	var text strings.Builder
	for _, part := range reply.GetParts() {
		text.WriteString(part.GetText())
	}
	return text.String()
}

// replayable returns the parts of a reply that a provider accepts back. None takes a blank
// text, an empty message, or reasoning with nothing after it.
func replayable(reply *runsv1.ModelReplied, provider string) []*runsv1.Part {
	var parts []*runsv1.Part
	end := 0
	for _, part := range reply.GetParts() {
		if reply.GetProvider() != provider {
			part = &runsv1.Part{Content: part.GetContent()}
		}
		if part.GetToolCall() != nil || strings.TrimSpace(visible(part)) != "" {
			parts = append(parts, part)
			end = len(parts)
		} else if part.GetContent() == nil && part.GetProviderData() != "" {
			parts = append(parts, part)
		}
	}
	if end == 0 {
		return []*runsv1.Part{textPart("(no answer)")}
	}
	return parts[:end]
}

// flagged is a result's text for the formats that have no error flag.
func (r Result) flagged() string {
	if r.Failed {
		return "Error: " + r.Text
	}
	return r.Text
}
