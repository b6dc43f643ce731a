package store

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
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

// MostAttempts gives a job about three days, at retryAfter's pace.
const MostAttempts = 30

func retryAfter(attempts int) time.Duration { return min(time.Second<<attempts, 4*time.Hour) }

// jobsOf returns what a run leaves as it settles. A child's timers are its root's.
func jobsOf(tenant string, run *runsv1.Run, sequence int32) (jobs []Job, err error) {
	if first := runstate.FirstToExpire(run); first != nil && run.GetParent() == "" {
		jobs = append(jobs, Job{ID: run.GetId(), Tenant: tenant, RunID: run.GetId(), Due: first.GetExpireTime().AsTime().Add(time.Millisecond)})
	}
	if run.GetCallback() != "" && runstate.Settled(run.GetState()) {
		job := Job{ID: fmt.Sprint(run.GetId(), "-", sequence), Tenant: tenant, RunID: run.GetId(), Due: time.Now()}
		job.Callback, err = proto.Marshal(run)
		jobs = append(jobs, job)
	}
	return jobs, err
}

func (w *writer) addJobs(ctx context.Context, tenant string, run *runsv1.Run, sequence int32) error {
	jobs, err := jobsOf(tenant, run, sequence)
	for i := 0; i < len(jobs) && err == nil; i++ {
		w.addedJobs = true
		_, err = w.tx.ExecContext(ctx, `INSERT OR REPLACE INTO jobs (id, tenant, run_id, due, callback) VALUES (?, ?, ?, ?, ?)`,
			jobs[i].ID, tenant, jobs[i].RunID, jobs[i].Due.UnixMilli(), jobs[i].Callback)
	}
	return err
}

// Work does each job when it is due, and again if that fails, until the context ends. Timers
// and callbacks have their own turns, so that slow callers hold up no timer.
func (s *Store) Work(ctx context.Context, do func(context.Context, Job) error, report func(error)) {
	var kinds sync.WaitGroup
	for i, changed := range s.jobsChanged {
		kinds.Go(func() { s.work(ctx, i == 0, changed, do, report) })
	}
	kinds.Wait()
}

func (s *Store) work(ctx context.Context, timers bool, changed <-chan struct{}, do func(context.Context, Job) error, report func(error)) {
	const atOnce = 32
	busy, done := map[string]bool{}, make(chan string, atOnce)
	for ctx.Err() == nil {
		jobs, err := s.firstJobs(ctx, timers, atOnce+1)
		var next <-chan time.Time
		if err != nil && ctx.Err() == nil {
			report(err)
			next = time.After(time.Second)
		}
		for _, job := range jobs {
			if wait := time.Until(job.Due); wait > 0 {
				next = time.After(min(wait, time.Minute)) // the clock may be set meanwhile
				break
			} else if !busy[job.ID] && len(busy) < atOnce {
				busy[job.ID] = true
				go func() {
					if err := s.conclude(ctx, job, do(ctx, job)); err != nil && ctx.Err() == nil {
						report(err)
						time.Sleep(time.Second)
					}
					done <- job.ID
				}()
			}
		}
		select {
		case id := <-done:
			for delete(busy, id); len(done) > 0; {
				delete(busy, <-done)
			}
		case <-changed:
		case <-next:
		case <-ctx.Done():
		}
	}
	for range len(busy) {
		<-done
	}
}

func (s *Store) firstJobs(ctx context.Context, timers bool, most int) (jobs []Job, err error) {
	err = s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var job Job
		var due int64
		err := rows.Scan(&job.ID, &job.Tenant, &job.RunID, &due, &job.Attempts, &job.Callback)
		job.Due = time.UnixMilli(due)
		jobs = append(jobs, job)
		return true, err
	}, `SELECT id, tenant, run_id, due, attempts, callback FROM jobs WHERE (callback IS NULL) = ? ORDER BY due LIMIT ?`, timers, most)
	return jobs, err
}

// conclude leaves alone a timer that its run has set anew.
func (s *Store) conclude(ctx context.Context, job Job, outcome error) (err error) {
	if outcome == nil || job.Callback != nil && job.Attempts+1 == MostAttempts {
		_, err = s.db.Writer.ExecContext(ctx, `DELETE FROM jobs WHERE id = ? AND due = ?`, job.ID, job.Due.UnixMilli())
	} else {
		_, err = s.db.Writer.ExecContext(ctx, `UPDATE jobs SET attempts = attempts + 1, due = ? WHERE id = ? AND due = ?`,
			time.Now().Add(retryAfter(min(job.Attempts, MostAttempts))).UnixMilli(), job.ID, job.Due.UnixMilli())
	}
	return err
}
