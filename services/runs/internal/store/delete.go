package store

import "context"

const tree = `WITH RECURSIVE tree (id) AS (SELECT id FROM runs WHERE id = ?1 UNION ALL SELECT runs.id FROM tree JOIN runs ON parent = tree.id) `

// Belongings returns the ids of a run and of all below it, and the files that no other run names.
func (s *Store) Belongings(ctx context.Context, tenant, id string) (runs, files []string, err error) {
	if runs, err = s.db.Texts(ctx, tree+`SELECT id FROM tree`, id); err != nil {
		return nil, nil, err
	}
	files, err = s.db.Texts(ctx, tree+`SELECT DISTINCT mark FROM tree CROSS JOIN marks own WHERE run_id = tree.id AND mark LIKE 'file%'
		AND NOT EXISTS (SELECT 1 FROM marks WHERE tenant = ?2 AND mark = own.mark AND run_id NOT IN (SELECT id FROM tree))`, id, tenant)
	return runs, files, err
}

// Delete removes runs, and the plans that no other has.
func (s *Store) Delete(ctx context.Context, tenant string, runs []string) error {
	return s.write(ctx, func(w *writer) error {
		var ids, plans [][]any
		for _, id := range runs {
			var digest []byte
			if err := w.Row(ctx, `DELETE FROM runs WHERE id = ? AND tenant = ? RETURNING plan_digest`, id, tenant).Scan(&digest); err != nil {
				return orNotFound(err)
			}
			ids, plans = append(ids, []any{id}), append(plans, []any{tenant, digest})
		}
		for _, table := range []string{"events", "marks"} {
			if _, err := w.Many(ctx, `DELETE FROM `+table+` WHERE run_id = ?`, ids); err != nil {
				return err
			}
		}
		if err := w.Lock(ctx, plansLock); err != nil {
			return err
		}
		_, err := w.Many(ctx, `DELETE FROM plans WHERE tenant = ?1 AND digest = ?2 AND NOT EXISTS (SELECT 1 FROM runs WHERE plan_digest = ?2 AND tenant || '' = ?1)`, plans)
		return err
	})
}

// Tenants returns those that have definitions, or runs which have settled.
func (s *Store) Tenants(ctx context.Context) ([]string, error) {
	const next = `SELECT min(tenant) FROM runs WHERE state > 2`
	return s.db.Texts(ctx, `WITH RECURSIVE found (name) AS (`+next+` UNION ALL SELECT (`+next+` AND tenant > name) FROM found WHERE name IS NOT NULL)
		SELECT name FROM found WHERE name IS NOT NULL UNION SELECT tenant FROM definitions`)
}
