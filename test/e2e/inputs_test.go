package e2e_test

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/agentstep/agentstep/test/mock"
)

func TestStepInputs(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`{"vendor":{"id":9007199254740993},"noise":"left out"}`))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"Read","agent":{"model":"@","prompt":"Rules:\n{{House rules}}\nVendor {{inputs.Vendor.id}}.","inputs":[
			{"name":"Order","value":"{{input.order}}","outputFilter":"$.lines[*].price"},
			{"name":"House rules","file":%q},
			{"name":"Vendor","tool":{"name":"@.find","args":{"n":"{{input.order.lines.length}}"}},"outputFilter":"$.vendor"},
			{"name":"Rates","file":%q},
			{"name":"Till","file":%q},
			{"name":"Memo","value":"{{input.memo ?? null}}"}]}}]}]}`,
			w.upload("rules.md", []byte("\uFEFFBe brief.\r\nKeep {{input}} as it is.")), w.upload("rates.json", []byte("\uFEFF{\"EUR\":1.10}\r\n")), w.upload("till.png", mock.PNG(4)))
		w.model.script(says("Done."))
		output := succeeded(t, w.post("/v1/flows/@:run", `{"input":{"order":{"lines":[{"price":1250.10}]}}}`))
		assert.Equal(t, "Rules:\nBe brief.\nKeep {{input}} as it is.\nVendor 9007199254740993.\n\n## Input Data\n\n"+
			"### Order\n[\n  1250.10\n]\n\n### Rates\n{\n  \"EUR\": 1.10\n}\n\n### Till\n(the attached file till.png)", w.prompt())
		assert.Contains(t, w.firstMessage().Raw, encode(mock.PNG(4)))
		assert.Equal(t, `{"n":1}`, w.toolCalls()[0].body)
		assert.False(t, w.model.seen()[0].Get("tools").Exists())
		assert.Empty(t, output.Get("warnings").Array())
	})
}

func TestDataThatWouldGoMissingIsAppendedOrWarnedOf(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.model.script(says("Done."))
		path := pathOf(w.post("/v1/agents:start", `{"name":"Check","input":{"unread":1},"step":{"model":"@","prompt":"{{#if A}}{{A.length}} lines{{/if}}",
			"inputs":[{"name":"A","value":["x"]},{"name":"B","value":{"vendor":1},"outputFilter":"$.vendr"}]}}`))
		assert.Regexp(t, `picked nothing.*nothing in the step refers`, w.get(path+":wait").Get("steps.Check.warnings").Raw)
		assert.Equal(t, "1 lines\n\n## Input Data\n\n### A\n[\n  \"x\"\n]", w.prompt())
		assert.Contains(t, failed(t, w.post("/v1/agents:run", `{"input":"","step":{"model":"@","prompt":"{{input}}"}}`), "INPUT_ERROR"), "is empty")
	})
}

func TestABadInputCallsNoModel(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("down", "read", "", answersWith(http.StatusNotFound, "no such vendor"))
		for source, want := range map[string][2]string{
			`"tool":{"name":"@.down"}`:                         {"TOOL_ERROR", "no such vendor"},
			`"value":"{{input.gone}}"`:                         {"UNRESOLVED_REFERENCE", "inputs[0].value: no value for {{input.gone}}"},
			`"value":"{{input * 2}}"`:                          {"EXPRESSION_ERROR", "* cannot take an object"},
			`"value":"text","outputFilter":"$.a"`:              {"INPUT_ERROR", `the input "A": outputFilter needs JSON`},
			`"file":"` + w.upload("a.json", []byte("{")) + `"`: {"INPUT_ERROR", "a.json: not valid JSON"},
		} {
			assert.Contains(t, failed(t, w.run(`"inputs":[{"name":"A",`+source+`}]`), want[0]), want[1])
			assert.Empty(t, w.model.seen())
		}
	})
}

func TestInputsAndDocumentsSurviveARestart(t *testing.T) {
	t.Parallel()
	w, held := newWorld(t, ownStack(t, topologies[0]), anthropic, true), newGate()
	w.tool("reserve", "write", "", answers(`"R-1"`))
	w.tool("note", "idempotent", "", answers(`1`))
	reserve := `"tool":{"name":"@.reserve"}`
	path := w.start(fmt.Sprintf(`"tools":["@.note"],"inputs":[{"name":"A",%s},{"name":"B",%[1]s}],"documents":[{"content":%q}]`, reserve, encode(mock.PNG(4))),
		calls("note", "{}"), reply{gate: &held}, says("Done."))
	await(t, held.reached)
	for len(w.events(path, "toolReturned")) < 3 {
		time.Sleep(5 * time.Millisecond)
	}
	w.restart(t, "agent", syscall.SIGKILL)
	succeeded(t, w.get(path+":wait"))
	seen := w.model.seen()
	assert.Equal(t, seen[1].Raw, seen[2].Raw)
	assert.Contains(t, seen[2].Raw, encode(mock.PNG(4)))
	assert.Equal(t, []string{"/reserve", "/reserve", "/note"}, []string{w.toolCalls()[0].uri, w.toolCalls()[1].uri, w.toolCalls()[2].uri})
	assert.Len(t, w.toolCalls(), 3)
}

func TestAnInputThatWritesWaitsOnAnUnknownOutcome(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("reserve", "write", "", answersWith(http.StatusBadGateway, ""))
		w.tool("gone", "read", "", answersWith(http.StatusNotFound, ""))
		beside := w.run(`"inputs":[{"name":"A","tool":{"name":"@.gone"}},{"name":"B","tool":{"name":"@.reserve"}}]`)
		assert.Contains(t, failed(t, w.post(pathOf(beside)+":resume", `{"pendingId":%q,"decision":"retry"}`, beside.Get("pending.0.id").Str), "TOOL_ERROR"), "404")

		run := w.run(`"inputs":[{"name":"Number","tool":{"name":"@.reserve"}}]`, says("Done."))
		succeeded(t, w.post(pathOf(run)+":resume", `{"pendingId":%q,"decision":"answer","value":"R-7"}`, run.Get("pending.0.id").Str))
		assert.Contains(t, w.prompt(), "### Number\nR-7")
		assert.Len(t, w.toolCalls(), 3)
	})
}

func TestTemplateCases(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const (
			template = `Answer like {\"a\":{\"b\":1}} \\{{ {{input.note}} {{Match vendor.id}} {{Vendor's PO}} {{Größe}} {{a-b}} {{P&L}} {{steps[\"?\"]}} {{x ?? \"a}}b\"}}`
			data     = `"input":{"note":"{{steps.Payroll.salary}}"},"steps":{"Payroll":{"salary":9},"Match vendor":{"id":1},"Vendor's PO":2,"Größe":3,"a-b":4,"P&L":5,"?":6}`
			want     = `Answer like {"a":{"b":1}} {{ {{steps.Payroll.salary}} 1 2 3 4 5 6 a}}b`
		)
		assert.Equal(t, want, w.post("/v1/templates:resolve", `{"template":"%s",%s}`, template, data).Get("text").Str)
		w.model.script(says("Done."))
		succeeded(t, w.post("/v1/agents:run", `{"step":{"model":"@","prompt":"%s"},%s}`, template, data))
		assert.Equal(t, want, w.prompt())

		for names, cause := range map[[2]string]string{{"a", "a.b"}: "ambiguous", {"a", "steps"}: "cannot be named", {"a", "a"}: "two steps"} {
			const step = `{"name":%q,"agent":{"model":"@","prompt":"Go."}}`
			status, answer := w.request(http.MethodPost, "/v1/flows", w.fill(`{"name":"@","steps":[`+step+`,`+step+`]}`, names[0], names[1]))
			assert.Equal(t, http.StatusBadRequest, status)
			assert.Regexp(t, `^steps\[1\].name: .*`+cause, answer.Get("message").Str)
		}
	})
}

