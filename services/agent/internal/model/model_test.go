package model

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

func decode(status int, contentType, body string, d decoder) (*runsv1.ModelReplied, error) {
	return readReply(&http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: -1,
	}, d, func(string) {})
}

func TestStreamedCallsThatShareAnIndex(t *testing.T) {
	const call = `data: {"choices":[{"delta":{"tool_calls":[{"id":"","function":{"name":"f","arguments":"{\"n\":N}"}}]}}]}` + "\n\n"
	stream := strings.Replace(call, "N", "1", 1) + strings.Replace(call, "N", "2", 1) + `data: {"choices":[{"finish_reason":"stop"}]}`
	reply, err := decode(http.StatusOK, "text/event-stream", stream, &chatDecoder{})
	require.NoError(t, err)
	require.Len(t, reply.GetParts(), 2)
	assert.JSONEq(t, `{"n":2}`, reply.GetParts()[1].GetToolCall().GetArguments())
}

func TestWhatIsNotAReplyIsAnError(t *testing.T) {
	for providerType, w := range wires {
		for _, body := range []string{"", "{}", "null", "<html>", `{"choices":[]}`, strings.Repeat("[", 1<<20)} {
			_, err := decode(http.StatusOK, "application/json", body, w.newDecoder())
			require.Error(t, err, "%v %.20s", providerType, body)
		}
	}
	_, err := decode(http.StatusOK, "", `{"choices":[{"message":{"content":"Half"},"finish_reason":"abort"}]}`, &chatDecoder{})
	require.ErrorContains(t, err, `"abort"`)
	_, err = decode(http.StatusBadRequest, "", `[{"error":{"code":400,"message":"In a list"}}]`, &chatDecoder{})
	require.EqualError(t, err, "HTTP 400: In a list")
}

func TestReasoningIsNotShownToAnotherProvider(t *testing.T) {
	reply := &runsv1.ModelReplied{Provider: "a", Parts: []*runsv1.Part{{ProviderData: `{"signature":"x"}`}, textPart("Hi.")}}
	assert.Len(t, replayable(reply, "a"), 2)
	assert.Len(t, replayable(reply, "b"), 1)
}

func TestTable(t *testing.T) {
	for model, takesTemperature := range map[string]bool{
		"claude-opus-5": false, "claude-opus-4-7": false, "claude-opus-4-5-20251101": true, "claude-haiku-4-5": true,
		"gpt-5.6-sol": false, "openai/gpt-5.6-sol": false, "gpt-5.2": true, "gpt-5": false, "o3": false, "gpt-4o": true, "qwen3": true,
	} {
		assert.Equal(t, takesTemperature, Describe(&agentv1.Provider{Model: model}).GetCapabilities().GetTemperature(), model)
	}
	usage := &runsv1.Usage{PromptTokens: 3000, CachedTokens: 1000, CacheWriteTokens: 1000, CompletionTokens: 100, TotalTokens: 3100}
	assert.InDelta(t, 0.01425, costOf(usage, Describe(&agentv1.Provider{Model: "claude-opus-5-20260101"}).GetPrice()).GetUsd(), 0)
	assert.False(t, costOf(usage, Describe(&agentv1.Provider{Model: "claude-opus-5-9"}).GetPrice()).GetComplete())
}

func TestAFailingProviderRestsAndIsProbedByOneCall(t *testing.T) {
	var h health
	now := time.Now()
	for range 5 {
		h.record(&Error{}, now) // a fault of the request
	}
	for range mostFailures {
		require.True(t, h.admit(now))
		h.record(&Error{Retryable: true}, now)
	}
	later := now.Add(restFor)
	assert.Equal(t, []bool{false, true, false}, []bool{h.admit(now), h.admit(later), h.admit(later)})
	h.record(nil, later)
	assert.True(t, h.admit(later))
}

// Whatever a provider sends, what is accepted can be sent back as valid JSON.
func FuzzReply(f *testing.F) {
	f.Add(`{"content":[{"type":"thinking","thinking":"a"},{"type":"tool_use","id":"1","name":"f","input":{"a":1}}]}`, false)
	f.Add(`{"output":[{"type":"reasoning"},{"type":"message","content":[{"text":"a"}]},{"type":"function_call","arguments":"{"}]}`, false)
	f.Add(`data: {"choices":[{"delta":{"content":"a","reasoning_details":[{"text":"b"}],"tool_calls":[{"function":{"name":"f"}}]},"finish_reason":"stop"}]}`, true)
	f.Fuzz(func(t *testing.T, body string, stream bool) {
		for providerType, w := range wires {
			reply, err := decode(http.StatusOK, map[bool]string{true: "text/event-stream"}[stream], body, w.newDecoder())
			if err == nil {
				history := string(w.appendReply([]byte("["), replayable(reply, ""), NewToolset(providerType, nil, nil))) + "]"
				require.True(t, gjson.Valid(history), history)
			}
		}
	})
}
