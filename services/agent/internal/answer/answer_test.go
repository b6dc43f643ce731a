package answer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/agent/internal/answer"
)

func TestObjectNeverGuesses(t *testing.T) {
	for _, text := range []string{
		`{"draft":{"total":1},`,
		`{"a":1,, "b":{"total":1}}`,
		`{draft: {"total":1}}`,
		`[{"total":1}]`,
		`Both: [{"total":1},{"total":1}]`,
		`{"total":1} no, {"total":2`,
		`{"total":1,"total":2}`,
		`"{\"total\":1}"`,
		`none`,
		`"vendor":"x","tax":{"total":18},"total":118}`,
		`An example would be {"total":0} but I have no data.`,
		"<think>hm</think>\n<think>maybe {\"total\":1}</think>\nI cannot tell.",
		"Okay.\n<think>maybe {\"total\":1}</think>\nI cannot tell.",
		"Okay.\n<think>maybe {\"total\":1}",
		`maybe {"total":1}</think>I cannot tell.`,
		`[THINK]maybe {"total":1}[/THINK]I cannot tell.`,
	} {
		_, err := answer.Object(answer.WithoutReasoning(text))
		assert.Error(t, err, text)
	}
}

func TestObjectIsFoundWhereItStandsByItself(t *testing.T) {
	const want = `{"a":["ends with </think>{."],"b":"x</think>"}`
	for _, text := range []string{
		"So " + want + ".\n```json\n{\"b\":\"x</think>\",\"a\":[\"ends with </think>{.\"]}\n```",
		"I got " + want + " from the tool.\n" + want,
		"Here is the data for \"Acme\":\n" + want,
		"Here it is: " + want + " hope that helps",
		"```\n{\n \"a\": [\n  \"ends with </think>{.\"\n ],\n \"b\" : \"x</think>\"\n}\n```",
	} {
		got, err := answer.Object(answer.WithoutReasoning(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
}

func TestWithoutReasoning(t *testing.T) {
	for text, want := range map[string]string{
		"<think>never closed {\"a\":1}":                   "",
		"<thinking>a</think>b</thinking> c":               "c",
		"The tag </think> ends reasoning.":                "The tag </think> ends reasoning.",
		"It ends with `</think>` and then answers.":       "It ends with `</think>` and then answers.",
		"Write <think>x</think>\nfirst.":                  "Write <think>x</think>\nfirst.",
		`So: {"tag":"</think>{"}`:                         `So: {"tag":"</think>{"}`,
		`<think>try {"tag":"</think>"}</think>{"tag":""}`: `{"tag":""}`,
		`<think>try {"tag":"</think>{"tag":"b"}`:          `{"tag":"b"}`,
	} {
		assert.Equal(t, want, answer.WithoutReasoning(text), text)
	}
}

// Any object comes back whole, however it is wrapped and whatever its strings hold.
func FuzzWrapping(f *testing.F) {
	f.Add("```")
	f.Add("</think>\n{\"a\":\\")
	f.Add("<think>}]")
	f.Fuzz(func(t *testing.T, value string) {
		_, _ = answer.Object(answer.WithoutReasoning(value))
		want := `{"note":` + exactjson.Quote(value) + `}`
		for _, text := range []string{want, "Here:\n```json\n" + want + "\n```", `<think>{"note":1}</think>` + want} {
			got, err := answer.Object(answer.WithoutReasoning(text))
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	})
}
