package store

import (
	"context"
	"database/sql"
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

const (
	insertRun = iota
	insertPlan
	insertEvent
	advanceRun
	settleRun
)

// Both updates prove ownership. Only the second touches the state, and so its index.
var statements = [...]string{
	insertRun: `INSERT INTO runs (id, tenant, flow, state, epoch, owner, last_sequence, plan_digest, request_id, request_digest, summary, parent)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?, nullif(?, '')) ON CONFLICT DO NOTHING`,
	insertPlan:  `INSERT INTO plans (tenant, digest, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`,
	insertEvent: `INSERT INTO events (tenant, run_id, sequence, kind, body) VALUES (?, ?, ?, ?, ?)`,
	advanceRun: `UPDATE runs SET last_sequence = ?1, summary = ?2
		WHERE id = ?3 AND tenant = ?4 AND epoch = ?5 AND last_sequence = ?6 AND state = ?7`,
	settleRun: `UPDATE runs SET last_sequence = ?1, summary = ?2, state = ?7
		WHERE id = ?3 AND tenant = ?4 AND epoch = ?5 AND last_sequence = ?6 AND state = 2`,
}

// Append is one append and who sent it.
type Append struct {
	*runsv1.Append
	Tenant, Worker string
}

// Commit stores appends in one transaction and returns a receipt for each, in order.
// Each has a summary and at least one event.
func (s *Store) Commit(ctx context.Context, appends []Append) ([]*runsv1.Receipt, error) {
	receipts := make([]*runsv1.Receipt, len(appends))
	err := s.write(ctx, func(w *writer) (err error) {
		for i, a := range appends {
			if receipts[i], err = w.append(ctx, a); err != nil {
				return err
			}
		}
		return nil
	})
	return receipts, err
}

// writer is one transaction.
type writer struct {
	store     *Store
	tx        *sql.Tx
	bound     [len(statements)]*sql.Stmt
	buffer    []byte
	addedJobs bool
}

func (s *Store) write(ctx context.Context, change func(*writer) error) error {
	w := &writer{store: s}
	err := s.db.Write(ctx, func(tx *sql.Tx) error {
		w.tx = tx
		return change(w)
	})
	for i := 0; i < len(s.jobsChanged) && w.addedJobs; i++ {
		select {
		case s.jobsChanged[i] <- struct{}{}:
		default:
		}
	}
	return err
}

func (w *writer) exec(ctx context.Context, statement int, args ...any) (changed bool, err error) {
	if w.bound[statement] == nil {
		w.bound[statement] = w.tx.StmtContext(ctx, w.store.prepared[statement])
	}
	result, err := w.bound[statement].ExecContext(ctx, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// encode returns bytes that are valid until its next call.
func (w *writer) encode(message proto.Message) (encoded []byte, err error) {
	w.buffer, err = proto.MarshalOptions{}.MarshalAppend(w.buffer[:0], message)
	return w.buffer, err
}

func (w *writer) append(ctx context.Context, a Append) (*runsv1.Receipt, error) {
	run, events := a.GetSummary(), a.GetEvents()
	before, last := events[0].GetSequence()-1, events[len(events)-1].GetSequence()
	receipt := &runsv1.Receipt{RunId: run.GetId(), Epoch: a.GetEpoch(), Result: &runsv1.Receipt_Committed{Committed: last}}
	summary, err := w.encode(run)
	if err != nil {
		return nil, err
	}
	var accepted bool
	if creation := a.GetCreation(); creation != nil {
		// A child that was on its way when its parent was cancelled must not outlive it.
		if run.GetParent() != "" {
			if parent, err := readHead(ctx, w.tx, a.Tenant, run.GetParent()); errors.Is(err, ErrNotFound) || err == nil && runstate.Ended(parent.Summary.GetState()) {
				receipt.Result = &runsv1.Receipt_Lost{Lost: true}
				return receipt, nil
			} else if err != nil {
				return nil, err
			}
		}
		accepted, err = w.exec(ctx, insertRun, run.GetId(), a.Tenant, run.GetFlow(), int64(run.GetState()), a.GetEpoch(), a.Worker,
			last, creation.GetPlanDigest(), run.GetRequestId(), creation.GetRequestDigest(), summary, run.GetParent())
		if accepted {
			_, err = w.exec(ctx, insertPlan, a.Tenant, creation.GetPlanDigest(), creation.GetPlan())
		}
	} else {
		update := advanceRun
		if runstate.Settled(run.GetState()) {
			update = settleRun
		}
		accepted, err = w.exec(ctx, update, last, summary, run.GetId(), a.Tenant, a.GetEpoch(), before, int64(run.GetState()))
	}
	if err != nil {
		return nil, err
	}
	if !accepted {
		return receipt, w.explainRefusal(ctx, a, receipt)
	}
	for _, event := range events {
		if err := w.insertEvent(ctx, a.Tenant, run.GetId(), event); err != nil {
			return nil, err
		}
	}
	return receipt, w.addJobs(ctx, a.Tenant, run, last)
}

// explainRefusal amends the receipt, unless the append is a resend of what is stored.
func (w *writer) explainRefusal(ctx context.Context, a Append, receipt *runsv1.Receipt) error {
	head, err := readHead(ctx, w.tx, a.Tenant, receipt.GetRunId())
	switch {
	case errors.Is(err, ErrNotFound) && a.GetCreation() != nil:
		earlier, err := findRequest(ctx, w.tx, a.Tenant, a.GetSummary().GetRequestId())
		receipt.Result = &runsv1.Receipt_Duplicate{Duplicate: earlier}
		return err
	case err != nil && !errors.Is(err, ErrNotFound):
		return err
	case head.Epoch != a.GetEpoch() || head.LastSequence < receipt.GetCommitted():
		receipt.Result = &runsv1.Receipt_Lost{Lost: true}
	}
	return nil
}

func (w *writer) insertEvent(ctx context.Context, tenant, runID string, event *runsv1.Event) error {
	body, err := w.encode(event)
	if err != nil {
		return err
	}
	_, err = w.exec(ctx, insertEvent, tenant, runID, event.GetSequence(), kindOf(event), body)
	return err
}

func kindOf(event *runsv1.Event) protoreflect.FieldNumber {
	message := event.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().Get(0)); field != nil {
		return field.Number()
	}
	return 0
}
