package e2e_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

// It is not parallel, since its processes take the collector from the environment.
func TestOneTraceAndItsMetricsHoldNoText(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	var exported syncBuffer
	otlp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := &collector.ExportTraceServiceRequest{}
		assert.NoError(t, proto.Unmarshal(body, request))
		assert.NotContains(t, string(body), "private")
		for _, process := range request.GetResourceSpans() {
			for _, span := range process.GetScopeSpans()[0].GetSpans() {
				if hex.EncodeToString(span.GetTraceId()) == traceID {
					fmt.Fprintln(&exported, span.GetName(), "|", span.GetAttributes(), process.GetResource())
				}
			}
		}
	}))
	t.Cleanup(otlp.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	t.Setenv("AGENTSTEP_METRICS", anyPort)
	w := newWorld(t, ownStack(t, topologies[1], "--log-level", "debug"), chat, false)
	w.tool("find", "read", "", answers(`"private result"`))
	w.model.script(calls("find", `{"q":"private argument"}`), says("private answer"))
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"P","approval":{}},{"name":"A","agent":{"model":"@","prompt":"private prompt","tools":["@.find"]}}]}]}`)
	_, run := w.request(http.MethodPost, w.fill("/v1/flows/@:run"), "{}", "traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
	w.restart(t, "agent", syscall.SIGTERM)
	succeeded(t, w.decide(run, 0, approve))

	for _, want := range []string{
		`POST \|.*agentstep-agent`, `invoke_workflow @ \|.*` + run.Get("id").Str, `chat mock \|.*gen_ai.usage.input_tokens`, `execute_tool @.find \|`,
		`CallTool \|.*agentstep-tools`, `GetPlan|ListEvents|ListDefinitions`, `TemplateService.*agentstep-template`,
	} {
		assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.Regexp(c, w.fill("%s", want), exported.String()) }, patience, 50*time.Millisecond)
	}
	assert.Contains(t, w.toolCalls()[0].header.Get("Traceparent"), traceID)
	assert.Equal(t, traceID, w.toolCalls()[0].header.Get("X-B3-Traceid"))
	assert.Contains(t, w.by["agent"].log.String(), "run="+run.Get("id").Str+" tenant=default trace="+traceID)

	address := regexp.MustCompile(`msg=metrics address=(\S+)`).FindStringSubmatch(w.by["runs"].log.String())[1]
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	for _, want := range []string{
		`runs_ended_total{flow="@",state="succeeded",tenant="default"} 1\n`, `rounds_total{flow="@",provider="@",tenant="default"} 2\n`,
		`tokens_total{.*type="input"} [1-9]`, `cost_usd_total{`, `commit_seconds_count [1-9]`, `commit_queue_depth 0\n`,
	} {
		assert.Regexp(t, "agentstep_"+w.fill("%s", want), string(metrics))
	}
}
