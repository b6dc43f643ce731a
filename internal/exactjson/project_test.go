package exactjson_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstep/agentstep/internal/exactjson"
)

func TestProject(t *testing.T) {
	const whole = `{"z":{"b":1.50,"a":{"c":2}},"list":[{"x":1,"y":2}],"q\"":null}`
	for want, paths := range map[string][][]string{
		`{}`:                           nil,
		whole:                          {{"z"}, {}},
		`{"z":{"b":1.50},"q\"":null}`:  {{`q"`, "deeper"}, {"z", "b"}, {"gone"}},
		`{"z":{"b":1.50,"a":{"c":2}}}`: {{"z", "a", "c"}, {"z"}},
		`{"z":{"a":{}}}`:               {{"z", "a", "gone"}},
		`{"list":[{"x":1,"y":2}]}`:     {{"list", "0", "x"}},
	} {
		assert.Equal(t, want, exactjson.Project(&exactjson.Node{JSON: whole}, paths))
	}
	assert.Equal(t, `[1]`, exactjson.Project(&exactjson.Node{JSON: `[1]`}, nil))
}

// BenchmarkProject picks one key from beside 1 MB of others.
func BenchmarkProject(b *testing.B) {
	root := &exactjson.Node{JSON: `{"Fetch":{"rows":[` + strings.Repeat(`{"n":123},`, 100_000) + `0],"currency":"EUR"}}`}
	for b.Loop() {
		exactjson.Project(root, [][]string{{"Fetch", "currency"}})
	}
}
