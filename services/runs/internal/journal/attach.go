package journal

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/work"
)

// attachment is the stream of one worker.
type attachment struct {
	worker    string
	takesRuns atomic.Bool
	ctx       context.Context
	end       context.CancelCauseFunc
	// reminded is set once the worker has been told of the runs that it already owns.
	reminded atomic.Bool
	// listening is when the stream began to wait for a message, or nil while it is busy with one.
	listening atomic.Pointer[time.Time]
	// callbacks has, by id, a channel for the error of each that is under way.
	callbacks sync.Map

	mu     sync.Mutex
	outbox *runsv1.AttachResponse
	posted chan struct{}
}

// change queues news without waiting, so that a slow worker cannot hold up the writer.
func (a *attachment) change(add func(*runsv1.AttachResponse)) {
	a.mu.Lock()
	if a.outbox == nil {
		a.outbox = &runsv1.AttachResponse{}
	}
	add(a.outbox)
	a.mu.Unlock()
	work.Signal(a.posted)
}

func (a *attachment) post(receipt *runsv1.Receipt, assignment *runsv1.Assignment) {
	a.change(func(news *runsv1.AttachResponse) {
		if receipt != nil {
			news.Receipts = append(news.Receipts, receipt)
		}
		if assignment != nil {
			news.Assignments = append(news.Assignments, assignment)
		}
	})
}

func (a *attachment) silence() time.Duration {
	if since := a.listening.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

func (j *Journal) ping() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, a := range j.attached {
		a.change(func(news *runsv1.AttachResponse) { news.TakeoverMs = runstate.Milliseconds(j.takeoverAfter) })
	}
}

// Serve handles one worker's stream until it ends.
func (j *Journal) Serve(stream runsv1.JournalService_AttachServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if first.GetHello().GetWorker() == "" {
		return problem.At("hello.worker", "the first message must name the worker")
	}
	// The first answer tells the worker that it is attached.
	a := &attachment{worker: first.GetHello().GetWorker(), outbox: &runsv1.AttachResponse{TakeoverMs: runstate.Milliseconds(j.takeoverAfter)}, posted: make(chan struct{}, 1)}
	a.ctx, a.end = context.WithCancelCause(stream.Context())
	defer a.end(nil)
	a.takesRuns.Store(first.GetHello().GetTakesRuns())
	j.attach(a)
	defer j.detach(a)
	go func() {
		a.end(j.receive(a, stream))
		j.watchers.abandon(a)
	}()
	for {
		a.mu.Lock()
		news := a.outbox
		a.outbox = nil
		a.mu.Unlock()
		if news != nil {
			if err := stream.Send(news); err != nil {
				a.end(io.EOF)
			}
		}
		select {
		case <-a.posted:
		case <-a.ctx.Done():
			if cause := context.Cause(a.ctx); !errors.Is(cause, io.EOF) {
				return cause
			}
			return nil
		}
	}
}

func (j *Journal) receive(a *attachment, stream runsv1.JournalService_AttachServer) error {
	for {
		a.listening.Store(new(time.Now()))
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		a.listening.Store(nil)
		if hello := request.GetHello(); hello != nil {
			if took := a.takesRuns.Swap(hello.GetTakesRuns()); took && !hello.GetTakesRuns() {
				j.report(a.ctx, "cannot note that a worker is stopping", j.store.Pardon(a.ctx, a.worker))
			}
			work.Signal(j.sweeps)
		}
		for _, one := range request.GetAppends() {
			if one.GetSummary().GetId() == "" || len(one.GetEvents()) == 0 {
				return problem.At("appends", "an append needs a run and an event")
			}
		}
		for _, result := range request.GetCallbackResults() {
			a.calledBack(result)
		}
		j.watchers.write(a, request.GetDrafts())
		if len(request.GetAppends()) == 0 {
			continue
		}
		select {
		case j.batches <- batch{a, request.GetAppends()}:
			telemetry.QueueDepth.Add(float64(len(request.GetAppends())))
		case <-a.ctx.Done():
			return nil
		}
	}
}

func (j *Journal) attach(a *attachment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	worker := a.worker
	if old := j.attached[worker]; old != nil {
		old.end(problem.Status(codes.Aborted, "REPLACED", "the worker attached again"))
	}
	j.attached[worker] = a
	work.Signal(j.sweeps)
}

func (j *Journal) detach(a *attachment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if worker := a.worker; j.attached[worker] == a {
		delete(j.attached, worker)
		work.Signal(j.sweeps)
	}
}

// tell posts news to a worker, if it is attached. One that is not finds out when it returns.
func (j *Journal) tell(worker string, receipt *runsv1.Receipt, assignment *runsv1.Assignment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if a := j.attached[worker]; a != nil {
		a.post(receipt, assignment)
	}
}
