package runs

import (
	"context"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/tenant"
)

func (s *journalServer) AddLabel(ctx context.Context, request *runsv1.AddLabelRequest) (*runsv1.AddLabelResponse, error) {
	err := s.journal.Label(ctx, tenant.Of(ctx), request.GetRunId(), request.GetEvent())
	return &runsv1.AddLabelResponse{}, describe(err, request.GetRunId())
}
