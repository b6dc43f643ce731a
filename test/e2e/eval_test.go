package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
)

const totalFlow = `name: total
steps:
  - name: Read
    agent:
      prompt: "{{input.text}}"
      outputSchema: [{name: total, type: number}]
      requiredConfidence: HIGH
      confidence: {signals: [grounding]%s}
`

// newEvalProject has a model that always says 7, and a better one. Of each five items, the first
// model gets three right, invents one total, and picks one wrongly.
func newEvalProject(t *testing.T, items int) (p *project, dataset string) {
	p = &project{t: t, dir: t.TempDir()}
	p.write("agentstep.yaml", `providers:
  seven: {type: scripted, script: [{answer: {total: 7}}]}
  better: {type: scripted, model: better, script: [{when: Total 8, answer: {total: 8}}, {answer: {total: 7}}]}
models: {chat: seven}
`)
	p.write("total.yaml", fmt.Sprintf(totalFlow, ""))
	for i := range items {
		text := []string{"Total 7", "Total 7", "Total 7", "Total 8", "Cash 7 Total 8"}[i%5]
		dataset += fmt.Sprintf(`{"input":{"text":"Größe %d. %s"},"expected":{"total":"%s.00"}}`+"\n", 1000+i, text, text[len(text)-1:])
	}
	p.write("items.jsonl", dataset)
	return p, dataset
}

func (p *project) json(status int, args ...string) gjson.Result {
	p.t.Helper()
	return gjson.Parse(p.expect(status, append(args, "--json")...).stdout)
}

func TestEvalReportsComparesAndRunsNothingTwice(t *testing.T) {
	t.Parallel()
	p, dataset := newEvalProject(t, 20)
	eval := func(status int, more ...string) gjson.Result {
		return p.json(status, append([]string{"eval", "total.yaml", "items.jsonl"}, more...)...)
	}
	report := eval(0)
	assert.Equal(t, `[0.6,[{"field":"total","count":20,"right":12}],1,16,4]`, report.Get("candidates.0.[accuracy,fields,scores.0.auroc,scores.0.levels.2.passed,scores.0.levels.2.wrong]").Raw)
	assert.Equal(t, report.Raw, p.read("eval/report.json"))

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(dataset, "\n", "\r\n"))
	require.NoError(t, err)
	for _, saved := range []string{utf16, "\uFEFF" + dataset + "\n \n"} {
		p.write("items.jsonl", saved)
		assert.Equal(t, report.Raw, eval(0, "--retry-failed").Raw, "the same runs")
	}
	eval(0, "--min-accuracy", "0.6", "--max-error", "0.25", "--min-coverage", "0.8")
	assert.Len(t, eval(1, "--min-accuracy", "0.61", "--max-error", "0.24", "--min-coverage", "0.81").Get("failures").Array(), 3)
	assert.Equal(t, `[0,8,0.0078,1]`, eval(1, "--against-model", "better").Get("[better,worse,pValue,candidates.1.accuracy]").Raw)
	assert.EqualValues(t, 8, eval(0, "--model", "better", "--against", "total.yaml").Get("better").Int())

	p.write("total.yaml", fmt.Sprintf(totalFlow, ", review: true"))
	for range 2 {
		reviewed := eval(0).Get("candidates.0")
		assert.NotEqual(t, report.Get("candidates.0.items.0.run").Str, reviewed.Get("items.0.run").Str, "a changed flow is run afresh")
		assert.Equal(t, report.Get("candidates.0.scores").Raw, reviewed.Get("scores").Raw)
	}
	assert.Empty(t, p.json(0, "runs", "list", "--state", "waiting").Get("runs").Array())
}

