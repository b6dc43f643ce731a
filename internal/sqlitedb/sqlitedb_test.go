package sqlitedb_test

import (
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/sqlitedb"
)

func TestOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my data? 100% #1", "a.db")
	older := fstest.MapFS{"1_a.sql": {Data: []byte("-- +goose Up\nCREATE TABLE a (x); INSERT INTO a VALUES (7);")}}
	newer := fstest.MapFS{"1_a.sql": older["1_a.sql"], "2_b.sql": {Data: []byte("-- +goose Up\nALTER TABLE a ADD y DEFAULT 1;")}}

	db, err := sqlitedb.Open(t.Context(), path, older)
	require.NoError(t, err)
	var synchronous, sum int
	require.NoError(t, db.Writer.QueryRowContext(t.Context(), "PRAGMA synchronous").Scan(&synchronous))
	assert.Equal(t, 2, synchronous, "FULL")
	_, err = sqlitedb.Open(t.Context(), path, older)
	require.ErrorIs(t, err, sqlitedb.ErrInUse)
	require.NoError(t, db.Close())

	db, err = sqlitedb.Open(t.Context(), path, newer)
	require.NoError(t, err)
	require.NoError(t, db.Reader.QueryRowContext(t.Context(), "SELECT x + y FROM a").Scan(&sum))
	assert.Equal(t, 8, sum)
	require.NoError(t, db.Close())

	_, err = sqlitedb.Open(t.Context(), path, older)
	require.ErrorContains(t, err, "upgrade agentstep")
}
