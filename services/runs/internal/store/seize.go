package store

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Decide sees a run as it is, and may refuse to have it seized, or give an event to add.
type Decide func(Head) (*runsv1.Event, error)

// Seizure is a change of a run's owner, which its old owner, its new one and its watchers must hear of.
type Seizure struct {
	Tenant, RunID, From, To string
	// Epoch is the one that has ended.
	Epoch int32
}

// Seize starts a new epoch under a new owner, which fences the old one.
func (s *Store) Seize(ctx context.Context, tenant, id, owner string, decide Decide) (seized []Seizure, err error) {
	err = s.write(ctx, func(w *writer) error {
		seized, err = w.seize(ctx, tenant, id, owner, decide)
		return err
	})
	return seized, err
}

// ErrLeaveAlone is how a Decide declines, with no fault.
var ErrLeaveAlone = errors.New("leave the run as it is")

// End adds a last event to a run and to all below it that have not ended, all or none.
func (s *Store) End(ctx context.Context, tenant, id string, ended *runsv1.RunEnded) (seized []Seizure, err error) {
	err = s.write(ctx, func(w *writer) error {
		seized, err = w.end(ctx, tenant, id, ended)
		return err
	})
	return seized, err
}

// end locks a run before it looks for children, so that it misses none that is being created.
func (w *writer) end(ctx context.Context, tenant, id string, ended *runsv1.RunEnded) ([]Seizure, error) {
	seized, err := w.seize(ctx, tenant, id, "", func(head Head) (*runsv1.Event, error) {
		if runstate.Ended(head.Summary.GetState()) {
			return nil, ErrLeaveAlone
		}
		return &runsv1.Event{Time: timestamppb.Now(), Kind: &runsv1.Event_RunEnded{RunEnded: ended}}, nil
	})
	if err != nil {
		return nil, err
	}
	children, err := w.Texts(ctx, `SELECT id FROM runs WHERE parent = ? AND state + 0 <> 4`, id)
	for i := 0; i < len(children) && err == nil; i++ {
		var below []Seizure
		below, err = w.end(ctx, tenant, children[i], ended)
		seized = append(seized, below...)
	}
	return seized, err
}

func (w *writer) seize(ctx context.Context, tenant, id, owner string, decide Decide) ([]Seizure, error) {
	before, err := readHead(ctx, w.Queries, tenant, id, " FOR UPDATE")
	if err != nil {
		return nil, err
	}
	event, err := decide(before)
	if errors.Is(err, ErrLeaveAlone) {
		return nil, nil
	}
	run, last := proto.CloneOf(before.Summary), before.LastSequence
	if err == nil && event != nil {
		last++
		event.Sequence = last
		runstate.Summarize(run, event)
		err = cmp.Or(w.forget(ctx, tenant, before.Summary, run), w.add(tenant, run, []*runsv1.Event{event}))
	}
	// A child's decision is its root's, passed down, and nobody gives an expiry.
	if resumed := event.GetRunResumed(); err == nil && resumed != nil && run.GetParent() == "" && resumed.GetDecision() != runsv1.Decision_DECISION_EXPIRE {
		err = audit(ctx, w.Tx, tenant, &runsv1.AuditEntry{By: resumed.GetBy(), Run: id, PendingId: resumed.GetPendingId(), Decision: resumed.GetDecision()})
	}
	summary, encodeErr := proto.Marshal(run)
	if err := cmp.Or(err, encodeErr); err != nil {
		return nil, err
	}
	if _, err := w.Exec(ctx, `UPDATE runs SET epoch = epoch + 1, owner = ?, state = ?, last_sequence = ?, summary = ? WHERE id = ?`,
		owner, int64(run.GetState()), last, summary, id); err != nil {
		return nil, err
	}
	seized := Seizure{tenant, id, before.Owner, owner, before.Epoch}
	return []Seizure{seized}, w.store.publish(ctx, w.Queries, News{Seizures: []Seizure{seized}})
}

// forget drops the timer and the labels that a run no longer has.
func (w *writer) forget(ctx context.Context, tenant string, before, after *runsv1.Run) (err error) {
	if runstate.FirstToExpire(before) != nil {
		err = w.store.queue.drop(ctx, w.Tx, before.GetId())
	}
	for _, mark := range labelMarks(before.GetLabels()) {
		if err == nil && !maps.Equal(before.GetLabels(), after.GetLabels()) {
			_, err = w.Exec(ctx, `DELETE FROM marks WHERE tenant = ? AND mark = ? AND run_id = ?`, tenant, mark, before.GetId())
		}
	}
	return err
}
