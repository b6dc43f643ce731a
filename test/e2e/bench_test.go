package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// BenchmarkStep times one run at a time: two model calls and a tool call, with an input and
// a tool result of the given size. The mock model's time is included.
func BenchmarkStep(b *testing.B) {
	for _, topology := range topologies {
		for _, size := range []int{2 << 10, 200 << 10, 2 << 20} {
			w := newWorld(b, sharedStack(b, topology), anthropic, true)
			text := strings.Repeat("Größe 12.50 EUR\n", size/18)
			input := `{"text":` + quote(text) + `}`
			w.tool("find", "read", "", answers(input))
			w.model.script(calls("find", `{"id":1}`), says(`{"note":"ok"}`))
			w.model.repeat = true
			w.apply(`{"flows":[{"name":"@","steps":[{"name":"A","agent":{"model":"@","prompt":"{{input.text}}",%s,%s}}]}]}`, allTools, noteSchema)
			server, name := w.by["agent"], fmt.Sprintf("%s/%dKB/", topology, size>>10)

			b.Run(name+"gRPC", func(b *testing.B) {
				agents := agentv1.NewAgentServiceClient(dial(b, server.grpc))
				for b.Loop() {
					run, err := agents.RunFlow(b.Context(), &agentv1.RunFlowRequest{Name: w.name, Input: input})
					require.NoError(b, err)
					require.Equal(b, runsv1.State_STATE_SUCCEEDED, run.GetState())
				}
			})
			b.Run(name+"REST", func(b *testing.B) {
				for b.Loop() {
					request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, "http://"+server.http+"/v1/flows/"+w.name+":run", strings.NewReader(`{"input":`+input+`}`))
					response, err := http.DefaultClient.Do(request)
					require.NoError(b, err)
					body, _ := io.ReadAll(response.Body)
					require.NoError(b, response.Body.Close())
					require.Contains(b, string(body), "STATE_SUCCEEDED")
				}
			})
			b.Run(name+"CLI", func(b *testing.B) {
				p := &project{t: b, dir: b.TempDir()}
				p.write("input.json", input)
				for b.Loop() {
					p.expect(0, "run", w.name, "--input", "@input.json", "--server", server.grpc)
				}
			})
		}
	}
}

// BenchmarkRunCommand times `agentstep run` hosting its own services, for one model call.
func BenchmarkRunCommand(b *testing.B) {
	p, w := newProject(b)
	w.model.script(says(`{"total":1}`))
	w.model.repeat = true
	for b.Loop() {
		p.expect(0, "run", "bill", "--input", "@bill.json")
	}
}
