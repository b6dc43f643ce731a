package exactjson_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
)

func TestIdentity(t *testing.T) {
	assert.Equal(t, exactjson.Identity(`{"a":[1.50,1E+2,-0.0,0.05],"b":null}`), exactjson.Identity(`{"b":null,"a":[1.5,100,0,5e-2]}`))
	assert.NotEqual(t, exactjson.Identity(`-10`), exactjson.Identity(`10`))
	assert.NotEqual(t, exactjson.Identity(`1`), exactjson.Identity(`10`))
	assert.NotEqual(t, exactjson.Identity(`9007199254740993`), exactjson.Identity(`9007199254740992`))
	assert.NotEqual(t, exactjson.Identity(`"1"`), exactjson.Identity(`1`))
}

// Taking clean JSON apart and putting it together again changes no byte.
func FuzzNode(f *testing.F) {
	f.Add(` {"z": [1.10, -0, 1E+400, {}], "\\\"": "\u00e9\\", "": [[]]} `)
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := exactjson.Clean(text)
		if err != nil {
			return
		}
		root := &exactjson.Node{JSON: clean}
		for _, node := range root.Strings() {
			node.Set(exactjson.Quote(exactjson.Text(node.JSON)))
		}
		require.Equal(t, clean, root.String())
	})
}
