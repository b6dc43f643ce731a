package moveworks

import (
	"cmp"
	"slices"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/problem"
)

// parallelItems is how many items of a parallel loop are under way at once.
const parallelItems = 10

// steps takes a list, an object that has one under steps, or a single step.
func (p *plugin) steps(n *source.Node) (steps []native.JSON) {
	if n.IsObject() && n.Get("steps").JSON() == "" && !n.IsEmpty() {
		return p.step(n)
	} else if n.IsObject() {
		n = n.Get("steps")
	}
	for _, item := range n.Items() {
		steps = append(steps, p.steps(item)...)
	}
	return steps
}

func (p *plugin) step(n *source.Node) []native.JSON {
	kinds := []struct {
		key   string
		write func(*source.Node) []native.JSON
	}{
		{"action", p.action}, {"script", p.script}, {"switch", p.choose}, {"parallel", p.parallel}, {"try_catch", p.try},
		{"for", func(n *source.Node) []native.JSON { return p.loop(n, 0) }}, {"return", p.leave}, {"raise", p.raise}, {"notify", p.notify},
	}
	var keys []string
	for _, kind := range kinds {
		if keys = append(keys, kind.key); n.Get(kind.key).JSON() != "" {
			steps := p.afterItsParts(kind.write(n.Get(kind.key)))
			p.returns = kind.key == "return"
			return steps
		}
	}
	var first string
	if members := n.Members(); len(members) > 0 {
		first = members[0].Key
	}
	n.Fail("expected a step, found %.60q%s", first, problem.Hint(first, keys))
	return nil
}

func (p *plugin) afterItsParts(steps []native.JSON) []native.JSON {
	steps, p.before = slices.Concat(p.before, steps), nil
	return steps
}

// named returns a step's name, and makes it the value of its output_key from now on.
func (p *plugin) named(n *source.Node, usual string) string {
	key := n.Get("output_key").Text()
	if key != "" && key != discarded {
		usual = key
	}
	name := p.StepName(usual)
	p.data.write(key, output{step: name})
	return name
}

func (p *plugin) action(n *source.Node) []native.JSON {
	p.delay(n.Get("delay_config"))
	n.Get("progress_updates").Omit("a run's events show its progress")
	action := n.Need("action_name")
	if name := action.Text(); name == generateText || name == generateValue {
		return p.generate(n, name == generateValue)
	}
	args := p.arguments(n.Get("input_args"))
	return []native.JSON{p.Call(p.named(n, action.Text()), action, args, false)}
}

func (p *plugin) delay(n *source.Node) {
	var seconds []native.Expr
	for _, unit := range [][2]string{{"days", "86400"}, {"hours", "3600"}, {"minutes", "60"}, {"seconds", "1"}, {"milliseconds", "0.001"}} {
		if amount := n.Get(unit[0]); amount.Exists() {
			seconds = append(seconds, native.Join("*", native.Call("$DECIMAL", p.expression(amount)), native.Literal(unit[1])))
		}
	}
	if seconds != nil {
		var duration native.Template
		duration.Insert(native.Join("+", seconds...))
		duration.Write("s")
		p.before = append(p.before, native.Step(p.StepName("delay"), "wait", native.Object("duration", duration.String())))
	}
}

func (p *plugin) script(n *source.Node) []native.JSON {
	args := p.arguments(n.Get("input_args"))
	if args != "" && args[0] != '{' {
		n.Get("input_args").Fail("a script's arguments must each be named here")
	}
	return []native.JSON{script(p.named(n, "script"), n.Need("code").Text(), args)}
}

func (p *plugin) choose(n *source.Node) []native.JSON {
	var cases []native.JSON
	var scopes []*scope
	branch := func(steps *source.Node) []native.JSON {
		written, inner := p.apart(func() []native.JSON { return p.steps(steps) })
		scopes = append(scopes, inner)
		return written
	}
	for _, one := range n.Need("cases").Items() {
		cases = append(cases, native.Object("when", p.expression(one.Need("condition")).String(), "steps", branch(one.Get("steps"))))
	}
	if cases == nil {
		n.Fail("needs a case")
	}
	step := native.Step(p.StepName("switch"), "switch", native.Object("cases", cases, "default", branch(n.Get("default"))))
	return append([]native.JSON{step}, p.merge(scopes)...)
}

