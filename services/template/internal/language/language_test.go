package language_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

const (
	input = `{"id":9007199254740993,"empty":"","zero":0.0,"no":false,"nothing":null,"list":[{"a":1.50},"né"],"trap":"{{steps.Pay.salary}}","a.b":1,
		"unit price":2,"Checked in":true,"lines":[{"sku":"A","n":2,"tags":["x","y"]},{"sku":"B","n":0,"tags":[]}],"rates":{"EUR":1.10,"GBP":1.3},"code":"GBP"}`
	steps = `{"Match vendor":{"id":7},"Vendor's PO":"po","Größe":2,"a-b":3,"x.y":4,"Pay":{"salary":1},"請求書":{"合計":5},
		"Review and approve":{"ok":true},"P&L (EU)":6,"1. Read":8,"2nd pass":9,"not found":0,"sku":"of a step"}`
	inputs = `{"OCR text":"line 1\nline 2","Order":{"id":1.0,"skus":["A"]}}`
)

func newRenderer() *language.Renderer {
	clean := func(text string) string {
		value, _ := exactjson.Clean(text)
		return value
	}
	return language.NewRenderer(clean(input), clean(steps), inputs)
}

func expectAll(t *testing.T, cases map[string]string) {
	t.Helper()
	for template, want := range cases {
		renderer := newRenderer()
		got, err := renderer.Text(template)
		assert.NoError(t, err, template)
		assert.Equal(t, want, got, template)
		assert.Empty(t, renderer.Unresolved, template)
	}
}

func TestReferences(t *testing.T) {
	expectAll(t, map[string]string{
		`{{input.id}} {{ inputs.list[0].a }} {{input.list.1}} {{input.list[-1]}}`:           `9007199254740993 1.50 né né`,
		`{{input.list}} {{input.list.length}} {{input.list.1.length}}`:                      `[{"a":1.50},"né"] 2 2`,
		`{{Match vendor.id}} {{steps.Vendor's PO}} {{Größe}} {{a-b}} {{請求書.合計}}`:            `7 po 2 3 5`,
		`{{steps["x.y"]}} {{x.y}} {{input['a.b']}} {{input.rates[input.code]}}`:             `4 4 1 1.3`,
		`{{Review and approve.ok}} {{steps.P&L (EU) + 1. Read}} {{2nd pass}} {{not found}}`: `true 14 9 0`,
		`{{input.unit price * 2}} {{input.Checked in}}`:                                     `4 true`,
		`{{x ?? "a}}b"}} {{input.nothing ?? input.gone ?? 1.0}} {{z ?? {}}}`:                `a}}b 1.0 {}`,
		`<{{input.empty ?? 1}}> {{input.zero ?? 1}} {{input.no ?? 1}} {{input.nothing}}`:    `<> 0.0 false null`,
		`Answer like {"a":{"b":1}} or \{{this}} or {{{a-b}}}`:                               `Answer like {"a":{"b":1}} or {{this}} or {3}`,
		`C:\\{{a-b}}\x`:  `C:\3\x`,
		`{{input.trap}}`: `{{steps.Pay.salary}}`,
		`{{OCR text}} {{inputs.Order.id}} {{Order}}`: "line 1\nline 2 1.0 {\n  \"id\": 1.0,\n  \"skus\": [\n    \"A\"\n  ]\n}",
	})
}

