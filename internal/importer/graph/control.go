package graph

import (
	"cmp"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

// loop returns a for step, with further settings as keys and values in turn.
func (p *plan) loop(name string, over native.Expr, body []native.JSON, settings ...any) native.JSON {
	settings = append([]any{"each", p.Variable("item"), "index", p.Variable("index"), "in", over.Mapper()}, settings...)
	return native.Step(name, "for", native.Object(append(settings, "steps", body)...))
}

func (p *plan) body(name string, input *source.Node, variables ...string) (steps []native.JSON, last string) {
	p.within(func() { steps, last = p.steps(input.Need("do"), name+"_do") }, variables...)
	if input.Get("do").JSON() == "[]" {
		input.Get("do").Fail("needs a step")
	}
	return steps, last
}

// each returns what one of a loop's steps gave for each item of a list of passes.
func (p *plan) each(passes native.Expr, step string) native.Expr {
	pass := p.Variable("pass")
	return native.Call("$MAP", passes, native.Lambda(pass, native.Ref(pass).At(step)))
}

func concurrency(input *source.Node) int { return input.Get("concurrency").Int(1, 100, 0) }

func (p *plan) mapItems(name string, input *source.Node) shaped {
	over, loop := p.read.Expr(input.Need("over")), p.StepName(name+"_each")
	body, last := p.body(name, input, "item", "index")
	return shaped{[]native.JSON{p.loop(loop, over, body, "concurrency", concurrency(input))}, []any{
		"count", native.Ref(loop).At("length").Mapper(), "results", p.each(native.Ref(loop), last).Mapper(),
	}}
}

func (p *plan) reduce(name string, input *source.Node) shaped {
	over, initial, loop := p.read.Expr(input.Need("over")), p.read.Expr(input.Get("initial")), p.StepName(name+"_each")
	body, _ := p.body(name, input, "item", "index", "accumulator")
	return shaped{[]native.JSON{p.loop(loop, over, body, "initial", initial.Mapper(), "accumulator", p.Variable("accumulator"))}, []any{
		"count", native.Call("$LENGTH", over).Mapper(), "result", native.Ref(loop).Mapper(),
	}}
}

func (p *plan) filter(name string, input *source.Node) shaped {
	over, loop := p.read.Expr(input.Need("over")), p.StepName(name+"_each")
	var g gate
	p.within(func() { g = p.gate(name, input, "where", true) }, "item", "index")
	keep, value, pass := p.StepName(name+"_keep"), p.StepName(name+"_item"), p.Variable("pass")
	body := append(g.steps, native.Transform(keep, g.holds.Mapper()), native.Transform(value, native.Ref(p.Variable("item")).Mapper())) //nolint:gocritic // g is done with
	passes := func(test native.Expr) native.Expr {
		return native.Call("$FILTER", native.Ref(loop), native.Lambda(pass, test))
	}
	kept, dropped := passes(native.Ref(pass).At(keep)), passes(native.Not(native.Ref(pass).At(keep)))
	return shaped{[]native.JSON{p.loop(loop, over, body, "concurrency", concurrency(input))}, []any{
		"count", kept.At("length").Mapper(), "items", p.each(kept, value).Mapper(),
		"dropped_count", dropped.At("length").Mapper(), "dropped", p.each(dropped, value).Mapper(),
	}}
}

func (p *plan) decide(name string, input *source.Node) shaped {
	g := p.gate(name, input, "if", true)
	var then, otherwise []native.JSON
	p.within(func() { then, _ = p.steps(input.Need("then"), name+"_then") })
	p.within(func() { otherwise, _ = p.steps(input.Get("else"), name+"_else") })
	other, choice := native.Null, p.StepName(name+"_choice")
	if otherwise != nil {
		other = native.Text("else")
	}
	return shaped{append(g.steps, native.If(choice, g.holds, then, otherwise)), []any{
		"branch", native.Choose(g.holds, native.Text("then"), other).Mapper(), "verdict", g.holds.Mapper(), "reason", g.reason.Mapper(),
		"result", native.Ref(choice).Mapper(),
	}}
}

func (p *plan) exit(name string, input *source.Node) shaped {
	g, message, output := p.gate(name, input, "when", false), input.Get("message"), input.Get("output")
	var end native.JSON
	switch leave := p.StepName(name + "_exit"); {
	case input.Get("status").OneOf("success", "error") == "error":
		output.Omit("a run that fails has no output")
		end = native.Step(leave, "raise", native.Object("message", cmp.Or(p.read.Text(message), "the plan stopped at "+name), "code", "EXIT"))
	case output.Exists():
		message.Omit("a run that succeeds has its output, and no message")
		end = native.Step(leave, "return", p.read.Value(output))
	default:
		end = native.Step(leave, "return", native.Object("message", p.read.Text(message)))
	}
	return shaped{append(g.steps, native.If(p.StepName(name+"_gate"), g.holds, []native.JSON{end}, nil)), []any{
		"passed", true, "verdict", native.JSON("false"), "reason", g.reason.Mapper(),
	}}
}

// gate is a yes or a no, and the steps that find it out.
type gate struct {
	steps         []native.JSON
	holds, reason native.Expr
}

const verdictSchema = `[{"name":"reason","type":"text"},{"name":"verdict","type":"yes/no"}]`

func (p *plan) gate(name string, input *source.Node, key string, required bool) gate {
	test, question := input.Get(key), input.Get("infer")
	switch {
	case test.Exists() && question.Exists():
		input.Fail("give %s or infer, not both", key)
	case question.Exists():
		model, judge := cmp.Or(input.Get("model").Text(), "judge"), p.StepName(name+"_judge")
		p.NeedModel(model)
		step := native.Step(judge, "agent", native.Object("model", model, "systemPrompt", "Answer the question with a short reason and a verdict: true for yes, false for no.",
			"prompt", p.read.Text(question), "outputSchema", native.JSON(verdictSchema)))
		answer := native.Ref(judge).At("structured")
		return gate{[]native.JSON{step}, answer.At("verdict"), answer.At("reason")}
	case test.Exists() || required:
		return gate{holds: p.comparison(input.Need(key)), reason: native.Null}
	}
	return gate{holds: native.Literal("true"), reason: native.Null}
}

func (p *plan) comparison(n *source.Node) native.Expr {
	operator := n.Need("op").OneOf("eq", "ne", "gt", "gte", "lt", "lte", "empty", "not_empty", "contains")
	value, to := p.read.Expr(n.Need("value")), p.read.Expr(n.Get("to"))
	switch {
	case operator == "empty":
		return native.IsBlank(value)
	case operator == "not_empty":
		return native.Not(native.IsBlank(value))
	case n.Get("to").JSON() == "":
		n.Need("to")
	case operator == "contains":
		return native.Join("in", to, value)
	}
	return native.Join(native.Comparisons[operator], value, to)
}
