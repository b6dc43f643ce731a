package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/status"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// subject decides what a switch or a for works on. It is recorded, so it is decided once.
func (s *step) subject() (string, error) {
	for i := range s.Source.GetSwitch().GetCases() {
		if holds, err := s.part(problem.Path("cases").Index(i).Key("when")); err != nil || holds == "true" {
			return strconv.Itoa(i), err
		}
	}
	items, err := s.part("in")
	switch {
	case err != nil || items == "":
		return "", err
	case !exactjson.IsArray(items):
		return "", fail(runstate.ExpressionError, "in: expected a list, found %s", problem.Shorten(items, 60))
	case len(exactjson.Items(items)) > limits.Items:
		return "", fail(runstate.LimitExceeded, "in: the list has more than the limit of %d items", limits.Items)
	case s.Accumulator() != "":
		initial, err := s.part("initial")
		if err != nil {
			return "", err
		}
		return withinLimits(exactjson.Array(append([]string{initial}, exactjson.Items(items)...)))
	}
	return items, nil
}

func (s *step) takeCase() (string, error) {
	taken, err := strconv.Atoi(s.started.GetSubject())
	if err != nil {
		taken = len(s.Bodies) - 1
	}
	return s.runSteps(s.Bodies[taken])
}

func (s *step) loop() (string, error) {
	items := exactjson.Items(s.started.GetSubject())
	if s.Accumulator() != "" {
		return s.accumulate(items[0], items[1:])
	}
	each, index := s.Names()
	strandAt := func(i int) strand {
		return strand{s.with([]string{each, items[i], index, strconv.Itoa(i)}, int32(i)), s.Bodies[0]} //nolint:gosec // at most limits.Items
	}
	if err := fanOut(len(items), s.Width(), strandAt); err != nil {
		return "", err
	}
	results := make([]string, len(items))
	for i := range results {
		results[i] = strandAt(i).gather(s.Gathers)
	}
	return withinLimits(exactjson.Array(results))
}

func (s *step) accumulate(value string, items []string) (_ string, err error) {
	each, index := s.Names()
	for i := 0; i < len(items) && err == nil; i++ {
		value, err = s.with([]string{each, items[i], index, strconv.Itoa(i), s.Accumulator(), value}, int32(i)).runSteps(s.Bodies[0])
	}
	return value, err
}

func (s *step) branches() (string, error) {
	if err := fanOut(len(s.Bodies), s.Width(), func(i int) strand { return strand{s.with(nil), s.Bodies[i]} }); err != nil {
		return "", err
	}
	return withinLimits(s.gather(s.Gathers))
}

// withinLimits checks a value that was put together from others, and so is deeper than they are.
func withinLimits(value string) (string, error) {
	if _, err := exactjson.Clean(value); err != nil {
		return "", fail(runstate.LimitExceeded, "its output is %v", err)
	}
	return value, nil
}

func (s *step) try() (string, error) {
	output, err := s.runSteps(s.Bodies[0])
	failed, ok := errors.AsType[*failure](err)
	on := s.Source.GetTry().GetOn()
	if !ok || len(on) > 0 && !slices.ContainsFunc(on, failed.is) {
		return output, err
	}
	caught, err := apijson.Marshal(failed.Failure)
	if err != nil {
		return "", err
	}
	name, _ := s.Names()
	return s.with([]string{name, string(caught)}).runSteps(s.Bodies[1])
}

// is reports whether a word is a failure's reason or code, or the class of its HTTP status.
func (f *failure) is(word string) bool {
	code := f.GetCode()
	return strings.EqualFold(word, f.GetReason()) || strings.EqualFold(word, code) || len(code) == 3 && strings.EqualFold(word, code[:1]+"xx")
}

func (s *step) leave() (string, error) {
	output, err := s.part("")
	return "", cmp.Or(err, error(returning(output)))
}

func (s *step) raise() (string, error) {
	message, err := s.text("message")
	raised := fail(runstate.Raised, "%s", message)
	raised.Code = s.Source.GetRaise().GetCode()
	return "", cmp.Or(err, error(raised))
}

func (s *step) script() (string, error) {
	source := s.Source.GetScript()
	args, err := s.part("args")
	if err != nil {
		return "", err
	}
	variables := &exactjson.Node{JSON: cmp.Or(args, "{}")}
	for sc := s.scope; sc != nil; sc = sc.outer {
		for _, name := range slices.Sorted(maps.Keys(sc.variables)) {
			if strings.Contains(source.GetCode(), name) && variables.At(name) == nil {
				variables.Set(new(exactjson.Object).AddAll(variables.JSON).Add(name, sc.variables[name].JSON).String())
			}
		}
	}
	d := s.dataFor(s.Reads)
	s.run.flush()
	response, err := s.run.engine.scripts.RunScript(s.run.ctx, &toolsv1.RunScriptRequest{
		Language: source.GetLanguage(), Code: source.GetCode(), Input: d.input, Steps: d.steps, Args: variables.JSON, TimeoutMs: source.GetTimeoutMs(),
	})
	if s.ending.Log = response.GetLog(); err != nil || response.GetError() != "" {
		return "", fail(runstate.ScriptError, "%s", cmp.Or(response.GetError(), status.Convert(err).Message()))
	}
	return response.GetOutput(), nil
}
