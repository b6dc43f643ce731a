package engine

import (
	"cmp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// askStep asks one question at a time, and takes in whatever each reply holds.
type askStep struct {
	request
	filled *runsv1.SlotsFilled
	// heard says that the latest reply, or at first the conversation so far, has been taken in.
	heard      bool
	askedSlots map[string]bool
}

func newAskStep(s *step) *askStep {
	return &askStep{request: request{step: s}, filled: &runsv1.SlotsFilled{}, askedSlots: map[string]bool{}}
}

func (a *askStep) fold(event *runsv1.Event) {
	a.request.fold(event)
	if filled := event.GetSlotsFilled(); filled != nil {
		a.filled, a.heard = filled, true
	} else if requested := event.GetDecisionRequested(); requested != nil {
		a.heard, a.askedSlots[requested.GetPending().GetSlot()] = false, true
	}
}

func (a *askStep) advance() error {
	switch refusal := refusalIn(a.decision); {
	case a.pending != nil && a.decision == nil:
		return waiting{a.pending}
	case refusal != nil:
		return &failure{Failure: refusal}
	case !a.heard:
		return a.hear()
	}
	var output exactjson.Object
	for _, slot := range a.Ask.Slots {
		name := slot.GetName()
		value := exactjson.Member(a.filled.GetValues(), name)
		if value == "" && (!slot.GetOptional() || a.filled.GetProblems()[name] != "" || exactjson.Member(a.filled.GetCandidates(), name) != "") {
			return a.question(slot)
		}
		output.Add(name, cmp.Or(value, "null"))
	}
	a.end(output.String())
	return nil
}

// seeing returns the scope of a slot's templates.
func (a *askStep) seeing(values, value string, iterations ...int32) *scope {
	return a.with([]string{plan.SlotsSoFar, cmp.Or(values, "{}"), plan.SlotValue, cmp.Or(value, "null")}, iterations...)
}

func (a *askStep) question(slot *plan.Slot) (err error) {
	if a.asked == limits.Questions {
		return fail(runstate.LimitExceeded, "the step has asked its limit of %d questions", limits.Questions)
	}
	sc, candidates := a.seeing(a.withDefaults(a.filled.GetValues()), ""), exactjson.Items(exactjson.Member(a.filled.GetCandidates(), slot.GetName()))
	question := "Please give " + cmp.Or(strings.TrimSuffix(slot.GetDescription(), "."), slot.GetName()) + "."
	if candidates != nil {
		question = "Which one do you mean?"
	} else {
		if slot.Asks != nil {
			question, err = sc.resolveValue(slot.Asks, nil)
		}
		options, optionsErr := optionsOf(sc, slot)
		if err := cmp.Or(err, optionsErr); err != nil {
			return err
		} else if len(options) <= mostChoices {
			candidates = options
		}
	}
	var names []string
	for _, each := range a.Ask.Slots {
		names = append(names, exactjson.Quote(each.GetName()))
	}
	bySlot := `{"propertyNames":{"enum":` + exactjson.Array(names) + `}}`
	if slot.GetType() == agentv1.Slot_TYPE_OBJECT {
		bySlot = "" // an object is then the value itself
	}
	return a.open(&runsv1.Pending{
		Kind: runsv1.Pending_KIND_QUESTION, Slot: slot.GetName(), Choices: labelsOf(slot, candidates), Schema: bySlot,
		Message: strings.TrimSpace(a.filled.GetProblems()[slot.GetName()] + " " + exactjson.Text(question)),
	}, "expiresIn", plan.After)
}

// offered returns what the person has given for each slot, as an object.
func (a *askStep) offered() (string, error) {
	reply := a.decision.GetValue()
	if exactjson.IsObject(reply) && a.pending.GetSchema() != "" {
		return reply, nil
	}
	if i := slices.IndexFunc(a.Ask.Slots, func(slot *plan.Slot) bool { return slot.GetName() == a.pending.GetSlot() }); i >= 0 {
		if value, plain := literally(a.Ask.Slots[i], a.pending.GetChoices(), reply); plain || a.Ask.Reader == nil {
			return new(exactjson.Object).Add(a.pending.GetSlot(), value).String(), nil
		}
	}
	whole, own := a.run.conversation()
	if own == "" || a.Ask.Reader == nil {
		return "{}", nil
	}
	output, err := a.seeing("", exactjson.Quote(readerNote(whole, a.pending.GetSlot(), a.readingTime())), a.turn(), 0).runStep(a.Ask.Reader)
	return exactjson.Member(output, "structured"), err
}

func (a *askStep) turn() int32 { return int32(a.asked) } //nolint:gosec // at most limits.Questions

// hear checks each value that was offered, in the slots' order, and records where that leaves them.
func (a *askStep) hear() error {
	offered, err := a.offered()
	if err != nil {
		return err
	}
	var values, candidates, kept exactjson.Object
	problems, changed := map[string]string{}, map[string]bool{}
	for i, slot := range a.Ask.Slots {
		name := slot.GetName()
		had := reading{exactjson.Member(a.filled.GetValues(), name), exactjson.Items(exactjson.Member(a.filled.GetCandidates(), name)), a.filled.GetProblems()[name]}
		now, given, open := had, exactjson.Member(offered, name), had.candidates
		isNew := given != "" && given != "null" && (!slot.GetAlwaysAsk() || a.askedSlots[name]) && !had.says(slot, given)
		if !isNew {
			given, open = exactjson.Member(a.filled.GetGiven(), name), nil
		}
		switch soFar := a.withDefaults(values.String()); {
		case slices.ContainsFunc(slot.After, func(earlier string) bool { return exactjson.Member(soFar, earlier) == "" }):
			now = reading{} // it is read once those have values
		case isNew || given != "" && slices.ContainsFunc(slot.After, func(earlier string) bool { return changed[earlier] }):
			if now, err = read(a.seeing(soFar, given, a.turn(), int32(i+1)), slot, given, open); err == nil && now.value != "" {
				now, err = validate(a.seeing(soFar, now.value), slot, now)
			}
		case name == a.pending.GetSlot() && slot.GetOptional():
			now, given = reading{}, ""
		case name == a.pending.GetSlot():
			now.problem = "That does not answer the question."
		}
		if changed[name] = now.value != had.value; err != nil {
			return err
		}
		if now.value != "" {
			values.Add(name, now.value)
		} else if now.candidates != nil {
			candidates.Add(name, exactjson.Array(now.candidates))
		}
		if given != "" {
			kept.Add(name, given)
		}
		if now.problem != "" {
			problems[name] = now.problem
		}
	}
	a.record(0, &runsv1.Event{Kind: &runsv1.Event_SlotsFilled{SlotsFilled: &runsv1.SlotsFilled{
		Values: values.String(), Candidates: candidates.String(), Given: kept.String(), Problems: problems,
	}}})
	return nil
}

// withDefaults adds null for each optional slot that has no value.
func (a *askStep) withDefaults(values string) string {
	var defaults exactjson.Object
	for _, slot := range a.Ask.Slots {
		if slot.GetOptional() {
			defaults.Add(slot.GetName(), "null")
		}
	}
	return exactjson.Overlay(cmp.Or(values, "{}"), defaults.String())
}
