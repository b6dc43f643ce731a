// Package journal is an agent process's end of its stream to the runs service. Appending
// never waits; Sync waits until the events are on disk. Whatever was not acknowledged
// when a stream breaks is sent again on the next.
package journal

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
)

const (
	reattachEvery = 100 * time.Millisecond
	// linger is how long events that nobody waits for are held. Most often a quick step's next ones
	// then share their commit, and do not queue behind it.
	linger = time.Millisecond
	// Patience is how long callers are kept waiting for a service that is away.
	Patience = 10 * time.Second
)

// Config configures a Client.
type Config struct {
	Service runsv1.JournalServiceClient
	// Assigned is called for each run that the process is given. It must not block.
	Assigned func(*Log)
	// CallBack tells a run's caller of it.
	CallBack func(context.Context, *runsv1.Callback) error
	Log      *slog.Logger
}

// Client keeps the stream attached.
type Client struct {
	// Worker names this process to the runs service.
	Worker string

	config Config
	ctx    context.Context
	stop   context.CancelCauseFunc
	done   chan struct{}
	queued chan struct{}

	takesRuns atomic.Bool

	mu      sync.Mutex
	logs    map[string]*Log
	outbox  []*runsv1.Append
	due     *time.Timer // sends the outbox
	results []*runsv1.CallbackResult
	drafts  []*Draft // that have something unsent
	pulse   pulse
	pinged  bool
	outage  chan struct{}
	alarm   *time.Timer // closes outage; nil while all is well
}

// NewClient returns a client that Start attaches.
func NewClient(config Config) *Client {
	c := &Client{
		Worker: uuid.NewString(), config: config,
		done: make(chan struct{}), queued: make(chan struct{}, 1),
		logs: map[string]*Log{}, outage: make(chan struct{}),
	}
	c.due = time.AfterFunc(linger, func() { work.Signal(c.queued) })
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	return c
}

// Start attaches, and keeps doing so until Close.
func (c *Client) Start() {
	go func() {
		defer close(c.done)
		for c.ctx.Err() == nil {
			c.broken(c.attach())
			select {
			case <-time.After(reattachEvery):
			case <-c.ctx.Done():
			}
		}
	}()
}

// TakeRuns offers this process for runs that have lost their owner, or takes the offer back.
func (c *Client) TakeRuns(takes bool) {
	c.takesRuns.Store(takes)
	work.Signal(c.queued)
}

// Close ends the stream and, with ErrStopped, every Log's context.
func (c *Client) Close() {
	c.stop(ErrStopped)
	<-c.done
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recovered()
}

// Outage returns a channel that is closed once nothing could be stored for some seconds.
// Runs keep their events and go on when it is over, but callers should not be held.
func (c *Client) Outage() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outage
}

func (c *Client) broken(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alarm == nil && c.ctx.Err() == nil {
		c.config.Log.Warn("cannot reach the runs service; retrying", "error", cause)
		outage := c.outage
		c.alarm = time.AfterFunc(Patience, func() { close(outage) })
	}
}

func (c *Client) recovered() {
	if c.alarm != nil && !c.alarm.Stop() {
		c.outage = make(chan struct{})
	}
	c.alarm = nil
}

func (c *Client) attach() error {
	ctx, cancel := context.WithCancel(c.ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	sender.Go(func() { c.watch(ctx, cancel) })
	stream, err := c.config.Service.Attach(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.outbox = nil
	for _, log := range c.logs {
		c.outbox = append(c.outbox, log.unacknowledged...)
		if log.draft != nil {
			log.draft.sent = 0
			log.draft.queue()
		}
	}
	owed := len(c.outbox) > 0
	c.mu.Unlock()
	sender.Go(func() { c.send(ctx, stream) })
	for {
		news, err := stream.Recv()
		if err != nil {
			return err
		}
		// On a full disk the stream attaches and then fails, which is no recovery.
		c.receive(news, !owed || len(news.GetReceipts()) > 0)
	}
}

// send returns when the stream has broken, which Recv then reports.
func (c *Client) send(ctx context.Context, stream runsv1.JournalService_AttachClient) {
	var hello *runsv1.Hello
	for {
		if takesRuns := c.takesRuns.Load(); hello == nil || hello.GetTakesRuns() != takesRuns {
			if hello = (&runsv1.Hello{Worker: c.Worker, TakesRuns: takesRuns}); stream.Send(&runsv1.AttachRequest{Hello: hello}) != nil {
				return
			}
		}
		c.mu.Lock()
		appends, drafts, results := c.outbox, c.takeDrafts(), c.results
		pinged := c.pinged
		c.outbox, c.results, c.pinged = nil, nil, false
		c.due.Stop()
		c.mu.Unlock()
		for len(appends) > 0 || drafts != nil || results != nil || pinged {
			count, size := 0, 0
			for ; count < min(len(appends), limits.Commit) && size < limits.Page; count++ {
				size += proto.Size(appends[count])
			}
			if stream.Send(&runsv1.AttachRequest{Appends: appends[:count], Drafts: drafts, CallbackResults: results}) != nil {
				return
			}
			appends, drafts, results, pinged = appends[count:], nil, nil, false
		}
		select {
		case <-c.queued:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) receive(news *runsv1.AttachResponse, healthy bool) {
	c.mu.Lock()
	if c.pulse.hear(news); news.GetTakeoverMs() > 0 {
		c.pinged = true
		work.Signal(c.queued)
	}
	if healthy {
		c.recovered()
	}
	for _, receipt := range news.GetReceipts() {
		if log := c.logs[receipt.GetRunId()]; log != nil && log.epoch == receipt.GetEpoch() {
			log.receive(receipt)
		}
	}
	c.mu.Unlock()
	for _, assignment := range news.GetAssignments() {
		if log := c.open(assignment.GetTenant(), assignment.GetRunId(), assignment.GetEpoch()); log != nil {
			c.config.Assigned(log)
		}
	}
	for _, callback := range news.GetCallbacks() {
		go c.callBack(callback)
	}
}

func (c *Client) callBack(callback *runsv1.Callback) {
	result := &runsv1.CallbackResult{Id: callback.GetId()}
	if err := c.config.CallBack(tenant.With(c.ctx, callback.GetTenant()), callback); err != nil {
		result.Error = err.Error()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.results = append(c.results, result)
	work.Signal(c.queued)
}
