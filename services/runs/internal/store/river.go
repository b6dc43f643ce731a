package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/agentstep/agentstep/internal/sqldb"
)

// Kind implements river.JobArgs.
func (Job) Kind() string { return "agentstep" }

// River would log each poll of a database that is away, which the journal reports once.
var quiet = slog.New(slog.DiscardHandler)

func migrateRiver(ctx context.Context, db *sql.DB) error {
	migrator, err := rivermigrate.New(riverdatabasesql.New(db), &rivermigrate.Config{Logger: quiet})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	return err
}

// riverQueue is the jobs of PostgreSQL.
type riverQueue struct {
	river.WorkerDefaults[Job]
	client *river.Client[*sql.Tx]
	do     func(context.Context, Job) error
}

// newRiverQueue without a database can only add jobs.
func newRiverQueue(db *sql.DB) (q *riverQueue, err error) {
	q, config := &riverQueue{}, &river.Config{Logger: quiet}
	if db != nil {
		config.Workers = river.NewWorkers()
		config.Queues = map[string]river.QueueConfig{"timers": {MaxWorkers: jobsAtOnce}, "callbacks": {MaxWorkers: jobsAtOnce}}
		config.FetchCooldown, config.FetchPollInterval = 10*time.Millisecond, 500*time.Millisecond
		// A callback takes at most 30 seconds, and River has no other way to tell that a worker died.
		config.JobTimeout, config.RescueStuckJobsAfter, config.CompletedJobRetentionPeriod = 40*time.Second, 45*time.Second, time.Minute
		river.AddWorker(config.Workers, q)
	}
	q.client, err = river.NewClient(riverdatabasesql.New(db), config)
	return q, err
}

func (q *riverQueue) add(ctx context.Context, tx *sqldb.Tx, jobs []Job) (err error) {
	for some := range slices.Chunk(jobs, 1000) {
		var params []river.InsertManyParams
		for _, job := range some {
			options := &river.InsertOpts{Queue: "callbacks", MaxAttempts: MostAttempts}
			if job.Callback == nil {
				options = &river.InsertOpts{Queue: "timers", MaxAttempts: 10_000, ScheduledAt: job.Due}
			}
			params = append(params, river.InsertManyParams{Args: job, InsertOpts: options})
		}
		if _, err = q.client.InsertManyFastTx(ctx, tx.SQL, params); err != nil {
			return err
		}
	}
	return nil
}

// drop leaves the timer, which finds nothing to do when it is due.
func (*riverQueue) drop(context.Context, *sqldb.Tx, string) error { return nil }

func (*riverQueue) changed() {}

func (q *riverQueue) work(ctx context.Context, do func(context.Context, Job) error, report func(error)) {
	q.do = do
	for err := q.client.Start(ctx); err != nil; err = q.client.Start(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			report(err)
		}
	}
	<-q.client.Stopped()
}

// Work implements river.Worker.
func (q *riverQueue) Work(ctx context.Context, job *river.Job[Job]) error {
	job.Args.Attempts = job.Attempt - 1
	if err := q.do(ctx, job.Args); !errors.Is(err, ErrNotHere) {
		return err
	}
	return river.JobSnooze(time.Second)
}

// NextRetry implements river.Worker.
func (*riverQueue) NextRetry(job *river.Job[Job]) time.Time { return retryAt(job.Attempt - 1) }
