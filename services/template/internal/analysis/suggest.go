package analysis

import (
	"cmp"
	"math"
	"slices"
	"strings"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

const (
	// cursor is a private-use character, which reads as the end of a name.
	cursor          = "\uE000"
	mostSuggestions = 100
)

// Suggest completes the path at the end of a text.
func Suggest(request *templatev1.SuggestRequest) *templatev1.SuggestResponse {
	text := strings.ReplaceAll(request.GetText(), cursor, "")
	if !strings.Contains(text, "{{") {
		text = "{{" + text
	}
	everything := &templatev1.Template{StepsBefore: math.MaxInt32, Inputs: request.GetInputs()}
	s := suggester{walker: newWalker(newShape(request.GetInputSchema(), request.GetInput()), newNames(request.GetSteps()), everything)}
	s.report = func(*expression.Node, bool, func() string) {}
	s.reached = s.complete
	awkward := language.Awkward(slices.Concat(s.steps.inOrder, s.inputs.inOrder))
	for _, closing := range []string{"}}", ")}}", "))}}", "]}}", ":0}}"} {
		var err error
		if s.template, err = language.ParseStart(text+cursor+closing, awkward); err == nil {
			s.parts(s.template.Parts)
			return &s.response
		}
	}
	// The start of a name such as "P&L report" is no expression.
	s.typed = strings.TrimLeft(text[strings.LastIndex(text, "{{")+2:], " ")
	s.response.Replaces = s.typed
	s.offerRoots()
	return &s.response
}

type suggester struct {
	*walker
	typed    string // of the last name or key
	response templatev1.SuggestResponse
}

func (s *suggester) complete(n *expression.Node, parent shape) {
	var isLast bool
	if s.typed, isLast = strings.CutSuffix(n.Text, cursor); !isLast {
		return
	}
	s.response.Replaces = strings.TrimSuffix(s.template.Written(n), cursor)
	if n.Kind == expression.Name {
		s.offerRoots()
		return
	}
	switch of := s.template.Written(n.Args[0]); {
	case of == "steps":
		s.offerNames(of, s.steps)
	case parent.isList():
		s.offer("0", of+"[0]", parent.item())
		s.offer("length", of+".length", newShape(`{"type":"integer"}`, ""))
	case of == "inputs":
		s.offerNames(of, s.inputs)
		fallthrough
	default:
		s.offerKeys(of, parent)
	}
}

func (s *suggester) offerRoots() {
	if len(s.loops) > 0 {
		item := s.loops[len(s.loops)-1].item
		s.offer("this", "this", item)
		s.offerKeys("", item)
		s.offer("@index", "@index", newShape(`{"type":"integer"}`, ""))
	}
	for _, l := range s.loops {
		if l.alias != "" {
			s.offer(l.alias, l.alias, l.item)
		}
	}
	s.offer("input", "input", s.input)
	s.offerNames("inputs", s.inputs)
	s.offerNames("steps", s.steps)
}

func (s *suggester) offerNames(group string, n *names) {
	for i, name := range n.inOrder {
		switch {
		case !expression.IsBare(name) && !expression.IsAwkward(name):
			s.offer(name, spell(group, name), n.shapes[i])
		case strings.HasPrefix(s.response.GetReplaces(), group+"."):
			s.offer(name, group+"."+name, n.shapes[i])
		default:
			s.offer(name, name, n.shapes[i])
		}
	}
}

func (s *suggester) offerKeys(of string, parent shape) {
	for _, key := range parent.keys() {
		if member, _ := parent.member(key); of == "" && expression.IsBare(key) && !expression.IsAwkward(key) {
			s.offer(key, key, member)
		} else {
			s.offer(key, spell(cmp.Or(of, "this"), key), member)
		}
	}
}

func spell(of, key string) string {
	if expression.IsBare(key) {
		return of + "." + key
	}
	return of + "[" + exactjson.Quote(key) + "]"
}

func (s *suggester) offer(name, path string, value shape) {
	if len(s.response.GetSuggestions()) == mostSuggestions || !strings.HasPrefix(strings.ToLower(name), strings.ToLower(s.typed)) {
		return
	}
	suggestion := &templatev1.Suggestion{Path: path, Type: value.kind(), Description: value.keyword("description")}
	if value.example != nil {
		suggestion.Example = problem.Shorten(value.example.JSON, 80)
	}
	s.response.Suggestions = append(s.response.Suggestions, suggestion)
}
