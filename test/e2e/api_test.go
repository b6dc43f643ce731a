package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/problem"
)

func TestBadRequestsNameTheFieldBeforeAnyModelCall(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("find", "read", `"params":[]`, answers(`1`))
		w.apply(`{"flows":[{"name":"@","inputSchema":{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]},
			"steps":[{"name":"A","agent":{"model":"@","prompt":"{{input.n}}"}}]}]}`)
		step := func(members string) string { return `{"step":{"model":"@","prompt":"Go.",` + members + `}}` }
		const agents, flow, apply = "/v1/agents:run", "/v1/flows/@:run", "/v1/config:apply"
		for _, c := range [][3]string{
			{agents, step(`"maxIteration":3`), `step.maxIteration: unknown key "maxIteration"; did you mean "maxIterations"?`},
			{agents, step(`"maxIterations":0`), `step.maxIterations: must be greater than or equal to 1`},
			{agents, step(`"maxIterations":51`), `step.maxIterations: `},
			{agents, step(`"timeoutMs":"soon"`), `step.timeoutMs: expected a whole number`},
			{agents, step(`"onLimit":"stop"`), `step.onLimit: "stop" is not one of fail, continue`},
			{agents, step(`"prompt":"Again."`), `step.prompt: this key appears twice`},
			{agents, step(`"tools":["@.find","@.fnd"]`), `step.tools[1]: no tool matches "@.fnd"; did you mean "@.find"?`},
			{agents, step(`"provider":"anthropic-nope"`), `step.provider: unknown provider`},
			{agents, step(`"outputSchema":{"type":"array"}`), `step.outputSchema.type: the root`},
			{agents, step(`"outputSchema":{"type":"object","properties":{"a":{"type":"text"}}}`), `step.outputSchema.properties.a.type: not a valid JSON Schema`},
			{agents, step(`"outputSchema":{"type":"object","requried":["a"]}`), `did you mean "required"?`},
			{agents, step(`"outputSchema":{"$ref":"other.json"}`), `only references inside it`},
			{agents, step(`"systemPrompt":"{{input.a"`), `step.systemPrompt: expected }}`},
			{agents, `{"step":{"model":"@-nope","prompt":"Go."}}`, `step.model: unknown model "@-nope"`},
			{agents, `{"step":{"model":"@"}}`, `step: needs a prompt`},
			{agents, ``, `step: value is required`},
			{agents, `{"step":`, `not valid JSON`},
			{agents, "{\"step\":{},\n}", `a comma must not follow the last item`},
			{agents, `{"step":{"tools":["a",]}}`, `a comma must not follow the last item`},
			{agents, "```json\n{}\n```", `leave out the code fence`},
			{agents, `{"step":{} // soon`, `JSON has no comments`},
			{agents, `{'step':{}}`, `text needs plain double quotes`},
			{agents, step(`"budget":0.05`), `step.budget: expected an object, found a number; its keys are `},
			{flow, `{"input":{"n":"seven"}}`, `input.n: got string, want integer`},
			{flow, `{}`, `input: missing property 'n'`},
			{flow, `{"input":{"n":1,"n":2}}`, `input: the key "n" appears twice`},
			{flow, `{"input":{"n":1e99999}}`, `past the limit`},
			{flow, `{"input":` + strings.Repeat("[", 129) + strings.Repeat("]", 129) + `}`, `limit of 128 levels`},
			{apply, `{"providers":{"x":{"type":"anthropic","model":"claude-opus-5"}}}`, `providers.x.apiKey: `},
			{apply, `{"models":{"chat":"@-nope"}}`, `models.chat: unknown provider`},
			{apply, `{"tools":{"a.b":{"http":{"method":"GET","path":"http://x/y"}}}}`, `tools["a.b"].http.path: `},
			{apply, `{"tools":{"a.b":{}}}`, `tools["a.b"].http: value is required`},
			{apply, `{"connections":{"c":{"service":"c","baseUrl":"http://c.example","headers":{"A":"SECRET\nB: x"}}}}`, `connections.c.headers.A: the value holds a line break`},
			{apply, `{"connections":{"z":{"service":"@","default":true,"baseUrl":"http://c.example"}}}`, `connections.z.default: "@" is already`},
			{apply, `{"flows":[{"name":"f","steps":[{"name":"A"}]}]}`, `flows[0].steps[0]: needs one of the keys agent, tool`},
			{apply, `{"flows":[{"name":"f","steps":[{"name":"A","tool":{"name":"@.find","args":{"x":"{{B.y}}"}}},{"name":"B","tool":{"name":"@.find"}}]}]}`,
				`flows[0].steps[0].tool.args.x: the reference "B.y" reads the step "B", which has not ended`},
			{apply, `{"flows":[{"name":"f","steps":[{"name":"A","tool":{"name":"@.find","args":{"amout":"{{input.a}}"}}}]}]}`, `args.amout: the tool takes no argument`},
			{"/v1/runs/x:resume", `{"pendingId":"p"}`, `decision: value is required`},
		} {
			code, answer := w.request(http.MethodPost, w.fill("%s", c[0]), w.fill("%s", c[1]))
			assert.Equal(t, http.StatusBadRequest, code, c[2])
			assert.Contains(t, answer.Get("message").Str, w.fill("%s", c[2]))
			assert.Equal(t, "INVALID_REQUEST", answer.Get("details.0.reason").Str)
		}
		assert.Empty(t, w.model.seen())
		assert.Empty(t, w.get("/v1/runs?flow="+w.name).Get("runs").Array())

		_, err := agentv1.NewAgentServiceClient(dial(t, w.by["agent"].grpc)).RunFlow(t.Context(), &agentv1.RunFlowRequest{Name: w.name, Input: `{"n":`})
		assert.Equal(t, codes.InvalidArgument, status.Code(err))
		assert.Equal(t, "input", problem.From(err)[0].GetField())
	})
}

