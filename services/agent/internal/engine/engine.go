// Package engine runs flows. A run's state is the fold of its journal, and the engine
// only ever does the next thing that the fold calls for, so starting a run is resuming
// one whose journal is empty.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// Config configures an Engine.
type Config struct {
	Runs, Tools, Template grpc.ClientConnInterface
	MostRuns              int
	Log                   *slog.Logger
}

// Engine holds the runs that this process owns.
type Engine struct {
	Journal   *journal.Client
	Providers *model.Providers

	log       *slog.Logger
	vital     grpc.ClientConnInterface // to the runs service
	runs      runsv1.RunsServiceClient
	plans     runsv1.JournalServiceClient
	templates templatev1.TemplateServiceClient
	files     toolsv1.FilesServiceClient
	scripts   toolsv1.ScriptsServiceClient
	tools     toolsv1.ToolsServiceClient

	mu        sync.Mutex
	stopping  bool
	admission admission
	running   sync.WaitGroup
	handlers  atomic.Int32
}

// New returns an engine that is attaching to the runs service.
func New(config Config) *Engine {
	e := &Engine{
		Providers: model.NewProviders(toolsv1.NewVaultServiceClient(patient{config.Tools})),
		log:       config.Log,
		vital:     patient{stubborn{config.Runs}},
		runs:      runsv1.NewRunsServiceClient(patient{config.Runs}),
		plans:     runsv1.NewJournalServiceClient(patient{config.Runs}),
		templates: templatev1.NewTemplateServiceClient(patient{config.Template}),
		files:     toolsv1.NewFilesServiceClient(patient{config.Tools}),
		tools:     toolsv1.NewToolsServiceClient(patient{config.Tools}),
		scripts:   toolsv1.NewScriptsServiceClient(patient{config.Tools}),
		admission: admission{most: cmp.Or(config.MostRuns, 10_000), byTenant: map[string]int{}},
	}
	e.Journal = journal.NewClient(journal.Config{
		Service: runsv1.NewJournalServiceClient(config.Runs), Assigned: e.resume, CallBack: e.callBack, Log: config.Log,
	})
	e.Journal.Start()
	return e
}

// Close gives runs some time to settle, and leaves the rest to their next owner.
func (e *Engine) Close(drain time.Duration) {
	e.Journal.TakeRuns(false)
	e.mu.Lock()
	e.stopping = true
	e.mu.Unlock()
	timer := time.AfterFunc(drain, e.Journal.Close)
	e.running.Wait()
	timer.Stop()
	e.Journal.Close()
	e.Providers.Close()
}

// Handling reports whether a handler that this process started is under way.
func (e *Engine) Handling() bool { return e.handlers.Load() > 0 }

// Request is a run to start.
type Request struct {
	Plan    *plan.Plan
	Started *runsv1.RunStarted
	// Digest is the hash of a request that has a request id.
	Digest []byte
	// Detach asks for the Result as soon as the run is stored, not once it has settled.
	Detach bool
}

// Result is a run as it is on disk, or why a caller should stop waiting for it: a
// StalledError, ErrOverloaded, or one of the errors of package journal.
type Result struct {
	Run *runsv1.Run
	Err error
}

// Start starts a run, which goes on whether or not anyone reads its Result.
func (e *Engine) Start(ctx context.Context, request Request) (id string, result <-chan Result) {
	r := e.newRun(e.Journal.Create(tenant.Of(ctx)))
	request.Started.Trace = telemetry.Headers(ctx)
	r.refusable = request.Started.GetParent()+request.Started.GetHandles() == ""
	r.plan, r.isHandler = request.Plan, request.Started.GetHandles() != ""
	r.creation = &runsv1.Creation{Plan: r.plan.Pinned, PlanDigest: r.plan.Digest, RequestDigest: request.Digest}
	e.spawn(r, func() error {
		r.record(&runsv1.Event{Kind: &runsv1.Event_RunStarted{RunStarted: request.Started}})
		// A repeated request must be found out before it pays for anything.
		if request.Detach || request.Digest != nil {
			if err := r.commit(); err != nil {
				return err
			}
		}
		if request.Detach {
			r.answer(nil)
		}
		return nil
	})
	return r.log.RunID, r.result
}

