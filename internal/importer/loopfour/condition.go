package loopfour

import (
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

// branch finds then or else, which stand on the step, in its config, or beside the comparison.
func (s *step) branch(key string) *source.Node {
	for _, holder := range []*source.Node{s.Node, s.Get("config")} {
		if list := holder.Get(key); list.Exists() {
			return list
		}
	}
	return s.Get("config").Get("conditions").Get(key)
}

// target returns the step that a branch names, or nil if that cannot be.
func (w *workflow) target(from *step, id *source.Node) *step {
	switch target := w.byID[id.Text()]; {
	case target == nil:
		id.Fail("no step has the id %.60q", id.Text())
	case target.position <= from.position:
		id.Fail("the step %.60q does not come after this condition, and a flow cannot go back", target.id)
	default:
		return target
	}
	return nil
}

// place nests a step in the one branch that names it, unless that would move it ahead of a step
// that stays in the list, which may be its approval.
func (w *workflow) place(steps []*step) {
	lastInList := 0
	for _, s := range steps {
		if s.nested = len(s.namedBy) == 1 && s.namedBy[0].position >= lastInList; !s.nested {
			lastInList = s.position
		}
		if s.kind == "condition" {
			w.nameTargets(s)
		}
	}
}

func (w *workflow) nameTargets(s *step) {
	for _, key := range []string{"then", "else"} {
		for _, id := range s.branch(key).Items() {
			if target := w.target(s, id); target != nil {
				target.namedBy = append(target.namedBy, s)
			}
		}
	}
}

func (w *workflow) condition(s *step) []native.JSON {
	steps, test := w.test(s, s.Get("config").Need("conditions"))
	way := func(key string) func() []native.JSON {
		return func() []native.JSON { return w.way(s, s.branch(key)) }
	}
	then, otherwise := w.sight.Either(way("then"), way("else"))
	return append(steps, native.If(s.name, test, then, otherwise))
}

// way writes a branch. A step that is not nested in it runs later, at its own place in the list.
func (w *workflow) way(from *step, ids *source.Node) (steps []native.JSON) {
	var later *step
	for _, id := range ids.Items() {
		switch target := w.target(from, id); {
		case target == nil:
		case later != nil && (target.nested || target.position <= later.position):
			id.Fail("%.60q would run before %.60q, which keeps its place in the list; put the steps in the order of this branch", target.id, later.id)
		case target.nested:
			steps = append(steps, w.step(target)...)
		default:
			later, steps = target, append(steps, w.marks.Leave(w.Flow, target.id))
		}
	}
	return steps
}

// test returns a comparison, and the steps that must come before it.
func (w *workflow) test(s *step, n *source.Node) ([]native.JSON, native.Expr) {
	operator := n.Need("operator").OneOf("eq", "ne", "gt", "gte", "lt", "lte", "contains", "startsWith", "endsWith", "exists", "isEmpty", "matches")
	left, right := w.read.Expr(n.Need("left")), w.read.Expr(n.Get("right"))
	if n.Get("right").JSON() == "" && operator != "exists" && operator != "isEmpty" {
		n.Need("right")
	}
	asText := func(value native.Expr) native.Expr { return native.Call("$TEXT", value.Or(native.Empty)) }
	switch operator {
	case "exists":
		return nil, native.Join("!=", left, native.Null)
	case "isEmpty":
		return nil, native.IsBlank(left)
	case "contains":
		return nil, native.Join("in", right, left.Or(native.List()))
	case "startsWith":
		return nil, native.Call("$STARTS_WITH", asText(left), native.Call("$TEXT", right))
	case "endsWith":
		return nil, native.Call("$ENDS_WITH", asText(left), native.Call("$TEXT", right))
	case "matches": // a script, since the pattern is one of JavaScript
		name := w.StepName(s.id + "_matches")
		return []native.JSON{native.Step(name, "script", native.Object("language", "javascript", "code", "return new RegExp(pattern).test(text);",
			"args", native.Object("text", asText(left).Value(), "pattern", right.Value())))}, native.Ref(name)
	case "eq", "ne":
		return nil, native.Join(native.Comparisons[operator], left.Or(native.Null), right.Or(native.Null))
	}
	compare := func(left, right native.Expr) native.Expr {
		return native.Join(native.Comparisons[operator], left, right)
	}
	if right.Constant() == "" { // only the run can tell whether both sides read as numbers
		name := w.StepName(s.id + "_compare")
		asNumbers := native.Transform(w.StepName(s.id+"_as_numbers"), compare(native.Call("$DECIMAL", left), native.Call("$DECIMAL", right)).Mapper())
		asGiven := native.Transform(w.StepName(s.id+"_as_given"), compare(left, right).Mapper())
		return []native.JSON{native.Step(name, "try", native.Object("steps", []native.JSON{asNumbers}, "catch", []native.JSON{asGiven}))}, native.Ref(name)
	}
	// A threshold that was typed in a form is a number, though it is saved as text.
	if number, err := exactjson.Clean(exactjson.Text(right.Constant())); err == nil && exactjson.TypeOf(number) == "number" {
		left, right = native.Call("$DECIMAL", left), native.Literal(number)
	}
	return nil, compare(left, right)
}
