package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
	"github.com/agentstep/agentstep/services/agent/internal/replay"
)

// Replay takes a recorded run again on a plan, and compares the two.
func (e *Engine) Replay(ctx context.Context, recording *replay.Recording, p *plan.Plan, live bool) (*agentv1.Replay, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	session, started := recording.NewSession(live, cancel), proto.CloneOf(recording.Started())
	started.Flow, started.FlowVersion, started.Roles, started.Callback = p.Name, p.Version, p.Roles, ""
	run, err := e.sealed(session).play(ctx, Request{Plan: p, Started: started}, session.Tape())
	if cause := cmp.Or(context.Cause(ctx), err); cause != nil && !errors.Is(cause, replay.ErrLacking) {
		return nil, cause
	}
	return session.Report(run), nil
}

// sealed returns an engine that can reach only what has no effect: templates, scripts, stored
// files and, for a live replay, models. Its journal is never attached.
func (e *Engine) sealed(session *replay.Session) *Engine {
	sealed := &Engine{
		Journal: journal.NewClient(journal.Config{Log: e.log}), Providers: e.Providers, log: e.log,
		templates: e.templates, scripts: e.scripts, files: session.Files(e.files, toolsv1.NewFilesServiceClient(refusing{})),
		runs: runsv1.NewRunsServiceClient(refusing{}), plans: runsv1.NewJournalServiceClient(refusing{}), tools: toolsv1.NewToolsServiceClient(refusing{}),
	}
	if !session.Live {
		sealed.Providers = model.NewProviders(toolsv1.NewVaultServiceClient(refusing{}))
	}
	return sealed
}

// play drives a run whose events go to a tape. With an error, the Run is as far as it got.
func (e *Engine) play(ctx context.Context, request Request, tape *replay.Tape) (*runsv1.Run, error) {
	r, pinned := e.newRun(e.Journal.Create(tenant.Of(ctx))), &agentv1.Plan{}
	defer r.log.Close()
	if err := proto.Unmarshal(request.Plan.Pinned, pinned); err != nil {
		return nil, err
	}
	r.ctx, r.plan, r.tape = ctx, request.Plan, tape
	tape.Begin(pinned)
	r.record(&runsv1.Event{Kind: &runsv1.Event_RunStarted{RunStarted: request.Started}})
	err := work.Guard(r.drive)
	run := r.outputs.Run(r.summary)
	if err != nil {
		tape.Abort(err)
	} else {
		tape.End(run, run.GetError() != nil && r.plan.Handler(run.GetError()) != nil)
	}
	return run, err
}

// refusing is a connection to nothing, so that a call which a replay does not play back fails.
type refusing struct{}

func (refusing) Invoke(_ context.Context, method string, _, _ any, _ ...grpc.CallOption) error {
	return fmt.Errorf("a replay may not call %s", method)
}

func (r refusing) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, r.Invoke(ctx, method, nil, nil)
}
