package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/test/mock"
)

// replay also fails the test if a tool is called, or a model without live.
func (w *world) replay(run gjson.Result, members string) gjson.Result {
	w.t.Helper()
	tools, models := len(w.toolCalls()), len(w.model.seen())
	result := w.post(pathOf(run)+":replay", "{%s}", members)
	assert.Len(w.t, w.toolCalls(), tools)
	if !strings.Contains(members, live) {
		assert.Len(w.t, w.model.seen(), models)
	}
	return result
}

const live = `"live":true`

func flowOf(members, steps string) string {
	return fmt.Sprintf(`"flow":{"name":"f","steps":[%s]%s}`, steps, lead(members))
}

// replaysAlike replays a run from the store and from its export.
func (w *world) replaysAlike(run gjson.Result) {
	w.t.Helper()
	exported := w.ok(http.MethodPost, "/v1/recordings:replay", `{"recording":`+w.get(pathOf(run)+":export").Raw+`}`)
	for _, result := range []gjson.Result{w.replay(run, ""), exported} {
		require.Equal(w.t, "[true,[]]", result.Get("[matches,differences]").Raw)
		assert.Equal(w.t, run.Get("[state,output,error,usage]").Raw, result.Get("run.[state,output,error,usage]").Raw)
	}
}

// diverges returns the first difference.
func diverges(t testing.TB, result gjson.Result) string {
	t.Helper()
	require.Equal(t, "false", result.Get("matches").Raw, result.Raw)
	return result.Get("differences.0.[step,field,recorded,replayed]").Raw
}

func TestReplayFindsEachChangeToAFlow(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`{"id":9007199254740993}`))
		w.tool("pay", "write", "", answers(`"paid"`))
		w.apply(`{"connections":{"@-eu":{"service":"@","baseUrl":%q}}}`, w.url)
		const own = `"tools":{"@__own":{"action":"@.find","args":{"region":"eu"}}}`
		const read = `{"name":"Read","agent":{"model":"@","prompt":"Go.","tools":["@__own"],"inputs":[{"name":"Known","tool":{"name":"@.find","args":{"q":1}}}],"outputSchema":{"type":"object"}}}`
		const sign = `{"name":"Sign","approval":{"reason":"Pay?"}}`
		const pay = `{"name":"Pay","tool":{"name":"@.pay","approval":true,"connections":{"@":"@-eu"},"args":{"amount":"{{Read.structured.total}}","took":"{{Read.latencyMs}}"}}}`
		const steps = read + "," + sign + "," + pay + `,{"name":"Sum","script":{"code":"return 1+1"}}`
		w.model.script(reply{raw: answersWith(http.StatusServiceUnavailable, "{}")}, calls("own", `{"q":2}`), says("oops"), says(`{"total":1250.10}`))
		run := w.flow("{}", own, steps)
		w.replaysAlike(run)
		run = w.decide(w.decide(run, 0, approve), 0, approve)
		succeeded(t, run)
		w.replaysAlike(run)
		assert.True(t, w.replay(run, flowOf(own, steps)).Get("matches").Bool())

		for _, change := range []struct{ from, to, first string }{
			{"Go.", "Stop.", `["Read","prompt","Go.`},
			{`{"q":1}`, `{"q":3}`, `["Read","call.arguments.q",1,3]`},
			{`"region":"eu"`, `"region":"us"`, `["Read","call.pinned.region","eu","us"]`},
			{`"action":"@.find"`, `"action":"@.pay"`, `["Read","tools.@__own.action","@.find","@.pay"]`},
			{`"prompt"`, `"maxIterations":2,"prompt"`, `["Read","rounds[2].instruction","This is your last turn`},
			{"Pay?", "Sure?", `["Sign","pending.message","Pay?","Sure?"]`},
			{sign + ",", "", `["Sign","step"]`},
			{sign + "," + pay, pay + "," + sign, `["Pay","step"]`},
			{`"approval":true,`, "", `["Pay","pending",{"kind":"KIND_APPROVAL"`},
			{`"connections":{"@":"@-eu"},`, "", `["Pay","pending.connection","@-eu"]`},
			{"total}}", "total * 2}}", `["Pay","pending",{"kind":"KIND_APPROVAL"`},
			{"1+1", "1+2", `["Sum","output",2,3]`},
			{`{"name":"Sum"`, `{"name":"More","tool":{"name":"@.pay"}},{"name":"Sum"`, `["More","step"]`},
		} {
			changed := strings.Replace(flowOf(own, steps), change.from, change.to, 1)
			assert.Contains(t, diverges(t, w.replay(run, changed)), w.fill("%s", change.first), change.to)
		}
	})
}

