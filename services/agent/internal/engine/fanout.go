package engine

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// strand is one item of a loop, or one branch.
type strand struct {
	*scope
	steps []*plan.Step
}

// past reports whether the journal has anything of the strand, and whether it failed or returned.
func (s strand) past() (begun, stopped bool) {
	for _, step := range s.steps {
		ended, events := s.run.recall(s.placeOf(step.Name))
		if ended == nil || ended.failure != nil || ended.returned {
			return begun || ended != nil || events != nil, ended != nil
		}
		begun = true
	}
	return begun, false
}

// fanOut runs strands in order, some at a time. One that waits keeps its turn. Once one has failed
// or returned, those under way finish and no more start, after a restart too.
func fanOut(count, width int, strandAt func(int) strand) error {
	var stopped atomic.Bool
	certain := width
	for i := 0; i < count && i < certain+width; i++ {
		if begun, stops := strandAt(i).past(); begun {
			certain = max(certain, i+1)
			stopped.Store(stopped.Load() || stops)
		}
	}
	var next atomic.Int64
	errs := make([]error, count)
	takeTurns := func() {
		for i := int(next.Add(1) - 1); i < count && (i < certain || !stopped.Load()); i = int(next.Add(1) - 1) {
			s := strandAt(i)
			s.crowded = s.crowded || width > 1
			errs[i] = work.Guard(func() error {
				_, err := s.runSteps(s.steps)
				return err
			})
			if errors.As(errs[i], new(waiting)) {
				return
			} else if errs[i] != nil {
				stopped.Store(true)
			}
		}
	}
	var others sync.WaitGroup
	spawn := others.Go
	// A replay takes them in turn, so that it is the same every time.
	if begun, replaying := recordedStrands(count, strandAt); replaying {
		certain, spawn = max(certain, begun), func(do func()) { do() }
	}
	for range min(width, count) - 1 {
		spawn(takeTurns)
	}
	takeTurns()
	others.Wait()
	return gravest(errs)
}

// gravest picks what the strands' outcomes make of their step. Among equals, the first counts.
func gravest(errs []error) error {
	var failed, returned error
	var pending, unknowns waiting
	for _, err := range errs {
		waits, isWaiting := errors.AsType[waiting](err)
		switch {
		case err == nil:
		case isWaiting:
			pending = append(pending, waits...)
		case errors.As(err, new(*failure)):
			failed = cmp.Or(failed, err)
		case errors.As(err, new(returning)):
			returned = cmp.Or(returned, err)
		default:
			return err
		}
	}
	for _, one := range pending {
		if one.GetKind() == runsv1.Pending_KIND_UNKNOWN_OUTCOME {
			unknowns = append(unknowns, one)
		}
	}
	switch ended := cmp.Or(failed, returned); {
	case ended == nil && pending != nil:
		return pending
	case unknowns != nil: // the end of the step would hide a write that may have been made
		return unknowns
	default:
		return ended
	}
}
