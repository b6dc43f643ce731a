package store

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Decide sees a run as it is, and may refuse to have it seized, or give an event to add.
type Decide func(Head) (*runsv1.Event, error)

// Seize starts a new epoch under a new owner, which fences the old one. It returns the head before.
func (s *Store) Seize(ctx context.Context, tenant, id, owner string, decide Decide) (before Head, err error) {
	err = s.write(ctx, func(w *writer) error {
		before, err = w.seize(ctx, tenant, id, owner, decide)
		return err
	})
	return before, err
}

// EndTree adds a last event to a run and to all below it that have not ended, all or none.
// It returns the heads before of those that it ended.
func (s *Store) EndTree(ctx context.Context, tenant, id string, last func() *runsv1.Event) (ended []Head, err error) {
	err = s.write(ctx, func(w *writer) error {
		if _, err := readHead(ctx, w.tx, tenant, id); err != nil {
			return err
		}
		var ids string
		if err := w.tx.QueryRowContext(ctx, `WITH RECURSIVE tree (id) AS (SELECT ? UNION ALL SELECT runs.id FROM tree JOIN runs ON parent = tree.id)
			SELECT coalesce(group_concat(id, ' '), '') FROM tree JOIN runs USING (id) WHERE state <= 3`, id).Scan(&ids); err != nil {
			return err
		}
		for id := range strings.FieldsSeq(ids) {
			before, err := w.seize(ctx, tenant, id, "", func(Head) (*runsv1.Event, error) { return last(), nil })
			if err != nil {
				return err
			}
			ended = append(ended, before)
		}
		return nil
	})
	return ended, err
}

func (w *writer) seize(ctx context.Context, tenant, id, owner string, decide Decide) (Head, error) {
	before, err := readHead(ctx, w.tx, tenant, id)
	if err != nil {
		return before, err
	}
	event, err := decide(before)
	if err != nil {
		return before, err
	}
	run, last := proto.CloneOf(before.Summary), before.LastSequence
	if event != nil {
		last++
		event.Sequence = last
		runstate.Summarize(run, event)
		if err := w.insertEvent(ctx, tenant, id, event); err != nil {
			return before, err
		}
	}
	if runstate.FirstToExpire(before.Summary) != nil {
		_, err = w.tx.ExecContext(ctx, `DELETE FROM jobs WHERE id = ?`, id)
	}
	if err := cmp.Or(err, w.addJobs(ctx, tenant, run, last)); err != nil {
		return before, err
	}
	summary, err := w.encode(run)
	if err == nil {
		_, err = w.tx.ExecContext(ctx, `UPDATE runs SET epoch = epoch + 1, owner = ?, state = ?, last_sequence = ?, summary = ? WHERE id = ?`,
			owner, int64(run.GetState()), last, summary, id)
	}
	return before, err
}
