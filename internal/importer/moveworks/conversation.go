package moveworks

import (
	"cmp"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

// process is a conversation process under translation.
type process struct {
	*plugin
	// definitions has the slots that the file describes. Any other is text.
	definitions map[string]*source.Node
	collected   []string
	has         map[string]bool
}

const mostSlots = 50

func (p *plugin) conversation(root *source.Node) (steps []native.JSON) {
	c := &process{plugin: p, definitions: map[string]*source.Node{}, has: map[string]bool{}}
	slots := root.Get("slots").Items()
	for _, slot := range slots {
		if name := slot.Need("name").Text(); c.definitions[name] != nil {
			slot.Fail("two slots are named %.60q", name)
		} else {
			c.definitions[name] = slot
		}
	}
	for _, activity := range root.Get("activities").Items() {
		if asking := activity.Get("slot_activity"); asking.Exists() {
			steps = append(steps, c.collect(asking.Need("required_slots"))...)
		} else if acting := activity.Get("action_activity"); acting.Exists() {
			steps = append(steps, c.collect(acting.Get("required_slots"))...)
			steps = append(steps, c.afterItsParts(c.act(acting))...)
		} else {
			activity.Fail("expected slot_activity or action_activity; no other has an equivalent")
		}
	}
	for _, slot := range slots {
		if !c.has[slot.Get("name").Text()] {
			slot.Members()
			slot.Note("left out: no activity requires this slot")
		}
	}
	return steps
}

// collect asks for those of some slots that are still missing.
func (c *process) collect(required *source.Node) []native.JSON {
	var slots []native.JSON
	first := len(c.collected)
	for _, name := range required.Texts() {
		if !c.has[name] {
			slots = append(slots, c.slot(name))
			c.has[name], c.collected = true, append(c.collected, name)
			c.data.write(name, output{step: c.Variable("slots"), inside: []string{name}})
		}
	}
	if len(c.collected) > mostSlots {
		required.Fail("a process can have %d slots at most", mostSlots)
		c.collected = c.collected[:first]
	}
	if slots == nil {
		return nil
	}
	step := c.StepName("ask")
	for _, name := range c.collected[first:] {
		c.data.write(name, output{step: step, inside: []string{name}})
	}
	return []native.JSON{native.Step(step, "ask", native.Object("slots", slots))}
}

func (c *process) slot(name string) native.JSON {
	n := c.definitions[name]
	if n == nil {
		return native.Object("name", name)
	}
	defer c.bind("value")()
	settings := []any{
		"name", name, "type", n.Get("type", "data_type").OneOf("string", "integer", "number", "boolean", "object", "list"), "description", n.Get("description").Text(),
		"alwaysAsk", n.Get("inference_policy", "policy").OneOf("infer", "always_ask") == "always_ask", "invalid", native.Escape(n.Get("validation_description").Text()),
	}
	if rule := n.Get("validation_rule", "validation_policy", "validation"); rule.Exists() {
		settings = append(settings, "validate", c.expression(rule).String())
	}
	if resolver := n.Get("resolver"); resolver.Get("options").Exists() {
		settings = append(settings, "options", c.options(resolver.Get("options")))
	} else if resolver.Exists() {
		action := resolver.Need("action_name").Text()
		c.NeedTool(action)
		settings = append(settings, "resolver", native.Object("name", action, "args", c.arguments(resolver.Get("input_args"))))
	}
	if c.before != nil {
		n.Fail("a resolver's arguments cannot hold an operator here")
	}
	return native.Object(settings...)
}

// options takes a list of plain values, or an expression that gives one.
func (c *process) options(n *source.Node) native.JSON {
	if !n.IsList() {
		return c.value(n)
	}
	return native.Reader(func(text *source.Node) *native.Template {
		template := &native.Template{}
		template.Write(text.Text())
		return template
	}).Value(n)
}

// act calls an action. Without a mapper, its arguments are its own slots, or else all so far.
func (c *process) act(n *source.Node) []native.JSON {
	input := n.Get("input_mapper", "input_args")
	args, action := c.arguments(input), n.Need("action_name")
	if !input.Exists() {
		names := n.Get("required_slots").Texts()
		if names == nil {
			names = c.collected
		}
		var pairs []any
		for _, name := range names {
			pairs = append(pairs, name, c.data.read(name, false).Value())
		}
		args = native.Optional(pairs...)
	}
	confirm, mapper := n.Get("confirmation_policy").Bool(), n.Get("output_mapper")
	if !mapper.Exists() {
		return []native.JSON{c.Call(c.named(n, action.Text()), action, args, confirm)}
	}
	call := c.StepName(cmp.Or(action.Text(), "action"))
	defer c.bind("response")()
	mapped := native.Object("EVAL()", native.Object("args", native.Object(c.Variable("response"), native.Ref(call).Mapper()), "expression", c.mapper(mapper)))
	return []native.JSON{c.Call(call, action, args, confirm), native.Transform(c.named(n, "output"), mapped)}
}
