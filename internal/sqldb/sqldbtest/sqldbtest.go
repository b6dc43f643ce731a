// Package sqldbtest gives tests an empty database of each kind.
package sqldbtest

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/sqldb"
)

// Server returns the URL of the PostgreSQL that tests may use, or skips the test.
func Server(t testing.TB) string {
	url := os.Getenv("AGENTSTEP_TEST_POSTGRES")
	if url == "" {
		t.Skip("needs PostgreSQL: make test-deps")
	}
	return url
}

// Postgres returns the URL of a new schema there.
func Postgres(t testing.TB) string {
	conn, err := pgx.Connect(t.Context(), Server(t))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	schema := "t" + strings.ToLower(rand.Text())
	_, err = conn.Exec(t.Context(), "CREATE SCHEMA "+schema)
	require.NoError(t, err)
	return Server(t) + "?search_path=" + schema
}

// Each runs a test on SQLite and on PostgreSQL.
func Each(t *testing.T, test func(*testing.T, sqldb.Location)) {
	t.Run("SQLite", func(t *testing.T) { test(t, sqldb.Location{Dir: t.TempDir()}) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, sqldb.Location{Dir: t.TempDir(), URL: Postgres(t)}) })
}
