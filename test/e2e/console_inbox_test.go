package e2e_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/test/mock"
)

// toSign starts a run that waits for a yes to a sum.
func (w *world) toSign(who string) gjson.Result {
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"Sign","approval":{"reason":"Pay {{input.who}}?","value":{"sum":1}}}]}]}`)
	return w.post("/v1/flows/@:run", `{"input":{"who":%q}}`, who)
}

func TestConsoleDecidesOnlyTheItemThatWasRead(t *testing.T) {
	w, b := inConsole(t)
	ann, bob, cy, di := w.toSign("Ann"), w.toSign("Bob"), w.toSign("Cy"), w.toSign("Di")

	b.open("inbox?run=" + di.Get("id").Str)
	b.fill("sum", "2.50")
	b.press(kb.Escape + "j")
	b.see(".decision", "Pay Cy?")
	b.press("k")
	b.see(".decision", "Pay Di?")
	assert.Equal(t, "2.50", b.value("sum"), "a correction outlives a look at another item")
	b.answerDialogs(false)
	b.click(".facts a", "")
	assert.Contains(t, b.asked(), "without saving")

	// Someone else is faster.
	w.post(pathOf(di)+":resume", `{"pendingId":%q,"decision":"reject"}`, di.Get("pending.0.id").Str)
	b.see(".note", "no longer waits")
	b.press(kb.Enter, chromedp.ModifierCtrl)
	b.see(".footer .note.bad", "")
	require.Equal(t, "STATE_WAITING", w.get(pathOf(cy)).Get("state").Str)

	// The second half of a double click lands on the next item's button.
	b.press("j")
	b.see(".decision", "Pay Cy?")
	b.click("button", "Approve")
	b.see(".decision", "Pay Bob?")
	b.click("button", "Approve", chromedp.ClickCount(2))
	b.click("button", "Reject")
	b.see(".decision", "Pay Ann?")
	failed(t, w.get(pathOf(bob)), "REJECTED")

	b.open("inbox?run=" + bob.Get("id").Str)
	b.see(".note", "does not wait")
	assert.Zero(t, b.count(".decision"))
	b.press("j")
	b.see(".decision", "Pay Ann?")
	assert.Equal(t, "STATE_WAITING", w.get(pathOf(ann)).Get("state").Str)
}

func TestConsoleFindsAnApprovalBehindTimers(t *testing.T) {
	w, b := inConsole(t)
	w.toSign("Ann")
	w.apply(`{"flows":[{"name":"nap","steps":[{"name":"Nap","wait":{"duration":"3d"}}]}]}`)
	for range 200 {
		w.post("/v1/flows/nap:run", `{}`)
	}
	b.open("inbox")
	b.see(".decision", "Pay Ann?")
}

func TestConsoleReviewsAChildRunBesideItsPDF(t *testing.T) {
	w, b := inConsole(t)
	w.provider(readsPDFs)
	w.apply(`{"flows":[{"name":"child","steps":[{"name":"Read","agent":{"model":"@","prompt":"Go.","documents":[{"file":"{{input.pdf}}"}],"requiredConfidence":"HIGH",
			"outputSchema":[{"name":"net","type":"number"},{"name":"tax","type":"number"}],"confidence":{"signals":["grounding"],"review":true}}}],"output":"{{Read.structured}}"},
		{"name":"parent","onError":{"flow":"handler"},"steps":[{"name":"Each","for":{"in":"input.bills","steps":[{"name":"Bill","flow":{"name":"child","input":{"pdf":"{{item}}"}}}]}}]},
		{"name":"handler","steps":[{"name":"Give","return":1}]}]}`)
	w.model.script(says(`{"net":77,"tax":18}`), says(`{"net":77,"tax":66}`))
	run := w.post("/v1/flows/parent:run", `{"input":{"bills":[%q,%q]}}`,
		w.upload("a.pdf", mock.PDF(t, 0, "Größe 100, tax 18")), w.upload("b.pdf", mock.PDF(t, 0, "Nothing is due")))
	w.toSign("Ann") // is first in the inbox

	b.open("runs/" + run.Get("id").Str)
	b.see(".span.run.warn", "")
	b.click(".span.call", "waits")
	b.click(".facts a", "")
	b.see("main", "child of")
	release := b.holdRequests("/text")
	b.click("a", "Decide in the inbox")
	b.click(labelled("tax"), "")
	release()
	assert.Equal(t, "18", b.see("mark.focused", ""))
	b.see(".sources pre", "Größe")
	b.fill("net", "100")
	b.click("button", "Approve with changes")

	b.see(".note", "Decision recorded")
	b.click(".entry", "Bill [1]")
	b.see(".sources pre", "Nothing is due") // though no field has evidence in it
	b.click("button", "Reject")
	b.click(".note.bad a", "")
	b.see(".span.call.bad[aria-selected=true]", "flow:child")
	assert.Equal(t, []string{"Run", "Each", "Bill [0]", "flow:child", "Bill [1]", "flow:child"},
		evaluate[[]string](b, `[...document.querySelectorAll(".span b")].map(e => e.textContent)`))
	b.click(".note.bad a", "")
	b.see("h1", "handler")
}

func TestConsoleKeepsAFieldRemovedInAnAudit(t *testing.T) {
	w, b := inConsole(t)
	run := pathOf(w.run(`"outputSchema":{"type":"object","properties":{"total":{"type":"number"},"order":{"type":"string"}}},"confidence":{"audit":1}`,
		says(`{"total":1.50,"order":"made up"}`)))
	b.open("inbox")
	b.click("[role=tab]", "JSON")
	b.fill("JSON", `{"total":1.50}`)
	b.click("button", "Confirm with changes")
	b.see(".empty", "Nothing waits")
	assert.Equal(t, `[{"total":1.50,"order":null},true]`, w.events(run, "runLabelled")[0].Get("[expected,corrected]").Raw)
}
