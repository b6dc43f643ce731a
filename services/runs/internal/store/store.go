// Package store keeps runs, their events and versioned definitions, in SQLite or PostgreSQL.
// A write returns only after its commit. The store does not decide what runs next.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"math"

	"github.com/pressly/goose/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/telemetry"
)

//go:embed migrations
var migrations embed.FS

var tables = sqldb.Schema{
	Name: "runs", Migrations: migrations, Prepare: migrateRiver,
	Backfills: []*goose.Migration{goose.NewGoMigration(5, &goose.GoFunc{RunTx: backfillMarks}, nil)},
}

// ErrNotFound means that there is no such run.
var ErrNotFound = errors.New("no such run")

// Store is an open database.
type Store struct {
	db    *sqldb.DB
	queue queue
	// id tells this process's news from that of others.
	id string
}

// Open opens or creates the database.
func Open(ctx context.Context, at sqldb.Location) (*Store, error) {
	db, err := sqldb.Open(ctx, at, tables)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, queue: newTableQueue(db), id: rand.Text()}
	if db.Shared {
		s.queue, err = newRiverQueue(db.Writer)
	}
	if err := cmp.Or(err, db.Prepare(ctx, insertRun, insertPlan, events.Statement(), advanceRun, settleRun, insertMark)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.db.Ping(ctx) }

// Shared reports whether other processes may use the store too.
func (s *Store) Shared() bool { return s.db.Shared }

// Move takes a data folder's runs to PostgreSQL.
func Move(ctx context.Context, at sqldb.Location) error {
	return sqldb.Move(ctx, at, tables, []string{"runs", "events", "plans", "definitions", "marks", "api_keys", "audit"}, func(from *sqldb.DB, to *sqldb.Tx) error {
		target, err := newRiverQueue(nil)
		for _, timers := range []bool{true, false} {
			jobs, readErr := newTableQueue(from).first(ctx, timers, math.MaxInt32)
			if err = cmp.Or(err, readErr); err == nil {
				err = target.add(ctx, to, jobs)
			}
		}
		return err
	})
}

// Head is where a run's journal stands, and who may add to it.
type Head struct {
	Summary      *runsv1.Run
	Epoch        int32
	Owner        string
	LastSequence int32
}

func readHead(ctx context.Context, from sqldb.Queries, tenant, id, locking string) (Head, error) {
	head := Head{Summary: &runsv1.Run{}}
	var summary []byte
	err := from.Row(ctx, `SELECT epoch, owner, last_sequence, summary FROM runs WHERE id = ? AND tenant = ?`+from.Pick("", locking), id, tenant).
		Scan(&head.Epoch, &head.Owner, &head.LastSequence, &summary)
	if err != nil {
		return Head{}, orNotFound(err)
	}
	return head, proto.Unmarshal(summary, head.Summary)
}

func findRequest(ctx context.Context, from sqldb.Queries, tenant, requestID string) (*runsv1.EarlierRequest, error) {
	earlier := &runsv1.EarlierRequest{}
	err := from.Row(ctx, `SELECT id, request_digest FROM runs WHERE tenant = ? AND request_id = ?`, tenant, requestID).Scan(&earlier.RunId, &earlier.RequestDigest)
	return earlier, orNotFound(err)
}

func orNotFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// writer is one transaction.
type writer struct {
	*sqldb.Tx
	store *Store
	// What is added last, each in one go.
	events, marks [][]any
	jobs          []Job
	// onceStored is done after the commit.
	onceStored []func()
}

var events = sqldb.Table{Name: "events", Columns: []string{"tenant", "run_id", "sequence", "kind", "body"}}

func (s *Store) write(ctx context.Context, change func(*writer) error) error {
	w := &writer{store: s}
	err := s.db.Write(ctx, func(tx *sqldb.Tx) error {
		w.Tx = tx
		if err := change(w); err != nil {
			return err
		}
		if err := tx.Insert(ctx, events, w.events); err != nil {
			return err
		}
		if _, err := tx.Many(ctx, insertMark, w.marks); err != nil {
			return err
		}
		return s.queue.add(ctx, tx, w.jobs)
	})
	if w.jobs != nil {
		s.queue.changed()
	}
	for i := 0; i < len(w.onceStored) && err == nil; i++ {
		w.onceStored[i]()
	}
	return err
}

// add queues a run's new events, with what follows from them and from its summary after them.
func (w *writer) add(tenant string, run *runsv1.Run, added []*runsv1.Event) error {
	for _, event := range added {
		body, err := proto.Marshal(event)
		if err != nil {
			return err
		}
		w.events = append(w.events, []any{tenant, run.GetId(), int64(event.GetSequence()), int64(kindOf(event)), body})
		w.mark(tenant, run.GetId(), fileref.FindAll(body))
	}
	if added[0].GetSequence() == 1 || runstate.Settled(run.GetState()) {
		w.mark(tenant, run.GetId(), labelMarks(run.GetLabels()))
	}
	w.onceStored = append(w.onceStored, func() { telemetry.Count(tenant, run, added) })
	jobs, err := jobsOf(tenant, run, added[len(added)-1])
	w.jobs = append(w.jobs, jobs...)
	return err
}

func kindOf(event *runsv1.Event) protoreflect.FieldNumber {
	message := event.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().Get(0)); field != nil {
		return field.Number()
	}
	return 0
}
