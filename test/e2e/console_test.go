package e2e_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inConsole gives a test a server of its own, so that the inbox and the lists hold only its runs.
func inConsole(t *testing.T) (*world, *browser) {
	t.Parallel()
	s := ownStack(t, topologies[0])
	b := openBrowser(t, s)
	return newWorld(t, s, chat, true), b
}

func TestConsoleEditsTriesAndSavesAStep(t *testing.T) {
	w, b := inConsole(t)
	w.apply(`{"flows":[{"name":"@","inputSchema":{"type":"object","properties":{"order":{"type":"integer"}},"additionalProperties":false},"steps":[
		{"name":"Read","agent":{"model":"@","prompt":"Go.","maxTokens":77}},
		{"name":"Give","return":{"b":9007199254740993,"10":1234.50,"2":1e2,"__proto__":"007"}}]}]}`)
	b.open("flows/" + w.name)
	b.fill("Prompt", "Find {{input.ordr}}")
	b.see(".field:has(.prompt) .note.bad", `did you mean "order"`)
	b.click("button", "Save version")
	b.see(".note.bad", "Mend this first")

	b.fill("Prompt", "Find ")
	b.press("{{input.o")
	b.see("[role=option][aria-selected=true]", "input.order")
	b.press(kb.Tab)
	require.Equal(t, "Find {{input.order}}", b.value("Prompt"))
	b.fill("Iteration limit", "3")
	b.click("label", "Require structured output")
	b.click("button", "Generate from an example")
	b.fill("Example", `{"total": 1.5}`)
	b.click("button", "Generate schema")
	assert.Equal(t, "total number", b.value("Field name")+" "+b.value("Field type"))
	b.see("body:not(:has(dialog))", "")
	b.click("[role=tab]", "JSON")
	b.fill("Output schema", `{"type":`)
	b.click("button", "Try this step")
	b.see(".trial .note.bad", "Not valid JSON")
	const schema = `{"type":"object","properties":{"total":{"type":"number","maximum":9007199254740993.10}}}`
	b.fill("Output schema", schema)

	writing := newGate()
	w.model.script(trickle(chat, writing, `{"total"`, `:1234.50}`, false))
	b.fill("Sample input", `{"order": 9007199254740993}`)
	b.click("button", "Try this step")
	assert.Equal(t, `{"total"`, b.see(".writing", ""))
	close(writing.open)
	b.see(".trial .state", "succeeded")
	b.see(".trial pre", `"total": 1234.50`)
	assert.Contains(t, w.model.seen()[0].Raw, "Find 9007199254740993")
	assert.EqualValues(t, 1, w.get("/v1/flows/"+w.name).Get("version").Int())

	b.click("button", "Save version")
	b.see(".badge", "Saved as version 2")
	saved := w.get("/v1/flows/" + w.name).Get("steps")
	assert.Equal(t, `["Find {{input.order}}",3,77,`+schema+`]`, saved.Get("0.agent.[prompt,maxIterations,maxTokens,outputSchema]").Raw)
	assert.Equal(t, `{"b":9007199254740993,"10":1234.50,"2":1e2,"__proto__":"007"}`, saved.Get("1.return").Raw)

	b.click("[role=tab]", "YAML")
	text := b.value("YAML")
	b.fill("YAML", strings.Replace(text, "maxTokens", "maxToken", 1))
	above, _, _ := strings.Cut(text, "maxTokens")
	line := 1 + strings.Count(above, "\n")
	b.see(".note.bad", fmt.Sprintf(`Line %d unknown key "maxToken"`, line))
	b.fill("YAML", strings.Replace(text, "maxTokens: 77", "maxTokens: 78", 1))
	b.click("button", "Save version")
	b.see(".badge", "Saved as version 3")
	assert.Equal(t, saved.Get("1").Raw, w.get("/v1/flows/"+w.name).Get("steps.1").Raw)
	b.click("[role=tab]", "Versions")
	b.see(".removed", "maxTokens: 77")
	b.see(".added", "maxTokens: 78")
	assert.Equal(t, 2, b.count(".added, .removed"))
}

