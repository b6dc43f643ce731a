package blob

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io"
	"io/fs"

	"github.com/agentstep/agentstep/internal/sqldb"
)

// Table keeps blobs in PostgreSQL, where every replica finds them.
type Table struct{ sqldb.Queries }

// Put implements Store.
func (t Table) Put(ctx context.Context, key string, from io.Reader, size int64) error {
	content, err := io.ReadAll(io.LimitReader(from, size))
	if err == nil {
		_, err = t.Exec(ctx, `INSERT INTO blobs (key, content) VALUES (?, ?) ON CONFLICT DO NOTHING`, key, content)
	}
	return err
}

// Get implements Store.
func (t Table) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	var content []byte
	err := t.Row(ctx, `SELECT content FROM blobs WHERE key = ?`, key).Scan(&content)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(content)), err
}

// Delete implements Store.
func (t Table) Delete(ctx context.Context, key string) error {
	_, err := t.Exec(ctx, `DELETE FROM blobs WHERE key = ?`, key)
	return err
}