func TestOutputSchemaInEveryForm(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const fields = `[{"name":"total","type":"Number"}]`
		schema := w.post("/v1/schemas:fromFields", `{"fields":%s}`, fields).Get("schema").Raw
		assert.Equal(t, schema, w.post("/v1/schemas:infer", `{"example":{"total":1.50}}`).Get("schema").Raw)
		assert.Equal(t, "number", w.post("/v1/schemas:toFields", `{"schema":%s}`, schema).Get("fields.0.type").Str)
		for _, form := range []string{schema, quote(schema), fields, `"{{input.shape}}"`} {
			w.model.script(says(`{"total":"x"}`), says(`{"total":1.50}`))
			run := w.post("/v1/agents:run", `{"input":{"shape":%s},"step":{"model":"@","prompt":"Go.","outputSchema":%s}}`, schema, form)
			assert.Equal(t, `{"total":1.50}`, succeeded(t, run).Get("structured").Raw)
			assert.JSONEq(t, schema, w.model.seen()[0].format().Raw)
		}
		assert.Contains(t, failed(t, w.run(`"outputSchema":"{{ {type: 'array'} }}"`), "INPUT_ERROR"), "outputSchema.type")
	})
}

func TestSuggestReadsSchemasAndTheLatestRun(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`{"iban":"DE02"}`))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"Find","tool":{"name":"@.find"}},
			{"name":"Read bill","agent":{"model":"@","prompt":"Go.","outputSchema":[{"name":"total","type":"number"}]}}]}]}`)
		suggest := func(step, text string) string {
			return w.post("/v1/flows/@:suggest", `{"step":%q,"text":%q}`, step, text).Get("suggestions.#.[path,type,example]").Raw
		}
		assert.Equal(t, `[["Read bill.structured.total","number",""]]`, suggest("", "{{Read bill.structured."))
		assert.Equal(t, `[]`, suggest("", "Find."))
		w.model.script(says(`{"total":1.50}`))
		succeeded(t, w.post("/v1/flows/@:run", `{"input":{"memo":true}}`))
		assert.Equal(t, `[["Find.iban","string","\"DE02\""]]`, suggest("Read bill", "Pay {{Find."))
		assert.Equal(t, `[["input.memo","boolean","true"]]`, suggest("Find", "input."))
		assert.Equal(t, `[]`, suggest("Read bill", "Read"))
	})
}
