package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/fileref"
)

const insertMark = `INSERT INTO marks (tenant, mark, run_id) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`

// labelMarks are hashes, since an index takes no long keys.
func labelMarks(labels map[string]string) (marks []string) {
	for key, value := range labels {
		marks = append(marks, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q%q", key, value))))
	}
	return marks
}

func (w *writer) mark(tenant, runID string, marks []string) {
	for _, mark := range marks {
		w.marks = append(w.marks, []any{tenant, mark, runID})
	}
}

// backfillMarks marks the runs of a file from before there were marks.
func backfillMarks(ctx context.Context, tx *sql.Tx) error {
	rows, err := tx.QueryContext(ctx, `SELECT tenant, id, summary, x'' FROM runs UNION ALL SELECT tenant, run_id, x'', body FROM events WHERE instr(body, CAST('file_' AS BLOB))`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var tenant, id string
		var summary, event []byte
		run := &runsv1.Run{}
		err := cmp.Or(rows.Scan(&tenant, &id, &summary, &event), proto.Unmarshal(summary, run))
		for _, mark := range append(labelMarks(run.GetLabels()), fileref.FindAll(event)...) {
			if err == nil {
				_, err = tx.ExecContext(ctx, insertMark, tenant, mark, id)
			}
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}
