package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// flowWith saves the flow @, whose one step offers each of its own tools, all named @__….
func (w *world) flowWith(members, stepMembers string, replies ...reply) {
	w.t.Helper()
	w.model.script(replies...)
	w.apply(`{"flows":[{"name":"@",%s,"steps":[{"name":"Work","agent":{"model":"@","prompt":"Go.","tools":["@__own*"]%s}}]}]}`, members, lead(stepMembers))
}

func (w *world) children(run gjson.Result) []gjson.Result {
	return w.get("/v1/runs?parent=" + run.Get("id").Str).Get("runs").Array()
}

func TestPinnedFieldsAreHiddenAndWin(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("note", "write", `"description":"Leave a note.","parameters":{"type":"object","required":["billId","body"],
			"properties":{"billId":{"type":"integer"},"body":{"type":"string"},"where":{"type":"object"}}}`, answers(`{"note":{"id":1}}`))
		w.flowWith(`"tools":{
			"@__own":{"action":"@.note","args":{"billId":"{{input.id}}"},"outputFilter":"$.note.id"},
			"@__own2":{"action":"@.note","params":["text","city"],"passAs":{"text":"body","city":"where.city"},"args":{"billId":1,"where":{"country":"FI"}}}}`, "",
			calls("own", `{"body":"{{input.id}}","billId":5,"BILLID":6}`), calls("own2", `{"text":"b","city":"Oulu"}`),
			calls("own2", `{"text":"b","city":"x","where":{"country":"SE"}}`), calls("note", `{"billId":5,"body":"c"}`), says("Done."))
		succeeded(t, w.post("/v1/flows/@:run", `{"input":{"id":9007199254740993}}`))
		offered := w.model.seen()[0].Get("tools")
		assert.NotContains(t, offered.Raw, "billId")
		assert.Equal(t, "Leave a note.", offered.Get("0.function.description").Str)
		sent := w.toolCalls()
		require.Len(t, sent, 3)
		assert.NotContains(t, sent[2].body, "SE")
		assert.Equal(t, `{"billId":9007199254740993,"body":"{{input.id}}"}`, sent[0].body)
		assert.JSONEq(t, `{"billId":1,"body":"b","where":{"country":"FI","city":"Oulu"}}`, sent[1].body)
		assert.Equal(t, "1", w.results()[0])
		assert.Contains(t, w.results()[3], "no tool named")

		failed(t, w.post("/v1/flows/@:run", `{}`), "UNRESOLVED_REFERENCE")

		w.flowWith(`"tools":{"@__own":{"action":"@.note","params":["more"],"passAs":{"more":"where"},"args":{"billId":1,"body":"b","where":{"country":"FI"}}},
			"@__own2":{"agent":"a","parameters":{"type":"object"}}},"agents":{"a":{"model":"@","prompt":"{{input.account}}"}}`, "",
			calls("own", `{"more":{"Country":"SE","city":"x"}}`), calls("own2", `{"account":"theirs"}`), says("Done."))
		succeeded(t, w.post("/v1/flows/@:run", `{"input":{"account":"ours"}}`))
		assert.Equal(t, `{"country":"FI","city":"x"}`, gjson.Get(w.bodies()[3], "where").Raw)
		assert.Contains(t, w.results()[1], `no argument "account"`)
	})
}

func TestBadOwnToolsAreRefusedOnSaving(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("note", "write", `"params":["billId"]`, answers("1"))
		var tools, agents []string
		for i := range 6 {
			tools = append(tools, fmt.Sprintf(`"t%d":{"agent":"a%[1]d"}`, i))
			agents = append(agents, fmt.Sprintf(`"a%d":{"model":"@","prompt":"Go.","tools":["t%d"]}`, i, i+1))
		}
		for members, want := range map[string]string{
			`"tools":{"t0":{"action":"@.nose"}}`:                                                      "did you mean",
			`"tools":{"t0":{"action":"@.note","args":{"bill":1}}}`:                                    `takes no argument \"bill\"`,
			`"tools":{"t0":{"flow":"@"}}`:                                                             "in a circle",
			`"tools":{"t0":{"flow":"@-none"}}`:                                                        "-none",
			`"tools":{"t0":{"agent":"nobody"}}`:                                                       "has no agent",
			`"tools":{"t0":{"action":"list_files"},"@.note":{"action":"list_files"}}`:                 "only a built-in tool can be replaced",
			`"tools":{"t0":{"agent":"a"}},"agents":{"a":{"model":"@","prompt":"Go.","tools":["t0"]}}`: "in a circle",
			`"tools":{"t6":{"action":"list_files"},` + strings.Join(tools, ",") + `},"agents":{` + strings.Join(agents, ",") + `}`: "deeper than the limit of 5",
		} {
			status, answer := w.request(http.MethodPost, "/v1/flows", w.fill(`{"name":"@",%s,"steps":[{"name":"A","agent":{"model":"@","prompt":"Go.","tools":["t0"]}}]}`, members))
			assert.Equal(t, http.StatusBadRequest, status, members)
			assert.Contains(t, answer.Raw, want)
		}
	})
}

