// Package sqldb opens a service's database, migrated and with fsync on: a SQLite file for one
// process at a time, or PostgreSQL for any number. Queries are written once, with SQLite's ? and ?1.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
)

// Location is a PostgreSQL URL, or else a folder.
type Location struct{ URL, Dir string }

// Schema is one service's tables.
type Schema struct {
	// Name is that of its file, without .db.
	Name string
	// Migrations has goose's files in migrations/sqlite and migrations/postgres.
	Migrations fs.FS
	// Backfills are the SQLite migrations that SQL cannot do.
	Backfills []*goose.Migration
	// Prepare adds to PostgreSQL what a library needs. It may be nil.
	Prepare func(context.Context, *sql.DB) error
}

// DB is an open database. Its own queries see what is committed, and never wait for a writer.
type DB struct {
	Queries
	// Shared says that this is PostgreSQL, which other processes may change.
	Shared bool
	// Writer is for libraries, and for what cannot run in a transaction.
	Writer *sql.DB

	reader   *sql.DB
	url      string
	lock     *flock.Flock
	prepared sync.Map // *sql.Stmt by query, on SQLite's writer
	group    group
}

// Open creates or opens a database, and brings it up to the latest format.
func Open(ctx context.Context, at Location, schema Schema) (*DB, error) {
	db, open, name := &DB{}, (*DB).openSQLite, filepath.Join(at.Dir, schema.Name+".db")
	if at.URL != "" {
		db.Shared, db.url, open, name = true, at.URL, (*DB).openPostgres, "the database"
	}
	if err := open(db, ctx, name, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", name, err), db.Close())
	}
	db.Queries = Queries{db.reader, db.Shared}
	return db, nil
}

func (db *DB) migrate(ctx context.Context, dialect goose.Dialect, folder string, schema Schema, options ...goose.ProviderOption) error {
	files, err := fs.Sub(schema.Migrations, "migrations/"+folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db.Writer, files, options...)
	if err != nil {
		return err
	}
	stored, latest, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case stored > latest:
		return fmt.Errorf("it has format version %d, and this agentstep knows up to %d; upgrade agentstep", stored, latest)
	case stored < latest:
		_, err = provider.Up(ctx)
	}
	return err
}

// Close closes the database, and lets another process open its file.
func (db *DB) Close() error {
	var errs []error
	for _, pool := range []*sql.DB{db.reader, db.Writer} {
		if pool != nil {
			errs = append(errs, pool.Close())
		}
	}
	if db.lock != nil {
		errs = append(errs, db.lock.Unlock())
	}
	return errors.Join(errs...)
}

// IsOutage reports a fault of the database or its disk, not of the query, which may pass.
func IsOutage(err error) bool { return isSQLiteOutage(err) || isPostgresOutage(err) }

// Ping reports whether the database answers.
func (db *DB) Ping(ctx context.Context) error { return db.Row(ctx, `SELECT 1`).Scan(new(int)) }
