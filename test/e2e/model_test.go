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

	"github.com/agentstep/agentstep/test/mock"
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
	whole, events := next.encode(m.wire)
	if request.Get("stream").Bool() {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		if next.cutShort {
			events = events[:len(events)-3]
		}
		whole = mock.Stream(events)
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

var quote = mock.Quote

func (r reply) encode(wire string) (whole string, events []string) {
	encoded := mock.Reply{Text: r.text, Thinking: r.thinking, Refusal: r.refusal, Truncated: r.truncated}
	for _, c := range r.calls {
		encoded.Calls = append(encoded.Calls, mock.Call{ID: c.id, Name: c.name, Arguments: c.arguments})
	}
	return encoded.Encode(wire)
}