func TestConsoleDropsNoEditUnasked(t *testing.T) {
	w, b := inConsole(t)
	w.apply(`{"flows":[{"name":"@","output":null,"budget":{"tokens":900},"triggers":{},"steps":[
		{"name":"Read","agent":{"model":"@","prompt":"Go.","temperature":0,"systemPrompt":"  a \r\n\tb\u2028 \n\n","requiredConfidence":"MED","confidence":{"review":true},
			"inputs":[{"name":"none","value":null},{"name":"order","value":{"id":1}}]}},
		{"name":"no","transform":{"mapper":{"<<":"'~'","1e3":"1","":[]}}},
		{"name":"Give","return":[null,"null","0x1F","2027-01-02",-0.0,1E400,{"<<":{"a":1}},"\n"," #"]}]}]}`)
	before := w.get("/v1/flows/" + w.name)
	b.open("flows/" + w.name)
	b.answerDialogs(false)
	with[bool](b, ".line:nth-child(2) textarea", "", `(e.focus(), e.select(), document.execCommand("insertText", false, '{"id":2,}'))`)
	b.see(".line .note.bad", "Not valid JSON")
	for _, away := range [][2]string{{".node", "Give"}, {"[role=tab]", "YAML"}, {"nav a", "Runs"}} {
		b.click(away[0], away[1])
		b.asked()
		b.see(".line .note.bad", "Not valid JSON")
	}

	b.answerDialogs(true)
	b.click(".node", "Read")
	b.fill("Prompt", "Stop.")
	b.click("button", "Save version")
	b.see(".badge", "Saved as version 2")
	const rest = "[output,budget,triggers,steps]"
	assert.Equal(t, strings.Replace(before.Get(rest).Raw, "Go.", "Stop.", 1), w.get("/v1/flows/"+w.name).Get(rest).Raw)
}

func TestConsoleCompletesWhileSuggestionsAreOnTheirWay(t *testing.T) {
	w, b := inConsole(t)
	w.apply(`{"flows":[{"name":"@","inputSchema":{"type":"object","properties":{"bank":{},"order":{}}},"steps":[{"name":"Read","agent":{"model":"@","prompt":"Go."}}]}]}`)
	b.open("flows/" + w.name)
	b.fill("Prompt", "{{input.")
	b.see("[role=option]", "input.order")
	release := b.holdRequests("")
	b.press("o" + kb.Tab)
	release()
	b.see(".completing:not(:has([role=option])):has(.prompt)", "")
	assert.Equal(t, "{{input.order}}", b.value("Prompt"))
}

