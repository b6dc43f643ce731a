package store

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Both updates prove ownership. Only the second touches the state, and so its indexes.
const (
	insertRun = `INSERT INTO runs (id, tenant, flow, state, epoch, owner, last_sequence, plan_digest, request_id, request_digest, summary, parent)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?, nullif(?, '')) ON CONFLICT DO NOTHING`
	insertPlan = `INSERT INTO plans (tenant, digest, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`
	advanceRun = `UPDATE runs SET last_sequence = ?, summary = ? WHERE id = ? AND tenant = ? AND epoch = ? AND last_sequence = ? AND state + 0 = ?`
	settleRun  = `UPDATE runs SET last_sequence = ?1, summary = ?2, state = ?7 WHERE id = ?3 AND tenant = ?4 AND epoch = ?5 AND last_sequence = ?6 AND state + 0 = 2`
)

// Append is one append and who sent it.
type Append struct {
	*runsv1.Append
	Worker string
}

// stretch is consecutive appends of one run, as one.
type stretch struct {
	Append
	summary *runsv1.Run
	events  []*runsv1.Event
	parts   []int // their positions in the commit
	stored  bool
}

func (s *stretch) last() int32 { return s.events[len(s.events)-1].GetSequence() }

func newStretch(a Append, position int) *stretch {
	return &stretch{Append: a, summary: a.GetSummary(), events: slices.Clip(a.GetEvents()), parts: []int{position}}
}

func join(appends []Append) (stretches []*stretch) {
	latest := map[string]*stretch{}
	for i, a := range appends {
		id := a.GetSummary().GetId()
		if s := latest[id]; s != nil && s.GetEpoch() == a.GetEpoch() && s.last()+1 == a.GetEvents()[0].GetSequence() {
			s.summary, s.events, s.parts = a.GetSummary(), append(s.events, a.GetEvents()...), append(s.parts, i)
		} else {
			latest[id] = newStretch(a, i)
			stretches = append(stretches, latest[id])
		}
	}
	return stretches
}

// Commit stores appends in one transaction and returns a receipt for each, in order.
// Each has a summary and at least one event.
func (s *Store) Commit(ctx context.Context, appends []Append) ([]*runsv1.Receipt, error) {
	receipts := make([]*runsv1.Receipt, len(appends))
	for i, a := range appends {
		last := a.GetEvents()[len(a.GetEvents())-1].GetSequence()
		receipts[i] = &runsv1.Receipt{RunId: a.GetSummary().GetId(), Epoch: a.GetEpoch(), Result: &runsv1.Receipt_Committed{Committed: last}}
	}
	return receipts, s.write(ctx, func(w *writer) error {
		stretches := join(appends)
		err := w.apply(ctx, slices.DeleteFunc(slices.Clone(stretches), func(s *stretch) bool { return s.GetCreation() != nil && s.summary.GetParent() != "" }))
		// What is left is a new child, or is stale, or has been sent before in whole or in part.
		for _, left := range stretches {
			for i := 0; i < len(left.parts) && !left.stored && err == nil; i++ {
				err = w.applyAlone(ctx, appends[left.parts[i]], receipts[left.parts[i]])
			}
		}
		return err
	})
}

func (w *writer) apply(ctx context.Context, stretches []*stretch) error {
	statements := []string{insertRun, advanceRun, settleRun}
	var rows [3][][]any
	var whose [3][]*stretch
	for _, s := range stretches {
		run, creation := s.summary, s.GetCreation()
		summary, err := proto.Marshal(run)
		if err != nil {
			return err
		}
		kind, row := 1, []any{int64(s.last()), summary, run.GetId(), s.GetTenant(), int64(s.GetEpoch()), int64(s.events[0].GetSequence() - 1), int64(run.GetState())}
		if creation != nil {
			kind, row = 0, []any{
				run.GetId(), s.GetTenant(), run.GetFlow(), int64(run.GetState()), int64(s.GetEpoch()), s.Worker,
				int64(s.last()), creation.GetPlanDigest(), run.GetRequestId(), creation.GetRequestDigest(), summary, run.GetParent(),
			}
		} else if runstate.Settled(run.GetState()) {
			kind = 2
		}
		rows[kind], whose[kind] = append(rows[kind], row), append(whose[kind], s)
	}
	for kind, statement := range statements {
		changed, err := w.Many(ctx, statement, rows[kind])
		for i := 0; i < len(changed) && err == nil; i++ {
			if s := whose[kind][i]; changed[i] {
				s.stored, err = true, w.add(s.GetTenant(), s.summary, s.events)
			}
		}
		if err != nil {
			return err
		}
	}
	return w.addPlans(ctx, whose[0])
}

const plansLock = "plans"

func (w *writer) addPlans(ctx context.Context, created []*stretch) error {
	var rows [][]any
	seen := map[[2]string]bool{}
	for _, s := range created {
		if key := [2]string{s.GetTenant(), string(s.GetCreation().GetPlanDigest())}; s.stored && !seen[key] {
			seen[key], rows = true, append(rows, []any{s.GetTenant(), s.GetCreation().GetPlanDigest(), s.GetCreation().GetPlan()})
		}
	}
	if rows == nil {
		return nil
	}
	if err := w.LockShared(ctx, plansLock); err != nil {
		return err
	}
	_, err := w.Many(ctx, insertPlan, rows)
	return err
}

// applyAlone amends the receipt, unless the append is stored now or was before.
func (w *writer) applyAlone(ctx context.Context, a Append, receipt *runsv1.Receipt) error {
	run, alone, lost := a.GetSummary(), newStretch(a, 0), &runsv1.Receipt_Lost{Lost: true}
	// A child that was on its way when its parent was cancelled must not outlive it.
	if a.GetCreation() != nil && run.GetParent() != "" {
		parent, err := readHead(ctx, w.Queries, a.GetTenant(), run.GetParent(), " FOR SHARE")
		if errors.Is(err, ErrNotFound) || err == nil && runstate.Ended(parent.Summary.GetState()) {
			receipt.Result = lost
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := w.apply(ctx, []*stretch{alone}); err != nil || alone.stored {
		return err
	}
	head, err := readHead(ctx, w.Queries, a.GetTenant(), run.GetId(), "")
	switch {
	case errors.Is(err, ErrNotFound) && a.GetCreation() != nil:
		earlier, err := findRequest(ctx, w.Queries, a.GetTenant(), run.GetRequestId())
		receipt.Result = &runsv1.Receipt_Duplicate{Duplicate: earlier}
		return err
	case err != nil && !errors.Is(err, ErrNotFound):
		return err
	case head.Epoch != a.GetEpoch() || head.LastSequence < receipt.GetCommitted():
		receipt.Result = lost
	}
	return nil
}
