package e2e_test

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/test/mock"
)

const (
	receipt      = `{"text":"Größe AG\nSubtotal 100.00 Tax 18.00 Total 118.00"}`
	totalsSchema = `"outputSchema":[{"name":"subtotal","type":"number"},{"name":"tax","type":"number"},{"name":"total","type":"number"}]`
	sumCheck     = `"checks":["structured.subtotal + structured.tax == structured.total"]`
	high         = `"requiredConfidence":"HIGH"`
)

func totals(total string) reply { return says(`{"subtotal":100.00,"tax":18.00,"total":` + total + `}`) }

func claims(quote string) reply {
	return says(fmt.Sprintf(`{"subtotal":%[1]s,"tax":%[1]s,"total":%[1]s}`, `{"quote":"`+quote+`","confidence":95}`))
}

func readingStep(members string) string {
	return `{"name":"Read","agent":{"model":"@","prompt":"For example, 181.00. Read: {{input.text}}",` + totalsSchema + lead(members) + `}}`
}

func (w *world) read(members string, replies ...reply) gjson.Result {
	w.t.Helper()
	w.model.script(replies...)
	return w.flow(receipt, "", readingStep(members))
}

func TestAnInventedOrMispickedTotalMissesHighWhateverTheModelClaims(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		for total, c := range map[string][2]string{"181.00": {"", "181.00 is not in the step's data"}, "100.00": {sumCheck, "structured.total fails"}} {
			run := w.read(high+`,"confidence":{`+c[0]+`}`, totals(total), claims("Total 118.00"), totals(total))
			assert.Contains(t, failed(t, run, "CONFIDENCE_NOT_MET"), c[1])
			assert.Equal(t, `[`+total+`,false,"LOW",0.95,0.95]`, run.Get("steps.Read.[structured.total,final,confidence.level,confidence.fields.total.signals.stated,confidence.fields.total.signals.agreement]").Raw)
		}
		run := w.read(high+`,"confidence":{`+sumCheck+`}`, totals("118.00"), claims("Total 118.00"), totals("118"))
		assert.Equal(t, `["HIGH",1,330]`, succeeded(t, run).Get("[confidence.level,iterations,usage.totalTokens]").Raw)
		assert.EqualValues(t, 330, run.Get("usage.totalTokens").Int())
		assert.NotContains(t, w.model.seen()[2].lastMessage(), `\"total\":118`, "the second reading is blind")

		assert.Contains(t, failed(t, w.read(high, totals("118.00"), claims("Sum due: 118"), totals("118")), "CONFIDENCE_NOT_MET"), "quote")
		assert.Contains(t, failed(t, w.read(high, totals("100.00"), claims(""), totals("118")), "CONFIDENCE_NOT_MET"), "a second reading gives 118")
	})
}

func TestAGroundedAnswerWithPassingChecksClearsHighInOneCall(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		run := w.read(high+`,"confidence":{"signals":["grounding","checks"],`+sumCheck+`}`, totals("118.00"))
		scored := succeeded(t, run).Get("confidence")
		assert.Equal(t, `[0.95,"HIGH",false]`, scored.Get("[score,level,calibrated]").Raw)
		assert.Len(t, w.model.seen(), 1)
		evidence := scored.Get("fields.total.evidence.0")
		assert.Equal(t, `["prompt","input.text"]`, evidence.Get("[source,name]").Raw)
		assert.Equal(t, "118.00", w.events(pathOf(run), "promptResolved")[0].Get("prompt").Str[evidence.Get("start").Int():evidence.Get("end").Int()])
	})
}

func TestWithoutAGateScoringChangesNoRequest(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.provider(fmt.Sprintf(`"model":"mock","stream":%v,"capabilities":{"logprobs":true}`, w.stream))
		assert.InDelta(t, 0.1, succeeded(t, w.read("", totals("181.00"))).Get("confidence.score").Num, 0)
		plain := w.model.seen()[0].Raw
		assert.NotContains(t, plain, "logprobs")
		succeeded(t, w.read(`"requiredConfidence":"low","confidence":{"signals":["stated","agreement","logprobs","checks"],`+sumCheck+`}`, totals("181.00")))
		require.Len(t, w.model.seen(), 1)
		assert.Equal(t, plain, w.model.seen()[0].Raw)
	})
}

