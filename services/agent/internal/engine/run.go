package engine

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// run is one run under one owner. A single goroutine uses it.
type run struct {
	engine *Engine
	ctx    context.Context
	log    *journal.Log
	plan   *plan.Plan
	result chan Result

	creation *runsv1.Creation // until the first flush
	unsent   []*runsv1.Event

	// Only fold changes the rest.
	sequence    int32
	summary     *runsv1.Run
	outputs     runstate.Outputs
	started     *runsv1.RunStarted
	input       *exactjson.Node
	readable    map[string]string // step outputs by name
	outputBytes int
	unmetered   bool
	stepsEnded  int
	children    int
	current     stepper // nil between steps
	failure     *runsv1.Failure
}

// stepper is a step under way. Adding a kind is a file and a case in newStepper.
type stepper interface {
	fold(*runsv1.Event)
	// advance does the next thing and records it. A failed step is a *failure.
	advance() error
}

// step is what every kind of step knows.
type step struct {
	*plan.Step
	run     *run
	index   int
	began   time.Time
	started *runsv1.StepStarted
	toolbox *plan.Toolbox
	// own is the budget of an agent step.
	own func() allowance
}

func (r *run) newStepper(event *runsv1.Event) stepper {
	s := &step{Step: r.plan.Steps[r.stepsEnded], run: r, index: r.stepsEnded, began: event.GetTime().AsTime(), started: event.GetStepStarted()}
	s.toolbox = s.Toolbox(s.started.GetDiscovered())
	if s.Agent != nil {
		return newAgentStep(s)
	}
	return newToolStep(s)
}

// failure is an error that ends a step, and so its run, with a reason.
type failure struct {
	*runsv1.Failure
	output string
}

func fail(reason, format string, args ...any) *failure {
	return &failure{Failure: runstate.Failure(reason, format, args...)}
}

func (f *failure) Error() string { return f.GetMessage() }

func (r *run) drive() error {
	for !runstate.Settled(r.summary.GetState()) {
		var err error
		switch {
		case r.ctx.Err() != nil:
			return r.ctx.Err()
		case r.failure != nil:
			r.end("", r.failure)
		case r.current != nil:
			err = r.current.advance()
		case r.stepsEnded < len(r.plan.Steps):
			err = r.startStep(r.plan.Steps[r.stepsEnded])
		default:
			err = r.finish()
		}
		// A call that was cut short by a stop is not the step's failure.
		if failed, ok := errors.AsType[*failure](err); err != nil && (!ok || r.ctx.Err() != nil) {
			return err
		} else if ok && r.stepsEnded < len(r.plan.Steps) {
			r.endStep(failed.output, failed.Failure)
		} else if ok {
			r.end("", failed.Failure)
		}
	}
	return nil
}

func (r *run) fold(event *runsv1.Event) {
	r.sequence = event.GetSequence()
	runstate.Summarize(r.summary, event)
	r.outputs.Fold(event)
	r.unmetered = r.unmetered || isUnmetered(event)
	if r.plan == nil {
		return
	}
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_RunStarted:
		r.started, r.input = kind.RunStarted, &exactjson.Node{JSON: kind.RunStarted.GetInput()}
	case *runsv1.Event_StepStarted:
		r.current = r.newStepper(event)
	case *runsv1.Event_StepEnded:
		r.readable[event.GetStep()] = kind.StepEnded.GetOutput()
		r.outputBytes += len(kind.StepEnded.GetOutput())
		r.current, r.failure = nil, kind.StepEnded.GetError()
		r.stepsEnded++
	default:
		if r.current != nil {
			r.current.fold(event)
		}
	}
}

// record adds an event to the run. It leaves with the next flush.
func (r *run) record(event *runsv1.Event) {
	event.Sequence, event.Time = r.sequence+1, timestamppb.Now()
	r.unsent = append(r.unsent, event)
	r.fold(event)
}

func (s *step) record(round int32, event *runsv1.Event) {
	event.Step, event.Round = s.Name, round
	s.run.record(event)
}

// flush sends the recorded events without waiting. It comes before anything slow.
func (r *run) flush() {
	if len(r.unsent) > 0 {
		r.log.Append(&runsv1.Append{Summary: proto.CloneOf(r.summary), Events: r.unsent, Creation: r.creation})
		r.unsent, r.creation = nil, nil
	}
}

// commit returns nil once every recorded event is on disk.
func (r *run) commit() error {
	r.flush()
	return r.log.Sync()
}

func (r *run) endStep(output string, failed *runsv1.Failure) {
	if r.outputBytes+len(output) > limits.StepOutputs {
		output, failed = "", runstate.Failure(runstate.LimitExceeded, "the outputs of the steps pass the limit of %d MiB together", limits.StepOutputs>>20)
	}
	name := r.plan.Steps[r.stepsEnded].Name
	if failed != nil {
		failed.Step = name
	}
	r.record(&runsv1.Event{Step: name, Kind: &runsv1.Event_StepEnded{StepEnded: &runsv1.StepEnded{Output: output, Error: failed}}})
}

func (r *run) finish() (err error) {
	var output string
	if r.plan.Output != nil {
		if output, err = r.resolveValue(r.plan.Output, nil); err != nil {
			return err
		}
	}
	r.end(output, nil)
	return nil
}

func (r *run) end(output string, failed *runsv1.Failure) {
	ended := &runsv1.RunEnded{State: runsv1.State_STATE_SUCCEEDED, Output: output, Error: failed}
	if failed != nil {
		ended.State = runsv1.State_STATE_FAILED
	}
	r.record(&runsv1.Event{Kind: &runsv1.Event_RunEnded{RunEnded: ended}})
}
