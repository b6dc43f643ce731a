package replay

import (
	"cmp"
	"fmt"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// Place is one pass of one step.
type Place struct {
	Step       string
	Iterations []int32
}

func (p Place) key() string { return fmt.Sprint(p.Iterations, p.Step) }

// history is a run's events by step. The recording and the replay each have one.
type history struct {
	passes   []*pass
	byPlace  map[string]*pass
	requests map[string]*request // by the id of what is pending
}

func newHistory() *history {
	return &history{byPlace: map[string]*pass{}, requests: map[string]*request{}}
}

// pass is what happened at a Place.
type pass struct {
	Place
	first   *runsv1.Event
	started *runsv1.StepStarted
	prompt  *runsv1.PromptResolved
	ended   *runsv1.StepEnded
	// attempts has the failures and the reply of each round, and notes what the loop said ahead of it.
	attempts map[int32][]*runsv1.Event
	notes    map[int32]string
	asked    []*runsv1.ToolCall // by the latest reply
	calls    []*call
	open     map[int32]*call // by index
	requests []*request
}

// call is a tool call that was sent.
type call struct {
	tool string
	// sent is an object with all that decides what it does.
	sent, identity string
	// results has more than one if it was tried again.
	results []*runsv1.ToolReturned
	played  bool
}

// request is something that was put before a person.
type request struct {
	*runsv1.Pending
	decision *runsv1.Event // nil if there was none
	played   bool
}

// at returns a pass that may be empty.
func (h *history) at(place Place) *pass { return cmp.Or(h.byPlace[place.key()], &pass{Place: place}) }

func (h *history) enter(place Place, event *runsv1.Event) *pass {
	p := h.byPlace[place.key()]
	if p == nil {
		p = &pass{Place: place, first: event, attempts: map[int32][]*runsv1.Event{}, notes: map[int32]string{}, open: map[int32]*call{}}
		h.byPlace[place.key()], h.passes = p, append(h.passes, p)
	}
	return p
}

func (h *history) fold(event *runsv1.Event) {
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_RunStarted, *runsv1.Event_RunEnded, *runsv1.Event_RunLabelled:
	case *runsv1.Event_DecisionRequested:
		h.request(kind.DecisionRequested.GetPending(), event)
	case *runsv1.Event_RunWaiting:
		for _, pending := range kind.RunWaiting.GetPending() {
			h.request(pending, event)
		}
	case *runsv1.Event_RunResumed:
		if asked := h.requests[kind.RunResumed.GetPendingId()]; asked != nil {
			asked.decision = event
		}
	default:
		h.enter(Place{event.GetStep(), event.GetIterations()}, event).fold(event)
	}
}

// request leaves out timers, and what a child waits for, which is in the child's own journal.
func (h *history) request(pending *runsv1.Pending, event *runsv1.Event) {
	if h.requests[pending.GetId()] == nil && pending.GetKind() != runsv1.Pending_KIND_TIMER && pending.GetRun() == "" {
		p, asked := h.enter(placeOf(pending), event), &request{Pending: pending}
		h.requests[pending.GetId()], p.requests = asked, append(p.requests, asked)
	}
}

func placeOf(pending *runsv1.Pending) Place { return Place{pending.GetStep(), pending.GetIterations()} }

func (p *pass) fold(event *runsv1.Event) {
	switch round := event.GetRound(); kind := event.GetKind().(type) {
	case *runsv1.Event_StepStarted:
		p.started = kind.StepStarted
	case *runsv1.Event_PromptResolved:
		p.prompt = kind.PromptResolved
	case *runsv1.Event_ModelInstructed:
		p.notes[round] += kind.ModelInstructed.GetText()
	case *runsv1.Event_ModelFailed:
		p.attempts[round] = append(p.attempts[round], event)
	case *runsv1.Event_ModelReplied:
		p.attempts[round], p.asked = append(p.attempts[round], event), nil
		for _, part := range kind.ModelReplied.GetParts() {
			if part.GetToolCall() != nil {
				p.asked = append(p.asked, part.GetToolCall())
			}
		}
	case *runsv1.Event_ToolCalled:
		if index := kind.ToolCalled.GetIndex(); p.open[index] == nil {
			p.open[index] = p.newCall(kind.ToolCalled)
			p.calls = append(p.calls, p.open[index])
		}
	case *runsv1.Event_ToolReturned:
		if result, c := kind.ToolReturned, p.open[kind.ToolReturned.GetIndex()]; c != nil {
			if c.results = append(c.results, result); !result.GetRetrying() && len(result.GetPending()) == 0 {
				delete(p.open, result.GetIndex())
			}
		}
	case *runsv1.Event_StepEnded:
		p.ended = kind.StepEnded
	}
}

func (p *pass) newCall(called *runsv1.ToolCalled) *call {
	arguments := called.GetArguments()
	if i := int(called.GetIndex()); arguments == "" && i >= 0 && i < len(p.asked) {
		arguments = p.asked[i].GetArguments()
	}
	sent := object(
		"tool", text(called.GetTool()), "connection", text(called.GetConnection()),
		"arguments", arguments, "pinned", exactjson.Member(p.started.GetPinned(), called.GetTool()),
	)
	return &call{tool: called.GetTool(), sent: sent, identity: exactjson.Identity(steady(sent, true))}
}
