package journal

import (
	"context"
	"errors"

	"github.com/google/uuid"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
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

// Log is the right to append to one run under one epoch.
type Log struct {
	RunID string

	client *Client
	epoch  int32
	ctx    context.Context
	end    context.CancelCauseFunc

	// Under client.mu.
	waiters        []waiter
	unacknowledged []*runsv1.Append
	draft          *Draft
}

// Create returns the log of a tenant's new run.
func (c *Client) Create(owner string) *Log { return c.open(owner, uuid.Must(uuid.NewV7()).String(), 1) }

// open returns nil if the process already has the run under this epoch or a later one.
func (c *Client) open(owner, runID string, epoch int32) *Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.logs[runID]; old != nil {
		if old.epoch >= epoch {
			return nil
		}
		old.end(ErrLost)
	}
	log := &Log{RunID: runID, client: c, epoch: epoch}
	log.ctx, log.end = context.WithCancelCause(tenant.With(c.ctx, owner))
	c.logs[runID] = log
	return log
}

// Context ends, with the reason as its cause, when work on the run must stop.
func (l *Log) Context() context.Context { return l.ctx }

// Append queues events. They must not be changed afterwards.
func (l *Log) Append(a *runsv1.Append) {
	a.Epoch, a.Tenant = l.epoch, tenant.Of(l.ctx)
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	if len(l.client.outbox) == 0 {
		l.client.due.Reset(linger)
	}
	l.unacknowledged = append(l.unacknowledged, a)
	l.client.outbox = append(l.client.outbox, a)
}

// waiter is told once the event with its sequence is on disk.
type waiter struct {
	sequence int32
	stored   chan struct{}
}

// Sync returns nil once everything appended so far is on disk.
func (l *Log) Sync() error {
	l.client.mu.Lock()
	if len(l.unacknowledged) == 0 {
		l.client.mu.Unlock()
		return nil
	}
	w := waiter{l.unacknowledged[len(l.unacknowledged)-1].GetEvents()[0].GetSequence(), make(chan struct{})}
	l.waiters = append(l.waiters, w)
	l.client.mu.Unlock()
	work.Signal(l.client.queued)
	select {
	case <-w.stored:
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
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
		for len(l.unacknowledged) > 0 && l.unacknowledged[0].GetEvents()[0].GetSequence() <= result.Committed {
			l.unacknowledged[0], l.unacknowledged = nil, l.unacknowledged[1:]
		}
		for ; len(l.waiters) > 0 && l.waiters[0].sequence <= result.Committed; l.waiters = l.waiters[1:] {
			close(l.waiters[0].stored)
		}
	case *runsv1.Receipt_Duplicate:
		l.end(DuplicateError{result.Duplicate})
	default:
		l.end(ErrLost)
	}
}
