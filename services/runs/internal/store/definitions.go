package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// Revision returns a number that grows whenever a definition changes.
func (s *Store) Revision(ctx context.Context) (revision int64, err error) {
	err = s.db.Row(ctx, `SELECT coalesce(max(revision), 0) FROM definitions`).Scan(&revision)
	return revision, err
}

// Definitions returns the latest version of each definition and every version of one kind,
// oldest first; or, given a name, only that definition's versions. Of one that is removed,
// it returns only the version that says so.
func (s *Store) Definitions(ctx context.Context, tenant, historyKind, name string) (kept, removed []*runsv1.Definition, err error) {
	err = s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		d, created, isRemoved := &runsv1.Definition{}, int64(0), false
		err := rows.Scan(&d.Kind, &d.Name, &d.Source, &d.Version, &created, &d.Body, &isRemoved)
		if d.CreateTime = timestamppb.New(time.Unix(created, 0)); isRemoved {
			removed = append(removed, d)
		} else {
			kept = append(kept, d)
		}
		return true, err
	}, `SELECT d.kind, d.name, latest.source, d.version, d.create_time, d.body, d.body IS NULL
		FROM (SELECT kind, name, max(version) AS version FROM definitions WHERE tenant = ?1 AND (?3 = '' OR kind = ?2 AND name = ?3) GROUP BY kind, name) AS last
		JOIN definitions AS latest ON latest.tenant = ?1 AND latest.kind = last.kind AND latest.name = last.name AND latest.version = last.version
		JOIN definitions AS d ON d.tenant = ?1 AND d.kind = latest.kind AND d.name = latest.name
			AND (d.version = latest.version OR d.kind = ?2 AND d.body IS NOT NULL AND latest.body IS NOT NULL)
		ORDER BY d.version`, tenant, historyKind, name)
	return kept, removed, err
}

// PutDefinitions adds a version of each definition that differs from its latest, and
// removes each that has no body. It returns them with their versions, without their bodies.
func (s *Store) PutDefinitions(ctx context.Context, tenant, source string, definitions []*runsv1.Definition) ([]*runsv1.Definition, error) {
	stored := make([]*runsv1.Definition, len(definitions))
	return stored, s.db.Write(ctx, func(tx *sqldb.Tx) (err error) {
		err = tx.Lock(ctx, "definitions")
		for i := 0; i < len(definitions) && err == nil; i++ {
			stored[i], err = putDefinition(ctx, tx, tenant, source, definitions[i])
		}
		return err
	})
}

func putDefinition(ctx context.Context, tx *sqldb.Tx, tenant, source string, d *runsv1.Definition) (*runsv1.Definition, error) {
	const own = ` FROM definitions WHERE tenant = ?1 AND kind = ?2 AND name = ?3`
	var body any
	if len(d.GetBody()) > 0 {
		body = d.GetBody()
	}
	var revision, created int64
	var next int32
	var wasRemoved bool
	if err := tx.Row(ctx, `SELECT (SELECT coalesce(max(revision), 0) + 1 FROM definitions), EXISTS (SELECT 1`+own+` AND body IS NULL),
		coalesce((SELECT version + CASE WHEN body IS NULL OR body = ?4 THEN 0 ELSE 1 END`+own+` ORDER BY version DESC LIMIT 1), 1)`,
		tenant, d.GetKind(), d.GetName(), body).Scan(&revision, &wasRemoved, &next); err != nil {
		return nil, err
	}
	// The mark of a removal is no version of its own, so the next takes its number.
	if _, err := tx.Exec(ctx, `DELETE`+own+` AND body IS NULL`, tenant, d.GetKind(), d.GetName()); err != nil {
		return nil, err
	}
	version := cmp.Or(d.GetVersion(), next)
	err := tx.Row(ctx, `INSERT INTO definitions (tenant, kind, name, version, source, body, revision) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
		ON CONFLICT (tenant, kind, name, version) DO UPDATE SET source = ?5, revision = CASE WHEN ?8 THEN ?7 ELSE definitions.revision END
		WHERE definitions.body IS NOT DISTINCT FROM ?6
		RETURNING create_time`, tenant, d.GetKind(), d.GetName(), version, source, body, revision, wasRemoved).Scan(&created)
	if errors.Is(err, sql.ErrNoRows) {
		err = problem.Status(codes.FailedPrecondition, "VERSION_TAKEN", "%s@%d is stored with other content, and a version never changes", d.GetName(), version)
	}
	return &runsv1.Definition{Kind: d.GetKind(), Name: d.GetName(), Source: source, Version: version, CreateTime: timestamppb.New(time.Unix(created, 0))}, err
}
