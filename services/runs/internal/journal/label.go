package journal

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// Label adds a RunLabelled to a run that has ended, and so has no owner to fence.
func (j *Journal) Label(ctx context.Context, tenant, id string, event *runsv1.Event) error {
	return j.seize(ctx, tenant, id, "", func(head store.Head) (*runsv1.Event, error) {
		if !runstate.Ended(head.Summary.GetState()) || event.GetRunLabelled() == nil {
			return nil, problem.Status(codes.FailedPrecondition, "NOT_ENDED", "only a label can be added, and only to a run that has ended")
		}
		event.Time = timestamppb.Now()
		return event, nil
	})
}
