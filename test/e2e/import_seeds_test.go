package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/test/mock"
)

// These tests run the examples in the five systems' own documentation, which is not ours to copy.

func seedPage(t *testing.T, system string) string {
	t.Helper()
	shared := os.Getenv("AGENTSTEP_SHARED")
	if shared == "" {
		t.Skip("set AGENTSTEP_SHARED to a folder with seeds/ to run the other systems' own examples")
	}
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join(shared, "seeds", system+"-*"))
	require.Len(t, paths, 1)
	page, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	return string(page)
}

// examples returns a pattern's matches, or its one group's, and fails if the page has more or fewer.
func examples(t *testing.T, page, pattern string, count int) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, match[len(match)-1])
	}
	require.Len(t, found, count)
	return found
}

func (w *world) offered() (names []string) {
	for _, name := range w.model.seen()[0].Get("tools.#.function.name").Array() {
		names = append(names, name.Str)
	}
	return names
}

func (w *world) system() string { return w.model.seen()[0].Get("messages.0.content").Str }

func uses(tool, arguments string) reply { return reply{calls: []call{{"c1", tool, arguments}}} }

func TestLoopfoursOwnExample(t *testing.T) {
	page := seedPage(t, "loopfour")
	source := examples(t, page, `(?ms)^\{$.*?^\}$`, 1)[0]
	total := examples(t, page, `\{\{steps\.\w+\.structured\.\w+\}\}`, 1)[0]
	w := newWorld(t, ownStack(t, topologies[0]), anthropic, false)
	agent := gjson.Get(source, "steps.1.config")
	w.provider(fmt.Sprintf(`"model":%s,"stream":false`, agent.Get("model").Raw))
	w.tool("post", "write", "", answers(`"posted"`))
	var members []string
	for _, field := range agent.Get("outputSchema.required").Array() {
		members = append(members, field.Raw+":"+map[string]string{"string": `"x"`, "number": "1250.10"}[agent.Get("outputSchema.properties."+field.Str+".type").Str])
	}
	answer := "{" + strings.Join(members, ",") + "}"
	input := fmt.Sprintf(`{%s:%q}`, gjson.Get(source, "inputSchema.required.0").Raw, w.upload("bill.pdf", mock.PDF(t, 0, "Total 1250.10")))

	flow := w.imported("loopfour", source)
	w.model.script(says(answer))
	output := succeeded(t, flow.run(input))
	assert.Equal(t, answer, output.Get("structured").Raw)
	_, outputs, _ := strings.Cut(page, "\nOutput\n")
	for _, field := range examples(t, outputs, `(?m)^(\w+?)(?:object|string|number)[A-Z]`, 8) {
		assert.True(t, output.Get(field).Exists(), field)
	}
	assert.Equal(t, "document application/pdf", w.firstMessage().Get("0.type").Str+" "+w.firstMessage().Get("0.source.media_type").Str)
	assert.Equal(t, agent.Get("prompt").Str, w.prompt())
	assert.Contains(t, w.model.seen()[0].Get("system").Raw, agent.Get("systemPrompt").Str)
	w.model.script(says("{}"), says(answer))
	failed(t, flow.run(input), "SCHEMA_MISMATCH")

	end := strings.LastIndex(source, "]")
	w.model.script(says(answer))
	succeeded(t, w.imported("loopfour", source[:end]+w.fill(`,{"id":"post","type":"action","action":"@.post","config":{"sum":%q}}`, total)+source[end:]).run(input))
	assert.Equal(t, []string{`{"sum":1250.10}`}, w.bodies())
}

func TestGraphsOwnExample(t *testing.T) {
	blocks := examples(t, seedPage(t, "graph"), "(?ms)^```\\w+ [^\n]*\n(.*?)^```", 2)
	want := gjson.Parse(blocks[1]).Get("@ugly")
	w := newImportWorld(t)
	tool := want.Get("tools_called.0.tool").Str
	w.named(strings.Replace(tool, "__", ".", 1), "[]")
	flow := w.imported("graph", blocks[0])
	input := fmt.Sprintf(`{"prompt":"Sort {{these}}.","outputSchema":{"type":"object","required":%s}}`, want.Get("output.@keys").Raw)
	w.model.script(uses(tool, "{}"), says("{}"), says(want.Get("output").Raw))
	assert.Equal(t, want.Raw, succeeded(t, flow.run(input)).Raw)
	assert.Equal(t, "Sort {{these}}.", w.promptOf(0))
	assert.Contains(t, w.offered(), tool)

	w.model.script(repeated(9, uses(tool, "{}"))...)
	assert.Equal(t, `[false,8,null]`, succeeded(t, flow.run(input)).Get("[final,iterations,output]").Raw)
}

