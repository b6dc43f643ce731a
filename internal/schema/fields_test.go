package schema_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/schema"
)

func TestFieldsToSchemaAndBack(t *testing.T) {
	const fields = `[{"name":"z"},{"name":"Größe","type":"NUMBER","description":"In cm."},{"name":"n","type":"Whole number"},` +
		`{"name":"ok","type":"Yes / No"},{"name":"tags","type":"list-of-text"},{"name":"a","type":"LIST_OF_NUMBERS"}]`
	const want = `{"type":"object","properties":{"z":{"type":"string"},"Größe":{"type":"number","description":"In cm."},"n":{"type":"integer"},` +
		`"ok":{"type":"boolean"},"tags":{"type":"array","items":{"type":"string"}},"a":{"type":"array","items":{"type":"number"}}},` +
		`"required":["z","Größe","n","ok","tags","a"],"additionalProperties":false}`
	for _, form := range []string{fields, want, exactjson.Quote(fields), exactjson.Quote(" " + want + "\n")} {
		compiled, problems := schema.CompileOutput(form)
		require.Empty(t, problems)
		require.Equal(t, want, compiled.JSON)
		list, beyond := compiled.Fields()
		require.Empty(t, beyond)
		assert.Equal(t, "whole number", list[2].GetType())
		again, _ := schema.FromFields(list)
		assert.Equal(t, want, again)
	}
}

func TestBadOutputSchemas(t *testing.T) {
	for form, want := range map[string]string{
		`[]`: "at least one field", `[{"name":"a"},{"name":"a"}]`: "[1].name: two fields", `[{"type":"text"}]`: "[0].name: value is required",
		`[{"name":"a","type":"date"}]`: `[0].type: "date" is not one of text, number`, `[{"name":"a","type":"日付"}]`: "is not one of",
		`[{"nam":"a"}]`: `did you mean "name"`, `"{type: object}"`: "must be JSON", `7`: "expected a JSON Schema", `"{\"type\":\"array\"}"`: "type: object",
	} {
		_, problems := schema.CompileOutput(form)
		assert.ErrorContains(t, problems.Err(), want, form)
	}
}

func TestSchemasBeyondAFieldList(t *testing.T) {
	for members, want := range map[string]string{
		`"properties":{"a":{"type":"string"}}`:                                    "properties.a: it is optional",
		`"properties":{"a":{"type":"string","enum":["x"]}},"required":["a"]`:      "properties.a: no field type",
		`"properties":{"a":{"type":"object"}},"required":["a"]`:                   "properties.a: no field type",
		`"properties":{"a":{"type":"string"}},"required":["a","b"]`:               `"b" is required`,
		`"properties":{"a":{"type":"string"}},"required":["a"],"minProperties":1`: "no minProperties",
	} {
		compiled, _ := schema.CompileOutput(`{"type":"object",` + members + `}`)
		fields, beyond := compiled.Fields()
		assert.Empty(t, fields)
		assert.ErrorContains(t, beyond.Err(), want)
	}
}

func TestInfer(t *testing.T) {
	const example = `{"z":"a","total":100.00,"n":3,"lines":[{"b":1,"a":true},{"b":2.5,"c":null},{"b":null}],"none":[]}`
	text, warnings := schema.Infer(example)
	assert.Equal(t, `{"type":"object","properties":{"z":{"type":"string"},"total":{"type":"number"},"n":{"type":"integer"},`+
		`"lines":{"type":"array","items":{"type":"object","properties":{"b":{"anyOf":[{"type":"number"},{"type":"null"}]},"a":{"type":"boolean"},"c":{}},`+
		`"required":["b"],"additionalProperties":false}},"none":{"type":"array","items":{}}},"required":["z","total","n","lines","none"],"additionalProperties":false}`, text)
	assert.Regexp(t, `^lines\[0\].c: .*\nnone\[0\]: `, warnings.Error())
}

func FuzzAnExampleMatchesItsSchema(f *testing.F) {
	f.Add(`{"a":[1,"x",{"type":[[]]},{},null],"required":{"nullable":true}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if example, err := exactjson.Clean(text); err == nil {
			inferred, _ := schema.Infer(example)
			compiled, problems := schema.Compile(inferred)
			require.Empty(t, problems)
			require.Empty(t, compiled.Validate(example))
		}
	})
}
