package engine

import (
	"errors"
	"slices"
	"time"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/replay"
)

// Here is each place where a run meets the world, and a replay its tape instead.

func (s *step) place() replay.Place { return replay.Place{Step: s.Name, Iterations: s.iterations} }

func (r *run) playsReplies() bool { return r.tape != nil && !r.tape.Live }

func (a *agentStep) playRound() error {
	events, cause, err := a.run.tape.Round(a.place(), a.round+1)
	for _, event := range events {
		a.record(event.GetRound(), event)
	}
	if cause != nil {
		return &failure{Failure: cause}
	}
	return err
}

// playCall does its work at once, so that the calls of a round are compared in their order.
func (cs *calls) playCall(c *call) func() *runsv1.ToolReturned {
	result, tape, err := cs.run.tape.Result(cs.place(), c.index, c.retries, c.isChild())
	if err != nil {
		result = &runsv1.ToolReturned{Outcome: failed, Error: err.Error()}
	} else if tape != nil {
		child := cs.newChildCall(c)
		child.tape = tape
		result = filtered(cs.run.runChild(child), c.tool)
	}
	return func() *runsv1.ToolReturned { return result }
}

// playDecision reports whether it could give a step that waits a recorded decision.
func (s *step) playDecision(err error) bool {
	pending, waits := errors.AsType[waiting](err)
	if !waits || s.run.tape == nil {
		return false
	}
	resumed := s.run.tape.Decision(s.place(), pending)
	if resumed != nil {
		s.record(0, &runsv1.Event{Kind: &runsv1.Event_RunResumed{RunResumed: resumed}})
	}
	return resumed != nil
}

// playTimer ends a wait at once, unless the recorded run never got past it.
func (w *waitStep) playTimer() error {
	ended := w.run.tape.Ended(w.place())
	switch _, began := w.run.tape.Began(w.place()); {
	case ended.GetOutput() != "":
		w.end(ended.GetOutput())
	case began && ended == nil:
		return waiting{w.pending}
	default:
		w.endNow()
	}
	return nil
}

// readingTime is when an ask's reader is told that it is.
func (a *askStep) readingTime() time.Time {
	if a.run.tape != nil {
		if began, ok := a.run.tape.Began(replay.Place{Step: a.Name, Iterations: slices.Concat(a.iterations, []int32{a.turn(), 0})}); ok {
			return began
		}
	}
	return time.Now()
}

// recordedStrands returns how many strands the recorded run began, which timing decided if one failed.
func recordedStrands(count int, strandAt func(int) strand) (begun int, replaying bool) {
	if count == 0 || strandAt(0).run.tape == nil {
		return 0, false
	}
	for begun = count; begun > 0; begun-- {
		if s := strandAt(begun - 1); len(s.steps) > 0 {
			if _, began := s.run.tape.Began(replay.Place{Step: s.steps[0].Name, Iterations: s.iterations}); began {
				break
			}
		}
	}
	return begun, true
}

func (s *step) pickConnections(request *toolsv1.MapConnectionsRequest) (*toolsv1.MapConnectionsResponse, error) {
	tape := s.run.tape
	if tape == nil {
		return s.run.engine.tools.MapConnections(s.run.ctx, request)
	}
	if cause := tape.EarlyFailure(s.place(), runstate.ConnectionNotFound); cause != nil && tape.Started(s.place()) == nil {
		return nil, &failure{Failure: cause}
	}
	return &toolsv1.MapConnectionsResponse{Connections: tape.Connections(s.place(), request)}, nil
}

func (s *step) findTools(started *runsv1.StepStarted) (*toolsv1.DiscoverToolsResponse, error) {
	tape := s.run.tape
	if tape == nil {
		return s.run.engine.tools.DiscoverTools(s.run.ctx, &toolsv1.DiscoverToolsRequest{Connections: started.GetConnections(), Patterns: s.Patterns})
	}
	if cause := tape.EarlyFailure(s.place(), runstate.ToolError); cause != nil && tape.Started(s.place()) == nil {
		return nil, &failure{Failure: cause}
	}
	recorded, err := tape.Discovery(s.place(), s.Patterns)
	started.Warnings = recorded.GetWarnings()
	return &toolsv1.DiscoverToolsResponse{Tools: recorded.GetDiscovered()}, err
}

func (s *step) importFile(request *toolsv1.ImportFileRequest) (*toolsv1.File, error) {
	tape := s.run.tape
	if tape == nil {
		return s.run.engine.files.ImportFile(s.run.ctx, request)
	}
	if cause := tape.EarlyFailure(s.place(), runstate.DocumentError); cause != nil {
		return nil, &failure{Failure: cause}
	}
	return tape.Import(s.place(), request)
}