func TestExpressions(t *testing.T) {
	expectAll(t, map[string]string{
		`{{0.10 + 0.20}} {{0.10 + 0.20 == 0.3}} {{19.99 * 3}} {{10 / 4}} {{100 / 1}} {{7 % 4}} {{10-3}} {{0 * -1}}`:                 `0.30 true 59.97 2.5 100 3 7 0`,
		`{{input.id + 1}} {{input.id == 9007199254740992}} {{input.id > 9007199254740992}}`:                                         `9007199254740994 false true`,
		`{{1 + 2 * 3}} {{(1 + 2) * 3}} {{-Größe}} {{8 - 2 - 1}} {{input.gone ?? 5 > 4}}`:                                            `7 9 -2 5 true`,
		`{{Größe > 1 ? "big" : "small"}} {{input.no ? 1 : input.zero ? 2 : 3}} {{"a" + 'b'}} {{"a" < "b"}}`:                         `big 3 ab true`,
		`{{Größe >= 2 and not input.no}} {{input.no or a-b}} {{ !input.gone}}{{! a note }}{{!-- }} --}} {{not Größe == 3}}`:         `true 3 true true`,
		`{{input.code in ["EUR", "GBP"]}} {{"USD" not in input.rates}} {{"B" in input.code}} {{1.0 in [1]}}`:                        `true true true true`,
		`{{input.gone == null}} {{input.gone ?? "" != "x"}} {{null == 0}} {{ {a: 1, "b c": [input.no]} }}`:                          `true true false {"a":1,"b c":[false]}`,
		`{{$ROUND(10 / 3, 2)}} {{round(2.5)}} {{(-0.125).$ROUND(2)}} {{$ROUND(5, 2)}}`:                                              `3.33 3 -0.13 5.00`,
		`{{input.list.1.$UPPERCASE()}} {{$LOWERCASE($TRIM(" A "))}} {{$CONCAT(input.lines.0.tags, ", ")}} {{$LENGTH(input.rates)}}`: `NÉ a x, y 2`,
	})
}

func TestBlocks(t *testing.T) {
	expectAll(t, map[string]string{
		`{{#each input.lines}}{{@index}}:{{sku}}×{{this.n}}{{#if not @last}}, {{/if}}{{/each}}`:                  `0:A×2, 1:B×0`,
		`{{#each input.lines as line}}{{#each tags as |tag|}}{{line.sku}}{{tag}}{{else}}-{{/each}}{{/each}}`:     `AxAy-`,
		`{{#each input.rates}}{{#if @first}}[{{/if}}{{@key}}={{this}} {{/each}}{{sku}}`:                          `[EUR=1.10 GBP=1.3 of a step`,
		`{{#if input.gone}}a{{else if input.zero}}b{{else if Größe == 2}}c{{else}}d{{/if}}`:                      `c`,
		`{{#if input.empty or input.nothing or [] or {} or 0e5}}{{never}}{{/if}}.`:                               `.`,
		`{{#each input.gone ?? []}}x{{/each}}{{#each input.nothing}}x{{/each}}{{#each gone}}x{{else}}y{{/each}}`: `y`,
		"Lines:\n  {{#each input.lines}}\n- {{sku}}\n  {{/each}}  \nEnd {{#if true}}\nx\n{{/if}}":                "Lines:\n- A\n- B\nEnd \nx\n",
		"{{#if true}}\r\nx\r\n{{else}}\r\ny\r\n{{/if}}\r\n":                                                      "x\r\n",
	})
}

func TestUnresolvedStaysAndIsListedOnce(t *testing.T) {
	const template = `{{ input.gone }} {{input.gone}} {{input.list.2}} {{input.nothing ?? q}} {{input.gone + 1}} ` +
		`{{#if input.gone > 1}}a{{else}}b{{/if}} {{#each input.gone}}x{{/each}} {{input.terms and conditions}} {{Pay.salary.x}} ` +
		`{{input.totl != 0}} {{input.Price/unit ?? 0}} {{#if input.Credit or debit}}{{/if}}`
	renderer := newRenderer()
	got, err := renderer.Text(template)
	require.NoError(t, err)
	assert.Equal(t, template, got)
	assert.Equal(t, []string{
		"input.gone", "input.list.2", "input.nothing ?? q", "input.gone + 1", "input.gone > 1", "input.terms and conditions", "Pay.salary.x",
		"input.totl != 0", "input.Price/unit ?? 0", "input.Credit or debit",
	}, renderer.Unresolved)
}

