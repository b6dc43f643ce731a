package model

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// anthropicWire is the Messages API.
type anthropicWire struct{}

// The API has no default, and thinking counts against the figure.
const anthropicMaxTokens = 16_000

func (anthropicWire) connect(e endpoint) poster {
	options := []option.RequestOption{
		option.WithoutEnvironmentDefaults(), option.WithoutOpenTelemetry(), option.WithHTTPClient(e.http), option.WithMaxRetries(0),
	}
	if e.GetBaseUrl() != "" {
		options = append(options, option.WithBaseURL(e.GetBaseUrl()))
	}
	if e.GetApiKey() != "" {
		options = append(options, option.WithAPIKey(e.GetApiKey()))
	}
	for name, value := range e.GetHeaders() {
		options = append(options, option.WithHeader(name, value))
	}
	client := anthropic.NewClient(options...)
	return func(ctx context.Context, request body) (response *http.Response, err error) {
		err = client.Post(ctx, "v1/messages", nil, &response, option.WithMiddleware(request.attach))
		return anyStatus(response, err)
	}
}

func (anthropicWire) tool(definition *exactjson.Object, parameters string) string {
	return definition.Add("input_schema", parameters).String()
}

// A write to the cache costs a quarter more, so only what will be sent again is marked.
const cacheMark = `{"type":"ephemeral"}`

// opening marks the tools and the system prompt, which other runs of the step share.
func (anthropicWire) opening(task *Task, system string) string {
	value := exactjson.Quote(system)
	if task.Provider.GetCapabilities().GetCacheMarks() && task.StableSystem {
		value = `[{"type":"text","text":` + value + `,"cache_control":` + cacheMark + `}]`
	}
	return openBody(new(exactjson.Object).Add("system", value), task, "messages")
}

func (anthropicWire) appendUser(body []byte, message Message) []byte {
	body = appendItem(body, `{"role":"user","content":[`)
	for _, result := range message.Results {
		body = appendText(appendItem(body, `{"type":"tool_result","tool_use_id":`), result.CallID, `,"content":`)
		if body = exactjson.AppendQuote(body, result.Text); result.Failed {
			body = append(body, `,"is_error":true`...)
		}
		body = append(body, '}')
	}
	for _, a := range message.Attachments {
		if a.isPDF() {
			body = appendText(appendItem(body, `{"type":"document","title":`), a.GetName(), `,"source":`)
		} else {
			body = appendText(appendItem(body, `{"type":"text","text":`), a.label(), `},{"type":"image","source":`)
		}
		if a.GetUrl() != "" {
			body = a.appendURL(append(body, `{"type":"url","url":`...), `}}`)
		} else {
			body = a.appendBase64(appendText(append(body, `{"type":"base64","media_type":`...), a.GetMimeType(), `,"data":"`), `"}}`)
		}
	}
	if message.Text != "" {
		body = appendText(appendItem(body, `{"type":"text","text":`), message.Text, `}`)
	}
	return append(body, `]}`...)
}

func (anthropicWire) appendReply(body []byte, parts []*runsv1.Part, tools *Toolset) []byte {
	body = appendItem(body, `{"role":"assistant","content":[`)
	for _, part := range parts {
		switch call := part.GetToolCall(); {
		case call != nil:
			body = appendText(appendItem(body, `{"type":"tool_use","id":`), call.GetId(), `,"name":`)
			body = appendText(body, tools.WireName(call.GetTool()), `,"input":`+wireArguments(call)+`}`)
		case part.GetContent() != nil:
			body = appendText(appendItem(body, `{"type":"text","text":`), visible(part), `}`)
		default:
			body = appendItem(body, part.GetProviderData())
		}
	}
	return append(body, `]}`...)
}

func (anthropicWire) settings(task *Task, options Options) *exactjson.Object {
	settings := new(exactjson.Object)
	if task.MaxTokens > 0 || exactjson.Member(task.Provider.GetExtraBody(), "max_tokens") == "" {
		settings.Add("max_tokens", strconv.Itoa(int(cmp.Or(task.MaxTokens, anthropicMaxTokens))))
	}
	// At the top, the mark follows the end of the history without changing a byte of it.
	if task.Provider.GetCapabilities().GetCacheMarks() && task.Tools.Len() > 0 && !options.NoTools {
		settings.Add("cache_control", cacheMark)
	}
	if options.NoTools {
		settings.Add("tool_choice", `{"type":"none"}`)
	}
	if options.Format != nil {
		settings.Add("output_config", `{"format":{"type":"json_schema","schema":`+options.Format.Schema+`}}`)
	}
	return settings
}

