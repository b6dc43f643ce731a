package sqldb_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

func schemaOf(migrations ...string) sqldb.Schema {
	files := fstest.MapFS{}
	for i, text := range migrations {
		for _, folder := range []string{"sqlite", "postgres"} {
			files[fmt.Sprintf("migrations/%s/%d_a.sql", folder, i+1)] = &fstest.MapFile{Data: []byte("-- +goose Up\n" + text)}
		}
	}
	return sqldb.Schema{Name: "a", Migrations: files}
}

const first = "CREATE TABLE a (x INTEGER PRIMARY KEY); INSERT INTO a VALUES (7);"

func TestMigratesForwardsOnly(t *testing.T) {
	sqldbtest.Each(t, func(t *testing.T, at sqldb.Location) {
		at.Dir = filepath.Join(at.Dir, "my data? 100% #1")
		db, err := sqldb.Open(t.Context(), at, schemaOf(first))
		require.NoError(t, err)
		var durable string
		require.NoError(t, db.Writer.QueryRowContext(t.Context(), db.Pick("PRAGMA synchronous", "SHOW synchronous_commit")).Scan(&durable))
		assert.Equal(t, db.Pick("2", "on"), durable)
		if !db.Shared {
			_, err = sqldb.Open(t.Context(), at, schemaOf(first))
			require.ErrorIs(t, err, sqldb.ErrInUse)
		}
		require.NoError(t, db.Close())

		db, err = sqldb.Open(t.Context(), at, schemaOf(first, "ALTER TABLE a ADD y INTEGER DEFAULT 1;"))
		require.NoError(t, err)
		sums, err := db.Texts(t.Context(), "SELECT x + y FROM a WHERE x = ? AND ? <> ''", 7, "a\x00\xff")
		require.NoError(t, errors.Join(err, db.Close()))
		assert.Equal(t, []string{"8"}, sums)

		_, err = sqldb.Open(t.Context(), at, schemaOf(first))
		require.ErrorContains(t, err, "upgrade agentstep")
	})
}

func TestOneOfManyChangesWins(t *testing.T) {
	sqldbtest.Each(t, func(t *testing.T, at sqldb.Location) {
		db, err := sqldb.Open(t.Context(), at, schemaOf(first))
		require.NoError(t, err)
		defer db.Close()
		var wins atomic.Int32
		var all sync.WaitGroup
		for i := range 200 {
			all.Go(func() {
				won, err := db.Change(t.Context(), "INSERT INTO a VALUES (?) ON CONFLICT DO NOTHING", i%10)
				if assert.NoError(t, err); won {
					wins.Add(1)
				}
			})
		}
		all.Wait()
		assert.EqualValues(t, 9, wins.Load())
	})
}
