package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

// reply is what the mock model says, in any wire format.
type reply struct {
	text, thinking, refusal string
	calls                   []call
	truncated               bool
	// cutShort drops the end of the body.
	cutShort bool
	gate     *gate
	// raw answers in place of all the above.
	raw http.HandlerFunc
}

// call names a tool as the model knows it; @ stands for the world's name.
type call struct{ id, name, arguments string }

const absent = "absent"

func says(text string) reply { return reply{text: text} }

func calls(name, arguments string) reply {
	return reply{calls: []call{{"c1", "@__" + name, arguments}}}
}

// mockModel replies from a script, and fails the test for any history that a provider would refuse.
type mockModel struct {
	t                    testing.TB
	wire, baseURL, world string

	mu       sync.Mutex
	replies  []reply
	requests []modelRequest
	repeat   bool
}

type modelRequest struct {
	gjson.Result
	at      time.Time
	history []gjson.Result
	calls   []call
	results []call // with the text in arguments
}

func newMockModel(t testing.TB, wire, world string) *mockModel {
	m := &mockModel{t: t, wire: wire, world: world}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/"+map[string]string{anthropic: "messages", responses: "responses", chat: "chat/completions"}[wire], m)
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	if m.baseURL = server.URL; wire != anthropic {
		m.baseURL += "/v1"
	}
	return m
}

func (m *mockModel) script(replies ...reply) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replies, m.requests = replies, nil
}

func (m *mockModel) seen() []modelRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]modelRequest(nil), m.requests...)
}

func (m *mockModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := m.read(body)
	assert.Contains(m.t, r.Header.Get("Authorization")+r.Header.Get("X-Api-Key"), "SECRET-of-model")
	assert.NotContains(m.t, fmt.Sprint(r.Header), "ambient-key")
	m.mu.Lock()
	next := reply{raw: answersWith(http.StatusBadRequest, `{"error":{"message":"the test's script has run out"}}`)}
	if m.repeat {
		next = m.replies[len(request.results)]
	} else {
		if len(m.requests) < len(m.replies) {
			next = m.replies[len(m.requests)]
		}
		m.checkAppendOnly(request)
		m.requests = append(m.requests, request)
	}
	m.mu.Unlock()
	if next.gate != nil {
		next.gate.hold(r.Context())
	}
	if next.raw != nil {
		next.raw(w, r)
		return
	}
	whole, events := encoders[m.wire](next)
	if request.Get("stream").Bool() {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		if next.cutShort {
			events = events[:len(events)-3]
		}
		whole = "data: " + strings.Join(events, "\n\ndata: ") + "\n\n"
	} else if next.cutShort {
		whole = whole[:len(whole)/2]
	}
	_, _ = io.WriteString(w, strings.ReplaceAll(whole, "@", m.world))
}

func (m *mockModel) read(body []byte) modelRequest {
	r := modelRequest{Result: gjson.ParseBytes(body), at: time.Now()}
	r.history = append(r.Get("messages").Array(), r.Get("input").Array()...)
	var visit func(item gjson.Result)
	visit = func(item gjson.Result) {
		get := func(path string) string { return item.Get(path).String() }
		switch cmp.Or(get("type"), get("role")) {
		case "tool_use":
			r.calls = append(r.calls, call{get("id"), get("name"), item.Get("input").Raw})
		case "function_call":
			r.calls = append(r.calls, call{get("call_id"), get("name"), get("arguments")})
		case "function":
			r.calls = append(r.calls, call{get("id"), get("function.name"), get("function.arguments")})
		case "tool_result", "function_call_output", "tool":
			text := get("content") + get("output")
			if item.Get("is_error").Bool() {
				text = "Error: " + text
			}
			r.results = append(r.results, call{id: get("tool_use_id") + get("call_id") + get("tool_call_id"), arguments: text})
		case "text":
			assert.NotEmpty(m.t, strings.TrimSpace(get("text")))
		case "assistant", "user":
			for _, inner := range append(item.Get("content").Array(), item.Get("tool_calls").Array()...) {
				visit(inner)
			}
		}
	}
	for _, item := range r.history {
		visit(item)
	}
	if m.repeat {
		return r
	}
	assert.True(m.t, json.Valid(body))
	assert.NotContains(m.t, r.Raw, "SECRET")
	ids := map[string]bool{"": true}
	if assert.Len(m.t, r.results, len(r.calls), "one result a call") {
		for i, c := range r.calls {
			assert.False(m.t, ids[c.id], "the id %q is empty or repeats", c.id)
			ids[c.id] = true
			assert.Equal(m.t, c.id, r.results[i].id, "results in call order")
			assert.Regexp(m.t, `^[a-zA-Z0-9_-]{1,64}$`, c.name)
			assert.True(m.t, json.Valid([]byte(c.arguments)) && c.arguments[0] == '{', c.arguments)
		}
	}
	return r
}

