package store

import (
	"bytes"
	"context"
	"database/sql"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// Revision returns a number that grows whenever a definition changes.
func (s *Store) Revision(ctx context.Context) (revision int64, err error) {
	err = s.db.Reader.QueryRowContext(ctx, `SELECT coalesce(max(revision), 0) FROM definitions`).Scan(&revision)
	return revision, err
}

// Definitions returns the latest version of each definition that has not been removed.
func (s *Store) Definitions(ctx context.Context, tenant string) (definitions []*runsv1.Definition, err error) {
	err = s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		d := &runsv1.Definition{}
		definitions = append(definitions, d)
		return true, rows.Scan(&d.Kind, &d.Name, &d.Source, &d.Body)
	}, `SELECT kind, name, source, body FROM definitions
		WHERE revision IN (SELECT max(revision) FROM definitions WHERE tenant = ? GROUP BY kind, name) AND body IS NOT NULL`, tenant)
	return definitions, err
}

// PutDefinitions adds a version of each definition that differs from its latest. If
// source is set, it removes that source's other definitions.
func (s *Store) PutDefinitions(ctx context.Context, tenant, source string, definitions []*runsv1.Definition) error {
	return s.db.Write(ctx, func(tx *sql.Tx) error {
		// This transaction holds the only writer, so what the reader sees is current.
		stored, err := s.Definitions(ctx, tenant)
		if err != nil {
			return err
		}
		type key struct{ kind, name string }
		left := map[key]*runsv1.Definition{}
		for _, d := range stored {
			left[key{d.GetKind(), d.GetName()}] = d
		}
		changes := map[key]any{}
		for _, d := range definitions {
			k := key{d.GetKind(), d.GetName()}
			if old := left[k]; old == nil || old.GetSource() != source || !bytes.Equal(old.GetBody(), d.GetBody()) {
				changes[k] = d.GetBody()
			}
			delete(left, k)
		}
		for k, d := range left {
			if source != "" && d.GetSource() == source {
				changes[k] = nil
			}
		}
		for k, body := range changes {
			if _, err := tx.ExecContext(ctx, `INSERT INTO definitions (tenant, kind, name, version, source, body)
				SELECT ?1, ?2, ?3, coalesce(max(version), 0) + 1, ?4, ?5 FROM definitions WHERE tenant = ?1 AND kind = ?2 AND name = ?3`,
				tenant, k.kind, k.name, source, body); err != nil {
				return err
			}
		}
		return nil
	})
}
