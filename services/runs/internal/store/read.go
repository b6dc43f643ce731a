package store

import (
	"context"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Head returns where a run's journal stands.
func (s *Store) Head(ctx context.Context, tenant, id string) (Head, error) {
	return readHead(ctx, s.db.Queries, tenant, id, "")
}

// FindRequest returns the run that a request id made.
func (s *Store) FindRequest(ctx context.Context, tenant, requestID string) (*runsv1.EarlierRequest, error) {
	return findRequest(ctx, s.db.Queries, tenant, requestID)
}

// Plan returns the plan that a run pinned.
func (s *Store) Plan(ctx context.Context, tenant, id string) (plan []byte, err error) {
	err = s.db.Row(ctx, `SELECT body FROM runs JOIN plans ON plans.tenant = runs.tenant AND digest = plan_digest
		WHERE id = ? AND runs.tenant = ?`, id, tenant).Scan(&plan)
	return plan, orNotFound(err)
}

var (
	stepEnded = kindOf(&runsv1.Event{Kind: &runsv1.Event_StepEnded{StepEnded: &runsv1.StepEnded{}}})
	runEnded  = kindOf(&runsv1.Event{Kind: &runsv1.Event_RunEnded{RunEnded: &runsv1.RunEnded{}}})
)

// Run returns the whole run as of a head.
func (s *Store) Run(ctx context.Context, head Head) (*runsv1.Run, error) {
	var outputs runstate.Outputs
	err := s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		event := &runsv1.Event{}
		_, err := scanMessage(rows, event)
		outputs.Fold(event)
		return true, err
	}, `SELECT body FROM events WHERE run_id = ? AND sequence <= ? AND kind IN (?, ?) ORDER BY sequence`,
		head.Summary.GetId(), head.LastSequence, int64(stepEnded), int64(runEnded))
	return outputs.Run(head.Summary), err
}

// Events returns one page of a run's events after a sequence, and whether more follow.
func (s *Store) Events(ctx context.Context, tenant, id string, after, most int32) ([]*runsv1.Event, bool, error) {
	const page = ` FROM events WHERE run_id = ? AND tenant = ? AND sequence > ? ORDER BY sequence LIMIT ?`
	// PostgreSQL sends every row that is asked for, so it is asked for few more than fit.
	sized := fmt.Sprintf(`SELECT body FROM (SELECT sequence, body, sum(length(body)) OVER (ORDER BY sequence ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes %s) e
		WHERE coalesce(bytes, 0) <= %d ORDER BY sequence`, page, limits.Page)
	return readPage(ctx, s, most, func() *runsv1.Event { return &runsv1.Event{} }, s.db.Pick(`SELECT body`+page, sized), id, tenant, after, most+1)
}

// readPage reads messages until it has the most asked for or the next would overfill the page.
func readPage[M proto.Message](ctx context.Context, s *Store, most int32, blank func() M, query string, args ...any) (page []M, more bool, err error) {
	bytes := 0
	err = s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		message := blank()
		size, err := scanMessage(rows, message)
		bytes += size
		if more = len(page) == int(most) || len(page) > 0 && bytes > limits.Page; !more {
			page = append(page, message)
		}
		return !more, err
	}, query, args...)
	return page, more, err
}

func scanMessage(rows *sql.Rows, message proto.Message) (size int, err error) {
	var body sql.RawBytes
	if err := rows.Scan(&body); err != nil {
		return 0, err
	}
	return len(body), proto.Unmarshal(body, message)
}