// A browser opens six connections to a server, so six tabs that each held a stream would stall every other.
func TestConsoleHoldsNoStreamWhileHidden(t *testing.T) {
	w, b := inConsole(t)
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"Sign","approval":{"reason":"Sure?"}}]}]}`)
	run := w.post("/v1/flows/@:run", `{}`)
	b.open("runs")
	evaluate[bool](b, `(send => Boolean(window.fetch = (route, options) => {
		if (options.headers.Accept) document.body.dataset.stream = "open", options.signal.onabort = () => document.body.dataset.stream = "closed";
		return send(route, options);
	}))(fetch)`)
	hide := func(hidden bool) {
		evaluate[bool](b, `Object.defineProperty(document, "hidden", {value: %v, configurable: true}).dispatchEvent(new Event("visibilitychange"))`, hidden)
	}
	b.click("td a", w.name)
	b.see("[data-stream=open]", "")
	hide(true)
	b.see("[data-stream=closed]", "")
	w.post(pathOf(run)+":resume", `{"pendingId":%q,"decision":"approve"}`, run.Get("pending.0.id").Str)
	hide(false)
	b.see(".state", "succeeded")
	assert.Zero(t, b.count(".note.bad"))
}

func TestConsoleNamesAMissedDeadline(t *testing.T) {
	w, b := inConsole(t)
	held := newGate()
	w.model.script(reply{gate: &held})
	run := w.post("/v1/agents:start", `{"step":{"model":"@","prompt":"Go."},"timeoutMs":200}`)
	b.open("runs/" + run.Get("id").Str)
	b.see(".note.bad b", "The run took too long")
}

func TestConsoleShowsWhyARunFailed(t *testing.T) {
	w, b := inConsole(t)
	w.tool("find", "read", "", answers(`{"id":9007199254740993}`))
	w.tool("post", "write", "", answersWith(http.StatusUnprocessableEntity, "the period is closed"))
	const flow = `{"flows":[{"name":"@","steps":[{"name":"Read","agent":{"model":"@","prompt":"Größe 😀 {{input.text}}.","tools":["@.find"]}},
		{"name":"Post","tool":{"name":"@.post","args":{"sum":%s}}}]}]}`
	w.apply(flow, "1234.50")
	w.model.script(calls("find", `{"name":"Acme"}`), says("Found."))
	b.open("runs?state=failed&flow=" + w.name)
	b.see(".empty", "No run matches")
	failed(t, w.post("/v1/flows/@:run", `{"input":{"text":"Café"}}`), "TOOL_ERROR")
	b.see("td", "A tool failed")
	b.click("td a", w.name)
	assert.Contains(t, b.see(".note.bad", "A tool failed in “Post”"), "the period is closed")
	assert.Contains(t, b.see(".pane", `"sum": 1234.50`), "Account"+w.name)
	b.click(".span.call", ".find")
	assert.Contains(t, b.see(".pane", `"name": "Acme"`), `"id": 9007199254740993`)
	b.click(".span.step", "Read")
	assert.Equal(t, "Café", b.see("pre mark.inserted", ""))

	w.apply(flow, "99")
	b.click("button", "Replay…")
	b.click("dialog button", "Replay")
	b.see("dialog", "Matches the recording")
	b.click("label", "On the latest version")
	b.click("dialog button", "Replay")
	b.see(".removed", "1234.50")
	b.see(".added", "99")
	b.click("button", "Close")

	b.click("button", "Run again")
	b.fill("Input", "{}")
	b.click("button", "Start run")
	b.see(".note.bad", "A reference had no value")
	b.click(".span.step", "Read")
	assert.Equal(t, "{{input.text}}", b.see("mark.unresolved", ""))

	held := newGate()
	running := w.start("", reply{gate: &held})
	b.open(strings.TrimPrefix(running, "/v1/"))
	b.answerDialogs(true)
	b.click("button", "Cancel run")
	b.see(".state", "cancelled")
	await(t, held.abandoned)

	b.open("overview?flow=" + w.name)
	assert.Equal(t, "A tool failed1", b.see(".rank", "A tool failed"))
	b.see(".tile", "2 of 2 that finished")
}

func TestConsoleCorrectsAnAnswerFromTheKeyboard(t *testing.T) {
	w, b := inConsole(t)
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"Read","agent":{"model":"@","prompt":"Read {{input.text}}","requiredConfidence":"HIGH",
		"outputSchema":[{"name":"id","type":"integer"},{"name":"total","type":"number"}],"confidence":{"signals":["grounding"],"review":true}}}],
		"output":"{{Read.structured}}"}]}`)
	w.model.script(says(`{"id":9007199254740993,"total":181.00}`))
	run := pathOf(w.post("/v1/flows/@:run", `{"input":{"text":"Größe 😀 No. 9007199254740993, total 118,50"}}`))
	b.open("inbox")
	b.see(".reason", "181.00 is not in the step's data")
	b.fill("Your name", "finance")
	b.click(labelled("id"), "")
	assert.Equal(t, "9007199254740993", b.see("mark.focused", ""))

	b.press(kb.Escape + "e118,50")
	b.press(kb.Enter, chromedp.ModifierCtrl)
	b.see(".note.bad", "total must be a number")
	b.fill("total", "true")
	b.press(kb.Enter, chromedp.ModifierCtrl)
	b.see(".footer .note.bad", "boolean")
	require.Equal(t, "STATE_WAITING", w.get(run).Get("state").Str)
	b.fill("total", "118.50")
	b.press(kb.Enter, chromedp.ModifierCtrl)
	b.see(".note .state", "succeeded")
	b.see(".empty", "Nothing waits")
	assert.Equal(t, `{"id":9007199254740993,"total":118.50}`, succeeded(t, w.get(run)).Raw)
	assert.Equal(t, "finance", w.events(run, "runResumed")[0].Get("by").Str)
	assert.Equal(t, "0.1", w.get("/v1/runs").Get("runs.0.confidence").Raw)
	b.click(".note a", "")
	b.see(".pane", "Corrected by finance")
}

