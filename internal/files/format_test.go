package files

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
)

func TestAFlowIsWrittenAsPeopleWriteIt(t *testing.T) {
	const text = `name: bill
steps:
  - name: Read
    agent:
      prompt: |
        Read this.
        {{input.text}}
      tools: [erp.find]
      requiredConfidence: high
  - name: Give
    return: {id: 9007199254740993, sum: 1234.50, zip: '007'}
`
	draft := ReadDraft(text)
	require.Empty(t, draft.Findings)
	written, err := FormatFlow(draft.Flow)
	require.NoError(t, err)
	assert.Equal(t, text, written)
}

func TestADraftThatIsNoFlowSaysWhere(t *testing.T) {
	for text, line := range map[string]int32{"": 1, "name: a\nsteps:\n  - nme: b\n": 3, "name: a\nname: b\n": 2} {
		draft := ReadDraft(text)
		assert.Nil(t, draft.Flow, text)
		require.Len(t, draft.Findings, 1, text)
		assert.Equal(t, line, draft.Findings[0].GetLine(), text)
	}
}

func FuzzAnyTextSurvivesYAML(f *testing.F) {
	for _, text := range []string{"", "<<", "1e5", ".5", "TRUE", "~", "{{a}}", " a\n b ", "a\r\nb", "\n", "\ta\n", "a\u0085b\u2028", "\x00\x7f", "😀: #", "---\n..."} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := new(exactjson.Object).AddText(text, text).Add(text+"2", `[1e400,-0,0.10,{}]`).String()
		written, err := FormatYAML(value)
		require.NoError(t, err)
		back, err := yamlToJSON([]byte(written))
		require.NoError(t, err)
		assert.Equal(t, value, back)
	})
}