func TestReplayAgainstALiveModel(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`"found"`))
		w.tool("pay", "write", `"parameters":{"type":"object"},"approval":true`, answers(`"paid"`))
		find, pay := calls("find", `{"a":1,"b":2}`), calls("pay", `{"amount":10.50}`)
		run := w.decide(w.run(allTools+`,"outputSchema":{"type":"object"}`, find, pay, says(`{"total":10.50,"tags":["x"]}`)), 0, approve)
		with := func(replies ...reply) gjson.Result {
			w.model.script(replies...)
			return w.replay(run, live)
		}
		result := with(reply{calls: []call{{"x", "@__pay", `{"amount":10.5}`}, {"y", "@__find", `{"b":2,"a":1}`}}}, says(`{"tags":["x"],"total":10.5}`))
		assert.True(t, result.Get("matches").Bool(), result.Raw)
		assert.Equal(t, []string{"paid", "found"}, w.results())
		assert.Positive(t, result.Get("usage.totalTokens").Int())

		assert.Equal(t, `["agent","output.structured.tags[1]","y"]`, diverges(t, with(find, pay, says(`{"total":10.50,"tags":["x","y"]}`))))
		assert.Contains(t, diverges(t, with(pay, says(`{"total":10.50,"tags":["x"]}`))), `["agent","call",{"tool":"`+w.name+`.find"`)
		result = with(calls("find", `{"a":1,"b":3}`), says("never asked for"))
		assert.Equal(t, `["agent","call.arguments.b",2,3]`, diverges(t, result))
		failed(t, result.Get("run"), "NOT_RECORDED")
		assert.Len(t, w.model.seen(), 1)
		diverges(t, with())
	})
}

func TestReplayOfChildrenLoopsAndTimersTouchesNothing(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answers(`"paid"`))
		w.tool("lost", "write", "", answersWith(http.StatusInternalServerError, "oops"))
		w.api.HandleFunc("/hook", answers("{}"))
		w.api.HandleFunc("POST /v1/embeddings", answers(`{"data":[{"embedding":[0.25,1]}],"usage":{"prompt_tokens":5,"total_tokens":5}}`))
		const child = `{"name":"child","steps":[{"name":"Pay","tool":{"name":"@.pay","approval":true,"args":{"n":"{{input.n}}"}}}]}`
		w.apply(`{"connections":{"hook":{"service":"notify","default":true,"baseUrl":"%s/hook","signingSecret":"SECRET-of-hook"}},
			"providers":{"e":{"type":"openai","model":"small","apiKey":"SECRET-key","baseUrl":"%s/v1"}},"models":{"embed":"e"},
			"flows":[%s,{"name":"tell","steps":[{"name":"Tell","notify":{"message":"failed"}}]},
			{"name":"@","onError":{"flow":"tell"},"tools":{"@__own":{"agent":"helper"}},"agents":{"helper":{"model":"@","prompt":"Help."}},"steps":[
				{"name":"Each","for":{"in":"input","concurrency":2,"steps":[{"name":"Sub","flow":{"name":"child","input":{"n":"{{item}}"}}}]}},
				{"name":"Both","parallel":{"branches":[{"steps":[{"name":"Vector","tool":{"name":"embed","args":{"text":"a"}}}]},{"steps":[{"name":"Lost","tool":{"name":"@.lost"}}]}]}},
				{"name":"Work","agent":{"model":"@","prompt":"Go.","tools":["@__own"]}},
				{"name":"Nap","wait":{"duration":"2d"}},{"name":"Note","notify":{"message":"woke at {{Nap}}"}},
				{"name":"End","raise":{"message":"no"}}]}]}`, w.url, w.url, child)
		w.model.script(calls("own", `{"task":"x"}`), says("Helped."), says("Done."))
		run := w.post("/v1/flows/@:run", `{"input":[1,2,3],"callback":"hook","requestId":"once"}`)
		for _, decision := range []string{approve + `,"value":{"n":7}`, approve, approve, `"decision":"retry"`, `"decision":"answer","value":1`, approve} {
			assert.Equal(t, "[true,[]]", w.post(pathOf(run)+":replay", "{}").Get("[matches,differences]").Raw, decision)
			run = w.decide(run, len(run.Get("pending").Array())-1, decision)
		}
		failed(t, run, "RAISED")
		w.get("/v1/runs/" + run.Get("handler").Str + ":wait")
		// The handler's notification and the last callback come after the answer.
		require.Eventually(t, func() bool { return strings.Contains(fmt.Sprint(w.bodies()), "run.failed") }, patience, 5*time.Millisecond)
		runs := w.get("/v1/runs").Raw
		w.replaysAlike(run)
		w.replaysAlike(w.get(pathOf(w.children(run)[0])))
		assert.True(t, w.replay(run, `"latest":true`).Get("matches").Bool())

		w.apply(`{"flows":[%s]}`, strings.Replace(child, `"approval":true,`, "", 1))
		result := w.replay(run, `"latest":true`)
		diverges(t, result)
		assert.Regexp(t, `^\[\[".*child"\],"Pay"\]$`, result.Get("differences.0.[within,step]").Raw)
		assert.Equal(t, runs, w.get("/v1/runs").Raw)
		assert.NotContains(t, w.get(pathOf(run)+":export").Raw, w.url)
	})
}

