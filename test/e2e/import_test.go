package e2e_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/internal/files"
)

// newImportWorld has a stack of its own, since imported flows name providers and tools themselves.
func newImportWorld(t *testing.T) *world {
	w := newWorld(t, ownStack(t, topologies[0]), chat, false)
	w.provider(`"model":"claude-opus-5","id":2,"stream":false`)
	w.apply(`{"models":{"chat":"@","judge":"@"}}`)
	return w
}

// named defines a tool by its whole name, with a service of its own.
func (w *world) named(name, result string) {
	w.t.Helper()
	service, _, _ := strings.Cut(name, ".")
	w.api.HandleFunc("/"+name, answers(result))
	w.apply(`{"connections":{%q:{"service":%[1]q,"default":true,"baseUrl":%q}},"tools":{%q:{"service":%[1]q,"parameters":{"type":"object"},"http":{"method":"POST","path":"/%[3]s"}}}}`, service, w.url, name)
}

func (w *world) promptOf(request int) string {
	return w.model.seen()[request].Get(`messages.#(role=="user").content`).Str
}

func repeated(times int, r reply) []reply { return slices.Repeat([]reply{r}, times) }

type importedFlow struct {
	w            *world
	json, stderr string
}

func (w *world) imported(system, text string, flags ...string) *importedFlow {
	w.t.Helper()
	return w.importedFile(system, "source", text, flags...)
}

// importedFile imports a file, and expects check to accept the flow.
func (w *world) importedFile(system, name, text string, flags ...string) *importedFlow {
	w.t.Helper()
	p := &project{t: w.t, dir: w.t.TempDir()}
	p.write(name, text)
	result := p.expect(0, append([]string{"import", "--from", system, name}, flags...)...)
	p.write("flow.yaml", result.stdout)
	p.expect(0, "check", "flow.yaml", "--server", w.by["agent"].grpc)
	document, err := files.Parse("flow.yaml", strings.NewReader(result.stdout), files.YAML)
	require.NoError(w.t, err)
	return &importedFlow{w, document.JSON, result.stderr}
}

func (f *importedFlow) run(input string) gjson.Result {
	f.w.t.Helper()
	return f.w.ok(http.MethodPost, "/v1/flows/"+gjson.Get(f.json, "name").Str+":run", `{"input":`+input+`,"flow":`+f.json+`}`)
}

func (w *world) importedFixture(system, name string) *importedFlow {
	w.t.Helper()
	document, err := files.Read("../../internal/importer/testdata/"+name, files.YAML)
	require.NoError(w.t, err)
	return w.imported(system, document.JSON)
}

func TestImportedLoopfourRuns(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	w.named("stock.find", `{"left":2}`)
	w.named("stock.order", `"ordered"`)
	w.named("stock.tell", `"told"`)
	flow := w.importedFixture("loopfour", "loopfour.json")
	assert.Contains(t, flow.stderr, "needs: tool stock.find\n")
	assert.Contains(t, flow.stderr, "needs: connection for the service stock\n")

	var rounds []reply
	for i := range 8 {
		rounds = append(rounds, uses("find_part", fmt.Sprintf(`{"sku":"m%d"}`, i)))
	}
	w.model.script(append(rounds, says(`{"cost":1250.10}`))...)
	run := flow.run(`{"sku":"M-4"}`)
	assert.Regexp(t, `(?s)^Price M-4, as \{\{"cost": 1\}\} or \{\{COST\}\}\..*### site\nnorth`, w.promptOf(0))
	assert.Equal(t, `["Spend 1250.10?",["ana"]]`, run.Get("pending.0.[message,approvers]").Raw, run.Raw)
	assert.Equal(t, `{"sku":"M-4","cost":1250.10,"cents":125010}`, succeeded(t, w.decide(run, 0, approve+`,"by":"ana"`)).Get("data").Raw)
	assert.Equal(t, []string{`{"sku":"M-4","batch":9007199254740993}`}, w.bodies()[8:])

	for sku, cost := range map[string]string{"M-5": "20", "odd": "5000"} { // either condition leads to the shared step
		before := len(w.bodies())
		w.model.script(says(`{"cost":` + cost + `}`))
		succeeded(t, flow.run(`{"sku":"`+sku+`"}`))
		assert.Equal(t, []string{`{"text":"Skipped ` + sku + `"}`}, w.bodies()[before:])
	}
}

