package bench_test

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// BenchmarkToolCall times one warm call, made directly and through the tools service over gRPC.
func BenchmarkToolCall(b *testing.B) {
	j := calling("@.read", 0, 1).on(b, serve(b))
	report(b, "direct-ms", found, func() (string, error) {
		return readAll(j.open(b.Context(), http.MethodPost, j.mocks+"/tool/", strings.NewReader(`{"id":17}`)))
	})
	for _, tool := range []string{".read", ".write", "mcp.find"} {
		report(b, strings.Trim(tool, ".")+"-ms", found, func() (string, error) {
			response, err := j.tools.CallTool(b.Context(), &toolsv1.CallToolRequest{Tool: j.name + tool, Arguments: `{"id":17}`, IdempotencyKey: rand.Text()})
			return response.GetResult(), err
		})
	}
}

// BenchmarkLongLoop reports the time and the stored events of a for whose step reads the list too.
func BenchmarkLongLoop(b *testing.B) {
	sized(b, "items", 1000, func(b *testing.B, items int) {
		j := looping(`"transform":{"mapper":{"gross":"item.net * input.rate","of":"input.lines.length"}}`)(items).on(b, serve(b))
		var run *runsv1.Run
		report(b, "gRPC-ms", j.want, func() (_ string, err error) {
			run, err = j.agents.RunFlow(b.Context(), &agentv1.RunFlowRequest{Name: j.name, Input: j.input})
			return run.GetOutput(), err
		})
		size := 0
		require.NoError(b, runstate.Replay(b.Context(), j.runs, run.GetId(), func(event *runsv1.Event) { size += proto.Size(event) }))
		b.ReportMetric(float64(size)/1000, "stored-KB")
	})
}
