// Package database opens tools.db, which the parts of the tools service share.
package database

import (
	"context"
	"embed"
	"io/fs"
	"path/filepath"

	"github.com/agentstep/agentstep/internal/sqlitedb"
)

//go:embed migrations
var migrations embed.FS

// Open creates or opens the database in a folder.
func Open(ctx context.Context, dir string) (*sqlitedb.DB, error) {
	folder, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	return sqlitedb.Open(ctx, filepath.Join(dir, "tools.db"), folder)
}