func TestImportedLoopfourOperators(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	cases := []struct {
		left, operator, right string
		want                  bool
	}{
		{"n", "eq", "10.0", true}, {"none", "eq", `"a"`, false}, {"none", "ne", `"a"`, true}, {"n", "gt", `"9"`, true}, {"digits", "gte", "9", true},
		{"n", "lt", "10", false}, {"n", "lte", `"{{input.n}}"`, true}, {"list", "contains", "2", true}, {"text", "contains", `"b"`, true},
		{"none", "contains", `"b"`, false}, {"text", "startsWith", `"b"`, false}, {"n", "endsWith", "0", true}, {"zero", "exists", "null", true},
		{"none", "exists", "null", false}, {"zero", "isEmpty", "null", false}, {"none", "isEmpty", "null", true},
		{"text", "matches", `"^a(?=b)"`, true}, {"text", "matches", `"^\\d{2}"`, false},
		{"small", "gt", `"{{input.large}}"`, false}, {"small", "lt", `"{{input.large}}"`, true}, {"digits", "gte", `"{{input.n}}"`, true},
		{"day", "lt", `"{{input.nextDay}}"`, true}, {"small", "gte", `"{{input.text}}"`, false},
	}
	var steps []string
	for i, c := range cases {
		steps = append(steps, fmt.Sprintf(`{"id":"c%d","type":"condition","config":{"conditions":{"left":"{{input.%s}}","operator":%q,"right":%s},"then":["t%[1]d"]}},
			{"id":"t%[1]d","type":"code","config":{"code":"return true"}}`, i, c.left, c.operator, c.right))
	}
	run := w.imported("loopfour", `{"steps":[`+strings.Join(steps, ",")+`]}`).run(`{"n":10,"digits":"10","zero":0,"text":"abc","list":[1,2],
		"small":"900","large":"1000","day":"2030-01-31","nextDay":"2030-02-01"}`)
	succeeded(t, run)
	for i, c := range cases {
		assert.Equal(t, c.want, run.Get(fmt.Sprint("steps.c", i)).Bool(), c)
	}
}

func TestImportedLoopfourPaysAfterItsApproval(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	w.named("bank.pay", `"paid"`)
	flow := w.importedFile("loopfour", "source.yaml", `steps:
- {id: due, type: condition, config: {conditions: {left: "{{input.n}}", operator: gt, right: 1}, then: [pay]}}
- {id: ok, type: approval}
- {id: pay, type: action, action: bank.pay, config: {n: "{{input.n}}"}}`)
	succeeded(t, w.decide(flow.run(`{"n":0}`), 0, approve))
	run := flow.run(`{"n":2}`)
	assert.Empty(t, w.bodies())
	succeeded(t, w.decide(run, 0, approve))
	assert.Equal(t, []string{`{"n":2}`}, w.bodies())
}

func TestImportedStaticActionEscapes(t *testing.T) {
	t.Parallel()
	flow := newImportWorld(t).imported("servflow", `actions:
  a: {type: static, config: {return: '{"name": "{{ jsonout (param "q") }}", "again": "{{ param "q" | escape }}"}'}}`)
	assert.Equal(t, `{"name": "a\"b", "again": "a\"b"}`, succeeded(t, flow.run(`{"q":"a\"b"}`)).Str)
}

