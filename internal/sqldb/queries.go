package sqldb

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Queries runs queries on a database or in a transaction.
type Queries struct {
	on interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	}
	postgres bool
}

// Pick returns the SQL for this database, where the two differ.
func (q Queries) Pick(sqlite, postgres string) string {
	if q.postgres {
		return postgres
	}
	return sqlite
}

// Now is the database's clock, in milliseconds since 1970.
func (q Queries) Now() string {
	return q.Pick(`CAST(unixepoch('subsec') * 1000 AS INTEGER)`, `CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)`)
}

// translate also mends text that PostgreSQL would refuse, which could only be a name.
func (q Queries) translate(query string, args []any) (string, []any) {
	if !q.postgres {
		return query, args
	}
	for i, arg := range args {
		if text, ok := arg.(string); ok && (strings.Contains(text, "\x00") || !utf8.ValidString(text)) {
			args[i] = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
		}
	}
	pieces := strings.Split(query, "?")
	for i := 1; i < len(pieces); i++ {
		if pieces[i] == "" || pieces[i][0] < '0' || pieces[i][0] > '9' {
			pieces[i] = strconv.Itoa(i) + pieces[i]
		}
	}
	return strings.Join(pieces, "$"), args
}

// Exec reports whether it changed a row.
func (q Queries) Exec(ctx context.Context, query string, args ...any) (changed bool, err error) {
	query, args = q.translate(query, args)
	return changedBy(q.on.ExecContext(ctx, query, args...))
}

func changedBy(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// Row returns the first row of a query.
func (q Queries) Row(ctx context.Context, query string, args ...any) *sql.Row {
	query, args = q.translate(query, args)
	return q.on.QueryRowContext(ctx, query, args...)
}

// Each calls scan for every row of a query, until it returns false.
func (q Queries) Each(ctx context.Context, scan func(*sql.Rows) (more bool, err error), query string, args ...any) error {
	query, args = q.translate(query, args)
	rows, err := q.on.QueryContext(ctx, query, args...)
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

// Texts returns a query's one column.
func (q Queries) Texts(ctx context.Context, query string, args ...any) (texts []string, err error) {
	err = q.Each(ctx, func(rows *sql.Rows) (bool, error) {
		texts = append(texts, "")
		return true, rows.Scan(&texts[len(texts)-1])
	}, query, args...)
	return texts, err
}
