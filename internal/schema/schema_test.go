package schema_test

import (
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
