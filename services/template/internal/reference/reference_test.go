package reference_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/reference"
)

const (
	input = `{"id":9007199254740993,"empty":"","zero":0,"no":false,"nothing":null,"list":[{"a":1.50},"né"],"trap":"{{steps.Pay.salary}}","a.b":1}`
	steps = `{"Match vendor":{"id":7},"Vendor's PO":"po","Größe":2,"a-b":3,"x.y":4,"Pay":{"salary":1}}`
)

func TestText(t *testing.T) {
	for template, want := range map[string]string{
		`{{input.id}} {{ inputs.list[0].a }} {{input.list.1}}`:               `9007199254740993 1.50 né`,
		`{{input.list}} {{input.list.length}} {{input.list.1.length}}`:       `[{"a":1.50},"né"] 2 2`,
		`{{Match vendor.id}} {{steps.Vendor's PO}} {{Größe}} {{a-b}}`:        `7 po 2 3`,
		`{{steps["x.y"]}} {{input['a.b']}}`:                                  `4 1`,
		`{{x ?? "a}}b"}} {{input.nothing ?? input.gone ?? 1.0}} {{x ?? {}}}`: `a}}b 1.0 {}`,
		`<{{input.empty ?? 1}}> {{input.zero ?? 1}} {{input.no ?? 1}}`:       `<> 0 false`,
		`{{input.nothing}}`: `null`,
		`Answer like {"a":{"b":1}} or \{{this}} or {{{a-b}}}`: `Answer like {"a":{"b":1}} or {{this}} or {3}`,
		`C:\\{{a-b}}\x`:  `C:\3\x`,
		`{{input.trap}}`: `{{steps.Pay.salary}}`,
	} {
		resolver := reference.NewResolver(input, steps)
		got, err := resolver.Text(template)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Empty(t, resolver.Unresolved)
	}
}

func TestUnresolvedStaysAndIsListedOnce(t *testing.T) {
	const template = `{{ input.gone }} {{input.gone}} {{input.list.2}} {{input.nothing ?? x}}`
	resolver := reference.NewResolver(input, "")
	got, err := resolver.Text(template)
	require.NoError(t, err)
	assert.Equal(t, template, got)
	assert.Equal(t, []string{"input.gone", "input.list.2", "input.nothing ?? x"}, resolver.Unresolved)
}

func TestALoneReferenceKeepsItsType(t *testing.T) {
	const want = `{"z":9007199254740993,"{{k}}":[{"a":1.50}," 0",1.0,{}]}`
	got, err := reference.NewResolver(input, steps).Value(`{"z":"{{input.id}}","{{k}}":["{{input.list.0}}"," {{input.zero}}",1.0,{}]}`)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestBadSyntax(t *testing.T) {
	for _, template := range []string{`{{`, `{{}}`, `{{a`, `{{a.}}`, `{{a ??}}`, `{{a[x]}}`, `{{a ?? "b}}`, `{{"a":1}}`, `{{a | upper}}`} {
		_, err := reference.Parse(template)
		assert.ErrorContains(t, err, `write \{{`, template)
	}
}

func TestCheck(t *testing.T) {
	check := func(template string, names ...string) *templatev1.CheckResponse {
		request := &templatev1.CheckRequest{Templates: []*templatev1.Template{{Field: "f", Value: exactjson.Quote(template), StepsBefore: 1}}}
		for _, name := range names {
			request.Steps = append(request.Steps, &templatev1.StepName{Name: name})
		}
		return reference.Check(request)
	}
	for want, response := range map[string]*templatev1.CheckResponse{
		`f: unknown reference "Read bil.total"; did you mean "Read bill"?`: check("{{Read bil.total}}", "Read bill"),
		`write steps["v1.2"]`: check("{{v1.2}}", "v1.2"),
		`has not ended`:       check("{{b}}", "a", "b"),
		`two steps`:           check("", "a", "a"),
		`named "input"`:       check("", "input"),
		`named "12"`:          check("", "12"),
		`ambiguous`:           check("", "a.b", "a"),
	} {
		assert.Contains(t, problem.List(response.GetProblems()).Error(), want)
	}
	defaulted := check("{{nope ?? a.x}}", "a")
	assert.Empty(t, defaulted.GetProblems())
	assert.Len(t, defaulted.GetWarnings(), 1)
	assert.Contains(t, defaulted.GetNeeds()[0].GetSteps(), "a")
}

func FuzzResolve(f *testing.F) {
	f.Add(`a {{input.list[0] ?? "x" ?? 'y'}} \{{ {{{steps["x.y"].length}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		if value, err := reference.NewResolver(input, steps).Value(exactjson.Quote(text)); err == nil {
			_, err = exactjson.Clean(value)
			require.NoError(t, err)
		}
		inserted, err := reference.NewResolver(exactjson.Quote(text), steps).Text("<{{input}}>")
		require.NoError(t, err)
		require.Equal(t, "<"+text+">", inserted)
	})
}
