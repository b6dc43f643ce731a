package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("it is in use by another agentstep process")

// movedSuffix marks a file whose data is now in PostgreSQL.
const movedSuffix = ".moved"

func fileName(path string) string {
	return "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?_pragma=busy_timeout(5000)"
}

func (db *DB) openSQLite(ctx context.Context, path string, schema Schema) (err error) {
	if _, err := os.Stat(path + movedSuffix); err == nil {
		return errors.New("its data has moved to PostgreSQL; give --database")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	db.lock = flock.New(path + ".lock")
	if locked, err := db.lock.TryLock(); !locked {
		return cmp.Or(err, ErrInUse)
	}
	if err := createPrivate(path, 0); err != nil {
		return err
	}
	db.Writer, err = sql.Open("sqlite", fileName(path)+"&_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"+
		"&_pragma=fullfsync(ON)&_pragma=wal_autocheckpoint(4000)&_pragma=secure_delete(FAST)")
	if err != nil {
		return err
	}
	db.Writer.SetMaxOpenConns(1)
	if err := db.migrate(ctx, goose.DialectSQLite3, "sqlite", schema, goose.WithGoMigrations(schema.Backfills...)); err != nil {
		return err
	}
	if db.reader, err = sql.Open("sqlite", fileName(path)+"&_pragma=query_only(ON)"); err == nil {
		db.reader.SetMaxOpenConns(4)
		db.reader.SetMaxIdleConns(4)
	}
	return err
}

// createPrivate comes first, since SQLite would make the file and its log readable by everyone.
func createPrivate(path string, flags int) error {
	file, err := os.OpenFile(filepath.Clean(path), os.O_CREATE|os.O_RDWR|flags, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func isSQLiteOutage(err error) bool {
	fault, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains([]int{sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY}, fault.Code()&0xff)
}

// Backup writes a consistent copy of a file, which a server may be using, to a new one.
func Backup(ctx context.Context, from, to string) error {
	db, err := sql.Open("sqlite", fileName(from)+"&mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	if err := createPrivate(to, os.O_EXCL); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `VACUUM INTO ?`, to); err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	return createPrivate(to, 0) // SQLite does not sync a copy
}
