package e2e_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

func TestVectorsOnPgvector(t *testing.T) {
	t.Parallel()
	url, w := sqldbtest.Server(t), newWorld(t, ownStack(t, topologies[0]), chat, false)
	w.ok(http.MethodPost, "/v1/connections", fmt.Sprintf(`{"name":"v","service":"vectors","default":true,"pgvector":%q}`, url))
	do := func(tool, members string) gjson.Result {
		return w.call(tool, fmt.Sprintf(`{"collection":"@-%d",%s}`, began.UnixNano(), members))
	}
	assert.Contains(t, failed(t, do("fetchvectors", `"vector":[1,0]`), "TOOL_ERROR"), "collection")
	var stores sync.WaitGroup
	for id, members := range []string{`[1,0],"fields":{"lang":"fi"}`, `[3,4],"fields":{"no":9007199254740993,"lang":"o'k"}`, `[0,1]`} {
		stores.Go(func() { succeeded(t, do("storevector", fmt.Sprintf(`"id":%d,"vector":%s`, id, members))) })
	}
	stores.Wait()
	found := succeeded(t, do("fetchvectors", `"vector":[2,0],"limit":2`))
	assert.Equal(t, `["0","1"]`, found.Get("#.id").Raw)
	assert.InDelta(t, 0.6, found.Get("1.score").Num, 1e-6)
	assert.Equal(t, "[9007199254740993]", succeeded(t, do("fetchvectors", `"vector":[1,0],"filter":{"lang":"o'k"}`)).Get("#.no").Raw)

	succeeded(t, do("storevector", `"id":0,"vector":[-1,0]`))
	assert.Equal(t, `["1","2","0"]`, succeeded(t, do("fetchvectors", `"vector":[1,0]`)).Get("#.id").Raw)
	assert.Contains(t, failed(t, do("storevector", `"vector":[1,2,3]`), "TOOL_ERROR"), "dimensions")
	assert.Contains(t, failed(t, do("storevector", `"vector":[0,0.0]`), "TOOL_ERROR"), "zeros")

	assert.Contains(t, failed(t, do("storevector", `"vector":[1,1],"fields":{"a":"x\u0000y"}`), "TOOL_ERROR"), `\u0000`)
	assert.Len(t, succeeded(t, do("fetchvectors", `"vector":[1,0]`)).Array(), 3)
	for _, suffix := range []string{"embedding", "pkey"} {
		succeeded(t, w.call("storevector", fmt.Sprintf(`{"collection":"@-%d_%s","vector":[1]}`, began.UnixNano(), suffix)))
	}
}

var began = time.Now()

// The shapes are those of Qdrant's OpenAPI document.
func TestVectorsOnQdrantsAPI(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[0]), chat, false)
	var exists atomic.Bool
	w.api.HandleFunc("PUT /collections/docs", func(http.ResponseWriter, *http.Request) { exists.Store(true) })
	w.api.HandleFunc("PUT /collections/docs/points", func(rw http.ResponseWriter, r *http.Request) {
		if !exists.Load() {
			answersWith(http.StatusNotFound, `{"status":{"error":"Not found"}}`)(rw, r)
		}
	})
	w.api.HandleFunc("POST /collections/docs/points/query", answers(`{"result":{"points":[
		{"id":"5c56c793-69f3-4fbf-87e6-c4bf54c28c26","version":1,"score":0.9,"payload":{"id":"a","content":"x"}},{"id":42,"version":1,"score":0.5,"payload":null}]}}`))
	w.post("/v1/connections", `{"name":"v","service":"vectors","default":true,"qdrant":%q,"headers":{"api-key":"SECRET-key"}}`, w.url)
	succeeded(t, w.call("storevector", `{"collection":"docs","id":"a","vector":[1,0.5],"fields":{"content":"x"}}`))
	found := succeeded(t, w.call("fetchvectors", `{"collection":"docs","vector":[1,0],"filter":{"lang":"fi"}}`))
	assert.Equal(t, `[{"id":"a","score":0.9,"content":"x"},{"id":42,"score":0.5}]`, found.Raw)
	sent := w.toolCalls()
	require.Len(t, sent, 4)
	assert.JSONEq(t, `{"vectors":{"size":2,"distance":"Cosine"}}`, sent[1].body)
	assert.Regexp(t, `^\{"points":\[\{"id":"[0-9a-f-]{36}","vector":\[1,0.5\],"payload":\{"id":"a","content":"x"\}\}\]\}$`, sent[2].body)
	assert.Equal(t, "/collections/docs/points?wait=true SECRET-key", sent[2].uri+" "+sent[2].header.Get("Api-Key"))
	assert.JSONEq(t, `{"query":[1,0],"limit":5,"with_payload":true,"filter":{"must":[{"key":"lang","match":{"value":"fi"}}]}}`, sent[3].body)
}

func TestEmbed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[0]), chat, false)
	assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/tools:run", `{"name":"embed"}`), "models.embed")
	w.api.HandleFunc("POST /v1/embeddings", answers(`{"data":[{"index":1,"embedding":[0.25,1]},{"index":0,"embedding":[1e-05,2]}],"usage":{"prompt_tokens":500,"total_tokens":500}}`))
	w.apply(`{"providers":{"e":{"type":"openai","model":"small","apiKey":"SECRET-key","baseUrl":"%s/v1","price":{"input":2,"output":0}}},"models":{"embed":"e"}}`, w.url)
	run := w.call("embed", `{"text":["a","b"]}`)
	assert.Equal(t, `[[1e-05,2],[0.25,1]]`, succeeded(t, run).Raw)
	assert.Equal(t, `[500,0.001]`, run.Get("[usage.totalTokens,cost.usd]").Raw)
	assert.JSONEq(t, `{"model":"small","input":["a","b"],"encoding_format":"float"}`, w.toolCalls()[0].body)
	failed(t, w.call("embed", `{"text":["a","b","c"]}`), "TOOL_ERROR")
}
