package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/test/mock"
)

func TestMissingArgumentsAreAnEmptyObject(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("ping", "read", "", answers(`"pong"`))
		succeeded(t, w.run(allTools, reply{calls: []call{{"a", "@__ping", ""}, {"b", "@__ping", mock.Absent}, {"c", "@__ping", "null"}}}, says("Done.")))
		require.Len(t, w.toolCalls(), 3)
		for i, sent := range w.toolCalls() {
			assert.Equal(t, "{}", sent.body)
			assert.Equal(t, "{}", w.model.seen()[1].calls[i].arguments)
		}
	})
}

func TestBadCallsRunNothingAndGetAnErrorEach(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", `"parameters":{"type":"object","properties":{"amt":{"type":"number"}},"required":["amt"]}`, answers(`{}`))
		w.tool("hidden", "write", "", answers(`{}`))
		output := succeeded(t, w.run(`"tools":["@.pay"]`, reply{calls: []call{
			{"a", "@__pay", `{"id":7,`},
			{"b", "@__pay", `[7]`},
			{"c", "@__pay", `{"amt":1,"amt":900}`},
			{"d", "@__pay", `{"amt":"ten"}`},
			{"e", "@__hidden", `{}`},
			{"f", "@.hidden", `{}`},
			{"g", "no such tool!", `{}`},
		}}, says("Sorry.")))
		assert.Empty(t, w.toolCalls())
		for i, want := range []string{"not valid JSON", "must be a JSON object", `"amt" appears twice`, "amt: got string", "on offer", "on offer", "on offer"} {
			assert.Regexp(t, "^Error: .*"+want, w.model.seen()[1].results[i].arguments)
			assert.Contains(t, output.Get("toolsCalled").Array()[i].Get("error").Str, want)
		}
	})
}

func TestRepeatedAndEmptyCallIDs(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("find", "idempotent", "", answers(`1`))
		succeeded(t, w.run(allTools,
			reply{calls: []call{{"x", "@__find", `{"n":1}`}, {"x", "@__find", `{"n":2}`}, {"", "@__find", `{"n":3}`}, {"", "@__find", `{"n":4}`}}},
			reply{calls: []call{{"x", "@__find", `{"n":5}`}}}, says("Done.")))
		assert.Len(t, w.model.seen()[2].calls, 5) // the mock has checked that their ids differ
		keys := map[string]bool{}
		for _, sent := range w.toolCalls() {
			keys[sent.header.Get("Idempotency-Key")] = true
		}
		assert.Len(t, keys, 5)
	})
}

func TestToolNamesMapOneToOne(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		long := w.name + strings.Repeat("x", 69-len(w.name))
		names := []string{w.name + " Find Vendor", w.name + ".b", w.name + "_b", w.name + "__b", long + "1", long + "2"}
		var patterns []string
		for i, name := range names {
			w.apply(`{"tools":{%q:{"service":"@","http":{"method":"GET","path":"/named?n=%d"}}}}`, name, i)
			patterns = append(patterns, quote(name))
		}
		w.api.HandleFunc("/named", func(rw http.ResponseWriter, r *http.Request) { answers(r.FormValue("n"))(rw, r) })
		tools := `"tools":[` + strings.Join(patterns, ",") + `]`
		offered := func() (wireNames []string) {
			for _, tool := range w.model.seen()[0].Get("tools").Array() {
				wireNames = append(wireNames, tool.Get("name").Str+tool.Get("function.name").Str)
			}
			return wireNames
		}
		succeeded(t, w.run(tools, says("Looking.")))
		first := offered()
		assert.Equal(t, names[2:4], first[2:4], "acceptable names go unchanged")

		var all reply
		for _, name := range first {
			all.calls = append(all.calls, call{name, name, "{}"})
		}
		run := w.run(tools, all, says("Done."))
		assert.Equal(t, first, offered())
		for i, name := range names {
			assert.Equal(t, name, succeeded(t, run).Get("toolsCalled").Array()[i].Get("tool").Str)
			assert.Equal(t, name, w.events(pathOf(run), "toolCalled")[i].Get("tool").Str)
			assert.Equal(t, string(rune('0'+i)), w.model.seen()[1].results[i].arguments)
		}
	})
}

