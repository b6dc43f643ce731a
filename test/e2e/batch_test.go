package e2e_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
)

const readFlow = `name: read
steps:
  - name: Read
    agent: {prompt: Go., documents: [{file: "{{input.bill}}"}], outputSchema: [{name: vendor}, {name: total, type: number}]}
`

func (p *project) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	require.NoError(p.t, err)
	return string(text)
}

func TestRunAttachesAFile(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	p.write("read.yaml", readFlow)
	p.write("a,b.txt", "Total 1")
	for _, flag := range []string{"bill=a,b.txt", "a,b.txt"} {
		w.model.script(says(`{"vendor":"A","total":1}`))
		p.expect(0, "run", "read.yaml", "--file", flag)
		assert.Contains(t, w.prompt(), "Total 1")
	}
	assert.Contains(t, p.expect(2, "run", "read.yaml", "--file", "bil=a,b.txt").stderr, "no step reads this file")
	assert.Contains(t, p.expect(2, "run", "read.yaml", "--file", "bill=gone.pdf").stderr, "no such file")
	id := strings.TrimSpace(p.expect(0, "files", "put", "a,b.txt").stdout)
	p.expect(0, "files", "get", id, "--out", "copy")
	assert.Equal(t, "Total 1", p.read("copy"))
}

func TestABatchGoesOnWhereItWasKilled(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	p.write("read.yaml", readFlow)
	for _, name := range []string{"a.txt", "b.txt", "c.txt", "sub/é.txt", ".DS_Store"} {
		p.write("in/"+name, "text of "+name)
	}
	p.write("in/empty.pdf", "")
	held := newGate()
	command := []string{"batch", "read.yaml", "in", "--out", "in/out.csv", "--concurrency", "1"}
	w.model.script(says(`{"vendor":"=cmd|calc","total":-20.00}`), reply{refusal: "No."}, reply{gate: &held})
	killed, wait := p.begin(command...)
	await(t, held.reached)
	require.NoError(t, killed.Kill())
	wait()

	w.model.script(says(`{"vendor":"C","total":3}`), says(`{"vendor":"É","total":1250.10}`))
	assert.Contains(t, p.expect(1, command...).stderr, "3 succeeded, 2 failed, 0 waiting, 0 left")
	assert.Len(t, w.model.seen(), 2)
	assert.Regexp(t, "^\uFEFFitem,vendor,total,run.state,.*\na.txt,'=cmd\\|calc,-20.00,succeeded,.*,110,0.0015\nb.txt,,,failed,REFUSED.*\nc.txt,C,3,.*\n"+
		"empty.pdf,,,failed,.*is empty.*\nsub/é.txt,É,1250.10,.*\n$", p.read("in/out.csv"))

	require.NoError(t, errors.Join(os.Remove(filepath.Join(p.dir, "in/empty.pdf")), os.Remove(filepath.Join(p.dir, "in/c.txt"))))
	require.NoError(t, os.Rename(filepath.Join(p.dir, "in/sub/é.txt"), filepath.Join(p.dir, "in/renamed.txt")))
	p.write("in/a.txt", "corrected")
	w.model.script(says(`{"vendor":"A","total":1}`), says(`{"vendor":"B","total":2}`))
	p.expect(0, append(command, "--retry-failed")...)
	assert.Regexp(t, "^.*\na.txt,A,1,.*\nb.txt,B,2,.*\nrenamed.txt,É,.*\n$", p.read("in/out.csv"))
	assert.Regexp(t, "^.*\na.txt,'=cmd.*\nc.txt,C,3,.*\n$", p.read("in/out.earlier.csv"))

	p.write("other/a.txt", "another month")
	assert.Contains(t, p.expect(2, "batch", "read.yaml", "other", "--out", "in/out.csv").stderr, "was made from in")
	assert.Contains(t, p.expect(2, append(command, "--data", "elsewhere")...).stderr, "another data folder")
	assert.Contains(t, p.expect(2, append(command, "--input", `{"a":1}`)...).stderr, "another --input")
	p.write("read.yaml", strings.Replace(readFlow, "Go.", "Go on.", 1))
	assert.Contains(t, p.expect(0, command...).stderr, "3 of those ran on an earlier form")

	p.write("mine.csv", "precious")
	assert.Contains(t, p.expect(2, "batch", "read.yaml", "in", "--out", "mine.csv").stderr, "exists")
	assert.Equal(t, "precious", p.read("mine.csv"))
}