// body is apart, for steps of which there must be one.
func (p *plugin) body(n *source.Node) ([]native.JSON, *scope) {
	steps, inner := p.apart(func() []native.JSON { return p.steps(n) })
	if steps == nil && n.Exists() {
		n.Fail("needs a step")
	}
	return steps, inner
}

func (p *plugin) loop(n *source.Node, concurrency int) []native.JSON {
	items, each, index := p.mapper(n.Need("in")), n.Need("each").Text(), n.Get("index").Text()
	unbind := p.bind(each, index)
	steps, inner := p.body(n.Need("steps"))
	if unbind(); index != "" {
		index = p.Variable(index)
	}
	settings := native.Object("each", p.Variable(each), "index", index, "in", items, "concurrency", concurrency, "steps", steps)
	// Our list has every inner step by its name, and Moveworks' has each output_key.
	var fields []native.Expr
	pass, isSame := p.Variable("pass"), len(steps) == len(inner.keys)
	for _, key := range inner.keys {
		o := inner.written[key]
		fields, isSame = append(fields, native.Field(key, native.Ref(pass).At(o.step).Or(native.Null))), isSame && o.step == key && !o.uncertain
	}
	if isSame {
		return []native.JSON{native.Step(p.named(n, "for"), "for", settings)}
	}
	passes := p.StepName("each_" + each)
	return []native.JSON{
		native.Step(passes, "for", settings),
		native.Transform(p.named(n, "for"), native.Call("$MAP", native.Ref(passes), native.Lambda(pass, native.Record(fields...))).Mapper()),
	}
}

func (p *plugin) parallel(n *source.Node) []native.JSON {
	if loop := n.Get("for"); loop.Exists() {
		return p.loop(loop, parallelItems)
	}
	var branches []native.JSON
	var scopes []*scope
	for _, branch := range n.Need("branches").Items() {
		steps, inner := p.body(branch)
		branches, scopes = append(branches, native.Object("steps", steps)), append(scopes, inner)
	}
	if len(branches) == 0 || len(branches) > 100 {
		n.Fail("needs from 1 to 100 branches")
	}
	return append([]native.JSON{native.Step(p.StepName("parallel"), "parallel", native.Object("branches", branches))}, p.merge(scopes)...)
}

func (p *plugin) try(n *source.Node) []native.JSON {
	steps, tried := p.body(n.Need("try"))
	catch := n.Need("catch")
	codes := catch.Get("on_status_code")
	var on []string
	if codes.IsList() {
		on = codes.Texts()
	} else if codes.Exists() {
		on = append(on, codes.Text())
	}
	var caught *scope
	handling, _ := p.apart(func() []native.JSON {
		written := p.merge([]*scope{tried}) // it sees what was written before the failure
		handled, inner := p.apart(func() []native.JSON { return p.steps(catch.Get("steps")) })
		if caught = inner; handled == nil {
			return nil
		}
		return append(written, handled...)
	})
	step := native.Step(p.StepName("try"), "try", native.Object("steps", steps, "catch", handling, "on", on))
	return append([]native.JSON{step}, p.merge([]*scope{tried, caught})...)
}

func (p *plugin) leave(n *source.Node) []native.JSON {
	return []native.JSON{native.Step(p.StepName("return"), "return", cmp.Or(p.value(n.Get("output_mapper")), "null"))}
}

func (p *plugin) raise(n *source.Node) []native.JSON {
	code := n.Get("output_key").Text()
	return []native.JSON{native.Step(p.StepName("raise"), "raise", native.Object("message", cmp.Or(p.message(n.Get("message")), code, "raised"), "code", code))}
}

func (p *plugin) notify(n *source.Node) []native.JSON {
	settings := native.Object("message", p.message(n.Need("message")), "recipient", p.text(n.Need("recipient_id")))
	p.Need("connection for the service notify")
	return []native.JSON{native.Step(p.named(n, "notify"), "notify", settings)}
}
