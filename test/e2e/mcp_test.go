package e2e_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/test/mock"
)

// mockMCP is a server that can misbehave, written without an SDK.
type mockMCP struct {
	url string

	mu sync.Mutex
	// pages are results of tools/list by cursor, and results those of tools/call by tool.
	pages, results map[string]string
	sessions       map[string]string // the account that opened each
	opened         int
	forgetful      bool
	called         []string
}

func newMockMCP(t testing.TB, results map[string]string) *mockMCP {
	m := &mockMCP{results: results, sessions: map[string]string{}}
	var tools []string
	for name := range results {
		tools = append(tools, listed(name))
	}
	m.pages = map[string]string{"": `{"tools":[` + strings.Join(tools, ",") + `]}`}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func listed(name string) string {
	return `{"name":"` + name + `","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`
}

func (m *mockMCP) with(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *mockMCP) calls() (called []string) {
	m.with(func() { called = append(called, m.called...) })
	return called
}

func (m *mockMCP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	message, session, account := gjson.ParseBytes(body), r.Header.Get("Mcp-Session-Id"), r.Header.Get("X-Account")
	m.mu.Lock()
	defer m.mu.Unlock()
	owner, known := m.sessions[session]
	result := ""
	switch method := message.Get("method").Str; {
	case method == "initialize":
		m.opened++
		m.sessions[fmt.Sprint(m.opened)] = account
		w.Header().Set("Mcp-Session-Id", fmt.Sprint(m.opened))
		result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}}`
	case session == "":
		w.WriteHeader(http.StatusBadRequest)
	case !known || owner != account || m.forgetful && method == "tools/call":
		w.WriteHeader(http.StatusNotFound)
	case method == "tools/list":
		result = cmp.Or(m.pages[account+message.Get("params.cursor").Str], m.pages[""])
		result = strings.ReplaceAll(result, "ENDLESS", message.Get("id").Raw)
	case method == "tools/call":
		m.called = append(m.called, account+message.Get("params.name").Str+message.Get("params.arguments").Raw)
		if result = strings.ReplaceAll(m.results[message.Get("params.name").Str], "ACCOUNT", account); result == "" {
			w.WriteHeader(http.StatusInternalServerError)
		} else if reason, ok := strings.CutPrefix(result, "400 "); ok {
			http.Error(w, reason, http.StatusBadRequest)
			return
		}
	default:
		w.WriteHeader(http.StatusAccepted)
	}
	if result != "" {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, message.Get("id").Raw, result)
	}
}

func textResult(text string) string {
	return `{"content":[{"type":"text","text":` + quote(text) + `}]}`
}

// mcp makes the world's connection one to an MCP server. members may add to its settings.
func (w *world) mcp(m *mockMCP, members string) {
	w.t.Helper()
	w.apply(`{"connections":{"@":{"service":"@","default":true,"mcp":{"endpoint":%q%s}}}}`, m.url, lead(members))
}

// call runs one tool, by its whole name.
func (w *world) call(name, args string) gjson.Result {
	w.t.Helper()
	return w.post("/v1/tools:run", `{"name":%q,"args":%s,"workspace":"@"}`, name, args)
}

func (w *world) toolNames(query string) string {
	return strings.ReplaceAll(w.get(w.fill("/v1/tools?pattern=@.*%s", query)).Get("tools.@keys").Raw, w.name+".", "")
}

// results are what the model was last given for its calls.
func (w *world) results() (texts []string) {
	seen := w.model.seen()
	for _, result := range seen[len(seen)-1].results {
		texts = append(texts, result.arguments)
	}
	return texts
}

func TestMCPListsEveryPageAndStops(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		m := newMockMCP(t, nil)
		m.pages = map[string]string{
			"":    `{"tools":[` + listed("a") + `],"nextCursor":"two"}`,
			"two": `{"tools":[` + listed("b") + `],"nextCursor":"3"}`,
			"3":   `{"tools":[` + listed("c") + `],"nextCursor":"two"}`,
		}
		w.mcp(m, "")
		assert.Equal(t, `["a","b","c"]`, w.toolNames(""))
		w.mcp(m, `"toolsList":["a","c"]`)
		assert.Equal(t, `["a","c"]`, w.toolNames(""))
		assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/tools:run", w.fill(`{"name":"@.b"}`)), "no tool matches")

		m.with(func() { m.pages = map[string]string{"": `{"tools":[],"nextCursor":"ENDLESS"}`} })
		w.mcp(m, "")
		assert.Contains(t, failed(t, w.run(allTools), "TOOL_ERROR"), "limit of 200 pages")

		var many []string
		for i := range 129 {
			many = append(many, listed(fmt.Sprint("t", i)))
		}
		m.with(func() { m.pages = map[string]string{"": `{"tools":[` + strings.Join(many, ",") + `]}`} })
		w.mcp(m, `"trustHints":true`)
		assert.Contains(t, failed(t, w.run(allTools), "LIMIT_EXCEEDED"), "129 tools; the limit for a step is 128")
		assert.Contains(t, failed(t, w.run(`"tools":["@.t1000"]`), "TOOL_ERROR"), "did you mean")
		succeeded(t, w.run(`"tools":["@__t12*"]`, says("Done.")))
		assert.Len(t, w.model.seen()[0].Get("tools").Array(), 10)
	})
}

func TestMCPResultsReachTheModel(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.provider(fmt.Sprintf(`"model":"mock","stream":%v,"capabilities":{"images":true}`, w.stream))
		const exact = `{"id":9007199254740993,"total":1250.10}`
		m := newMockMCP(t, map[string]string{
			"exact":   `{"structuredContent":` + exact + `}`,
			"refuses": `{"isError":true,"content":[{"type":"text","text":"no such ticket, SECRET-of-mcp"}]}`,
			"picture": `{"content":[{"type":"image","mimeType":"image/png","data":"` + encode(mock.PNG(8)) + `"}]}`,
		})
		w.mcp(m, `"headers":{"Authorization":"Bearer SECRET-of-mcp"}`)
		run := w.run(allTools, reply{calls: []call{{"a", "@__exact", exact}, {"b", "@__refuses", ""}, {"c", "@__picture", ""}}}, says("Done."))
		assert.Contains(t, succeeded(t, run).Get("toolsCalled.1.error").Str, "no such ticket, [redacted]")
		assert.Contains(t, m.calls(), "exact"+exact)
		assert.Equal(t, exact, w.results()[0])
		assert.Regexp(t, "^Error: no such ticket", w.results()[1])
		assert.NotContains(t, w.results()[2], encode(mock.PNG(8)))
		assert.Regexp(t, `"type":"(image|input_image|image_url)"`, w.model.seen()[1].lastMessage())
		assert.Contains(t, w.model.seen()[1].lastMessage(), encode(mock.PNG(8)))
	})
}

func TestMCPReconnectsOnceAndNeverRepeatsAWrite(t *testing.T) {
	eachUnreplicated(t, func(t *testing.T, w *world) {
		m := newMockMCP(t, map[string]string{"pay": textResult("paid"), "crash": ""})
		w.mcp(m, "")
		opened := func() (count int) {
			m.with(func() { count = m.opened })
			return count
		}
		succeeded(t, w.call("@.pay", `{"n":1}`))
		succeeded(t, w.call("@.pay", `{"n":2}`))
		assert.Equal(t, 1, opened())
		m.with(func() { clear(m.sessions) })
		assert.Equal(t, "paid", succeeded(t, w.call("@.pay", `{"n":3}`)).Str)
		assert.Equal(t, 2, opened())

		m.with(func() { m.forgetful = true })
		failed(t, w.call("@.pay", `{"n":4}`), "TOOL_ERROR")
		assert.Equal(t, 3, opened())
		m.with(func() { m.forgetful = false })

		assert.Equal(t, "KIND_UNKNOWN_OUTCOME", w.call("@.crash", `{}`).Get("pending.0.kind").Str, "its hint is not believed")
		assert.Equal(t, []string{`pay{"n":1}`, `pay{"n":2}`, `pay{"n":3}`, "crash{}"}, m.calls())
		w.mcp(m, `"trustHints":true`)
		failed(t, w.call("@.crash", `{}`), "TOOL_ERROR")
		w.apply(`{"connections":{"@":{"service":"@","default":true,"mcp":{"endpoint":%q},"effects":{"*":"read","pay":"idempotent"}}}}`, m.url)
		assert.Equal(t, `["EFFECT_READ","EFFECT_IDEMPOTENT"]`, w.get(w.fill("/v1/tools?pattern=@.*")).Get("tools.@values.#.effect").Raw)
	})
}

func TestMCPFaultsSayWhatHappened(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		m := newMockMCP(t, map[string]string{
			"null": "null", "bare": `{"content":"card declined"}`, "other": `{"error":"card declined"}`,
			"mixed":   `{"content":[{"type":"text","text":"3 of 5 failed"}],"structuredContent":{}}`,
			"invalid": `400 {"error":"amount must be positive, SECRET-of-mcp"}`, "forgotten": "400 No valid session ID provided",
		})
		w.mcp(m, `"headers":{"Authorization":"Bearer SECRET-of-mcp"}`)
		assert.Contains(t, failed(t, w.call("@.invalid", `{}`), "TOOL_ERROR"), `HTTP 400 Bad Request: {"error":"amount must be positive, [redacted]"}`)
		failed(t, w.call("@.forgotten", `{}`), "TOOL_ERROR")
		assert.Equal(t, []string{"invalid{}", "forgotten{}", "forgotten{}"}, m.calls())
		for _, name := range []string{"null", "bare", "other"} {
			assert.Contains(t, failed(t, w.call("@."+name, `{}`), "TOOL_ERROR"), "cannot be read: it is "+m.results[name])
		}
		assert.Equal(t, "3 of 5 failed", succeeded(t, w.call("@.mixed", `{}`)).Str)

		routes := http.NewServeMux()
		routes.Handle("/hidden/mcp/", m)
		routes.Handle("/hidden/mcp", http.RedirectHandler("/hidden/mcp/?key=hidden", http.StatusTemporaryRedirect))
		routes.Handle("/away", http.RedirectHandler(m.url+"/hidden", http.StatusTemporaryRedirect))
		front := httptest.NewServer(routes)
		defer front.Close()
		for path, advice := range map[string]string{"/hidden/mcp": "whose path ends with a slash", "/away": "at " + m.url} {
			w.apply(`{"connections":{"@":{"service":"@","default":true,"mcp":{"endpoint":%q}}}}`, front.URL+path)
			message := failed(t, w.call("@.mixed", `{}`), "TOOL_ERROR")
			assert.Contains(t, message, "set mcp.endpoint to the address that it redirects to, "+advice)
			assert.NotContains(t, message, "hidden")
		}
	})
}

func TestMCPSessionsAndToolsArePerConnection(t *testing.T) {
	eachUnreplicated(t, func(t *testing.T, w *world) {
		m, other := newMockMCP(t, map[string]string{"who": textResult("ACCOUNT")}), newMockMCP(t, map[string]string{"who": textResult("other")})
		m.pages["eu"] = `{"tools":[` + listed("who") + `,` + listed("vat") + `]}`
		w.mcp(m, `"headers":{"X-Account":"us"}`)
		w.apply(`{"connections":{"@-eu":{"service":"@","mcp":{"endpoint":%q,"headers":{"X-Account":"eu"}}},
			"@b":{"service":"@b","default":true,"mcp":{"endpoint":%q}}}}`, m.url, other.url)
		var runs sync.WaitGroup
		for range 8 {
			for account, connection := range map[string]string{"us": "@", "eu": "@-eu"} {
				runs.Go(func() {
					assert.Equal(t, account, w.post("/v1/tools:run", `{"name":"@.who","connections":{"@":%q}}`, connection).Get("output").Str)
				})
			}
		}
		runs.Wait()
		m.with(func() { assert.Equal(t, 2, m.opened) })
		assert.Equal(t, `["who"]`, w.toolNames(""))
		assert.Equal(t, `["vat","who"]`, w.toolNames("&connection=@-eu"))

		succeeded(t, w.run(`"tools":["@.*","@b.*"]`, reply{calls: []call{{"a", "@__who", ""}, {"b", "@b__who", ""}}}, says("Done.")))
		assert.Equal(t, []string{"us", "other"}, w.results())
	})
}

func TestABrokenMCPServerStopsOnlyItsOwnSteps(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers("1"))
		w.api.HandleFunc("/mcp", answers("<html>"))
		w.apply(`{"connections":{"@b":{"service":"@b","default":true,"mcp":{"endpoint":%q}}}}`, w.url+"/mcp?token=SECRET-in-url")
		succeeded(t, w.run(allTools, says("Done.")))
		assert.Empty(t, w.toolCalls())
		assert.Contains(t, succeeded(t, w.run(`"tools":["@*.find"]`, says("Done."))).Get("warnings.0").Str, "cannot be listed")
		assert.Contains(t, failed(t, w.run(`"tools":["@b.*"]`), "TOOL_ERROR"), "cannot reach the MCP server")
		assert.Empty(t, w.model.seen())
	})
}

func TestACommandNeverComesOverTheAPI(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, server := range []string{`{"command":["true"]}`, `{"local":true}`, `{"endpoint":"` + w.url + `","env":{"A":"b"}}`} {
			connection := w.fill(`{"name":"@x","service":"@x","mcp":%s}`, server)
			assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/connections", connection), "only from the config file")
			assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/config:apply", w.fill(`{"connections":{"@x":%s}}`, connection)), "only from the config file")
		}
		require.False(t, w.get("/v1/catalog").Get("connections."+w.name+"x").Exists())
	})
}
