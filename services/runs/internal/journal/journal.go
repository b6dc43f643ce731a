// Package journal connects agent processes to the store. It acknowledges an append only
// after its commit, and sees to it that every unfinished run has an owner.
package journal

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// Journal is the single writer of events.
type Journal struct {
	store         *store.Store
	log           *slog.Logger
	takeoverAfter time.Duration
	started       time.Time

	batches  chan batch
	sweeps   chan struct{}
	watchers watchers
	// startJobs is called once a worker takes runs, so a single command does none.
	startJobs func()
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu       sync.Mutex
	attached map[string]*attachment // by worker
	leftAt   map[string]time.Time   // by worker, for takeoverAfter
}

// batch is the appends of one message.
type batch struct {
	from    *attachment
	appends []*runsv1.Append
}

// Start starts the writer. The runs of a worker that stays away for takeoverAfter go to another.
func Start(s *store.Store, takeoverAfter time.Duration, log *slog.Logger) *Journal {
	ctx, stop := context.WithCancel(context.Background())
	j := &Journal{
		store: s, log: log, takeoverAfter: takeoverAfter, started: time.Now(), stop: stop,
		batches:  make(chan batch, 256),
		sweeps:   make(chan struct{}, 1),
		attached: map[string]*attachment{},
		watchers: watchers{byRun: map[string]map[*Watcher]bool{}, drafts: map[string]*draft{}},
		leftAt:   map[string]time.Time{},
	}
	j.startJobs = sync.OnceFunc(func() {
		j.running.Go(func() {
			s.Work(ctx, j.doJob, func(err error) { log.Error("cannot do timers and callbacks", "error", err) })
		})
	})
	j.running.Go(func() { j.commitLoop(ctx) })
	j.running.Go(func() { j.sweepLoop(ctx) })
	return j
}

// Close stops the writer. What it had not acknowledged is for its senders to resend.
func (j *Journal) Close() {
	j.stop()
	j.running.Wait()
}

// commitLoop commits whatever has queued up during the last commit, so it needs no timer.
func (j *Journal) commitLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-j.batches:
			group := []batch{first}
			for range len(j.batches) {
				group = append(group, <-j.batches)
			}
			j.commit(context.WithoutCancel(ctx), group)
		}
	}
}

func (j *Journal) commit(ctx context.Context, group []batch) {
	var appends []store.Append
	var senders []*attachment
	for _, b := range group {
		// A stream that has ended sends all this again, after whatever it lost before.
		if b.from.ctx.Err() != nil {
			continue
		}
		for _, a := range b.appends {
			appends = append(appends, store.Append{Append: a, Tenant: tenant.Default, Worker: b.from.worker})
			senders = append(senders, b.from)
		}
	}
	receipts, err := j.store.Commit(ctx, appends)
	if err != nil {
		j.log.Error("cannot store events", "error", err)
		for _, sender := range senders {
			sender.end(problem.Status(codes.Unavailable, "STORAGE_FAILED", "cannot store events: %v", err))
		}
		return
	}
	for i, receipt := range receipts {
		senders[i].post(receipt, nil)
		j.watchers.announce(receipt.GetRunId())
	}
}
