package engine

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// transcript is the fold of an agent step's events. The same events always give the same
// messages, byte for byte, which providers' caches and signatures depend on.
type transcript struct {
	calls // its round is the number of replies so far
	observed

	// fetches are the calls of the step's inputs, which come before the prompt.
	fetches authoredCalls
	prompt  *runsv1.PromptResolved
	output  *plan.Output // nil for a free-text step
	// routes has the provider that answered last at its front.
	routes []*standing
	// reply is the latest reply until it has been dealt with. While it is nil, the model is next.
	reply    *runsv1.ModelReplied
	messages []model.Message
	callIDs  []string // of the open calls
	usedIDs  map[string]bool

	remainders                                   map[string]*remainder // by the token that reads on
	repairs, shownBytes, attached, attachedBytes int
	toldLastRound, unmetered                     bool

	usage       *runsv1.Usage
	cost        *runsv1.Cost
	answeredBy  string
	toolsCalled []*agentv1.ToolUse
	warnings    []string
}

func newTranscript(s *step) transcript {
	return transcript{
		calls: calls{step: s}, fetches: newAuthoredCalls(s), output: s.Agent.Output,
		warnings: slices.Clone(s.started.GetWarnings()), remainders: map[string]*remainder{},
		usedIDs: map[string]bool{}, usage: &runsv1.Usage{}, cost: &runsv1.Cost{Complete: true},
	}
}

func (t *transcript) hasTools() bool    { return len(t.toolbox.Offered) > 0 }
func (t *transcript) nextIsLast() bool  { return t.round+1 == t.Agent.MaxRounds }
func (t *transcript) roundsAreUp() bool { return t.round >= t.Agent.MaxRounds }

func (t *transcript) warn(format string, args ...any) {
	t.warnings = append(t.warnings, fmt.Sprintf(format, args...))
}

func (t *transcript) fold(event *runsv1.Event) {
	runstate.Charge(t.usage, t.cost, event)
	t.unmetered = t.unmetered || isUnmetered(event)
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_PromptResolved:
		t.takePrompt(kind.PromptResolved)
	case *runsv1.Event_ModelInstructed:
		t.reply = nil
		t.say(kind.ModelInstructed.GetText())
		switch kind.ModelInstructed.GetPurpose() {
		case runsv1.ModelInstructed_PURPOSE_REPAIR:
			t.repairs++
			t.warn("the answer of round %d missed the schema and was sent back", t.round)
		case runsv1.ModelInstructed_PURPOSE_LAST_ROUND:
			t.toldLastRound = true
		default:
		}
	case *runsv1.Event_ModelFailed:
		t.noteFailure(kind.ModelFailed)
	case *runsv1.Event_ModelReplied:
		t.hear(kind.ModelReplied, event.GetRound())
	case *runsv1.Event_ToolCalled, *runsv1.Event_ToolReturned, *runsv1.Event_RunResumed, *runsv1.Event_DecisionRequested:
		if t.prompt == nil {
			t.fetches.fold(event)
		} else if t.calls.fold(event); t.unsettled == 0 {
			t.closeRound()
		}
	}
}

func (t *transcript) takePrompt(prompt *runsv1.PromptResolved) {
	t.prompt, t.fetches, t.warnings = prompt, authoredCalls{}, append(t.warnings, prompt.GetWarnings()...)
	if t.examination != nil {
		t.say(t.examination.material())
	}
	t.say(prompt.GetPrompt())
	for _, attachment := range prompt.GetAttachments() {
		t.messages[0].Attachments = append(t.messages[0].Attachments, model.Attachment{Attachment: attachment})
	}
	if unresolved := prompt.GetUnresolved(); len(unresolved) > 0 {
		t.warn("left in the prompt with no value: %s", inBraces(unresolved))
	}
	if prompt.GetOutputSchema() != "" {
		var problems problem.List
		if t.output, problems = plan.CompileOutput(prompt.GetOutputSchema()); problems != nil {
			panic(problems) // it compiled when it was recorded
		}
	}
	for _, name := range append([]string{prompt.GetProvider()}, prompt.GetFallbacks()...) {
		i := slices.IndexFunc(t.Agent.Routes, func(route *plan.Route) bool { return route.ProviderName == name })
		task := *t.Agent.Routes[i].Task
		task.Tools = t.toolbox.Toolset(t.Agent.Routes[i])
		t.routes = append(t.routes, &standing{Route: &plan.Route{Task: &task, Warnings: t.Agent.Routes[i].Warnings}})
	}
}

func (t *transcript) routeIndex(provider string) int {
	return max(0, slices.IndexFunc(t.routes, func(route *standing) bool { return route.ProviderName == provider }))
}

func (t *transcript) noteFailure(attempt *runsv1.ModelFailed) {
	route := t.routes[t.routeIndex(attempt.GetProvider())]
	switch route.lastError = attempt.GetMessage(); {
	case attempt.GetSchemaRefused():
		route.schemaRefused = true
		t.warn("the provider refused the schema, so only the prompt carried it: %s", attempt.GetMessage())
	case attempt.GetPermanent():
		route.failures = mostRetries + 1
	default:
		route.failures++
	}
}

// stayWith keeps the step with the provider that answered, which has its reasoning and its cache.
func (t *transcript) stayWith(provider string) {
	i := t.routeIndex(provider)
	route := t.routes[i]
	if passed := t.routes[0]; i > 0 {
		t.warn("%q answered round %d in place of %q: %s", provider, t.round, passed.ProviderName, cmp.Or(passed.lastError, "it has been failing"))
	}
	t.routes = slices.Insert(slices.Delete(t.routes, i, i+1), 0, route)
	for _, route := range t.routes {
		route.failures, route.lastError = 0, ""
	}
}

// say adds text to what the model is told next. Some chat templates refuse two user
// messages in a row.
func (t *transcript) say(text string) {
	if len(t.messages) == 0 || t.messages[len(t.messages)-1].Reply != nil {
		t.messages = append(t.messages, model.Message{})
	}
	next := &t.messages[len(t.messages)-1]
	if next.Text != "" {
		next.Text += "\n\n"
	}
	next.Text += text
}

func (t *transcript) hear(reply *runsv1.ModelReplied, round int32) {
	t.reply, t.answeredBy, t.callIDs = reply, reply.GetModel(), nil
	for _, warning := range reply.GetWarnings() {
		if !slices.Contains(t.warnings, warning) { // a conversation that is rebuilt gives them again
			t.warnings = append(t.warnings, warning)
		}
	}
	t.messages = append(t.messages, model.Message{Reply: reply})
	t.begin(round)
	t.stayWith(reply.GetProvider())
	for _, part := range reply.GetParts() {
		if asked := part.GetToolCall(); asked != nil {
			t.addAsked(asked)
			t.callIDs, t.usedIDs[asked.GetId()] = append(t.callIDs, asked.GetId()), true
		}
	}
}

var portableID = regexp.MustCompile(`^[\w-]{1,40}$`)

// makeCallIDsUnique replaces ids that are empty or repeat, or that another of the step's
// providers would refuse, before the reply is recorded.
func (t *transcript) makeCallIDsUnique(reply *runsv1.ModelReplied) {
	for i, part := range reply.GetParts() {
		if asked := part.GetToolCall(); asked != nil {
			for n := 0; asked.GetId() == "" || t.usedIDs[asked.GetId()] || len(t.routes) > 1 && !portableID.MatchString(asked.GetId()); n++ {
				asked.Id = fmt.Sprintf("call_r%d_%d_%d", t.round+1, i, n)
			}
			t.usedIDs[asked.GetId()] = true
		}
	}
}
