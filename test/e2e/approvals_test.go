package e2e_test

import (
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func decisionOn(run gjson.Result, i int, members string) string {
	return fmt.Sprintf(`{"pendingId":%s,%s}`, run.Get(fmt.Sprint("pending.", i, ".id")).Raw, members)
}

func (w *world) decide(run gjson.Result, i int, members string) gjson.Result {
	w.t.Helper()
	require.Equal(w.t, "STATE_WAITING", run.Get("state").Str, run.Raw)
	return w.post(pathOf(run)+":resume", "%s", decisionOn(run, i, members))
}

func (w *world) awaitEnd(run gjson.Result) gjson.Result {
	w.t.Helper()
	w.awaitEvent(pathOf(run), "runEnded")
	return w.get(pathOf(run))
}

const approve, reject = `"decision":"approve"`, `"decision":"reject"`

func TestAnEmailAndTwoPaymentsInOneRound(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		w.tool("email", "write", "", answers("1"))
		w.tool("pay", "write", `"params":["to"],"approval":true`, answers(`"paid"`))
		run := w.run(allTools, reply{calls: []call{{"e", "@__email", ""}, {"a", "@__pay", `{"to":"A"}`}, {"b", "@__pay", `{"to":"B"}`}, {"c", "@__pay", `{"ot":1}`}}},
			calls("pay", `{"to":"A"}`), says("Done."))
		require.Equal(t, `[{"to":"A"},{"to":"B"}]`, run.Get("pending.#.arguments").Raw)
		statuses := make(chan int, 2)
		for range 2 {
			go func() {
				status, _ := w.request(http.MethodPost, pathOf(run)+":resume", decisionOn(run, 1, approve))
				statuses <- status
			}()
		}
		assert.ElementsMatch(t, []int{http.StatusOK, http.StatusBadRequest}, []int{await(t, statuses), await(t, statuses)})
		w.restart(t, "agent", syscall.SIGKILL)
		succeeded(t, w.decide(run, 0, reject+`,"by":"finance","comment":"a duplicate"`))
		assert.Equal(t, []string{"{}", `{"to":"B"}`}, w.bodies())
		assert.Equal(t, "Error: not sent: rejected by finance: a duplicate", w.results()[1])
		assert.Equal(t, w.results()[1], w.results()[4], "asking again gets the same answer")
	})
}

func TestDecisionsGivenAtOnceAllCount(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answers("1"))
		run := w.flow("[1,2,3,4,5,6]", "", `{"name":"L","for":{"in":"input","concurrency":6,"steps":[{"name":"Pay","tool":{"name":"@.pay","approval":true,"args":{"n":"{{item}}"}}}]}}`)
		var people sync.WaitGroup
		for i := range 6 {
			people.Go(func() { w.decide(run, i, approve) })
		}
		people.Wait()
		succeeded(t, w.get(pathOf(run)))
		assert.Len(t, w.toolCalls(), 6)
	})
}

func TestEditedArgumentsAreValidatedAgain(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answers("1"))
		w.flowWith(`"tools":{"@__own":{"action":"@.pay","args":{"bill":7},"approval":{"approvers":["cfo"]},
			"parameters":{"type":"object","properties":{"amt":{"maximum":100}},"additionalProperties":false}}}`, "", calls("own", `{"amt":90}`), says("Done."))
		run := w.post("/v1/flows/@:run", `{}`)
		assert.Equal(t, `{"bill":7,"amt":90}`, run.Get("pending.0.arguments").Raw)
		w.refused(http.StatusForbidden, http.MethodPost, pathOf(run)+":resume", decisionOn(run, 0, approve))
		for _, members := range []string{approve + `,"value":{"amt":101}`, approve + `,"value":{"bill":8}`, approve + `,"value":[]`, `"decision":"retry"`, `"decision":"expire"`} {
			w.refused(http.StatusBadRequest, http.MethodPost, pathOf(run)+":resume", decisionOn(run, 0, members+`,"by":"cfo"`))
		}
		succeeded(t, w.decide(run, 0, approve+`,"by":"cfo","value":{"amt":45.50}`))
		assert.Equal(t, []string{`{"bill":7,"amt":45.50}`}, w.bodies())
		assert.Contains(t, w.results()[0], `changed the arguments to {"bill":7,"amt":45.50}`)
		assert.Equal(t, "cfo", w.events(pathOf(run), "runResumed")[0].Get("by").Str)
	})
}

func TestAnApprovalInsideASubAgent(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", `"params":["n"],"approval":true`, answers("1"))
		w.flowWith(helper, "", calls("own", `{"task":"Pay."}`), calls("pay", `{"n":1}`), says("Paid."), says("Done."))
		run := w.post("/v1/flows/@:run", `{}`)
		assert.Equal(t, w.children(run)[0].Get("id").Str, run.Get("pending.0.run").Str)
		succeeded(t, w.decide(run, 0, approve))
		assert.Len(t, w.toolCalls(), 1)
		assert.Len(t, w.model.seen(), 4)
	})
}

func TestApprovalSteps(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		ask := func(input, members string) gjson.Result {
			return w.flow(input, "", `{"name":"A","approval":{"reason":"Pay {{input.n}}?","value":"{{input.n}}","schema":{"type":"number"}`+lead(members)+`}}`)
		}
		run := ask(`{"n":1.50,"who":["a","b"]}`, `"approvers":["{{input.who}}","c"]`)
		assert.Equal(t, `["Pay 1.50?",1.50,["a","b","c"]]`, run.Get("pending.0.[message,value,approvers]").Raw)
		assert.Equal(t, `{"approved":true,"by":"b","comment":"","value":2}`, succeeded(t, w.decide(run, 0, approve+`,"by":"b","value":2`)).Raw)
		failed(t, ask(`{"n":1,"who":[]}`, `"approvers":["{{input.who}}"]`), "INPUT_ERROR")
		failed(t, w.decide(ask(`{"n":1}`, ""), 0, reject), "REJECTED")
		assert.False(t, succeeded(t, w.decide(ask(`{"n":1}`, `"onReject":"continue"`), 0, reject)).Get("approved").Bool())
		failed(t, w.awaitEnd(ask(`{"n":1}`, `"expiresIn":"50ms"`)), "EXPIRED")
		late := w.flow("{}", "", `{"name":"P","parallel":{"branches":[{"steps":[{"name":"A","approval":{"expiresIn":"1h"}}]},{"steps":[{"name":"W","wait":{"duration":"300ms"}}]}]}}`)
		assert.Greater(t, late.Get("pending.0.expireTime").Time().Sub(late.Get("createTime").Time()), time.Hour+299*time.Millisecond)
		succeeded(t, w.flow("{}", "", `{"name":"W","wait":{"duration":"20ms"}},{"name":"U","wait":{"until":"2020-01-01T00:00:00Z"}}`))
		succeeded(t, w.decide(w.flow("{}", "", `{"name":"W","wait":{"duration":"3d"}}`), 0, approve))
	})
}

func TestTimersSurviveARestartAndReachIntoChildren(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", `"approval":{"expiresIn":"1s"}`, answers("1"))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"Pay","tool":{"name":"@.pay"}}]}]}`)
		run := w.flow("{}", "", `{"name":"F","flow":{"name":"@"}}`)
		for service := range w.by {
			w.restart(t, service, syscall.SIGKILL)
		}
		failed(t, w.awaitEnd(run), "EXPIRED")
		assert.Empty(t, w.toolCalls())
	})
}
