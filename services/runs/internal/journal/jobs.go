package journal

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// taker returns a worker that takes runs, once there is one.
func (j *Journal) taker(ctx context.Context) (*attachment, error) {
	for {
		j.mu.Lock()
		takers := slices.DeleteFunc(slices.Collect(maps.Values(j.attached)), func(a *attachment) bool { return !a.takesRuns.Load() })
		j.mu.Unlock()
		if len(takers) > 0 {
			return takers[rand.IntN(len(takers))], nil //nolint:gosec // only to spread the work
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (j *Journal) doJob(ctx context.Context, job store.Job) error {
	worker, err := j.taker(ctx)
	if err != nil {
		return err
	}
	if job.Callback == nil {
		return j.expire(ctx, job, worker.worker)
	}
	if err = worker.callBack(ctx, job); err != nil && ctx.Err() == nil {
		j.log.Warn("a callback failed", "run", job.RunID, "attempt", job.Attempts+1, "of", store.MostAttempts, "error", err)
	}
	return err
}

// expire decides the first thing that a run waits for and that has lapsed.
func (j *Journal) expire(ctx context.Context, job store.Job, worker string) error {
	return j.seize(ctx, job.Tenant, job.RunID, worker, func(head store.Head) (*runsv1.Event, error) {
		first := runstate.FirstToExpire(head.Summary)
		if first == nil || first.GetExpireTime().AsTime().After(job.Due) {
			return nil, errLeaveAlone
		}
		return decisionOn(first, &runsv1.RunResumed{PendingId: first.GetId(), Decision: runsv1.Decision_DECISION_EXPIRE}), nil
	})
}

// callBack has the worker send a callback, since this service calls no other.
func (a *attachment) callBack(ctx context.Context, job store.Job) error {
	callback, result := &runsv1.Callback{Id: job.ID, Run: &runsv1.Run{}}, make(chan string, 1)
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
		return errors.New("its worker has gone")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *attachment) calledBack(result *runsv1.CallbackResult) {
	found, _ := a.callbacks.LoadAndDelete(result.GetId())
	if waiter, ok := found.(chan string); ok {
		waiter <- result.GetError()
	}
}
