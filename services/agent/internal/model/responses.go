package model

import (
	"cmp"
	"strconv"

	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// responsesWire is OpenAI's Responses API, with nothing stored at the provider.
type responsesWire struct{}

const responsesLeastTokens = 16

func (responsesWire) connect(e endpoint) poster { return connectOpenAI(e, "", "responses") }

func (responsesWire) tool(definition *exactjson.Object, parameters string) string {
	// Strict is the default, and would make the model fill in every optional argument.
	return definition.AddText("type", "function").Add("parameters", parameters).Add("strict", "false").String()
}

func (responsesWire) opening(task *Task, system string) string {
	return openBody(new(exactjson.Object).AddText("instructions", system), task, "input")
}

func (responsesWire) appendUser(body []byte, message Message) []byte {
	for _, result := range message.Results {
		body = appendText(appendItem(body, `{"type":"function_call_output","call_id":`), result.CallID, `,"output":`)
		body = appendText(body, result.flagged(), `}`)
	}
	if message.Text == "" {
		return body
	}
	if body = appendItem(body, `{"type":"message","role":"user","content":`); message.Attachments == nil {
		return appendText(body, message.Text, `}`)
	}
	body = append(body, '[')
	for _, a := range message.Attachments {
		switch {
		case !a.isPDF():
			body = appendText(appendItem(body, `{"type":"input_text","text":`), a.label(), `},{"type":"input_image","detail":"auto","image_url":`)
		case a.GetUrl() != "":
			body = appendItem(body, `{"type":"input_file","file_url":`)
		default:
			body = appendText(appendItem(body, `{"type":"input_file","filename":`), a.filename(), `,"file_data":`)
		}
		body = a.appendURL(body, `}`)
	}
	return appendText(appendItem(body, `{"type":"input_text","text":`), message.Text, `}]}`)
}

func (responsesWire) appendReply(body []byte, parts []*runsv1.Part, tools *Toolset) []byte {
	for _, part := range parts {
		var item exactjson.Object
		if call := part.GetToolCall(); call != nil {
			item.AddText("type", "function_call").AddText("call_id", call.GetId()).
				AddText("name", tools.WireName(call.GetTool())).AddText("arguments", wireArguments(call))
		} else if part.GetContent() != nil {
			item.AddText("type", "message").AddText("role", "assistant").
				Add("content", `[{"type":"output_text","annotations":[],"text":`+exactjson.Quote(visible(part))+`}]`)
		}
		body = appendItem(body, item.AddAll(part.GetProviderData()).String())
	}
	return body
}

func (responsesWire) settings(task *Task, options Options) *exactjson.Object {
	settings := new(exactjson.Object).Add("store", "false")
	if task.MaxTokens > 0 {
		settings.Add("max_output_tokens", strconv.Itoa(max(int(task.MaxTokens), responsesLeastTokens)))
	}
	if task.Logprobs {
		settings.Add("include", `["message.output_text.logprobs"]`)
	}
	if options.NoTools {
		settings.AddText("tool_choice", "none")
	}
	if options.Format != nil {
		settings.Add("text", `{"format":`+describeFormat(new(exactjson.Object).AddText("type", "json_schema"), options.Format)+`}`)
	}
	return settings
}

func (responsesWire) newDecoder() decoder { return &responsesDecoder{} }

type responsesDecoder struct {
	result runsv1.ModelReplied
	items  []gjson.Result
}

func (d *responsesDecoder) whole(body gjson.Result) error {
	d.result.Usage = openAIUsage(body.Get("usage"), "input", "output")
	if err := errorIn(body); err != nil {
		return err
	}
	// A stream's own items come first: only they are sure to hold the encrypted reasoning.
	if output := body.Get("output"); d.items == nil && !output.IsArray() {
		return notAReply(body)
	} else if items := output.Array(); len(items) > len(d.items) {
		d.items = items
	}
	d.result.Model = body.Get("model").Str
	d.result.ProviderStop = cmp.Or(body.Get("incomplete_details.reason").Str, body.Get("status").Str)
	return nil
}

func (d *responsesDecoder) event(data gjson.Result, onText func(string)) (progress, error) {
	switch data.Get("type").Str {
	case "response.output_text.delta":
		onText(data.Get("delta").Str)
	case "response.output_item.done":
		d.items = append(d.items, data.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		return over, d.whole(data.Get("response"))
	case "error":
		// The specification has this event flat; the API nests it.
		return partial, cmp.Or(errorIn(data), error(reportedError(0, data)))
	case "":
		return partial, errorIn(data)
	}
	return partial, nil
}

func (d *responsesDecoder) reply() (*runsv1.ModelReplied, error) {
	for _, item := range d.items {
		part := &runsv1.Part{ProviderData: item.Raw}
		switch item.Get("type").Str {
		case "function_call":
			part = callPart(item.Get("call_id").Str, item.Get("name").Str, textOrJSON(item.Get("arguments")))
			part.ProviderData = pick(item, "id")
		case "message":
			var text string
			for _, content := range item.Get("content").Array() {
				text += content.Get("text").Str
				addLogprobs(&d.result, content.Get("logprobs"))
				d.result.Refusal += content.Get("refusal").Str
			}
			if part = textPart(text); item.Get("phase").Str == "commentary" {
				part.Content = &runsv1.Part_Commentary{Commentary: text}
			}
			part.ProviderData = pick(item, "id", "status", "phase")
		}
		d.result.Parts = append(d.result.Parts, part)
	}
	return &d.result, stopOf(&d.result)
}