func TestABatchOfLinesAndOfTexts(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	w.model.script(says(`{"total":1250.10}`))
	w.model.repeat = true
	p.write("in.jsonl", "\uFEFF{\"text\":\"a\"}\r\n\r\n{\"text\":7}\r\n{oops\r\n{\"text\":\"a\"}")
	p.expect(1, "batch", "bill", "in.jsonl", "--out", "out.jsonl")
	rows := gjson.Get(p.read("out.jsonl"), "..#.[item,output.total,error.reason]").Raw
	assert.Equal(t, `[["line 1",1250.10],["line 3","INPUT_ERROR"],["line 4","INPUT_ERROR"],["line 5",1250.10]]`, rows)
	assert.Len(t, gjson.Get(p.expect(0, "runs", "list", "--json").stdout, "runs").Array(), 2)

	p.write("in.jsonl", "{\"text\":\"new\"}\n{\"text\":\"a\"}\n{\"text\":\"b\"}\n\n{\"text\":\"a\"}")
	assert.Contains(t, p.expect(0, "batch", "bill@1", "in.jsonl", "--out", "out.jsonl").stderr, "2 of these are from before")
	assert.Equal(t, `["line 1","line 2","line 3","line 5"]`, gjson.Get(p.read("out.jsonl"), "..#.item").Raw)

	p.write("texts/a.txt", "Total 1")
	p.expect(0, "batch", "bill", "texts", "--out", "texts.jsonl")
	p.write("bad.yaml", "name: bad\nsteps: [{name: A, agent: {model: nope, prompt: x}}]")
	assert.Contains(t, p.expect(2, "batch", "bad.yaml", "in.jsonl", "--out", "bad.csv").stderr, "bad.yaml:2: ")
}

func TestABatchFindsARunThatWasDecidedAfterTheFlowChanged(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	w.api.HandleFunc("/pay", answersWith(http.StatusBadGateway, ""))
	const flow = `{name: pay, steps: [{name: Pay, tool: {name: erp.pay, args: {amount: "{{input}}"}}}]}`
	p.write("pay.yaml", flow)
	p.write("in.jsonl", "1")
	p.expect(3, "batch", "pay.yaml", "in.jsonl", "--out", "out.jsonl")
	row := gjson.Parse(p.read("out.jsonl"))
	p.expect(0, "runs", "resume", row.Get("id").Str, row.Get("pending.0.id").Str, "answer", "--value", `"paid"`)
	p.write("pay.yaml", strings.Replace(flow, "name: pay,", "name: pay, description: Changed.,", 1))
	p.expect(0, "batch", "pay.yaml", "in.jsonl", "--out", "out.jsonl")
	assert.Equal(t, "paid", gjson.Get(p.read("out.jsonl"), "output").Str)
	assert.Len(t, w.toolCalls(), 1)
}

func TestABatchStopsWhenEveryItemMeetsTheSameOutage(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	p.write("in.jsonl", strings.Repeat(`{"text":"a"}`+"\n", 20))
	assert.Contains(t, p.expect(1, "batch", "bill", "in.jsonl", "--out", "out.csv", "--concurrency", "1").stderr, "5 items in a row")
	assert.Len(t, w.model.seen(), 5)
}

func TestFilesAsPeopleSaveThemGiveTheSameRequest(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	clean := map[string]string{
		"agentstep.yaml": p.read("agentstep.yaml") + "roles:\n  ap-clerk:\n    instructions: |\n      Prüfe 請求書.\n      Be brief.\n",
		"f.yaml": "name: Prüfung\nsteps:\n  - name: Größe\n    agent:\n      role: ap-clerk\n      onMissing: keep\n      inputs: [{name: Regeln, file: rules.txt}]\n" +
			"      prompt: |\n        {{#each input.lines}}\n        - {{this}}\n        {{/each}}\n        {{gone}}\n",
		"in.json": "{\n\"lines\": [\"é\", 1.50]\n}\n", "rules.txt": "один\ndva\n",
	}
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	var requests []string
	for _, save := range []func(string) string{
		func(text string) string { return text },
		func(text string) string {
			return "\uFEFF" + strings.NewReplacer("\n", "\r\n", "keep", "KEEP", "openai-compatible", "OpenAI_Compatible").Replace(text)
		},
		func(text string) string {
			encoded, _ := utf16.NewEncoder().String(text)
			return encoded
		},
	} {
		for name, text := range clean {
			p.write(name, save(text))
		}
		w.model.script(says("Done."))
		p.expect(0, "run", "f.yaml", "--input", "@in.json")
		requests = append(requests, w.model.seen()[0].Raw)
	}
	assert.Len(t, slices.Compact(requests), 1)
	assert.Equal(t, "- é\n- 1.50\n{{gone}}\n\n\n## Input Data\n\n### Regeln\nодин\ndva\n", w.prompt())
}
