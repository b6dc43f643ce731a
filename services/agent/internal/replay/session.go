package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

const (
	mostDifferences     = 1000
	mostDifferenceBytes = 2 << 20
	notRecorded         = "NOT_RECORDED"
)

// ErrLacking ends the context of a replay that needs what the recording lacks.
var ErrLacking = errors.New("the recording lacks what the replay needs")

// Session is one replay of a run and its children.
type Session struct {
	// Live says that models are asked again.
	Live      bool
	recording *Recording
	cancel    context.CancelCauseFunc

	// mu guards the rest, and every Tape of the session.
	mu      sync.Mutex
	report  *agentv1.Replay
	bytes   int
	lacking *runsv1.Failure
}

// NewSession returns a session that calls cancel with ErrLacking to stop the engine.
func (r *Recording) NewSession(live bool, cancel context.CancelCauseFunc) *Session {
	return &Session{Live: live, recording: r, cancel: cancel, report: &agentv1.Replay{Usage: &runsv1.Usage{}, Cost: &runsv1.Cost{Complete: true}}}
}

// Abort stops the replay for a fault, which a parent must not take for its child's failure.
func (s *Session) Abort(fault error) { s.cancel(fault) }

// Tape returns that of the run itself.
func (s *Session) Tape() *Tape { return s.newTape(nil, s.recording.ids[0], s.recording.Plan) }

// Report returns the comparison, given what the replay came to.
func (s *Session) Report(run *runsv1.Run) *agentv1.Replay {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run.Id, run.RequestId = "", ""; s.lacking != nil {
		run.State, run.Error, run.Output, run.Pending = runsv1.State_STATE_FAILED, s.lacking, "", nil
	}
	s.report.Run, s.report.Matches = run, len(s.report.GetDifferences()) == 0
	return s.report
}

// note adds a difference. What follows a stop is only its echo.
func (t *Tape) note(at Place, field problem.Path, recorded, replayed, message string) {
	d := &agentv1.Difference{Within: t.within, Step: at.Step, Iterations: at.Iterations, Field: string(field), Recorded: recorded, Replayed: replayed, Message: message}
	switch count := len(t.report.GetDifferences()); {
	case t.lacking != nil:
	case count > 0 && (t.report.GetOmitted() > 0 || count == mostDifferences || t.bytes+proto.Size(d) > mostDifferenceBytes):
		t.report.Omitted++
	default:
		t.report.Differences, t.bytes = append(t.report.Differences, d), t.bytes+proto.Size(d)
	}
}

func (t *Tape) compare(at Place, field problem.Path, recorded, replayed string) {
	diff(field, steady(recorded, t.Live), steady(replayed, t.Live), t.Live, func(field problem.Path, recorded, replayed string) {
		t.note(at, field, recorded, replayed, "")
	})
}

// lack stops the replay, which wanted something.
func (t *Tape) lack(at Place, field problem.Path, wanted, format string, args ...any) error {
	message := "the recording lacks " + fmt.Sprintf(format, args...)
	if t.note(at, field, "", wanted, message); t.lacking == nil {
		t.lacking = runstate.Failure(notRecorded, "%s", message)
		t.lacking.Step, t.lacking.Iterations = at.Step, at.Iterations
	}
	t.cancel(ErrLacking)
	return ErrLacking
}
