// Package graph translates graph plans. Each step's result keeps graph's shape, under the step's id.
package graph

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/mustache"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/problem"
)

type plan struct {
	*native.Flow
	read native.Reader
	// scopes has what references can start with, the innermost last.
	scopes []map[string]result
}

// result is a step or a variable.
type result struct {
	name string
	// keys is nil where they are not known.
	keys []string
}

// Translate fills a flow in from a plan, a list of steps or one step.
func Translate(root *source.Node, flow *native.Flow) {
	p := &plan{Flow: flow, scopes: []map[string]result{{}}}
	p.read = mustache.Dialect{Flow: flow, Resolve: p.resolve, Unknown: unknown}.Read
	p.Variable("error") // what a try calls its failure
	p.Variable("value") // and an ask its answers
	p.Variable("slots")
	if root.IsList() || root.Get(either("tool_name")...).Exists() {
		flow.Steps, _ = p.steps(root, "step")
		return
	}
	identifier, title := root.Get("identifier").Text(), root.Get("name").Text()
	flow.Name, flow.Description = cmp.Or(identifier, title), cmp.Or(root.Get("description").Text(), title)
	flow.InputSchema = native.Schema(root.Get(either("input_schema")...))
	root.Get("version").Omit("a store numbers a flow's versions itself")
	root.Get("exemplars").Omit("no planner picks among flows")
	root.Get("solver").Refuse("a solver has no equivalent; end the plan with an agent step, or give it an output")
	flow.Steps, _ = p.steps(root.Need("steps"), "step")
	if output := root.Get("output"); output.Exists() {
		flow.Output = p.read.Value(output)
	}
}

// either returns a key in snake_case and in camelCase.
func either(snake string) []string {
	first, second, _ := strings.Cut(snake, "_")
	return []string{snake, first + strings.ToUpper(second[:1]) + second[1:]}
}

// steps takes a list or one step, and returns the name of the last. unnamed is for one without an id.
func (p *plan) steps(n *source.Node, unnamed string) (steps []native.JSON, last string) {
	items := []*source.Node{n}
	if n.IsList() || !n.Exists() {
		items = n.Items()
	}
	for _, item := range items {
		id := item.Get("id").Text()
		last = p.StepName(cmp.Or(id, unnamed))
		written, keys := p.step(item, last)
		scope := p.scopes[len(p.scopes)-1]
		if _, taken := scope[id]; taken && id != "" {
			item.Get("id").Fail("the id %.60q is taken", id)
		}
		scope[id], steps = result{last, keys}, append(steps, written...)
	}
	return steps, last
}

// within calls write in a scope of its own, which has some variables.
func (p *plan) within(write func(), variables ...string) {
	scope := map[string]result{}
	for _, variable := range variables {
		scope[variable] = result{name: p.Variable(variable)}
	}
	p.scopes = append(p.scopes, scope)
	write()
	p.scopes = p.scopes[:len(p.scopes)-1]
}

// shaped is the steps that do some work, and the fields of its result as keys and mappers in turn.
type shaped struct {
	steps  []native.JSON
	fields []any
}

func (p *plan) step(n *source.Node, name string) (steps []native.JSON, keys []string) {
	n.Get("reasoning").Omit("a step has no description")
	tool, input := n.Need(either("tool_name")...), n.Get("input")
	kinds := map[string]func(string, *source.Node) shaped{
		"agent": p.agent, "map": p.mapItems, "filter": p.filter, "reduce": p.reduce, "decide": p.decide, "exit": p.exit, "ask": p.ask,
	}
	write := kinds[tool.Text()]
	if write == nil {
		return []native.JSON{p.Call(name, tool, p.read.Value(input), false)}, nil
	}
	work := write(name, input)
	for field := range slices.Chunk(work.fields, 2) {
		keys = append(keys, field[0].(string))
	}
	return append(work.steps, native.Transform(name, native.Object(work.fields...))), keys
}

func (p *plan) resolve(at *source.Node, path []string, inSection bool) (native.Expr, bool) {
	if path[0] == "input" {
		return native.Input.At(path[1:]...), true
	}
	for _, scope := range slices.Backward(p.scopes) {
		found, known := scope[path[0]]
		if !known {
			continue
		}
		if len(path) > 1 && found.keys != nil && !slices.Contains(found.keys, path[1]) {
			at.Fail("the result of %.60s has no %.60q here%s", path[0], path[1], problem.Hint(path[1], found.keys))
		}
		return native.RefFrom(inSection, found.name).At(path[1:]...), true
	}
	return native.Null, false
}

func unknown(at *source.Node, reference string) {
	at.Fail("{{%.60s}} is not the input, an earlier step or a variable of a step around it", reference)
}

const usualRounds = 8

func (p *plan) agent(name string, input *source.Node) shaped {
	tools, model := []string{"*"}, input.Get("model").Text()
	if list := input.Get("tools"); list.Exists() {
		if tools = list.Texts(); len(tools) == 0 {
			list.Fail("an empty list of tools is an error in graph; omit it to offer them all")
		}
	}
	for _, pattern := range tools {
		p.NeedTool(pattern)
	}
	p.NeedModel(model)
	schema := input.Need(either("output_schema")...).Decoded()
	outputSchema, inputs := p.OutputSchema(schema, p.read.Value(schema))
	work := p.StepName(name + "_agent")
	step := native.Step(work, "agent", native.Object("model", model, "systemPrompt", p.read.Text(input.Get(either("system_prompt")...)),
		"prompt", p.read.Text(input.Need("prompt")), "inputs", inputs, "tools", tools, "outputSchema", outputSchema,
		"maxIterations", input.Get(either("max_iterations")...).Int(1, 50, usualRounds), "onLimit", "continue"))
	answer, call := native.Ref(work), p.Variable("call")
	asInGraph := native.Record(native.Field("round", native.Ref(call).At("round")),
		native.Field("tool", native.Call("$REPLACE", native.Ref(call).At("tool"), native.Text("."), native.Text("__"))))
	return shaped{[]native.JSON{step}, []any{
		"final", answer.At("final").Mapper(), "iterations", answer.At("iterations").Mapper(), "output", answer.At("structured").Or(native.Null).Mapper(),
		"tools_called", native.Call("$MAP", answer.At("toolsCalled"), native.Lambda(call, asInGraph)).Mapper(),
	}}
}
