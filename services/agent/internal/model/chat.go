package model

import (
	"strconv"
	"strings"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// chatWire is Chat Completions, as OpenAI and the compatible servers speak it.
type chatWire struct{ defaultURL string }

func (w chatWire) connect(e endpoint) poster {
	return connectOpenAI(e, w.defaultURL, "chat/completions")
}

func (chatWire) tool(definition *exactjson.Object, parameters string) string {
	return `{"type":"function","function":` + definition.Add("parameters", parameters).String() + `}`
}

func (chatWire) opening(task *Task, system string) string {
	return openBody(new(exactjson.Object), task, "messages") + `{"role":"system","content":` + exactjson.Quote(system) + `}`
}

func (chatWire) appendUser(body []byte, message Message) []byte {
	for _, result := range message.Results {
		body = appendText(appendItem(body, `{"role":"tool","tool_call_id":`), result.CallID, `,"content":`)
		body = appendText(body, result.flagged(), `}`)
	}
	if message.Text == "" {
		return body
	}
	if body = appendItem(body, `{"role":"user","content":`); message.Attachments == nil {
		return appendText(body, message.Text, `}`)
	}
	body = append(body, '[')
	for _, a := range message.Attachments {
		if a.isPDF() {
			body = a.appendURL(appendText(appendItem(body, `{"type":"file","file":{"filename":`), a.filename(), `,"file_data":`), `}}`)
		} else {
			body = a.appendURL(appendText(appendItem(body, `{"type":"text","text":`), a.label(), `},{"type":"image_url","image_url":{"url":`), `}}`)
		}
	}
	return appendText(appendItem(body, `{"type":"text","text":`), message.Text, `}]}`)
}

func (chatWire) appendReply(body []byte, parts []*runsv1.Part, tools *Toolset) []byte {
	message := new(exactjson.Object).AddText("role", "assistant")
	var text strings.Builder
	var calls []string
	for _, part := range parts {
		switch call := part.GetToolCall(); {
		case call != nil:
			function := new(exactjson.Object).AddText("name", tools.WireName(call.GetTool())).AddText("arguments", wireArguments(call))
			calls = append(calls, new(exactjson.Object).AddText("id", call.GetId()).AddText("type", "function").
				Add("function", function.String()).AddAll(part.GetProviderData()).String())
		case part.GetContent() != nil:
			text.WriteString(visible(part))
		default:
			message.AddAll(part.GetProviderData())
		}
	}
	if text.Len() > 0 {
		message.AddText("content", text.String())
	} else {
		message.Add("content", "null")
	}
	if calls != nil {
		message.Add("tool_calls", exactjson.Array(calls))
	}
	return appendItem(body, message.String())
}

func (chatWire) settings(task *Task, options Options) *exactjson.Object {
	settings, accepts := new(exactjson.Object), task.Provider.GetCapabilities()
	if task.MaxTokens > 0 {
		key := "max_tokens"
		if accepts.GetMaxCompletionTokens() {
			key = "max_completion_tokens"
		}
		settings.Add(key, strconv.Itoa(int(task.MaxTokens)))
	}
	if task.Tools.Len() > 0 && !accepts.GetReasonsWithTools() {
		settings.AddText("reasoning_effort", "none")
	}
	if task.Logprobs {
		settings.Add("logprobs", "true")
	}
	if options.NoTools {
		settings.AddText("tool_choice", "none")
	}
	if options.Format != nil {
		settings.Add("response_format", `{"type":"json_schema","json_schema":`+describeFormat(new(exactjson.Object), options.Format)+`}`)
	}
	if task.Provider.GetStream() {
		settings.Add("stream_options", `{"include_usage":true}`)
	}
	return settings
}

func (chatWire) newDecoder() decoder { return &chatDecoder{} }
