package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
)

// enter gives the run's context its deadline and its span, as its first event has them, so that
// they hold under any owner. It returns what ends both.
func (r *run) enter() (leave func(err error)) {
	cancel := func() {}
	if deadline := r.started.GetDeadline(); deadline != nil {
		r.ctx, cancel = context.WithDeadline(r.ctx, deadline.AsTime())
	}
	if headers := r.started.GetTrace(); len(headers) > 0 {
		r.ctx = telemetry.Join(r.ctx, func(name string) string { return headers[name] })
	}
	operation, nameKey := "invoke_workflow", "gen_ai.workflow.name"
	if r.started.GetFlow() == "" {
		operation, nameKey = "invoke_agent", "gen_ai.agent.name"
	}
	var span telemetry.Span
	r.ctx, span = telemetry.Start(r.ctx, trace.SpanKindInternal, operation, r.started.GetFlow())
	span.Text("gen_ai.operation.name", operation).Text(nameKey, r.started.GetFlow()).Text("agentstep.run.id", r.log.RunID).Text("agentstep.tenant", tenant.Of(r.ctx))
	return func(err error) {
		cancel()
		reason, level := r.summary.GetError().GetReason(), slog.LevelDebug
		if err != nil {
			reason = "INTERRUPTED"
		} else if reason != "" {
			level = slog.LevelInfo
		}
		if span.End(reason); r.engine.log.Enabled(r.ctx, level) {
			r.logger().Log(r.ctx, level, "run stopped", "flow", r.started.GetFlow(), "state", apijson.ShortName(r.summary.GetState()), "reason", reason)
		}
	}
}

func (r *run) logger() *slog.Logger {
	return r.engine.log.With("run", r.log.RunID, "tenant", tenant.Of(r.ctx), "trace", telemetry.TraceID(r.ctx))
}

// overdue goes by the clock, since another service may report the deadline before the context does.
func (r *run) overdue() bool {
	deadline := r.started.GetDeadline()
	return deadline != nil && r.tape == nil && !time.Now().Before(deadline.AsTime())
}

// expire has the runs service end the run and its children, as it does for a cancellation.
func (r *run) expire() error {
	if err := r.commit(); err != nil {
		return err
	}
	_, err := runsv1.NewJournalServiceClient(r.engine.vital).ExpireRun(r.log.Context(), &runsv1.ExpireRunRequest{RunId: r.log.RunID})
	return cmp.Or(err, journal.ErrLost)
}

// withDeadline adds a timer to what a run waits for, which wakes it to be expired.
func (r *run) withDeadline(pending waiting) waiting {
	deadline := r.started.GetDeadline()
	if deadline == nil || r.tape != nil {
		return pending
	}
	return append(pending, &runsv1.Pending{
		Id: runstate.DeadlineID, Kind: runsv1.Pending_KIND_TIMER, Message: "the run fails if it has not ended by then", CreateTime: timestamppb.Now(), ExpireTime: deadline,
	})
}
