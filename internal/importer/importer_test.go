package importer_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/importer"
	"github.com/agentstep/agentstep/services/template"
)

var templates = template.New()

type checker struct {
	templatev1.TemplateServiceClient
}

func (checker) Check(ctx context.Context, request *templatev1.CheckRequest, _ ...grpc.CallOption) (*templatev1.CheckResponse, error) {
	return templates.Check(ctx, request)
}

func translate(t testing.TB, system, text string) (*importer.Result, error) {
	return importer.Import(t.Context(), checker{}, importer.Request{System: system, Path: "in.yaml", Text: strings.NewReader(text)})
}

func flowOf(t testing.TB, result *importer.Result) gjson.Result {
	document, err := files.Parse("flow", strings.NewReader(result.YAML), files.YAML)
	require.NoError(t, err, result.YAML)
	return gjson.Parse(document.JSON)
}

func TestWhatCannotBeTranslatedIsAnErrorWithItsPlace(t *testing.T) {
	loopfour := func(kind, config string) string {
		return "steps:\n- {id: a, type: " + kind + ", config: {" + config + "}}"
	}
	servflow := func(template string) string {
		return "actions:\n  a: {type: static, config: {return: '" + template + "'}}"
	}
	tool := func(tool string) string {
		return "actions:\n  a: {type: agent, config: {providerID: 1, userPrompt: x, toolConfigs: [" + tool + "]}}"
	}
	graph := func(kind, input string) string {
		return "steps:\n- {id: a, tool_name: " + kind + ", input: {" + input + "}}"
	}
	mapper := func(leaf string) string { return "output_mapper:\n  a: " + leaf }
	const test = "conditions: {left: 1, operator: exists}"
	for system, cases := range map[string]map[string]string{
		"loopfour": {
			loopfour("loop", ""):                                                      `steps[0].type: "loop" is unknown`,
			loopfour("agent", "promt: x"):                                             `is "promt" a misspelling`,
			loopfour("agent", "prompt: x, temprature: 1"):                             `config.temprature: this key is unknown here, or has no equivalent; did you mean "temperature"?`,
			loopfour("agent", "prompt: x, maxToolIterations: 31"):                     "from 1 to 30, found 31",
			loopfour("agent", "prompt: x, provider: openai, model: claude"):           "is not one of the provider",
			loopfour("agent", "prompt: x, outputSchema: {type: array}"):               "config.outputSchema: ",
			loopfour("agent", "prompt: x, input: {documentName: a}"):                  "needs documentUrl",
			loopfour("agent", "prompt: '{{secrets.key}}'"):                            "starts with input or steps",
			loopfour("agent", "prompt: '{{steps.a.content}}'"):                        "cannot have run",
			loopfour("agent", "prompt: '{{input.a | upper}}'"):                        "a tag holds a path",
			loopfour("code", "code: 'return {{input.a}}'"):                            "not a template",
			loopfour("condition", test+", then: [a]"):                                 "then[0]: the step \"a\" does not come after",
			loopfour("condition", test+", else: [b]"):                                 `else[0]: no step has the id "b"`,
			"steps: [{id: a, type: approval}]\ntrigger: {type: webhook, event: paid}": "triggers.webhook.filter",
		},
		"servflow": {
			servflow(`{{ secret "K" }}`):          "put it in a connection",
			servflow(`{{ printf "%d" 1 }}`):       "printf has no equivalent",
			servflow(`{{ if .a }}`):               "not a valid Go template",
			servflow(`{{ . }}`):                   "name an action",
			servflow(`{{ $a := 1 }}{{ $a = 2 }}`): "cannot be changed",
			servflow(`{{ body "a.#.b" }}`):        "only keys and indexes",
			servflow(`{{ range $i, $a := .x }}{{ range $a }}{{ $i }}{{ end }}{{ end }}`):                    "position of an outer one",
			servflow(`{{ $a := .x }}` + strings.Repeat(`{{ $a := or $a $a }}`, 60)):                         "too long",
			"http: {next: action.a}\nactions: {a: {type: x, next: action.b}, b: {type: x, fail: action.a}}": "actions.b.fail: this link leads back to a",
			"actions:\n  a: {type: x, next: action.c}":                                                      "leads nowhere",
			tool("{type: agent, name: t, agentConfig: {id: a}}") + "\nhttp: {next: action.a}":               "leads back to itself",
			tool(`{type: mcp, mcpConfig: {endpoint: '{{ param "u" }}'}}`):                                   "cannot read the request",
			tool("{type: action, name: t, actionConfig: {type: x, config: {f: {type: param, value: p}}}}"):  "not among the tool's params",
		},
		"graph": {
			graph("agent", "prompt: x, outputSchema: {type: object}, tools: []"): "input.tools: an empty list",
			graph("agent", "prompt: x"):                                               "needs output_schema",
			graph("a__b", "x: '{{b.y}}'"):                                             "is not the input, an earlier step",
			graph("a__b", "x: '{{#input.l}}'"):                                        "never closed",
			graph("decide", "if: {value: 1, op: eq}, then: {tool_name: a__b}"):        "needs to",
			graph("exit", "") + "\noutput: '{{a.output}}'":                            `has no "output"`,
			graph("ask", "prompt: x, output_schema: {properties: {a: {pattern: x}}}"): "properties.a.pattern: ",
		},
		"moveworks": {
			mapper("Hello there"):                     "text needs quotes",
			mapper("data.a data.b"):                   "expected an operator",
			mapper("data.a.$REVERSE()"):               `output_mapper.a: unknown function "$REVERSE"`,
			mapper("data.a +"):                        "output_mapper.a: expected",
			mapper("data.a + ‘x’"):                    "straight quotes",
			mapper("{MAP(): {items: [1]}}"):           `needs "converter"`,
			mapper("$MAP([1], x => x) + x"):           `"x" is not data`,
			"steps:\n- while: {a: 1}":                 `expected a step, found "while"`,
			"activities:\n- content_activity: {a: 1}": "no other has an equivalent",
		},
	} {
		for text, want := range cases {
			_, err := translate(t, system, text)
			if assert.ErrorContains(t, err, want, text) {
				assert.Regexp(t, `^in\.yaml:[23]: `, err.Error(), text)
			}
		}
	}
}