func TestLogprobs(t *testing.T) {
	t.Parallel()
	const text, tokens = `"{\"kind\":\"é\"}"`, `[{"token":"{\"kind\":\"","logprob":-5},{"token":"?","bytes":[195],"logprob":-0.5},{"token":"?","bytes":[169],"logprob":-0.5},{"token":"\"}","logprob":0}]`
	for wire, body := range map[string]string{
		chat:      `{"choices":[{"finish_reason":"stop","message":{"content":` + text + `},"logprobs":{"content":` + tokens + `}}]}`,
		responses: `{"status":"completed","output":[{"type":"message","content":[{"text":` + text + `,"logprobs":` + tokens + `}]}]}`,
	} {
		w := newWorld(t, sharedStack(t, topologies[0]), wire, false)
		run := w.run(high+`,"outputSchema":[{"name":"kind"}],"confidence":{"signals":["logprobs"]}`, reply{raw: answers(body)})
		assert.Contains(t, failed(t, run, "CONFIDENCE_NOT_MET"), "the score is 0.3679", wire)
		assert.Contains(t, w.model.seen()[0].Raw, "logprobs")
	}
}

func TestNotScoredIsNoNumberAndFailsAGate(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const choice = `"outputSchema":{"type":"object","properties":{"kind":{"enum":["a"]}}}`
		assert.Equal(t, `["NOT_SCORED"]`, succeeded(t, w.run(choice, says(`{"kind":"a"}`))).Get("confidence.[score,level]").Raw)
		assert.Contains(t, failed(t, w.run(choice+`,"requiredConfidence":"MED","confidence":{"signals":["grounding"]}`, says(`{"kind":"a"}`)), "CONFIDENCE_NOT_MET"), "not scored")

		run := w.read(high, totals("118.00"), claims(""), reply{raw: answersWith(http.StatusUnauthorized, `{"error":{"message":"no"}}`)})
		assert.Contains(t, failed(t, run, "CONFIDENCE_NOT_MET"), "the signal agreement could not be had: PROVIDER_ERROR")
		failed(t, w.run(high+`,"maxIterations":1,"onLimit":"continue"`, says("")), "CONFIDENCE_NOT_MET")

		claim := says(`{"content":{"quote":"","confidence":90}}`)
		assert.InDelta(t, 0.9, succeeded(t, w.run(high, says("Yes."), claim, says(`{"objection":"","right":true}`))).Get("confidence.score").Num, 0)
		assert.Contains(t, failed(t, w.run(high, says("Yes."), claim, says(`{"objection":"It is no.","right":false}`)), "CONFIDENCE_NOT_MET"), "It is no.")
	})
}

func TestToolResultsAndDocumentsAreEvidenceAndNoToolIsCalledToScore(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		judge := newMockModel(t, anthropic, w.name)
		w.apply(`{"providers":{"@-judge":{"type":"anthropic","model":"mock","baseUrl":%q,"apiKey":"SECRET-of-model"}}}`, judge.baseURL)
		w.tool("find", "write", "", answers(`{"total":118.00,"tax":18,"subtotal":100}`))
		w.tool("broken", "read", "", answersWith(http.StatusNotFound, "gone"))
		const settings = high + "," + allTools + `,"confidence":{"signals":["grounding","process","agreement"],"judge":"@-judge"}`
		judge.script(totals("118"), totals("118"))
		w.model.script(calls("find", ""), totals("118"))
		scored := succeeded(t, w.flow(`{"text":"none"}`, "", readingStep(settings))).Get("confidence")
		assert.Equal(t, w.fill(`["toolResult","@.find",1,0,9,"118.00"]`), scored.Get("fields.total.evidence.0.[source,name,round,index,start,text]").Raw)
		assert.Len(t, w.toolCalls(), 1)
		assert.False(t, judge.seen()[0].Get("tools").Exists())
		assert.Contains(t, judge.seen()[0].lastMessage(), "118.00")
		assert.Contains(t, failed(t, w.read(settings, calls("broken", ""), totals("118")), "CONFIDENCE_NOT_MET"), "1 of the tool calls failed")

		document := func(name string, content []byte) gjson.Result {
			return w.run(high+","+totalsSchema+`,"confidence":{"signals":["grounding"]},"documents":[{"file":"`+w.upload(name, content)+`"}]`, totals("118"))
		}
		assert.Equal(t, `["document","a.pdf"]`, succeeded(t, document("a.pdf", mock.PDF(t, 0, "100 and 18 make 118"))).Get("confidence.fields.tax.evidence.0.[source,name]").Raw)
		assert.Equal(t, `["prompt","a.txt"]`, succeeded(t, document("a.txt", []byte("100 and 18 make 118"))).Get("confidence.fields.tax.evidence.0.[source,name]").Raw)
		assert.Contains(t, failed(t, document("a.png", mock.PNG(4)), "CONFIDENCE_NOT_MET"), "no text to search")
	})
}

