package journal

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// Why a Log's context ends.
var (
	ErrLost    = errors.New("the run was cancelled or has another owner")
	ErrStopped = errors.New("the agent service is stopping")
)

// DuplicateError means that a run was not created, since another has its request id.
type DuplicateError struct{ Earlier *runsv1.EarlierRequest }

func (e DuplicateError) Error() string {
	return "the request id belongs to run " + e.Earlier.GetRunId()
}

// Log is the right to append to one run under one epoch. One goroutine uses it.
type Log struct {
	RunID string

	client *Client
	epoch  int32
	ctx    context.Context
	end    context.CancelCauseFunc
	synced chan struct{}

	// Under client.mu.
	unacknowledged []*runsv1.Append
	draft          *Draft
}

// Create returns the log of a new run.
func (c *Client) Create() *Log { return c.open(uuid.Must(uuid.NewV7()).String(), 1) }

// open returns nil if the process already has the run under this epoch or a later one.
func (c *Client) open(runID string, epoch int32) *Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.logs[runID]; old != nil {
		if old.epoch >= epoch {
			return nil
		}
		old.end(ErrLost)
	}
	log := &Log{RunID: runID, client: c, epoch: epoch, synced: make(chan struct{}, 1)}
	log.ctx, log.end = context.WithCancelCause(c.ctx)
	c.logs[runID] = log
	return log
}

// Context ends, with the reason as its cause, when work on the run must stop.
func (l *Log) Context() context.Context { return l.ctx }

// Append queues events. They must not be changed afterwards.
func (l *Log) Append(a *runsv1.Append) {
	a.Epoch = l.epoch
	l.client.mu.Lock()
	l.unacknowledged = append(l.unacknowledged, a)
	l.client.outbox = append(l.client.outbox, a)
	l.client.mu.Unlock()
	signal(l.client.queued)
}

// Sync returns nil once everything appended is on disk.
func (l *Log) Sync() error {
	for {
		l.client.mu.Lock()
		stored := len(l.unacknowledged) == 0
		l.client.mu.Unlock()
		if stored {
			return nil
		}
		select {
		case <-l.synced:
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		}
	}
}

// Close gives up the log.
func (l *Log) Close() {
	l.end(nil)
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	if l.client.logs[l.RunID] == l {
		delete(l.client.logs, l.RunID)
	}
}

func (l *Log) receive(receipt *runsv1.Receipt) {
	switch result := receipt.GetResult().(type) {
	case *runsv1.Receipt_Committed:
		l.unacknowledged = slices.DeleteFunc(l.unacknowledged, func(a *runsv1.Append) bool {
			return a.GetEvents()[0].GetSequence() <= result.Committed
		})
		if len(l.unacknowledged) == 0 {
			signal(l.synced)
		}
	case *runsv1.Receipt_Duplicate:
		l.end(DuplicateError{result.Duplicate})
	default:
		l.end(ErrLost)
	}
}
