// Package database opens the tables that the parts of the tools service share.
package database

import (
	"context"
	"embed"
	"errors"
	"io"

	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/tools/internal/blob"
)

//go:embed migrations
var migrations embed.FS

var tables = sqldb.Schema{Name: "tools", Migrations: migrations}

// Open creates or opens the database.
func Open(ctx context.Context, at sqldb.Location) (*sqldb.DB, error) {
	return sqldb.Open(ctx, at, tables)
}

// Move takes a data folder's tables to PostgreSQL, and with them its files, unless those stay in another blob store.
func Move(ctx context.Context, at sqldb.Location, files blob.Store) error {
	names := []string{"entries", "files", "workspace_files", "data_tables", "data_rows", "data_cells", "writes"}
	return sqldb.Move(ctx, at, tables, names, func(from *sqldb.DB, to *sqldb.Tx) error {
		var lastRow int64
		if err := from.Row(ctx, `SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'data_rows'), 1)`).Scan(&lastRow); err != nil {
			return err
		}
		if _, err := to.Exec(ctx, `SELECT setval('data_rows_id_seq', ?), setval('data_tables_id_seq', (SELECT coalesce(max(id), 1) FROM data_tables))`, lastRow); err != nil || files == nil {
			return err
		}
		keys, err := from.Texts(ctx, `SELECT tenant || '/' || id FROM files`)
		for i := 0; i < len(keys) && err == nil; i++ {
			var content io.ReadCloser
			if content, err = files.Get(ctx, keys[i]); err == nil {
				err = errors.Join(blob.Table{Queries: to.Queries}.Put(ctx, keys[i], content, limits.File), content.Close())
			}
		}
		return err
	})
}
