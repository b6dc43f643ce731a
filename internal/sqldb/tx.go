package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

// Tx is a transaction. On SQLite there is one at a time.
type Tx struct {
	Queries
	// SQL is for libraries.
	SQL  *sql.Tx
	conn *sql.Conn // on PostgreSQL
	db   *DB
}

// Write runs change in one transaction, and returns nil only once that is on disk.
func (db *DB) Write(ctx context.Context, change func(*Tx) error) (err error) {
	tx, begin := &Tx{db: db}, db.Writer.BeginTx
	if db.Shared {
		if tx.conn, err = db.Writer.Conn(ctx); err != nil {
			return err
		}
		defer tx.conn.Close()
		begin = tx.conn.BeginTx
	}
	if tx.SQL, err = begin(ctx, nil); err != nil {
		return err
	}
	tx.Queries = Queries{tx.SQL, db.Shared}
	defer func() { _ = tx.SQL.Rollback() }() // also after a panic; the first error is the cause
	if err := change(tx); err != nil {
		return err
	}
	return tx.SQL.Commit()
}

// Lock keeps other transactions from locking a name until this one ends.
func (tx *Tx) Lock(ctx context.Context, name string) error { return tx.lock(ctx, "", name) }

// LockShared keeps out only those that Lock the name.
func (tx *Tx) LockShared(ctx context.Context, name string) error {
	return tx.lock(ctx, "_shared", name)
}

func (tx *Tx) lock(ctx context.Context, mode, name string) (err error) {
	if tx.postgres {
		_, err = tx.Exec(ctx, `SELECT pg_advisory_xact_lock`+mode+`(hashtextextended(current_schema() || ?, 0))`, name)
	}
	return err
}

// Prepare makes statements ready for Many, which on SQLite would otherwise parse them each time.
func (db *DB) Prepare(ctx context.Context, queries ...string) error {
	for i := 0; i < len(queries) && !db.Shared; i++ {
		statement, err := db.Writer.PrepareContext(ctx, queries[i])
		if err != nil {
			return err
		}
		db.prepared.Store(queries[i], statement)
	}
	return nil
}

// Many runs a statement for each row of arguments, in one round trip, and reports which changed something.
func (tx *Tx) Many(ctx context.Context, query string, rows [][]any) (changed []bool, err error) {
	if changed = make([]bool, len(rows)); len(rows) == 0 {
		return nil, nil
	} else if tx.postgres {
		return changed, tx.pipeline(ctx, query, rows, changed)
	}
	found, _ := tx.db.prepared.Load(query)
	statement, prepared := found.(*sql.Stmt)
	if prepared {
		statement = tx.SQL.StmtContext(ctx, statement)
	} else if statement, err = tx.SQL.PrepareContext(ctx, query); err != nil {
		return nil, err
	}
	defer statement.Close()
	for i := 0; i < len(rows) && err == nil; i++ {
		changed[i], err = changedBy(statement.ExecContext(ctx, rows[i]...))
	}
	return changed, err
}

// Table is where rows go.
type Table struct {
	Name    string
	Columns []string
}

// Statement adds one row.
func (t Table) Statement() string {
	return fmt.Sprintf(`INSERT INTO %s (%s) VALUES (?%s)`, t.Name, strings.Join(t.Columns, ", "), strings.Repeat(", ?", len(t.Columns)-1))
}

// Insert adds rows in the fastest way that the database has.
func (tx *Tx) Insert(ctx context.Context, table Table, rows [][]any) error {
	const worthCopying = 16
	if !tx.postgres || len(rows) < worthCopying {
		_, err := tx.Many(ctx, table.Statement(), rows)
		return err
	}
	for _, row := range rows {
		tx.translate("", row)
	}
	return tx.native(func(conn *pgx.Conn) error {
		_, err := conn.CopyFrom(ctx, pgx.Identifier{table.Name}, table.Columns, pgx.CopyFromRows(rows))
		return err
	})
}

// group is the statements that wait for SQLite's writer.
type group struct {
	mu      sync.Mutex
	waiting []*statement
	writing sync.Mutex
}

type statement struct {
	query   string
	args    []any
	changed bool
	err     error
}

// Change commits one statement. On SQLite, those that come together share a commit.
func (db *DB) Change(ctx context.Context, query string, args ...any) (changed bool, err error) {
	if db.Shared {
		return db.Exec(ctx, query, args...)
	}
	g, own := &db.group, &statement{query: query, args: args}
	g.mu.Lock()
	g.waiting = append(g.waiting, own)
	g.mu.Unlock()
	g.writing.Lock()
	defer g.writing.Unlock()
	g.mu.Lock()
	var all []*statement
	if slices.Contains(g.waiting, own) {
		all, g.waiting = g.waiting, nil
	}
	g.mu.Unlock()
	if ctx = context.WithoutCancel(ctx); all != nil {
		err = db.Write(ctx, func(tx *Tx) error {
			for _, one := range all {
				changed, err := tx.Many(ctx, one.query, [][]any{one.args})
				if err != nil {
					return err
				}
				one.changed = changed[0]
			}
			return nil
		})
	}
	for _, one := range all {
		one.err = err
	}
	return own.changed && own.err == nil, own.err
}