func (m *mockModel) checkAppendOnly(next modelRequest) {
	if len(m.requests) == 0 {
		return
	}
	last := m.requests[len(m.requests)-1]
	const system = `[system,instructions,messages.#(role=="system")]`
	if last.Get(system).Raw != next.Get(system).Raw || len(next.calls) == 0 && len(next.history) <= 2 {
		return // another step
	}
	assert.Equal(m.t, last.Get("tools").Raw, next.Get("tools").Raw)
	for i, item := range last.history {
		assert.Equal(m.t, item.Raw, next.history[i].Raw)
	}
}

// format is the schema that the request asks the provider to enforce.
func (r modelRequest) format() gjson.Result {
	return r.Get("[output_config.format.schema,text.format.schema,response_format.json_schema.schema].0")
}

func (r modelRequest) forbidsTools() bool {
	return strings.Contains(r.Get("tool_choice").Raw, `"none"`)
}

func (r modelRequest) lastMessage() string { return r.history[len(r.history)-1].Raw }

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// halves splits a text as a stream would.
func halves(text string) []string {
	runes := []rune(text)
	return []string{quote(string(runes[:len(runes)/2])), quote(string(runes[len(runes)/2:]))}
}

func argumentsMember(c call) string {
	if c.arguments == absent {
		return ""
	}
	return `,"arguments":` + quote(c.arguments)
}

// encoders give a reply whole and as events. Each uses 100 tokens in, 40 of them cached, and 10 out.
var encoders = map[string]func(reply) (string, []string){anthropic: anthropicReply, responses: responsesReply, chat: chatReply}

func anthropicReply(r reply) (string, []string) {
	const usage = `{"input_tokens":60,"cache_read_input_tokens":40,"output_tokens":10}`
	var blocks []string
	events := []string{`{"type":"message_start","message":{"model":"mock-1","usage":` + strings.Replace(usage, "10}", "1}", 1) + `}}`}
	add := func(whole, start string, deltas ...string) {
		events = append(events, fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, len(blocks), start))
		for _, delta := range deltas {
			events = append(events, fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{%s}}`, len(blocks), delta))
		}
		events = append(events, fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, len(blocks)))
		blocks = append(blocks, whole)
	}
	if h := halves(r.thinking); r.thinking != "" {
		add(`{"type":"thinking","thinking":`+quote(r.thinking)+`,"signature":"c2ln+/=="}`, `{"type":"thinking","thinking":""}`,
			`"thinking":`+h[0], `"thinking":`+h[1], `"signature":"c2ln+/=="`)
	}
	h := halves(r.text)
	add(`{"type":"text","text":`+quote(r.text)+`}`, `{"type":"text","text":""}`, `"text":`+h[0], `"text":`+h[1])
	stop := "end_turn"
	for _, c := range r.calls {
		stop = "tool_use"
		head, input := fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q`, c.id, c.name), c.arguments
		if !json.Valid([]byte(input)) {
			input = quote(input)
		}
		if h := halves(c.arguments); c.arguments == absent {
			add(head+`}`, head+`}`)
		} else {
			add(head+`,"input":`+input+`}`, head+`,"input":{}}`, `"partial_json":`+h[0], `"partial_json":`+h[1])
		}
	}
	if r.truncated {
		stop = "max_tokens"
	} else if r.refusal != "" {
		stop = "refusal"
	}
	end := fmt.Sprintf(`"stop_reason":%q,"stop_details":{"explanation":%q}`, stop, r.refusal)
	return `{"model":"mock-1","content":[` + strings.Join(blocks, ",") + `],` + end + `,"usage":` + usage + `}`,
		append(events, `{"type":"message_delta","delta":{`+end+`},"usage":{"output_tokens":10}}`, `{"type":"message_stop"}`)
}

