package journal

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// told passes on a change of owners, once it is stored.
func (j *Journal) told(seized []store.Seizure, err error) error {
	for i := 0; i < len(seized) && err == nil; i++ {
		one := seized[i]
		j.tell(one.From, &runsv1.Receipt{RunId: one.RunID, Epoch: one.Epoch, Result: &runsv1.Receipt_Lost{Lost: true}}, nil)
		j.tell(one.To, nil, &runsv1.Assignment{RunId: one.RunID, Epoch: one.Epoch + 1, Tenant: one.Tenant})
		j.watchers.announce(one.RunID)
	}
	// A commit that fails may have gone through all the same.
	if sqldb.IsOutage(err) {
		j.remindAll()
	}
	return err
}

// seize changes a run's owner. A caller that gives up midway must not leave a change that nobody is told of.
func (j *Journal) seize(ctx context.Context, tenant, id, owner string, decide store.Decide) error {
	return j.told(j.store.Seize(context.WithoutCancel(ctx), tenant, id, owner, decide))
}

// Cancel ends a run and its children, but for those that have ended.
func (j *Journal) Cancel(ctx context.Context, tenant, id string) error {
	ended := &runsv1.RunEnded{State: runsv1.State_STATE_CANCELLED, Error: runstate.Failure(runstate.Cancelled, "the run was cancelled")}
	return j.told(j.store.End(context.WithoutCancel(ctx), tenant, id, ended))
}

// Expire is Cancel for a run whose deadline has passed.
func (j *Journal) Expire(ctx context.Context, tenant, id string) error {
	ended := &runsv1.RunEnded{State: runsv1.State_STATE_FAILED, Error: runstate.Failure(runstate.DeadlineExceeded, "the run did not end within its timeoutMs")}
	return j.told(j.store.End(context.WithoutCancel(ctx), tenant, id, ended))
}

// Resume records a decision that a run waits for, and gives the run to a worker.
func (j *Journal) Resume(ctx context.Context, tenant, id, worker string, resumed *runsv1.RunResumed) error {
	return j.seize(ctx, tenant, id, worker, func(head store.Head) (*runsv1.Event, error) {
		pending := runstate.FindPending(head.Summary, resumed.GetPendingId())
		if pending == nil {
			return nil, problem.Status(codes.FailedPrecondition, "NOT_PENDING", "run %s is not waiting for %q", id, resumed.GetPendingId())
		}
		// A child's decision has been judged at its root, and a timer may as well end.
		if lapses := pending.GetExpireTime(); lapses != nil && time.Now().After(lapses.AsTime()) && head.Summary.GetParent() == "" && pending.GetKind() != runsv1.Pending_KIND_TIMER {
			return nil, problem.Status(codes.FailedPrecondition, runstate.Expired, "%q expired at %s", pending.GetId(), lapses.AsTime().Format(time.RFC3339))
		}
		return decisionOn(pending, resumed), nil
	})
}

func decisionOn(pending *runsv1.Pending, resumed *runsv1.RunResumed) *runsv1.Event {
	return &runsv1.Event{Time: timestamppb.Now(), Step: pending.GetStep(), Iterations: pending.GetIterations(), Kind: &runsv1.Event_RunResumed{RunResumed: resumed}}
}

// Adopt gives an unfinished run to a worker, if its owner is gone.
func (j *Journal) Adopt(ctx context.Context, tenant, id, worker string) error {
	head, err := j.store.Head(ctx, tenant, id)
	if err != nil || runstate.Settled(head.Summary.GetState()) {
		return err
	}
	if alive, sure, err := j.alive(ctx); err != nil || !sure || head.Owner == worker || slices.Contains(alive, head.Owner) {
		return err
	}
	return j.told(j.store.Adopt(context.WithoutCancel(ctx), tenant, id, head.Epoch, worker))
}
