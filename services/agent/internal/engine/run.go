package engine

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
	"github.com/agentstep/agentstep/services/agent/internal/replay"
)

// run is one run under one owner.
type run struct {
	engine               *Engine
	ctx                  context.Context
	log                  *journal.Log
	plan                 *plan.Plan
	result               chan Result
	isHandler, refusable bool
	// tape is set in a replay. It takes the events, and answers for the world.
	tape *replay.Tape
	// oneChild is held by a child run that is under a budget.
	oneChild sync.Mutex

	// mu guards the rest, since branches and items run side by side.
	mu       sync.Mutex
	creation *runsv1.Creation // until the first flush
	unsent   []*runsv1.Event
	// unfinished has the stored events of the steps that had not ended, until each is taken up.
	unfinished map[place][]*runsv1.Event

	// Only fold changes the rest.
	sequence               int32
	summary                *runsv1.Run
	outputs                runstate.Outputs
	started                *runsv1.RunStarted
	input                  *exactjson.Node
	ended                  map[place]*ending
	shown                  map[string]*runsv1.Pending // what it last waited for
	lastGood               *runsv1.Event
	thread                 []utterance
	outputBytes, children  int
	unmetered, childWaited bool
}

// place is one pass of one step.
type place struct{ step, iterations string }

func placeOf(step string, iterations []int32) place {
	var text []byte
	for _, i := range iterations {
		text = strconv.AppendInt(append(text, '.'), int64(i), 10)
	}
	return place{step, string(text)}
}

// ending is how a step ended.
type ending struct {
	output   exactjson.Node
	failure  *runsv1.Failure
	returned bool
}

// drive takes the steps from the first. Those that the journal has ended give their outputs at
// once, so starting and resuming are the same.
func (r *run) drive() error {
	if runstate.Settled(r.summary.GetState()) || r.overdue() {
		return nil
	}
	top := &scope{run: r}
	_, err := top.runSteps(r.plan.Steps)
	var output string
	if err == nil && r.plan.Output != nil {
		output, err = top.resolveValue(r.plan.Output, nil)
	}
	if r.ctx.Err() != nil || r.overdue() {
		return r.ctx.Err()
	}
	if failed, ok := errors.AsType[*failure](err); ok {
		return r.fail(failed.Failure)
	}
	if pending, ok := errors.AsType[waiting](err); ok {
		r.record(&runsv1.Event{Step: pending[0].GetStep(), Kind: &runsv1.Event_RunWaiting{RunWaiting: &runsv1.RunWaiting{Pending: r.show(r.withDeadline(pending))}}})
		return nil
	}
	if err == nil || errors.As(err, new(returning)) {
		r.end(&runsv1.RunEnded{State: runsv1.State_STATE_SUCCEEDED, Output: output})
		return nil
	}
	return err
}

func (r *run) end(ended *runsv1.RunEnded) {
	r.record(&runsv1.Event{Kind: &runsv1.Event_RunEnded{RunEnded: ended}})
}

func (r *run) fold(event *runsv1.Event) {
	r.sequence = event.GetSequence()
	runstate.Summarize(r.summary, event)
	r.outputs.Fold(event)
	r.foldThread(event)
	r.unmetered = r.unmetered || isUnmetered(event)
	r.childWaited = r.childWaited || len(event.GetToolReturned().GetPending()) > 0
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_RunStarted:
		r.started, r.input = kind.RunStarted, &exactjson.Node{JSON: kind.RunStarted.GetInput()}
	case *runsv1.Event_RunWaiting:
		r.shown = map[string]*runsv1.Pending{}
		for _, pending := range kind.RunWaiting.GetPending() {
			r.shown[pending.GetId()] = pending
		}
	case *runsv1.Event_ToolReturned:
		if event.GetRound() > 0 && kind.ToolReturned.GetChildRun() != "" && len(kind.ToolReturned.GetPending()) == 0 {
			r.children++
		}
	case *runsv1.Event_StepEnded:
		ended := kind.StepEnded
		r.ended[placeOf(event.GetStep(), event.GetIterations())] = &ending{exactjson.Node{JSON: ended.GetOutput()}, ended.GetError(), ended.GetReturned()}
		if r.outputBytes += len(ended.GetOutput()); ended.GetError() == nil && ended.GetSignal() == "" {
			r.lastGood = event
		}
	}
}

// replay folds a stored event, and keeps it for its step unless that has ended.
func (r *run) replay(event *runsv1.Event) {
	r.fold(event)
	if at := placeOf(event.GetStep(), event.GetIterations()); event.GetStepEnded() != nil {
		delete(r.unfinished, at)
	} else if event.GetStep() != "" {
		r.unfinished[at] = append(r.unfinished[at], event)
	}
}

// recall returns how a step ended, or else the events that it has so far.
func (r *run) recall(at place) (*ending, []*runsv1.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended[at], r.unfinished[at]
}

// record adds an event to the run. It leaves with the next flush.
func (r *run) record(event *runsv1.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	event.Sequence, event.Time = r.sequence+1, timestamppb.Now()
	if r.tape == nil {
		r.unsent = append(r.unsent, event)
	} else {
		r.tape.Observe(event)
	}
	r.fold(event)
}

// flush sends the recorded events without waiting. It comes before anything slow.
func (r *run) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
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

// pace keeps a run from getting far ahead of the disk, and from going on for ever.
func (r *run) pace() error {
	const commitEvery = 512
	r.mu.Lock()
	passes := len(r.ended)
	r.mu.Unlock()
	switch {
	case passes >= limits.Passes:
		return fail(runstate.LimitExceeded, "the run has taken its limit of %d steps", limits.Passes)
	case passes%commitEvery == commitEvery-1:
		return r.commit()
	default:
		return r.ctx.Err()
	}
}
