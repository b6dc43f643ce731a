package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"regexp"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/engine"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

func (s *agentServer) RunAgent(ctx context.Context, request *agentv1.RunAgentRequest) (*runsv1.Run, error) {
	return s.startAgent(ctx, request, false)
}

func (s *agentServer) StartAgent(ctx context.Context, request *agentv1.RunAgentRequest) (*runsv1.Run, error) {
	return s.startAgent(ctx, request, true)
}

func (s *Service) startAgent(ctx context.Context, request *agentv1.RunAgentRequest, detach bool) (*runsv1.Run, error) {
	step := &agentv1.Step{Name: cmp.Or(request.GetName(), "agent"), Kind: &agentv1.Step_Agent{Agent: request.GetStep()}}
	outer := &exactjson.Node{JSON: request.GetSteps()}
	p, err := s.registry.Inline(ctx, &agentv1.Flow{Steps: []*agentv1.Step{step}}, outer.Keys()...)
	started := &runsv1.RunStarted{Input: request.GetInput(), Steps: request.GetSteps(), Workspace: request.GetWorkspace(), Labels: request.GetLabels(), RequestId: request.GetRequestId()}
	if started.Callback, started.Deadline = request.GetCallback(), deadlineIn(request.GetTimeoutMs()); err == nil {
		err = s.complete(ctx, started, p, request.GetFiles())
	}
	return s.start(ctx, request, relocate(relocate(err, "steps[0].agent", "step"), "steps[0]", ""), engine.Request{Plan: p, Started: started, Detach: detach})
}

func (s *agentServer) RunFlow(ctx context.Context, request *agentv1.RunFlowRequest) (*runsv1.Run, error) {
	return s.startFlow(ctx, request, false)
}

func (s *agentServer) StartFlow(ctx context.Context, request *agentv1.RunFlowRequest) (*runsv1.Run, error) {
	return s.startFlow(ctx, request, true)
}

func (s *Service) startFlow(ctx context.Context, request *agentv1.RunFlowRequest, detach bool) (*runsv1.Run, error) {
	if err := mayGive(ctx, request); err != nil {
		return nil, err
	}
	started := &runsv1.RunStarted{Input: request.GetInput(), Connections: request.GetConnections(), Labels: request.GetLabels(), RequestId: request.GetRequestId()}
	started.Callback, started.Message, started.Deadline = request.GetCallback(), request.GetMessage(), deadlineIn(request.GetTimeoutMs())
	p, err := s.planOf(ctx, request)
	if err == nil {
		err = s.complete(ctx, started, p, request.GetFiles())
	}
	return s.start(ctx, request, err, engine.Request{Plan: p, Started: started, Detach: detach})
}

func mayGive(ctx context.Context, request *agentv1.RunFlowRequest) error {
	if request.GetFlow() == nil && len(request.GetConnections()) == 0 {
		return nil
	}
	return access.Need(ctx, access.Inline, "giving a flow or choosing connections")
}

func deadlineIn(milliseconds int32) *timestamppb.Timestamp {
	if milliseconds == 0 {
		return nil
	}
	return timestamppb.New(time.Now().Add(time.Duration(milliseconds) * time.Millisecond))
}

// complete adds a request's files to its input, checks that, and notes what the run uses.
func (s *Service) complete(ctx context.Context, started *runsv1.RunStarted, p *plan.Plan, files map[string]string) error {
	started.Flow, started.FlowVersion, started.Roles, started.Input = p.Name, p.Version, p.Roles, cmp.Or(started.GetInput(), "{}")
	if started.GetMessage() != "" && !p.Converses {
		return problem.At("message", "no step would read this: the flow has no ask step, and no agent step with thread: true")
	}
	if err := s.checkCallback(ctx, started.GetCallback()); err != nil {
		return err
	}
	if len(files) > 0 {
		given, input := &exactjson.Node{JSON: started.GetInput()}, new(exactjson.Object).AddAll(started.GetInput())
		passed, whole := p.Passes()
		for _, key := range slices.Sorted(maps.Keys(files)) {
			at := problem.Path("files").Key(key)
			switch _, err := s.files.GetFile(ctx, &toolsv1.GetFileRequest{Id: files[key]}); {
			case status.Code(err) == codes.NotFound:
				return problem.At(at, "%s", status.Convert(err).Message())
			case err != nil:
				return err
			case !exactjson.IsObject(given.JSON) || given.At(key) != nil:
				return problem.At(at, "the input must be an object that does not have %q yet", key)
			case whole || slices.Contains(passed, key):
			case problem.Nearest(key, passed) != "":
				return problem.At(at, "no step reads this file%s", problem.Hint(key, passed))
			default:
				return problem.At(at, `no step reads this file; attach it with documents: [{file: "{{%s}}"}]`, problem.Path("input").Key(key))
			}
			input.AddText(key, files[key])
		}
		started.Input = input.String()
	}
	if p.InputSchema == nil {
		return nil
	}
	return p.InputSchema.Validate(started.GetInput()).Under("input").Err()
}

