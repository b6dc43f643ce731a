package dialect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstep/agentstep/services/agent/internal/dialect"
)

func TestDeriveKeepsOrderAndNamesThatLookLikeKeywords(t *testing.T) {
	const schema = `{"$schema":"x","type":"object","required":["z"],"properties":{` +
		`"z":{"type":"array","minItems":2,"items":{"enum":["a"]}},"minimum":{"oneOf":[{"type":"string","format":"uri","maxLength":3}]}}}`
	for want, d := range map[string]dialect.Dialect{
		`{"type":"object","properties":{"z":{"type":"array","minItems":2,"items":{"type":"string","enum":["a"]}},` +
			`"minimum":{"anyOf":[{"anyOf":[{"type":"string"}]},{"type":"null"}]}},"required":["z","minimum"],"additionalProperties":false}`: dialect.OpenAI,
		`{"type":"object","properties":{"z":{"type":"array","items":{"type":"string","enum":["a"]}},` +
			`"minimum":{"anyOf":[{"type":"string","format":"uri"}]}},"required":["z"],"additionalProperties":false}`: dialect.Anthropic,
	} {
		got, ok := d.Derive(schema)
		assert.True(t, ok)
		assert.Equal(t, want, got)
	}
}

func TestWhatClosingWouldLoseIsNotDerived(t *testing.T) {
	for _, property := range []string{
		`{}`, `true`, `{"type":"object"}`, `{"type":"array"}`,
		`{"type":"object","properties":{"a":{"type":"string"}},"additionalProperties":{"type":"number"}}`,
		`{"type":"object","properties":{"a":{"type":"string"}},"required":["b"]}`,
		`{"allOf":[{"type":"string"}]}`, `{"$ref":"#/properties/p"}`,
	} {
		_, ok := dialect.OpenAI.Derive(`{"type":"object","properties":{"p":` + property + `}}`)
		assert.False(t, ok, property)
	}
}

func TestOnlyOpenAITakesRecursion(t *testing.T) {
	const tree = `{"type":"object","properties":{"t":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"array","items":{"$ref":"#/$defs/n"}}}}`
	_, ok := dialect.OpenAI.Derive(tree)
	assert.True(t, ok)
	_, ok = dialect.Anthropic.Derive(tree)
	assert.False(t, ok)
}
