package runs

import (
	"context"
	"errors"
	"strconv"

	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

type journalServer struct {
	runsv1.UnimplementedJournalServiceServer
	*Service
}

func (s *journalServer) Attach(stream runsv1.JournalService_AttachServer) error {
	return s.journal.Serve(stream)
}

func (s *journalServer) ClaimRun(ctx context.Context, request *runsv1.ClaimRunRequest) (*runsv1.ClaimRunResponse, error) {
	var err error
	if request.GetResumed() != nil {
		err = s.journal.Resume(ctx, tenant.Of(ctx), request.GetRunId(), request.GetWorker(), request.GetResumed())
	} else {
		err = s.journal.Adopt(ctx, tenant.Of(ctx), request.GetRunId(), request.GetWorker())
	}
	return &runsv1.ClaimRunResponse{}, describe(err, request.GetRunId())
}

func (s *journalServer) ExpireRun(ctx context.Context, request *runsv1.ExpireRunRequest) (*runsv1.ExpireRunResponse, error) {
	return &runsv1.ExpireRunResponse{}, describe(s.journal.Expire(ctx, tenant.Of(ctx), request.GetRunId()), request.GetRunId())
}

func (s *journalServer) GetPlan(ctx context.Context, request *runsv1.GetPlanRequest) (*runsv1.GetPlanResponse, error) {
	plan, err := s.store.Plan(ctx, tenant.Of(ctx), request.GetRunId())
	return &runsv1.GetPlanResponse{Plan: plan}, describe(err, request.GetRunId())
}

func (s *journalServer) FindRequest(ctx context.Context, request *runsv1.FindRequestRequest) (*runsv1.EarlierRequest, error) {
	earlier, err := s.store.FindRequest(ctx, tenant.Of(ctx), request.GetRequestId())
	if errors.Is(err, store.ErrNotFound) {
		return nil, problem.Status(codes.NotFound, "RUN_NOT_FOUND", "no run has the request id %q", request.GetRequestId())
	}
	return earlier, err
}

func (s *journalServer) PutDefinitions(ctx context.Context, request *runsv1.PutDefinitionsRequest) (*runsv1.PutDefinitionsResponse, error) {
	stored, err := s.store.PutDefinitions(ctx, tenant.Of(ctx), request.GetSource(), request.GetDefinitions())
	return &runsv1.PutDefinitionsResponse{Definitions: stored}, err
}

func (s *journalServer) ListDefinitions(ctx context.Context, request *runsv1.ListDefinitionsRequest) (*runsv1.ListDefinitionsResponse, error) {
	// Read first, so that a change in between makes the revision too old, never too new.
	revision, err := s.store.Revision(ctx)
	if err != nil {
		return nil, err
	}
	response := &runsv1.ListDefinitionsResponse{Revision: strconv.FormatInt(revision, 10)}
	if response.GetRevision() != request.GetKnownRevision() {
		response.Definitions, response.Removed, err = s.store.Definitions(ctx, tenant.Of(ctx), request.GetHistoryKind(), request.GetName())
	}
	return response, err
}

func (s *journalServer) PurgeRun(ctx context.Context, request *runsv1.PurgeRunRequest) (*runsv1.PurgeRunResponse, error) {
	id := request.GetRunId()
	switch head, err := s.store.Head(ctx, tenant.Of(ctx), id); {
	case err != nil:
		return nil, describe(err, id)
	case head.Summary.GetParent() != "":
		return nil, problem.AboutRun(head.Summary.GetParent(), codes.FailedPrecondition, "CHILD_RUN", "this is a child of run %s; delete that", head.Summary.GetParent())
	case !runstate.Ended(head.Summary.GetState()):
		return nil, problem.Status(codes.FailedPrecondition, "RUN_NOT_ENDED", "run %s has not ended; cancel it first", id)
	}
	// A child may be left, if the run failed in a crash.
	if err := s.journal.Cancel(ctx, tenant.Of(ctx), id); err != nil {
		return nil, describe(err, id)
	}
	runs, files, err := s.store.Belongings(ctx, tenant.Of(ctx), id)
	if err == nil && !request.GetValidateOnly() {
		err = s.store.Delete(ctx, tenant.Of(ctx), runs)
	}
	return &runsv1.PurgeRunResponse{Runs: runs, Files: files}, describe(err, id)
}

func (s *journalServer) ListTenants(ctx context.Context, _ *runsv1.ListTenantsRequest) (*runsv1.ListTenantsResponse, error) {
	tenants, err := s.store.Tenants(ctx)
	return &runsv1.ListTenantsResponse{Tenants: tenants}, err
}
