package engine

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// mostChoices is as many as a person can be asked to read.
const mostChoices = 25

// reading is what became of a person's words for a slot: a value, a choice to make, or a problem.
type reading struct {
	value      string
	candidates []string
	problem    string
}

// says reports whether words only repeat a value that has been taken.
func (r reading) says(slot *plan.Slot, given string) bool {
	return r.value == given || r.value != "" && slot.Picks() && strings.EqualFold(labelsOf(slot, []string{r.value})[0], exactjson.Text(given))
}

var plainWords = map[string]string{"yes": "true", "y": "true", "true": "true", "no": "false", "n": "false", "false": "false"}

// literally takes a reply as the value that was asked for, and reports whether it can be nothing else.
func literally(slot *plan.Slot, choices []string, reply string) (value string, plain bool) {
	words := strings.TrimSpace(exactjson.Text(reply))
	if slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, words) }) {
		return exactjson.Quote(words), true
	}
	if n, err := strconv.Atoi(words); err == nil && n >= 1 && n <= len(choices) && runstate.Numbered(choices) {
		return exactjson.Quote(choices[n-1]), true
	}
	if !exactjson.IsString(reply) {
		return reply, true
	}
	if slot.GetType() == agentv1.Slot_TYPE_BOOLEAN {
		words = cmp.Or(plainWords[strings.ToLower(words)], words)
	}
	if slot.GetType() == agentv1.Slot_TYPE_LIST && !exactjson.IsArray(words) {
		items := strings.Split(words, ",")
		for i, item := range items {
			items[i] = exactjson.Quote(strings.TrimSpace(item))
		}
		return exactjson.Array(items), false
	}
	if typed, err := exactjson.Clean(words); err == nil && plan.JSONType(slot.Slot) != "string" && misfit(slot, typed) == "" {
		return typed, true
	}
	return exactjson.Quote(words), slot.GetType() == agentv1.Slot_TYPE_DATE && misfit(slot, exactjson.Quote(words)) == ""
}

// misfit says what a value should have been, or is empty.
func misfit(slot *plan.Slot, value string) string {
	wanted, found := plan.JSONType(slot.Slot), exactjson.TypeOf(value)
	if _, err := time.Parse(time.DateOnly, exactjson.Text(value)); err != nil && slot.GetType() == agentv1.Slot_TYPE_DATE {
		return "I need a date, such as 2030-01-31."
	}
	if found == wanted && value != `""` || wanted == "integer" && found == "number" && !strings.ContainsAny(value, ".eE") {
		return ""
	}
	return "I need " + map[string]string{
		"string": "some text.", "integer": "a whole number.", "number": "a number.", "boolean": "a yes or a no.", "array": "a list.", "object": "an object.",
	}[wanted]
}

// labelsOf names candidates so that no two that differ are alike.
func labelsOf(slot *plan.Slot, candidates []string) []string {
	labels, count := make([]string, len(candidates)), map[string]int{}
	for i, candidate := range candidates {
		for _, key := range []string{slot.GetLabel(), "label", "name", "title"} {
			labels[i] = cmp.Or(labels[i], exactjson.Member(candidate, key))
		}
		labels[i] = exactjson.Text(cmp.Or(labels[i], candidate))
		count[strings.ToLower(labels[i])]++
	}
	for i, candidate := range candidates {
		if label := labels[i]; count[strings.ToLower(label)] > 1 {
			labels[i] = fmt.Sprintf("%s #%d %s", label, i+1, problem.Shorten(candidate, 200))
		}
	}
	return labels
}

func optionsOf(sc *scope, slot *plan.Slot) ([]string, error) {
	if slot.Choices == nil {
		return nil, nil
	}
	options, err := sc.resolveValue(slot.Choices, nil)
	if err == nil && exactjson.Items(options) == nil {
		err = fail(runstate.InputError, "the slot %q has nothing to pick from: its options are %s", slot.GetName(), problem.Shorten(options, 60))
	}
	return exactjson.Items(options), err
}

func findCandidates(sc *scope, slot *plan.Slot) ([]string, error) {
	found, err := sc.runStep(slot.Finder)
	if err != nil {
		return nil, err
	}
	if slot.Filter != nil {
		found, err = slot.Filter.Apply(found)
	}
	if err != nil || !exactjson.IsArray(found) {
		return nil, fail(runstate.ToolError, "the resolver of %q gave no list; pick one out with outputFilter", slot.GetName())
	}
	return exactjson.Items(found), nil
}

var betweenWords = regexp.MustCompile(`[^\pL\pN.]+`)

// holdsWords counts only whole words, since "paid" is not in "unpaid", nor 2 in 25.
func holdsWords(label, words string) bool {
	spaced := func(text string) string { return betweenWords.ReplaceAllString(" "+strings.ToLower(text)+" ", " ") }
	return strings.Contains(spaced(label), spaced(words))
}

// matching returns the candidate that words name, or else those whose names hold them.
func matching(slot *plan.Slot, candidates []string, words string) (matches []string, exactly bool) {
	for i, label := range labelsOf(slot, candidates) {
		if strings.EqualFold(label, words) {
			return candidates[i : i+1], true
		} else if holdsWords(label, words) {
			matches = append(matches, candidates[i])
		}
	}
	return matches, false
}

// read makes a slot's value of what was given for it. open is the candidates that were on offer.
func read(sc *scope, slot *plan.Slot, given string, open []string) (reading, error) {
	words := exactjson.Text(given)
	if complaint := misfit(slot, given); complaint != "" && (!slot.Picks() || words == "") {
		return reading{problem: complaint, candidates: open}, nil
	} else if !slot.Picks() {
		return reading{value: given}, nil
	}
	matches, _ := matching(slot, open, words)
	var err error
	switch {
	case matches != nil:
	case slot.Finder == nil:
		matches, err = optionsOf(sc, slot)
		var exactly bool
		if matches, exactly = matching(slot, matches, words); !exactly && len(matches) == 1 {
			return reading{candidates: matches}, nil // a part of a name is only a guess
		}
	default:
		matches, err = findCandidates(sc, slot)
		if named, exactly := matching(slot, matches, words); exactly {
			matches = named
		}
	}
	switch quoted := strconv.Quote(problem.Shorten(words, 80)); {
	case len(matches) == 0:
		return reading{problem: "Nothing matches " + quoted + "."}, err
	case len(matches) == 1:
		return reading{value: matches[0]}, nil
	case len(matches) > mostChoices:
		return reading{problem: "Too many match " + quoted + "."}, nil
	default:
		return reading{candidates: matches}, nil
	}
}

func validate(sc *scope, slot *plan.Slot, taken reading) (reading, error) {
	if slot.Check == nil {
		return taken, nil
	}
	holds, err := sc.resolveValue(slot.Check, nil)
	if err != nil || holds == "true" {
		return taken, err
	}
	complaint, err := sc.resolveValue(slot.Complaint, nil)
	return reading{problem: exactjson.Text(complaint)}, err
}