func TestScoringCallsAreBudgetedAndPaidOnce(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		run := w.read(high+`,"budget":{"tokens":200}`, totals("118.00"), claims(""), totals("118"))
		failed(t, run, "BUDGET_EXCEEDED")
		assert.Equal(t, `[118.00,220]`, run.Get("steps.Read.[structured.total,usage.totalTokens]").Raw)

		held := newGate()
		w.model.script(totals("118.00"), claims(""), reply{gate: &held}, totals("118"))
		path := pathOf(w.post("/v1/flows/f:start", `{"input":%s,"flow":{"name":"f","steps":[%s]}}`, receipt, readingStep(high)))
		await(t, held.reached)
		w.awaitEvent(path, "stepEnded")
		w.restart(t, "agent", syscall.SIGKILL)
		assert.EqualValues(t, 330, succeeded(t, w.get(path+":wait")).Get("usage.totalTokens").Int())
		require.Len(t, w.model.seen(), 4)
		assert.Equal(t, w.model.seen()[2].Raw, w.model.seen()[3].Raw)
	})
}

func TestALowScoreStartsItsHandlerWithTheAnswer(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"flows":[{"name":"@-low","steps":[{"name":"E","return":"{{input}}"}]},{"name":"@-error","steps":[{"name":"E","return":1}]}]}`)
		w.model.script(totals("181.00"), claims(""), totals("118"))
		run := w.flow(receipt, `"onError":{"flow":"@-error"},"onLowConfidence":{"flow":"@-low"}`, `{"name":"Before","transform":{"mapper":1}},`+readingStep(high))
		assert.Equal(t, `["CONFIDENCE_NOT_MET",181.00,0.1,"Before"]`,
			succeeded(t, w.get("/v1/runs/"+run.Get("handler").Str+":wait")).Get("[error.reason,output.structured.total,output.confidence.score,lastStep]").Raw)
	})
}

func TestAPersonsAnswerLetsTheRunGoOn(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		const reviewed = high + `,"confidence":{"review":true}`
		w.model.script(totals("181.00"), claims(""), totals("118"))
		run := w.flow(receipt, `"output":"{{Read.structured.total}}"`, readingStep(reviewed))
		assert.Equal(t, `["KIND_REVIEW",181.00,0.1]`, run.Get("pending.0.[kind,value.total,confidence.score]").Raw)
		w.restart(t, "agent", syscall.SIGKILL)
		assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, pathOf(run)+":resume", decisionOn(run, 0, `"decision":"answer","value":{"total":118}`)), "subtotal")
		run = w.decide(run, 0, `"decision":"answer","by":"ann","value":{"subtotal":100,"tax":18,"total":118.00}`)
		assert.Equal(t, "118.00", succeeded(t, run).Raw)
		assert.Equal(t, `["corrected","corrected",330]`, run.Get("[labels.review,steps.Read.confidence.review,steps.Read.usage.totalTokens]").Raw)
		assert.Len(t, w.model.seen(), 3)
		assert.Equal(t, `[181.00,118.00]`, w.get("/v1/labels?flow=f").Get("answers.0.[answer.total,expected.total]").Raw)

		assert.Contains(t, failed(t, w.decide(w.read(reviewed, totals("181.00"), claims(""), totals("1")), 0, reject), "CONFIDENCE_NOT_MET"), "rejected")
		const freeText = high + `,"confidence":{"signals":["grounding"],"review":true}`
		assert.Equal(t, "No.", succeeded(t, w.decide(w.run(freeText, says("Yes.")), 0, approve+`,"value":"No."`)).Get("content").Str)

		w.apply(`{"flows":[{"name":"@","steps":[{"name":"L","for":{"in":"[1]","steps":[{"name":"A","agent":{"model":"@","prompt":"Go.",%s}}]}}]}]}`, freeText)
		w.model.script(says("Yes."))
		run = w.decide(w.flow("{}", "", `{"name":"Child","flow":{"name":"@"}}`), 0, approve)
		assert.Equal(t, `["Yes.","confirmed"]`, succeeded(t, run).Get("0.A.[content,confidence.review]").Raw)
	})
}

func TestLabelsAndAudits(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"flows":[{"name":"@","steps":[%s]}]}`, readingStep(`"confidence":{"audit":0.5}`))
		byMark := map[string][]string{}
		for range 40 {
			w.model.script(totals("100.00"))
			run := w.post("/v1/flows/@:run", `{"input":%s,"labels":{"a":"b"}}`, receipt)
			byMark[run.Get("labels.review").Str] = append(byMark[run.Get("labels.review").Str], pathOf(run))
		}
		require.InDelta(t, 20, len(byMark["wanted"]), 16)
		path := byMark["wanted"][0]
		for body, want := range map[string]string{`{"value":{"total":"x"}}`: "value.total", `{"value":{"totl":1}}`: "totl", `{"step":"Raed"}`: `"Read"`} {
			assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, path+":label", body), want)
		}
		assert.Equal(t, `{"a":"b","review":"confirmed"}`, w.post(path+":label", `{}`).Get("labels").Raw)
		assert.Equal(t, `["corrected",100.00]`, w.post(path+":label", `{"value":{"total":9007199254740993}}`).Get("[labels.review,output.structured.total]").Raw)
		assert.Equal(t, `[{"total":9007199254740993,"subtotal":100.00,"tax":18.00}]`, w.get("/v1/labels?flow="+w.name).Get("answers.#.expected").Raw)
		assert.Equal(t, `{"a":"b"}`, w.events(path, "runStarted")[0].Get("labels").Raw)
		assert.EqualValues(t, 49, w.post("/v1/calibrations:fit", `{"flow":"@"}`).Get("calibrations.0.moreLabels").Int())

		waiting := w.flow("{}", "", `{"name":"A","approval":{}}`)
		assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, pathOf(waiting)+":label", `{}`), "has not ended")
		assert.Equal(t, "confirmed", w.post(pathOf(w.decide(waiting, 0, approve))+":label", `{}`).Get("labels.review").Str)
	})
}