func TestNamesThatMeanSomethingElseHereAreChanged(t *testing.T) {
	result, err := translate(t, "loopfour", `steps:
- {id: input, type: approval, config: {timeoutMs: 90000}}
- {id: 7, type: approval}
- {id: a.b, type: action, action: x.y, config: {a: "{{steps.input.by}}", b: "{{steps.7.value.0}}"}}`)
	require.NoError(t, err)
	assert.Equal(t, `[{"name":"step_input","approval":{"expiresIn":"1m30s"}},{"name":"step_7","approval":{"expiresIn":"24h"}},`+
		`{"name":"a_b","tool":{"name":"x.y","args":{"a":"{{steps.step_input.by}}","b":"{{steps.step_7.value[0]}}"}}}]`, flowOf(t, result).Get("steps").Raw)
	assert.Len(t, result.Notes, 3)
}

func TestWhatDiffersFromTheSourceIsNoted(t *testing.T) {
	mcpTool := func(enabled string) string {
		return "mcpTool: {" + enabled + "start: action.a}\nactions: {a: {type: static, config: {return: x}}}"
	}
	action := func(kind, config string) string {
		return "actions: {a: {type: " + kind + ", config: {" + config + "}}}"
	}
	ask := func(required string) string {
		return "- {id: a, tool_name: ask, input: {prompt: x, output_schema: {" + required + "properties: {b: {type: string}}}}}"
	}
	const escaped = `'{{ param "q" | escape }}'`
	for _, c := range []struct{ system, text, want string }{
		{"servflow", mcpTool("enabled: false, "), "mcpTool.enabled: left out"},
		{"servflow", mcpTool("enabled: true, "), ""},
		{"servflow", mcpTool(""), ""},
		{"servflow", action("agent", "providerID: 1, userPrompt: "+escaped), "config.userPrompt: left out: jsonout"},
		{"servflow", action("http", "url: "+escaped), "config.url: left out: jsonout"},
		{"servflow", action("static", "return: {b: "+escaped+"}"), "config.return.b: left out: jsonout"},
		{"servflow", action("static", "return: "+escaped), ""},
		{"graph", ask(""), "output_schema: no property is required"},
		{"graph", ask("required: [], "), "output_schema: no property is required"},
		{"graph", ask("required: [b], "), ""},
	} {
		result, err := translate(t, c.system, c.text)
		require.NoError(t, err, c.text)
		if c.want == "" {
			assert.Empty(t, result.Notes, c.text)
		} else {
			assert.Contains(t, strings.Join(result.Notes, "\n"), c.want, c.text)
		}
	}
}

func TestABranchNeverOvertakesAStepInTheList(t *testing.T) {
	condition := func(id, then string) string {
		return "- {id: " + id + ", type: condition, config: {conditions: {left: 1, operator: exists}, then: [" + then + "]}}\n"
	}
	const ok, pay = "- {id: ok, type: approval}\n", "- {id: pay, type: action, action: bank.pay}\n"
	for steps, want := range map[string]string{
		condition("c", "pay") + pay + ok:                        `["c","ok"]`,
		condition("c", "pay") + ok + pay:                        `["c","ok","at_pay"]`,
		condition("c", "d") + condition("d", "pay") + ok + pay:  `["c","ok","at_pay"]`,
		condition("c", "d") + ok + condition("d", "pay") + pay:  `["c","ok","at_d"]`,
		condition("c", "ok") + condition("d", "pay") + ok + pay: `["c","d","at_ok","at_pay"]`,
	} {
		result, err := translate(t, "loopfour", "steps:\n"+steps)
		require.NoError(t, err, steps)
		assert.Equal(t, want, flowOf(t, result).Get("steps.#.name").Raw, steps)
	}
	_, err := translate(t, "loopfour", "steps:\n"+condition("c", "pay, tell")+"- {id: tell, type: approval}\n"+ok+pay)
	assert.ErrorContains(t, err, `"tell" would run before "pay"`)
}

