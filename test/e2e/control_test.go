package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// flow runs a flow of these steps that is not stored. members may add to the flow.
func (w *world) flow(input, members, steps string) gjson.Result {
	w.t.Helper()
	return w.post("/v1/flows/f:run", `{"input":%s,"flow":{"name":"f","steps":[%s]%s}}`, input, steps, lead(members))
}

func (w *world) invalid(members, steps string) string {
	w.t.Helper()
	return w.refused(http.StatusBadRequest, http.MethodPost, "/v1/flows", `{"name":"@","steps":[`+steps+`]`+lead(members)+`}`)
}

func (w *world) bodies() (bodies []string) {
	for _, call := range w.toolCalls() {
		bodies = append(bodies, call.body)
	}
	return bodies
}

func TestControlFlowNests(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const steps = `
			{"name":"Orders","for":{"each":"order","index":"i","in":"input.orders","concurrency":3,"steps":[
				{"name":"Size","switch":{"cases":[
					{"when":"order.lines.length > 1","steps":[
						{"name":"Lines","for":{"in":"{{order.lines}}","steps":[{"name":"Gross","transform":{"mapper":"item * 1.10 + i"}}]}},
						{"name":"Sum and check","transform":{"mapper":"$SUM(Lines.$MAP(l => l.Gross))"}}]},
					{"when":"order.id == 9007199254740993","steps":[{"name":"Id","transform":{"mapper":"order.id"}}]}]}},
				{"name":"Both","parallel":{"branches":[
					{"steps":[{"name":"A","transform":{"mapper":"Sum and check ?? 'none'"}}]},
					{"steps":[{"name":"B","script":{"code":"return [i, steps.Size === null, input.tag]"}}]}]}}]}}`
		run := w.flow(`{"tag":"x","orders":[{"id":1,"lines":[0.10,0.20]},{"id":9007199254740993,"lines":[]},{"id":9007199254740992,"lines":[]}]}`, "", steps)
		output := succeeded(t, run)
		assert.Equal(t, `[0.3300,9007199254740993,null]`, output.Get("#.Size").Raw)
		assert.Equal(t, `[{"A":0.3300,"B":[0,false,"x"]},{"A":"none","B":[1,false,"x"]},{"A":"none","B":[2,true,"x"]}]`, output.Get("#.Both").Raw)
		assert.Equal(t, `["Orders"]`, w.get(pathOf(run)).Get("steps.@keys").Raw)
		looksUp := `{"name":"L","for":{"in":"input.lines","index":"i","steps":[{"name":"S","transform":{"mapper":"[input.prices[item] ?? 0, input.lines[i], input.lines[-1], input.lines.length]"}}]}}`
		assert.Equal(t, `[[1.50,"a","b",2],[0,"b","b",2]]`, succeeded(t, w.flow(`{"lines":["a","b"],"prices":{"a":1.50,"c":2}}`, "", looksUp)).Get("#.S").Raw)
		assert.Equal(t, "[]", succeeded(t, w.flow(`{"orders":[]}`, "", steps)).Raw)
		assert.Contains(t, failed(t, w.flow(`{"orders":{}}`, "", steps), "EXPRESSION_ERROR"), "expected a list")
		failed(t, w.flow(`{}`, "", steps), "UNRESOLVED_REFERENCE")
		failed(t, w.flow(`{"orders":[0`+strings.Repeat(",0", 100_000)+`]}`, "", steps), "LIMIT_EXCEEDED")
	})
}

func TestBadControlFlowIsRefusedOnSaving(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const a, readsA = `{"name":"A","return":1}`, `{"name":"B","return":"{{A}}"}`
		deep := a
		for i := range 17 {
			deep = fmt.Sprintf(`{"name":"T%d","try":{"steps":[%s]}}`, i, deep)
		}
		for steps, want := range map[string]string{
			`{"name":"L","for":{"in":"input","steps":[` + a + `]}},` + readsA:                         `inside the loop "L"`,
			`{"name":"P","parallel":{"branches":[{"steps":[` + a + `]},{"steps":[` + readsA + `]}]}}`: `another branch of "P"`,
			`{"name":"L","for":{"each":"A","in":"input","steps":[` + a + `]}}`:                        "ambiguous",
			`{"name":"A","try":{"steps":[` + a + `]}}`:                                                "two steps are named",
			`{"name":"S","switch":{"cases":[{"when":"inptu.x > 1"}]}}`:                                "steps[0].switch.cases[0].when",
			`{"name":"W","wait":{"duration":"5"}}`:                                                    "not a duration",
			`{"name":"S","script":{"code":"let a;\nreturn (;"}}`:                                      "line 2",
			`{"name":"F","flow":{"name":"@"}}`:                                                        "circle",
			`{"name":"N","notify":{"message":"x"},"onError":{"flow":"nowhere"}}`:                      "steps[0].onError.flow",
			`{"name":"T","tool":{"name":"list_files","approval":null}}`:                               "true or false",
			`{"name":"Q","ask":{"slots":[{"name":"a","validate":"value < slots.b"},{"name":"b"}]}}`:   `no "b"`,
			deep: "deeper than the limit of 16",
			`{"name":"L","for":{"in":"input","concurrency":100,"steps":[{"name":"M","for":{"in":"item","concurrency":11,"steps":[` + a + `]}}]}}`: "1100 things at once",
		} {
			assert.Contains(t, w.invalid("", steps), want)
		}
	})
}