func responsesReply(r reply) (string, []string) {
	var items []string
	if r.thinking != "" {
		items = append(items, `{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":`+quote(r.thinking)+`}],"encrypted_content":"c2ln+/=="}`)
	}
	content := `{"type":"output_text","text":` + quote(r.text) + `}`
	if r.refusal != "" {
		content = `{"type":"refusal","refusal":` + quote(r.refusal) + `}`
	}
	items = append(items, `{"type":"message","id":"msg_1","status":"completed","role":"assistant","content":[`+content+`]}`)
	for _, c := range r.calls {
		items = append(items, fmt.Sprintf(`{"type":"function_call","call_id":%q,"name":%q%s}`, c.id, c.name, argumentsMember(c)))
	}
	status, details := "completed", "null"
	if r.truncated {
		status, details = "incomplete", `{"reason":"max_output_tokens"}`
	}
	whole := fmt.Sprintf(`{"model":"mock-1","status":%q,"error":null,"incomplete_details":%s,"output":[%s],`+
		`"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":40},"output_tokens":10}}`, status, details, strings.Join(items, ","))
	events := []string{`{"type":"response.created"}`, `{"type":"response.in_progress"}`}
	for _, half := range halves(r.text) {
		events = append(events, `{"type":"response.output_text.delta","delta":`+half+`}`)
	}
	for _, item := range items {
		events = append(events, `{"type":"response.output_item.done","item":`+item+`}`)
	}
	return whole, append(events, `{"type":"response.`+status+`","response":`+whole+`}`)
}

func chatReply(r reply) (string, []string) {
	const usage = `"usage":{"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":40},"completion_tokens":10}`
	var events, toolCalls []string
	delta := func(members string) {
		events = append(events, `{"model":"mock-1","choices":[{"delta":{`+members+`}}]}`)
	}
	message := fmt.Sprintf(`"role":"assistant","content":%s,"refusal":%q`, quote(r.text), r.refusal)
	if r.thinking != "" {
		thinking := `"reasoning_content":` + quote(r.thinking) + `,"extra_content":{"google":{"thought_signature":"c2ln+/=="}}`
		message += "," + thinking
		delta(thinking)
	}
	for _, half := range halves(r.text) {
		delta(`"content":` + half)
	}
	delta(`"refusal":` + quote(r.refusal))
	stop := "stop"
	for i, c := range r.calls {
		stop = "tool_calls"
		toolCalls = append(toolCalls, fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q%s}}`, c.id, c.name, argumentsMember(c)))
		delta(fmt.Sprintf(`"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q}}]`, i, c.id, c.name))
		for _, half := range halves(strings.Replace(c.arguments, absent, "", 1)) {
			delta(fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, i, half))
		}
	}
	if r.truncated {
		stop = "length"
	}
	return fmt.Sprintf(`{"model":"mock-1","choices":[{"message":{%s,"tool_calls":[%s]},"finish_reason":%q}],%s}`, message, strings.Join(toolCalls, ","), stop, usage),
		append(events, `{"choices":[{"delta":{},"finish_reason":"`+stop+`"}]}`, `{"choices":[],`+usage+`}`, "[DONE]")
}
