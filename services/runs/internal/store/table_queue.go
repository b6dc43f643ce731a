package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/work"
)

// tableQueue is the jobs of SQLite, where one process does them all.
type tableQueue struct {
	db *sqldb.DB
	// wake has a channel for timers, and one for callbacks.
	wake [2]chan struct{}
}

func newTableQueue(db *sqldb.DB) *tableQueue {
	return &tableQueue{db, [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
}

func (*tableQueue) add(ctx context.Context, tx *sqldb.Tx, jobs []Job) error {
	var rows [][]any
	for _, job := range jobs {
		rows = append(rows, []any{job.ID, job.Tenant, job.RunID, job.Due.UnixMilli(), job.Callback})
	}
	_, err := tx.Many(ctx, `INSERT OR REPLACE INTO jobs (id, tenant, run_id, due, callback) VALUES (?, ?, ?, ?, ?)`, rows)
	return err
}

func (*tableQueue) drop(ctx context.Context, tx *sqldb.Tx, runID string) error {
	_, err := tx.Exec(ctx, `DELETE FROM jobs WHERE id = ?`, runID)
	return err
}

func (q *tableQueue) changed() {
	for _, wake := range q.wake {
		work.Signal(wake)
	}
}

func (q *tableQueue) work(ctx context.Context, do func(context.Context, Job) error, report func(error)) {
	var kinds sync.WaitGroup
	for i, wake := range q.wake {
		kinds.Go(func() { q.workOn(ctx, i == 0, wake, do, report) })
	}
	kinds.Wait()
}

func (q *tableQueue) workOn(ctx context.Context, timers bool, changed <-chan struct{}, do func(context.Context, Job) error, report func(error)) {
	busy, done := map[string]bool{}, make(chan string, jobsAtOnce)
	for ctx.Err() == nil {
		jobs, err := q.first(ctx, timers, jobsAtOnce+1)
		var next <-chan time.Time
		if err != nil && ctx.Err() == nil {
			report(err)
			next = time.After(time.Second)
		}
		for _, job := range jobs {
			if wait := time.Until(job.Due); wait > 0 {
				next = time.After(min(wait, time.Minute)) // the clock may be set meanwhile
				break
			} else if !busy[job.ID] && len(busy) < jobsAtOnce {
				busy[job.ID] = true
				go func() {
					if err := q.conclude(ctx, job, do(ctx, job)); err != nil && ctx.Err() == nil {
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

func (q *tableQueue) first(ctx context.Context, timers bool, most int) (jobs []Job, err error) {
	err = q.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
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
func (q *tableQueue) conclude(ctx context.Context, job Job, outcome error) (err error) {
	attempts, due := job.Attempts+1, retryAt(job.Attempts)
	if errors.Is(outcome, ErrNotHere) {
		attempts, due = job.Attempts, job.Due
		time.Sleep(250 * time.Millisecond)
	}
	if outcome == nil || job.Callback != nil && attempts == MostAttempts {
		_, err = q.db.Change(ctx, `DELETE FROM jobs WHERE id = ? AND due = ?`, job.ID, job.Due.UnixMilli())
	} else {
		_, err = q.db.Change(ctx, `UPDATE jobs SET attempts = ?, due = ? WHERE id = ? AND due = ?`, attempts, due.UnixMilli(), job.ID, job.Due.UnixMilli())
	}
	return err
}