func TestBadConfidenceSettingsAreRefusedOnSaving(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), chat, false)
	for members, want := range map[string]string{
		`"requiredConfidence":"sure"`:                            "low, med, high",
		`"confidence":{"signals":["vibes"]}`:                     "grounding",
		`"confidence":{"checks":["structured.totl > 0"]}`:        `"total"`,
		`"confidence":{"signals":["process"],` + sumCheck + `}`:  "would never run",
		`"confidence":{"review":true}`:                           "no answer would be reviewed",
		`"confidence":{"derived":["taxx"]}`:                      `"tax"`,
		high + `,"confidence":{"judge":"nobody"}`:                "confidence.judge",
		high + `,"confidence":{"review":{"expiresIn":"a week"}}`: "not a duration",
	} {
		assert.Contains(t, w.invalid("", readingStep(members)), want)
	}
	w.tool("pay", "write", "", answers("1"))
	for members, advised := range map[string]bool{high: false, `"requiredConfidence":"LOW"`: true} {
		advice := w.post("/v1/config:apply", `{"validateOnly":true,"advise":true,"flows":[{"name":"@","steps":[%s,{"name":"Pay","tool":{"name":"@.pay"}}]}]}`, readingStep(members))
		assert.Equal(t, advised, advice.Get(`advice.#(message%"*unguarded-write*")`).Exists(), members)
	}
}

func TestAScoredRunReplays(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		run := w.decide(w.read(high+`,"confidence":{"review":true}`, totals("181.00"), claims("Total"), totals("118")), 0, approve)
		w.replaysAlike(w.post(pathOf(run)+":label", `{}`))
		w.model.script(totals("181.00"), claims("Tax"), totals("181"))
		assert.Equal(t, "[]", w.replay(run, live).Get("differences").Raw, "a live model's quotes and scores may differ")

		run = w.read("", totals("100.00"))
		assert.True(t, w.replay(run, flowOf("", readingStep(`"maxTokens":99`))).Get("matches").Bool())
		assert.Contains(t, diverges(t, w.replay(run, flowOf("", readingStep(`"confidence":{`+sumCheck+`}`)))), "output.confidence.score")

		file := w.upload(w.name+".pdf", mock.PDF(t, 0, "100 and 18 make 118"))
		run = w.run(high+","+totalsSchema+`,"confidence":{"signals":["grounding"]},"documents":[{"file":"`+file+`"}]`, totals("118"))
		succeeded(t, run)
		assert.Contains(t, w.get(pathOf(run)+":export").Get("files.0.text").Str, "make 118")
		w.replaysAlike(run)
	})
}

func TestLabelledAnswersComeInPagesNewestFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), chat, false)
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"R","return":"{{input}}"}]}]}`)
	var want, got []string
	for i := range 130 {
		run := w.post("/v1/flows/@:run", `{"input":1}`)
		w.post(pathOf(run)+":label", `{"value":%d}`, min(i%5, 2))
		want = append([]string{run.Get("id").Str}, want...)
	}
	for token, more := "", true; more; more = token != "" {
		page := w.get("/v1/labels?flow=" + w.name + "&pageToken=" + token)
		for _, answer := range page.Get("answers").Array() {
			got = append(got, answer.Get("run").Str)
		}
		token = page.Get("nextPageToken").Str
	}
	assert.Equal(t, want, got)
}
