package store

import (
	"context"
	"database/sql"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Head returns where a run's journal stands.
func (s *Store) Head(ctx context.Context, tenant, id string) (Head, error) {
	return readHead(ctx, s.db.Reader, tenant, id)
}

// FindRequest returns the run that a request id made.
func (s *Store) FindRequest(ctx context.Context, tenant, requestID string) (*runsv1.EarlierRequest, error) {
	return findRequest(ctx, s.db.Reader, tenant, requestID)
}

// Plan returns the plan that a run pinned.
func (s *Store) Plan(ctx context.Context, tenant, id string) (plan []byte, err error) {
	err = s.db.Reader.QueryRowContext(ctx, `SELECT body FROM runs JOIN plans ON plans.tenant = runs.tenant AND digest = plan_digest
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
		head.Summary.GetId(), head.LastSequence, stepEnded, runEnded)
	return outputs.Run(head.Summary), err
}

// Events returns one page of a run's events after a sequence, and whether more follow.
func (s *Store) Events(ctx context.Context, tenant, id string, after, most int32) ([]*runsv1.Event, bool, error) {
	return readPage(ctx, s, most, func() *runsv1.Event { return &runsv1.Event{} },
		`SELECT body FROM events WHERE run_id = ? AND tenant = ? AND sequence > ? ORDER BY sequence`, id, tenant, after)
}

// Filter selects runs. A zero field selects all.
type Filter struct {
	BeforeID string
	Flow     string
	Parent   string
	State    runsv1.State
}

// Summaries returns one page of runs, newest first, and whether more follow.
func (s *Store) Summaries(ctx context.Context, tenant string, filter Filter, most int32) ([]*runsv1.Run, bool, error) {
	query := `SELECT summary FROM runs WHERE tenant = ?1 AND id < coalesce(nullif(?2, ''), '~') AND ?3 IN ('', flow) AND ?4 IN (0, state)`
	args := []any{tenant, filter.BeforeID, filter.Flow, int64(filter.State)}
	if filter.Parent != "" {
		query, args = query+` AND parent = ?5`, append(args, filter.Parent)
	}
	return readPage(ctx, s, most, func() *runsv1.Run { return &runsv1.Run{} }, query+` ORDER BY id DESC`, args...)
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

// Unfinished is a run that has neither ended nor is waiting.
type Unfinished struct {
	Tenant, ID, Owner string
	Epoch             int32
}

// Unfinished returns every such run, oldest first.
func (s *Store) Unfinished(ctx context.Context) (runs []Unfinished, err error) {
	err = s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var run Unfinished
		err := rows.Scan(&run.Tenant, &run.ID, &run.Owner, &run.Epoch)
		runs = append(runs, run)
		return true, err
	}, `SELECT tenant, id, owner, epoch FROM runs INDEXED BY runs_unfinished WHERE state <= 2 ORDER BY id`)
	return runs, err
}
