package agent

import (
	"context"
	"maps"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
	"github.com/agentstep/agentstep/services/agent/internal/replay"
)

type replayServer struct {
	agentv1.UnimplementedReplayServiceServer
	*Service
}

func (s *replayServer) store() replay.Store {
	return replay.Store{Runs: s.runs, Journal: s.journal, Files: s.files}
}

func (s *replayServer) ExportRun(ctx context.Context, request *agentv1.ExportRunRequest) (*agentv1.Recording, error) {
	recording, err := s.store().Read(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	return recording.Export()
}

func (s *replayServer) ReplayRun(ctx context.Context, request *agentv1.ReplayRunRequest) (*agentv1.Replay, error) {
	if request.GetFlow() != nil || request.GetRecording() != nil {
		if err := access.Need(ctx, access.Inline, "giving a flow or a recording"); err != nil {
			return nil, err
		}
	}
	recording, err := s.recordingOf(ctx, request)
	if err != nil {
		return nil, err
	}
	p, err := s.planToReplay(ctx, request, recording)
	if err == nil && request.GetRecording() != nil {
		p, err = s.withFitsOf(ctx, recording.Plan, p)
	}
	if err != nil {
		return nil, err
	}
	if p.InputSchema != nil {
		if problems := p.InputSchema.Validate(recording.Started().GetInput()); problems != nil {
			return nil, problem.Status(codes.FailedPrecondition, "INPUT_REFUSED", "the flow does not take the recorded input: %v", problems.Under("input"))
		}
	}
	return s.engine.Replay(ctx, recording, p, request.GetLive())
}

func (s *replayServer) recordingOf(ctx context.Context, request *agentv1.ReplayRunRequest) (*replay.Recording, error) {
	switch {
	case (request.GetId() == "") == (request.GetRecording() == nil):
		return nil, problem.At("id", "give either a run's id or a recording")
	case request.GetId() != "":
		return s.store().Read(ctx, request.GetId())
	default:
		recording, err := replay.Import(request.GetRecording())
		return recording, relocate(err, "", "recording")
	}
}

func (s *replayServer) planToReplay(ctx context.Context, request *agentv1.ReplayRunRequest, recording *replay.Recording) (*plan.Plan, error) {
	switch started := recording.Started(); {
	case request.GetFlow() != nil:
		p, err := s.registry.Inline(ctx, request.GetFlow(), (&exactjson.Node{JSON: started.GetSteps()}).Keys()...)
		return p, relocate(err, "", "flow")
	case request.GetFlowName() != "":
		return s.registry.Stored(ctx, request.GetFlowName())
	case request.GetLatest() && (started.GetFlow() == "" || recording.Plan.GetDelegated()):
		return nil, problem.At("latest", "this run is a single step, which has no stored flow")
	case request.GetLatest():
		return s.registry.Stored(ctx, started.GetFlow())
	default:
		p, err := s.loadPinned(ctx, recording.Plan)
		return p, relocate(err, "", "recording.plan")
	}
}

// withFitsOf gives each unchanged step the calibration that it had, which a file's store may lack.
func (s *replayServer) withFitsOf(ctx context.Context, recorded *agentv1.Plan, p *plan.Plan) (*plan.Plan, error) {
	eachVersion := func(pinned *agentv1.Plan, visit func(step *agentv1.StepPlan, provider, version string)) {
		_ = protorange.Range(pinned.ProtoReflect(), func(at protopath.Values) error { // this never fails it
			if message, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok {
				step, _ := message.Interface().(*agentv1.StepPlan)
				for provider, version := range step.GetVersions() {
					visit(step, provider, version)
				}
			}
			return nil
		})
	}
	fits, pinned := map[string]*agentv1.Fit{}, &agentv1.Plan{}
	eachVersion(recorded, func(step *agentv1.StepPlan, provider, version string) {
		if fit := step.GetFits()[provider]; fit != nil {
			fits[version] = fit
		}
	})
	if err := proto.Unmarshal(p.Pinned, pinned); err != nil || len(fits) == 0 {
		return p, err
	}
	eachVersion(pinned, func(step *agentv1.StepPlan, provider, version string) {
		if fit := fits[version]; fit != nil && step.GetFits()[provider] == nil {
			added := map[string]*agentv1.Fit{provider: fit}
			maps.Copy(added, step.GetFits())
			step.Fits = added
		}
	})
	withFits, err := s.loadPinned(ctx, pinned)
	if err == nil {
		withFits.Version = p.Version
	}
	return withFits, err
}

// loadPinned takes a plan that may have been edited, where plan.Load counts on one that it pinned.
func (s *replayServer) loadPinned(ctx context.Context, pinned *agentv1.Plan) (_ *plan.Plan, err error) {
	defer func() {
		if recover() != nil {
			err = problem.At("", "its steps, tools and providers do not fit its flow; export the run again")
		}
	}()
	stored, err := plan.Encode(pinned)
	if err != nil {
		return nil, err
	}
	return plan.Load(ctx, s.templates, stored)
}