func TestMissingAndOversized(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, route := range []string{"GET /v1/runs/x", "GET /v1/runs/x/events", "POST /v1/runs/x:cancel", "POST /v1/flows/nope:run", "GET /v2"} {
			method, path, _ := strings.Cut(route, " ")
			code, _ := w.request(method, path, "")
			assert.Equal(t, http.StatusNotFound, code, route)
		}
		code, _ := w.request(http.MethodGet, "/v1/runs/x/events", "", "Accept", "text/event-stream")
		assert.Equal(t, http.StatusNotFound, code)

		huge := quote(strings.Repeat("x", 16<<20))
		code, _ = w.request(http.MethodPost, "/v1/agents:run", `{"input":`+huge+`}`)
		assert.Equal(t, http.StatusRequestEntityTooLarge, code)
		_, err := agentv1.NewAgentServiceClient(dial(t, w.by["agent"].grpc)).RunAgent(t.Context(), &agentv1.RunAgentRequest{Input: huge})
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))

		run := w.post("/v1/agents:run", `{"input":%q,"step":{"model":"@","prompt":%q}}`, strings.Repeat("x", 1<<20), strings.Repeat("{{input}}", 17))
		failed(t, run, "LIMIT_EXCEEDED")
	})
}

func TestFlowPassesTypedValuesBetweenSteps(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("post", "write", "", answers(`{"entry":17}`))
		w.model.script(says(`{"total":118.00}`))
		w.apply(`{"flows":[{"name":"@","output":{"entry":"{{steps.Post.entry}}","due":"{{input.due ?? null}}"},"steps":[
			{"name":"Vendor's bill","agent":{"model":"@","systemPrompt":"Be {{input.tone ?? 'brief'}}.","prompt":"{{input.text}}","outputSchema":{"type":"object"}}},
			{"name":"Post","tool":{"name":"@.post","args":{"amount":"{{Vendor's bill.structured.total}}","memo":"of {{Vendor's bill.structured}}"}}}]}]}`)
		run := w.post("/v1/flows/@:run", `{"input":{"text":"{{input.tone}}"},"labels":{"batch":"7"}}`)
		assert.JSONEq(t, `{"entry":17,"due":null}`, succeeded(t, run).Raw)
		assert.Equal(t, `{"amount":118.00,"memo":"of {\"total\":118.00}"}`, w.toolCalls()[0].body)
		assert.Regexp(t, `(?s)^You are one step.*Be brief\.$`, w.model.seen()[0].Get("messages.0.content").Str)
		assert.Equal(t, "{{input.tone}}", w.model.seen()[0].Get("messages.1.content").Str)
		assert.Equal(t, `["Vendor's bill","Post"]`, run.Get("steps.@keys").Raw)

		failure := w.post("/v1/flows/@:run", `{}`)
		assert.Contains(t, failed(t, failure, "UNRESOLVED_REFERENCE"), "{{input.text}}")
		assert.Equal(t, "Vendor's bill", failure.Get("error.step").Str)
		assert.Len(t, w.model.seen(), 1)

		newest := w.get("/v1/runs?pageSize=1&flow=" + w.name)
		assert.Equal(t, failure.Get("id").Str, newest.Get("runs.0.id").Str)
		older := w.get("/v1/runs?flow=" + w.name + "&pageToken=" + newest.Get("nextPageToken").Str)
		assert.Equal(t, `[["7"],""]`, older.Get("[runs.#.labels.batch,nextPageToken]").Raw)
		assert.Equal(t, older.Raw, w.get("/v1/runs?state=succeeded&flow="+w.name).Raw)
	})
}