func TestALoopKeepsItsOrderAndItsWidth(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		g := newGate()
		w.tool("post", "write", "", g.then(answers("1")))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"L","for":{"in":"input","concurrency":3,"steps":[
			{"name":"Post","tool":{"name":"@.post","args":{"n":"{{item}}"}}},
			{"name":"Check","switch":{"cases":[{"when":"item < 0","steps":[{"name":"No","raise":{"message":"{{item}} is negative"}}]}]}},
			{"name":"N","transform":{"mapper":"item"}}]}}]}]}`)
		run := w.post("/v1/flows/@:start", `{"input":[1,1,1,4,5,6,7]}`)
		for range 3 {
			await(t, g.reached)
		}
		assert.Len(t, w.toolCalls(), 3)
		close(g.open)
		assert.Equal(t, "[1,1,1,4,5,6,7]", succeeded(t, w.get(pathOf(run)+":wait")).Get("#.N").Raw)
		keys := map[string]bool{}
		for _, call := range w.toolCalls() {
			keys[call.header.Get("Idempotency-Key")] = true
		}
		assert.Len(t, keys, 7)

		run = w.post("/v1/flows/@:run", `{"input":[-1,-2,-3,4,5]}`)
		assert.Equal(t, "-1 is negative", failed(t, run, "RAISED"))
		assert.Equal(t, `["No",[0]]`, run.Get("error.[step,iterations]").Raw)
		assert.Len(t, w.toolCalls(), 10, "no item starts after a failure")
	})
}

func TestTryReturnAndFlowSteps(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("missing", "read", "", answersWith(http.StatusNotFound, "no such bill"))
		try := func(on, step string) gjson.Result {
			return w.flow("{}", `"output":"after {{T}}"`, `{"name":"T","try":{"on":[`+on+`],"steps":[{"name":"S",`+step+`}],
				"catch":[{"name":"C","transform":{"mapper":"$CONCAT([error.reason, error.code, error.step], ' ')"}}]}}`)
		}
		const call = `"tool":{"name":"@.missing"}`
		for _, on := range []string{"", "404", `"4xx"`, `"tool_error"`} {
			assert.Equal(t, "after TOOL_ERROR 404 S", succeeded(t, try(on, call)).Str)
		}
		failed(t, try("500", call), "TOOL_ERROR")
		assert.Equal(t, `{"n":1.50}`, succeeded(t, try("", `"for":{"in":[1.50,2],"steps":[{"name":"R","return":{"n":"{{item}}"}}]}`)).Raw)

		w.apply(`{"flows":[{"name":"@","inputSchema":{"required":["n"]},"steps":[
			{"name":"S","switch":{"cases":[{"when":"input.n > 9","steps":[{"name":"R","raise":{"message":"too big","code":"BIG"}}]}]}},{"name":"E","return":"{{input.n * 2}}"}]}]}`)
		assert.Equal(t, "after 8", succeeded(t, try("", `"flow":{"name":"@","input":{"n":4}}`)).Str)
		assert.Equal(t, "after RAISED BIG S", succeeded(t, try(`"BIG"`, `"flow":{"name":"@","input":{"n":10}}`)).Str)
		many := w.flow("[0"+strings.Repeat(",0", 119)+"]", "", `{"name":"L","for":{"in":"input","concurrency":8,"steps":[{"name":"F","flow":{"name":"@","input":{"n":"{{item}}"}}}]}}`)
		assert.Len(t, succeeded(t, many).Array(), 120)
	})
}

func TestAToolStepRetriesOnlyWhereItsEffectAllows(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for i, c := range []struct {
			effect, state string
			status, sent  int
		}{
			{"read", "SUCCEEDED", 503, 2}, {"idempotent", "SUCCEEDED", 500, 2}, {"write", "SUCCEEDED", 429, 2}, {"write", "WAITING", 503, 1}, {"read", "FAILED", 400, 1},
		} {
			var sent atomic.Int32
			w.tool(fmt.Sprint("t", i), c.effect, "", func(rw http.ResponseWriter, _ *http.Request) {
				if sent.Add(1) == 1 {
					rw.WriteHeader(c.status)
				}
			})
			assert.Equal(t, "STATE_"+c.state, w.toolStep(fmt.Sprint("t", i), "{}").Get("state").Str, c)
			assert.EqualValues(t, c.sent, sent.Load(), c)
		}
		assert.Equal(t, w.toolCalls()[2].header.Get("Idempotency-Key"), w.toolCalls()[3].header.Get("Idempotency-Key"))
	})
}

func TestAFailureDoesNotHideAnUnknownWriteBesideIt(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answersWith(http.StatusBadGateway, ""))
		run := w.flow("[1,2,3,4]", "", `{"name":"T","try":{"steps":[{"name":"L","for":{"in":"input","concurrency":3,"steps":[{"name":"S","switch":{
			"cases":[{"when":"item == 1","steps":[{"name":"R","raise":{"message":"no"}}]},{"when":"item == 2","steps":[{"name":"A","approval":{}}]}],
			"default":[{"name":"Pay","tool":{"name":"@.pay"}}]}}]}}],"catch":[{"name":"C","return":"{{error.reason}}"}]}}`)
		require.Equal(t, `["KIND_UNKNOWN_OUTCOME"]`, run.Get("pending.#.kind").Raw)
		assert.Equal(t, "RAISED", succeeded(t, w.decide(run, 0, `"decision":"answer","value":1`)).Str)
		assert.Len(t, w.toolCalls(), 1)
	})
}

func TestHandlersAreLinkedRunsAndCannotLoop(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"flows":[{"name":"@-step","steps":[{"name":"E","return":"{{input}}"}]},
			{"name":"@","onError":{"flow":"@"},"steps":[{"name":"Good","transform":{"mapper":1}},
				{"name":"S","onError":{"flow":"@-step"},"switch":{"cases":[{"when":"input.early","steps":[{"name":"Early","raise":{"message":"early"}}]}]}},
				{"name":"Late","raise":{"message":"late"}}]}]}`)
		run := w.post("/v1/flows/@:run", `{"input":{"early":true}}`)
		failed(t, run, "RAISED")
		handler := w.get("/v1/runs/" + run.Get("handler").Str + ":wait")
		assert.Equal(t, run.Get("id").Str, handler.Get("handles").Str)
		assert.Equal(t, w.fill(`[%s,"@","Early","early","Good",1,{"early":true}]`, run.Get("id").Raw),
			succeeded(t, handler).Get("[run,flow,step,error.message,lastStep,lastOutput,input]").Raw)

		handler = w.get("/v1/runs/" + w.post("/v1/flows/@:run", `{}`).Get("handler").Str + ":wait")
		failed(t, handler, "RAISED")
		assert.Empty(t, handler.Get("handler").Str)
		assert.Len(t, w.get("/v1/runs?flow="+w.name).Get("runs").Array(), 3)
	})
}

