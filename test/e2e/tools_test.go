package e2e_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// toolStep runs a flow of one tool step.
func (w *world) toolStep(name, args string) gjson.Result {
	w.t.Helper()
	return w.post("/v1/flows/f:run", `{"flow":{"name":"f","steps":[{"name":"Call","tool":{"name":"@.%s","args":%s}}]}}`, name, args)
}

func TestEachCallUsesTheRightAccount(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"connections":{"@-eu":{"service":"@","baseUrl":%q,"headers":{"X-Account":"europe-west"}}}}`, w.url)
		w.tool("who", "read", "", func(rw http.ResponseWriter, r *http.Request) { answers("<"+r.Header.Get("X-Account")+">")(rw, r) })
		w.apply(`{"flows":[{"name":"@","output":["{{Plain}}","{{Chosen}}"],"steps":[
			{"name":"Plain","tool":{"name":"@.who"}},
			{"name":"Chosen","tool":{"name":"@.who","connections":{"@":"{{input.account}}"}}}]}]}`)
		var runs sync.WaitGroup
		for range 4 {
			runs.Go(func() {
				assert.Equal(t, `["<>","<europe-west>"]`, w.post("/v1/flows/@:run", `{"input":{"account":"@-eu"}}`).Get("output").Raw)
			})
			runs.Go(func() {
				assert.Equal(t, `["<europe-west>","<>"]`, w.post("/v1/flows/@:run", `{"input":{"account":"@"},"connections":{"@":"@-eu"}}`).Get("output").Raw)
			})
		}
		runs.Wait()

		before := len(w.toolCalls())
		for _, connections := range []string{`{"@":"@-ue"}`, `{"@":""}`, `{"misspelt":"@-eu"}`} {
			failed(t, w.run(allTools+`,"connections":`+connections, calls("who", "{}")), "CONNECTION_NOT_FOUND")
			assert.Empty(t, w.model.seen())
		}
		assert.Len(t, w.toolCalls(), before)
	})
}

func TestArgumentsAreEncodedForTheirPlace(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.api.HandleFunc("/v/", answers(`{"vendor":{"z":1.50,"a":2},"noise":0}`))
		w.apply(`{"connections":{"@":{"service":"@","default":true,"baseUrl":%q,"query":{"api_key":"SECRET-query"}}},
			"tools":{"@.find":{"parameters":{"type":"object"},"outputFilter":"$.vendor","http":{"method":"get","path":"/v/{id}?view=short"}}}}`, w.url+"/")
		assert.Equal(t, `{"z":1.50,"a":2}`, succeeded(t, w.toolStep("find", `{"id":"a?b=c#d /é","tag":["x&y",9007199254740993],"skip":null}`)).Raw)
		assert.Equal(t, "/v/a%3Fb=c%23d%20%2F%C3%A9?view=short&tag=x%26y&tag=9007199254740993&api_key=SECRET-query", w.toolCalls()[0].uri)

		for _, args := range []string{`{"id":"../admin"}`, `{"id":".."}`, `{"id":""}`, `{}`, `{"id":1,"api_key":"mine"}`, `{"id":1,"view":"all"}`} {
			assert.Contains(t, failed(t, w.toolStep("find", args), "TOOL_ERROR"), "the argument", args)
		}
		assert.Len(t, w.toolCalls(), 1)
	})
}

// The mock model, world.request and TestMain also fail on the word SECRET.
func TestCredentialsAppearNowhere(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		var leaked atomic.Bool
		elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { leaked.Store(true) }))
		defer elsewhere.Close()
		w.apply(`{"connections":{"@":{"service":"@","default":true,"baseUrl":%q,
			"headers":{"Authorization":"Bearer SECRET/a+b","X-Custom":"SECRET-custom"},"query":{"k":"SECRET/query"}}}}`, w.url)
		w.tool("refuse", "read", "", func(rw http.ResponseWriter, r *http.Request) {
			answersWith(http.StatusUnauthorized, fmt.Sprint("bad token SECRET/a+b at ", r.RequestURI))(rw, r)
		})
		w.tool("echo", "read", "", answers(`{"token":"\u0053ECRET\/a+b","other":"SECRET-custom"}`))
		w.tool("drop", "read", "", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		w.tool("away", "read", "", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)
		run := w.run(allTools, reply{calls: []call{{"a", "@__refuse", ""}, {"b", "@__echo", ""}, {"c", "@__drop", ""}, {"d", "@__away", ""}}}, says("Done."))
		succeeded(t, run)
		results := w.model.seen()[1].results
		assert.Contains(t, results[0].arguments, "bad token [redacted] at /refuse?k=[redacted]")
		assert.JSONEq(t, `{"token":"[redacted]","other":"[redacted]"}`, results[1].arguments)
		assert.Contains(t, results[3].arguments, "redirect")
		assert.False(t, leaked.Load())
		assert.Len(t, w.events(pathOf(run), "toolReturned"), 4)
		assert.True(t, w.get("/v1/catalog").Get("connections."+w.name).Exists())

		folder := os.DirFS(w.data)
		stored, err := fs.Glob(folder, "*.db*")
		require.NoError(t, err)
		require.True(t, slices.Contains(stored, "tools.db") || w.by["tools2"] != nil)
		for _, name := range stored {
			content, err := fs.ReadFile(folder, name)
			require.NoError(t, err)
			assert.Zero(t, strings.Count(string(content), "SECRET"), name)
		}
	})
}

func TestRepeatedWriteIsSentOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		var payments atomic.Int32
		pay := func(rw http.ResponseWriter, r *http.Request) { answers(fmt.Sprint(payments.Add(1)))(rw, r) }
		w.tool("pay", "write", "", pay)
		w.tool("ring", "write", `"repeatable":true`, pay)
		twins := reply{calls: []call{{"a", "@__pay", `{"to":"x","amt":10}`}, {"b", "@__pay", `{"amt":10.0,"to":"x"}`}}}
		succeeded(t, w.run(allTools, twins, calls("pay", `{"to":"x","amt":10}`), calls("pay", `{"to":"x","amt":11}`), calls("ring", ""), calls("ring", ""), says("Done.")))
		var results []string
		for _, result := range w.model.seen()[5].results {
			results = append(results, result.arguments)
		}
		assert.Equal(t, []string{"1", "1", "1", "2", "3", "4"}, results)
	})
}

func TestWriteWithUnknownOutcomeWaitsForADecision(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("warm", "write", "", answers(`1`)) // leaves a connection to reuse
		w.tool("broken", "write", "", answersWith(http.StatusInternalServerError, "oops"))
		w.tool("dropped", "write", "", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		w.tool("slow", "write", `"timeoutMs":1000`, newGate().then(answers(`1`)))
		resume := func(run gjson.Result, members string) (int, gjson.Result) {
			return w.request(http.MethodPost, pathOf(run)+":resume", fmt.Sprintf(`{"pendingId":%s,%s}`, run.Get("pending.0.id").Raw, members))
		}
		for _, tool := range []string{"broken", "dropped", "slow"} {
			before := len(w.toolCalls())
			run := w.run(allTools, calls("warm", ""), calls(tool, ""), says("Paid."))
			require.Equal(t, `["STATE_WAITING","KIND_UNKNOWN_OUTCOME"]`, run.Get("[state,pending.0.kind]").Raw, tool)
			assert.Len(t, w.model.seen(), 2, "the model is not invited to try again")

			status, _ := resume(run, `"decision":"answer"`)
			assert.Equal(t, http.StatusBadRequest, status, "an answer needs a value")
			_, resumed := resume(run, `"decision":"answer","value":{"id":9007199254740993}`)
			succeeded(t, resumed)
			assert.Equal(t, `{"id":9007199254740993}`, w.model.seen()[2].results[1].arguments)
			assert.Len(t, w.toolCalls(), before+2)
		}

		first := w.toolStep("broken", "{}")
		_, second := resume(first, `"decision":"RETRY"`)
		require.Equal(t, "STATE_WAITING", second.Get("state").Str)
		status, _ := resume(first, `"decision":"retry"`)
		assert.Equal(t, http.StatusBadRequest, status, "a decision counts once")
		_, last := resume(second, `"decision":"fail"`)
		failed(t, last, "TOOL_ERROR")
		sent := w.toolCalls()[6:]
		require.Len(t, sent, 2)
		assert.Equal(t, first.Get("pending.0.idempotencyKey").Str, sent[0].header.Get("Idempotency-Key"))
		assert.Equal(t, sent[0].header.Get("Idempotency-Key"), sent[1].header.Get("Idempotency-Key"))
	})
}

func TestRefusedWriteAndFailedIdempotentCallGoBackToTheModel(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("refused", "write", "", answersWith(http.StatusUnprocessableEntity, `{"error":"closed period"}`))
		w.tool("flaky", "idempotent", "", answersWith(http.StatusServiceUnavailable, ""))
		succeeded(t, w.run(allTools, calls("refused", ""), calls("flaky", ""), calls("flaky", ""), says("Gave up.")))
		assert.Contains(t, w.model.seen()[1].results[0].arguments, "closed period")
		assert.Equal(t, w.toolCalls()[1].header.Get("Idempotency-Key"), w.toolCalls()[2].header.Get("Idempotency-Key"))
	})
}

func TestLargeResultsAreCutForTheModelAndKeptWhole(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		big := strings.Repeat("é", 150_000)
		w.tool("big", "read", "", answers(big))
		w.tool("huge", "read", "", answers(strings.Repeat("x", 16<<20+1)))
		var many reply
		for i := range 12 {
			many.calls = append(many.calls, call{fmt.Sprint("c", i), "@__big", ""})
		}
		run := w.run(allTools, many, calls("huge", ""), says("Done."))
		assert.Contains(t, succeeded(t, run).Get("warnings.0").Str, "of 300002 bytes")
		results := w.model.seen()[2].results
		assert.InDelta(t, 64<<10, len(results[0].arguments), 200)
		assert.Contains(t, results[11].arguments, "Truncated")
		assert.Less(t, len(w.model.seen()[2].Raw), 530<<10)
		assert.Contains(t, results[12].arguments, "limit of 16 MiB")
		for _, returned := range w.events(pathOf(run), "toolReturned")[:12] {
			assert.Len(t, returned.Get("result").Str, len(big))
		}
		assert.NotEmpty(t, w.get(pathOf(run)+"/events").Get("nextPageToken").Str, "pages are bounded by bytes")
	})
}

func TestTheModelReadsOnInAHugeResult(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		rows := make([]string, 100_000)
		for i := range rows {
			rows[i] = fmt.Sprintf(`{"n":%d,"memo":"%s"}`, i, strings.Repeat("x", 30))
		}
		w.tool("export", "write", `"params":["year"],"outputFilter":"$.data"`, answers(`{"noise":1,"data":{"rows":[`+strings.Join(rows, ",")+`]}}`))
		run := w.run(allTools, calls("export", `{"year":1}`), calls("export", `{"_continue":"r1-0"}`), calls("export", `{"_continue":"r9-0"}`), says("Done."))
		succeeded(t, run)
		first, note, _ := strings.Cut(w.results()[0], "\n")
		second, _, _ := strings.Cut(w.results()[1], "\n")
		assert.Contains(t, note, `{"_continue":"r1-0"}`)
		require.True(t, gjson.Valid(first) && gjson.Valid(second))
		assert.Equal(t, gjson.Get(first, "rows.#").Int(), gjson.Get(second, "rows.0.n").Int())
		assert.Contains(t, w.results()[2], "no result goes on")
		assert.Len(t, w.toolCalls(), 1)
		assert.EqualValues(t, len(rows), w.events(pathOf(run), "toolReturned")[0].Get("result.rows.#").Int())
	})
}

func TestManyRepeatsStoreOneResult(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answers(strings.Repeat("x", 1<<20)))
		var many reply
		for i := range 1001 {
			many.calls = append(many.calls, call{fmt.Sprint("c", i), "@__pay", ""})
		}
		failed(t, w.run(allTools, many), "LIMIT_EXCEEDED")
		run := w.run(allTools, reply{calls: many.calls[:300]}, says("Done."))
		succeeded(t, run)
		assert.Len(t, w.toolCalls(), 1)
		assert.Less(t, len(w.get(pathOf(run)+"/events").Raw), 2<<20)
	})
}

func TestAcceptedWriteWithALostResult(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", `"outputFilter":"$.payment"`, answers("<html>Thanks</html>"))
		assert.Contains(t, failed(t, w.toolStep("pay", "{}"), "TOOL_ERROR"), "must not be repeated")
		output := succeeded(t, w.run(allTools, calls("pay", ""), calls("pay", ""), says("Done.")))
		assert.Regexp(t, "^the call was accepted", w.model.seen()[2].results[1].arguments)
		assert.Contains(t, output.Get("warnings.0").Str, "its result is lost")
		assert.Len(t, w.toolCalls(), 2)

		w.tool("post", "idempotent", "", http.RedirectHandler("/missing", http.StatusSeeOther).ServeHTTP)
		assert.Contains(t, failed(t, w.toolStep("post", "{}"), "TOOL_ERROR"), "may have taken effect")
	})
}
