package engine

import (
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// stepper is a step under way. Adding a kind is a type and a case in newStepper.
type stepper interface {
	fold(*runsv1.Event)
	// advance does the next thing and records it, or ends the step. Its error is one of the three
	// below, or else a fault that stops the run's owner.
	advance() error
}

// failure ends a step, and those around it up to a try, with a reason.
type failure struct {
	*runsv1.Failure
	output string
}

func fail(reason, format string, args ...any) *failure {
	return &failure{Failure: runstate.Failure(reason, format, args...)}
}

func (f *failure) Error() string { return f.GetMessage() }

// waiting leaves a step open until there is a decision.
type waiting []*runsv1.Pending

func (waiting) Error() string { return "the step waits" }

// returning ends every step around it, and the run, with an output.
type returning string

func (returning) Error() string { return "the flow has returned" }

// step is one pass of a step of any kind. A single goroutine uses it.
type step struct {
	*plan.Step
	*scope
	stepper stepper // nil until it has started
	began   time.Time
	started *runsv1.StepStarted
	toolbox *plan.Toolbox
	// own is the budget of an agent step.
	own func() allowance
	// ending is what the step adds to its last event.
	ending runsv1.StepEnded
	done   bool
}

// direct is a step that needs nothing of its own events, but for its start.
type direct func() (output string, err error)

type directStep struct {
	*step
	work direct
}

func (directStep) fold(*runsv1.Event) {}

func (d directStep) advance() error {
	output, err := d.work()
	if err == nil {
		d.end(output)
	}
	return err
}

func (s *step) newStepper() stepper {
	switch s.Source.GetKind().(type) {
	case *agentv1.Step_Agent:
		return newAgentStep(s)
	case *agentv1.Step_Approval:
		return &approvalStep{request{step: s}}
	case *agentv1.Step_Wait:
		return &waitStep{request{step: s}}
	case *agentv1.Step_Ask:
		return newAskStep(s)
	case *agentv1.Step_Transform:
		return directStep{s, func() (string, error) { return s.part("mapper") }}
	case *agentv1.Step_Script:
		return directStep{s, s.script}
	case *agentv1.Step_Switch:
		return directStep{s, s.takeCase}
	case *agentv1.Step_For:
		return directStep{s, s.loop}
	case *agentv1.Step_Parallel:
		return directStep{s, s.branches}
	case *agentv1.Step_Try:
		return directStep{s, s.try}
	case *agentv1.Step_Return:
		return directStep{s, s.leave}
	case *agentv1.Step_Raise:
		return directStep{s, s.raise}
	default:
		return newToolStep(s)
	}
}

// runSteps returns the output of the last, or null if there are none.
func (sc *scope) runSteps(steps []*plan.Step) (output string, err error) {
	output = "null"
	for i := 0; i < len(steps) && err == nil; i++ {
		output, err = sc.runStep(steps[i])
	}
	return output, err
}

func (sc *scope) runStep(p *plan.Step) (string, error) {
	at := sc.placeOf(p.Name)
	ended, past := sc.run.recall(at)
	if ended == nil {
		s := &step{Step: p, scope: sc}
		for _, event := range past {
			s.fold(event)
		}
		if err := s.drive(); err != nil {
			return "", err
		}
		ended, _ = sc.run.recall(at)
	}
	switch {
	case ended.failure != nil:
		return "", &failure{Failure: ended.failure}
	case ended.returned:
		return "", returning(ended.output.JSON)
	default:
		return ended.output.JSON, nil
	}
}

func (s *step) drive() error {
	for !s.done {
		var err error
		if s.stepper == nil {
			err = s.start()
		} else {
			err = s.stepper.advance()
		}
		failed, isFailure := errors.AsType[*failure](err)
		returned, isReturn := errors.AsType[returning](err)
		switch {
		case s.run.ctx.Err() != nil: // a call that was cut short by a stop is not the step's failure
			return s.run.ctx.Err()
		case isFailure:
			s.ending.Error = failed.Failure
			s.end(failed.output)
		case isReturn:
			s.ending.Returned = true
			s.end(string(returned))
		case err != nil && !s.playDecision(err):
			return err
		}
	}
	return nil
}

func (s *step) fold(event *runsv1.Event) {
	if started := event.GetStepStarted(); started != nil {
		s.began, s.started, s.toolbox = event.GetTime().AsTime(), started, s.Toolbox(started.GetDiscovered())
		s.stepper = s.newStepper()
	} else if s.done = event.GetStepEnded() != nil; !s.done {
		s.stepper.fold(event)
	}
}

func (s *step) record(round int32, event *runsv1.Event) {
	event.Step, event.Iterations, event.Round = s.Name, s.iterations, round
	s.run.record(event)
	s.fold(event)
}

func (s *step) end(output string) {
	if s.run.tape != nil {
		output = s.run.tape.WithRecordedLatency(s.place(), output)
	}
	s.run.mu.Lock()
	room := limits.StepOutputs - s.run.outputBytes
	s.run.mu.Unlock()
	ended := proto.CloneOf(&s.ending)
	if ended.Output = output; output != "" && len(output) > room {
		ended = &runsv1.StepEnded{Error: runstate.Failure(runstate.LimitExceeded, "the outputs of the steps pass the limit of %d MiB together", limits.StepOutputs>>20)}
	}
	ended.Signal = s.examination.name()
	if failed := ended.GetError(); failed != nil && failed.GetStep() == "" {
		failed.Step, failed.Iterations = s.Name, s.iterations
	}
	s.record(0, &runsv1.Event{Kind: &runsv1.Event_StepEnded{StepEnded: ended}})
}

// position tells this pass of this step from every other in the run.
func (s *step) position() string { return strconv.Itoa(s.Number) + s.key }

// part resolves one of the step's settings. One that is not set gives "".
func (s *step) part(key problem.Path) (string, error) {
	if s.Parts[key] == nil {
		return "", nil
	}
	return s.resolveValue(s.Parts[key], nil)
}

func (s *step) text(key problem.Path) (string, error) {
	value, err := s.part(key)
	return exactjson.Text(value), err
}
