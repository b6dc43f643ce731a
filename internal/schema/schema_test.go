package schema_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/schema"
)

func TestAccept(t *testing.T) {
	s, problems := schema.CompileObject(`{"type":"object","required":["z"],"example":{},"x-requried":1,"properties":{
		"z":{"type":["string","null"],"pattern":"^(?!x)"},
		"day":{"type":"string","format":"date"},
		"case":{"enum":["ab","AB"]},
		"lines":{"type":"array","items":{"anyOf":[
			{"type":"object","properties":{"n":{"type":"string"},"kind":{"const":"text"}},"required":["n"]},
			{"type":"object","properties":{"n":{"type":["number","null"]},"kind":{"enum":["sum"]},"tax":{"type":"number"}},"required":["n"]}]}}}}`)
	require.Empty(t, problems)
	for answer, want := range map[string]string{
		`{"z":null,"day":null,"a":1.10}`:                         `{"z":null,"a":1.10}`,
		`{"z":"a","lines":[{"n":null,"kind":"Sum","tax":null}]}`: `{"z":"a","lines":[{"n":null,"kind":"sum"}]}`,
		`{"z":"xa"}`:               `z: 'xa' does not match pattern '^(?!x)'`,
		`{"z":"a","case":"Ab"}`:    `case: value must be one of 'ab', 'AB'`,
		`{"z":"a","lines":[null]}`: `lines[0]: got null, want object, or got null, want object`,
		`{"z":"a","day":null,"lines":[{"n":"a","kind":"text"},{}]}`: `lines[1]: missing property 'n', or missing property 'n'`,
	} {
		accepted, _, problems := s.Accept(answer)
		assert.Equal(t, want, accepted+problems.Error())
	}
	assert.NotEmpty(t, s.Validate(`{"z":"a","day":"31/01/2026"}`), "formats are checked")
}

func TestBoundsAreExact(t *testing.T) {
	s, _ := schema.Compile(`{"maximum":9007199254740992}`)
	assert.Empty(t, s.Validate(`9007199254740992`))
	assert.Contains(t, s.Validate(`9007199254740993`).Error(), "9007199254740993")
}

func TestNothingIsLoaded(t *testing.T) {
	_, problems := schema.Compile(`{"$ref":"file://` + t.TempDir() + `/other.json"}`)
	assert.Contains(t, problems.Error(), "only references inside it")
}

func TestOnlyAnOptionalPropertysNullMeansAbsent(t *testing.T) {
	s, _ := schema.Compile(`{"additionalProperties":{"type":"number"},"properties":{"ref":{"$ref":"#/$defs/t"},"p":{"anyOf":[
		{"properties":{"x":{"type":"string"}},"required":["x"]},
		{"properties":{"x":{"type":"null"},"y":{"type":"string"}},"required":["x"]}]}},"$defs":{"t":{"type":"string"}}}`)
	accepted, _, _ := s.Accept(`{"ref":null,"p":{"x":null,"y":null}}`)
	assert.Equal(t, `{"p":{"x":null}}`, accepted)
	_, _, problems := s.Accept(`{"tax":null}`)
	assert.Equal(t, "tax: got null, want number", problems.Error())
}

func TestRunawayValidationIsStopped(t *testing.T) {
	branch := func(op string) string {
		return `{"type":"object","properties":{"op":{"const":"` + op + `"},"arg":{"$ref":"#"}}}`
	}
	s, _ := schema.Compile(`{"anyOf":[` + branch("and") + `,` + branch("or") + `,` + branch("not") + `]}`)
	nested := func(depth int) string {
		return strings.Repeat(`{"op":"not","arg":`, depth) + `{}` + strings.Repeat(`}`, depth)
	}
	assert.Contains(t, s.Validate(nested(40)).Error(), "too deeply")
	assert.Empty(t, s.Validate(nested(6)))
}

func TestMistakesThatWouldCheckNothing(t *testing.T) {
	for text, want := range map[string]string{
		`{"items":[{"type":"object","total":{"type":"number"}}]}`:                      "items[0].total: unknown schema keyword",
		`{"format":"datetime"}`:                                                        `did you mean "date-time"`,
		`{"type":["string",null]}`:                                                     "in quotes",
		`{"properties":{"total":{}},"required":["totl"],"additionalProperties":false}`: "nothing can match",
		`{"anyOf":[` + strings.Repeat(`{},`, 5000) + `{}]}`:                            "limit of 5000 parts",
	} {
		_, problems := schema.Compile(text)
		assert.Contains(t, problems.Error(), want)
	}
}

func TestSchemasAsGeneratorsWriteThem(t *testing.T) {
	s, problems := schema.CompileObject(`{"allOf":[{"$ref":"#/$defs/bill"}],"$defs":{"bill":{"type":"object","required":["due"],
		"properties":{"due":{"type":"string","nullable":true,"metadata":{"type":"pii"}}}}}}`)
	require.Empty(t, problems)
	assert.Empty(t, s.Validate(`{"due":null}`))
	assert.NotEmpty(t, s.Validate(`{"due":1}`))
}
