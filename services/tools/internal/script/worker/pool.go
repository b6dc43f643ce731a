// Package worker keeps interpreters in processes of their own, so that one which is stuck
// can be ended and one which crashes takes only its script along. A worker runs one script
// at a time, and ends when its standard input closes.
package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrClosed reports a script that the closing of its pool stopped or turned away.
var ErrClosed = errors.New("the service is shutting down")

// StartError says why no worker could be started.
type StartError struct{ error }

// Pool starts workers as they are needed, and ends those that go unused.
type Pool struct {
	command  Command
	keepIdle time.Duration
	slots    chan struct{}
	life     context.Context
	end      context.CancelFunc

	mu   sync.Mutex
	idle []*process
}

// NewPool returns a pool of at most size workers.
func NewPool(command Command, size int, keepIdle time.Duration) *Pool {
	p := &Pool{command: command, keepIdle: keepIdle, slots: make(chan struct{}, size)}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Ask waits for a worker and returns its reply. The wait does not count as the script's time.
func (p *Pool) Ask(ctx context.Context, request Request) (Reply, error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	case <-p.life.Done():
		return Reply{}, ErrClosed
	}
	reply, err := p.ask(ctx, request)
	switch {
	case ctx.Err() != nil:
		return Reply{}, ctx.Err()
	case p.life.Err() != nil:
		return Reply{}, ErrClosed
	}
	return reply, err
}

func (p *Pool) ask(ctx context.Context, request Request) (reply Reply, err error) {
	worker := p.takeIdle()
	reused := worker != nil
	if !reused {
		if worker, err = start(ctx, p.life, p.command); err != nil {
			return Reply{}, StartError{err}
		}
	}
	if reply, err = worker.ask(ctx, request); err == nil {
		if reply.Exceeded == Memory {
			worker.stop() // it would keep much of that memory
		} else {
			p.putIdle(worker)
		}
		return reply, nil
	}
	cause := worker.stop()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return Reply{Exceeded: Time}, nil
	case reused && errors.Is(err, errUnsent):
		return p.ask(ctx, request)
	}
	return Reply{Error: "the script's interpreter stopped: " + cause}, nil
}

// takeIdle takes the worker used last, so that the others can expire.
func (p *Pool) takeIdle() *process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	worker := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	worker.expiry.Stop()
	return worker
}

func (p *Pool) putIdle(worker *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, worker)
	worker.expiry = time.AfterFunc(p.keepIdle, func() { p.expire(worker) })
}

func (p *Pool) expire(worker *process) {
	p.mu.Lock()
	at := slices.Index(p.idle, worker)
	if at >= 0 {
		p.idle = slices.Delete(p.idle, at, at+1)
	}
	p.mu.Unlock()
	if at >= 0 {
		worker.stop()
	}
}

// Close stops the scripts that are running, and waits for the workers to end.
func (p *Pool) Close() {
	p.end()
	for range cap(p.slots) {
		p.slots <- struct{}{}
	}
	for worker := p.takeIdle(); worker != nil; worker = p.takeIdle() {
		worker.stop()
	}
	for range cap(p.slots) {
		<-p.slots
	}
}