func TestParallelCallsGoBackInCallOrder(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.tool("a", "read", "", slow.then(answersWith(http.StatusNotFound, "no such vendor")))
		w.tool("b", "read", "", answers(`{"b":true}`))
		path := w.start(allTools, reply{text: "Let me look.", calls: []call{{"A", "@__a", "{}"}, {"B", "@__b", "{}"}}}, says("Done."))
		w.awaitEvent(path, "toolReturned")
		close(slow.open)
		output := succeeded(t, w.get(path+":wait"))

		assert.EqualValues(t, 1, w.events(path, "toolReturned")[0].Get("index").Int(), "B ended first")
		second := w.model.seen()[1]
		assert.Regexp(t, `Let me look.*"A".*"B".*no such vendor`, second.Raw)
		assert.Equal(t, []call{{id: "A", arguments: "Error: HTTP 404 Not Found: no such vendor"}, {id: "B", arguments: `{"b":true}`}}, second.results)
		assert.Equal(t, w.fill(`["@.a","@.b"]`), output.Get("toolsCalled.#.tool").Raw)
	})
}

func TestLastRound(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`1`))
		const twoRounds = allTools + `,"maxIterations":2`
		find := calls("find", "{}")
		run := w.run(twoRounds, find, find)
		failed(t, run, "ROUND_LIMIT")
		assert.Len(t, w.toolCalls(), 1)
		assert.Len(t, w.events(pathOf(run), "modelReplied"), 2)
		assert.False(t, w.model.seen()[0].forbidsTools())
		assert.True(t, w.model.seen()[1].forbidsTools())
		assert.Contains(t, w.model.seen()[1].lastMessage(), "final answer now")

		assert.Contains(t, succeeded(t, w.run(twoRounds, find, says("Best guess."))).Get("warnings").Raw, "the last")
		assert.Contains(t, succeeded(t, w.run(`"maxIterations":2`, says(""), says("Late."))).Get("warnings").Raw, "the last")
		assert.Equal(t, "false", succeeded(t, w.run(twoRounds+`,"onLimit":"continue"`, find, find)).Get("final").Raw)
	})
}

func TestReasoningGoesBackUnchanged(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`1`))
		output := succeeded(t, w.run(allTools, reply{thinking: "Größe first.", calls: []call{{"c1", "@__find", "{}"}}}, says("Done.")))
		assert.Equal(t, "Done.", output.Get("content").Str)
		assert.Contains(t, w.model.seen()[1].Raw, map[string]string{
			anthropic: `[{"type":"thinking","thinking":"Größe first.","signature":"c2ln+/=="},{"type":"tool_use"`,
			responses: `{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Größe first."}],"encrypted_content":"c2ln+/=="}`,
			chat:      `"reasoning_content":"Größe first.","extra_content":{"google":{"thought_signature":"c2ln+/=="}}`,
		}[w.model.wire])
	})
}

func TestBrokenRepliesAreRetriedWhereThatCanHelp(t *testing.T) {
	errorIn200 := func(details string) reply {
		return reply{raw: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			answers(`data: {"type":"error","error":`+details+"}\n\n")(w, r)
		}}
	}
	eachWire(t, func(t *testing.T, w *world) {
		w.provider(fmt.Sprintf(`"model":"mock","stream":%v,"price":{"input":1,"output":1}`, w.stream))
		run := w.run("", reply{text: "Half an ans", cutShort: true}, says("Whole."))
		assert.Equal(t, `["Whole.",1]`, succeeded(t, run).Get("[content,iterations]").Raw)
		assert.Len(t, w.events(pathOf(run), "modelFailed"), 1)
		assert.False(t, run.Get("cost.complete").Bool(), "the lost attempt may have been billed")

		run = w.run("", errorIn200(`{"type":"invalid_request_error","message":"Bad key SECRET-of-model"}`), says("Never asked."))
		assert.Contains(t, failed(t, run, "PROVIDER_ERROR"), "Bad key [redacted]")
	})
}