func (s *Service) checkCallback(ctx context.Context, connection string) error {
	if connection == "" {
		return nil
	}
	d, err := s.registry.Current(ctx)
	if err == nil && (!d.Signs(connection) || d.Catalog.GetConnections()[connection].GetService() != toolname.Notify) {
		return problem.At("callback", "%.100q is not the name of a connection of the service notify with a signingSecret", connection)
	}
	return err
}

func (s *Service) planOf(ctx context.Context, request *agentv1.RunFlowRequest) (*plan.Plan, error) {
	switch name, flow := request.GetName(), request.GetFlow(); {
	case flow == nil && name == "":
		return nil, problem.At("name", "name a stored flow, or give one as flow")
	case flow == nil:
		return s.registry.Stored(ctx, name)
	case name != "" && name != flow.GetName():
		return nil, problem.At("flow.name", "the request is for the flow %q", name)
	default:
		p, err := s.registry.Inline(ctx, flow)
		return p, relocate(err, "", "flow")
	}
}

// relocate moves an error's problems from one place in a request to another.
func relocate(err error, from, to problem.Path) error {
	if problems := problem.From(err); problems != nil {
		return problems.Moved(from, to)
	}
	return err
}

// A caller who could take one of these ids would supply that run's result, or keep it from starting.
var ownRequestID = regexp.MustCompile(`^(child|handler|schedule|webhook)-`)

// start runs a request, unless invalid says why it cannot be run.
func (s *Service) start(ctx context.Context, body proto.Message, invalid error, request engine.Request) (*runsv1.Run, error) {
	if given, ok := body.(interface{ GetRequestId() string }); ok && ownRequestID.MatchString(given.GetRequestId()) {
		return nil, problem.At("requestId", "it may not start with child-, handler-, schedule- or webhook-, which the service uses itself")
	}
	if requestID := request.Started.GetRequestId(); requestID != "" {
		identity, err := apijson.Identity(body)
		if err != nil {
			return nil, err
		}
		digest := sha256.Sum256([]byte(identity))
		request.Digest = digest[:]
		// A repeat gets its run even if the definitions have changed since.
		if invalid != nil {
			if earlier, err := s.journal.FindRequest(ctx, &runsv1.FindRequestRequest{RequestId: requestID}); err == nil {
				return s.repeat(ctx, request, earlier)
			}
		}
	}
	if invalid != nil {
		return nil, invalid
	}
	outage := s.engine.Journal.Outage()
	select {
	case <-outage:
		return nil, problem.Status(codes.Unavailable, "STORAGE_UNAVAILABLE", "runs cannot be stored at the moment, so none was started")
	default:
	}
	id, results := s.engine.Start(ctx, request)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-outage:
		return nil, problem.Status(codes.Unavailable, "STORAGE_UNAVAILABLE", "runs cannot be stored at the moment; run %s goes on when they can", id)
	case result := <-results:
		duplicate, isDuplicate := errors.AsType[journal.DuplicateError](result.Err)
		switch {
		case isDuplicate:
			return s.repeat(ctx, request, duplicate.Earlier)
		case errors.Is(result.Err, engine.ErrOverloaded):
			return nil, problem.Overloaded(time.Second, "%v, so none was started; try again", result.Err)
		case errors.Is(result.Err, journal.ErrLost):
			return s.fetch(ctx, id, request.Detach)
		case errors.Is(result.Err, journal.ErrStopped):
			return nil, problem.Status(codes.Unavailable, "STOPPING", "the server is stopping; if run %s was stored, it goes on after a restart", id)
		case errors.As(result.Err, new(engine.StalledError)):
			return nil, problem.Status(codes.Unavailable, "SERVICE_UNAVAILABLE", "%v; run %s goes on when it is back", result.Err, id)
		}
		return result.Run, result.Err
	}
}

func (s *Service) repeat(ctx context.Context, request engine.Request, earlier *runsv1.EarlierRequest) (*runsv1.Run, error) {
	if !bytes.Equal(earlier.GetRequestDigest(), request.Digest) {
		return nil, problem.AboutRun(earlier.GetRunId(), codes.AlreadyExists, "REQUEST_ID_REUSED",
			"the requestId %q was used for a different request, by run %s", request.Started.GetRequestId(), earlier.GetRunId())
	}
	// The first request may have died with its process, and no server may be there to go on.
	if _, err := s.journal.ClaimRun(ctx, &runsv1.ClaimRunRequest{RunId: earlier.GetRunId(), Worker: s.engine.Journal.Worker}); err != nil {
		return nil, err
	}
	return s.fetch(ctx, earlier.GetRunId(), request.Detach)
}

// fetch reads a run that this request is not driving.
func (s *Service) fetch(ctx context.Context, id string, atOnce bool) (*runsv1.Run, error) {
	if atOnce {
		return s.runs.GetRun(ctx, &runsv1.GetRunRequest{Id: id}, grpc.WaitForReady(true))
	}
	return s.runs.WaitRun(ctx, &runsv1.WaitRunRequest{Id: id}, grpc.WaitForReady(true))
}