func TestServFlowsOwnExamples(t *testing.T) {
	page := seedPage(t, "servflow")
	blocks := examples(t, page, `(?m)^(?:actions|toolConfigs):\n(?:(?: .*)?\n)+`, 10)
	w := newImportWorld(t)
	// after returns what follows each use of a key in a block.
	after := func(block, key string) (values []string) {
		for _, match := range regexp.MustCompile(`(?m)\b`+key+`: "?(.*?)"?$`).FindAllStringSubmatch(block, -1) {
			values = append(values, match[1])
		}
		return values
	}
	// run gives each param a value that names it, and expects the model to be given them all.
	run := func(source, moreInput string, replies ...reply) gjson.Result {
		t.Helper()
		input := `{"unused":0`
		for _, param := range regexp.MustCompile(`param \\?"(\w+)`).FindAllStringSubmatch(source, -1) {
			input += fmt.Sprintf(`,%q:"<%[1]s>"`, param[1])
		}
		w.model.script(append(replies, says("The reply."))...)
		output := succeeded(t, w.imported("servflow", source).run(input+lead(moreInput)+"}"))
		assert.Regexp(t, `<\w+>`, w.promptOf(0))
		assert.NotContains(t, w.model.seen()[0].Raw, "{{")
		return output
	}
	inAgent := func(tools string) string {
		return "actions:\n  lead:\n    type: agent\n    config:\n      providerID: 2\n      userPrompt: '{{ param \"q\" }}'\n" + regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(tools, "      $1")
	}
	echo := func(ids ...string) {
		for _, id := range ids {
			w.post("/v1/flows", "%s", w.imported("servflow", fmt.Sprintf("id: %s\nactions: {a: {type: static, config: {return: '%[1]s %s {{ input \"tenant\" }}'}}}",
				id, examples(t, page, `\{\{ input "\w+" \}\}`, 1)[0])).json)
		}
	}

	assert.Equal(t, `"The reply."`, run(blocks[0], "").Raw)
	assert.Contains(t, w.system(), after(blocks[0], "systemPrompt")[0])
	assert.Empty(t, w.offered())

	assert.Equal(t, quote(`{"a":1}`), run(blocks[1], "", says(`{"a":1}`)).Raw, "a reply stays text")

	run(blocks[2], "", uses("write_file", `{"path":"notes.md","content":"kept"}`))
	assert.ElementsMatch(t, []string{"read_file", "write_file", "list_files"}, w.offered())
	run(blocks[2], "", uses("read_file", `{"path":"notes.md"}`))
	assert.Equal(t, []string{"kept"}, w.results())

	listed := examples(t, blocks[3], `(?m)- (\w+)$`, 2)
	server := newMockMCP(t, map[string]string{listed[0]: textResult("3 rows"), listed[1]: textResult(""), "unlisted": textResult("")})
	w.apply(`{"connections":{"db":{"service":"mcp_example_com","default":true,"mcp":{"endpoint":%q}}}}`, server.url)
	run(blocks[3], "", uses("mcp_example_com__"+listed[0], "{}"))
	assert.Len(t, w.offered(), 2)
	assert.Equal(t, []string{"3 rows"}, w.results())

	ids, tools := after(blocks[8], "id"), after(blocks[8], "name")
	echo(ids...)
	run(blocks[4], "", uses(tools[0], `{"user_id":7,"tenant":"other"}`))
	assert.Equal(t, []string{ids[0] + " 7 <tenant>"}, w.results())

	delegate := fmt.Sprintf("  %s: {type: agent, config: {providerID: 2, userPrompt: Shorten it.}}\n", after(blocks[5], "id")[0])
	run(inAgent(blocks[5])+delegate, "", uses(after(blocks[5], "name")[0], `{"document":"Long."}`), says("Short."))
	assert.Regexp(t, `(?s)^Shorten it\..*Long\.`, w.promptOf(1))
	assert.Equal(t, []string{"Short."}, w.results())

	w.named(after(blocks[6], "value")[0]+"."+after(blocks[6], "type")[1], `"posted"`)
	run(inAgent(blocks[6]), `"github":{"repo":"a/b","pr_number":12}`, uses(after(blocks[6], "name")[0], `{"body":"Fine.","repo":"c/d"}`))
	assert.Equal(t, []string{`{"repo":"a/b","pr_number":12,"body":"Fine."}`}, w.bodies())

	w.api.HandleFunc("POST /collections/"+after(blocks[7], "collection")[0]+"/points/query",
		answers(`{"result":{"points":[{"id":1,"score":0.9,"payload":{"content":"One."}},{"id":2,"score":0.5,"payload":{"content":"Two."}}]}}`))
	w.post("/v1/connections", `{"name":%q,"service":"vectors","qdrant":%q}`, after(blocks[7], "integration")[0], w.url)
	assert.Equal(t, `"The reply."`, run(blocks[7], `"query_embedding":[1,0.5]`).Raw)
	assert.Equal(t, `[[1,0.5],5]`, gjson.Get(w.bodies()[1], "[query,limit]").Raw)
	assert.Contains(t, w.system(), ":\n\n- One.\n\n- Two.")

	run(blocks[8], "", reply{calls: []call{{"c1", tools[0], `{"user_id":7}`}, {"c2", tools[1], `{"status":"on"}`}}})
	assert.Equal(t, []string{ids[0] + " 7 ", ids[1] + "  "}, w.results())

	w.named("mail.send", `"sent"`)
	reference := strings.Replace(examples(t, page, `(?m)^\{\{ \.\w+ \}\}`, 1)[0], "step_id", examples(t, blocks[9], `(?m)^  (\w+):$`, 1)[0], 1)
	sender := fmt.Sprintf("  %s: {type: send, config: {integration: mail, text: %q}}\n", strings.TrimPrefix(after(blocks[9], "next")[0], "action."), reference)
	assert.Equal(t, `"sent"`, run(blocks[9]+sender, "").Raw)
	assert.Regexp(t, `^(.*: <\w+>\n){3}$`, w.promptOf(0))
	assert.Equal(t, `{"text":"The reply."}`, w.bodies()[2])
}