func TestARunawayScriptFailsOnlyItsOwnStep(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		script := func(language, code string) gjson.Result {
			return w.flow(`{"id":9007199254740993}`, "", fmt.Sprintf(`{"name":"S","script":{"language":%q,"timeoutMs":1000,"args":{"n":"{{input.id}}"},"code":%q}}`, language, code))
		}
		for _, code := range []string{"for (;;);", "const f = () => f() + 1; return f()", "const a = []; for (;;) a.push(new Array(1e6).fill(1))"} {
			failed(t, script("javascript", code), "SCRIPT_ERROR")
		}
		run := script("javascript", "console.log('seen'); return n")
		assert.Equal(t, "9007199254740993", succeeded(t, run).Raw)
		assert.Contains(t, w.events(pathOf(run), "stepEnded")[0].Get("log").Str, "seen")
	})
}

func TestALoopGoesOnWhereItWasAfterACrash(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		g := newGate()
		w.tool("pay", "write", "", answers("1"))
		w.tool("slow", "idempotent", "", g.then(answers("2")))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"L","for":{"in":"input","concurrency":2,"steps":[
			{"name":"Pay","tool":{"name":"@.pay","args":{"n":"{{item}}"}}},{"name":"Slow","tool":{"name":"@.slow"}}]}}]}]}`)
		run := w.post("/v1/flows/@:start", `{"input":[1,2,3]}`)
		await(t, g.reached)
		await(t, g.reached)
		w.restart(t, "agent", syscall.SIGKILL)
		close(g.open)
		assert.Equal(t, "[2,2,2]", succeeded(t, w.get(pathOf(run)+":wait")).Get("#.Slow").Raw)
		assert.ElementsMatch(t, []string{`{"n":1}`, `{"n":2}`, `{"n":3}`, "{}", "{}", "{}", "{}", "{}"}, w.bodies())
	})
}
