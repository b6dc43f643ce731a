package model

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// chatDecoder reads a whole message as if it were a stream of one delta.
type chatDecoder struct {
	result                      runsv1.ModelReplied
	text, refusal               strings.Builder
	reasoning, reasoningContent strings.Builder
	details                     []*reasoningDetail
	extraContent                string
	calls                       []*chatCall
	byIndex                     map[int64]*chatCall
}

type chatCall struct {
	id, name, providerData string
	arguments              strings.Builder
}

// reasoningDetail is an entry of OpenRouter's reasoning_details, which streams in pieces.
type reasoningDetail struct {
	identity string
	keys     []string
	values   map[string][]string
}

func (d *chatDecoder) whole(body gjson.Result) error {
	choice, err := d.envelope(body)
	if err != nil {
		return err
	}
	message := choice.Get("message")
	if !message.IsObject() {
		return notAReply(body)
	}
	d.absorb(message, false)
	return nil
}

func (d *chatDecoder) event(data gjson.Result, onText func(string)) (progress, error) {
	choice, err := d.envelope(data)
	before := d.text.Len()
	d.absorb(choice.Get("delta"), true)
	onText(d.text.String()[before:])
	if d.result.GetProviderStop() == "" {
		return partial, err
	}
	return usable, err
}

// envelope takes in what stands around the first choice, and returns that.
func (d *chatDecoder) envelope(body gjson.Result) (choice gjson.Result, err error) {
	failed := false
	body.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "model":
			d.result.Model = cmp.Or(value.Str, d.result.GetModel())
		case "usage":
			d.result.Usage = cmp.Or(openAIUsage(value, "prompt", "completion"), d.result.GetUsage())
		case "choices":
			choice = value.Get("0")
		case "error":
			failed = value.Type != gjson.Null
		}
		return true
	})
	if failed {
		return choice, errorIn(body)
	}
	d.result.ProviderStop = cmp.Or(choice.Get("finish_reason").Str, d.result.GetProviderStop())
	addLogprobs(&d.result, choice.Get("logprobs.content"))
	return choice, errorIn(choice)
}

func (d *chatDecoder) absorb(message gjson.Result, streamed bool) {
	message.ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.Null {
			return true
		}
		switch key.Str {
		case "content":
			for _, piece := range value.Array() {
				if piece.IsObject() {
					piece = piece.Get("text")
				}
				d.text.WriteString(piece.Str)
			}
		case "refusal":
			d.refusal.WriteString(value.Str)
		case "reasoning":
			d.reasoning.WriteString(value.Str)
		case "reasoning_content":
			d.reasoningContent.WriteString(value.Str)
		case "extra_content":
			d.extraContent = value.Raw
		case "reasoning_details":
			for _, piece := range value.Array() {
				d.absorbDetail(piece, streamed)
			}
		case "tool_calls":
			for _, piece := range value.Array() {
				d.absorbCall(piece, streamed)
			}
		}
		return true
	})
}

func (d *chatDecoder) absorbCall(piece gjson.Result, streamed bool) {
	function := piece.Get("function")
	index, id, name, arguments := piece.Get("index").Int(), piece.Get("id").Str, function.Get("name").Str, textOrJSON(function.Get("arguments"))
	call := d.byIndex[index]
	if call == nil || !streamed || call.isFollowedBy(id, name, arguments) {
		if call = (&chatCall{}); d.byIndex == nil {
			d.byIndex = map[int64]*chatCall{}
		}
		d.calls, d.byIndex[index] = append(d.calls, call), call
	}
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, name)
	call.providerData = cmp.Or(pick(piece, "extra_content"), call.providerData)
	call.arguments.WriteString(arguments)
}

// isFollowedBy tells a new call from more of this one, as some servers give all one index.
func (c *chatCall) isFollowedBy(id, name, arguments string) bool {
	if name == "" || c.name == "" {
		return false
	}
	sent := c.arguments.String()
	return name != c.name || id != "" && c.id != "" && id != c.id ||
		strings.HasPrefix(arguments, "{") && strings.HasSuffix(sent, "}") && jsontext.Value(sent).IsValid()
}

func (d *chatDecoder) absorbDetail(piece gjson.Result, streamed bool) {
	kind := piece.Get("type").Str
	identity := kind + piece.Get("index").Raw
	if last := len(d.details) - 1; last < 0 || !streamed || kind == "reasoning.encrypted" || d.details[last].identity != identity {
		d.details = append(d.details, &reasoningDetail{identity: identity, values: map[string][]string{}})
	}
	detail := d.details[len(d.details)-1]
	for key, value := range exactjson.Members(piece.Raw) {
		if detail.values[key] == nil {
			detail.keys = append(detail.keys, key)
		} else if value == "null" || value == `""` {
			continue
		}
		detail.values[key] = append(detail.values[key], value)
	}
}

func (r *reasoningDetail) String() string {
	var object exactjson.Object
	for _, key := range r.keys {
		values := r.values[key]
		if len(values) == 1 || key != "text" && key != "summary" {
			object.Add(key, values[len(values)-1])
			continue
		}
		var joined strings.Builder
		for _, value := range values {
			joined.WriteString(gjson.Parse(value).Str)
		}
		object.AddText(key, joined.String())
	}
	return object.String()
}

func (d *chatDecoder) reply() (*runsv1.ModelReplied, error) {
	var thinking exactjson.Object
	if d.reasoningContent.Len() > 0 {
		thinking.AddText("reasoning_content", d.reasoningContent.String())
	}
	if d.details != nil {
		details := make([]string, len(d.details))
		for i, detail := range d.details {
			details[i] = detail.String()
		}
		thinking.Add("reasoning_details", exactjson.Array(details))
	} else if d.reasoning.Len() > 0 {
		thinking.AddText("reasoning", d.reasoning.String())
	}
	if d.extraContent != "" {
		thinking.Add("extra_content", d.extraContent)
	}
	r := &d.result
	if !thinking.Empty() {
		r.Parts = append(r.Parts, &runsv1.Part{ProviderData: thinking.String()})
	}
	if d.text.Len() > 0 {
		r.Parts = append(r.Parts, textPart(d.text.String()))
	}
	for _, call := range d.calls {
		part := callPart(call.id, call.name, call.arguments.String())
		part.ProviderData = call.providerData
		r.Parts = append(r.Parts, part)
	}
	r.Refusal = d.refusal.String()
	return r, stopOf(r)
}