func TestCallersOwnStepsAndKeptReferences(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.model.script(says("Hi."))
		run := w.post("/v1/agents:run", `{"steps":{"OCR":{"pages":["one"]}},"step":{"model":"@","onMissing":"KEEP","prompt":"{{OCR.pages.0}} {{Nope.x}}"}}`)
		assert.Contains(t, succeeded(t, run).Get("warnings.0").Str, "{{Nope.x}}")
		assert.Contains(t, w.model.seen()[0].lastMessage(), `"one {{Nope.x}}"`)
		assert.JSONEq(t, `{"text":"1.50 {{b}}","unresolved":["b"]}`, w.post("/v1/templates:resolve", `{"template":"{{input.a}} {{b}}","input":{"a":1.50}}`).Raw)
	})
}

func TestRequestIDGivesOneRun(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.model.script(says("Once."))
		const body = `{"requestId":"@","input":%s,"step":{"model":"@-alias","prompt":"Go."}}`
		w.apply(`{"source":"@","models":{"@-alias":"@"}}`)
		runs := make([]string, 8)
		var callers sync.WaitGroup
		for i := range runs {
			callers.Go(func() { runs[i] = w.post("/v1/agents:run", body, `{"a":1,"b":2}`).Raw })
		}
		callers.Wait()
		w.apply(`{"source":"@"}`) // removes the alias, so the request is no longer valid
		again := w.post("/v1/agents:run", body, `{"b":2, "a":1}`)
		succeeded(t, again)
		for _, run := range runs {
			assert.Equal(t, again.Raw, run)
		}
		assert.Len(t, w.model.seen(), 1)

		code, answer := w.request(http.MethodPost, "/v1/agents:run", w.fill(body, `{"a":2}`))
		assert.Equal(t, http.StatusConflict, code, answer.Raw)
	})
}

func TestCancelStopsModelAndToolsWithOneLastEvent(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate()
		w.tool("slow", "read", "", held.then(answers(`1`)))
		for _, first := range []reply{{gate: &held}, calls("slow", "")} {
			path := w.start(allTools, first)
			await(t, held.reached)
			cancelled := w.post(path+":cancel", `{}`)
			assert.Equal(t, "STATE_CANCELLED", cancelled.Get("state").Str)
			await(t, held.abandoned)
			assert.Equal(t, cancelled.Raw, w.post(path+":cancel", `{}`).Raw)
			assert.Len(t, w.events(path, "runEnded"), 1)
		}
	})
}

func TestDisconnectingCancelsNothing(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate()
		w.model.script(reply{text: "Done.", gate: &held})
		agents := agentv1.NewAgentServiceClient(dial(t, w.by["agent"].grpc))
		request := &agentv1.RunAgentRequest{RequestId: w.name, Step: &agentv1.AgentStep{Model: w.name, Prompt: "Go."}}
		ctx, disconnect := context.WithCancel(t.Context())
		go func() {
			<-held.reached
			disconnect()
		}()
		_, err := agents.RunAgent(ctx, request)
		require.Equal(t, codes.Canceled, status.Code(err))
		close(held.open)
		run, err := agents.RunAgent(t.Context(), request)
		require.NoError(t, err)
		assert.Contains(t, run.GetOutput(), "Done.")
		assert.Len(t, w.model.seen(), 1)
	})
}