func TestConsoleDecidesApprovalsQuestionsAndUnknownOutcomes(t *testing.T) {
	w, b := inConsole(t)
	w.tool("pay", "write", "", answersWith(http.StatusBadGateway, ""))
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"Ask","ask":{"slots":[{"name":"bank","options":["north","south"]}]}},
		{"name":"Pay","tool":{"name":"@.pay","args":{"bank":"{{Ask.bank}}","sum":10.00},"approval":true}},{"name":"Sign","approval":{"reason":"Close it?"}}]}]}`)
	run := pathOf(w.post("/v1/flows/@:run", `{}`))
	b.open("inbox")
	b.click(".decision button", "south")
	b.fill("sum", "9.90")
	b.click("button", "Approve with changes")
	b.fill("Result", `{"id":9007199254740993}`)
	b.click("button", "It took effect")
	b.see(".decision", "Close it?")
	b.press("r" + kb.Enter)
	b.see(".note.bad", "A person said no")
	assert.Equal(t, `{"id":9007199254740993}`, w.get(run).Get("steps.Pay").Raw)
	require.Len(t, w.toolCalls(), 1)
	assert.Equal(t, `{"bank":"south","sum":9.90}`, w.toolCalls()[0].body)
}

func TestConsoleLabelsAnAuditBesideItsImage(t *testing.T) {
	w, b := inConsole(t)
	var scan bytes.Buffer
	require.NoError(t, png.Encode(&scan, image.NewGray(image.Rect(0, 0, 37, 20))))
	w.provider(`"model":"mock","capabilities":{"images":true}`)
	run := pathOf(w.run(fmt.Sprintf(`"documents":[{"content":%q}],"confidence":{"audit":1}`, base64.StdEncoding.EncodeToString(scan.Bytes())), says("A bill.")))
	b.open("inbox")
	assert.Equal(t, 37, with[int](b, "img.document", "", "e.decode().then(() => e.naturalWidth)"))
	b.fill("content", "A receipt.")
	b.click("button", "Confirm with changes")
	b.see(".empty", "Nothing waits")
	assert.Equal(t, `["A receipt.",true]`, w.events(run, "runLabelled")[0].Get("[expected,corrected]").Raw)

	w.model.script(says("Again."))
	b.click(".note a", "")
	b.click("button", "Run again")
	b.click("button", "Start run")
	b.see(".pane pre", "Again.")
}

func TestConsoleKeepsMarkupAsText(t *testing.T) {
	w, b := inConsole(t)
	markup := func(where string) string { return `"'><img src=x onerror=alert(1) class=injected>` + where }
	q := func(where string) string { return strconv.Quote(markup(where)) }
	sees := func(places ...string) {
		t.Helper()
		for _, where := range places {
			b.see("body", "<img src=x onerror=alert(1) class=injected>"+where)
		}
		require.Zero(t, b.count(".injected"))
	}
	w.tool("find", "read", `"description":`+q("tool")+`,"parameters":{"type":"object"}`, answers(`{`+q("key")+`:`+q("result")+`}`))
	w.tool("post", "write", "", answersWith(http.StatusBadRequest, markup("refusal")))
	w.provider(`"model":` + q("model"))
	const step = "<img class=injected>"
	w.apply(`{"roles":{"clerk":{"description":%s,"instructions":%s}},"flows":[{"name":"@","description":%s,"steps":[
		{"name":%q,"agent":{"model":"@","role":"clerk","systemPrompt":%s,"prompt":%s,"tools":["@.find"],"documents":[{"content":%q,"mimeType":"text/html","name":%s}],
			"outputSchema":[{"name":%s}],"requiredConfidence":"HIGH","confidence":{"signals":["grounding"],"review":true}}},
		{"name":"Post","tool":{"name":"@.post"}}]}]}`,
		q("role"), q("instructions"), q("flow"), step, q("system"), q("prompt {{input.text}}"), base64.StdEncoding.EncodeToString([]byte(markup("upload"))), q("document"), q("field"))
	w.model.script(calls("find", `{"name":`+q("argument")+`}`), says(`{`+q("field")+`:`+q("answer 12345")+`}`))
	run := w.post("/v1/flows/@:run", `{"input":{"text":%s},"labels":{%s:%s},"requestId":%s}`, q("input"), q("name"), q("label"), q("request"))
	require.Equal(t, "STATE_WAITING", run.Get("state").Str, run.Raw)

	b.open("inbox")
	sees("prompt", "input", "field", "document", "upload")
	b.fill("Your name", markup("person"))
	b.fill("Comment", markup("comment"))
	b.click("button", "Approve")
	sees("refusal")
	b.open("runs/" + run.Get("id").Str)
	for _, row := range [][]string{
		{".run", "Run", "input", "label", "request"}, {".step", step, "prompt", "system", "instructions", "answer", "person"},
		{".call", ".find", "argument", "key", "result"}, {".round", "Round 2", "answer"}, {".decision", "review", "comment"},
	} {
		b.click(".span"+row[0], row[1])
		sees(row[2:]...)
	}
	for route, places := range map[string][]string{
		"runs": {"name", "label"}, "flows": {"flow"}, "catalog": {"tool"}, "catalog?tab=Roles": {"role"}, "catalog?tab=Providers": {"model"},
	} {
		b.open(route)
		sees(places...)
	}
	b.open("flows/" + w.name)
	b.see(".node", step)
	assert.Equal(t, markup("field"), b.value("Field name"))
	b.click("[role=tab]", "Versions")
	sees("prompt")
	b.open("runs/%3Cimg%20class=injected%3E")
	b.see(".note.bad", step)
	sees()
}