func TestCalibrationHoldsUntilThePromptOrTheModelChanges(t *testing.T) {
	t.Parallel()
	p, _ := newEvalProject(t, 400)
	confidence := func(status int, text string) string {
		return p.json(status, "run", "total.yaml", "--input", `{"text":"`+text+`"}`).Get("steps.Read.confidence.[level,calibrated]").Raw
	}
	p.expect(0, "eval", "total.yaml", "items.jsonl", "--calibrate", "--dry-run")
	assert.Equal(t, `["HIGH",false]`, confidence(0, "Cash 7 Total 8"))
	fitted := p.json(0, "eval", "total.yaml", "items.jsonl", "--calibrate").Get("calibrations.0")
	assert.Less(t, fitted.Get("scores.0.levels.2.errorBound").Num, 0.05)
	assert.Equal(t, `["LOW",true]`, confidence(1, "Cash 7 Total 8"))
	assert.Equal(t, `["HIGH",true]`, confidence(0, "Total 7"))

	assert.Equal(t, fitted.Get("scores.0.levels.2.passed").Int(), p.json(0, "eval", "total.yaml", "items.jsonl").Get("candidates.0.scores.0.levels.2.passed").Int(), "only the held-out half counts")
	p.write("run.json", p.expect(0, "runs", "export", p.json(0, "run", "total.yaml", "--input", `{"text":"Total 7"}`).Get("id").Str).stdout)
	p.expect(0, "test", "--flow", "total.yaml", "run.json")

	flow := p.read("total.yaml")
	p.write("total.yaml", strings.Replace(flow, "HIGH", "MED", 1))
	assert.Equal(t, `["HIGH",true]`, confidence(0, "Total 7"))
	p.write("total.yaml", strings.Replace(flow, "{{input", "Read {{input", 1))
	assert.Equal(t, `["HIGH",false]`, confidence(0, "Total 7"))
	p.write("total.yaml", flow)
	p.write("agentstep.yaml", strings.Replace(p.read("agentstep.yaml"), "chat: seven", "chat: better", 1))
	assert.Equal(t, `["HIGH",false]`, confidence(0, "Total 7"))
}

func TestLabelledRunsAreADataset(t *testing.T) {
	t.Parallel()
	p, _ := newEvalProject(t, 1)
	assert.Contains(t, p.expect(2, "eval", "total.yaml", "--labelled").stderr, "no labelled answers")
	p.expect(0, "label", p.json(0, "run", "total.yaml", "--input", `{"text":"7"}`).Get("id").Str, "--confirm")
	id := p.json(1, "run", "total.yaml", "--input", `{"text":"Total 8"}`).Get("id").Str
	p.expect(2, "label", id)
	assert.Equal(t, id+" corrected\n", p.expect(0, "label", id, "--value", `{"total":8}`).stdout)
	assert.Equal(t, `[0.5,1]`, p.json(0, "eval", "total.yaml", "--labelled", "--against-model", "better").Get("candidates.#.accuracy").Raw)
	assert.Contains(t, p.expect(1, "calibrate", "total").stdout, "48 more")
}

func TestEvalRefusesWhatItCannotMeasure(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	p.write("total.yaml", fmt.Sprintf(totalFlow, ""))
	const good = `{"input":{"text":"7"},"expected":{"total":"<script>alert(1)</script>"}}` + "\n"
	for dataset, want := range map[string]string{
		"": "is empty", "[" + good + "]": `one JSON value; expected a file with {"input"`, good + `{"input":`: "line 2", good + `{"input":{},"expect":1}`: `line 2: it has nothing under "expected"`,
		`{"files":{"a":"gone.pdf"},"expected":1}`: "gone.pdf",
	} {
		p.write("items.jsonl", dataset)
		assert.Contains(t, p.expect(2, "eval", "total.yaml", "items.jsonl").stderr, want)
	}
	p.write("items.jsonl", good)
	for args, want := range map[string]string{"bill": "--allow-writes", "total.yaml --step Raed": `"Read"`, "total.yaml --ignore totl": `"total"`, "total.yaml --min-accuracy 90": "from 0 to 1", "total.yaml --against total.yaml": "same"} {
		assert.Contains(t, p.expect(2, append([]string{"eval"}, append(strings.Fields(args), "items.jsonl")...)...).stderr, want)
	}
	assert.Empty(t, w.model.seen())

	assert.Contains(t, p.expect(1, "eval", "total.yaml", "items.jsonl").stderr, "could not be run")
	w.model.script(says(`{"total":7}`))
	p.expect(0, "eval", "total.yaml", "items.jsonl", "--retry-failed")
	assert.Contains(t, p.read("eval/report.html"), "&lt;script&gt;")
	assert.NotContains(t, p.read("eval/report.html"), "<script")
}

func TestEvalStoresTheFilesOfADataset(t *testing.T) {
	t.Parallel()
	p, _ := newEvalProject(t, 1)
	p.write("total.yaml", strings.Replace(p.read("total.yaml"), `"{{input.text}}"`, "Read.\n      documents: [{file: \"{{input.bill}}\"}]", 1))
	p.write("set/a.txt", "Total 7")
	p.write("set/items.jsonl", `{"files":{"bill":"a.txt"},"expected":{"total":7,"note":"x"}}`)
	p.expect(0, "eval", "total.yaml", "set/items.jsonl", "--ignore", "note", "--min-accuracy", "1", "--min-coverage", "1")
}
