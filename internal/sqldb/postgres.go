package sqldb

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

// connections bounds the pool of one service in one process.
const connections = 10

func (db *DB) config() (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(db.url)
	if err != nil {
		return nil, errors.New("not a URL such as postgres://user:password@host/name") // the parser's error may hold the password
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	// A process that falls silent in a transaction would hold its locks for ever.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = cmp.Or(config.RuntimeParams["idle_in_transaction_session_timeout"], "4s")
	return config, nil
}

func (db *DB) openPostgres(ctx context.Context, _ string, schema Schema) error {
	config, err := db.config()
	if err != nil {
		return err
	}
	db.Writer = stdlib.OpenDB(*config)
	db.Writer.SetMaxOpenConns(connections)
	db.Writer.SetMaxIdleConns(connections)
	db.reader = db.Writer
	// Replicas that start together take turns. Closing the connection ends the turn.
	turn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer turn.Close(ctx)
	if _, err := turn.Exec(ctx, `SELECT pg_advisory_lock(hashtext(current_schema() || ' migrations'))`); err != nil {
		return err
	}
	if err := db.migrate(ctx, goose.DialectPostgres, "postgres", schema, goose.WithTableName(schema.Name+"_format")); err != nil || schema.Prepare == nil {
		return err
	}
	return schema.Prepare(ctx, db.Writer)
}

func isPostgresOutage(err error) bool {
	if fault, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, transaction state, rollback, resources, operator and system.
		return slices.Contains([]string{"08", "25", "40", "53", "57", "58"}, fault.Code[:2])
	}
	return errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(*net.OpError)) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (tx *Tx) native(use func(*pgx.Conn) error) error {
	return tx.conn.Raw(func(conn any) error { return use(conn.(*stdlib.Conn).Conn()) }) //nolint:forcetypeassert // our own driver
}

func (tx *Tx) pipeline(ctx context.Context, query string, rows [][]any, changed []bool) error {
	var batch pgx.Batch
	for i, row := range rows {
		query, row := tx.translate(query, row)
		batch.Queue(query, row...).Exec(func(tag pgconn.CommandTag) error {
			changed[i] = tag.RowsAffected() > 0
			return nil
		})
	}
	return tx.native(func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

const channel = `'agentstep_' || current_schema()`

// Notify tells every listener of at most 7,000 bytes, when the transaction commits.
func (q Queries) Notify(ctx context.Context, message string) error {
	if !q.postgres {
		return nil
	}
	_, err := q.Exec(ctx, `SELECT pg_notify(`+channel+`, ?)`, message)
	return err
}

// Listen passes on messages until the context ends. An empty one says that some may have been missed.
func (db *DB) Listen(ctx context.Context, hear func(message string)) {
	for db.Shared && ctx.Err() == nil {
		_ = db.listen(ctx, hear) // whoever writes meets the same fault, and reports it
		select {
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (db *DB) listen(ctx context.Context, hear func(string)) error {
	config, _ := db.config() // it has opened
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var name string
	if err := conn.QueryRow(ctx, `SELECT `+channel).Scan(&name); err != nil {
		return err
	}
	_, err = conn.Exec(ctx, `LISTEN `+pgx.Identifier{name}.Sanitize())
	for message := (&pgconn.Notification{}); err == nil; message, err = conn.WaitForNotification(ctx) {
		hear(message.Payload)
	}
	return err
}
