package apijson_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
)

func FuzzRoundTrip(f *testing.F) {
	f.Add(`{"providers":{"p":{"type":"openai-compatible","stream":false,"price":{"input":0.1},"extra_body":{"z":1.50}}},
		"flows":[{"name":"f","output":null,"steps":[{"name":"s","agent":{"maxIterations":"3","tools":["a"],"onLimit":"Continue"}}]}]}`)
	f.Add(`{"providers":{"p":{"price":{"input":"NaN"}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		first, second := &agentv1.ApplyRequest{}, &agentv1.ApplyRequest{}
		if apijson.UnmarshalLoose([]byte(text), first) != nil {
			return
		}
		encoded, err := apijson.Marshal(first)
		require.NoError(t, err)
		require.NoError(t, apijson.Unmarshal(encoded, second))
		require.True(t, proto.Equal(first, second), "%s", encoded)
	})
}