func TestConsoleAsksForAKey(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	key := func(scope string) string {
		return strings.TrimSpace(p.expect(0, "keys", "create", "key-"+scope, "--scope", scope, "--data", p.dir).stdout)
	}
	reader, admin := key("read"), key("admin")
	b := openBrowser(t, ownStack(t, topologies[0], "--auth", "--data", p.dir))
	signIn := func(key string) {
		b.fill("API key or token", key)
		b.press(kb.Enter)
	}
	write := func() {
		b.open("flows/hold?new=1")
		b.click("[role=tab]", "YAML")
		b.fill("YAML", "name: hold\nsteps: [{name: Sign, approval: {reason: Sure, approvers: [key-admin]}}]")
		b.click("button", "Save version")
	}
	b.open("runs")
	signIn("ask_wrong_key")
	b.see("dialog .note.bad", "")
	signIn(admin)
	b.see(".caller", "key-admin")
	write()
	b.see(".badge", "Saved as version 1")
	b.click("[role=tab]", "Steps")
	b.click("button", "Try the whole flow")
	b.see(".trial .state", "waiting") // which it learns from the event stream
	b.click("nav a", "Inbox")
	b.click("button", "Approve")
	b.see(".note .state", "succeeded")
	assert.NotContains(t, evaluate[string](b, "JSON.stringify([localStorage, document.cookie, location.href])"), admin)

	b.click("button", "Sign out")
	signIn(reader)
	b.see(".caller", "key-read")
	write()
	b.see(".note.bad", "needs the scope author")
}

func TestConsoleLeavesOtherRoutesToTheAPI(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		status, answer := w.request(http.MethodGet, "/v1/nothing", "")
		assert.Equal(t, "404 NO_SUCH_ROUTE", fmt.Sprint(status, " ", answer.Get("details.0.reason")))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+w.by["agent"].http, nil)
		require.NoError(t, err)
		page, err := client.Do(request)
		require.NoError(t, err)
		defer page.Body.Close()
		assert.Equal(t, "text/html; charset=utf-8", page.Header.Get("Content-Type"))
		assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
	})
}
