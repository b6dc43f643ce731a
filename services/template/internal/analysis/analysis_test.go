package analysis_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/analysis"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

const (
	inputSchema = `{"type":"object","properties":{"text":{"type":"string","description":"The bill."},"unit.price":{},` +
		`"lines":{"type":"array","items":{"$ref":"#/$defs/line"}},"meta":{"type":"object"}},` +
		`"$defs":{"line":{"type":"object","properties":{"sku":{"type":"string"}},"additionalProperties":false}}}`
	billSchema = `{"type":"object","additionalProperties":false,"properties":{"content":{"type":"string"},"structured":` +
		`{"$id":"answer","anyOf":[{"$ref":"#/$defs/bill"},{"type":"null"}],"$defs":{"bill":{"properties":{"total":{"type":"number"}},"additionalProperties":false}}}}}`
)

var (
	steps  = []*templatev1.StepName{{Name: "Read bill", Schema: billSchema}, {Name: "P&L", Example: `{"rows":[{"net":1.50}]}`}, {Name: "Later"}}
	inputs = []*templatev1.StepName{{Name: "Order"}}
)

func check(template string) *templatev1.CheckResponse {
	return analysis.Check(&templatev1.CheckRequest{
		InputSchema: inputSchema, Steps: steps,
		Templates: []*templatev1.Template{{Field: "f", Value: exactjson.Quote(template), StepsBefore: 2, Inputs: inputs}},
	})
}

func TestCheckFindsWhatCanNeverResolve(t *testing.T) {
	for template, want := range map[string]string{
		"Total:\n  {{Read bil.total}}":                 `f: unknown reference "Read bil.total"; did you mean "Read bill"? (at 2:5 of the template)`,
		`{{Later.x}}`:                                  `reads the step "Later", which has not ended`,
		`{{#if steps["Later"]}}{{/if}}`:                `has not ended`,
		`{{Read bill.structured.totl > 1}}`:            `Read bill.structured has no "totl" in its schema; did you mean "total"?`,
		`{{Read bill.total}}`:                          `did you mean "structured.total"?`,
		`{{Read bill.structured.total-1}}`:             `put spaces around the minus`,
		`{{input.lines.sku}}`:                          `it is a list`,
		`{{input.text.x}}`:                             `input.text has no "x"`,
		`{{#each input.lines}}{{sky}}{{/each}}`:        `the item has no "sky" in its schema; did you mean "sku"?`,
		`{{#each input.lines as l}}{{l.sky}}{{/each}}`: `did you mean "sku"?`,
		`{{text}}`:                 `did you mean "input.text"?`,
		`{{input.text/unit ?? 0}}`: `unknown reference "unit"`,
		`{{Ordr}}`:                 `did you mean "Order"?`,
		`{{@index}}`:               `only inside {{#each}}`,
		`{{#if a}}`:                `never closed`,
	} {
		assert.ErrorContains(t, problem.List(check(template).GetProblems()).Err(), want, template)
	}
	found := check("é\né {{nope}}").GetProblems()[0]
	assert.Equal(t, []int32{2, 5}, []int32{found.GetLine(), found.GetColumn()})
}

func TestCheckOnlyWarnsOfWhatMayResolve(t *testing.T) {
	for _, template := range []string{`{{nope ?? 1}}`, `{{input.txet}}`, `{{Read bill.structured.gone ?? 0}}`} {
		assert.Empty(t, check(template).GetProblems(), template)
		assert.Len(t, check(template).GetWarnings(), 1, template)
	}
}

func TestCheckAcceptsAndReportsNeeds(t *testing.T) {
	response := check(`{{input.meta.any.thing}} {{inputs.lines[0].sku.length}} {{P&L.rows}} {{inputs.Order.id}}` +
		`{{#each input.lines ?? []}}{{sku}} {{@index}} {{Read bill.structured.total}}{{/each}} {{#each Order}}{{anything}}{{/each}}`)
	assert.Empty(t, slices.Concat(response.GetProblems(), response.GetWarnings()))
	needs := response.GetNeeds()[0]
	assert.Equal(t, [][]string{{"lines", "meta"}, {"P&L", "Read bill"}, {"Order"}}, [][]string{needs.GetInputKeys(), needs.GetSteps(), needs.GetInputs()})
	assert.False(t, needs.GetWholeInput())
	assert.Empty(t, check(`{{#if Order}}{{Order.length}} {{Order ? 1 : 2}}{{/if}}`).GetNeeds()[0].GetShownInputs())
	assert.Equal(t, []string{"Order"}, check(`{{inputs[input.text]}}`).GetNeeds()[0].GetShownInputs())
	assert.True(t, check(`{{input[Order]}}`).GetNeeds()[0].GetWholeInput())
	assert.Equal(t, []string{"P&L", "Read bill"}, check(`{{steps[Order]}}`).GetNeeds()[0].GetSteps())
}

