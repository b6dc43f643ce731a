// Package ledger sends a write at most once, whoever asks and however often. It commits a claim
// first, records the outcome, and answers every repeat from that.
package ledger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
)

// lease is how long a process may be silent before the outcomes of its writes count as unknown.
const lease = 6 * time.Second

const (
	whereKey = ` WHERE tenant = ?1 AND key = ?2 AND attempt = ?3`
	conclude = `UPDATE writes SET outcome = ?4` + whereKey
)

// Ledger is the claims of every tenant.
type Ledger struct {
	db *sqldb.DB
	// held has the holders of this process that are under way.
	held    sync.Map
	sending sync.RWMutex
	closing context.Context
	abort   context.CancelFunc
}

// New returns the ledger in a database.
func New(ctx context.Context, db *sqldb.DB) (*Ledger, error) {
	l := &Ledger{db: db}
	l.closing, l.abort = context.WithCancel(context.Background())
	return l, db.Prepare(ctx, l.insert(), conclude)
}

func (l *Ledger) insert() string {
	return `INSERT INTO writes (tenant, key, attempt, digest, holder, seen) VALUES (?, ?, ?, ?, ?, ` + l.db.Now() + `) ON CONFLICT DO NOTHING`
}

// Close gives the writes that are under way some time to end, and refuses more.
func (l *Ledger) Close(drain time.Duration) {
	timer := time.AfterFunc(drain, l.abort)
	l.sending.Lock() // for good
	timer.Stop()
	l.abort()
}

// claim is one request's view of a write.
type claim struct {
	*Ledger
	key    []any
	digest []byte
	holder string
}

func (c *claim) args(more ...any) []any { return slices.Concat(c.key, more) }

// Do calls send, unless that has been done for the request's key and attempt. A write goes on when
// its caller goes away, so that the next to ask finds its outcome. An error means: ask again.
func (l *Ledger) Do(ctx context.Context, request *toolsv1.CallToolRequest, send func(context.Context) *toolsv1.CallToolResponse) (*toolsv1.CallToolResponse, error) {
	return work.Await(ctx, func() (*toolsv1.CallToolResponse, error) { return l.do(ctx, request, send) })
}

func (l *Ledger) do(ctx context.Context, request *toolsv1.CallToolRequest, send func(context.Context) *toolsv1.CallToolResponse) (*toolsv1.CallToolResponse, error) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q%q%s", request.GetTool(), request.GetConnection(), exactjson.Identity(request.GetArguments())))
	c := &claim{l, []any{tenant.Of(ctx), request.GetIdempotencyKey(), int64(request.GetAttempt())}, digest[:], rand.Text()}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if !l.sending.TryRLock() {
		return nil, problem.Status(codes.Unavailable, "STOPPING", "the tools service is stopping")
	}
	defer l.sending.RUnlock()
	l.held.Store(c.holder, true)
	defer l.held.Delete(c.holder)
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(l.closing, cancel)()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		won, known, err := c.take(own)
		switch {
		case won:
			return c.send(own, cancel, send), nil
		case known != nil:
			return known, nil
		// A claim whose commit failed may be there all the same, and nobody else could send for it.
		case err != nil && (!sqldb.IsOutage(err) || time.Since(began) > lease), err == nil && ctx.Err() != nil:
			return nil, cmp.Or(err, ctx.Err())
		}
	}
}

// take returns neither a win nor an outcome while another holder is at work.
func (c *claim) take(ctx context.Context) (won bool, known *toolsv1.CallToolResponse, err error) {
	began := time.Now()
	// After a pause, others may already have given the write up.
	if won, err = c.db.Change(ctx, c.insert(), c.args(c.digest, c.holder)...); err != nil || won && time.Since(began) < lease/2 {
		return won, nil, err
	}
	var digest, outcome []byte
	var holder string
	var fresh bool
	err = c.db.Row(ctx, `SELECT digest, holder, seen > `+c.db.Now()+` - ?4, outcome FROM writes`+whereKey, c.args(lease.Milliseconds())...).Scan(&digest, &holder, &fresh, &outcome)
	_, here := c.held.Load(holder)
	switch known = (&toolsv1.CallToolResponse{}); {
	case err != nil:
		return false, nil, err
	case !bytes.Equal(digest, c.digest):
		return false, nil, problem.Status(codes.AlreadyExists, "KEY_REUSED", "the idempotencyKey has been used for another call")
	case outcome != nil:
		return false, known, proto.Unmarshal(outcome, known)
	case holder == c.holder:
		won, err = c.renew(ctx)
		return won, nil, err
	case here || fresh && c.db.Shared:
		return false, nil, nil
	}
	lost, _ := proto.Marshal(&toolsv1.CallToolResponse{Outcome: toolsv1.Outcome_OUTCOME_UNKNOWN, Error: "the process that was sending the call stopped"})
	_, err = c.db.Change(ctx, conclude+` AND outcome IS NULL`, c.args(lost)...)
	return false, nil, err
}

func (c *claim) renew(ctx context.Context) (bool, error) {
	return c.db.Change(ctx, `UPDATE writes SET seen = `+c.db.Now()+whereKey+` AND outcome IS NULL`, c.args()...)
}

func (c *claim) send(ctx context.Context, cancel func(), send func(context.Context) *toolsv1.CallToolResponse) *toolsv1.CallToolResponse {
	var showLife func()
	showLife = func() {
		if open, err := c.renew(ctx); err == nil && !open {
			cancel()
		} else if ctx.Err() == nil {
			time.AfterFunc(lease/4, showLife)
		}
	}
	if c.db.Shared {
		defer time.AfterFunc(lease/4, showLife).Stop()
	}
	response := send(ctx)
	outcome, err := proto.Marshal(response)
	if err == nil {
		// If this fails the caller still learns the outcome, and anyone else that it is unknown.
		_, _ = c.db.Change(context.WithoutCancel(ctx), conclude, c.args(outcome)...)
	}
	return response
}

// Forget removes the claims whose keys start with the id of a run.
func (l *Ledger) Forget(ctx context.Context, runID string) error {
	_, err := l.db.Change(ctx, `DELETE FROM writes WHERE tenant = ? AND key > ? AND key < ?`, tenant.Of(ctx), runID+"-", runID+".")
	return err
}
