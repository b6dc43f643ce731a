package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A mock call has 60 fresh, 40 cached and 10 output tokens: $0.00114 at this price.
const priced = `"model":"mock","price":{"input":10,"cachedInput":1,"output":50}`

func TestABudgetIsCheckedBeforeEachCall(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.provider(priced)
		w.tool("pay", "write", "", answers("1"))
		for _, budget := range []string{`{"tokens":220}`, `{"usd":0.002}`, `{"usd":1,"tokens":111}`} {
			sent := len(w.toolCalls())
			run := w.run(allTools+`,"onLimit":"continue","budget":`+budget, calls("pay", `{"n":1}`), calls("pay", `{"n":2}`), says("Never."))
			assert.Contains(t, failed(t, run, "BUDGET_EXCEEDED"), "the step has")
			assert.Equal(t, `{"usd":0.00228,"complete":true}`, run.Get("cost").Raw)
			assert.Equal(t, []int{2, sent + 1}, []int{len(w.model.seen()), len(w.toolCalls())})
		}
		assert.Contains(t, succeeded(t, w.run(`"budget":{"tokens":50}`, says("Done."))).Get("warnings.0").Str, "110 tokens of its budget of 50")

		assert.Contains(t, failed(t, w.post("/v1/agents:run", `{"step":{"model":"@","prompt":%q,"budget":{"tokens":100}}}`, strings.Repeat("a b ", 1000)), "BUDGET_EXCEEDED"), "does not fit")

		const step = `"agent":{"model":"@","prompt":"Go.",` + noteSchema + `}`
		w.apply(`{"flows":[{"name":"@","budget":{"tokens":200},"steps":[{"name":"A",%s},{"name":"B",%[1]s}]}]}`, step)
		w.model.script(says("not JSON"), says(`{"note":"repaired"}`), says(`{"note":"never"}`))
		run := w.post("/v1/flows/@:run", `{}`)
		assert.Equal(t, "the flow has used 220 tokens of its budget of 200", failed(t, run, "BUDGET_EXCEEDED"))
		assert.Equal(t, "B 0.00228", run.Get("error.step").Str+" "+run.Get("steps.A.cost.usd").Raw)
	})
}

func TestACapRefusesWhatItCannotCount(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		assert.Equal(t, `{"usd":0,"complete":false}`, w.run("", says("Done.")).Get("cost").Raw)
		w.model.script()
		assert.Contains(t, w.refused(400, "POST", "/v1/agents:run", `{"step":{"model":"@","prompt":"Go.","budget":{"usd":1}}}`), "no known price")
		assert.Contains(t, w.refused(400, "POST", "/v1/flows", `{"name":"@","budget":{"usd":1},"steps":[{"name":"A","agent":{"model":"@","prompt":"Go."}}]}`), "no known price")
		w.router(chat, priced).script(says("Done."))
		succeeded(t, w.route(`"budget":{"usd":1}`))
		assert.Empty(t, w.model.seen())

		uncounted := reply{raw: answers(`{"choices":[{"message":{"content":""},"finish_reason":"stop"}]}`)}
		assert.Contains(t, failed(t, w.run(`"budget":{"tokens":1000}`, uncounted, uncounted), "BUDGET_EXCEEDED"), "does not count tokens")
	})
}

func TestBuiltInPrices(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), chat, false)
	w.provider(`"model":"gpt-5.6-sol"`)
	// $4, $0.40, $5 and $20 for a million, and past 272,000 twice as much in and half as much again out.
	for prompt, want := range map[int]string{272_000: "0.758", 272_001: "1.506008"} {
		used := fmt.Sprintf(`{"prompt_tokens":%d,"prompt_tokens_details":{"cached_tokens":100000,"cache_write_tokens":10000},"completion_tokens":1000}`, prompt)
		run := w.run("", reply{raw: answers(`{"choices":[{"message":{"content":"Done."},"finish_reason":"stop"}],"usage":` + used + `}`)})
		assert.Equal(t, want, run.Get("cost.usd").Raw)
	}
	assert.NotEmpty(t, w.get("/v1/prices").Get(`prices.gpt-5\.6-sol.asOf`).Str)
}

func TestRunsShareAPrefixThatAnthropicIsToldToCache(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("b", "read", "", answers("1"))
		w.tool("a", "read", "", answers("1"))
		var prefixes []string
		for _, input := range []string{"FIRST", "SECOND"} {
			w.model.script(calls("a", "{}"), says(`{"note":"ok"}`))
			succeeded(t, w.post("/v1/agents:run", `{"input":%q,"step":{"model":"@","systemPrompt":"Rules.","prompt":"{{input}}",%s,%s}}`, input, allTools, noteSchema))
			for _, request := range w.model.seen() {
				prefix, _, _ := strings.Cut(request.Raw, input)
				prefixes = append(prefixes, prefix)
				marks := request.Get("[system.0.cache_control.type,cache_control.type]").Raw
				assert.Equal(t, w.model.wire == anthropic, marks == `["ephemeral","ephemeral"]`)
			}
		}
		assert.Len(t, slices.Compact(prefixes), 1)
		assert.Contains(t, prefixes[0], "Rules.")
		succeeded(t, w.run(`"systemPrompt":"{{input}}"`, says("Once.")))
		assert.NotContains(t, w.model.seen()[0].Raw, "cache_control")
	})
}

func TestStorageGrowsWithWhatIsSaidAndNotWithItsRepeats(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[0]), chat, true)
	w.tool("find", "read", "", answers(quote(strings.Repeat("r", 5000))))
	w.model.script(append(slices.Repeat([]reply{calls("find", "{}")}, 49), says("Done."))...)
	w.model.repeat = true
	run := w.post("/v1/agents:run", `{"input":%q,"step":{"model":"@","prompt":"{{input}}","maxIterations":50,%s}}`, strings.Repeat("p", 400_000), allTools)
	assert.Equal(t, int64(50), succeeded(t, run).Get("iterations").Int())
	w.by["agent"].stop(syscall.SIGTERM)
	stored, err := os.Stat(filepath.Join(w.data, "runs.db"))
	require.NoError(t, err)
	assert.NoFileExists(t, filepath.Join(w.data, "runs.db-wal"))
	assert.InDelta(t, 1_150_000, stored.Size(), 150_000)
}
