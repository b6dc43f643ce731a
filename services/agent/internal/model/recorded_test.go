package model

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
)

type oneCredential struct {
	toolsv1.VaultServiceClient
	credential *toolsv1.ProviderCredential
}

func (v oneCredential) GetProviderCredential(context.Context, *toolsv1.GetProviderCredentialRequest, ...grpc.CallOption) (*toolsv1.ProviderCredential, error) {
	return v.credential, nil
}

// ask makes one call, through the SDK, to a server of the test's own.
func ask(t *testing.T, providerType agentv1.Provider_Type, handler http.HandlerFunc) (*runsv1.ModelReplied, error) {
	server := httptest.NewServer(handler)
	defer server.Close()
	providers := NewProviders(oneCredential{credential: &toolsv1.ProviderCredential{Type: providerType.String(), BaseUrl: server.URL}})
	defer providers.Close()
	conversation := providers.NewConversation(&Task{
		ProviderName: "p", Provider: Describe(&agentv1.Provider{Type: providerType, Model: "m"}),
		Tools: NewToolset(providerType, nil, nil), Timeout: time.Minute,
	}, "System.")
	conversation.Add(Message{Text: "Go."})
	return conversation.Ask(t.Context(), Options{OnText: func(string) {}})
}

func TestRecordedResponses(t *testing.T) {
	shared := os.Getenv("AGENTSTEP_SHARED")
	if shared == "" {
		t.Skip("set AGENTSTEP_SHARED to a folder with data/recorded to decode real providers' responses")
	}
	folder := os.DirFS(filepath.Join(shared, "data", "recorded"))
	index, err := fs.ReadFile(folder, "index.json")
	require.NoError(t, err)
	entries := gjson.ParseBytes(index).Array()
	require.GreaterOrEqual(t, len(entries), 70)
	types := map[string]agentv1.Provider_Type{
		"anthropic": agentv1.Provider_TYPE_ANTHROPIC, "openai-responses": agentv1.Provider_TYPE_OPENAI, "openai-chat": agentv1.Provider_TYPE_OPENAI_COMPATIBLE,
	}
	for _, entry := range entries {
		name, expect := entry.Get("file").Str, entry.Get("expect")
		t.Run(name, func(t *testing.T) {
			body, err := fs.ReadFile(folder, name)
			require.NoError(t, err)
			reply, err := ask(t, types[entry.Get("api").Str], func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", map[bool]string{true: "text/event-stream", false: "application/json"}[entry.Get("stream").Bool()])
				w.Header().Set("Retry-After", entry.Get("retryAfter").Str)
				w.WriteHeader(int(entry.Get("status").Int()))
				_, _ = w.Write(body)
			})
			if expect.Get("error").Exists() {
				checkError(t, entry, err)
				return
			}
			require.NoError(t, err)
			checkReply(t, entry, reply)
		})
	}
}

func checkError(t *testing.T, entry gjson.Result, err error) {
	var failure *Error
	require.ErrorAs(t, err, &failure)
	name := entry.Get("file").Str
	assert.Contains(t, failure.Message, entry.Get("expect.error").Str)
	assert.Equal(t, strings.Contains(name, "context") || strings.Contains(name, "too-long"), failure.Reason == "CONTEXT_OVERFLOW")
	assert.Equal(t, strings.Contains(name, "schema"), failure.AboutSchema)
	assert.Equal(t, time.Duration(entry.Get("retryAfter").Int())*time.Second, failure.RetryAfter)
	if entry.Get("status").Int() != http.StatusOK || strings.Contains(name, "quota") {
		assert.Equal(t, strings.HasSuffix(name, "429.json"), failure.Retryable)
	}
}

func checkReply(t *testing.T, entry gjson.Result, reply *runsv1.ModelReplied) {
	expect := entry.Get("expect")
	var text string
	var calls []string
	for _, part := range reply.GetParts() {
		if text += visible(part); part.GetToolCall() != nil {
			c := part.GetToolCall()
			calls = append(calls, fmt.Sprintf(`{"id":%q,"name":%q,"arguments":%s}`, c.GetId(), c.GetTool(), c.GetArguments()))
		}
	}
	assert.Equal(t, expect.Get("text").Str, text)
	assert.JSONEq(t, expect.Get("toolCalls").Raw, "["+strings.Join(calls, ",")+"]")
	assert.Equal(t, expect.Get("stop").Str, reply.GetProviderStop())
	assert.Equal(t, expect.Get("refusal").Str, reply.GetRefusal())
	assert.Equal(t, expect.Get("refusal").Exists(), reply.GetStop() == runsv1.ModelReplied_STOP_REFUSED)

	usage, prompt := reply.GetUsage(), expect.Get("inputTokens").Int()
	if entry.Get("api").Str == "anthropic" {
		prompt += expect.Get("cachedTokens").Int() + expect.Get("cacheWriteTokens").Int()
	}
	assert.Equal(t, expect.Get("noUsage").Bool(), usage == nil)
	assert.EqualValues(t, prompt, usage.GetPromptTokens())
	assert.EqualValues(t, expect.Get("outputTokens").Int(), usage.GetCompletionTokens())
	assert.EqualValues(t, expect.Get("cachedTokens").Int(), usage.GetCachedTokens())
	assert.EqualValues(t, expect.Get("cacheWriteTokens").Int(), usage.GetCacheWriteTokens())
	if strings.Contains(entry.Get("file").Str, "commentary") {
		assert.Empty(t, Text(reply), "commentary is not the answer")
	}
	if strings.Contains(entry.Get("file").Str, "signature") {
		assert.NotEmpty(t, cmp.Or(gjson.Get(reply.GetParts()[0].GetProviderData(), "signature").Str,
			gjson.Get(reply.GetParts()[0].GetProviderData(), "reasoning_details.0.signature").Str))
	}
}