// resume takes up a run that the runs service has assigned.
func (e *Engine) resume(log *journal.Log) {
	r := e.newRun(log)
	e.spawn(r, r.load)
}

func (e *Engine) newRun(log *journal.Log) *run {
	r := &run{engine: e, log: log, result: make(chan Result, 1), summary: &runsv1.Run{Id: log.RunID}}
	r.ended, r.unfinished = map[place]*ending{}, map[place][]*runsv1.Event{}
	r.ctx = context.WithValue(log.Context(), onStall{}, func(stalled StalledError) {
		r.logger().Warn("run is held up; retrying", "error", stalled)
		r.answer(stalled)
	})
	return r
}

// answer gives the caller the error, or else the run as it is now. Only the first answer counts.
func (r *run) answer(err error) {
	result := Result{Err: err}
	if err == nil {
		result.Run = r.outputs.Run(r.summary)
	}
	select {
	case r.result <- result:
	default:
	}
}

func (e *Engine) spawn(r *run, begin func() error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	owner, refusal := tenant.Of(r.ctx), journal.ErrStopped
	if !e.stopping {
		refusal = ErrOverloaded
	}
	// While it drains, what it has accepted may still start children.
	if r.refusable && (e.stopping || !e.admission.admits(owner)) || e.stopping && e.admission.total == 0 {
		r.log.Close()
		r.answer(refusal)
		return
	}
	e.admission.count(owner, 1)
	if r.isHandler {
		e.handlers.Add(1)
	}
	e.running.Go(func() {
		if r.isHandler {
			defer e.handlers.Add(-1)
		}
		telemetry.RunsUnderWay.Inc()
		err := r.settle(begin)
		if err != nil { // losing the run cancels whatever it was doing
			err = cmp.Or(context.Cause(r.log.Context()), err)
		}
		telemetry.RunsUnderWay.Dec()
		r.log.Close()
		e.mu.Lock()
		e.admission.count(owner, -1)
		e.mu.Unlock()
		r.answer(err)
	})
}

// settle drives the run until it has ended or waits, on disk. A fault of ours fails the
// run, since its next owner would meet the same one.
func (r *run) settle(begin func() error) (err error) {
	if err = work.Guard(begin); err == nil {
		leave := r.enter()
		defer func() { leave(err) }()
		err = work.Guard(r.drive)
	}
	if r.log.Context().Err() == nil && !runstate.Settled(r.summary.GetState()) && r.overdue() {
		return r.expire()
	}
	if err := r.log.Context().Err(); err != nil {
		return err
	}
	if err != nil {
		r.logger().Error("run failed unexpectedly", "error", err)
		if r.sequence == 0 || runstate.Settled(r.summary.GetState()) {
			return err
		}
		r.end(&runsv1.RunEnded{State: runsv1.State_STATE_FAILED, Error: runstate.Failure(runstate.Internal, "internal error; the agent service's log has the cause")})
	}
	if err := r.commit(); err != nil || !r.childWaited || !runstate.Ended(r.summary.GetState()) {
		return err
	}
	// Nobody can decide any more for a child that still waits.
	_, err = r.engine.runs.CancelRun(r.log.Context(), &runsv1.CancelRunRequest{Id: r.log.RunID})
	return err
}

// load folds the stored journal.
func (r *run) load() error {
	stored, err := runsv1.NewJournalServiceClient(r.engine.vital).GetPlan(r.ctx, &runsv1.GetPlanRequest{RunId: r.log.RunID})
	if err != nil {
		return err
	}
	// Without a plan the journal is still folded, to end the run.
	var planErr error
	r.plan, planErr = plan.Load(r.ctx, r.engine.templates, stored.GetPlan())
	if err := runstate.Replay(r.ctx, runsv1.NewRunsServiceClient(r.engine.vital), r.log.RunID, r.replay); err != nil {
		return err
	}
	return planErr
}