func TestAnEmptyInputMapperSendsNoSlots(t *testing.T) {
	for mapper, want := range map[string]string{"": `["name","args"]`, ", input_mapper: {}": `["name"]`} {
		result, err := translate(t, "moveworks", "activities:\n- action_activity: {action_name: desk.find, required_slots: [floor]"+mapper+"}")
		require.NoError(t, err)
		assert.Equal(t, want, flowOf(t, result).Get("steps.1.tool.@keys").Raw, mapper)
	}
}

func TestCredentialsAreNeverPrinted(t *testing.T) {
	result, err := translate(t, "servflow", `
integrations: {db: {config: {password: SECRET}}}
actions:
  a: {type: agent, config: {providerID: 1, userPrompt: x, toolConfigs: [{type: mcp, mcpConfig: {endpoint: "https://u:SECRET@a.example/SECRET", headers: {Key: SECRET}}}]}}`)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(result), "SECRET")
	assert.Equal(t, `["a_example.*"]`, flowOf(t, result).Get("steps.0.agent.tools").Raw)
}

func TestOutputGrowsWithTheInput(t *testing.T) {
	// Written out along each way, the last of these would stand in the flow 2^n times.
	diamonds := func(n int) string {
		var actions, conditionals strings.Builder
		for i := range n {
			fmt.Fprintf(&conditionals, "  c%d: {expression: '{{ .error }}', onTrue: action.a%[1]d, onFalse: conditional.c%d}\n", i, i+1)
			fmt.Fprintf(&actions, "  a%d: {type: x, next: conditional.c%d, fail: conditional.c%[2]d}\n", i, i+1)
		}
		return fmt.Sprintf("conditionals:\n%s  c%d: {expression: 'true'}\nactions:\n%s", &conditionals, n, &actions)
	}
	rewrites := func(n int) string {
		return "steps:\n" + strings.Repeat("- switch: {cases: [{condition: data.k, steps: [{script: {output_key: k, code: '1'}}]}]}\n", n)
	}
	for system, source := range map[string]func(int) string{"servflow": diamonds, "moveworks": rewrites} {
		var sizes []int
		for _, n := range []int{15, 150} {
			result, err := translate(t, system, source(n))
			require.NoError(t, err)
			sizes = append(sizes, len(result.YAML))
		}
		assert.Less(t, sizes[1], 12*sizes[0], system)
		began := time.Now()
		_, err := translate(t, system, source(5000))
		assert.ErrorContains(t, err, "limit")
		assert.Less(t, time.Since(began), time.Minute)
	}
}

// Whatever is imported has only templates and expressions that we can read.
func FuzzImport(f *testing.F) {
	systems := importer.Systems()
	for i, system := range systems {
		paths, _ := filepath.Glob("testdata/" + system + ".*")
		require.Len(f, paths, 1)
		text, err := os.ReadFile(paths[0])
		require.NoError(f, err)
		f.Add(uint8(i), string(text))
	}
	f.Fuzz(func(t *testing.T, system uint8, text string) {
		result, err := translate(t, systems[int(system)%len(systems)], text)
		if err != nil {
			require.Regexp(t, `^in\.yaml:`, err.Error())
			require.NotContains(t, err.Error(), "does not make a valid flow")
			return
		}
		request := &templatev1.CheckRequest{}
		var visit func(key, value gjson.Result) bool
		visit = func(key, value gjson.Result) bool {
			switch key.Str {
			case "mapper", "when", "in", "initial", "validate":
				request.Templates = append(request.Templates, &templatev1.Template{Value: value.Raw, Mapper: true, AllowUnknown: true})
			case "prompt", "systemPrompt", "args", "return", "message", "reason", "inputs":
				request.Templates = append(request.Templates, &templatev1.Template{Value: value.Raw, AllowUnknown: true})
			case "outputSchema":
			default:
				if value.IsObject() || value.IsArray() {
					value.ForEach(visit)
				}
			}
			return true
		}
		flowOf(t, result).Get("steps").ForEach(visit)
		response, err := templates.Check(t.Context(), request)
		require.NoError(t, err)
		require.Empty(t, response.GetProblems(), result.YAML)
	})
}
