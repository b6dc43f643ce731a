// Package sqlitedb opens a SQLite file for one process at a time, migrated and with fsync on.
package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // registers the driver
)

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("is in use by another agentstep process")

// DB is an open file.
type DB struct {
	// Writer is a single connection, as SQLite has a single writer.
	Writer *sql.DB
	// Reader is a pool that sees committed data and never waits for the writer.
	Reader *sql.DB
	lock   *flock.Flock
}

// Open creates or opens the file and brings it up to the latest of the goose migrations.
func Open(ctx context.Context, path string, migrations fs.FS) (*DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	db := &DB{lock: flock.New(path + ".lock")}
	if locked, err := db.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	} else if !locked {
		return nil, fmt.Errorf("%s %w", path, ErrInUse)
	}
	if err := db.open(ctx, path, migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

func (db *DB) open(ctx context.Context, path string, migrations fs.FS) error {
	// SQLite would create the file readable by everyone, and gives its log the same mode.
	file, err := os.OpenFile(filepath.Clean(path), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	name := "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?_pragma=busy_timeout(5000)"
	db.Writer, err = sql.Open("sqlite", name+"&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"+
		"&_pragma=fullfsync(ON)&_pragma=wal_autocheckpoint(4000)")
	if err != nil {
		return err
	}
	db.Writer.SetMaxOpenConns(1)
	if err := migrate(ctx, db.Writer, migrations); err != nil {
		return err
	}
	if db.Reader, err = sql.Open("sqlite", name+"&_pragma=query_only(ON)"); err != nil {
		return err
	}
	db.Reader.SetMaxOpenConns(4)
	db.Reader.SetMaxIdleConns(4)
	return nil
}

func migrate(ctx context.Context, db *sql.DB, migrations fs.FS) error {
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, migrations)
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

// Write runs change in one transaction, and returns nil only once that is on disk.
func (db *DB) Write(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := db.Writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback() // the first error is the cause
		return err
	}
	return tx.Commit()
}

// Each calls scan for every row of a query on the reader, until it returns false.
func (db *DB) Each(ctx context.Context, scan func(*sql.Rows) (more bool, err error), query string, args ...any) error {
	rows, err := db.Reader.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if more, err := scan(rows); err != nil || !more {
			return err
		}
	}
	return rows.Err()
}

// Close closes the file and lets another process open it.
func (db *DB) Close() error {
	var errs []error
	for _, pool := range []*sql.DB{db.Reader, db.Writer} {
		if pool != nil {
			errs = append(errs, pool.Close())
		}
	}
	return errors.Join(append(errs, db.lock.Unlock())...)
}
