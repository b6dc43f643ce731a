// Package journal connects agent processes to the store. It acknowledges an append only
// after its commit, and sees to it that every unfinished run has an owner.
package journal

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// Journal is the single writer of events.
type Journal struct {
	store         *store.Store
	log           *slog.Logger
	takeoverAfter time.Duration

	batches  chan batch
	sweeps   chan struct{}
	watchers watchers
	// manned is signalled while a worker takes runs.
	manned  chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	attached map[string]*attachment // by worker
	// The latest beat, and the first of the unbroken row that it is in.
	lastBeat, inTouchSince time.Time
	// The runs with commits, and with new watchers, that other replicas have not been told of.
	unannounced  map[string]bool
	newlyWatched []string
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
		store: s, log: log, takeoverAfter: takeoverAfter, stop: stop,
		batches:     make(chan batch, 256),
		sweeps:      make(chan struct{}, 1),
		manned:      make(chan struct{}, 1),
		attached:    map[string]*attachment{},
		watchers:    watchers{byRun: map[string]map[*Watcher]bool{}, drafts: map[string]*draft{}, relays: map[string]*relay{}, toShare: make(chan struct{}, 1)},
		unannounced: map[string]bool{},
	}
	j.running.Go(func() { j.jobLoop(ctx) })
	j.running.Go(func() { j.commitLoop(ctx) })
	j.running.Go(func() { j.sweepLoop(ctx) })
	if takeoverAfter > 0 {
		j.running.Go(func() { j.beatLoop(ctx) })
		// Apart from the beats, so that a slow database does not look like a dead replica.
		j.running.Go(func() { every(ctx, takeoverAfter/beatsPerTakeover, j.ping) })
	}
	if s.Shared() {
		j.share(ctx)
	}
	return j
}

// report logs a fault in the background. An outage is the operator's news, not a fault of ours.
func (j *Journal) report(ctx context.Context, message string, err error) {
	if sqldb.IsOutage(err) {
		j.log.Warn(message, "error", err)
	} else if err != nil && ctx.Err() == nil {
		j.log.Error(message, "error", err)
	}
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
			// On a busy machine, this lets the runs that are ready join in. On an idle one it costs nothing.
			runtime.Gosched()
			group := []batch{first}
			for count := len(first.appends); count < limits.Commit && len(j.batches) > 0; count += len(group[len(group)-1].appends) {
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
		telemetry.QueueDepth.Sub(float64(len(b.appends)))
		// A stream that has ended sends all this again, after whatever it lost before.
		if b.from.ctx.Err() != nil {
			continue
		}
		for _, a := range b.appends {
			appends = append(appends, store.Append{Append: a, Worker: b.from.worker})
			senders = append(senders, b.from)
		}
	}
	began := time.Now()
	receipts, err := j.store.Commit(ctx, appends)
	telemetry.CommitSeconds.Observe(time.Since(began).Seconds())
	if err != nil {
		j.report(ctx, "cannot store events", err)
		for _, sender := range senders {
			sender.end(problem.Status(codes.Unavailable, "STORAGE_FAILED", "cannot store events: %v", err))
		}
		return
	}
	for i, receipt := range receipts {
		senders[i].post(receipt, nil)
		j.watchers.announce(receipt.GetRunId())
	}
	j.tellOthers(func() {
		for _, receipt := range receipts {
			j.unannounced[receipt.GetRunId()] = true
		}
	})
}
