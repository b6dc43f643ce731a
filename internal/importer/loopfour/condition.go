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

func (w *workflow) countBranches(s *step) {
	for _, key := range []string{"then", "else"} {
		for _, id := range s.branch(key).Items() {
			if target := w.target(s, id); target != nil {
				target.branches++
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

// way writes a branch. A step that other branches name too runs later, at its own place in the list.
func (w *workflow) way(from *step, ids *source.Node) (steps []native.JSON) {
	var shared *step
	for _, id := range ids.Items() {
		switch target := w.target(from, id); {
		case target == nil:
		case shared != nil && (target.branches == 1 || target.position <= shared.position):
			id.Fail("%.60q would run before %.60q, which several branches share; give each branch a copy of that step", target.id, shared.id)
		case target.branches == 1:
			steps = append(steps, w.step(target)...)
		default:
			shared, steps = target, append(steps, w.marks.Leave(w.Flow, target.id))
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
	// A threshold that was typed in a form is a number, though it is saved as text.
	if number, err := exactjson.Clean(exactjson.Text(right.Constant())); err == nil && exactjson.TypeOf(number) == "number" {
		left, right = native.Call("$DECIMAL", left), native.Literal(number)
	}
	return nil, native.Join(native.Comparisons[operator], left, right)
}