func (anthropicWire) newDecoder() decoder {
	return &anthropicDecoder{byIndex: map[int64]*anthropicBlock{}}
}

type anthropicDecoder struct {
	result  runsv1.ModelReplied
	blocks  []*anthropicBlock
	byIndex map[int64]*anthropicBlock
	// Anthropic counts cached input apart from the rest.
	uncachedInput int32
}

// anthropicBlock is a content block, and what a stream has added to it.
type anthropicBlock struct {
	start           gjson.Result
	text, signature strings.Builder
}

func (d *anthropicDecoder) whole(body gjson.Result) error {
	if err := errorIn(body); err != nil {
		return err
	}
	content := body.Get("content")
	if !content.IsArray() {
		return notAReply(body)
	}
	for _, block := range content.Array() {
		d.blocks = append(d.blocks, &anthropicBlock{start: block})
	}
	d.update(body, body.Get("usage"))
	return nil
}

func (d *anthropicDecoder) event(data gjson.Result, onText func(string)) (progress, error) {
	switch data.Get("type").Str {
	case "message_start":
		d.update(data.Get("message"), data.Get("message.usage"))
	case "content_block_start":
		block := &anthropicBlock{start: data.Get("content_block")}
		d.blocks, d.byIndex[data.Get("index").Int()] = append(d.blocks, block), block
		onText(block.start.Get("text").Str)
	case "content_block_delta":
		block, delta := d.byIndex[data.Get("index").Int()], data.Get("delta")
		if block == nil {
			return partial, notAReply(data)
		}
		text := delta.Get("text").Str
		onText(text)
		block.text.WriteString(text + delta.Get("thinking").Str + delta.Get("partial_json").Str)
		block.signature.WriteString(delta.Get("signature").Str)
	case "message_delta":
		d.update(data.Get("delta"), data.Get("usage"))
	case "message_stop":
		return over, nil
	}
	return partial, errorIn(data)
}

// update takes in what a message or a delta says. Counts are cumulative, and may be left out.
func (d *anthropicDecoder) update(message, usage gjson.Result) {
	r := &d.result
	r.Model = cmp.Or(message.Get("model").Str, r.GetModel())
	r.ProviderStop = cmp.Or(message.Get("stop_reason").Str, r.GetProviderStop())
	if r.GetProviderStop() == "refusal" {
		r.Refusal = message.Get("stop_details.explanation").Str
	}
	if !usage.IsObject() {
		return
	}
	d.uncachedInput = cmp.Or(tokens(usage.Get("input_tokens")), d.uncachedInput)
	u := &runsv1.Usage{
		CachedTokens:     cmp.Or(tokens(usage.Get("cache_read_input_tokens")), r.GetUsage().GetCachedTokens()),
		CacheWriteTokens: cmp.Or(tokens(usage.Get("cache_creation_input_tokens")), r.GetUsage().GetCacheWriteTokens()),
		CompletionTokens: cmp.Or(tokens(usage.Get("output_tokens")), r.GetUsage().GetCompletionTokens()),
	}
	u.PromptTokens = d.uncachedInput + u.GetCachedTokens() + u.GetCacheWriteTokens()
	u.TotalTokens = u.GetPromptTokens() + u.GetCompletionTokens()
	r.Usage = u
}

func (d *anthropicDecoder) reply() (*runsv1.ModelReplied, error) {
	for _, block := range d.blocks {
		start, streamed := block.start, block.text.String()
		part := &runsv1.Part{ProviderData: start.Raw}
		switch start.Get("type").Str {
		case "text":
			part = textPart(start.Get("text").Str + streamed)
		case "tool_use":
			part = callPart(start.Get("id").Str, start.Get("name").Str, cmp.Or(streamed, textOrJSON(start.Get("input"))))
		case "thinking":
			if streamed != "" || block.signature.Len() > 0 {
				part.ProviderData = new(exactjson.Object).AddText("type", "thinking").
					AddText("thinking", start.Get("thinking").Str+streamed).
					AddText("signature", start.Get("signature").Str+block.signature.String()).String()
			}
		}
		d.result.Parts = append(d.result.Parts, part)
	}
	return &d.result, stopOf(&d.result)
}