func TestImportedServFlowRuns(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	w.tool("lookup", "read", "", func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(w.bodies()[len(w.bodies())-1], "lost") {
			rw.WriteHeader(http.StatusNotFound)
			return
		}
		answers(`{"stops":[{"town":"Oulu"},{"town":"Kemi","late":true}]}`)(rw, r)
	})
	document, err := files.Read("../../internal/importer/testdata/servflow.yaml", files.YAML)
	require.NoError(t, err)
	flow := w.imported("servflow", strings.ReplaceAll(document.JSON, "carrier", w.name))

	run := flow.run(`{}`)
	assert.Equal(t, `{"why":"no parcel"}`, failed(t, run, "RAISED"))
	assert.Equal(t, "400", run.Get("error.code").Str)

	w.model.script(says(`It is "late".`))
	assert.Equal(t, `{"say": "It is \"late\".", "towns": "Oulu, Kemi"}`, succeeded(t, flow.run(`{"parcel":7}`)).Str)
	assert.Equal(t, []string{`{"id":"7"}`}, w.bodies())
	assert.Equal(t, "Stops:\n0 Oulu\n1 Kemi (late, parcel 7)\nAnswer as {{json}}.", w.prompt())

	w.model.script(says("Unknown."))
	assert.Equal(t, `{"say": "Unknown.", "towns": ""}`, succeeded(t, flow.run(`{"parcel":"lost"}`)).Str)
	assert.Regexp(t, "^Stops:\nNone: .*404", w.prompt())
}

// Each graph is also walked here, link by link, and the flow must take the same way.
func TestImportedLinksKeepTheirWay(t *testing.T) {
	t.Parallel()
	w, random := newImportWorld(t), rand.New(rand.NewPCG(1, 2))
	type node struct {
		isAction bool
		exits    [2]int
	}
	for range 20 {
		nodes := make([]node, 3+random.IntN(30))
		link := func(to int) string {
			switch {
			case to >= len(nodes):
				return []string{"response.short", "response.whole", ""}[to%3]
			case nodes[to].isAction:
				return fmt.Sprint("action.n", to)
			}
			return fmt.Sprint("conditional.n", to)
		}
		var actions, conditionals, trace string
		for i := range slices.Backward(nodes) {
			nodes[i] = node{random.IntN(2) == 0, [2]int{i + 1 + random.IntN(2), i + 1 + random.IntN(len(nodes)/2+3)}}
			first, second := link(nodes[i].exits[0]), link(nodes[i].exits[1])
			if !nodes[i].isAction {
				conditionals += fmt.Sprintf("  n%d: {expression: '{{ input \"n%[1]d\" | eq \"yes\" }}', onTrue: %q, onFalse: %q}\n", i, first, second)
				continue
			}
			// Comparing a number with text fails, with a message that holds the text.
			actions += fmt.Sprintf("  n%d: {type: static, config: {return: '<%[1]d{{ lt (input \"a%[1]d\") 1 }}>'}, next: %q, fail: %q}\n", i, first, cmp.Or(second, "response.short"))
			trace = fmt.Sprintf("{{ .n%d }}", i) + trace
		}
		flow := w.imported("servflow", fmt.Sprintf("http: {next: %s}\nactions:\n%sconditionals:\n%sresponses: {short: {template: 'short {{ .error }}'}, whole: {template: '%s {{ .error }}%s'}}",
			link(0), actions, conditionals, trace, strings.Repeat(" ", 500)))
		for range 8 {
			var input []string
			var ran, failure, last string
			at := 0
			for at < len(nodes) {
				n, exit := nodes[at], random.IntN(3)/2
				input = append(input, fmt.Sprintf([]string{`"n%d":"yes","a%[1]d":0`, `"n%d":"no","a%[1]d":"bad%[1]d"`}[exit], at))
				if last = ""; n.isAction && exit == 0 {
					last = fmt.Sprintf("<%dtrue>", at)
					ran += last
				} else if n.isAction {
					failure = fmt.Sprintf(`.*"bad%d".*`, at)
				}
				if at = n.exits[exit]; n.isAction && exit == 1 && link(at) == "" {
					at++ // to the short response
				}
			}
			want := map[string]string{"response.short": "short " + failure, "response.whole": ran + " " + failure + " *", "": last}[link(at)]
			require.Regexp(t, "^"+want+"$", succeeded(t, flow.run("{"+strings.Join(input, ",")+"}")).Str, "%v\n%s", input, flow.json)
		}
	}
}