func TestThreeAttemptsInAll(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		overloaded := reply{raw: answers(`{"error":{"type":"overloaded_error","message":"Overloaded"}}`)}
		down := reply{raw: answersWith(http.StatusBadGateway, "<html>down</html>")}
		assert.Contains(t, failed(t, w.run("", overloaded, down, overloaded, says("Never asked.")), "PROVIDER_ERROR"), "Overloaded")
		assert.Len(t, w.model.seen(), 3)

		tooLong := reply{raw: answersWith(http.StatusBadRequest, `{"error":{"code":"context_length_exceeded","message":"Too long"}}`)}
		failed(t, w.run("", tooLong), "CONTEXT_OVERFLOW")

		never := reply{gate: new(newGate())}
		failed(t, w.run(`"timeoutMs":1000`, down, down, never), "TIMEOUT")
	})
}

func limited(retryAfter func() string, details string) reply {
	return reply{raw: func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", retryAfter())
		answersWith(http.StatusTooManyRequests, `{"error":`+details+`}`)(w, r)
	}}
}

func limitedFor(seconds string) reply {
	return limited(func() string { return seconds }, `{"type":"rate_limit_error","message":"Slow down"}`)
}

func TestRetryAfterIsWaitedOutByEveryRun(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		byDate := limited(func() string { return time.Now().Add(3 * time.Second).UTC().Format(http.TimeFormat) }, `{"message":"Slow down"}`)
		for _, first := range []reply{limitedFor("2"), byDate} {
			path := w.start("", first, says("One."), says("Two."))
			w.awaitEvent(path, "modelFailed")
			succeeded(t, w.post("/v1/flows/@:run", `{}`))
			succeeded(t, w.get(path+":wait"))
			for _, later := range w.model.seen()[1:] {
				assert.GreaterOrEqual(t, later.at.Sub(w.model.seen()[0].at), 2*time.Second)
			}
		}
	})
}

func TestWaitingForARateLimitCanBeCancelled(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		path := w.start("", limitedFor("20"))
		w.awaitEvent(path, "modelFailed")
		assert.Equal(t, "STATE_CANCELLED", w.post(path+":cancel", `{}`).Get("state").Str)
		assert.Len(t, w.model.seen(), 1)
	})
}

func TestRateLimitFailsAtOnceWhereWaitingCannotHelp(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		one := func() string { return "1" }
		for want, first := range map[string]reply{
			"1h0m0s":      limitedFor("3600"),
			"No credit":   limited(one, `{"type":"insufficient_quota","message":"No credit"}`),
			"Spend limit": limited(one, `{"type":"rate_limit_error","message":"Spend limit","details":{"error_code":"enforced_spend_limit_reached"}}`),
		} {
			assert.Contains(t, failed(t, w.run("", first, says("Never asked.")), "PROVIDER_ERROR"), want)
			assert.Len(t, w.model.seen(), 1)
		}
	})
}

func TestReplyIsUsedThoughItsStreamStaysOpen(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		held := newGate()
		_, events := says("Done.").encode(w.model.wire)
		succeeded(t, w.run(`"timeoutMs":300000`, reply{raw: func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Content-Type", "text/event-stream")
			answers("data: "+strings.Join(events, "\n\ndata: ")+"\n\n")(rw, r)
			rw.(http.Flusher).Flush()
			held.hold(r.Context())
		}}))
	})
}

func TestToolSchemasAreSentInAShapeThatProvidersTake(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", `"parameters":{"$ref":"#/$defs/q","$defs":{"q":{"properties":{"ids":{"type":"array"}}}},"anyOf":[{"required":["ids"]}]}`, answers(`1`))
		succeeded(t, w.run(allTools, calls("find", "{}"), says("Done.")))
		sent := w.model.seen()[0].Get("tools.0.function")
		assert.Equal(t, `["object",{"ids":{"type":"array","items":{}}}]`, sent.Get("parameters.[type,properties,anyOf,$ref]").Raw)
		assert.Contains(t, sent.Get("description").Str, `{"anyOf":[{"required":["ids"]}]}`)
		assert.Empty(t, w.toolCalls())
	})
}
