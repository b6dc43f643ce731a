package e2e_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func (w *world) say(run gjson.Result, words string) gjson.Result {
	w.t.Helper()
	return w.decide(run, 0, `"decision":"answer","value":`+quote(words))
}

func TestAConversationAsksOnlyForWhatIsMissing(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		w.tool("people", "read", "", answers(`{"found":[{"id":1,"name":"Team A"},{"id":2,"name":"Team A"},{"id":3,"name":"Team AB"}]}`))
		w.tool("book", "write", "", answers(`"booked"`))
		w.apply(`{"flows":[{"name":"@","steps":[
			{"name":"Trip","ask":{"model":"@","slots":[
				{"name":"day","type":"date"},
				{"name":"nights","type":"integer","question":"How many nights from {{slots.day}}?","validate":"value <= 14","invalid":"{{value}} is too long."},
				{"name":"room","options":["single","double"]},
				{"name":"team","resolver":{"name":"@.people","args":{"q":"{{value}}"},"outputFilter":"$.found"}},
				{"name":"sure","type":"boolean","alwaysAsk":true},{"name":"note","optional":true}]}},
			{"name":"Book","tool":{"name":"@.book","approval":true,"args":"{{Trip}}"}},
			{"name":"Bye","agent":{"model":"@","thread":true,"prompt":"It is {{Book}}."}}]}]}`)
		w.model.script(says(`{"day":"2030-05-02","nights":30,"room":null,"team":"team a","sure":true}`), says(`{"day":"2030-05-03","nights":3,"room":"Double"}`), says("Enjoy."))
		run := w.post("/v1/flows/@:run", `{"message":"A month from 2 May for team a, for sure."}`)
		assert.Equal(t, "30 is too long. How many nights from 2030-05-02?", run.Get("pending.0.message").Str)
		w.restart(t, "agent", syscall.SIGKILL)
		run = w.say(run, "Three then, a day later, in a double.")
		require.Len(t, run.Get("pending.0.choices").Array(), 3, run.Raw)
		run = w.say(run, "2")
		assert.Equal(t, "sure", run.Get("pending.0.slot").Str)
		run = w.say(run, "Yes")
		const trip = `{"day":"2030-05-03","nights":3,"room":"double","team":{"id":2,"name":"Team A"},"sure":true,"note":null}`
		assert.Equal(t, trip, run.Get("pending.0.arguments").Raw)
		succeeded(t, w.decide(run, 0, approve))
		assert.Equal(t, []string{`{"q":"team a"}`, trip}, w.bodies())
		require.Len(t, w.model.seen(), 3)
		assert.Regexp(t, "A month from.*too long.*Three then.*It is booked", w.model.seen()[2].lastMessage())
	})
}

func TestSlotsFollowTheOnesThatTheyDependOn(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		give := func(run gjson.Result, values string) gjson.Result {
			return w.decide(run, 0, `"decision":"answer","value":`+values)
		}
		run := w.flow(`{"FI":["Turku","unpaid leave"],"SE":["Lund"]}`, "", `{"name":"Q","ask":{"model":"@","slots":[{"name":"note","optional":true},
			{"name":"country","question":"Where? {{slots.note}}"},{"name":"city","options":"{{input[slots.country]}}"},{"name":"at","type":"object"}]}}`)
		run = give(give(run, `{"city":"Turku"}`), `{"country":"FI"}`)
		require.Equal(t, "at", run.Get("pending.0.slot").Str)
		w.model.script(says(`{"country":"SE"}`))
		run = w.say(run, "In Sweden, after all.")
		assert.Equal(t, `Nothing matches "Turku". Please give city.`, run.Get("pending.0.message").Str)
		run = give(run, `{"country":"FI","city":"paid leave"}`)
		assert.Contains(t, run.Get("pending.0.message").Str, "Nothing matches")
		run = give(w.say(run, "1"), `{"street":"Main"}`)
		assert.Equal(t, `{"note":null,"country":"FI","city":"Turku","at":{"street":"Main"}}`, succeeded(t, run).Raw)
	})
}

func TestChatWithoutAModel(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.write("order.yaml", `name: order
steps:
  - name: Order
    ask: {slots: [{name: count, type: integer}, {name: size, options: [2, 1], type: integer}, {name: colour, options: [dark red, light red, blue]}]}
  - {name: Save, tool: {name: data_table.insert, approval: true, args: {table: t, data: "{{Order}}"}}}
output: "{{Save.data}}"
`)
	said := p.shell(`printf '\357\273\277many\r\n3\r\n\r\n1\ngreen\nred\n2\nyes but\nedit {"table":1}\nyes\n' | agentstep chat order.yaml 2>&1`)
	for _, want := range []string{"I need a whole number.", `Nothing matches "green".`, "Which one do you mean?\n1. dark red\n2. light red\n>", "value.table", `"size": 1`, `"colour": "light red"`} {
		assert.Contains(t, said, want)
	}
	assert.Contains(t, p.expect(3, "chat", "order.yaml").stderr, "runs resume")
}

func TestCheckGivesAdvice(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.write("agentstep.yaml", "providers: {m: {type: scripted, script: [{text: x}]}}\nroles: {r@1: {instructions: a}, r@2: {instructions: b}}\n")
	const flow = `name: f
steps:
  - {name: Q, ask: {slots: [{name: a}]}}
  - {name: A, agent: {prompt: Go., role: r@1, outputSchema: {type: object}}}
  - {name: B, agent: {prompt: Go., maxIterations: 5}}
  - {name: M, transform: {mapper: {MAP(): {converter: item, items: {SORT(): {key: item, items: {FILTER(): {items: {FLATTEN(): [input]}}}}}}}}}
  - {name: T, tool: {name: data_table.insert, args: {table: t, data: {}}}}
  - {name: U, tool: {name: list_files}}
`
	names := []string{"stale-role", "open-schema", "idle-rounds", "deep-mapper", "unguarded-write", "action-chain"}
	p.write("f.yaml", flow)
	advice := p.expect(0, "check", "f.yaml").stderr
	assert.Equal(t, len(names), strings.Count(advice, "advice: f.yaml:"), advice)
	for _, name := range names {
		assert.Contains(t, advice, name)
	}
	p.write("f.yaml", flow+"ignore: ["+strings.Join(names, ", ")+"]\n")
	assert.Empty(t, p.expect(0, "check", "f.yaml").stderr)
	p.write("f.yaml", flow+"triggers: {schedules: [{cron: '@daily'}]}\n")
	assert.Contains(t, p.expect(2, "check", "f.yaml").stderr, "nobody is there to answer")
}
