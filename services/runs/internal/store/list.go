package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// Summaries returns one page of runs, newest first, and whether more follow.
func (s *Store) Summaries(ctx context.Context, tenant string, filter *runsv1.ListRunsRequest, most int32) ([]*runsv1.Run, bool, error) {
	// Ids start with their time.
	idAt := func(at *timestamppb.Timestamp, otherwise string) string {
		if at == nil {
			return otherwise
		}
		ms := min(max(0, at.AsTime().UnixMilli()), 1<<48-1)
		return fmt.Sprintf("%08x-%04x", ms>>16, ms&0xffff)
	}
	args := []any{tenant, idAt(filter.GetStartTime(), ""), min(idAt(filter.GetEndTime(), "~"), cmp.Or(filter.GetPageToken(), "~"))}
	arg := func(value string) string {
		args = append(args, value)
		return fmt.Sprint("?", len(args))
	}
	where, page := `runs.tenant = ?1 AND id >= ?2 AND id < ?3`, fmt.Sprint(` DESC LIMIT `, most+1)
	if filter.GetFlow() != "" {
		where += ` AND flow = ` + arg(filter.GetFlow())
	}
	marks, state := labelMarks(filter.GetLabels()), filter.GetState()
	if state != 0 && (marks != nil || filter.GetParent() != "") {
		where += fmt.Sprint(` AND state + 0 = `, int(state))
	}
	var query string
	for i, mark := range marks {
		if i > 0 || filter.GetParent() != "" {
			where += ` AND EXISTS (SELECT 1 FROM marks WHERE tenant = ?1 AND run_id = id AND mark = ` + arg(mark) + `)`
		}
	}
	switch {
	case filter.GetParent() != "":
		query = `SELECT summary FROM runs WHERE ` + where + ` AND parent = ` + arg(filter.GetParent()) + ` ORDER BY id` + page
	case marks != nil:
		query = `SELECT summary FROM marks m CROSS JOIN runs WHERE m.tenant = ?1 AND m.mark = ` + arg(marks[0]) +
			` AND m.run_id >= ?2 AND m.run_id < ?3 AND id = m.run_id AND ` + where + ` ORDER BY m.run_id` + page
	default:
		// A run enters the indexes only as it settles, by its state, which keeps writing cheap.
		var parts []string
		for one := runsv1.State_STATE_RUNNING; one <= runsv1.State_STATE_CANCELLED; one++ {
			index, within := "runs_by_state", fmt.Sprint(`state > 2 AND state = `, int(one))
			if one == runsv1.State_STATE_RUNNING {
				index, within = "runs_unfinished", `state <= 2`
			} else if filter.GetFlow() != "" {
				index = "runs_by_flow"
			}
			if state == 0 || max(state, runsv1.State_STATE_RUNNING) == one {
				parts = append(parts, fmt.Sprintf(`SELECT id FROM (SELECT id FROM runs%s WHERE %s AND %s ORDER BY id%s) p`, s.db.Pick(" INDEXED BY "+index, ""), within, where, page))
			}
		}
		query = `SELECT summary FROM runs WHERE id IN (` + strings.Join(parts, ` UNION ALL `) + ` ORDER BY id` + page + `) ORDER BY id DESC`
	}
	return readPage(ctx, s, most, func() *runsv1.Run { return &runsv1.Run{} }, query, args...)
}
