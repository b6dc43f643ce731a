// Package store keeps runs, their events and versioned definitions in SQLite.
// A write returns only after its commit. The store does not decide what runs next.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"io/fs"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/sqlitedb"
)

//go:embed migrations
var migrations embed.FS

// ErrNotFound means that there is no such run.
var ErrNotFound = errors.New("no such run")

// Store is an open database.
type Store struct {
	db       *sqlitedb.DB
	prepared [len(statements)]*sql.Stmt
	// jobsChanged wakes the workers of timers and of callbacks.
	jobsChanged [2]chan struct{}
}

// Open opens or creates the database file.
func Open(ctx context.Context, path string) (*Store, error) {
	folder, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	db, err := sqlitedb.Open(ctx, path, folder)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, jobsChanged: [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
	for i, query := range statements {
		if s.prepared[i], err = db.Writer.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // closed with the database
			return nil, errors.Join(err, db.Close())
		}
	}
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// Head is where a run's journal stands, and who may add to it.
type Head struct {
	Summary      *runsv1.Run
	Epoch        int32
	Owner        string
	LastSequence int32
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func readHead(ctx context.Context, from querier, tenant, id string) (Head, error) {
	head := Head{Summary: &runsv1.Run{}}
	var summary []byte
	err := from.QueryRowContext(ctx, `SELECT epoch, owner, last_sequence, summary FROM runs WHERE id = ? AND tenant = ?`, id, tenant).
		Scan(&head.Epoch, &head.Owner, &head.LastSequence, &summary)
	if err != nil {
		return Head{}, orNotFound(err)
	}
	return head, proto.Unmarshal(summary, head.Summary)
}

func findRequest(ctx context.Context, from querier, tenant, requestID string) (*runsv1.EarlierRequest, error) {
	earlier := &runsv1.EarlierRequest{}
	err := from.QueryRowContext(ctx, `SELECT id, request_digest FROM runs WHERE tenant = ? AND request_id = ?`, tenant, requestID).
		Scan(&earlier.RunId, &earlier.RequestDigest)
	return earlier, orNotFound(err)
}

func orNotFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}