func TestEventsStreamLiveAndResume(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate()
		path := w.start("", reply{text: "Done.", gate: &held})
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+w.by["agent"].http+path+"/events", nil)
		require.NoError(t, err)
		request.Header = http.Header{"Accept": {"text/event-stream"}, "Last-Event-Id": {"2"}}
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		close(held.open)
		got, err := io.ReadAll(response.Body)
		require.NoError(t, err)

		want := ": watching\n\n"
		for _, event := range w.get(path + "/events").Get("events").Array()[2:] {
			want += fmt.Sprintf("id: %d\ndata: %s\n\n", event.Get("sequence").Int(), event.Raw)
		}
		assert.Equal(t, want+"event: end\ndata: {}\n\n", string(got))
		assert.Contains(t, want, "runEnded")
	})
}

func TestWebPagesCannotDriveTheServer(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		body := w.fill(`{"step":{"model":"@","prompt":"Go."}}`)
		for _, header := range [][]string{
			{"Origin", "https://page.example"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"},
			{"Host", "page.example:8080"}, {"Host", "localhost.page.example"}, {"Sec-Fetch-Site", "cross-site"},
		} {
			code, _ := w.request(http.MethodPost, "/v1/agents:run", body, header...)
			assert.Equal(t, http.StatusForbidden, code, header)
		}
		assert.Empty(t, w.model.seen())
		code, _ := w.request(http.MethodGet, "/healthz", "", "Host", "localhost:8080", "Origin", "http://localhost:8080")
		assert.Equal(t, http.StatusOK, code)
	})
}

func TestHealthAndReflectionShowOnlyPublicServices(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, address := range []string{w.by["agent"].grpc, w.by["agent"].http} {
			conn := dial(t, address)
			health, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: "agentstep.agent.v1.AgentService"})
			require.NoError(t, err)
			assert.Equal(t, healthv1.HealthCheckResponse_SERVING, health.GetStatus())

			stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
			require.NoError(t, err)
			require.NoError(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
			listed, err := stream.Recv()
			require.NoError(t, err)
			assert.Regexp(t, `AgentService.*RunsService.*TemplateService.*ToolsService`, listed.String())
			assert.NotRegexp(t, `VaultService|JournalService`, listed.String())
		}
		definitions := w.get("/openapi.json").Get("definitions")
		assert.Equal(t, "object", definitions.Get(`agentstep\.agent\.v1\.Flow.properties.inputSchema.type`).Str)
		assert.Equal(t, `["description"]`, definitions.Get(`agentstep\.agent\.v1\.AgentService\.RunFlowBody.properties.input.@keys`).Raw)
	})
}

func TestApplyWarnsOfWhatIsProbablyNotMeant(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		warnings := w.post("/v1/config:apply", `{"validateOnly":true,
			"connections":{"@-x":{"service":"@","baseUrl":"http://c.example","headers":{"Authorization":"Bearer $TOKEN"}}},
			"tools":{"@-epr.find":{"http":{"method":"GET","path":"/"}}},
			"flows":[{"name":"@","output":"{{A.total ?? 0}}","steps":[{"name":"A","agent":{"model":"@","prompt":"Go.","tools":["@-epr.*"]}}]}]}`).Get("warnings").Raw
		assert.Regexp(t, `looks like a variable.*has no connection.*has no .*total`, warnings)
		assert.False(t, w.get("/v1/catalog").Get("connections."+w.name+"-x").Exists())
	})
}

func TestProviderIsChosenByModelAndNarrowedByProvider(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		id := w.name[1:]
		w.provider(w.fill(`"model":"@-model","id":%s`, id))
		w.apply(`{"providers":{"@-twin":{"type":"scripted","model":"@-model","script":[{"text":"Twin."}]}}}`)
		for provider, want := range map[string]string{id: "@", `"openai-compatible"`: "@", `"@-twin"`: "@-twin"} {
			w.model.script(says("Hi."))
			run := w.post("/v1/agents:run", `{"step":{"model":"@-model","provider":%s,"prompt":"Go."}}`, provider)
			assert.Equal(t, w.fill("%s", want), succeeded(t, run).Get("provider").Str)
		}
		for members, want := range map[string]string{`"model":"@-model"`: "several providers", `"model":"@","provider":"@-twin"`: "does not belong"} {
			_, answer := w.request(http.MethodPost, "/v1/agents:run", w.fill(`{"step":{%s,"prompt":"Go."}}`, members))
			assert.Contains(t, answer.Get("message").Str, want)
		}
	})
}
