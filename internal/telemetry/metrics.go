package telemetry

import (
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Name: "agentstep_" + name, Help: help}, append([]string{"tenant", "flow"}, labels...))
}

var (
	runsStarted = counter("runs_started_total", "Runs that were stored.")
	runsEnded   = counter("runs_ended_total", "Runs that ended.", "state")
	rounds      = counter("rounds_total", "Replies of models.", "provider")
	toolCalls   = counter("tool_calls_total", "Results of tool calls.", "outcome")
	tokens      = counter("tokens_total", "Tokens that providers reported.", "provider", "type")
	cost        = counter("cost_usd_total", "Estimated cost of model calls.", "provider")

	// RunsUnderWay counts those that an agent process is driving.
	RunsUnderWay = promauto.NewGauge(prometheus.GaugeOpts{Name: "agentstep_runs_under_way", Help: "Runs that this process is driving."})
	// QueueDepth counts the appends that a runs process has yet to commit.
	QueueDepth = promauto.NewGauge(prometheus.GaugeOpts{Name: "agentstep_commit_queue_depth", Help: "Appends to the journal that wait for a commit."})
	// CommitSeconds times the journal's transactions.
	CommitSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "agentstep_commit_seconds", Help: "Time of one commit of the journal.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
	})
)

// Count takes in events that are on disk, so each counts once, in one process.
func Count(tenant string, run *runsv1.Run, events []*runsv1.Event) {
	flow := ""
	if run.GetFlowVersion() > 0 { // the names of other flows are the caller's, and without number
		flow = run.GetFlow()
	}
	spent := func(provider string, usage *runsv1.Usage, price *runsv1.Cost) {
		tokens.WithLabelValues(tenant, flow, provider, "input").Add(max(0, float64(usage.GetPromptTokens())))
		tokens.WithLabelValues(tenant, flow, provider, "output").Add(max(0, float64(usage.GetCompletionTokens())))
		cost.WithLabelValues(tenant, flow, provider).Add(max(0, price.GetUsd()))
	}
	for _, event := range events {
		switch kind := event.GetKind().(type) {
		case *runsv1.Event_RunStarted:
			runsStarted.WithLabelValues(tenant, flow).Inc()
		case *runsv1.Event_RunEnded:
			runsEnded.WithLabelValues(tenant, flow, apijson.ShortName(kind.RunEnded.GetState())).Inc()
		case *runsv1.Event_ToolReturned:
			toolCalls.WithLabelValues(tenant, flow, apijson.ShortName(kind.ToolReturned.GetOutcome())).Inc()
		case *runsv1.Event_ModelReplied:
			rounds.WithLabelValues(tenant, flow, kind.ModelReplied.GetProvider()).Inc()
			spent(kind.ModelReplied.GetProvider(), kind.ModelReplied.GetUsage(), kind.ModelReplied.GetCost())
		case *runsv1.Event_ModelFailed:
			spent(kind.ModelFailed.GetProvider(), kind.ModelFailed.GetUsage(), kind.ModelFailed.GetCost())
		}
	}
}

// ServeMetrics answers GET /metrics until it is closed.
func ServeMetrics(listener net.Listener) io.Closer {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 30 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends only by Close
	return server
}
