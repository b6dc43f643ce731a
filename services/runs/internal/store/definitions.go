package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// Revision returns a number that grows whenever a definition changes.
func (s *Store) Revision(ctx context.Context) (revision int64, err error) {
	err = s.db.Reader.QueryRowContext(ctx, `SELECT coalesce(max(revision), 0) FROM definitions`).Scan(&revision)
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
		FROM (SELECT kind, name, max(version) AS version, source, body IS NULL AS removed FROM definitions
			WHERE tenant = ?1 AND (?3 = '' OR kind = ?2 AND name = ?3) GROUP BY kind, name) AS latest
		JOIN definitions AS d ON d.tenant = ?1 AND d.kind = latest.kind AND d.name = latest.name
			AND (d.version = latest.version OR d.kind = ?2 AND d.body IS NOT NULL AND NOT latest.removed)
		ORDER BY d.revision`, tenant, historyKind, name)
	return kept, removed, err
}

// PutDefinitions adds a version of each definition that differs from its latest, and
// removes each that has no body. It returns them with their versions, without their bodies.
func (s *Store) PutDefinitions(ctx context.Context, tenant, source string, definitions []*runsv1.Definition) (stored []*runsv1.Definition, err error) {
	err = s.db.Write(ctx, func(tx *sql.Tx) error {
		for _, d := range definitions {
			var body any
			if len(d.GetBody()) > 0 {
				body = d.GetBody()
			}
			const latest = `FROM definitions WHERE tenant = ?1 AND kind = ?2 AND name = ?3`
			result, created := &runsv1.Definition{Kind: d.GetKind(), Name: d.GetName(), Source: source}, int64(0)
			// Who applied a version is no part of it.
			err := tx.QueryRowContext(ctx, `UPDATE definitions SET source = ?4 WHERE revision = (SELECT max(revision) `+latest+`) AND body IS ?5
				RETURNING version, create_time`, tenant, d.GetKind(), d.GetName(), source, body).Scan(&result.Version, &created)
			if errors.Is(err, sql.ErrNoRows) {
				err = tx.QueryRowContext(ctx, `INSERT INTO definitions (tenant, kind, name, version, source, body)
					SELECT ?1, ?2, ?3, coalesce(max(version), 0) + 1, ?4, ?5 `+latest+`
					RETURNING version, create_time`, tenant, d.GetKind(), d.GetName(), source, body).Scan(&result.Version, &created)
			}
			if err != nil {
				return err
			}
			result.CreateTime, stored = timestamppb.New(time.Unix(created, 0)), append(stored, result)
		}
		return nil
	})
	return stored, err
}
