// Package native writes flows. Whatever it is given as text stays text, every name that it gives
// out is unique and valid, and numbers keep their digits.
package native

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/internal/toolname"
)

// Flow is a flow under construction.
type Flow struct {
	Name, Description             string
	InputSchema, Triggers, Output JSON
	Steps                         []JSON
	// Agents holds names and agent steps in turn.
	Agents []any
	// Subflows names the source's actions that are stored flows here, not tools.
	Subflows []string
	// Written is the expressions that were passed on from the source, to check for syntax.
	Written []Written

	names, toolNames names
	variables        map[string]string
	tools            []any
	toolFor          map[string]string // names, by wish and definition
	needs            map[string]bool
}

// Written is a mapper, and its place in the source.
type Written struct {
	At     *source.Node
	Mapper JSON
}

// names counts how often each name has been asked for.
type names map[string]int

func (n *names) unique(wish string) string {
	if *n == nil {
		*n = names{}
	}
	name := wish
	for (*n)[name] > 0 {
		(*n)[wish]++
		name = fmt.Sprintf("%s_%d", wish, (*n)[wish])
	}
	(*n)[name] = 1
	return name
}

var (
	notInNames = regexp.MustCompile(`[^\pL\pN_-]+`)
	numberLike = regexp.MustCompile(`^(-|\d+([eE]-?\d+)?$|$)`)
	reserved   = strings.Fields("input inputs steps this else true false null TRUE FALSE NULL")
)

func clip(name string) string { return strings.TrimSuffix(problem.Shorten(name, 100), "…") }

// StepName returns a name that nothing else has, as close to a wish as can be.
func (f *Flow) StepName(wish string) string {
	name := notInNames.ReplaceAllString(clip(wish), "_")
	if numberLike.MatchString(name) || slices.Contains(reserved, name) {
		name = "step_" + name
	}
	return f.names.unique(name)
}

// Variable returns a bare name that no step has, and the same one for the same wish.
func (f *Flow) Variable(wish string) string {
	if f.variables == nil {
		f.variables = map[string]string{}
	}
	if f.variables[wish] == "" {
		name := strings.ReplaceAll(notInNames.ReplaceAllString(clip(wish), "_"), "-", "_")
		if !isBare(name) || slices.Contains(reserved, name) {
			name = "the_" + name
		}
		f.variables[wish] = f.names.unique(name)
	}
	return f.variables[wish]
}

// Tool adds a tool of the flow's own, and returns its name there. action is what it calls, if anything.
func (f *Flow) Tool(name *source.Node, action string, definition JSON) string {
	wish := name.Text()
	key := exactjson.Quote(wish) + string(definition)
	if f.toolFor == nil {
		f.toolFor = map[string]string{}
	}
	if f.toolFor[key] == "" {
		own := wish
		if toolname.Canonical(own) == toolname.Canonical(action) {
			own += "_tool"
		}
		if f.toolFor[key] = f.toolNames.unique(own); f.toolFor[key] != wish {
			name.Note("the tool %q is named %q here, since another tool has its name", wish, f.toolFor[key])
		}
		f.tools = append(f.tools, f.toolFor[key], definition)
	}
	return f.toolFor[key]
}

// Need records something that the config must provide.
func (f *Flow) Need(format string, args ...any) {
	if f.needs == nil {
		f.needs = map[string]bool{}
	}
	f.needs[problem.Shorten(fmt.Sprintf(format, args...), 400)] = true
}

// NeedModel records a model role or a model's id, where "" is the default role.
func (f *Flow) NeedModel(model string) {
	f.Need("provider for the model %s", cmp.Or(model, "role chat"))
}

// NeedTool records a tool or a pattern, unless it is built in.
func (f *Flow) NeedTool(name string) {
	service, _, _ := strings.Cut(toolname.Canonical(name), "__")
	switch {
	case service == "data_table" || name == "http.request" || name == "*" || toolname.UsesWorkspace(name):
	case service == name || strings.Contains(service, "*"):
		f.Need("tool %s, with a connection for its service", name)
	default:
		f.Need("tool %s", name)
		f.Need("connection for the service %s", service)
	}
}

// Needs lists what the config must provide.
func (f *Flow) Needs() []string { return slices.Sorted(maps.Keys(f.needs)) }

var notInFlowNames = regexp.MustCompile(`[^\pL\pM\pN_. -]+`)

// FlowName returns a name that a flow can be stored under.
func FlowName(wish string) string {
	return cmp.Or(strings.Trim(notInFlowNames.ReplaceAllString(clip(wish), "-"), ". -"), "imported")
}

// JSON returns the whole flow.
func (f *Flow) JSON() JSON {
	return Object("name", FlowName(f.Name), "description", f.Description, "inputSchema", f.InputSchema, "triggers", f.Triggers,
		"tools", Optional(f.tools...), "agents", Optional(f.Agents...), "steps", f.Steps, "output", f.Output)
}

// Schema returns a valid JSON Schema, which the source may hold in a string.
func Schema(n *source.Node) JSON {
	if n = n.Decoded(); n.IsEmpty() {
		return ""
	}
	_, problems := schema.Compile(n.JSON())
	return checked(n, n.JSON(), problems)
}

func checked(n *source.Node, value string, problems problem.List) JSON {
	if problems != nil {
		n.Fail("%v", problems)
	}
	return JSON(value)
}

// OutputSchema returns an agent step's outputSchema for a translated value, and the step input
// that it needs if there are references inside it.
func (f *Flow) OutputSchema(n *source.Node, value JSON) (outputSchema JSON, inputs []JSON) {
	switch text := string(value); {
	case n.IsEmpty():
		return "", nil
	case strings.HasPrefix(text, `"{{`):
		return value, nil
	case strings.Contains(text, "{{") && exactjson.IsObject(text):
		name := f.Variable("answer_schema")
		return Ref(name).Value(), []JSON{Object("name", name, "value", value)}
	default:
		_, problems := schema.CompileOutput(text)
		return checked(n, text, problems), nil
	}
}

// Call returns a step that calls a tool, or the stored flow that stands for it.
func (f *Flow) Call(step string, action *source.Node, args JSON, needsApproval bool) JSON {
	name := action.Text()
	if !slices.Contains(f.Subflows, name) {
		f.NeedTool(name)
		return Step(step, "tool", Object("name", name, "args", args, "approval", needsApproval))
	}
	f.Need("flow %s", FlowName(name))
	if needsApproval {
		own := f.Tool(action, "", Object("flow", FlowName(name)))
		return Step(step, "tool", Object("name", own, "args", args, "approval", true))
	}
	return Step(step, "flow", Object("name", FlowName(name), "input", args))
}