func TestAFlowToolIsAChildRunOnTheSameAccount(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("who", "read", "", func(rw http.ResponseWriter, r *http.Request) { answers(r.Header.Get("X-Account"))(rw, r) })
		w.tool("pay", "write", "", answers("1"))
		w.apply(`{"connections":{"@-eu":{"service":"@","baseUrl":%q,"headers":{"X-Account":"eu"}}},"flows":[
			{"name":"@-who","description":"Says who.","inputSchema":{"type":"object","properties":{"n":{"type":"integer"},"firm":{}},"required":["n","firm"]},
				"output":["{{Who}}","{{input.n}}","{{input.firm}}"],"steps":[{"name":"Who","tool":{"name":"@.who"}}]},
			{"name":"@-half","output":"{{input.missing}}","steps":[{"name":"Pay","tool":{"name":"@.pay"}}]}]}`, w.url)
		w.flowWith(`"tools":{"@__own":{"flow":"@-who","args":{"firm":"A"}},"@__own2":{"flow":"@-half"}}`, `"connections":{"@":"@-eu"}`,
			calls("own", `{"n":7,"firm":"B"}`), calls("own", `{"n":"x"}`), calls("own2", ""), calls("own2", ""), says("Done."))
		run := w.post("/v1/flows/@:run", `{}`)
		succeeded(t, run)
		assert.Equal(t, `["eu",7,"A"]`, w.results()[0])
		assert.Contains(t, w.results()[1], "do not match")
		assert.Regexp(t, "UNRESOLVED_REFERENCE.*not run again", w.results()[3])
		assert.Len(t, w.toolCalls(), 2, "a child that paid and then failed does not pay again")
		assert.Len(t, w.children(run), 2)
	})
}

const helper = `"tools":{"@__own":{"agent":"helper"}},"agents":{"helper":{"model":"@","systemPrompt":"Help {{input.firm ?? 'us'}}.","tools":["@.pay"]}}`

func TestAnAgentToolDelegatesWithinTheBudget(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answers("1"))
		w.flowWith(helper, "", calls("own", `{"task":"Count {{input.firm}}"}`), says("Three."), says("Done."))
		run := w.post("/v1/flows/@:run", `{"input":{"firm":"Acme","other":"unread"}}`)
		assert.Equal(t, "[330,330]", run.Get("[usage.totalTokens,output.usage.totalTokens]").Raw, run.Raw)
		asked := w.model.seen()[1].Raw
		assert.Contains(t, asked, "Help Acme.")
		assert.Contains(t, asked, "Count {{input.firm}}")
		assert.NotContains(t, asked, "unread")
		assert.Equal(t, []string{"Three."}, w.results())

		w.flowWith(helper+`,"budget":{"tokens":300}`, "", calls("own", `{"task":"Pay."}`), calls("pay", `{"n":1}`), calls("pay", `{"n":2}`), says("Paid."), says("Done."))
		run = w.post("/v1/flows/@:run", `{}`)
		failed(t, run, "BUDGET_EXCEEDED")
		assert.Len(t, w.model.seen(), 3)
		assert.Equal(t, "BUDGET_EXCEEDED", w.children(run)[0].Get("error.reason").Str)
	})
}

func TestCancellingARunStopsItsChildren(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		g := newGate()
		w.tool("pay", "write", "", answers("1"))
		w.flowWith(helper, "", calls("own", `{"task":"Wait."}`), reply{gate: &g})
		run := w.post("/v1/flows/@:start", `{}`)
		await(t, g.reached)
		w.post(pathOf(run)+":cancel", `{}`)
		await(t, g.abandoned)
		child := w.children(run)[0]
		assert.Equal(t, "STATE_CANCELLED", child.Get("state").Str)
		assert.Len(t, w.events(pathOf(child), "runEnded"), 1)
	})
}

func TestAChildWaitsOnItsRootAndSurvivesACrash(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		g := newGate()
		w.tool("pay", "write", `"timeoutMs":3000,"params":["n"]`, g.then(answers("1")))
		w.flowWith(helper, "", calls("own", `{"task":"Pay."}`), calls("pay", `{"n":1}`), says("Paid."), says("Done."))
		root := w.post("/v1/flows/@:start", `{}`)
		await(t, g.reached)
		w.restart(t, "agent", syscall.SIGKILL)
		w.awaitEvent(pathOf(root), "runWaiting")
		w.restart(t, "agent", syscall.SIGKILL)

		pending, child := w.get(pathOf(root)).Get("pending.0"), w.get(pathOf(w.children(root)[0]))
		assert.Equal(t, w.fill(`["@.pay",{"n":1},%s]`, child.Get("id").Raw), pending.Get("[tool,arguments,run]").Raw)
		const decision = `{"pendingId":%s,"decision":"answer","value":"ok"}`
		assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, pathOf(child)+":resume", fmt.Sprintf(decision, child.Get("pending.0.id").Raw)), root.Get("id").Str)
		run := w.post(pathOf(root)+":resume", decision, pending.Get("id").Raw)
		succeeded(t, run)
		assert.EqualValues(t, 440, run.Get("usage.totalTokens").Int())
		assert.Len(t, w.children(root), 1)
		assert.Len(t, w.toolCalls(), 1)
		assert.Len(t, w.model.seen(), 4)
	})
}
