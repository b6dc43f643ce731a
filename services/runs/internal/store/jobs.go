package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// Job is work that a run has left for later. It is stored with the event that calls for it.
type Job struct {
	ID, Tenant, RunID string
	Due               time.Time
	// Attempts counts those that have failed.
	Attempts int
	// Callback is the run as its caller is to be told of it, encoded. A timer has none.
	Callback []byte
}

// MostAttempts gives a job about three days, at retryAt's pace.
const MostAttempts = 30

func retryAt(attempts int) time.Time {
	return time.Now().Add(min(time.Second<<min(attempts, MostAttempts), 4*time.Hour))
}

// jobsOf returns what a run leaves as it settles. A child's timers are its root's.
func jobsOf(tenant string, run *runsv1.Run, last *runsv1.Event) (jobs []Job, err error) {
	if first := runstate.FirstToExpire(run); first != nil && run.GetParent() == "" {
		jobs = append(jobs, Job{ID: run.GetId(), Tenant: tenant, RunID: run.GetId(), Due: first.GetExpireTime().AsTime().Add(time.Millisecond)})
	}
	if run.GetCallback() != "" && (last.GetRunWaiting() != nil || last.GetRunEnded() != nil) {
		job := Job{ID: fmt.Sprint(run.GetId(), "-", last.GetSequence()), Tenant: tenant, RunID: run.GetId(), Due: time.Now()}
		job.Callback, err = proto.Marshal(run)
		jobs = append(jobs, job)
	}
	return jobs, err
}

// ErrNotHere puts a job off, since this process has no worker for it. That is no attempt.
var ErrNotHere = errors.New("no worker takes runs here")

// jobsAtOnce bounds timers, and apart from them callbacks, so that slow callers hold up no timer.
const jobsAtOnce = 32

type queue interface {
	add(context.Context, *sqldb.Tx, []Job) error
	// drop may remove a run's timer.
	drop(ctx context.Context, tx *sqldb.Tx, runID string) error
	// changed follows the commit of an add.
	changed()
	work(ctx context.Context, do func(context.Context, Job) error, report func(error))
}

// Work does each job when it is due, and again if that fails, until the context ends.
func (s *Store) Work(ctx context.Context, do func(context.Context, Job) error, report func(error)) {
	s.queue.work(ctx, do, report)
}
