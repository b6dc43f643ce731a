package runs

import (
	"context"
	"errors"
	"strconv"

	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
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
		err = s.journal.Resume(ctx, tenant.Default, request.GetRunId(), request.GetWorker(), request.GetResumed())
	} else {
		err = s.journal.Adopt(ctx, tenant.Default, request.GetRunId(), request.GetWorker())
	}
	return &runsv1.ClaimRunResponse{}, describe(err, request.GetRunId())
}

func (s *journalServer) GetPlan(ctx context.Context, request *runsv1.GetPlanRequest) (*runsv1.GetPlanResponse, error) {
	plan, err := s.store.Plan(ctx, tenant.Default, request.GetRunId())
	return &runsv1.GetPlanResponse{Plan: plan}, describe(err, request.GetRunId())
}

func (s *journalServer) FindRequest(ctx context.Context, request *runsv1.FindRequestRequest) (*runsv1.EarlierRequest, error) {
	earlier, err := s.store.FindRequest(ctx, tenant.Default, request.GetRequestId())
	if errors.Is(err, store.ErrNotFound) {
		return nil, problem.Status(codes.NotFound, "RUN_NOT_FOUND", "no run has the request id %q", request.GetRequestId())
	}
	return earlier, err
}

func (s *journalServer) PutDefinitions(ctx context.Context, request *runsv1.PutDefinitionsRequest) (*runsv1.PutDefinitionsResponse, error) {
	stored, err := s.store.PutDefinitions(ctx, tenant.Default, request.GetSource(), request.GetDefinitions())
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
		response.Definitions, response.Removed, err = s.store.Definitions(ctx, tenant.Default, request.GetHistoryKind(), request.GetName())
	}
	return response, err
}
