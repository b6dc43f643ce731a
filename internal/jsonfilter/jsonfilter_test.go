package jsonfilter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/jsonfilter"
)

func TestFilterKeepsDigitsAndOrder(t *testing.T) {
	const value = `{"lines":[{"z":9007199254740993,"a":1.50},{"z":2,"a":30}]}`
	for path, want := range map[string]string{
		`$`:                      value,
		`$.lines[0]`:             `{"z":9007199254740993,"a":1.50}`,
		`$.lines[-1].z`:          `2`,
		`$.lines[0].*`:           `[9007199254740993,1.50]`,
		`$.lines[?(@.a > 10)].z`: `[2]`,
		`$.gone`:                 `null`,
		`$..gone`:                `[]`,
	} {
		filter, err := jsonfilter.New(path)
		require.NoError(t, err)
		got, err := filter.Apply(value)
		require.NoError(t, err)
		assert.Equal(t, want, got, path)
	}
}

func TestFilterRefusesANumberThatItWouldRound(t *testing.T) {
	_, err := jsonfilter.New(`$[?@.id==9007199254740993]`)
	require.ErrorContains(t, err, "15 digits")
	_, err = jsonfilter.New(`$[?@.id=="9007199254740993"]`)
	require.NoError(t, err)
}