// numberedBlocks returns the code of a page that has each line's number on the line before it.
func numberedBlocks(page string) (blocks []string) {
	lines := strings.Split(page, "\n")
	for i := 0; i < len(lines); i++ {
		var block string
		for n := 1; i+1 < len(lines) && lines[i] == strconv.Itoa(n); n++ {
			if i++; lines[i] != strconv.Itoa(n+1) {
				block, i = block+lines[i], i+1
			}
			block += "\n"
		}
		if block != "" {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func TestMoveworksOwnExamples(t *testing.T) {
	blocks := numberedBlocks(seedPage(t, "moveworks"))
	require.Len(t, blocks, 10)
	w := newWorld(t, ownStack(t, topologies[0]), chat, false)
	w.ok(http.MethodDelete, "/v1/providers/"+w.name, "") // so that a reply is the value that was asked for
	actions := func(block string, count int) []string { return examples(t, block, `action_name: ([\w.]+)`, count) }
	output := func(flow *importedFlow, input string) string { return succeeded(t, flow.run(input)).Raw }
	python := func(code string) *importedFlow { return w.importedFile("moveworks", "script.py", code) }

	inner := actions(blocks[0], 1)[0]
	w.post("/v1/flows", "%s", w.imported("moveworks", "return: {output_mapper: data.user_input_1 + data.user_input_2}", "--name", inner).json)
	run := w.say(w.say(w.imported("moveworks", blocks[0], "--flow", inner).run("{}"), "a"), "b")
	assert.Equal(t, `["KIND_APPROVAL",["a","b"]]`, run.Get("pending.0.[kind,arguments.@values]").Raw)
	assert.Equal(t, "ab", succeeded(t, w.decide(run, 0, approve)).Get("result").Str)

	w.named(actions(blocks[1], 2)[0], `["x","y"]`)
	w.named(actions(blocks[1], 2)[1], `7`)
	run = w.say(w.imported("moveworks", blocks[1]).run("{}"), "desk")
	assert.Len(t, w.bodies(), 1, "the second slot stands between the actions")
	run = w.say(run, "y")
	assert.Len(t, w.bodies(), 1, "and then the confirmation")
	assert.Equal(t, `["desk",["x","y"],"y",7]`, succeeded(t, w.decide(run, 0, approve)).Get("@values").Raw)
	assert.Equal(t, `[["desk"],["y"]]`, gjson.Get("["+strings.Join(w.bodies(), ",")+"]", "#.@values").Raw)

	const person = `{"first_name":"Ada","last_name":"King","name":"ada","raw_date":"2030-02-05T10:00:00Z"}`
	greeting := output(w.imported("moveworks", blocks[2]), person)
	assert.Equal(t, `["Hello, Ada King","ADA","2030-02-05"]`, gjson.Get(greeting, "@values").Raw)

	lookup := w.imported("moveworks", blocks[4])
	for state, want := range map[string]string{`2`: "In Progress", `"3"`: "Resolved", `9`: "Unknown"} {
		assert.Equal(t, `[9007199254740993,"`+want+`"]`, gjson.Get(output(lookup, `{"response":{"result":{"id":9007199254740993,"state":`+state+`}}}`), "@values").Raw)
	}

	const owner = `"assignee":{"first_name":"Ada","last_name":"King"}`
	const records = `{"records":[{"id":1,"name":"c","priority":5,"active":true,` + owner + `},{"id":2,"name":"off","priority":2,"active":false},{"id":5},
		{"id":3,"name":"a","priority":1,"active":true,` + owner + `},{"id":4,"name":"b","priority":2,"active":true,` + owner + `}]}`
	report := output(w.imported("moveworks", blocks[5]), `{"response":`+records+`}`)
	assert.Equal(t, `[["A","Low","Ada King"],["B","Medium","Ada King"],["C","Critical","Ada King"]]`, gjson.Get(report, "report.#.[title,severity,owner]").Raw)
	assert.Regexp(t, `^https://[\w.]+/3$`, gjson.Get(report, "report.0.link").Str)

	w.named(actions(blocks[7], 1)[0], `{"user_records":[{"user":{"record_id":"u1"}},{"user":{"record_id":"u2"}}]}`)
	w.api.HandleFunc("/notify", answers(`"ok"`))
	w.post("/v1/connections", `{"name":"chat","service":"notify","default":true,"baseUrl":"%s/notify"}`, w.url)
	notified := output(w.imported("moveworks", blocks[7]), `{"email_list":["a"],"message_text":"Hi {{you}}"}`)
	assert.Equal(t, `[["notify_result"],["notify_result"]]`, gjson.Get(notified, "notifications.#.@keys").Raw)
	assert.Equal(t, `[["u1","Hi {{you}}"],["u2","Hi {{you}}"]]`, gjson.Get("["+strings.Join(w.bodies()[3:], ",")+"]", "#.[recipient,text]").Raw)

	for i, action := range actions(blocks[8], 3) {
		w.named(action, strconv.Itoa(i))
	}
	router := w.imported("moveworks", blocks[8])
	for kind, want := range map[string][2]string{`"access"`: {"[0,null,null]", "u"}, `"hardware"`: {"[null,1,null]", "t"}, `"other"`: {"[null,null,2]", "d"}} {
		assert.Equal(t, want[0], gjson.Get(output(router, `{"request_type":`+kind+`,"user_id":"u","device_type":"t","description":"d"}`), "@values").Raw)
		assert.Equal(t, want[1], gjson.Get(w.bodies()[len(w.bodies())-1], "@values.0").Str)
	}

	assert.Equal(t, greeting, output(python(blocks[3]), person), "the page says that the script does what the mapper does")
	assert.Equal(t, report, output(python(blocks[6]), records))
	const helpers = "from datetime import date\nparse_date, format_date, thirty_days_ago = date.fromisoformat, str, date(2030, 1, 1)\n"
	admin := func(name, login string) string {
		return fmt.Sprintf(`{"name":%q,"email":"e","status":"active","roles":["admin"],"last_login":%q}`, name, login)
	}
	admins := output(python(helpers+blocks[9]), `{"users":[{},`+admin("recent", "2030-01-20")+","+admin("old", "2029-01-20")+","+admin("malformed", "soon")+"]}")
	assert.Equal(t, `["recent"]`, gjson.Get(admins, "@values.0.#.name").Raw)
}

// Dooap's templates and code are ours already, so they need no importer.
func TestDooapsOwnExamples(t *testing.T) {
	page := seedPage(t, "dooap")
	w := newImportWorld(t)
	blocks := examples(t, page, `(?m)(?:^[\w ]+:\s\{\{.*\}\}\n)+`, 4)
	prompts := examples(t, page, `(?ms)^Example:\n\n([^{]*?\.)\n\n[A-Z]\w+ (?:[A-Z]\w+|Values in Prompts)\n`, 2)
	values := func(text string) (found []string) {
		for line := range strings.Lines(text) {
			_, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
			found = append(found, value)
		}
		return found
	}
	ask := func(prompt, members, input, steps string) string {
		t.Helper()
		w.model.script(says("Done."))
		succeeded(t, w.post("/v1/agents:run", `{"step":{"prompt":%s%s},"input":%s,"steps":%s}`, quote(prompt), lead(members), input, steps))
		return w.prompt()
	}
	const input = `{"invoiceId":17,"dooapEventPayload":{"vendorName":"Acme"},"someValue":1,"someObject":{"nestedValue":2}}`
	const steps = `{"Read invoice OCR":"text","Match vendor":{"vendorId":"V7"},"Step Name":{"field":3}}`
	assert.Equal(t, []string{"17", "Acme", "text", "V7"}, values(ask(blocks[0], "", input, steps)))
	assert.Equal(t, `1 2 {"field":3} 3 3`, ask(strings.Join(examples(t, page, `(?m)^• (\{\{.*?\}\})`, 5), " "), "", input, steps))
	assert.Equal(t, strings.TrimSpace(blocks[0]), strings.TrimSpace(ask(blocks[0], `"onMissing":"keep"`, "{}", "{}")))

	defaults := examples(t, blocks[1], `\?\? "(.*)"`, 2)
	assert.Equal(t, defaults, values(ask(blocks[1], "", "{}", `{"Match vendor":{"vendorId":null}}`)))
	assert.Equal(t, []string{"", "V7"}, values(ask(blocks[1], "", `{"dooapEventPayload":{"vendorName":""}}`, steps)))
	assert.Equal(t, "<>", ask("<"+strings.Replace(examples(t, page, `\{\{\.\.\. \?\? ""\}\}`, 1)[0], "...", "input.x", 1)+">", "", "{}", "{}"))

	assigned := fmt.Sprintf(`"inputs":[{"name":%q,"value":"scanned"}]`, examples(t, blocks[2], `\{\{(.*)\}\}`, 1)[0])
	assert.Regexp(t, ":\nscanned\n$", ask(blocks[2], assigned, "{}", "{}"))
	assert.Regexp(t, "(?s)Input Data.*scanned", ask(prompts[1], assigned, "{}", "{}"))

	var fields []string
	for _, name := range examples(t, prompts[0], `(?m)^- (\w+):`, 3) {
		fields = append(fields, fmt.Sprintf(`{"name":%q}`, name))
	}
	for i, kind := range strings.Split(strings.Join(examples(t, page, `(?m)^• ([A-TV-Z][\w /]+?) for `, 5), " and "), " and ") {
		fields = append(fields, fmt.Sprintf(`{"name":"f%d","type":%q}`, i, kind))
	}
	const answer = `{"postingDecision":"review","reason":"unsure","vendorId":"V7","f0":"a","f1":1.50,"f2":2,"f3":true,"f4":["a"],"f5":[1]}`
	flow := func(schema string, replies ...reply) gjson.Result {
		w.model.script(replies...)
		return w.flow("{}", "", fmt.Sprintf(`{"name":%q,"agent":{"prompt":%s,"outputSchema":%s}},{"name":"Text","transform":{"mapper":{"RENDER()":{"template":%s}}}},{"name":"Code","script":{"code":%s}}`,
			examples(t, page, `steps\["(.*?)"\]`, 1)[0], quote(prompts[0]), schema, quote(blocks[3]), quote(examples(t, page, `(?m)^const .*\nreturn .*`, 1)[0])))
	}
	for _, schema := range []string{"[" + strings.Join(fields, ",") + "]", (&project{t: t, dir: t.TempDir()}).expect(0, "schema", "infer", answer).stdout} {
		run := flow(schema, says(answer))
		assert.Equal(t, `["review","V7"]`, succeeded(t, run).Get("@values").Raw)
		assert.Equal(t, []string{"review", "unsure", "V7"}, values(run.Get("steps.Text").Str))
		assert.Equal(t, prompts[0], w.prompt())
		failed(t, flow(schema, repeated(3, says(strings.Replace(answer, `"f2":2`, `"f2":2.5`, 1)))...), "SCHEMA_MISMATCH")
	}
}
