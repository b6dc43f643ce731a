package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// Beat notes that workers are alive, on the database's clock.
func (s *Store) Beat(ctx context.Context, workers []string) error {
	var rows [][]any
	for _, worker := range slices.Sorted(slices.Values(workers)) {
		rows = append(rows, []any{worker})
	}
	return s.db.Write(ctx, func(tx *sqldb.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM workers WHERE seen < `+tx.Now()+` - 3600000`); err != nil {
			return err
		}
		_, err := tx.Many(ctx, `INSERT INTO workers (id, seen) VALUES (?, `+tx.Now()+`) ON CONFLICT (id) DO UPDATE SET seen = excluded.seen`, rows)
		return err
	})
}

// Alive returns the workers that have been seen lately.
func (s *Store) Alive(ctx context.Context, within time.Duration) ([]string, error) {
	return s.db.Texts(ctx, `SELECT id FROM workers WHERE seen > `+s.db.Now()+` - ?`, within.Milliseconds())
}

// Unfinished is a run that has neither ended nor is waiting.
type Unfinished struct {
	Tenant, ID, Owner string
	Epoch, Crashes    int32
}

// Unfinished returns every such run, oldest first, but for those of some owners.
func (s *Store) Unfinished(ctx context.Context, except []string) (runs []Unfinished, err error) {
	args := []any{""}
	for _, owner := range except {
		args = append(args, owner)
	}
	err = s.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var run Unfinished
		err := rows.Scan(&run.Tenant, &run.ID, &run.Owner, &run.Epoch, &run.Crashes)
		runs = append(runs, run)
		return true, err
	}, `SELECT tenant, id, owner, epoch, crashes FROM runs`+s.db.Pick(` INDEXED BY runs_unfinished`, "")+
		` WHERE state <= 2 AND owner NOT IN (?`+strings.Repeat(", ?", len(except))+`) ORDER BY id`, args...)
	return runs, err
}

// MostCrashes is how many owners a run may lose in a row, with nothing done between them.
const MostCrashes = 6

// Pardon clears the count of a worker's runs, since its leaving is no crash.
func (s *Store) Pardon(ctx context.Context, worker string) error {
	_, err := s.db.Change(ctx, `UPDATE runs`+s.db.Pick(` INDEXED BY runs_unfinished`, "")+` SET crashes = 0 WHERE state <= 2 AND owner = ? AND crashes > 0`, worker)
	return err
}

// Adopt gives a run whose owner is gone to another, unless its epoch has moved on. One that
// keeps losing its owner is likely the cause, and fails.
func (s *Store) Adopt(ctx context.Context, tenant, id string, epoch int32, worker string) (seized []Seizure, err error) {
	progress := fmt.Sprintf(`EXISTS (SELECT 1 FROM events WHERE run_id = runs.id AND sequence > crash_sequence AND kind IN (%d, %d, %d))`, stepEnded,
		kindOf(&runsv1.Event{Kind: &runsv1.Event_ModelReplied{ModelReplied: &runsv1.ModelReplied{}}}), kindOf(&runsv1.Event{Kind: &runsv1.Event_ToolReturned{ToolReturned: &runsv1.ToolReturned{}}}))
	err = s.write(ctx, func(w *writer) error {
		var crashes int
		switch err := w.Row(ctx, `UPDATE runs SET crashes = CASE WHEN `+progress+` THEN 1 ELSE crashes + 1 END, crash_sequence = last_sequence
			WHERE id = ? AND tenant = ? AND epoch = ? AND state + 0 <= 2 RETURNING crashes`, id, tenant, epoch).Scan(&crashes); {
		case errors.Is(err, sql.ErrNoRows):
			return nil
		case err != nil:
			return err
		case crashes < MostCrashes:
			seized, err = w.seize(ctx, tenant, id, worker, func(Head) (*runsv1.Event, error) { return nil, nil })
			return err
		}
		seized, err = w.end(ctx, tenant, id, &runsv1.RunEnded{State: runsv1.State_STATE_FAILED, Error: runstate.Failure(runstate.CrashLoop,
			"the process that had this run died %d times at the same point, so the run is the likely cause; a call that was under way may have been made", crashes)})
		return err
	})
	return seized, err
}
