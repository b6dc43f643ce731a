// Package moveworks translates Moveworks compound actions, data mappers, conversation processes
// and script actions.
package moveworks

import (
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

type plugin struct {
	*native.Flow
	data *scope
	// bound has our name for each that a loop, a lambda or an operator has given a value.
	bound map[string]string
	// before collects the steps that must precede the one being written.
	before []native.JSON
	// returns says that the last step so far at the top is a return.
	returns bool
}

// Translate fills a flow in from a compound action, a conversation process or an output mapper.
func Translate(root *source.Node, flow *native.Flow) {
	p := &plugin{Flow: flow, data: &scope{}, bound: map[string]string{}}
	for _, ours := range []string{"item", "loop", "error", "value", "slots"} {
		p.Variable(ours)
	}
	if root.IsObject() {
		flow.Name, flow.Description = root.Get("name").Text(), root.Get("description").Text()
	}
	switch {
	case root.IsList():
		flow.Steps = p.steps(root)
	case root.Get("activities").Exists():
		flow.Steps = p.conversation(root)
	case root.Get("steps").Exists():
		flow.Steps = p.steps(root.Get("steps"))
	case root.Get("output_mapper").Exists():
	default:
		flow.Steps = p.step(root)
	}
	if root.IsObject() && root.Get("output_mapper").Exists() {
		flow.Steps = append(flow.Steps, native.Transform(p.StepName("output"), p.mapper(root.Get("output_mapper"))))
	} else if !p.returns {
		flow.Output = p.data.outputs()
	}
}

// TranslateScript fills a flow in from the text of a script action, whose arguments are the flow's input.
func TranslateScript(code *source.Node, flow *native.Flow) {
	if strings.TrimSpace(code.Text()) == "" {
		code.Fail("the file is empty")
	}
	flow.Steps = []native.JSON{script("script", "input_args = input; globals().update(input)\n"+code.Text(), "")}
}

func script(name, code string, args native.JSON) native.JSON {
	return native.Step(name, "script", native.Object("language", "python", "code", code, "args", args))
}

// bind gives names values until the function that it returns is called.
func (p *plugin) bind(names ...string) (unbind func()) { return p.bindWith("", names) }

func (p *plugin) bindWith(prefix string, names []string) (unbind func()) {
	hidden := make([]string, len(names))
	for i, name := range names {
		hidden[i], p.bound[name] = p.bound[name], p.Variable(prefix+name)
	}
	return func() {
		for i, name := range slices.Backward(names) {
			p.bound[name] = hidden[i]
		}
	}
}