func TestImportedServFlowFilesAndThreads(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	flow := w.imported("servflow", `actions:
  first: {type: agent, config: {providerID: 2, userPrompt: Read., accessMemory: true, fileUpload: {type: request, identifier: scan}}, next: action.second}
  second: {type: agent, config: {providerID: 2, userPrompt: Again., fileUpload: {type: storage, identifier: copy.txt}}}`)
	w.model.script(uses("write_file", `{"path":"copy.txt","content":"From the workspace"}`), says("First reply"), says("Second reply"))
	assert.Equal(t, "Second reply", succeeded(t, flow.run(fmt.Sprintf(`{"scan":%q}`, w.upload("a.txt", []byte("From the request"))))).Str)
	assert.Contains(t, w.promptOf(0), "From the request")
	assert.Regexp(t, "(?s)From the workspace.*First reply.*Again", w.prompt())
}

func TestImportedGraphRuns(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	w.named("shop.orders", `{"rows":[{"id":1,"sum":0.10},{"id":2,"sum":0},{"id":3,"sum":0.20}]}`)
	w.named("shop.add", `0.30`)
	flow := w.importedFixture("graph", "graph.yaml")
	assert.Equal(t, `{"message":"Nothing to do"}`, succeeded(t, flow.run(`{"days":[]}`)).Raw)

	const input = `{"days":[1],"grades":["a","b"]}`
	script := func(verdict string) {
		w.model.script(says(`{"grade":"a"}`), says(`{"grade":"b"}`), says(`{"reason":"Mixed.","verdict":`+verdict+`}`))
	}
	script("true")
	run := flow.run(input)
	assert.Equal(t, "Grades: 0=a, 1=b. Are they mixed?", w.prompt())
	assert.Contains(t, w.system(), `"enum":["a","b"]`)
	assert.Equal(t, []string{`{"a":0,"b":0.10}`, `{"a":0.30,"b":0.20}`}, w.bodies()[1:])
	assert.Equal(t, "How many of 2?", run.Get("pending.0.message").Str)
	assert.Equal(t, `{"dropped":1,"total":0.30,"branch":"then","why":"Mixed.","asked":{"answered":false,"answer":{"count":0}}}`,
		succeeded(t, w.decide(run, 0, `"decision":"reject"`)).Raw)
	script("true")
	assert.Equal(t, `{"answered":true,"answer":{"count":2}}`, succeeded(t, w.decide(flow.run(input), 0, `"decision":"answer","value":{"count":2}`)).Get("asked").Raw)
	script("false")
	assert.Equal(t, "All alike", failed(t, flow.run(input), "RAISED"))
}

func TestImportedMoveworksRuns(t *testing.T) {
	t.Parallel()
	w := newImportWorld(t)
	w.named("desk.find", `{"free":[{"no":3,"floor":1},{"no":8,"floor":2}]}`)
	w.api.HandleFunc("/gone", answersWith(http.StatusNotFound, "{}"))
	w.apply(`{"tools":{"desk.hold":{"parameters":{"type":"object"},"http":{"method":"POST","path":"/gone"}}}}`)
	flow := w.importedFixture("moveworks", "moveworks.yaml")
	w.model.script(says(`{"mood":"calm"}`))
	assert.Equal(t, `{"held":"waitlisted","upper":[{"label":"desk 8"}],"line":"3 on 1, 8 on 2 for Ada.","size":null,"gap":5,"mood":"calm","both":[1,2],"note":"{{kept}}"}`,
		succeeded(t, flow.run(`{"name":"Ada","floor":2}`)).Raw)
	assert.Equal(t, `{"floors":[2],"tag":null}`, w.bodies()[0])
	assert.Equal(t, "Floors start at 1", failed(t, flow.run(`{"floor":0}`), "RAISED"))

	w.ok(http.MethodDelete, "/v1/connections/"+w.name, "")
	process := w.imported("moveworks", `
slots:
  - {name: floor, type: integer, validation_rule: value > 0 And value < 3}
  - {name: side, resolver: {options: [east, west]}}
activities:
  - action_activity: {action_name: desk.find, required_slots: [floor, side], output_key: first, output_mapper: "response.free[-1].no"}`)
	run := w.decide(process.run("{}"), 0, `"decision":"answer","value":{"floor":7,"side":"west"}`)
	assert.Equal(t, "floor", run.Get("pending.0.slot").Str)
	assert.Equal(t, `{"floor":2,"side":"west","first":8}`, succeeded(t, w.decide(run, 0, `"decision":"answer","value":{"floor":2}`)).Raw)
}

