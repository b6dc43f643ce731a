// Package mock writes what tests and benchmarks hand to agentstep: a model's replies, and documents.
package mock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"
)

// The wire formats, by their provider types.
const (
	Anthropic = "anthropic"
	Responses = "openai"
	Chat      = "openai-compatible"
)

// Reply is what a model says, in any wire format.
type Reply struct {
	Text, Thinking, Refusal string
	Calls                   []Call
	Truncated               bool
	// PieceSize is how many bytes an event carries. Without it, a text comes in halves.
	PieceSize int
}

// Call is a call of a tool.
type Call struct{ ID, Name, Arguments string }

// Absent as a call's arguments leaves that member out.
const Absent = "absent"

// Quote writes a JSON string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// pieces splits a text as a stream would.
func (r Reply) pieces(text string) []string {
	runes, count := []rune(text), max(2, len(text)/cmp.Or(r.PieceSize, math.MaxInt))
	pieces := make([]string, count)
	for i := range pieces {
		pieces[i] = Quote(string(runes[len(runes)*i/count : len(runes)*(i+1)/count]))
	}
	return pieces
}

func argumentsMember(c Call) string {
	if c.Arguments == Absent {
		return ""
	}
	return `,"arguments":` + Quote(c.Arguments)
}

// Encode gives the reply whole and as events. It uses 100 tokens in, 40 of them cached, and 10 out.
func (r Reply) Encode(wire string) (whole string, events []string) {
	return map[string]func(Reply) (string, []string){Anthropic: anthropicReply, Responses: responsesReply, Chat: chatReply}[wire](r)
}

// Stream writes server-sent events.
func Stream(events []string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func anthropicReply(r Reply) (string, []string) {
	const usage = `{"input_tokens":60,"cache_read_input_tokens":40,"output_tokens":10}`
	var blocks []string
	events := []string{`{"type":"message_start","message":{"model":"mock-1","usage":` + strings.Replace(usage, "10}", "1}", 1) + `}}`}
	deltas := func(member, text string) (all []string) {
		for _, piece := range r.pieces(text) {
			all = append(all, Quote(member)+":"+piece)
		}
		return all
	}
	add := func(whole, start string, deltas ...string) {
		events = append(events, fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, len(blocks), start))
		for _, delta := range deltas {
			events = append(events, fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{%s}}`, len(blocks), delta))
		}
		events = append(events, fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, len(blocks)))
		blocks = append(blocks, whole)
	}
	if r.Thinking != "" {
		add(`{"type":"thinking","thinking":`+Quote(r.Thinking)+`,"signature":"c2ln+/=="}`, `{"type":"thinking","thinking":""}`,
			append(deltas("thinking", r.Thinking), `"signature":"c2ln+/=="`)...)
	}
	add(`{"type":"text","text":`+Quote(r.Text)+`}`, `{"type":"text","text":""}`, deltas("text", r.Text)...)
	stop := "end_turn"
	for _, c := range r.Calls {
		stop = "tool_use"
		head, input := fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q`, c.ID, c.Name), c.Arguments
		if !json.Valid([]byte(input)) {
			input = Quote(input)
		}
		if c.Arguments == Absent {
			add(head+`}`, head+`}`)
		} else {
			add(head+`,"input":`+input+`}`, head+`,"input":{}}`, deltas("partial_json", c.Arguments)...)
		}
	}
	if r.Truncated {
		stop = "max_tokens"
	} else if r.Refusal != "" {
		stop = "refusal"
	}
	end := fmt.Sprintf(`"stop_reason":%q,"stop_details":{"explanation":%q}`, stop, r.Refusal)
	return `{"model":"mock-1","content":[` + strings.Join(blocks, ",") + `],` + end + `,"usage":` + usage + `}`,
		append(events, `{"type":"message_delta","delta":{`+end+`},"usage":{"output_tokens":10}}`, `{"type":"message_stop"}`)
}

func responsesReply(r Reply) (string, []string) {
	var items []string
	if r.Thinking != "" {
		items = append(items, `{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":`+Quote(r.Thinking)+`}],"encrypted_content":"c2ln+/=="}`)
	}
	content := `{"type":"output_text","text":` + Quote(r.Text) + `}`
	if r.Refusal != "" {
		content = `{"type":"refusal","refusal":` + Quote(r.Refusal) + `}`
	}
	items = append(items, `{"type":"message","id":"msg_1","status":"completed","role":"assistant","content":[`+content+`]}`)
	for _, c := range r.Calls {
		items = append(items, fmt.Sprintf(`{"type":"function_call","call_id":%q,"name":%q%s}`, c.ID, c.Name, argumentsMember(c)))
	}
	status, details := "completed", "null"
	if r.Truncated {
		status, details = "incomplete", `{"reason":"max_output_tokens"}`
	}
	whole := fmt.Sprintf(`{"model":"mock-1","status":%q,"error":null,"incomplete_details":%s,"output":[%s],`+
		`"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":40},"output_tokens":10}}`, status, details, strings.Join(items, ","))
	events := []string{`{"type":"response.created"}`, `{"type":"response.in_progress"}`}
	for _, piece := range r.pieces(r.Text) {
		events = append(events, `{"type":"response.output_text.delta","delta":`+piece+`}`)
	}
	for _, item := range items {
		events = append(events, `{"type":"response.output_item.done","item":`+item+`}`)
	}
	return whole, append(events, `{"type":"response.`+status+`","response":`+whole+`}`)
}

func chatReply(r Reply) (string, []string) {
	const usage = `"usage":{"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":40},"completion_tokens":10,"total_tokens":110}`
	var events, toolCalls []string
	delta := func(members string) {
		events = append(events, `{"model":"mock-1","choices":[{"delta":{`+members+`}}]}`)
	}
	message := fmt.Sprintf(`"role":"assistant","content":%s,"refusal":%q`, Quote(r.Text), r.Refusal)
	if r.Thinking != "" {
		thinking := `"reasoning_content":` + Quote(r.Thinking) + `,"extra_content":{"google":{"thought_signature":"c2ln+/=="}}`
		message += "," + thinking
		delta(thinking)
	}
	for _, piece := range r.pieces(r.Text) {
		delta(`"content":` + piece)
	}
	delta(`"refusal":` + Quote(r.Refusal))
	stop := "stop"
	for i, c := range r.Calls {
		stop = "tool_calls"
		toolCalls = append(toolCalls, fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q%s}}`, c.ID, c.Name, argumentsMember(c)))
		delta(fmt.Sprintf(`"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q}}]`, i, c.ID, c.Name))
		for _, piece := range r.pieces(strings.Replace(c.Arguments, Absent, "", 1)) {
			delta(fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, i, piece))
		}
	}
	if r.Truncated {
		stop = "length"
	}
	return fmt.Sprintf(`{"id":"c","object":"chat.completion","model":"mock-1","choices":[{"index":0,"message":{%s,"tool_calls":[%s]},"finish_reason":%q}],%s}`, message, strings.Join(toolCalls, ","), stop, usage),
		append(events, `{"choices":[{"delta":{},"finish_reason":"`+stop+`"}]}`, `{"choices":[],`+usage+`}`, "[DONE]")
}
