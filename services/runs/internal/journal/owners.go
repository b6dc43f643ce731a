package journal

import (
	"context"
	"errors"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

var errLeaveAlone = errors.New("leave the run as it is")

// seize changes a run's owner, and tells the old one, the new one and any watchers.
func (j *Journal) seize(ctx context.Context, tenant, id, owner string, decide store.Decide) error {
	// A caller that gives up midway must not leave a change that nobody is told of.
	before, err := j.store.Seize(context.WithoutCancel(ctx), tenant, id, owner, decide)
	if errors.Is(err, errLeaveAlone) {
		return nil
	} else if err != nil {
		return err
	}
	j.tellOfSeizure(before, owner)
	return nil
}

func (j *Journal) tellOfSeizure(before store.Head, owner string) {
	id := before.Summary.GetId()
	j.tell(before.Owner, &runsv1.Receipt{RunId: id, Epoch: before.Epoch, Result: &runsv1.Receipt_Lost{Lost: true}}, nil)
	j.tell(owner, nil, &runsv1.Assignment{RunId: id, Epoch: before.Epoch + 1})
	j.watchers.announce(id)
}

// Cancel ends a run and its children, but for those that have ended.
func (j *Journal) Cancel(ctx context.Context, tenant, id string) error {
	ended, err := j.store.EndTree(context.WithoutCancel(ctx), tenant, id, func() *runsv1.Event {
		return &runsv1.Event{Time: timestamppb.Now(), Kind: &runsv1.Event_RunEnded{RunEnded: &runsv1.RunEnded{
			State: runsv1.State_STATE_CANCELLED,
			Error: runstate.Failure(runstate.Cancelled, "the run was cancelled"),
		}}}
	})
	if err != nil {
		return err
	}
	for _, before := range ended {
		j.tellOfSeizure(before, "")
	}
	return nil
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
	return j.seize(ctx, tenant, id, worker, func(head store.Head) (*runsv1.Event, error) {
		if runstate.Settled(head.Summary.GetState()) || !j.isGone(head.Owner) {
			return nil, errLeaveAlone
		}
		return nil, nil
	})
}

// isGone reports that a worker is not attached, and has had its time to return.
func (j *Journal) isGone(worker string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.attached[worker] == nil && min(time.Since(j.started), time.Since(j.leftAt[worker])) >= j.takeoverAfter
}

// sweepLoop looks for runs without an owner when a worker comes or goes, and again when
// a worker's time to return is up. An idle journal does nothing.
func (j *Journal) sweepLoop(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.sweeps:
		case <-again:
		}
		again = nil
		unsettled, err := j.sweep(ctx)
		if err != nil && ctx.Err() == nil {
			j.log.Error("cannot hand over unfinished runs", "error", err)
		}
		if unsettled || err != nil {
			again = time.After(250 * time.Millisecond)
		}
	}
}

// sweep reports whether some worker may yet return.
func (j *Journal) sweep(ctx context.Context) (unsettled bool, err error) {
	j.mu.Lock()
	maps.DeleteFunc(j.leftAt, func(_ string, at time.Time) bool { return time.Since(at) >= j.takeoverAfter })
	attached := maps.Clone(j.attached)
	unsettled = len(j.leftAt) > 0 || time.Since(j.started) < j.takeoverAfter
	j.mu.Unlock()
	var takers []string
	for worker, a := range attached {
		if a.takesRuns.Load() {
			takers = append(takers, worker)
		}
	}
	if takers != nil {
		j.startJobs()
	}
	runs, err := j.store.Unfinished(ctx)
	for i := 0; i < len(runs) && err == nil && ctx.Err() == nil; i++ {
		run := runs[i]
		if owner := attached[run.Owner]; owner != nil && !owner.reminded {
			// Its last stream may have broken with this assignment on the way.
			owner.post(nil, &runsv1.Assignment{RunId: run.ID, Epoch: run.Epoch})
		} else if len(takers) > 0 && j.isGone(run.Owner) {
			err = j.Adopt(ctx, run.Tenant, run.ID, takers[i%len(takers)])
		}
	}
	for _, a := range attached {
		a.reminded = a.reminded || err == nil
	}
	return unsettled, err
}
