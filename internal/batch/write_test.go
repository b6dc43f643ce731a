package batch_test

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/batch"
)

func TestNoCellIsAFormula(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, batch.WriteCSV(&out, []string{
		`{"item":"=a.pdf","state":"STATE_SUCCEEDED","id":"r1","output":{"=key":"=1+1","plus":"+49 30","at":" @x","refund":-20.00,"id":9007199254740993,` +
			`"split":"a;=1","list":"- a\n- b","item":{"a.b":[1]},"run":{"id":null}},"usage":{"totalTokens":5},"cost":{"usd":0.5,"complete":true}}`,
		`{"item":"b","state":"STATE_FAILED","error":{"reason":"REFUSED","message":"no"},"warnings":["-w"],"cost":{"usd":0,"complete":false}}`,
		`{"item":"c","state":"STATE_SUCCEEDED","output":{"agentId":"agent_1","toolsCalled":[],"content":"Größe, \"x\""}}`,
	}))
	text, marked := strings.CutPrefix(out.String(), "\uFEFF")
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	require.NoError(t, err)
	assert.True(t, marked)
	assert.Equal(t, [][]string{
		{"item", "'=key", "plus", "at", "refund", "id", "split", "list", `item."a.b"`, "output.run.id", "output", "run.state", "run.error", "run.warnings", "run.id", "run.tokens", "run.usd"},
		{"'=a.pdf", "'=1+1", "'+49 30", "' @x", "-20.00", "9007199254740993", "a;'=1", "'- a\n- b", "[1]", "", "", "succeeded", "", "", "r1", "5", "0.5"},
		{"b", "", "", "", "", "", "", "", "", "", "", "failed", "REFUSED: no", "'-w", "", "", ""},
		{"c", "", "", "", "", "", "", "", "", "", `Größe, "x"`, "succeeded", "", "", "", "", ""},
	}, records)
}
