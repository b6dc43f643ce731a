package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWorkspaceOutlivesARunAndKeepsToItself(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"flows":[{"name":"@","workspace":"{{input.user}}","steps":[{"name":"A","agent":{"model":"@","prompt":"Go.","accessMemory":true}}]}]}`)
		run := func(user string, asked ...call) []string {
			w.model.script(reply{calls: asked}, says("Done."))
			succeeded(t, w.post("/v1/flows/@:run", `{"input":{"user":%q}}`, user))
			return w.results()
		}
		run("@", call{"a", "write_file", `{"path":"./notes//Größe.md","content":"12\n"}`})
		read, list := call{"a", "read_file", `{"path":"notes/Größe.md"}`}, call{"b", "list_files", ""}
		assert.Equal(t, []string{"12\n", `[{"path":"notes/Größe.md","size":3}]`}, run("@", read, list))
		assert.Equal(t, []string{"Error: the file notes/Größe.md does not exist", "[]"}, run("@-2", read, list))
		failed(t, w.post("/v1/flows/@:run", `{"input":{"user":null}}`), "INPUT_ERROR")
		for _, path := range []string{"../x", "/abs", `a\..\..\x`, "a/../../x", "", "a\x00b"} {
			assert.Contains(t, failed(t, w.call("write_file", `{"content":"x","path":`+quote(path)+`}`), "TOOL_ERROR"), "not a path inside the workspace")
		}

		assert.Equal(t, `["12\n","MTIK"]`, succeeded(t, w.call("getFile", `{"path":"notes/Größe.md","mode":"content"}`)).Get("[text,content]").Raw)
		succeeded(t, w.call("putFile", fmt.Sprintf(`{"path":"a.json","fileId":%q}`, w.upload("a.json", []byte(`{"n":1.50}`)))))
		assert.Equal(t, `{"n":1.50}`, w.get(succeeded(t, w.call("getFile", `{"path":"a.json"}`)).Get("url").Str).Raw)
	})
}

func TestDataTables(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		do := func(operation, members, path string) string {
			return succeeded(t, w.call("data_table."+operation, `{"table":"@"`+lead(members)+`}`)).Get(path).Raw
		}
		assert.Equal(t, "[]", do("find", "", "rows"))
		id := do("insert", `"data":{"no":9007199254740993,"total":1250.10,"tags":["a","b"],"to":{"city":"Oulu"}}`, "id")
		assert.Equal(t, "2", do("insert", `"data":[{"no":9007199254740992,"tags":["a"]},{"no":"9007199254740993"}]`, "count"))
		for filter, want := range map[string]string{
			`{"no":9007199254740993}`: "[9007199254740993]", `{"total":1250.1,"to":{"city":"Oulu"}}`: "[9007199254740993]",
			`{"tags":["a"]}`: "[9007199254740992,9007199254740993]", `{"tags":"a"}`: "[]", `{"total":null}`: "[]", `{"no') OR 1=1 --":1}`: "[]",
		} {
			assert.Equal(t, want, do("find", `"filter":`+filter, "rows.#.data.no"), filter)
		}
		assert.Equal(t, "["+id+"]", do("find", `"before":`+do("find", `"limit":2`, "next"), "rows.#.id"))

		assert.Equal(t, "1", do("update", `"matchKey":"no","matchValue":9007199254740993,"data":{"tags":["c"],"paid":true}`, "count"))
		assert.Equal(t, `{"no":9007199254740993,"total":1250.10,"tags":["c"],"to":{"city":"Oulu"},"paid":true}`, do("getById", `"id":`+id, "data"))
		assert.Equal(t, "0", do("find", `"filter":{"tags":["b"]}`, "count"))
		failed(t, w.call("data_table.getById", `{"table":"@-other","id":`+id+`}`), "TOOL_ERROR")

		var upserts sync.WaitGroup
		for range 8 {
			upserts.Go(func() { do("upsert", `"matchKey":"no","data":{"no":5}`, "count") })
		}
		upserts.Wait()
		assert.Equal(t, "1", do("delete", `"matchKey":"no","matchValue":5`, "count"))
		tooLarge := `{"table":"@","data":[{"no":6},{"text":"` + strings.Repeat("x", 64<<10) + `"}]}`
		assert.Contains(t, failed(t, w.call("data_table.insert", tooLarge), "TOOL_ERROR"), "limit of 64 KiB")
		assert.Equal(t, "3", do("find", "", "count"))
	})
}

func TestHTTPRequestIsGuarded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), chat, false)
	for _, url := range []string{w.url, strings.Replace(w.url, "127.0.0.1", "localhost", 1)} {
		assert.Contains(t, failed(t, w.call("http.request", fmt.Sprintf(`{"url":%q,"method":"POST"}`, url)), "TOOL_ERROR"), "not public")
	}
	require.Empty(t, w.toolCalls())
	assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/agents:run", w.fill(`{"step":{"model":"@","prompt":"Go.","tools":["http.*"]}}`)), "no tool matches")

	p := &project{t: t, dir: t.TempDir()}
	request := func(status int, format string, args ...any) outcome {
		return p.expect(status, "tools", "call", "http.request", fmt.Sprintf(format, args...), "--allow-address", "127.0.0.1")
	}
	w.api.HandleFunc("/ok", answers(`{"n":1.50}`))
	w.api.HandleFunc("/broken", answersWith(http.StatusBadGateway, ""))
	assert.Contains(t, request(0, `{"url":"%s/ok?a=1","method":"put","query":{"q":"x&y"},"body":{"n":1.50}}`, w.url).stdout, "1.50")
	assert.Equal(t, `/ok?a=1&q=x%26y {"n":1.50}`, w.toolCalls()[0].uri+" "+w.toolCalls()[0].body)
	request(1, `{"url":"%s/broken"}`, w.url)
	request(3, `{"url":"%s/broken","method":"POST"}`, w.url)
	assert.Contains(t, request(1, `{"url":"%s/ok","headers":{"A":"b\nc"}}`, w.url).stderr, "line break")
	for _, members := range []string{`"query":{"Account":2}`, `"query":{"account":[2]}`, `"query":{"b":1,"B":2}`, `"headers":{"X-Tenant":"mine","x-tenant":"other"}`} {
		assert.Contains(t, request(1, `{"url":"%s/ok?account=1",%s}`, w.url, members).stderr, "cannot be set twice")
	}

	elsewhere := httptest.NewServer(http.RedirectHandler(w.url+"/ok", http.StatusFound))
	defer elsewhere.Close()
	request(0, `{"url":%q,"headers":{"X-Api-Key":"mine"}}`, elsewhere.URL)
	assert.Empty(t, w.toolCalls()[3].header.Get("X-Api-Key"))
}