func TestImportRefusesBadUsage(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.write("plan.yaml", "steps:\n  - id: A\n    tool_name: a__b\n    retries: 2\n")
	assert.Contains(t, p.expect(2, "import", "plan.yaml").stderr, "--from graph|loopfour|moveworks|servflow")
	assert.Contains(t, p.expect(2, "import", "--from", "grpah", "plan.yaml").stderr, `did you mean "graph"?`)
	assert.Contains(t, p.expect(2, "import", "--from", "graph", "none.yaml").stderr, "none.yaml")
	result := p.expect(2, "import", "--from", "graph", "plan.yaml")
	assert.Contains(t, result.stderr, "plan.yaml:4: steps[0].retries: ")
	assert.Empty(t, result.stdout)
}

func TestALoopCarriesAValue(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		const sum = `{"name":"Sum","for":{"in":"input","index":"i","initial":{"total":0.00},"steps":[{"name":"Add","transform":{"mapper":{"total":"accumulator.total + item * i"}}}]}}`
		assert.Equal(t, "0.80", succeeded(t, w.flow(`[5,0.20,0.30]`, `"output":"{{Sum.total}}"`, sum)).Raw)
		assert.Equal(t, `{"total":0.00}`, succeeded(t, w.flow(`[]`, "", sum)).Raw)
		assert.Equal(t, "[1]", w.flow(`[1,"x",3]`, "", sum).Get("error.iterations").Raw)
		assert.Equal(t, "null", succeeded(t, w.flow(`[]`, "", strings.Replace(sum, `{"total":0.00}`, `"null"`, 1))).Raw)
		assert.Contains(t, w.invalid(`"output":"{{accumulator}}"`, sum), "unknown reference")
		assert.Contains(t, w.invalid("", strings.Replace(sum, `"index":"i"`, `"index":"i","concurrency":2`, 1)), "one at a time")
		assert.Contains(t, w.invalid("", strings.Replace(sum, `"index":"i"`, `"index":"i","accumulator":"i"`, 1)), `named "i" too`)
		assert.Contains(t, w.invalid("", strings.Replace(sum, `"initial":{"total":0.00}`, `"accumulator":"a"`, 1)), "needs initial")

		g := newGate()
		w.tool("slow", "idempotent", "", g.then(answers("0")))
		w.tool("pay", "write", "", answers("0"))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"L","for":{"in":"input","initial":1,"accumulator":"product","steps":[
			{"name":"Pay","tool":{"name":"@.pay","args":{"n":"{{product}}"}}},
			{"name":"Pause","switch":{"cases":[{"when":"item == 3","steps":[{"name":"Slow","tool":{"name":"@.slow"}}]}]}},
			{"name":"Next","script":{"code":"return product * item"}}]}}]}]}`)
		run := w.post("/v1/flows/@:start", `{"input":[2,3,4]}`)
		await(t, g.reached)
		w.restart(t, "agent", syscall.SIGKILL)
		close(g.open)
		assert.Equal(t, "24", succeeded(t, w.get(pathOf(run)+":wait")).Raw)
		assert.Equal(t, []string{`{"n":1}`, `{"n":2}`, "{}", "{}", `{"n":6}`}, w.bodies())
	})
}