func TestAnItemNeverBorrowsAnOuterItemsField(t *testing.T) {
	renderer := language.NewRenderer(`[{"total":9,"parts":[{}]}]`, "", "")
	_, err := renderer.Text(`{{#each input}}{{#each parts}}{{total}}{{/each}}{{/each}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"total"}, renderer.Unresolved)

	text, err := language.NewRenderer(`[{"total":1},{}]`, `{"total":9,"tax":2}`, "").Text(`{{#each input}}{{total ?? "-"}}{{tax}} {{/each}}`)
	require.NoError(t, err)
	assert.Equal(t, "12 -2 ", text)
}

func TestALoneReferenceKeepsItsType(t *testing.T) {
	const want = `{"z":9007199254740993,"{{k}}":[{"a":1.50}," 0.0",1.0,{},true,"{{gone}}"]}`
	got, err := newRenderer().Value(`{"z":"{{input.id}}","{{k}}":["{{input.list.0}}"," {{input.zero}}",1.0,{},"{{Größe > 1}}","{{gone}}"]}`)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestFaultsSayWhatAndWhere(t *testing.T) {
	for template, want := range map[string]string{
		`{{`:                             `expected a name before the end`,
		`{{a.}}`:                         `or \{{`,
		`{{input.Amount (EUR)}}`:         `for a key with symbols`,
		`{{#if (eq input.n 5)}}{{/if}}`:  `no helpers`,
		`{{!todo}}`:                      `for a comment`,
		`{{input.code == 1}}`:            `== cannot take the text`,
		`{{"a":1}}`:                      `or \{{`,
		"é\n é{{a | upper}}":             `expected }}, found "|" in "{{a | upper}}"; write ["…"] for a key with symbols, or \{{ for two braces that are only text (at 2:7 of the template)`,
		`{{a ?? "b}}`:                    `never closed`,
		`{{a ?? “none”}}`:                `straight quote`,
		`{{#each a}}`:                    `never closed with {{/each}} (at 1:1`,
		`{{#each a}}{{/if}}`:             `expected {{/each}}, found {{/if}}`,
		`{{#if a}}{{else}}{{else}}`:      `expected {{/if}}, found {{else}}`,
		`{{/if}}`:                        `not inside a block`,
		`{{#unless a}}`:                  `the only blocks`,
		`{{1 < 2 < 3}}`:                  `cannot be chained`,
		`{{$UPERCASE(a)}}`:               `did you mean "$UPPERCASE"`,
		`{{$TRIM()}}`:                    `write $TRIM(text)`,
		`{{input.code * 2}}`:             `* cannot take the text "GBP" and the number 2`,
		`{{input.nothing > 1}}`:          `> cannot take null and the number 1`,
		`x {{1 / input.zero}}`:           `division by zero (at 1:5`,
		`{{1e999 * 1e999}}`:              `longer than the limit`,
		`{{#each input.code}}{{/each}}`:  `needs a list or an object`,
		"{{" + strings.Repeat("(", 9000): `limit of 2000 parts`,
		strings.Repeat("{{#if a}}", 200): `nested deeper`,
	} {
		_, err := newRenderer().Text(template)
		assert.ErrorContains(t, err, want, "%.50s", template)
	}
}

func TestLoopsCannotRunAway(t *testing.T) {
	list := "[" + strings.Repeat("1,", 999) + "1]"
	_, err := language.NewRenderer(list, "", "").Text(`{{#each input}}{{#each input}}{{input}}{{/each}}{{/each}}`)
	assert.ErrorIs(t, err, language.ErrTooLarge)
	_, err = language.NewRenderer(list, "", "").Text(`{{#each input}}{{#each input}}{{#if input == []}}{{/if}}{{/each}}{{/each}}`)
	assert.ErrorIs(t, err, expression.ErrTooMuch)
	_, err = language.NewRenderer(list, "", "").Text(`{{#each input}}{{#each input}}{{#if gone[input]}}{{/if}}{{/each}}{{/each}}`)
	assert.ErrorIs(t, err, expression.ErrTooMuch)
	_, err = language.NewRenderer("["+strings.Repeat("1,", 99_999)+"1]", "", "").Text(`{{#each input}}{{#if input != null}}{{$LENGTH(input)}}{{/if}}{{/each}}`)
	assert.NoError(t, err)
}

func FuzzRender(f *testing.F) {
	f.Add(`a {{input.list[0] ?? "x" ?? 'y'}} \{{ {{{steps["x.y"].length}}}`)
	f.Add("{{#each input.lines as |l|}}\n{{#if l.n * 2 >= 1 and not @last}}{{$ROUND(n / 3, 2)}}{{else if P&L (EU)}}{{ {a: [1]} }}{{/if}}{{/each}}")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		if value, err := newRenderer().Value(exactjson.Quote(text)); err == nil {
			_, err = exactjson.Clean(value)
			require.NoError(t, err)
		}
		inserted, err := language.NewRenderer(exactjson.Quote(text), "", "").Text("<{{input}}>")
		require.NoError(t, err)
		require.Equal(t, "<"+text+">", inserted)
	})
}
