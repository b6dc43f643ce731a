package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/jsonfilter"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
)

// OwnTool is one of a flow's own tools.
type OwnTool struct {
	*agentv1.FlowTool
	// Child is what it runs, unless it calls an action.
	Child  *Plan
	Filter *jsonfilter.Filter // may be nil
	// IsStep says that it is a flow step, which gives its child's output as it is.
	IsStep bool
	// parameters is nil where the action's own check is enough.
	parameters *schema.Schema
}

const taskParameters = `{"type":"object","properties":{"task":{"type":"string","description":"What to do, with all that is needed for it."}},` +
	`"required":["task"],"additionalProperties":false}`

// flowCall starts the name of the tool that a flow step calls.
const flowCall = "flow:"

// ownSource returns nil for a name that is none of the flow's own tools.
func ownSource(pinned *agentv1.Plan, name string) *agentv1.FlowTool {
	if flow, isStep := strings.CutPrefix(name, flowCall); isStep {
		return &agentv1.FlowTool{Target: &agentv1.FlowTool_Flow{Flow: flow}}
	}
	return pinned.GetFlow().GetTools()[name]
}

// ownTool builds a tool when a step first has it.
func (c *compiler) ownTool(name string) *OwnTool {
	source, at := ownSource(c.pinned, name), problem.Path("tools").Key(name)
	if c.ownTools[name] != nil || source == nil {
		return c.ownTools[name]
	}
	own := &OwnTool{FlowTool: source, Filter: c.filter(at, source.GetOutputFilter()), IsStep: strings.HasPrefix(name, flowCall)}
	if own.IsStep {
		at = c.at
	}
	if c.ownTools[name] = own; source.GetAction() == "" {
		own.Child = c.child(at, name, source)
	}
	if source.GetParameters() != "" {
		_, problems := schema.CompileObject(source.GetParameters())
		c.problems.AddAll(at.Key("parameters"), problems)
	}
	if source.GetParameters() != "" || source.GetParams() != nil || own.Child != nil {
		own.parameters = schema.CompileForeign(own.describe(nil).GetParameters())
	}
	return own
}

func (c *compiler) filter(at problem.Path, text string) *jsonfilter.Filter {
	if text == "" {
		return nil
	}
	filter, err := jsonfilter.New(text)
	if err != nil {
		c.problems.Add(at.Key("outputFilter"), "%v", err)
	}
	return filter
}

// target returns what a call goes to. action is nil for a child.
func (o *OwnTool) target(action *toolsv1.Tool) *toolsv1.Tool {
	if o.Child == nil {
		return action
	}
	child := &toolsv1.Tool{Description: o.Child.source.GetDescription(), Effect: o.Child.effect, Parameters: `{"type":"object"}`}
	if o.Child.Delegated {
		child.Parameters = taskParameters
	} else if o.Child.InputSchema != nil {
		child.Parameters = o.Child.InputSchema.JSON
	}
	return child
}

// describe returns the tool as a model sees it.
func (o *OwnTool) describe(action *toolsv1.Tool) *toolsv1.Tool {
	action = o.target(action)
	return &toolsv1.Tool{
		Description: cmp.Or(o.GetDescription(), action.GetDescription()), Parameters: ownParameters(o.FlowTool, action.GetParameters()),
		Service: action.GetService(), Effect: action.GetEffect(), Repeatable: o.GetRepeatable() || action.GetRepeatable(),
	}
}

// isPinned ignores case, as some APIs do.
func isPinned(tool *agentv1.FlowTool, parameter string) bool {
	for field := range exactjson.Members(tool.GetArgs()) {
		if strings.EqualFold(field, parameter) && tool.GetPassAs()[parameter] == "" {
			return true
		}
	}
	return false
}

// ownParameters is the schema of what the model fills in: the tool's own or else its target's,
// without what is pinned.
func ownParameters(tool *agentv1.FlowTool, ofTarget string) string {
	root := &exactjson.Node{JSON: cmp.Or(tool.GetParameters(), ofTarget)}
	if tool.GetParams() != nil {
		root.JSON = schema.OfParams(tool.GetParams())
	}
	for name, property := range root.At("properties").Children() {
		if isPinned(tool, name) {
			property.Set("")
		}
	}
	if required := root.At("required"); required != nil {
		required.Set(exactjson.Array(slices.DeleteFunc(exactjson.Items(required.JSON), func(name string) bool { return isPinned(tool, exactjson.Text(name)) })))
	}
	return root.String()
}

// passAs moves each argument to the field that it fills.
func passAs(tool *agentv1.FlowTool, arguments string) string {
	if len(tool.GetPassAs()) == 0 {
		return arguments
	}
	var direct exactjson.Object
	moved := "{}"
	for name, value := range exactjson.Members(arguments) {
		field := tool.GetPassAs()[name]
		if field == "" {
			direct.Add(name, value)
			continue
		}
		for _, key := range slices.Backward(strings.Split(field, ".")) {
			value = new(exactjson.Object).Add(key, value).String()
		}
		moved = exactjson.Overlay(moved, value)
	}
	return exactjson.Overlay(moved, direct.String())
}

// Fill returns a call's fields: those that its arguments fill, and over them the pinned ones.
func (o *OwnTool) Fill(arguments, pinned string) (string, error) {
	var free exactjson.Object
	for name, value := range exactjson.Members(arguments) {
		// An agent's arguments become its input, where one could stand in for the flow's own.
		switch {
		case isPinned(o.FlowTool, name):
		case o.GetAgent() != "" && exactjson.Member(allKeys(o.describe(nil).GetParameters()), name) == "":
			return "", fmt.Errorf("the tool takes no argument %.100q", name)
		default:
			free.Add(name, value)
		}
	}
	if o.parameters != nil {
		if problems := o.parameters.Validate(free.String()); problems != nil {
			return "", fmt.Errorf("the arguments do not match the tool's parameters: %w", problems)
		}
	}
	return Pin(pinned, passAs(o.FlowTool, free.String())), nil
}

// Pin adds to pinned fields the others that are not theirs in any letter case, at every depth.
func Pin(pinned, fields string) string {
	if pinned == "" || !exactjson.IsObject(pinned) || !exactjson.IsObject(fields) {
		return cmp.Or(pinned, fields)
	}
	var merged exactjson.Object
	var taken []string
	for key, value := range exactjson.Members(pinned) {
		merged.Add(key, Pin(value, exactjson.Member(fields, key)))
		taken = append(taken, key)
	}
	for key, value := range exactjson.Members(fields) {
		if !slices.ContainsFunc(taken, func(own string) bool { return strings.EqualFold(own, key) }) {
			merged.Add(key, value)
		}
	}
	return merged.String()
}