func TestCheckRefusesBadNames(t *testing.T) {
	for want, names := range map[string][]string{
		`two steps`: {"a", "a"}, `named "input"`: {"input"}, `named "12"`: {"12"}, `named "this"`: {"this"},
		`ambiguous`: {"a.b", "a"}, `inside "steps"`: {"steps.x"}, `a space`: {"a "}, `"Order" too`: {"Order"},
	} {
		request := &templatev1.CheckRequest{Templates: []*templatev1.Template{{Value: `""`, Inputs: inputs}}}
		for _, name := range names {
			request.Steps = append(request.Steps, &templatev1.StepName{Name: name})
		}
		assert.ErrorContains(t, problem.List(analysis.Check(request).GetProblems()).Err(), want)
	}
}

func suggest(text string) *templatev1.SuggestResponse {
	return analysis.Suggest(&templatev1.SuggestRequest{Text: text, InputSchema: inputSchema, Input: `{"seen":1}`, Steps: steps[:2], Inputs: inputs})
}

func TestSuggest(t *testing.T) {
	for text, want := range map[string]string{
		"Hello {{":                     `input|Order|Read bill|P&L`,
		"read b":                       `Read bill`,
		"{{P&":                         `P&L`,
		"{{steps.":                     `steps.Read bill|steps.P&L`,
		"{{input.":                     `input.text|input["unit.price"]|input.lines|input.meta|input.seen`,
		"{{1 + Read bill.structured.t": `Read bill.structured.total`,
		"{{$TRIM(input.lines.":         `input.lines[0]|input.lines.length`,
		"{{P&L.rows[0].":               `P&L.rows[0].net`,
		"{{#each input.lines}}{{s":     `sku`,
		"{{#each P&L.rows as r}}{{r.":  `r.net`,
		"{{input.text}} done":          ``,
	} {
		var paths []string
		for _, suggestion := range suggest(text).GetSuggestions() {
			paths = append(paths, suggestion.GetPath())
		}
		assert.Equal(t, want, strings.Join(paths, "|"), text)
	}
	text, net := suggest("a {{ input.te"), suggest("P&L.rows.0.n").GetSuggestions()[0]
	assert.Equal(t, "input.te string The bill.", text.GetReplaces()+" "+text.GetSuggestions()[0].GetType()+" "+text.GetSuggestions()[0].GetDescription())
	assert.Equal(t, "number 1.50", net.GetType()+" "+net.GetExample())
}

// The engine sends a template only what Check says that it needs.
func FuzzNeedsAreEnough(f *testing.F) {
	f.Add(`{{inputs["Or" + "der"]}}`)
	f.Add(`{{#each input.lines as l}}{{sku}}{{Order}}{{P&L.rows}}{{/each}} {{inputs.text ?? steps["Read bill"]}}`)
	f.Add(`{{input.meta.k.length}} {{input.meta.gone ?? P&L.gone ?? 1}} {{$MAP(input.lines, Order => Order.sku ?? Read bill.content)}}`)
	f.Add(`{{#if input.meta}}{{input[input.meta.k]}}{{/if}} {{#each steps}}{{@key}}{{/each}}`)
	f.Add(`{{input.lines.length}} {{input.lines[-1].Order}} {{input.lines.0.sku}} {{input.lines.sku ?? input.lines.7 ?? P&L.rows.length}}`)
	data := [3]string{`{"text":"t","lines":[{"sku":"A"},{"Order":2}],"meta":{"k":"text"}}`, `{"Read bill":{"content":"c"},"P&L":{"rows":[1]}}`, `{"Order":{"id":1}}`}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		suggest(text)
		response := check(text)
		if response.GetProblems() != nil {
			return
		}
		needs, sent := response.GetNeeds()[0], data
		for i, names := range [][]string{needs.GetInputKeys(), needs.GetSteps(), needs.GetInputs()} {
			var some exactjson.Object
			for key, value := range exactjson.Members(data[i]) {
				if slices.Contains(names, key) || i == 0 && needs.GetWholeInput() {
					some.Add(key, value)
				}
			}
			sent[i] = some.String()
		}
		var paths [][]string
		for _, read := range needs.GetReads() {
			paths = append(paths, read.GetKeys())
		}
		projection := exactjson.ProjectSparse(&exactjson.Node{JSON: `{"input":` + data[0] + `,"steps":` + data[1] + `}`}, paths)
		want, wantErr := language.NewRenderer(data[0], data[1], data[2]).Text(text)
		for _, sent := range [][3]string{sent, {exactjson.Member(projection, "input"), exactjson.Member(projection, "steps"), sent[2]}} {
			got, err := language.NewRenderer(sent[0], sent[1], sent[2]).Text(text)
			require.Equal(t, wantErr, err)
			require.Equal(t, want, got)
		}
	})
}
