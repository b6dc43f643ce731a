package vectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/redact"
	"github.com/agentstep/agentstep/services/tools/internal/action"
)

// postgres keeps each collection in a table of its name.
type postgres struct {
	config   *pgxpool.Config
	redactor *redact.Redactor

	opening sync.Once
	pool    *pgxpool.Pool
	err     error
}

// NewPostgres returns the store at a postgres:// URL. It connects when it is first used.
func NewPostgres(address string) (Store, error) {
	config, err := pgxpool.ParseConfig(address)
	parsed, urlErr := url.Parse(address)
	if err != nil || urlErr != nil || !strings.HasPrefix(parsed.Scheme, "postgres") {
		return nil, errors.New("not a URL such as postgres://user:password@host/database")
	}
	// The driver would fill in a password of this process's own, from PGPASSWORD or .pgpass.
	password, _ := parsed.User.Password()
	config.ConnConfig.Password = cmp.Or(password, parsed.Query().Get("password"))
	config.MinConns, config.MinIdleConns = 0, 0
	return &postgres{config: config, redactor: redact.New("", map[string]string{"password": config.ConnConfig.Password})}, nil
}

func (p *postgres) open() (*pgxpool.Pool, error) {
	p.opening.Do(func() { p.pool, p.err = pgxpool.NewWithConfig(context.Background(), p.config) })
	return p.pool, p.err
}

func (p *postgres) Close() {
	if pool, err := p.open(); err == nil {
		pool.Close()
	}
}

// explain tells the server's refusals from faults after which a statement may have run.
func (p *postgres) explain(err error, collection string) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case refused && refusal.Code == undefinedTable:
		return fmt.Errorf("there is no collection %q", collection)
	case refused:
		return errors.New(p.redactor.Text(strings.TrimSuffix(refusal.Message+": "+refusal.Detail, ": ")))
	case errors.As(err, new(*pgconn.ConnectError)):
		return errors.New("could not connect to the database")
	case errors.Is(err, context.DeadlineExceeded):
		return action.UncertainError{Err: context.DeadlineExceeded}
	default:
		return action.UncertainError{Err: errors.New(p.redactor.Error(err))}
	}
}

const (
	undefinedTable = "42P01"
	mostIndexed    = 2000 // dimensions, in pgvector's HNSW
)

func (p *postgres) Put(ctx context.Context, _ *action.Call, collection, id, vector, fields string) error {
	pool, err := p.open()
	if err != nil {
		return err
	}
	table := pgx.Identifier{collection}.Sanitize()
	// A search reads every row as jsonb, which holds less than json does: no \u0000, for one.
	upsert := `INSERT INTO ` + table + ` (id, embedding, fields) SELECT $1::text, $2::text::vector, $3::text::json WHERE $3::text::jsonb IS NOT NULL
		ON CONFLICT (id) DO UPDATE SET embedding = excluded.embedding, fields = excluded.fields`
	_, err = pool.Exec(ctx, upsert, id, vector, fields)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == undefinedTable {
		size := len(exactjson.Items(vector))
		// Indexes share their names with tables, so theirs have a colon, which no collection's can.
		index := func(column string) string { return pgx.Identifier{collection + ":" + column}.Sanitize() }
		// One transaction, under a lock, since IF NOT EXISTS does not hold against a twin.
		create := fmt.Sprintf(`SELECT pg_advisory_xact_lock(hashtext('agentstep vectors')); CREATE EXTENSION IF NOT EXISTS vector;
			CREATE TABLE IF NOT EXISTS %s (id text CONSTRAINT %s PRIMARY KEY, embedding vector(%d) NOT NULL, fields json NOT NULL);`, table, index("id"), size)
		if size <= mostIndexed {
			create += `CREATE INDEX IF NOT EXISTS ` + index("embedding") + ` ON ` + table + ` USING hnsw (embedding vector_cosine_ops)`
		}
		if _, err = pool.Exec(ctx, create); err == nil {
			_, err = pool.Exec(ctx, upsert, id, vector, fields)
		}
	}
	return p.explain(err, collection)
}

// efSearch is how many candidates pgvector's index gives by default, before any filter.
const efSearch = 40

func (p *postgres) Search(ctx context.Context, _ *action.Call, collection, vector, filter string, limit int) ([]Match, error) {
	pool, err := p.open()
	if err != nil {
		return nil, err
	}
	order := `embedding <=> $1::text::vector`
	if filter != "{}" || limit > efSearch {
		order = `(` + order + `) + 0` // past the index, which would return too few
	}
	rows, _ := pool.Query(ctx, `SELECT to_json(id)::text, to_json(1 - (embedding <=> $1::text::vector))::text, fields::text
		FROM `+pgx.Identifier{collection}.Sanitize()+` WHERE fields::jsonb @> $2::text::jsonb ORDER BY `+order+` LIMIT $3`, vector, filter, limit)
	matches, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Match])
	return matches, p.explain(err, collection)
}