func TestReplayOfALoopThatFailedAmongOthers(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.tool("slow", "read", "", slow.then(answersWith(http.StatusNotFound, "gone")))
		w.tool("fast", "read", "", answers("1"))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"L","for":{"in":"input","concurrency":2,"steps":[{"name":"Pick","switch":{
			"cases":[{"when":"item == 1","steps":[{"name":"Slow","tool":{"name":"@.slow"}}]}],"default":[{"name":"Fast","tool":{"name":"@.fast"}}]}}]}}]}]}`)
		run := w.post("/v1/flows/@:start", `{"input":[1,2,3,4]}`)
		require.Eventually(t, func() bool { return len(w.toolCalls()) == 4 }, patience, 5*time.Millisecond)
		assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, pathOf(run)+":replay", "{}"), "is running")
		close(slow.open)
		run = w.awaitEnd(run)
		failed(t, run, "TOOL_ERROR")
		w.replaysAlike(run)
	})
}

func TestReplayOfACallThatWasTriedAgain(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("shaky", "read", "", func(rw http.ResponseWriter, r *http.Request) {
			answersWith([]int{http.StatusBadGateway, http.StatusServiceUnavailable}[len(w.toolCalls())-1], "later")(rw, r)
		})
		const step = `{"name":"A","tool":{"name":"@.shaky","retries":%d}}`
		run := w.flow("{}", "", fmt.Sprintf(step, 1))
		w.replaysAlike(run)
		assert.Equal(t, `["A","error.code","503","502"]`, diverges(t, w.replay(run, flowOf("", fmt.Sprintf(step, 0)))))
		failed(t, w.replay(run, flowOf("", fmt.Sprintf(step, 2))).Get("run"), "NOT_RECORDED")
	})
}

func TestReplayOfDiscoveredToolsAndFailuresBeforeACall(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		server := newMockMCP(t, map[string]string{"find": textResult("found"), "more": textResult("more")})
		w.mcp(server, "")
		const step = `{"name":"A","agent":{"model":"@","prompt":"Go.","tools":["@.f*"]}}`
		w.model.script(calls("find", "{}"), says("Done."))
		run := w.flow("{}", "", step)
		succeeded(t, run)
		w.replaysAlike(run)
		assert.Equal(t, w.fill(`["A","tools","@.*"]`), diverges(t, w.replay(run, flowOf("", strings.Replace(step, "f*", "*", 1)))))
		assert.Len(t, server.calls(), 1)

		for reason, members := range map[string]string{
			"TOOL_ERROR": `,"tools":["@.none"]`, "CONNECTION_NOT_FOUND": `,"connections":{"@":"none"}`, "PROVIDER_ERROR": "", "DOCUMENT_ERROR": `,"documents":[{"content":"!"}]`,
		} {
			run := w.run(strings.TrimPrefix(members, ","))
			failed(t, run, reason)
			w.replaysAlike(run)
		}
	})
}

func TestReplayOfAConversationOnAnotherDay(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("people", "read", "", answers(`[{"name":"Ann"},{"name":"Anne"}]`))
		w.model.script(says(`{"day":"2030-05-02","who":"an"}`))
		run := w.say(w.post("/v1/flows/f:run", `{"message":"Tomorrow, for an",%s}`, flowOf("",
			`{"name":"Trip","ask":{"model":"@","slots":[{"name":"day","type":"date"},{"name":"who","resolver":{"name":"@.people","args":{"q":"{{value}}"}}}]}}`)), "2")
		succeeded(t, run)
		began := run.Get("createTime").Time().UTC()
		earlier := strings.NewReplacer(began.Format("Monday, 2006-01-02"), "Monday, 2024-01-01", began.Format("2006-01-02T"), "2024-01-01T").Replace(w.get(pathOf(run) + ":export").Raw)
		require.Contains(t, earlier, "Today is Monday, 2024-01-01")
		assert.Equal(t, "[true,[]]", w.ok(http.MethodPost, "/v1/recordings:replay", `{"recording":`+earlier+`}`).Get("[matches,differences]").Raw)
	})
}

func TestAnExportedRunIsAnOfflineTest(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	w.api.HandleFunc("/pay", answers(`{"z":9007199254740993,"a":1.50}`))
	w.api.HandleFunc("/terms.txt", answers("Net 30"))
	w.api.HandleFunc("/other.txt", answers("Net 60"))
	flow := strings.Replace(billFlow, "      tools:", `      documents: [{url: "{{input.terms}}"}, {file: "{{input.scan}}"}]
      inputs: [{name: Order, value: "{{input.order}}"}]
      tools:`, 1)
	flow = strings.Replace(flow, "inputSchema: {type: object, properties: {text: {type: string}}, required: [text]}\n", "", 1)
	p.write("flows/bill.yaml", flow)
	p.write("scan.png", string(mock.PNG(4)))
	w.model.script(pay, says(`{"total":1250.10}`))
	input := fmt.Sprintf(`{"text":"Größe","terms":"%s/terms.txt","other":"%[1]s/other.txt","order":{"z":9007199254740993,"a":1.50}}`, w.url)
	id := gjson.Get(p.expect(0, "run", "bill", "--input", input, "--file", "scan=scan.png", "--allow-address", "127.0.0.1", "--json").stdout, "id").Str
	w.model.script(pay, says(`{"total":1250.10}`))
	assert.Contains(t, p.expect(0, "replay", id, "--live").stdout, "the live model used")
	assert.Regexp(t, "data:image/png;base64.*Net 30", w.model.seen()[0].Raw)
	assert.Empty(t, p.expect(0, "runs", "export", id, "--out", "case.json").stderr)
	exported := p.expect(0, "runs", "export", id).stdout
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, ".agentstep")))
	p.env = nil
	w.model.script()

	var decoded map[string]any
	require.NoError(t, json.Unmarshal([]byte(exported), &decoded))
	sorted, err := json.MarshalIndent(decoded, "", "\t")
	require.NoError(t, err)
	p.write("saved.json", "\uFEFF"+string(bytes.ReplaceAll(sorted, []byte("\n"), []byte("\r\n"))))
	assert.Equal(t, "ok   case.json\nok   saved.json\n", p.expect(0, "test", "case.json", "saved.json").stdout)
	p.expect(0, "test", "--latest", "case.json", "saved.json")

	p.write("flows/bill.yaml", strings.Replace(flow, "total}}", "total + 1}}", 1))
	assert.Contains(t, p.expect(1, "test", "--latest", "case.json").stdout, "output.total\n    - 1250.10\n    + 1251.1")
	p.write("other.yaml", strings.Replace(flow, "input.terms", "input.other", 1))
	assert.Equal(t, `["Read","documents","`+w.url+`/other.txt"]`, diverges(t, gjson.Parse(p.expect(1, "test", "--json", "--flow", "other.yaml", "case.json").stdout)))
	p.write("other.yaml", flow+"inputSchema: {type: object, required: [due]}\n")
	assert.Contains(t, p.expect(2, "test", "--flow", "other.yaml", "case.json").stdout, "does not take the recorded input")

	without := func(text string) string {
		event := gjson.Get(exported, `runs.0.events.#(%"*`+text+`*")`).Raw
		return strings.Replace(exported, ",\n        "+event, "", 1)
	}
	for content, cause := range map[string]string{
		"":                         "the file is empty",
		exported[:len(exported)/2]: "bad.json:",
		`{"name":"bill"}`:          "not an exported run",
		`{"format":2,"tape":[]}`:   "format 1, not 2",
		`{"format":1,"plan":"{}"}`: "runs: the first must be",
		without("toolReturned"):    "one is missing",
		without("runEnded"):        "last events may be missing",
		regexp.MustCompile(`\{\\"provider\\":\\"main\\",\\"tools.*?\}\}`).ReplaceAllString(exported, ""): "plan: .*export the run again",
	} {
		p.write("bad.json", content)
		assert.Regexp(t, "(?s)^FAIL bad.json.*"+cause+".*\nok   case.json\n$", p.expect(2, "test", "bad.json", "case.json").stdout)
	}
	assert.Empty(t, w.model.seen())
	assert.Len(t, w.toolCalls(), 2)
	assert.NoDirExists(t, filepath.Join(p.dir, ".agentstep"))
}

func TestExportWarnsOfARunThatCannotMatch(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.write("f.yaml", `{name: f, steps: [{name: Dice, script: {code: "return Math.random()"}}]}`)
	id := gjson.Get(p.expect(0, "run", "f.yaml", "--json").stdout, "id").Str
	assert.Contains(t, p.expect(0, "runs", "export", id).stderr, `will fail as a test, since even its own flow diverges at step "Dice"`)
}
