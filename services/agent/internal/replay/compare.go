package replay

import (
	"slices"
	"strconv"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Begin takes the plan of the replay, and compares what no event would show.
func (t *Tape) Begin(plan *agentv1.Plan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.is = newOutline(plan)
	ran := map[string]bool{}
	for _, p := range t.recorded.passes {
		if !ran[p.Step] && t.is.steps[p.Step] == nil {
			t.note(Place{Step: p.Step}, "step", "", "", "the flow no longer has this step")
		}
		ran[p.Step] = true
	}
	notShared := func(name string) bool { return !ran[name] || t.was.steps[name] == nil || t.is.steps[name] == nil }
	was, is := slices.DeleteFunc(slices.Clone(t.was.order), notShared), slices.DeleteFunc(slices.Clone(t.is.order), notShared)
	for i := range min(len(was), len(is)) {
		if was[i] != is[i] {
			t.note(Place{Step: is[i]}, "step", "", "", "it now comes before "+strconv.Quote(was[i]))
			break
		}
	}
}

// Observe compares the replay's next event.
func (t *Tape) Observe(event *runsv1.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replayed.fold(event)
	if t.Live && event.GetToolReturned() == nil {
		runstate.Charge(t.report.GetUsage(), t.report.GetCost(), event)
	}
	at := Place{event.GetStep(), event.GetIterations()}
	was, is := t.recorded.at(at), t.replayed.at(at)
	switch {
	case is.first == event && was.first == nil:
		t.note(at, "step", "", "", "the recorded run did not take this step")
	case event.GetDecisionRequested() != nil:
		t.compareRequest(was, event.GetDecisionRequested().GetPending())
	case was.first == nil:
	case event.GetStepStarted() != nil && was.started != nil:
		t.compare(at, "", t.was.start(was), t.is.start(is))
	case event.GetPromptResolved() != nil && !t.Live:
		t.compare(at, "", briefing(was.prompt), briefing(is.prompt))
	case event.GetStepEnded() != nil:
		t.noteUnplayed(was)
		t.compare(at, "", t.was.end(was), t.is.end(is))
	}
}

func briefing(prompt *runsv1.PromptResolved) string {
	if prompt == nil {
		return "{}"
	}
	return pick(prompt, "prompt", "systemPrompt", "tools", "attachments", "provider", "model", "fallbacks")
}

func (t *Tape) noteUnplayed(was *pass) {
	for _, asked := range was.requests {
		if !asked.played && asked.GetKind() != runsv1.Pending_KIND_UNKNOWN_OUTCOME {
			t.note(was.Place, "pending", describeRequest(asked.Pending), "", "the replay did not ask for this decision")
		}
	}
	for _, c := range was.calls {
		if !c.played {
			t.note(was.Place, "call", c.sent, "", "the replay did not make this call")
		}
	}
}

// End compares what the run came to. handled says that it would have started a handler.
func (t *Tape) End(run *runsv1.Run, handled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, was := range t.recorded.passes {
		switch is := t.replayed.at(was.Place); {
		case is.first == nil && t.is.steps[was.Step] != nil:
			t.note(was.Place, "step", "", "", "the replay did not take this step")
		case is.first != nil && is.ended == nil:
			if t.noteUnplayed(was); was.ended != nil {
				t.note(was.Place, "step", "", "", "the replay did not end this step")
			}
		}
	}
	describe := func(run *runsv1.Run, handled bool) string {
		return object("state", text(apijson.ShortName(run.GetState())), "output", run.GetOutput(), "error", describeFailure(run.GetError()), "startsHandler", strconv.FormatBool(handled))
	}
	t.compare(Place{}, "", describe(t.outcome, t.outcome.GetHandler() != ""), describe(run, handled))
}

func describeFailure(failure *runsv1.Failure) string {
	if failure.GetReason() == runstate.ConfidenceNotMet { // its message has a score, which a live model never repeats
		return pick(failure, "reason", "step")
	}
	return pick(failure, "reason", "code", "message", "step")
}

// compareTool notes, once for a tool, if a call of it no longer means what it did.
func (t *Tape) compareTool(at Place, name string) {
	if !t.comparedTools[name] {
		t.comparedTools[name] = true
		t.compare(at, problem.Path("tools").Key(name), t.was.tool(name, at, t.recorded, t.Live), t.is.tool(name, at, t.replayed, t.Live))
	}
}

// outline is a plan, with its steps by name.
type outline struct {
	plan  *agentv1.Plan
	order []string
	steps map[string]*agentv1.Step
}

func newOutline(plan *agentv1.Plan) outline {
	o := outline{plan: plan, steps: map[string]*agentv1.Step{}}
	for _, step := range flowtree.Top(plan.GetFlow()).All() {
		o.order, o.steps[step.GetName()] = append(o.order, step.GetName()), step
	}
	return o
}

func (o outline) start(p *pass) string {
	subject := "items"
	if o.steps[p.Step].GetSwitch() != nil {
		subject = "case"
	}
	return object(subject, p.started.GetSubject(), "workspace", text(p.started.GetWorkspace()), "wait", pick(o.steps[p.Step].GetWait(), "duration", "until"))
}

func (o outline) end(p *pass) string {
	// The end of a step that holds others only repeats theirs, and what a scoring call gives shows in its step's.
	if flowtree.Bodies("", o.steps[p.Step]) != nil || p.ended.GetSignal() != "" {
		return "{}"
	}
	return object("output", p.ended.GetOutput(), "error", describeFailure(p.ended.GetError()))
}

// retries describes how often a step's written calls are tried again.
func (o outline) retries(step string) string {
	settings := pick(o.steps[step].GetTool(), "retries")
	for _, input := range o.steps[step].GetAgent().GetInputs() {
		settings += pick(input.GetTool(), "retries")
	}
	return settings
}

// tool describes what a tool does with its arguments and, unless a live model has read that, how it is offered.
func (o outline) tool(name string, at Place, h *history, live bool) string {
	keys, own := []string{"action", "passAs", "outputFilter", "service", "http"}, o.plan.GetFlow().GetTools()[name]
	if !live {
		keys = append(keys, "description", "parameters", "params")
	}
	if own != nil {
		name = own.GetAction()
	}
	action := o.plan.GetTools()[name]
	if action == nil {
		action = h.at(at).started.GetDiscovered()[name]
	}
	if own == nil && action != nil {
		return pick(action, keys...)
	}
	return new(exactjson.Object).AddAll(pick(own, keys...)).AddAll(object("target", pick(action, keys...))).String()
}
