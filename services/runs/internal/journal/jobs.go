package journal

import (
	"context"
	"errors"
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// jobLoop does jobs only while a worker takes runs. So a single command does none, and a replica
// with no worker does not keep fetching those that another could do.
func (j *Journal) jobLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.manned:
		}
		shift, end := context.WithCancel(ctx)
		j.store.Work(shift, func(ctx context.Context, job store.Job) error {
			_, takers := j.present()
			if takers == nil {
				end()
				return store.ErrNotHere
			}
			return j.doJob(ctx, job, takers[rand.IntN(len(takers))]) //nolint:gosec // only to spread the work
		}, func(err error) { j.report(ctx, "cannot do timers and callbacks", err) })
		end()
	}
}

func (j *Journal) doJob(ctx context.Context, job store.Job, worker *attachment) (err error) {
	if job.Callback == nil {
		return j.expire(ctx, job, worker.worker)
	}
	if err = worker.callBack(ctx, job); err != nil && !errors.Is(err, store.ErrNotHere) && ctx.Err() == nil {
		j.log.Warn("a callback failed", "run", job.RunID, "attempt", job.Attempts+1, "of", store.MostAttempts, "error", err)
	}
	return err
}

// expire decides the first thing that a run waits for and that has lapsed.
func (j *Journal) expire(ctx context.Context, job store.Job, worker string) error {
	err := j.seize(ctx, job.Tenant, job.RunID, worker, func(head store.Head) (*runsv1.Event, error) {
		first := runstate.FirstToExpire(head.Summary)
		if first == nil || first.GetExpireTime().AsTime().After(job.Due) {
			return nil, store.ErrLeaveAlone
		}
		return decisionOn(first, &runsv1.RunResumed{PendingId: first.GetId(), Decision: runsv1.Decision_DECISION_EXPIRE}), nil
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil // it has been deleted
	}
	return err
}

// callBack has the worker send a callback, since this service calls no other.
func (a *attachment) callBack(ctx context.Context, job store.Job) error {
	callback, result := &runsv1.Callback{Id: job.ID, Tenant: job.Tenant, Run: &runsv1.Run{}}, make(chan string, 1)
	if err := proto.Unmarshal(job.Callback, callback.GetRun()); err != nil {
		return err
	}
	a.callbacks.Store(job.ID, result)
	defer a.callbacks.Delete(job.ID)
	a.change(func(news *runsv1.AttachResponse) { news.Callbacks = append(news.Callbacks, callback) })
	select {
	case failure := <-result:
		if failure != "" {
			return errors.New(failure)
		}
		return nil
	case <-a.ctx.Done():
		return store.ErrNotHere // no fault of the receiver, so not one of its attempts
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return store.ErrNotHere
		}
		return ctx.Err()
	}
}

func (a *attachment) calledBack(result *runsv1.CallbackResult) {
	found, _ := a.callbacks.LoadAndDelete(result.GetId())
	if waiter, ok := found.(chan string); ok {
		waiter <- result.GetError()
	}
}
